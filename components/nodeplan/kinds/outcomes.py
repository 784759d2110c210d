"""What a change does to a pool, worked out from the machines that it has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from nodeplan.kinds.machines import (
    UNKNOWN_SPEC,
    Machines,
    MachineSpec,
    Pace,
    Rollout,
    count_machines,
    drop_surge,
    is_rolling,
    pick_serving,
    sum_capacity,
    sum_smallest,
    take_first,
)
from nodeplan.kinds.protocol import Mode
from nodeplan.model.args import Autoscale
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.plan import Impact, Servers, UnjudgedField, pick_worst
from nodeplan.model.values import Struct, replace
from nodeplan.model.words import format_count, format_list, join_clauses


class Outcome(Struct, frozen=True, kw_only=True):
    """What a change does to one pool's machines."""

    impact: Impact
    before: Capacity
    lowest: Capacity
    after: Capacity
    nodes_replaced: int | None = 0
    nodes_removed: int | None = None
    """How many go with none in their place, where that is not `before` less `after`."""
    nodes_outdated: int | None = 0
    """How many stay although they differ from what the pool would make afterwards."""
    headline: str = ""
    """A few words, such as "rolls 6 machines, 1 at a time"."""
    needs_consent: bool | None = None
    """Unless a kind says that its machines run on, deleting or recreating it needs consent."""
    needed: Capacity | None = None
    """What a loss is measured from, if not `before`, which lacks the machines that are down."""
    uncertain: bool = False
    """Machines may be lost, and how many cannot be told."""
    unjudged: tuple[UnjudgedField, ...] = ()
    """The changed fields because of which machines may be replaced."""
    data_lost: tuple[str, ...] = ()
    """What goes for good besides running machines, such as disks. It needs consent."""
    interim: bool = False
    """What is sent is a step on the way, and a further pass sends the declaration."""
    deferred: bool = False
    """The controller replaces the machines later and by itself, so no apply can pace that."""
    outlasts_apply: bool = False
    """The apply begins this rollout, and does not wait for its end."""
    most_percent_out: float | None = None
    """The share that is out of service at once, where `lowest` is unknown."""
    going: Sequence[Machines] = ()
    """The machines that a rollout which outlasts the apply replaces, where they have names."""
    staying: Sequence[Machines] = ()
    """The live machines that are not replaced. Any more that `after` counts are `made`."""
    made: MachineSpec = UNKNOWN_SPEC
    autoscale: Autoscale | None = None
    servers: Servers | None = None
    machines_before: Mapping[str, Capacity] | None = None
    machines_after: Mapping[str, Capacity] | None = None
    """Named machines that other pools may hold too, so that totals count each once."""
    offered: Sequence[Machines] = ()
    """The named servers on which its new machines can land."""


class PoolChange(Struct, frozen=True, kw_only=True):
    """All that a counted pool's kind has said about one change."""

    mode: Mode
    noun: str
    machines: Sequence[Machines] = ()
    wanted: int | None = None
    """The count that the live pool asks for."""
    will: int | None = 0
    """The count afterwards."""
    made: MachineSpec = UNKNOWN_SPEC
    successor: str = ""
    rollout: Rollout | None = None
    pace: Pace | None = None
    unjudged: tuple[UnjudgedField, ...] = ()
    autoscaled: bool = False
    uncounted: bool = False
    """`will` rests on a value that cannot be read yet."""

    @property
    def held(self) -> Sequence[Machines]:
        return drop_surge(self.machines, self.wanted)


def work_out(change: PoolChange) -> Outcome:
    """Works out a change's impact, and the capacity before, during and after it."""
    if change.mode in ("none", "update"):
        return _work_out_in_place(change)
    was, will, noun = count_machines(change.machines), change.will, change.noun
    before, after = sum_capacity(pick_serving(change.held)), Capacity.of(will, change.made.size)
    joined = sum_capacity(filter(_has_joined, change.held))
    # A rotation that makes up for the machines that are down loses none of them.
    is_made_up = change.mode == "rotate" and Capacity.least(joined, after) == joined
    outcome = Outcome(
        impact="grow" if will != 0 else "none",
        before=before,
        lowest=Capacity.least(before, after),
        after=after,
        headline=f"creates {format_count(will, noun)}",
        needs_consent=False,
        needed=None if is_made_up or joined == before else joined,
        made=change.made,
    )
    destroys = f"DESTROYS {format_count(was, noun)}"
    if change.mode == "delete":
        return replace(outcome, impact="destroy", headline=destroys, needs_consent=True)
    if change.mode == "replace":
        then = "an unknown number" if will is None else will
        return _recreate_all(outcome, was, f"{destroys}, then creates {then}")
    if change.mode == "rotate":
        return replace(
            outcome,
            impact="rotate",
            nodes_replaced=was,
            headline=f"rotates {format_count(was, noun)} to {change.successor}",
            needs_consent=was != 0 and will == 0,
        )
    return outcome


