"""What a change does to a live deployment: which of its machines go, when, and how."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from nodeplan.kinds.deployments import machines as listing
from nodeplan.kinds.deployments.layout import PAUSED, REPLICAS, SET, Deployment, list_owned
from nodeplan.kinds.machines import Machines, MachineSpec, Rollout, count_machines, drop_surge
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.durations import format_time, parse_time
from nodeplan.model.manifest import (
    FieldPath,
    Manifest,
    Steps,
    compact,
    is_known,
    or_unknown,
    parse_path,
    peek,
    within,
)
from nodeplan.model.objects import Scope
from nodeplan.model.values import Struct, replace


class Update(Struct, frozen=True, dict=True):
    """A live deployment that is still declared, under a plan. It may be unchanged."""

    kind: Pool
    change: Change
    scope: Scope
    before: Unit
    after: Unit
    old: Deployment
    new: Deployment
    """As the apply leaves it."""

    @cached_property
    def is_started(self) -> bool:
        """Whether the change itself makes machines outdated, now or at a time that it names."""
        layout = self.new.layout
        forced = layout.rollout_after
        if forced and differs(self.change, forced) and peek(self.new.manifest.body, forced):
            return True
        is_touched = any(layout.rolls_on(each.steps) for each in self.change.differences)
        return is_touched and self.old.recipe != self.new.recipe

    @property
    def _is_resumed(self) -> bool:
        """Whether the change lets an unfinished rollout go on, or gives it another end.

        The end of a pause does, and so do another strategy and another count.
        """
        change, new = self.change, self.new
        if not change.differences or new.is_paused or new.explain_suspension(self.scope.after):
            return False
        was_suspended = self.old.explain_suspension(self.scope.before) is not None
        if was_suspended or differs(change, PAUSED) or differs(change, new.layout.strategy):
            return True
        going = (each for each in self._machines if each.phase != listing.DELETING)
        return differs(change, REPLICAS) and any(each.replacing for each in going)

    @property
    def rolls(self) -> bool:
        """Whether the change starts or resumes a rollout, which may find nothing to replace."""
        return self.is_started or self._is_resumed

    @cached_property
    def _machines(self) -> Sequence[Machines]:
        return self.kind.machines(self.before, self.scope.before)

    @cached_property
    def was(self) -> int:
        """The count before, less a rollout's spare machines."""
        return count_machines(drop_surge(self._machines, self.old.replicas)) or 0

    @cached_property
    def will(self) -> int:
        """The count afterwards."""
        if self.kind.scaling(self.after).is_automatic and not self.change.sets_count:
            return self.was
        stated = or_unknown(self.kind.declared_count, self.after)
        return self.was if stated is None else stated

    @property
    def specs(self) -> tuple[MachineSpec, MachineSpec]:
        """What the deployment makes before, and what afterwards."""
        make = self.kind.new_machine
        return make(self.before, self.scope.before), make(self.after, self.scope.after)

    @property
    def _is_forced_later(self) -> bool:
        return (self.new.rollout_after or "") > format_time(self.scope.now)

    @cached_property
    def starts(self) -> datetime | None:
        """The later time that the rollout waits for. One that is under way comes first."""
        old, new = self.old, self.new
        if not self._is_forced_later or old.recipe != new.recipe:
            return None
        if any(each.outdated for each in self._machines):
            return None
        is_news = new.rollout_after != old.rollout_after or self._may_take_more_away()
        return parse_time(new.rollout_after) if is_news else None

    def _may_take_more_away(self) -> bool:
        """Whether a rollout under the new strategy could leave fewer machines in service."""
        sides = self.old, self.new
        before, after = (or_unknown(each.compute_pace, self.was) for each in sides)
        if before and after:
            return after.unavailable > before.unavailable
        was, will = (each.manifest.get(each.layout.strategy) for each in sides)
        return bool(was != will)

    @cached_property
    def spared(self) -> Sequence[Machines]:
        """The machines that fit the declaration already: after a revert, an older MachineSet's."""
        key, live, starts = self.old.key, self.scope.before, self.starts
        if list_owned(key, SET, live):
            since = "" if self._is_forced_later and not starts else self.new.rollout_after or ""
            kept = self.new.find_kept_set(live, since)
            group = kept.key.name if kept else None
        else:
            group = None if self.is_started or starts else key.name
        staying = (each for each in self._machines if each.phase != listing.DELETING)
        return [each for each in staying if group and each.group == group]

    @property
    def outdated(self) -> int:
        return (count_machines(self._machines) or 0) - (count_machines(self.spared) or 0)

    @property
    def replaced(self) -> int:
        """How many machines the rollout takes out of service, one after another."""
        if not self.rolls or self.new.strategy == "OnDelete":
            return 0
        return min(self.outdated, self.was, self.will)

    @property
    def made(self) -> int:
        """How many machines must be made before the rollout is done."""
        return max(self.will - (count_machines(self.spared) or 0), 0)

    @property
    def rollout(self) -> Rollout | None:
        # An empty pool may have machines by the time of the apply.
        if not (self.rolls and (self.outdated or (self.is_started and not self.was))):
            return None
        strategy, spared = self.new.strategy, [m.name or m.group or "" for m in self.spared]
        if strategy == "OnDelete":
            stay = min(self.outdated, self.will) if self.is_started else 0
            headline = f"leaves {self.kind.counted(stay)} outdated until deleted"
            return Rollout(impact="new-only", spared=spared, headline=headline) if stay else None
        if strategy == "Recreate":
            return Rollout(impact="recreate")
        verb = "rolls" if is_known(self.new.recipe) else "may roll"
        rollout = Rollout(spared=spared, verb=verb, starts=self.starts)
        return self._update_in_place(rollout) if strategy == "InPlaceUpdate" else rollout

    def _update_in_place(self, rollout: Rollout) -> Rollout:
        outdated, counted = self.replaced, self.kind.counted
        if (pace := self.new.compute_pace(self.will)) is None:
            headline = f"updates {counted(outdated)} in place"
            return replace(rollout, headline=headline, nodes_replaced=0, updated_in_place=outdated)
        # Each surge machine takes an old one's place, which goes whether or not the new one is up.
        replaced = min(pace.surge, outdated)
        updated = outdated - replaced
        at_a_time = min(pace.surge + pace.unavailable, updated)
        parts = (
            updated and f"updates {counted(updated)} in place, {at_a_time} at a time",
            replaced and f"replaces {counted(replaced)}",
        )
        return replace(
            rollout,
            headline="; ".join(part for part in parts if part),
            lowest_nodes=self.will - max(pace.unavailable, replaced),
            nodes_replaced=replaced,
            updated_in_place=updated,
        )


def differs(change: Change, path: FieldPath) -> bool:
    """Whether a change touches a field, or anything above or below it."""
    return any(
        within(difference.steps, path) or within(parse_path(path), difference.steps)
        for difference in change.differences
    )


def apply_change(change: Change) -> Manifest:
    """Gives the object as the apply leaves it: what is not declared stays as others set it."""
    declared, live = change.unit.primary, change.before.primary if change.before else None
    if live is None or live.version != declared.version:
        return declared
    if not change.differences:
        return live
    removed = {each.steps for each in change.differences if each.after is None}
    return Manifest(_overlay(live.body, declared.body, removed, ()))


def _overlay(live: Any, declared: Any, removed: Collection[Steps], at: Steps) -> Any:
    """Writes the declared value over a live one, and takes out the removed fields."""
    if at[:1] == ("status",) or at == ("metadata", "managedFields"):
        return live
    if isinstance(live, dict) and live and isinstance(declared, dict | None):
        given = declared or {}
        names = live | given
        merged = compact({n: _overlay(live.get(n), given.get(n), removed, (*at, n)) for n in names})
        return merged or declared
    if declared is not None:
        return declared
    return None if any(within(steps, at) for steps in removed) else live
