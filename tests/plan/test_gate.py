"""What the gate says when the cluster has moved on since the plan."""

import pytest

from nodeplan import Autoscale
from tests.plan.test_policy import pools
from tests.plan.worlds import World

INFRA, RANGE = "AzureASOManagedMachinePool", Autoscale(min=1, max=100)
CHANGES = {
    "delete": pools(b=RANGE),
    "recreate": pools(a=(RANGE, {"vm_size": "Standard_D8s_v5"}), b=RANGE),
}


def world(config=None):
    made = World(pools(a=RANGE, b=RANGE), config)
    made.edit(INFRA, "a", "status.replicas", 10)
    made.edit(INFRA, "b", "status.replicas", 90)
    return made


def note(name):
    return ("metadata", "annotations", f"nodeplan/{name}")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("kind", "path", "value", "said"),
    [
        (INFRA, "status.replicas", 10, []),
        (INFRA, "status.replicas", 9, []),
        (INFRA, "status.replicas", 11, ["beyond-plan"]),
        (INFRA, "metadata.uid", "another", ["not-as-planned"]),
        ("MachinePool", "metadata.uid", "another", ["not-as-planned"]),
        (INFRA, note("owner"), "other/prod", ["not-as-planned"]),
        (INFRA, note("owner"), None, ["not-as-planned"]),
        ("MachinePool", note("protect"), "true", ["protected"]),
        (INFRA, note("held"), "an incident", ["held"]),
    ],
)
def test_only_the_planned_object_goes_and_with_the_planned_loss(change, kind, path, value, said):
    made = world()
    assert made.at_the_gate(CHANGES[change], lambda: made.edit(kind, "a", path, value)) == said


@pytest.mark.parametrize("change", CHANGES)
def test_the_limit_is_on_the_stack_as_it_is_now(change):
    made = world({"nodeplan:maxCapacityLoss": 10})
    said = made.at_the_gate(CHANGES[change], lambda: made.edit(INFRA, "b", "status.replicas", 20))
    assert said == ["capacity-loss"]


def test_growth_does_not_turn_into_a_shrink():
    made = World(pools(a=3))
    said = made.at_the_gate(pools(a=5), lambda: made.edit(INFRA, "a", "status.replicas", 8))
    assert said == ["beyond-plan"]


def test_an_object_that_was_gone_at_the_plan_and_is_back_is_not_deleted():
    made = world()
    gone = {key: made.live.pop(key) for key in list(made.live) if key.name == "a"}
    said = made.at_the_gate(CHANGES["delete"], lambda: made.live.update(gone))
    assert set(said) == {"not-as-planned"}
