"""How fast nodes go, what cannot be promised, and what needs consent."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from nodeplan.karpenter import EC2NodeClass, NodePool, budgets
from nodeplan.model.manifest import Manifest
from nodeplan.testing import UNKNOWN
from tests.karpenter.pools import (
    EC2,
    REFERENCE,
    TYPE,
    claims,
    codes,
    detail,
    general,
    head,
    needs,
    planned,
    program,
)

EDIT = {"node_labels": {"team": "a"}}
FROZEN = [{"nodes": "0"}]
STATIC = {"size": 4, "requirements": [needs(TYPE, "In", "m5.xlarge")]}
MONDAY_NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


def edit(running=None, *, config=None, **args):
    return planned(program(**args), program(**args, **EDIT), running, config=config)


def window(hours_ago, **budget):
    """A daily budget of three hours."""
    start = datetime.now(UTC) - timedelta(hours=hours_ago)
    return {"schedule": f"{start.minute} {start.hour} * * *", "duration": "3h", **budget}


@pytest.mark.parametrize(
    ("given", "at_once"),
    [
        (None, 1),
        ([{"nodes": "25%"}], 3),
        ([{"nodes": "50%"}, {"nodes": "4"}], 4),
        ([{"nodes": "0", "reasons": ["Empty"]}, {"nodes": "2", "reasons": ["Drifted"]}], 2),
        ([{"reasons": ["Drifted"]}], 1),
        ([{"nodes": "2"}, window(6, nodes="0")], 2),
    ],
)
def test_the_smallest_budget_that_applies_sets_the_pace_and_the_lowest_point(given, at_once):
    (pool,) = edit(budgets=given).pools
    assert f", {at_once} at a time" in pool.headline and not pool.needs_consent
    assert (pool.lowest.nodes, pool.lowest.vcpus) == (10 - at_once, 4 * (10 - at_once))


@pytest.mark.parametrize(
    "given",
    [
        [],
        [{"nodes": "100%"}],
        [{"nodes": "1", "reasons": ["Empty"]}],
        [window(6, nodes="1")],
        [window(1, nodes="1")],
    ],
)
def test_a_roll_that_no_budget_limits_needs_consent(given):
    for running in (None, claims(2), False):
        plan = edit(running, budgets=given)
        assert plan.missing_consent == ("general",) and "ALL AT ONCE" in plan.pools[0].headline
        assert "karpenter-no-budget" in codes(plan)
    assert edit(budgets=given).pools[0].lowest.nodes == 0


def test_an_empty_list_of_budgets_is_a_change():
    for before, after in (([], None), (None, [])):
        plan = planned(program(budgets=before), program(budgets=after))
        assert any("budgets" in field.path for field in plan.changes[0].fields)


def test_a_window_that_closes_is_followed():
    (slow,) = edit(budgets=[{"nodes": "3"}, window(1, nodes="1")]).pools
    assert "1 at a time, and from " in slow.headline and slow.lowest.nodes == 7
    (later,) = edit(budgets=[{"nodes": "3"}, window(1, nodes="0")]).pools
    assert later.headline.startswith("replaces none yet; from ") and later.lowest.nodes == 7


@pytest.mark.parametrize(
    ("schedule", "duration", "expected"),
    [
        ("0 9 * * mon-fri", "8h", [(0, None), (math.inf, 5)]),
        ("0 9 * * sat,sun", "8h", [(math.inf, None)]),
        ("0 12 * * *", "1h", [(0, None), (math.inf, 1)]),
        ("0 11 * * *", "1h", [(math.inf, None)]),
        ("0 0 ? * 1-5", "24h", [(0, None), (math.inf, 108)]),
        ("0 0 */2 * 1", "13h", [(0, None), (math.inf, 1)]),
        ("@daily", "24h0s", [(0, None)]),
        ("* * * * *", "1m", [(0, None), (math.inf, 800 / 60)]),
        ("0 25 * * *", "1h", [(0, None)]),
    ],
)
def test_a_schedule_is_cron_in_utc(schedule, duration, expected):
    budget = {"nodes": "0", "schedule": schedule, "duration": duration}
    pool = Manifest(head("NodePool", "a") | {"spec": {"disruption": {"budgets": [budget]}}})
    course = budgets.forecast_limits(pool, 10, MONDAY_NOON)
    hours = [(c.nodes, c.since and (c.since - MONDAY_NOON) / timedelta(hours=1)) for c in course]
    assert hours == expected


def test_a_budget_of_zero_holds_the_drift_and_lifting_it_releases_that():
    plan = edit(budgets=FROZEN)
    (held,) = plan.pools
    assert (held.impact, held.nodes_outdated, held.lowest.nodes) == ("new-only", 10, 10)
    assert "karpenter-never-ends" in codes(plan)

    frozen, running = program(budgets=FROZEN), [*claims(), *claims(6, drifted="AMIDrift")]
    assert general(frozen, program(), running).headline == (
        "rolls 6 of 10 nodes, 1 at a time: a wider budget releases the drift that has built up"
    )
    assert general(frozen, program(budgets=[]), running).needs_consent
    assert general(frozen, program()).impact == "none"
    assert general(frozen, program(), False).headline.startswith(
        "may roll the nodes that have drifted"
    )
    assert general(program(), program(budgets=[{"nodes": "20%"}]), False).impact == "none"


def test_drift_that_the_edit_itself_causes_has_not_built_up():
    wider = program(budgets=[{"nodes": "5"}], requirements=[needs(TYPE, "In", "m5.large")])
    headline = general(program(), wider).headline
    assert headline.startswith("rolls 10 nodes, 5 at a time") and "built up" not in headline
    assert general(program(budgets=FROZEN), program(), False).headline.endswith(
        "releases any drift that has built up"
    )


def test_a_class_is_written_before_the_budget_that_should_hold_it():
    plan = planned(program(budgets=[]), program({"tags": {"a": "b"}}, budgets=FROZEN))
    assert plan.missing_consent == ("general",) and "karpenter-budget-too-late" in codes(plan)


def test_a_limit_or_an_annotation_keeps_the_rollout_from_ending():
    used = head("NodePool", "general") | {"status": {"resources": {"cpu": "40"}}}
    plan = planned(program(), program(limits={"cpu": 40}, **EDIT), more=[used])
    assert "leaves no cpu" in detail(plan, "karpenter-never-ends")
    assert "karpenter-at-limit" in codes(
        planned(program(), program(limits={"cpu": 8}), more=[used])
    )
    assert "karpenter-never-ends" not in codes(
        planned(program(), program(limits={"cpu": 44}, **EDIT), more=[used])
    )
    plan = edit(claims(4), limits={"nodes": 4}, **STATIC)
    assert "limits.nodes" in detail(plan, "karpenter-never-ends")
    plan = edit(claims(2, notes={"karpenter.sh/do-not-disrupt": "true"}))
    assert "general-0, general-1" in detail(plan, "karpenter-never-ends")


def test_the_end_is_unknown_but_for_a_static_pool():
    (pool,) = edit().pools
    assert (pool.after.nodes, pool.after.vcpus, pool.outlasts_apply) == (None, None, True)
    (pool,) = edit(claims(4), **STATIC).pools
    assert [(each.nodes, each.vcpus) for each in (pool.lowest, pool.after)] == [(3, 12), (4, 16)]
    (pool,) = edit(claims(4), size=4).pools
    assert (pool.lowest.vcpus, pool.after.nodes, pool.after.vcpus) == (12, 4, None)


@pytest.mark.parametrize("running", [None, False], ids=["cluster", "files"])
@pytest.mark.parametrize("size", [None, 10])
def test_a_loss_limit_judges_the_budget_and_not_the_unknown_end(running, size):
    for given, is_refused in (("20%", False), ("30%", True)):
        args = {"budgets": [{"nodes": given}], "size": size}
        stack = edit(running, config={"nodeplan:maxCapacityLoss": 25}, **args)
        own = edit(running, max_capacity_loss=25, **args)
        assert ["capacity-loss" in codes(each) for each in (stack, own)] == [is_refused] * 2
        assert not stack.missing_consent


def test_an_unknown_value_may_roll():
    for args in ({"expire_after": UNKNOWN}, {"requirements": UNKNOWN}, {"ec2": {"tags": UNKNOWN}}):
        assert general(program(), program(**args)).headline.startswith("may roll 10 nodes")


def test_deleting_or_renaming_a_pool_needs_consent():
    for names in ((), ("renamed",)):
        plan = planned(program(), program(names=names))
        assert plan.missing_consent == ("general",) and "karpenter-drains-at-once" in codes(plan)
        assert general(program(), program(names=names)).headline == "DESTROYS 10 nodes"


def test_a_pool_that_becomes_static_or_changes_its_cloud_is_recreated():
    other = {"node_class": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}}
    for before, after in (({}, {"size": 10}), ({"size": 10}, {}), ({}, other)):
        pool = general(program(**before), program(**after))
        assert (pool.impact, pool.needs_consent) == ("recreate", True)
    assert general(program(size=10), program(size=8)).impact == "shrink"


def test_a_class_in_use_is_not_deleted():
    def repointed():
        NodePool("general", node_class=EC2NodeClass("copy", **EC2), requirements=[])

    def by_name():
        NodePool("general", node_class=REFERENCE, requirements=[])

    assert "NodeClaim/general-0" in detail(planned(program(), repointed), "in-use")
    assert "NodePool/general" in detail(planned(program(), repointed, False), "in-use")
    assert "NodePool/general" in detail(planned(program(), by_name), "in-use")
    assert not planned(program(), repointed, []).failed
    assert not planned(program(), None).failed


def test_a_class_that_does_not_exist_is_refused():
    plan = planned(program(), program(node_class=REFERENCE | {"name": "standart"}))
    (problem,) = (each for each in plan.diagnostics if each.severity == "error")
    assert (problem.code, problem.fix) == ("karpenter-missing-class", "Did you mean standard?")


def test_looser_consolidation_is_said():
    calm = program(consolidation_policy="WhenEmpty", consolidate_after="1h")
    assert "karpenter-consolidates" in codes(planned(calm, program()))
    assert "karpenter-consolidates" not in codes(planned(program(), calm))


@pytest.mark.parametrize(
    ("after", "own"),
    [(EDIT, "rolls 10 nodes"), ({"size": 4}, "DESTROYS 10 nodes"), ({"names": ()}, "DESTROYS")],
)
def test_nodes_that_may_go_for_the_class_and_again_for_the_pool_are_shown_twice(after, own):
    twice = "; before that, the edit to standard may replace 10 nodes"
    tagged = {"tags": {"team": "a"}}
    both = general(program(), program(tagged, **after), allow_destroy=True).headline
    assert both.startswith(own) and both.endswith(twice)
    assert twice not in general(program(), program(**after), allow_destroy=True).headline
    assert twice not in general(program(), program(tagged, weight=5)).headline
