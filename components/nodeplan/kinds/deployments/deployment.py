"""What the MachineDeployment of every API does: its count, its rollouts and its readiness."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar

from nodeplan.kinds import autoscalers
from nodeplan.kinds.deployments import machines as listing
from nodeplan.kinds.deployments.layout import (
    DEPLOYMENT,
    PAUSED,
    REPLICAS,
    SET,
    TEMPLATE,
    Deployment,
    Layout,
    owned,
    size_of_set,
)
from nodeplan.kinds.machines import (
    Machines,
    Pace,
    Rollout,
    Scaling,
    count_of,
    progress,
    without_surge,
)
from nodeplan.kinds.nodes import Drain, HasNodes, Nodes
from nodeplan.kinds.pools import Pool, machines_of
from nodeplan.kinds.protocol import READY, Change, Readiness, Unit
from nodeplan.model.durations import go_seconds
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    compact,
    is_known,
    or_unknown,
    peek,
    steps_of,
    within,
)
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, replace

HARMLESS = tuple(
    f"spec.{name}"
    for name in ("replicas", "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds")
)
JUDGED = (
    *(PAUSED, "spec.selector", "spec.selector.matchLabels.**", "spec.strategy.type"),
    *(f"spec.selector.matchExpressions.{name}" for name in ("key", "operator", "values")),
    *(f"spec.strategy.rollingUpdate.{name}" for name in ("maxSurge", "maxUnavailable")),
)


class Turnover(Struct, frozen=True, kw_only=True):
    """A live deployment's machines, measured against a change that sets a rollout going."""

    new: Deployment
    """As the apply leaves it."""
    is_started: bool
    """The change itself makes machines outdated. Otherwise it only lets a rollout go on."""
    starts: datetime | None
    """The later time that the rollout waits for."""
    was: int
    will: int
    spared: Sequence[Machines]
    """Those that fit the declaration already. After a revert, that is an older MachineSet."""
    outdated: int

    @property
    def replaced(self) -> int:
        return 0 if self.new.strategy == "OnDelete" else min(self.outdated, self.was, self.will)

    @property
    def made(self) -> int:
        """How many machines must be made before the rollout is done."""
        return max(self.will - (count_of(self.spared) or 0), 0)


