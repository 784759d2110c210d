"""Where an AKS pool departs from the arithmetic of an ordinary counted pool."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from nodeplan.azure import changes
from nodeplan.azure.apis import AGENT_POOL
from nodeplan.azure.view import DETACH, POLICY, AksPool, embedded_keys
from nodeplan.kinds.machines import Rollout
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Pool, machine_count, new_machine_of
from nodeplan.kinds.protocol import Change
from nodeplan.model.args import NodeSize
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.manifest import Key, Unreadable
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import worst


def rollout(kind: Pool, change: Change, scope: Scope) -> Rollout | None:
    if not (change.before and change.after):
        return None
    old, new = AksPool.of(change.before), AksPool.of(change.after, scope.after)
    kept = None
    with suppress(Unreadable):
        was = machine_count(change.before, scope.before)
        will = kind.declared_count(change.after) if new.fixed and new.machine_pool else was
        kept = None if was is None or will is None else min(was, will)
    with suppress(Unreadable):
        if not new.stopped:
            return changes.rollout(old, new, scope.before, kept, kind.counted(kept))
    return None


def is_kept(pool: AksPool, live: Objects) -> bool:
    """Whether deleting a live pool's objects leaves it running in Azure.

    The operator obeys the annotation on the agent pool, which lags behind the embedded one.
    """
    if agent_pool := live.get(pool.agent_pool_key):
        return agent_pool.annotation(POLICY) in (DETACH, "skip")
    unseen = AGENT_POOL not in live.listed and pool.infra.get("status") is not None
    return not unseen and pool.annotation(POLICY) in (DETACH, "skip")


def dropped_resources(old: AksPool, new: AksPool) -> list[Key]:
    """The embedded objects, other than the pool itself, that the controller will delete."""
    remaining = {old.agent_pool_key, *embedded_keys(new.infra)}
    return [key for key in embedded_keys(old.infra) if key not in remaining]


def corrected(outcome: Outcome, kind: Pool, change: Change, scope: Scope) -> Outcome:
    if change.before is None:
        return outcome
    old = AksPool.of(change.before)
    with suppress(Unreadable):
        if change.mode in ("delete", "replace") and is_kept(old, scope.before):
            return _detached(outcome, kind, change)
        if change.after and change.mode in ("none", "update"):
            new = AksPool.of(change.after, scope.after)
            size = new_machine_of(change.after, scope.after).size
            running = new_machine_of(change.before, scope.before).size
            if running and running != size and not (old.states_size or new.states_size):
                outcome, size = _of_size(outcome, running), running
            outcome = _counted(outcome, kind, old, new, size)
            return _with_dropped_pools(outcome, old, new)
    return outcome


def _of_size(outcome: Outcome, size: NodeSize) -> Outcome:
    """A pool that stays keeps the size that Azure made it with, whatever its spec says."""
    before, lowest, after = (
        Capacity.of(each.nodes, size) for each in (outcome.before, outcome.lowest, outcome.after)
    )
    return replace(outcome, before=before, lowest=lowest, after=after)


def _detached(outcome: Outcome, kind: Pool, change: Change) -> Outcome:
    headline = f"leaves {kind.counted(outcome.before.nodes)} running in Azure"
    if change.after is None:
        return replace(outcome, impact="none", headline=headline, needs_consent=False)
    headline += ", and recreates the objects"
    return replace(outcome, headline=headline, nodes_replaced=0)


def _counted(
    outcome: Outcome, kind: Pool, old: AksPool, new: AksPool, size: NodeSize | None
) -> Outcome:
    was = outcome.before.nodes
    if new.stopped and was != 0:
        return replace(
            outcome,
            impact="shrink",
            headline=f"STOPS {kind.counted(was)}",
            lowest=NOTHING,
            after=NOTHING,
            needs_consent=True,
        )
    if old.stopped and not new.stopped:
        limits = new.limits
        will = max(new.replicas or 0, limits[0]) if limits else new.replicas
        headline = f"starts {kind.counted(will)}"
        return replace(outcome, impact="grow", headline=headline, after=Capacity.of(will, size))
    return outcome


def _with_dropped_pools(outcome: Outcome, old: AksPool, new: AksPool) -> Outcome:
    names = [key.name for key in dropped_resources(old, new) if key.kind == AGENT_POOL[1]]
    if not names:
        return outcome
    headline = f"DESTROYS the uncounted agent pool {', '.join(names)}"
    return replace(
        outcome,
        impact=worst(outcome.impact, "shrink"),
        headline="; ".join(filter(None, (headline, outcome.headline))),
        needs_consent=True,
    )
