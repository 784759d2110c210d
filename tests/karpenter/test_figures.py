"""The capacity and cost of a pool whose nodes are not all alike, or not all in service."""

from pathlib import Path

import pytest

from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from tests.karpenter.pools import (
    SORT,
    TYPE,
    claim,
    codes,
    conditions,
    general,
    needs,
    planned,
    program,
)
from tests.plan.worlds import World
from tests.views.readers import shown

SMALL, LARGE = "c6i.xlarge", "c6i.4xlarge"
PRICED = {"nodeplan:prices": "prices.csv"}


@pytest.fixture(autouse=True)
def price_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prices.csv").write_text(f"type,hourly,spot_hourly\n{SMALL},0.2,0.1\n{LARGE},0.8,\n")


def pool(size, kind=LARGE, budget="2"):
    return program(size=size, requirements=[needs(TYPE, "In", kind)], budgets=[{"nodes": budget}])


def nodes(count, kind, name="up", **status):
    return [claim(f"{name}-{kind}-{n}", labels={TYPE: kind}, **status) for n in range(count)]


def stuck():
    return [*nodes(6, SMALL), *nodes(2, LARGE, "new", **conditions("Launched"))]


def course(found, measure):
    return [getattr(each, measure) for each in (found.before, found.lowest, found.after)]


@pytest.mark.parametrize(("size", "lowest", "replaced"), [(3, 4, 3), (8, 16, 6)])
def test_a_resize_shows_the_end_of_the_rollout_that_is_under_way(size, lowest, replaced):
    found = general(pool(6), pool(size), stuck(), config=PRICED)
    assert (found.impact, found.nodes_replaced, found.outlasts_apply) == ("roll", replaced, True)
    assert course(found, "vcpus") == [24, lowest, 16 * size]
    assert course(found, "monthly_cost")[::2] == [2044, 584 * size]
    assert found.headline.startswith(f"rolls {replaced} of 8 nodes, 2 at a time: ")
    assert all(SMALL in name for name in found.replaced.names)


def test_a_smaller_count_may_take_the_new_nodes_and_leave_the_old_to_roll():
    found = general(pool(6), pool(3), [*nodes(3, SMALL), *nodes(3, LARGE)])
    assert (found.nodes_replaced, course(found, "vcpus")) == (3, [60, 4, 48])


@pytest.mark.parametrize("size", [6, None])
def test_a_rollouts_spare_nodes_are_billed(size):
    same = general(pool(size), pool(size), stuck(), config=PRICED)
    assert (same.impact, course(same, "monthly_cost")[::2]) == ("none", [2044, 2044])
    reverted = general(pool(size), pool(size, SMALL), stuck(), config=PRICED)
    assert course(reverted, "monthly_cost")[::2] == [2044, size and 876]


def test_spare_nodes_make_no_room_under_the_limit_on_cost():
    config = PRICED | {"nodeplan:maxMonthlyIncrease": 500}
    assert "cost-increase" in codes(planned(pool(6), pool(3), stuck(), config=config))


def test_a_roll_of_some_nodes_pays_for_all():
    running = [*nodes(2, LARGE), *nodes(4, LARGE, "old", drifted="AMIDrift")]
    found = general(pool(6, budget="0"), pool(6), running, config=PRICED)
    assert course(found, "monthly_cost")[::2] == [3504, 3504]


def test_a_shrink_that_may_keep_any_nodes_gives_bounds():
    held = [pool(size, SMALL, "0") for size in (9, 3)]
    plan = planned(*held, [*nodes(3, LARGE), *nodes(6, SMALL)], config=PRICED)
    (found,) = plan.pools
    assert (found.after.vcpus, found.after.monthly_cost, found.nodes_outdated) == (12, 1752, None)
    assert "2,628 -> 438 to 1,752" in shown(plan) and "2,628 -> at most 1,752" in shown(plan)
    assert "autoscaled" not in shown(plan)
    assert general(*held, nodes(9, LARGE)).nodes_outdated == 3


def test_the_dearest_nodes_bound_the_cost_whatever_their_size():
    spot = [claim(f"a-{n}", labels={TYPE: SMALL, SORT: "spot"}) for n in range(2)]
    found = general(pool(4, SMALL), pool(2, SMALL), [*spot, *nodes(2, SMALL)], config=PRICED)
    assert (found.monthly_range.after_min, found.after.monthly_cost) == (146, 292)


def test_a_shrink_that_also_stops_the_rollout_leaves_nodes_outdated():
    assert general(pool(6), pool(3, budget="0"), nodes(6, SMALL)).nodes_outdated == 3


def test_a_removed_pool_starts_from_its_nodes_in_service_and_loses_all():
    running = [*nodes(5, SMALL), *nodes(1, LARGE, "new", **conditions("Launched"))]
    same = general(pool(6), pool(6), running)
    found = general(pool(6), program(names=()), running)
    assert (found.before, found.before.nodes) == (same.before, 5)
    assert found.headline == "DESTROYS 6 nodes"


def test_consent_to_a_deletion_is_for_every_node_that_goes():
    world = World(pool(2))
    for each in map(Manifest, [*nodes(1, SMALL), *nodes(2, LARGE, **conditions("Launched"))]):
        world.live[each.key] = each
    world.inputs = lambda settings, read=world.inputs: list_claims_too(read(settings))
    assert [each.lost for each in world.draft(program(names=()))[2].pools] == [3]


def list_claims_too(inputs):
    objects = Objects(inputs.live, listed={*inputs.live.listed, ("karpenter.sh", "NodeClaim")})
    return replace(inputs, snapshot=replace(inputs.snapshot, objects=objects))


def test_deleting_nodes_that_are_down_for_now_is_still_a_loss():
    down = nodes(3, LARGE, **conditions("Launched"))
    plan = planned(pool(3), program(names=()), down, config={"nodeplan:maxCapacityLoss": 25})
    assert plan.pools[0].before.nodes == 0 and "capacity-loss" in codes(plan)


def test_a_pool_with_no_maximum_counts_in_the_total_cost():
    plan = planned(pool(None), pool(None, budget="3"), nodes(3, LARGE), config=PRICED)
    assert (plan.capacity.after.monthly_cost, plan.capacity.unpriced_pools) == (1752, 0)
    assert "1,752" in shown(plan) and "leaves out" not in shown(plan)


def test_a_missing_image_family_names_the_choices():
    plan = planned(None, program({"ami_selector_terms": [{"id": "ami-0a"}]}), False)
    (fix,) = (each.fix for each in plan.diagnostics if each.code == "missing-field")
    assert "ami_family" in fix and "AL2023" in fix and "Windows2025" in fix
