from tests.conformance.playing import Stage, autoscaled
from tests.e2e.fleets import NS, Code, call

REAL = ("v1beta2", "v1beta1")

RANGE = Code("Autoscale(min=1, max=5)")
LARGE, BROKEN = "m5.xlarge", "m5.metal"


def template(name, kind, group, spec):
    version = f"{group}.cluster.x-k8s.io/v1beta2"
    return Code(
        call("capi.Template", name, namespace=NS, kind=kind, api_version=version, spec=spec)
    )


def workers(name="work", machine="m5.large", command="true", **changes):
    usual = {
        "cluster": "weu",
        "version": "v1.33.2",
        "size": 2,
        "infrastructure": template(
            name, "AWSMachineTemplate", "infrastructure", {"instanceType": machine}
        ),
        "bootstrap": template(
            name, "KubeadmConfigTemplate", "bootstrap", {"preKubeadmCommands": [command]}
        ),
    }
    deployment = call("capi.MachineDeployment", name, namespace=NS, **usual | changes)
    return f"from nodeplan import capi\n{deployment}"


def every_strategy(machine):
    return [
        workers("surge", machine),
        workers("gap", machine, size=3, max_surge=0, max_unavailable="34%"),
        workers("manual", machine, strategy="OnDelete"),
    ]


IN_PLACE = {
    "template_metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}},
    "node_drain_timeout": "90s",
    "min_ready_seconds": 1,
    "deletion_order": "Oldest",
    "paused": False,
}

SCENARIOS = {
    "life": [
        Stage("create", [workers()], {"work": "grow"}),
        Stage("change what needs no new machine", [workers(**IN_PLACE)], {}),
        Stage("grow", [workers(size=3)], {"work": "grow"}),
        Stage("shrink and roll", [workers(size=2, command="date")], {"work": "roll"}),
        Stage("delete", [], {"work": "destroy"}),
    ],
    "strategies": [
        Stage(
            "create", every_strategy("m5.large"), dict.fromkeys(("surge", "gap", "manual"), "grow")
        ),
        Stage(
            "change the machine type",
            every_strategy(LARGE),
            {"surge": "roll", "gap": "roll", "manual": "new-only"},
        ),
    ],
    "rollback": [
        Stage("create", [workers()], {"work": "grow"}),
        Stage(
            "roll to machines that never join",
            [workers(machine=BROKEN)],
            {"work": "roll"},
            knobs={"unready": BROKEN},
            fails="0 of 2 replaced",
            stuck_at={"work": 3},
        ),
        Stage("revert", [workers()], {"work": "roll"}),
    ],
    "autoscaler": [
        Stage("create", [workers(size=RANGE)], {"work": "grow"}),
        Stage(
            "upgrade after the autoscaler's write",
            [workers(size=RANGE, version="v1.33.3")],
            {"work": "roll"},
            first=autoscaled("work", 3),
        ),
        Stage("fix the size", [workers(size=2, version="v1.33.3")], {"work": "shrink"}),
    ],
}