def _work_out_in_place(change: PoolChange) -> Outcome:
    outcome, rollout = _work_out_resize(change), change.rollout
    if change.unjudged and not _replaces_all(rollout):
        change, rollout = replace(change, rollout=None), Rollout(verb="may replace")
    if rollout is None:
        return outcome
    if rollout.impact == "new-only":
        headline = rollout.headline or f"only new {change.noun}s get the change"
        impact = pick_worst(outcome.impact, "new-only")
        left = _count_kept(change, (m for m in change.held if not _is_spared(m, rollout)))
        headline = join_clauses(headline, outcome.headline)
        return replace(outcome, impact=impact, headline=headline, nodes_outdated=left)
    if change.autoscaled and count_machines(change.machines) == 0:
        headline = f"{rollout.verb} any {change.noun}s that it has by then"
        return replace(outcome, impact="roll", headline=headline, unjudged=change.unjudged)
    if 0 in (count_machines(change.machines), change.will):
        return outcome
    return _work_out_rollout(replace(outcome, unjudged=change.unjudged), change, rollout)


def _replaces_all(rollout: Rollout | None) -> bool:
    if rollout is None or rollout.impact == "new-only":
        return False
    is_partial = rollout.spared or rollout.starts or rollout.nodes_replaced is not None
    return rollout.impact == "recreate" or not is_partial


def _work_out_resize(change: PoolChange) -> Outcome:
    """What the count alone does. The machines that stay keep their size."""
    held, will, noun = change.held, change.will, change.noun
    was = count_machines(held)
    before = sum_capacity(pick_serving(held))
    if will == was:
        after = before
    elif was is None or will is None:
        after = Capacity.of(will, change.made.size)
    elif will < was:
        after = sum_smallest(held, will)
    else:
        after = Capacity.total([sum_capacity(held), Capacity.of(will - was, change.made.size)])
    outcome = Outcome(
        impact="none",
        before=before,
        lowest=Capacity.least(before, after),
        after=after,
        needs_consent=False,
        nodes_outdated=_count_kept(change, (m for m in held if m.outdated and not m.replacing)),
        staying=held,
        made=change.made,
    )
    is_uncertain = change.mode == "update" and was != 0 and _may_remove(change, was)
    shrinks = is_uncertain or (was is not None and will is not None and will < was)
    if shrinks and not is_rolling(change.machines) and any(map(_has_failed, held)):
        outcome = replace(outcome, needed=sum_capacity(filter(_has_joined, held)))
    if is_uncertain:
        headline = f"may remove any of {format_count(was, noun)}"
        return replace(outcome, impact="shrink", headline=headline, uncertain=True)
    if was == will or will is None or (was is None and will):
        return outcome
    if was is not None and will > was:
        return replace(outcome, impact="grow", headline=f"adds {format_count(will - was, noun)}")
    if was is not None and will:
        headline = f"removes {format_count(was - will, noun)}"
        if change.pace and any(each.outdated and each.replacing for each in held):
            # The rollout that is under way takes its share out of the smaller count.
            left = sum_smallest(pick_serving(held), max(will - change.pace.unavailable, 0))
            outcome = replace(outcome, lowest=Capacity.least(outcome.lowest, left))
        if len({Capacity.of(1, each.spec.size) for each in pick_serving(held)}) > 1:
            headline += ", perhaps the largest"  # The controller chooses.
        return replace(outcome, impact="shrink", headline=headline, nodes_removed=was - will)
    every = count_machines(change.machines)
    headline = f"DESTROYS {format_count(every, noun)}, down to zero"
    return replace(
        outcome, impact="shrink", headline=headline, nodes_removed=every, needs_consent=True
    )


def _may_remove(change: PoolChange, was: int | None) -> bool:
    """Whether the count may fall, with too little known to say by how much."""
    if change.will is None:
        return change.uncounted
    asks_for_fewer = change.wanted is None or change.will < change.wanted
    return was is None and change.will != 0 and asks_for_fewer


