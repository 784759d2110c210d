from tests.conformance.playing import Stage
from tests.e2e.fleets import Code, deployment, machine_class

REAL = ("v1beta2",)


def paced(surge, unavailable, block="rolling_update"):
    return {block: {"max_surge": surge, "max_unavailable": unavailable}}


def one_pool(size, cpus=4, **class_changes):
    return [machine_class(cpus=cpus, **class_changes), deployment(size=size)]


def every_strategy(label):
    strategies = {
        "surge": (2, None),
        "gap": (2, paced(0, 1)),
        "neither": (2, paced("0%", "10%")),
        "shares": (4, paced("30%", "30%")),
        "recreate": (2, {"type": "Recreate"}),
        "inplace": (2, paced(0, 1, "in_place_update")),
        "inplacesurge": (2, paced(1, 0, "in_place_update")),
    }
    metadata = {"labels": {"release": label}}
    return [
        machine_class(),
        *(
            deployment(name, size=size, strategy=strategy, template_metadata=metadata)
            for name, (size, strategy) in strategies.items()
        ),
    ]


def rotating(cpus):
    return [*one_pool(3, cpus, rotate=True), deployment("gap", size=3, strategy=paced(1, 1))]


def alone(cpus):
    strategy = {"type": "InPlaceUpdate"}
    return [machine_class(cpus=cpus, rotate=True), deployment(size=1, strategy=strategy)]


RANGE = Code("Autoscale(min=1, max=5)")
ROLLING = ("surge", "gap", "neither", "shares", "inplace", "inplacesurge")
BOTH_ROLL = {"web": "roll", "gap": "roll"}

SCENARIOS = {
    "life": [
        Stage("create", one_pool(2), {"web": "grow"}),
        Stage("grow", one_pool(3), {"web": "grow"}),
        Stage("edit the class", one_pool(3, cpus=8), {"web": "new-only"}),
        Stage("shrink", one_pool(1, cpus=8), {"web": "shrink"}),
        Stage("delete", [], {"web": "destroy"}),
    ],
    "edited-class": [
        Stage("create", one_pool(2), {"web": "grow"}),
        Stage("edit the class", one_pool(2, cpus=8), {"web": "new-only"}, vcpus={"web": (8, 8)}),
        Stage(
            "let it rotate", one_pool(2, 8, rotate=True), {"web": "roll"}, vcpus={"web": (8, 16)}
        ),
    ],
    "strategies": [
        Stage("create", every_strategy("a"), dict.fromkeys((*ROLLING, "recreate"), "grow")),
        Stage(
            "roll", every_strategy("b"), dict.fromkeys(ROLLING, "roll") | {"recreate": "recreate"}
        ),
    ],
    "rollback": [
        Stage("create", rotating(4), {"web": "grow", "gap": "grow"}),
        Stage(
            "rotate to a class whose machines never join",
            rotating(8),
            BOTH_ROLL,
            knobs={"unready": "c8"},
            fails="[timed-out]",
            stuck_at={"web": 4, "gap": 4},
            serving={"web": 3, "gap": 2},
        ),
        Stage("revert", rotating(4), BOTH_ROLL),
    ],
    "stuck-in-place": [
        Stage("create", alone(4), {"web": "grow"}),
        Stage(
            "lose the old machine to a surge machine that is never Ready",
            alone(8),
            {"web": "roll"},
            knobs={"unready": "c8"},
            fails="[timed-out]",
            stuck_at={"web": 1},
            serving={"web": 0},
        ),
    ],
    "failure": [
        Stage("create", one_pool(2, rotate=True), {"web": "grow"}),
        Stage(
            "rotate to a class that the cloud refuses",
            one_pool(2, 64, rotate=True),
            {"web": "roll"},
            knobs={"fail": "c64", "fail_message": "Out of quota"},
            fails="Out of quota",
        ),
        Stage("rotate to one that it has", one_pool(2, 8, rotate=True), {"web": "roll"}),
    ],
    "autoscaler": [
        Stage("create", one_pool(RANGE, rotate=True), {"web": "grow"}),
        Stage(
            "rotate after the autoscaler's write",
            one_pool(RANGE, 8, rotate=True),
            {"web": "roll"},
            autoscaled={"web": 2},
        ),
    ],
}
