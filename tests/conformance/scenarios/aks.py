from tests.conformance.playing import Stage
from tests.e2e.fleets import Code, aks

REAL = ("v1beta2", "v1beta1")

RANGE = Code("Autoscale(min=1, max=5)")
LARGE, REFUSED = "Standard_D8s_v5", "Standard_D64s_v5"
V1BETA1 = {"machine_pool_api_version": "v1beta1"}
# The two versions keep these in different places, and in different units.
SETTINGS = {"machine_pool": {"min_ready_seconds": 1, "node_drain_timeout_seconds": 90}}


def every_strategy(version):
    gap = {"max_surge": "0", "max_unavailable": "1"}
    return [aks("surge", version=version), aks("gap", version=version, upgrade_settings=gap)]


SCENARIOS = {
    "life": [
        Stage("create", [aks(size=2)], {"batch": "grow"}),
        Stage("grow", [aks(size=3)], {"batch": "grow"}),
        Stage("shrink", [aks(size=1)], {"batch": "shrink"}),
        Stage("recreate", [aks(size=1, vm_size=LARGE)], {"batch": "recreate"}, undrained=["batch"]),
        Stage("delete", [], {"batch": "destroy"}, undrained=["batch"]),
    ],
    "strategies": [
        Stage("create", every_strategy("v1.32.6"), {"surge": "grow", "gap": "grow"}),
        Stage("upgrade", every_strategy("v1.33.2"), {"surge": "roll", "gap": "roll"}),
    ],
    "conversion": [
        Stage("create as v1beta1", [aks(**SETTINGS, **V1BETA1)], {"batch": "grow"}),
        Stage("declare at the newest version that is served", [aks(**SETTINGS)], {}),
        Stage(
            "drop the settings as v1beta1, and grow", [aks(size=3, **V1BETA1)], {"batch": "grow"}
        ),
    ],
    "rollback": [
        Stage("create", [aks(rotate=True)], {"batch": "grow"}),
        Stage(
            "rotate to a size that the cloud refuses",
            [aks(rotate=True, vm_size=REFUSED)],
            {"batch": "rotate"},
            knobs={"fail": REFUSED, "fail_message": "Out of quota"},
            fails="Out of quota",
        ),
        Stage("revert", [aks(rotate=True)], {}),
    ],
    "autoscaler": [
        Stage("create", [aks(size=RANGE, rotate=True)], {"batch": "grow"}),
        Stage(
            "rotate after the autoscaler's write",
            [aks(size=RANGE, rotate=True, vm_size=LARGE)],
            {"batch": "rotate"},
            autoscaled={"batch": 3},
        ),
        Stage("fix the size", [aks(size=2, rotate=True, vm_size=LARGE)], {"batch": "shrink"}),
    ],
}
