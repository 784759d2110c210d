"""What the MachineDeployment of every API does: its count, its rollouts and its readiness."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    count_members,
    list_owned,
)
from nodeplan.kinds.deployments.updates import Update, apply_change
from nodeplan.kinds.machines import (
    Machines,
    Pace,
    Rollout,
    Scaling,
    describe_availability,
)
from nodeplan.kinds.nodes import Drain, HasNodes, Nodes
from nodeplan.kinds.pools import Pool, list_machines
from nodeplan.kinds.protocol import READY, Change, Readiness, Unit
from nodeplan.model.manifest import (
    Key,
    Manifest,
    or_unknown,
    peek,
)
from nodeplan.model.objects import Objects, Scope

HARMLESS = tuple(
    f"spec.{name}"
    for name in ("replicas", "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds")
)
JUDGED = (
    *(PAUSED, "spec.selector", "spec.selector.matchLabels.**", "spec.strategy.type"),
    *(f"spec.selector.matchExpressions.{name}" for name in ("key", "operator", "values")),
    *(f"spec.strategy.rollingUpdate.{name}" for name in ("maxSurge", "maxUnavailable")),
)


class DeploymentKind(HasNodes, Pool):
    """A MachineDeployment. A family adds its layouts, its machines and its controller's words."""

    name = DEPLOYMENT
    timeout_seconds = 60 * 60
    layouts: ClassVar[Mapping[str, Layout]]
    """By API version. The first also stands for a version that is not listed."""

    def read(self, manifest: Manifest) -> Deployment:
        layout = self.layouts.get(manifest.version) or next(iter(self.layouts.values()))
        return Deployment(layout, manifest)

    def read_update(self, change: Change, scope: Scope) -> Update | None:
        """Reads both sides of a change; None if it creates or deletes the deployment."""
        if not (change.before and change.after):
            return None
        old, new = self.read(change.before.primary), self.read(apply_change(change))
        return Update(self, change, scope, change.before, change.after, old, new)

    def explain_wait(self, deployment: Deployment, live: Objects, seen: str) -> Readiness:
        """Adds the controller's own words to `seen`, the counts that fall short."""
        return Readiness("waiting", seen)

    def declared_count(self, unit: Unit) -> int:
        return self.read(unit.primary).replicas

    def scaling(self, unit: Unit) -> Scaling:
        deployment = self.read(unit.primary)
        return Scaling(
            field=(unit.key, REPLICAS),
            range=or_unknown(lambda: deployment.range),
            external=autoscalers.is_scaled(unit.primary),
            if_dropped=deployment.choose_default_count,
        )

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        if live.get(unit.key):
            return live.derive(_list_live_machines, self, unit.key)
        return self.list_machines(unit.primary, live)

    def list_machines(self, deployment: Manifest, live: Objects) -> list[Machines]:
        return listing.list_machines(
            self.read(deployment), live, lambda each: self.new_machine(Unit(self, (each,)), live)
        )

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        update = self.read_update(change, scope)
        return update.rollout if update else None

    def pace(self, change: Change, scope: Scope, count: int) -> Pace | None:
        return self.read(apply_change(change)).compute_pace(count)

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        machines = listing.list_machine_objects(unit.primary, live)
        return listing.list_nodes(machines, self.read(unit.primary).layout)

    def drain(self, change: Change, scope: Scope) -> Drain:
        assert change.before is not None
        old = self.read(change.before.primary)
        new, layout = self.read(apply_change(change)), old.layout
        # A mark that changes in place races with the deletions, so both its values count.
        is_copied = layout.skip_drain and not layout.rolls_on((*TEMPLATE, *layout.skip_drain))
        sides = (old, new) if is_copied else (old,)
        drained = [layout.is_drained(peek(each.manifest.body, TEMPLATE)) for each in sides]
        machines = listing.list_machine_objects(old.manifest, scope.before)
        opted_out = [each for each in machines if layout.is_drained(each.body) is False]
        limit = new.drain_limit or old.drain_limit
        return Drain(
            happens=False if False in drained else layout.drains,
            skipped_nodes=listing.list_nodes(opted_out, layout),
            may_force=f"the drain gives up after {limit}" if limit else "",
        )

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        """Ready when the machines are as many as wanted, all available, and none left to roll."""
        deployment = self.read(live.get(unit.key) or unit.primary)
        counts, wanted = deployment.counts, deployment.replicas
        halted = deployment.explain_suspension(live)
        if counts is None:
            seen = "no controller has reported on it yet"
        elif not deployment.is_observed:
            seen = "the controller has not seen this change yet"
        else:
            # The deployment's own counts lag when a rollout starts, and when a machine is new.
            sets, fitting = list_owned(unit.key, SET, live), deployment.list_fitting_sets(live)
            unfit = sum(map(count_members, sets)) - sum(map(count_members, fitting))
            left = 0 if deployment.strategy == "OnDelete" else unfit or counts.outdated
            if (counts.total, counts.available, left) == (wanted, wanted, 0):
                return READY
            seen = describe_availability(list_machines(unit, live), wanted, self.noun)
            if deployment.is_paused and (left or not (counts.total or sets or deployment.revision)):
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


def _list_live_machines(live: Objects, kind: DeploymentKind, key: Key) -> list[Machines]:
    deployment = live.get(key)
    assert deployment is not None
    return kind.list_machines(deployment, live)
