"""The order in which pools are disrupted, and the lowest point that follows from it."""

import itertools

import pulumi
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.testing import plan_between
from tests.plan.test_policy import KNOWN, errors

AT_ONCE, LIMIT = "nodeplan:maxPoolsAtOnce", "nodeplan:maxCapacityLoss"
NAMES = ("a", "b", "c", "d")


def fleet(vm_size, after=None, system=(), sizes=None):
    def program():
        made = {}
        for name, size in (sizes or dict.fromkeys(NAMES, 10)).items():
            made[name] = AzureASOManagedMachinePool(
                name,
                namespace="fleet",
                cluster="weu",
                version="v1.33.2",
                vm_size=vm_size,
                size=size,
                mode="System" if name in system else "User",
                opts=pulumi.ResourceOptions(
                    depends_on=[made[each] for each in (after or {}).get(name, ())]
                ),
            )

    return program


def recreated(config, **shape):
    before, after = fleet(KNOWN, **shape), fleet("Standard_D4ds_v5", **shape)
    return plan_between(before, after, allow_destroy=True, config=config)


def steps(plan):
    return {pool.name: pool.step for pool in plan.pools}


def several(plan):
    return [each for each in plan.diagnostics if each.code == "several-at-once"]


def test_the_order_is_depends_on_then_system_pools_then_declaration():
    plan = recreated({AT_ONCE: 1}, after={"d": "b"}, system="cd")
    assert steps(plan) == {"c": 1, "a": 2, "b": 3, "d": 4}
    assert (plan.capacity.lowest.nodes, several(plan)) == (30, [])
    assert steps(recreated({AT_ONCE: 3}, after={"b": "a"})) == {"a": 1, "c": 1, "d": 1, "b": 2}


def test_what_loses_nothing_does_not_queue_and_a_removal_goes_last():
    before, after = fleet(KNOWN), fleet(KNOWN, sizes={"b": 11, "c": 9, "d": 10})
    plan = plan_between(before, after, config={AT_ONCE: 1})
    assert steps(plan) == {"b": None, "c": 1, "d": None, "a": 2}


def test_with_no_limit_the_plan_names_it_and_a_chain_still_counts_as_one():
    plan = recreated({})
    assert set(steps(plan).values()) == {None} and AT_ONCE in several(plan)[0].fix
    chained = recreated({}, after={"b": "a", "c": "b", "d": "c"})
    assert (chained.capacity.lowest.nodes, several(chained)) == (30, [])


def test_a_refusal_names_the_step_size_that_meets_the_limit():
    (refusal,) = (d for d in recreated({LIMIT: 50}).diagnostics if d.code == "capacity-loss")
    assert f"{AT_ONCE} to 2" in refusal.fix
    assert errors(recreated({LIMIT: 50, AT_ONCE: 2})) == []


def test_a_step_size_is_a_whole_number_from_one():
    for wrong in ("0", "-1", "two", "1.5", ""):
        assert errors(plan_between(None, None, config={AT_ONCE: wrong})) == ["invalid-config"]


@settings(max_examples=25)
@given(
    st.sets(st.sampled_from(list(itertools.combinations(NAMES, 2)))),
    st.lists(st.integers(1, 9), min_size=4, max_size=4),
)
def test_no_schedule_that_depends_on_allows_goes_below_the_lowest_point(edges, counts):
    sizes = dict(zip(NAMES, counts, strict=True))
    after = {name: {first for first, then in edges if then == name} for name in NAMES}
    for name in NAMES:
        after[name] = after[name].union(*(after[each] for each in after[name]))
    together = (
        down
        for count in range(1, 5)
        for down in itertools.combinations(NAMES, count)
        if not any(after[name] & set(down) for name in down)
    )
    fewest = sum(counts) - max(sum(sizes[name] for name in down) for down in together)
    assert recreated({}, after=after, sizes=sizes).capacity.lowest.nodes <= fewest
