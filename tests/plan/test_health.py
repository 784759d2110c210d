"""What counts as healthy between two steps."""

import pytest

from nodeplan.plan.health import count_pods, find_pod_faults, find_pool_faults
from nodeplan.testing import plan_between
from nodeplan.workloads.inventory import Inventory
from tests.plan.test_order import stick, workers
from tests.plan.test_policy import errors
from tests.plan.worlds import World
from tests.workloads.clusters import pods


def counts(running=0, unplaced=0, starting=0):
    found = pods("shop", ["a"] * (running + starting) + [None] * unplaced)
    for pod in found[running:]:
        pod["status"] = {"phase": "Pending"}
    return count_pods(Inventory(found))


@pytest.mark.parametrize(
    ("before", "now", "stranded"),
    [
        ((3,), (1, 2), "2 pods"),
        ((3,), (2, 0, 1), "1 pod"),
        ((3, 1), (2, 2), "1 pod"),
        ((3,), (3, 5), None),
        ((3,), (1,), None),
        ((3, 1), (2, 1), None),
    ],
)
def test_only_a_pod_that_ran_before_counts_as_left_pending(before, now, stranded):
    said = [each.message for each in find_pod_faults(counts(*before), counts(*now))]
    expected = f"Deployment apps/shop has {stranded} pending that ran before"
    assert said == ([expected] if stranded else [])


def test_a_pool_is_judged_as_it_is_now_unless_it_is_held():
    world = World(workers())
    _, inputs, draft = world.draft(workers())
    (write_set,) = (write_set for write_set in draft.write_sets if write_set.key.name == "c")

    def states():
        return [
            each.state
            for each in find_pool_faults(write_set, world.inputs(inputs.settings).live, None)
        ]

    world.edit("MachineDeployment", "c", "spec.replicas", 5)
    counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 5)
    world.edit("MachineDeployment", "c", "status", {"observedGeneration": 1, **counts})
    assert states() == []
    stick(world, "c")
    assert states() == ["waiting"]
    world.edit("MachineDeployment", "c", ("metadata", "annotations", "nodeplan/held"), "x")
    assert states() == []
    del world.live[write_set.key]
    assert states() == ["failed"]


def test_a_soak_needs_a_unit():
    for text, valid in (("10m", 1), ("1h30m", 1), ("0", 1), ("10", 0), ("-1m", 0), ("1d", 0)):
        plan = plan_between(None, None, config={"nodeplan:soak": text})
        assert errors(plan) == ([] if valid else ["invalid-config"])
