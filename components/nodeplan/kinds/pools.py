"""Kinds that hold machines, and the arithmetic that all counted pools share."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from nodeplan.kinds.protocol import Change, Kind, Unit
from nodeplan.model import marks
from nodeplan.model.args import Autoscale, NodeSize
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.manifest import FieldPath, Key, Unreadable, note_unreadable
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import Impact, Servers, worst


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a change does to one pool's machines."""

    impact: Impact
    before: Capacity
    lowest: Capacity
    after: Capacity
    nodes_replaced: int | None = 0
    headline: str = ""
    """A few words, such as "rolls 6 machines, 1 at a time"."""
    needs_consent: bool | None = None
    """Unless a kind says that its machines run on, deleting or recreating it needs consent."""
    needed: Capacity | None = None
    """What a loss is measured from, if not `before`: halfway through a rotation, that is double."""
    uncertain: bool = False
    """Machines may be lost, and how many cannot be told."""
    autoscale: Autoscale | None = None
    servers: Servers | None = None
    machines_before: Mapping[str, Capacity] | None = None
    machines_after: Mapping[str, Capacity] | None = None
    """Named machines that other pools may hold too, so that totals count each once."""


class Holder(Kind):
    """A kind that appears among a plan's pools."""

    @abstractmethod
    def outcome(self, change: Change, scope: Scope) -> Outcome: ...

    def explain(self, unit: Unit, live: Objects) -> Mapping[str, str | None] | None:
        """For a pool that selects machines: the test that each one fails, None for members."""
        return None


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """What an in-place change does to the machines that a pool keeps."""

    impact: Impact
    """`roll`, `new-only`, or `recreate` if all stop at once, which needs consent."""
    headline: str
    lowest_nodes: int | None = None
    """For `roll`: the fewest machines in service; None if that is unknown."""
    nodes_replaced: int | None = None
    """For `roll`: how many, unless it is all that the pool keeps."""


