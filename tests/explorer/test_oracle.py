"""The oracle objects to each kind of excess, and to nothing that a plan showed."""

from collections import Counter

import pytest

from nodeplan_cli.sandbox.simulated.cloud import Entry
from tests.explorer.oracle import Record, judge


def pool(impact, before, lowest, after, replaced=0, name="p01", **more):
    moments = {"before": before, "lowest": lowest, "after": after}
    usual = {"headline": "", "autoscale": None, "needs_consent": False, "held": None}
    figures = {moment: {"nodes": nodes, "vcpus": None} for moment, nodes in moments.items()}
    return {"name": name, "impact": impact, "nodes_replaced": replaced} | usual | figures | more


def entries(moves, name="p01"):
    """`+` is a new machine, `-` one that is drained and goes, and `!` one that just goes."""
    events = {"+": ("created", 1), "-": ("lost", -1), "!": ("lost", -1)}
    return [
        Entry(
            0,
            events[move][0],
            "",
            "",
            f"{name}-1a2b3",
            "",
            "",
            "",
            "",
            move == "-",
            events[move][1],
        )
        for move in moves
    ]


def rules(pools, own, *, lowest=0, plan=None, **more):
    empty = {"changes": [], "diagnostics": [], "missing_consent": [], "partial": False}
    shown = empty | {"pools": pools, "capacity": {"lowest": {"nodes": lowest}}} | (plan or {})
    start = Counter({each["name"]: each["before"]["nodes"] for each in pools})
    usual = {"start": start, "sound": start, "end": start, "simulated": frozenset(start)}
    return [each.rule for each in judge(Record(plan=shown, own=own, **usual | more))]


ROLL = pool("roll", 4, 3, 4, replaced=4)
SCALED = {"autoscale": {"min": 0, "max": 6}}


@pytest.mark.parametrize(
    ("planned", "moves", "broken"),
    [
        (pool("none", 4, 4, 4), "", []),
        (pool("none", 4, 4, 4), "+-", ["lost"]),
        (pool("none", 0, 0, 0, **SCALED), "+-", ["lost"]),
        (pool("shrink", 4, 3, 3), "-", []),
        (pool("shrink", 4, 3, 3), "--", ["lost", "lowest"]),
        (pool("shrink", 4, 3, 3), "!", ["undrained"]),
        (pool("shrink", 8, 1, 1), "-" * 7, ["consent"]),
        (ROLL, "-+" * 4, []),
        (ROLL, "-+" * 5, ["lost"]),
        (ROLL, "--++", ["lowest"]),
        (ROLL | SCALED, "+-" * 6, []),
        (ROLL | SCALED, "+-" * 7, ["lost"]),
    ],
)
def test_a_pool_is_held_to_its_plan(planned, moves, broken):
    assert rules([planned], entries(moves)) == broken


def test_a_plan_that_is_refused_or_silent_allows_nothing():
    assert rules([ROLL], entries("-+"), plan={"missing_consent": ["p02"]}) == ["lost"]
    assert rules([ROLL], entries("-", "p02")) == ["lost"]


def test_pools_that_were_to_take_turns_do_not_dip_together():
    both, other = [ROLL, ROLL | {"name": "p02"}], entries("-+", "p02")
    assert rules(both, entries("-+") + other, lowest=7) == []
    assert rules(both, entries("-") + other, lowest=7) == ["lowest"]
    assert rules(both, other, lowest=7, start=Counter(p01=3, p02=4)) == ["lowest"]


def test_a_warning_excuses_an_undrained_machine_unless_a_drain_was_promised():
    warned = {"diagnostics": [{"severity": "warning", "object": "Pool/fleet/p01"}]}
    promised = {"changes": [{"pool": "Pool/fleet/p01", "reason": "replaced; drained first"}]}
    assert rules([ROLL], entries("+!"), plan=warned) == []
    assert rules([ROLL], entries("+!"), plan=warned | promised) == ["undrained"]


def test_the_last_lines_must_be_true():
    said = "Done in 0:09: 1 pool rolled. Ready.\nThat takes the stack to 4 nodes, with 2 replaced."
    assert rules([ROLL], entries("+-+-"), said=said) == []
    assert rules([ROLL], entries("+-+-+-"), said=said) == ["untrue"]
    assert rules([ROLL], entries("+-"), said=said, late=entries("-")) == ["untrue"]
    assert rules([ROLL], entries("-"), said=said, end=Counter(p01=3)) == ["untrue"]
    assert rules([ROLL], entries("-"), said="Not started: Pool/fleet/p01", code=1) == ["untrue"]
