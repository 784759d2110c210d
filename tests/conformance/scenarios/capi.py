from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.simulated.objects import now
from tests.conformance.playing import Stage
from tests.e2e.fleets import NS, Code, call, lost, ready
from tests.support.clusters import eventually

REAL = ("v1beta2", "v1beta1")

RANGE = Code("Autoscale(min=1, max=5)")
LARGE, HUGE, BROKEN = "m5.xlarge", "m5.4xlarge", "m5.metal"
PAUSED = {"cluster.x-k8s.io/paused": ""}
NO_DRAIN = {"annotations": {"machine.cluster.x-k8s.io/exclude-node-draining": ""}}
GAP = {"max_surge": 0, "max_unavailable": 1}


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


def stored_version(project):
    return f"cluster.x-k8s.io/{getattr(project.cluster, 'version', 'v1beta2')}"


def by_hand(project, old, new):
    """Patches the deployment's spec, as v1beta1 or as v1beta2 has it."""
    version = stored_version(project)
    patch = {"spec": old if version.endswith("v1beta1") else new}
    project.cluster.patch(version, "MachineDeployment", "work", patch, project.namespace)


def reported(project):
    version, kinds = stored_version(project), ("MachineDeployment", "MachineSet")
    found = (each for k in kinds for each in project.cluster.list(version, k, project.namespace))
    return str([each.get("status") for each in found])


def stop_waiting_for_deletions(project):
    strategy = {"strategy": {"type": "RollingUpdate"}}
    by_hand(project, strategy, {"rollout": strategy})


def upgrade_control_plane(project):
    plane, patch = resources.CONTROL_PLANE, {"spec": {"version": "v1.34.1"}}
    project.cluster.patch(plane.api_version, plane.kind, "weu", patch, project.namespace)


def lose_a_machine_for_good(project):
    """Forces the rollout that the plan refused. The controller says that it can make nothing."""
    before = len(lost(project))
    by_hand(project, {"rolloutAfter": now()}, {"rollout": {"after": now()}})
    eventually(lambda: len(lost(project)) == before + 1, 240)
    eventually(lambda: "KubeadmVersionSkew" in reported(project), 240)
    assert ready(project) == {"work": 1}


def both(size):
    return [workers(size=size), workers("abrupt", size=size, template_metadata=NO_DRAIN)]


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
        Stage("revert", [workers()], {"work": "roll"}, vcpus={"work": (4, 4)}),
    ],
    "stuck-then-mended": [
        Stage("create", [workers(machine=HUGE)], {"work": "grow"}),
        Stage(
            "roll to machines that never join",
            [workers(machine=BROKEN)],
            {"work": "roll"},
            knobs={"unready": BROKEN},
            fails="0 of 2 replaced",
            stuck_at={"work": 3},
        ),
        Stage(
            "ask for a third type",
            [workers(machine=LARGE)],
            {"work": "roll"},
            vcpus={"work": (32, 8)},
        ),
    ],
    "pause": [
        Stage("create", [workers(strategy="OnDelete")], {"work": "grow"}),
        Stage(
            "outdate the machines",
            [workers(machine=HUGE, strategy="OnDelete")],
            {"work": "new-only"},
        ),
        Stage(
            "pause",
            [workers(machine=HUGE, strategy="OnDelete", annotations=PAUSED)],
            {},
            vcpus={"work": (4, 4)},
        ),
        Stage(
            "lift the pause from the rollout that it holds back",
            [workers(machine=HUGE, strategy="RollingUpdate")],
            {"work": "roll"},
            first=stop_waiting_for_deletions,
            vcpus={"work": (4, 32)},
        ),
    ],
    "forced": [
        Stage("create", [workers(**GAP)], {"work": "grow"}),
        Stage(
            "name a time to come",
            [workers(**GAP, rollout_after="2999-01-01T00:00:00Z")],
            {"work": "roll"},
        ),
        Stage(
            "name one that has passed",
            lambda: [workers(**GAP, rollout_after=now())],
            {"work": "roll"},
        ),
        Stage(
            "do so behind the control plane",
            lambda: [workers(**GAP, rollout_after=now())],
            {},
            first=upgrade_control_plane,
            refused="capi-version-skew",
            then=lose_a_machine_for_good,
        ),
    ],
    "drains": [
        Stage("create", both(2), {"work": "grow", "abrupt": "grow"}),
        Stage("shrink", both(1), {"work": "shrink", "abrupt": "shrink"}, undrained=["abrupt"]),
        Stage("delete", [], {"work": "destroy", "abrupt": "destroy"}, undrained=["abrupt"]),
    ],
    "autoscaler": [
        Stage("create", [workers(size=RANGE)], {"work": "grow"}),
        Stage(
            "upgrade after the autoscaler's write",
            [workers(size=RANGE, version="v1.33.3")],
            {"work": "roll"},
            autoscaled={"work": 3},
        ),
        Stage("fix the size", [workers(size=2, version="v1.33.3")], {"work": "shrink"}),
    ],
}