class Pool(Holder):
    """A number of machines of one size."""

    noun: ClassVar[str]
    """What one machine is called: "node", "host" or "machine"."""

    @abstractmethod
    def declared_count(self, unit: Unit) -> int | None:
        """The count that the unit's spec asks for."""

    def live_count(self, unit: Unit, live: Objects) -> int | None:
        """The count that the cluster reports, if any; 0 for a pool that failed to come up."""
        return None

    @abstractmethod
    def node_size(self, unit: Unit, objects: Objects) -> NodeSize | None: ...

    def autoscale(self, unit: Unit) -> Autoscale | None:
        return None

    def count_field(self, unit: Unit) -> tuple[Key, FieldPath] | None:
        """The field that an autoscaler writes, if the kind has one."""
        return None

    def seeded(self, unit: Unit, count: int) -> Unit:
        """An autoscaled unit that starts at, or keeps, this count."""
        if not (found := self.count_field(unit)):
            return unit
        key, path = found
        return unit.with_object(next(m for m in unit.objects if m.key == key).set(path, count))

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        """Asked for an update, and for an unchanged unit too, since its class may change."""
        return None

    def emptied(self, unit: Unit) -> Unit | None:
        """The unit scaled to zero, which drains it. None if that cannot be done."""
        return None

    def pinned(self, unit: Unit, count: int) -> Unit:
        """An autoscaled unit at this count, out of its autoscaler's hands if that can be done."""
        return self.seeded(unit, count)

    def goes_first(self, unit: Unit) -> bool:
        """Whether the cluster's own services run on it, so that it leads an upgrade."""
        return False

    def retirement_steps(self, unit: Unit) -> Sequence[str]:
        """What a person must do before a rotated unit that cannot be emptied is deleted."""
        return ()

    def foreign_fields(self, unit: Unit) -> Iterable[tuple[Key, FieldPath]]:
        found = self.count_field(unit) if self.autoscale(unit) else None
        return [found] if found else []

    def count(self, unit: Unit, live: Objects) -> int | None:
        """The live count where the cluster reports one, else the declared one."""
        with suppress(Unreadable):
            reported = self.live_count(unit, live)
            return self.declared_count(unit) if reported is None else reported
        return None

    def most(self, unit: Unit) -> int | None:
        """The most machines that a declared unit may have."""
        limits = self.autoscale(unit)
        most = limits["max"] if limits else self.declared_count(unit)
        return most if isinstance(most, int) else None

    def must_take(self, unit: Unit, old: Unit, live: Objects) -> int:
        """The count that an autoscaled successor needs before `old` is drained or deleted."""
        if not (self.autoscale(unit) and self.count_field(unit)):
            return 0
        return min(self.count(old, live) or 0, self.most(unit) or 0)

    def counted(self, nodes: int | None) -> str:
        if nodes is None:
            return f"an unknown number of {self.noun}s"
        return f"{nodes} {self.noun}{'' if nodes == 1 else 's'}"

    def size(self, unit: Unit, objects: Objects) -> NodeSize | None:
        """The size that the user stated, else the one derived."""
        with suppress(Unreadable):
            return stated_size(unit) or self.node_size(unit, objects)
        return None

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        old, new = change.before, change.after
        was = self.count(old, scope.before) if old else 0
        # A size stated for the first time describes the machines that already run, too.
        old_size = self.size(old, scope.before) if old else None
        if new is None:
            return Outcome(
                impact="destroy",
                before=Capacity.of(was, old_size),
                lowest=NOTHING,
                after=NOTHING,
                headline=f"DESTROYS {self.counted(was)}",
                needs_consent=True,
            )
        will, limits, new_size = None, None, self.size(new, scope.after)
        in_place = change.mode in ("none", "update")
        with note_unreadable() as uncounted:
            limits = self.autoscale(new)
            is_scaled = limits or self.count_field(new) in [*self.foreign_fields(new)]
            will = was if is_scaled and in_place else self.declared_count(new)
        rollout = self._rollout_at_worst(change, scope, was) if in_place else None
        if in_place and not rollout:
            old_size = new_size
        before, after = Capacity.of(was, old_size), Capacity.of(will, new_size)
        outcome = Outcome(
            impact="grow" if will != 0 else "none",
            before=before,
            lowest=Capacity.least(before, after),
            after=after,
            headline=f"creates {self.counted(will)}",
            needs_consent=False,
            autoscale=limits,
        )
        if change.mode == "replace":
            then = "an unknown number" if will is None else will
            headline = f"DESTROYS {self.counted(was)}, then creates {then}"
            return replace(_all_at_once(outcome), headline=headline)
        if change.mode == "rotate":
            headline = f"rotates {self.counted(was)} to {new.key.name}"
            lost = bool(was != 0 and will == 0)
            return replace(
                outcome, impact="rotate", nodes_replaced=was, headline=headline, needs_consent=lost
            )
        if not in_place:
            return outcome
        outcome = self._resized(outcome)
        if uncounted and will is None and was != 0 and change.mode == "update":
            headline = f"may remove any of {self.counted(was)}"
            outcome = replace(outcome, impact="shrink", headline=headline, uncertain=True)
        return self._rolled(outcome, rollout, old_size, new_size) if rollout else outcome

    def _rollout_at_worst(self, change: Change, scope: Scope, was: int | None) -> Rollout | None:
        rollout = None
        with note_unreadable() as noted:
            rollout = self.rollout(change, scope)
        if noted and change.mode == "update" and (not rollout or rollout.impact == "new-only"):
            return Rollout(impact="roll", headline=f"may roll {self.counted(was)}")
        return rollout

    def _resized(self, outcome: Outcome) -> Outcome:
        was, will = outcome.before.nodes, outcome.after.nodes
        if was == will or will is None or (was is None and will):
            return replace(outcome, impact="none", headline="")
        if was is not None and will > was:
            return replace(outcome, impact="grow", headline=f"adds {self.counted(will - was)}")
        if was is not None and will:
            return replace(outcome, impact="shrink", headline=f"removes {self.counted(was - will)}")
        headline = f"DESTROYS {self.counted(was)}, down to zero"
        return replace(outcome, impact="shrink", headline=headline, needs_consent=True)

    def _rolled(
        self, outcome: Outcome, rollout: Rollout, old: NodeSize | None, new: NodeSize | None
    ) -> Outcome:
        was, will = outcome.before.nodes, outcome.after.nodes
        kept = None if was is None or will is None else min(was, will)
        if kept == 0 and rollout.impact != "new-only":
            return outcome
        outcome = replace(
            outcome,
            impact=worst(outcome.impact, rollout.impact),
            headline="; ".join(filter(None, (rollout.headline, outcome.headline))),
        )
        if rollout.impact == "recreate":
            return _all_at_once(outcome)
        if rollout.impact == "new-only":
            added = None if kept is None or will is None else will - kept
            after = Capacity.total([Capacity.of(kept, old), Capacity.of(added, new)])
            return replace(outcome, after=after, lowest=Capacity.least(outcome.before, after))
        floor = rollout.lowest_nodes
        return replace(
            outcome,
            nodes_replaced=kept if rollout.nodes_replaced is None else rollout.nodes_replaced,
            lowest=Capacity.least(outcome.lowest, Capacity.of(floor, old), Capacity.of(floor, new)),
        )


def _all_at_once(outcome: Outcome) -> Outcome:
    nodes = outcome.before.nodes
    return replace(
        outcome, impact="recreate", lowest=NOTHING, nodes_replaced=nodes, needs_consent=True
    )


def nodes_of(kind: Holder, unit: Unit, live: Objects) -> int | None:
    """How many machines a live unit holds."""
    if isinstance(kind, Pool):
        return kind.count(unit, live)
    at_rest = Scope(declared=Objects(), before=live, after=live)
    with suppress(Unreadable):
        return kind.outcome(Change(mode="none", before=unit, after=unit), at_rest).before.nodes
    return None


def stated_size(unit: Unit) -> NodeSize | None:
    """The `node_size` argument, as its annotation keeps it."""
    try:
        size: NodeSize = json.loads(unit.primary.annotation(marks.NODE_SIZE) or "null")
    except ValueError:
        return None
    is_size = isinstance(size, dict) and "vcpus" in size
    return size if is_size and all(isinstance(n, int | float) for n in size.values()) else None
