"""The order in which pools are disrupted, and the lowest point that follows from it."""

import itertools

import pulumi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeplan import gardener
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.plan.inputs import Options
from nodeplan.testing import plan_between
from tests.plan.test_policy import KNOWN, errors
from tests.plan.worlds import World, classes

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


REGIONS = ("weu/web", "neu/web", "neu/system", "weu/system", "weu/batch")


def regions(version, pools=REGIONS):
    def program():
        for cluster, name in (each.split("/") for each in pools):
            AzureASOManagedMachinePool(
                f"{cluster}{name}",
                namespace="fleet",
                cluster=cluster,
                version=version,
                vm_size=KNOWN,
                size=3,
                mode="System" if name == "system" else "User",
            )

    return program


def test_steps_finish_one_cluster_before_the_next():
    plan = plan_between(regions("v1.32.6"), regions("v1.33.2"), config={AT_ONCE: 2})
    assert steps(plan) == {"weusystem": 1, "weuweb": 1, "weubatch": 2, "neusystem": 3, "neuweb": 3}
    assert {pool.cluster for pool in plan.pools} == {"Cluster/fleet/weu", "Cluster/fleet/neu"}


@pytest.mark.parametrize("name", ["neu", "fleet/neu", "Cluster/fleet/neu"])
def test_a_cluster_can_be_targeted_or_excluded(name):
    def rolled(**options):
        plan = World(regions("v1.32.6")).plan(regions("v1.33.2"), Options(**options))
        assert errors(plan) == []
        return {pool.name for pool in plan.pools if pool.impact == "roll"}

    assert rolled(targets=(name,)) == {"neusystem", "neuweb"}
    assert rolled(excludes=(name,)) == {"weusystem", "weuweb", "weubatch"}
    assert rolled(targets=(name,), excludes=("neuweb",)) == {"neusystem"}


def test_a_name_that_a_pool_and_a_cluster_share_is_refused():
    program = regions("v1.33.2", ("weu/", "weu/system"))
    assert errors(World(program).plan(program, Options(targets=("weu",)))) == ["ambiguous-pool"]
    assert errors(World(program).plan(program, Options(targets=("Cluster/fleet/weu",)))) == []


def workers(**changed):
    """Three deployments of one cluster, and an AKS pool of another."""

    def program():
        classes()
        for name in "abc":
            machine_class = changed.get(name, "large")
            gardener.MachineDeployment(name, namespace="fleet", machine_class=machine_class, size=2)
        regions(changed.get("version", "v1.32.6"), ["weu/web"])()

    return program


def stick(world, name):
    status = {"observedGeneration": 1, "replicas": 3, "updatedReplicas": 1, "availableReplicas": 2}
    world.edit("MachineDeployment", name, "status", status)


def stuck(at_once):
    """As after an apply that timed out on the first new machine of `c`."""
    world = World(workers(c="small"), {AT_ONCE: at_once})
    stick(world, "c")
    return world


ALL_SMALL = dict.fromkeys("abc", "small")


def test_a_pool_that_is_still_rolling_keeps_its_step_and_its_cluster_open():
    assert steps(stuck(1).plan(workers(**ALL_SMALL))) == {"c": 1, "a": 2, "b": 3, "weuweb": None}
    assert steps(stuck(2).plan(workers(**ALL_SMALL))) == {"c": 1, "a": 1, "b": 2, "weuweb": None}
    plan = stuck(2).plan(workers(c="small", version="v1.33.2"))
    assert steps(plan) == {"c": 1, "a": None, "b": None, "weuweb": 2}


@pytest.mark.parametrize("options", [{"excludes": ("c",)}, {"targets": ("a", "b")}, {}])
def test_a_rolling_pool_that_is_held_or_left_out_takes_a_place_in_every_step(options):
    def planned(at_once):
        world = stuck(at_once)
        if not options:
            world.edit("MachineDeployment", "c", ("metadata", "annotations", "nodeplan/held"), "x")
        return world.plan(workers(**ALL_SMALL), Options(**options))

    assert errors(planned(1)) == ["no-free-step", "no-free-step"]
    assert errors(planned(2)) == []
    assert steps(planned(2)) == {"a": 1, "b": 2, "c": None, "weuweb": None}


@pytest.mark.parametrize(("at_once", "said"), [(1, ["put-off"]), (2, [])])
def test_the_gate_counts_a_rollout_that_began_after_the_plan(at_once, said):
    world = World(workers(), {AT_ONCE: at_once})
    assert world.at_the_gate(workers(a="small"), lambda: stick(world, "c")) == said
