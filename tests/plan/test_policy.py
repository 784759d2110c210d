"""Totals, consent and the limit on capacity loss."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.plan.inputs import Options
from nodeplan.testing import plan_between
from tests.plan.worlds import World

KNOWN, UNHEARD_OF = "Standard_D4s_v5", "Exotic_1"


def pools(**sizes):
    """A program; each value is a size, or a size and more arguments."""

    def program():
        for name, each in sizes.items():
            size, more = each if isinstance(each, tuple) else (each, {})
            usual = {"cluster": "weu", "version": "v1.33.2", "vm_size": KNOWN}
            AzureASOManagedMachinePool(name, namespace="fleet", size=size, **usual | more)

    return program


def plan(before, after, limit=None, **options):
    config = options.pop("config", {}) | (
        {} if limit is None else {"nodeplan:maxCapacityLoss": limit}
    )
    return plan_between(before, after, config=config, **options)


def errors(made):
    return [each.code for each in made.diagnostics if each.severity == "error"]


@pytest.mark.parametrize(("left", "refused"), [(5, False), (4, True)])
def test_the_limit_is_on_the_whole_stack_and_may_be_reached(left, refused):
    made = plan(pools(a=10, b=10), pools(a=left, b=10), 25)
    assert errors(made) == ["capacity-loss"] * refused


def test_the_limit_is_on_the_lowest_point_and_consent_does_not_lift_it():
    bigger = {"vm_size": "Standard_D8s_v5"}
    assert errors(plan(pools(a=4), pools(a=(4, bigger)), 50, allow_destroy=True)) == [
        "capacity-loss"
    ]
    assert errors(plan(pools(a=4), pools(a=(4, bigger | {"rotate": True})), 0)) == []


def test_a_pools_own_limit_replaces_the_stacks():
    strict, lax = {"max_capacity_loss": 5}, {"max_capacity_loss": 100}
    assert errors(plan(pools(a=10, b=90), pools(a=(9, strict), b=90))) == ["capacity-loss"]
    assert errors(plan(pools(a=10, b=1), pools(a=(1, lax), b=1), 10)) == []


def test_a_pool_of_unknown_size_cannot_slip_through():
    odd = {"vm_size": UNHEARD_OF}
    made = plan(pools(a=(2, odd), b=100), pools(a=(1, odd), b=100), 25)
    assert errors(made) == ["capacity-loss"]
    assert made.pools[0].before.vcpus is None and made.capacity.unknown_pools == 1

    stated = odd | {"node_size": {"vcpus": 4}}
    assert errors(plan(pools(a=(2, stated), b=100), pools(a=(1, stated), b=100), 25)) == []


@pytest.mark.parametrize("limit", ["lots", "-1", "101", "nan"])
def test_a_limit_that_is_no_percentage_is_an_error(limit):
    assert "invalid-config" in errors(plan(None, pools(a=1), limit))


@pytest.mark.parametrize("consent", [["fleet/a"], "fleet/a", "fleet/b, fleet/a"])
def test_consent_in_the_config_covers_only_the_pools_that_it_names(consent):
    made = plan(pools(a=1, c=1), pools(a=0), config={"nodeplan:allowDestroy": consent})
    assert made.missing_consent == ("fleet/c",)


SIZES = st.dictionaries(
    st.sampled_from("abc"),
    st.tuples(
        st.integers(0, 9),
        st.fixed_dictionaries(
            {"vm_size": st.sampled_from([KNOWN, "Standard_D8s_v5"]), "rotate": st.booleans()}
        ),
    ),
)


@settings(max_examples=40)
@given(SIZES, SIZES)
def test_totals_add_up_and_no_pool_empties_without_consent(before, after):
    made = plan(pools(**before), pools(**after))
    assert made.capacity.before.nodes == sum(size for size, _ in before.values())
    assert made.capacity.after.nodes == sum(size for size, _ in after.values())
    for pool in made.pools:
        assert pool.lowest.vcpus <= min(pool.before.vcpus, pool.after.vcpus)
        if pool.before.nodes and not pool.lowest.nodes:
            assert pool.label in made.missing_consent


def test_an_override_turns_the_refusal_of_a_loss_into_a_warning():
    world = World(pools(a=10), {"nodeplan:maxCapacityLoss": 10})
    assert errors(world.plan(pools(a=8))) == ["capacity-loss"]
    made = world.plan(pools(a=8), Options(override_policy=True))
    assert not made.failed and "capacity-loss-overridden" in {e.code for e in made.diagnostics}


@pytest.mark.parametrize("own", [{}, {"max_capacity_loss": 25}])
@pytest.mark.parametrize(
    ("size", "refused"),
    [
        (None, True),
        ({"vcpus": 4, "gpus": 1}, True),
        ({"vcpus": 4, "memory_gib": 28}, True),
        ({"vcpus": 4, "memory_gib": 28, "gpus": 1}, False),
    ],
)
def test_no_known_measure_passes_the_limit_by_becoming_unknown(own, size, refused):
    was = own | {"rotate": True, "vm_size": "Standard_NC4as_T4_v3"}
    will = was | {"vm_size": UNHEARD_OF} | ({"node_size": size} if size else {})
    made = plan(pools(a=(4, was)), pools(a=(4, will)), None if own else 25)
    assert errors(made) == ["capacity-loss"] * refused