class DeploymentKind(HasNodes, Pool):
    """A MachineDeployment. A family adds its layouts, its machines and its controller's words."""

    name = DEPLOYMENT
    timeout_seconds = 60 * 60
    layouts: ClassVar[Mapping[str, Layout]]
    """By API version. The first also stands for a version that is not listed."""

    def read(self, manifest: Manifest) -> Deployment:
        layout = self.layouts.get(manifest.version) or next(iter(self.layouts.values()))
        return Deployment(layout, manifest)

    def read_after(self, change: Change) -> Deployment:
        """The deployment as the apply leaves it: what is not declared stays as others set it."""
        assert change.after is not None
        declared, live = change.after.primary, change.before.primary if change.before else None
        if live is None or live.version != declared.version:
            return self.read(declared)
        if not change.differences:
            return self.read(live)
        removed = {each.steps for each in change.differences if each.after is None}
        return self.read(Manifest(_overlaid(live.body, declared.body, removed, ())))

    def suspension(self, deployment: Manifest, objects: Objects) -> str | None:
        """Why the controller does not look at it at all. `spec.paused` is less than that."""
        return None

    def explain_wait(self, deployment: Deployment, live: Objects, seen: str) -> Readiness:
        """Adds the controller's own words to `seen`, the counts that fall short."""
        return Readiness("waiting", seen)

    def declared_count(self, unit: Unit) -> int:
        return self.read(unit.primary).replicas

    def _defaulted_count(self, deployment: Manifest, had: int) -> int:
        layout = self.read(deployment).layout
        if layout.defaults_to_minimum:
            return autoscalers.defaulted_count(deployment, had)
        return layout.default_replicas

    def scaling(self, unit: Unit) -> Scaling:
        return Scaling(
            field=(unit.key, REPLICAS),
            range=or_unknown(lambda: self.read(unit.primary).range),
            external=autoscalers.is_scaled(unit.primary),
            if_dropped=lambda had: self._defaulted_count(unit.primary, had),
        )

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        if live.get(unit.key):
            return live.derive(_machines, self, unit.key)
        return self.list_machines(unit.primary, live)

    def list_machines(self, deployment: Manifest, live: Objects) -> list[Machines]:
        return listing.list_machines(
            self.read(deployment), live, lambda each: self.new_machine(Unit(self, (each,)), live)
        )

    def is_started(self, change: Change) -> bool:
        """Whether the change itself makes machines outdated, now or at a time that it names."""
        if not (change.before and change.after and change.differences):
            return False
        old, new = self.read(change.before.primary), self.read_after(change)
        forced = new.layout.rollout_after
        if forced and differs(change, forced) and peek(new.manifest.body, forced):
            return True
        is_touched = any(new.layout.rolls_on(each.steps) for each in change.differences)
        return is_touched and old.recipe != new.recipe

    def is_resumed(self, change: Change, scope: Scope) -> bool:
        """Whether the end of a pause, or another strategy, lets an unfinished rollout go on."""
        if not (change.before and change.after and change.differences):
            return False
        new = self.read_after(change)
        if new.is_paused or self.suspension(new.manifest, scope.after):
            return False
        was_suspended = self.suspension(change.before.primary, scope.before) is not None
        return was_suspended or differs(change, PAUSED) or differs(change, new.layout.strategy)

    def turnover(self, change: Change, scope: Scope) -> Turnover | None:
        """The rollout that a change sets going, if any."""
        is_started = self.is_started(change)
        if not (change.before and change.after and (is_started or self.is_resumed(change, scope))):
            return None
        old, new = self.read(change.before.primary), self.read_after(change)
        machines = self.machines(change.before, scope.before)
        was = count_of(without_surge(machines, old.replicas)) or 0
        stated = (
            None
            if self.scaling(change.after).is_automatic and not change.sets_count
            else or_unknown(self.declared_count, change.after)
        )

        after = new.rollout_after or ""
        is_later = after > scope.now.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        is_scheduled = (
            is_later
            and old.recipe == new.recipe
            and (after != old.rollout_after or _may_take_more_away(old, new, was))
        )
        if is_scheduled and any(each.outdated for each in machines):
            is_scheduled = False  # The rollout that is under way comes first.
        if owned(old.key, SET, scope.before):
            since = "" if is_later and not is_scheduled else after
            kept = listing.largest(listing.made_since(new.fitting_sets(scope.before), since))
            group = kept.key.name if kept else None
        else:
            group = None if is_started or is_scheduled else old.key.name
        spared = [m for m in machines if group and m.group == group and m.phase != listing.DELETING]
        return Turnover(
            new=new,
            is_started=is_started,
            starts=listing.time_of(after) if is_scheduled else None,
            was=was,
            will=was if stated is None else stated,
            spared=spared,
            outdated=(count_of(machines) or 0) - (count_of(spared) or 0),
        )

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if (turnover := self.turnover(change, scope)) is None:
            return None
        # An empty pool may have machines by the time of the apply.
        if not turnover.outdated and (turnover.was or not turnover.is_started):
            return None
        spared = [each.name or each.group or "" for each in turnover.spared]
        if turnover.new.strategy == "OnDelete":
            stay = min(turnover.outdated, turnover.will) if turnover.is_started else 0
            headline = f"leaves {self.counted(stay)} outdated until deleted"
            return Rollout(impact="new-only", spared=spared, headline=headline) if stay else None
        if turnover.new.strategy == "Recreate":
            return Rollout(impact="recreate")
        rollout = Rollout(
            spared=spared,
            verb="rolls" if is_known(turnover.new.recipe) else "may roll",
            starts=turnover.starts,
        )
        is_in_place = turnover.new.strategy == "InPlaceUpdate"
        return self._updated_in_place(rollout, turnover) if is_in_place else rollout

    def _updated_in_place(self, rollout: Rollout, turnover: Turnover) -> Rollout:
        outdated = turnover.replaced
        if (pace := turnover.new.pace(turnover.will)) is None:
            headline = f"updates {self.counted(outdated)} in place"
            return replace(rollout, headline=headline, nodes_replaced=0, updated_in_place=outdated)
        # Each surge machine takes an old one's place, which goes whether or not the new one is up.
        replaced = min(pace.surge, outdated)
        updated = outdated - replaced
        at_a_time = min(pace.surge + pace.unavailable, updated)
        parts = (
            updated and f"updates {self.counted(updated)} in place, {at_a_time} at a time",
            replaced and f"replaces {self.counted(replaced)}",
        )
        return replace(
            rollout,
            headline="; ".join(part for part in parts if part),
            lowest_nodes=turnover.will - max(pace.unavailable, replaced),
            nodes_replaced=replaced,
            updated_in_place=updated,
        )

    def pace(self, change: Change, scope: Scope, count: int) -> Pace | None:
        return self.read_after(change).pace(count)

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        machines = listing.machine_objects(unit.primary, live)
        return listing.nodes_of(machines, self.read(unit.primary).layout)

    def drain(self, change: Change, scope: Scope) -> Drain:
        assert change.before is not None
        old = self.read(change.before.primary)
        new, layout = self.read_after(change) if change.after else old, old.layout
        # A mark that changes in place races with the deletions, so both its values count.
        is_copied = layout.skip_drain and not layout.rolls_on((*TEMPLATE, *layout.skip_drain))
        templates = [
            peek(each.manifest.body, TEMPLATE) for each in (old, new if is_copied else old)
        ]
        machines = listing.machine_objects(old.manifest, scope.before)
        opted_out = [each for each in machines if layout.skips_drain(each.body)]
        limits = (_drain_limit(each) for each in (new, old))
        limit = next(filter(None, limits), None)
        return Drain(
            happens=False if any(map(layout.skips_drain, templates)) else layout.drains,
            skipped_nodes=listing.nodes_of(opted_out, layout),
            may_force=f"the drain gives up after {limit}" if limit else "",
        )

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        """Ready when the machines are as many as wanted, all available, and none left to roll."""
        deployment = self.read(live.get(unit.key) or unit.primary)
        counts, wanted = deployment.counts, deployment.replicas
        halted = self.suspension(deployment.manifest, live)
        if counts is None or not deployment.is_observed:
            seen = (
                "the controller has not seen this change yet"
                if counts
                else "no controller has reported on it yet"
            )
        else:
            # The deployment's own counts lag when a rollout starts, and when a machine is new.
            sets, fitting = owned(unit.key, SET, live), deployment.fitting_sets(live)
            left = sum(map(size_of_set, sets)) - sum(map(size_of_set, fitting)) or counts.outdated
            left = 0 if deployment.strategy == "OnDelete" else left
            if (counts.total, counts.available, left) == (wanted, wanted, 0):
                return READY
            seen = progress(machines_of(unit, live), wanted, self.noun)
            has_run = (
                counts.total or sets or deployment.manifest.annotation(deployment.layout.revision)
            )
            if deployment.is_paused and (left or not has_run):
                halted = halted or "it is paused"
        if halted:
            return Readiness("failed", f"{seen}; {halted}, and nothing moves until that ends")
        return self.explain_wait(deployment, live, seen)

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        counts = self.read(live.get(unit.key) or unit.primary).counts
        return {
            "updated_replicas": counts.updated if counts else None,
            "available_replicas": counts.available if counts else None,
        }