def _work_out_rollout(resized: Outcome, change: PoolChange, rollout: Rollout) -> Outcome:
    will, noun = change.will, change.noun
    if rollout.impact == "recreate":
        every = count_machines(change.machines)
        headline = (
            rollout.headline or f"DESTROYS {format_count(every, noun)}, then creates new ones"
        )
        after = Capacity.of(will, change.made.size)
        outcome = replace(resized, staying=(), after=after, nodes_removed=every)
        return _recreate_all(outcome, every, join_clauses(headline, resized.headline))

    spared = [each for each in change.machines if _is_spared(each, rollout)]
    going = [each for each in change.machines if not _is_spared(each, rollout)]
    if not going:
        return resized
    staying = spared if will is None else take_first(spared, will)
    outdated = _count_outdated(change, staying)
    staying = [*staying, *take_first(going, rollout.updated_in_place)]
    kept = count_machines(staying)
    new = Machines(spec=change.made, count=None if will is None or kept is None else will - kept)
    before = sum_capacity(pick_serving(change.held))
    chosen = Capacity.of(None if change.autoscaled else will, None)
    after = sum_capacity([*staying, new]) if rollout.one_for_one else chosen

    # The machines that stay serve throughout. The rest may be any mix of old and new ones.
    serving = pick_serving([each for each in staying if _is_spared(each, rollout)])
    floor, sure = _find_floor(change, rollout), count_machines(serving)
    mix = pick_serving(going)
    mix += [new, *(m for m in staying if m.in_service is False)] if rollout.one_for_one else []
    rest = sum_smallest(mix, None if floor is None or sure is None else max(floor - sure, 0))
    lowest = Capacity.least(before, Capacity.total([sum_capacity(serving), rest]))

    outcome = replace(
        resized,
        before=before,
        lowest=Capacity.least(lowest, after) if rollout.one_for_one else lowest,
        after=after,
        nodes_removed=resized.nodes_removed or (None if None in (outdated, will) else 0),
        nodes_outdated=0,
        staying=staying,
    )
    if outdated == 0:
        return outcome
    replaced = outdated if rollout.nodes_replaced is None else rollout.nodes_replaced
    headline = rollout.headline or _describe_rollout(change, rollout, replaced)
    return replace(
        outcome,
        impact=pick_worst(resized.impact, "roll"),
        nodes_replaced=0 if rollout.starts else replaced,
        headline=join_clauses(headline, resized.headline),
        deferred=rollout.starts is not None and resized.impact != "shrink",
        needs_consent=rollout.needs_consent,
        outlasts_apply=not rollout.awaited,
        most_percent_out=rollout.most_percent_out if before.nodes is None else None,
        going=() if rollout.awaited else [m for m in going if m.name],
    )


def _count_outdated(change: PoolChange, staying: Sequence[Machines]) -> int | None:
    """The machines to replace, less those that a smaller count removes anyway."""
    was, every, kept = (count_machines(each) for each in (change.held, change.machines, staying))
    if was is None or every is None or kept is None:
        return None
    will = was if change.will is None else change.will
    return max(min(was, will, every - kept - max(was - will, 0)), 0)


def _find_floor(change: PoolChange, rollout: Rollout) -> int | None:
    """The fewest machines that the controller keeps in service."""
    if rollout.lowest_nodes is not None or change.pace is None or change.will is None:
        return rollout.lowest_nodes
    return max(change.will - change.pace.unavailable, 0)


def _describe_rollout(change: PoolChange, rollout: Rollout, replaced: int | None) -> str:
    headline = f"{rollout.verb} {format_count(replaced, change.noun)}"
    if change.pace and replaced and (at_once := change.pace.surge + change.pace.unavailable):
        headline += f", {min(at_once, replaced)} at a time"
    elif change.pace and replaced:
        headline += ", spare nodes first"  # The controller chooses how many.
    if rollout.starts:
        return f"replaces none yet; from {rollout.starts:%Y-%m-%d %H:%M %Z} it {headline}"
    if change.rollout is None:
        return f"{headline}: {format_list(change.unjudged, 1, '; ')}"
    return headline


def _count_kept(change: PoolChange, some: Iterable[Machines]) -> int | None:
    return count_left(count_machines(some), count_machines(change.held), change.will)


def count_left(some: int | None, was: int | None, will: int | None) -> int | None:
    """How many of `some` machines outlast a new count; None if the controller's choice decides."""
    if some is None or was is None or will is None or will >= was:
        return some
    most = min(some, will)
    return most if most == max(some - (was - will), 0) else None


def _is_spared(machines: Machines, rollout: Rollout) -> bool:
    return any(name in rollout.spared for name in (machines.name, machines.group) if name)


def _has_joined(machines: Machines) -> bool:
    """Whether it may ever have served. Only a listed machine is known to have had no Node."""
    return machines.in_service is not False or machines.name is None or bool(machines.node)


def _has_failed(machines: Machines) -> bool:
    """Whether it is out of service, but may come back and hold data, so that losing it counts."""
    return machines.in_service is False and _has_joined(machines)


def _recreate_all(outcome: Outcome, count: int | None, headline: str) -> Outcome:
    return replace(
        outcome,
        impact="recreate",
        lowest=NOTHING,
        nodes_replaced=count,
        nodes_outdated=0,
        headline=headline,
        needs_consent=True,
    )