def _machines(live: Objects, kind: DeploymentKind, key: Key) -> list[Machines]:
    deployment = live.get(key)
    assert deployment is not None
    return kind.list_machines(deployment, live)


def _drain_limit(deployment: Deployment) -> str | None:
    """How long a drain may take. A time-out of zero is the same as none."""
    path = deployment.layout.drain_timeout
    limit = deployment.manifest.get(path) if path else None
    text = f"{limit}s" if isinstance(limit, int) else limit
    return text if go_seconds(text) else deployment.layout.default_drain_timeout


def differs(change: Change, path: FieldPath) -> bool:
    return any(
        within(difference.steps, path) or within(steps_of(path), difference.steps)
        for difference in change.differences
    )


def _overlaid(live: Any, declared: Any, removed: Collection[Steps], at: Steps) -> Any:
    """A live value with the declared one written over it, and without the removed fields."""
    if at[:1] == ("status",) or at == ("metadata", "managedFields"):
        return live
    if isinstance(live, dict) and live and isinstance(declared, dict | None):
        given = declared or {}
        names = live | given
        merged = compact(
            {n: _overlaid(live.get(n), given.get(n), removed, (*at, n)) for n in names}
        )
        return merged or declared
    if declared is not None:
        return declared
    return None if any(within(steps, at) for steps in removed) else live


def _may_take_more_away(old: Deployment, new: Deployment, count: int) -> bool:
    """Whether a rollout under the new strategy could leave fewer machines in service."""
    before, after = (or_unknown(each.pace, count) for each in (old, new))
    if before is None or after is None:
        return bool(old.manifest.get(old.layout.strategy) != new.manifest.get(new.layout.strategy))
    return after.unavailable > before.unavailable
