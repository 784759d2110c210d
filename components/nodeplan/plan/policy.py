"""Capacity totals, and the limit on how much of them a change may take away."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple

from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.plan import PoolPlan, Totals
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.inputs import Settings

CAPACITY_LOSS = error("capacity-loss", "The change takes away too much capacity")
LOSS_OVERRIDDEN = warning("capacity-loss-overridden", "A capacity limit is overridden")

_MEASURES = {"nodes": "nodes", "vcpus": "vCPUs", "memory_gib": "memory", "gpus": "GPUs"}
Moments = tuple[Capacity, Capacity, Capacity]


def _parts(clusters: Iterable[Sequence[PlannedPool]]) -> list[Moments]:
    """Before, lowest and after for each counted pool, and for each named machine once."""
    parts = []
    for pools in clusters:
        before: dict[str, Capacity] = {}
        after: dict[str, Capacity] = {}
        for pool in pools:
            if pool.outcome.machines_before is None or pool.outcome.machines_after is None:
                parts.append((pool.plan.before, pool.plan.lowest, pool.plan.after))
            else:
                before.update(pool.outcome.machines_before)
                after.update(pool.outcome.machines_after)
        for name in before | after:
            was, will = before.get(name, NOTHING), after.get(name, NOTHING)
            parts.append((was, was if name in after else NOTHING, will))
    return parts


def _sums(parts: Sequence[Moments]) -> list[Capacity]:
    """A part counts towards a measure only if it knows it at all three moments."""
    columns = []
    for measure in _MEASURES:
        rows = [[getattr(moment, measure) for moment in part] for part in parts]
        known = [row for row in rows if None not in row]
        nothing_known = len(known) < len(rows) and not any(map(any, known))
        columns.append(
            [
                sum(row[index] for row in known)
                if not nothing_known or all(row[index] == 0 for row in rows)
                else None
                for index in range(3)
            ]
        )
    return [Capacity(*moment) for moment in zip(*columns, strict=True)]


def totals(clusters: Sequence[Sequence[PlannedPool]]) -> Totals:
    def unknown(measure: str) -> int:
        plans = (pool.plan for pools in clusters for pool in pools)
        moments = ((plan.before, plan.lowest, plan.after) for plan in plans)
        return sum(any(getattr(each, measure) is None for each in three) for three in moments)

    before, lowest, after = _sums(_parts(clusters))
    return Totals(
        before=before,
        lowest=lowest,
        after=after,
        unknown_pools=unknown("vcpus"),
        unknown_memory_pools=unknown("memory_gib"),
    )


def _worst_loss(before: Capacity, lowest: Capacity) -> tuple[float, str]:
    losses = [
        (round(100 * (was - low) / was, 6), name)
        for was, low, name in zip(astuple(before), astuple(lowest), _MEASURES.values(), strict=True)
        if was and low is not None
    ]
    return max(losses, key=lambda loss: loss[0], default=(0, "nodes"))


def _pool_breach(plan: PoolPlan, limit: float) -> str | None:
    if None in (plan.before.nodes, plan.lowest.nodes):
        harmless = plan.impact in ("none", "grow", "new-only")
        return None if harmless or limit >= 100 else "How much of the pool is lost is unknown"
    loss, measure = _worst_loss(plan.before, plan.lowest)
    return f"The pool loses {loss:.3g}% of its {measure}" if loss > limit else None


def breaches(clusters: Sequence[Sequence[PlannedPool]], settings: Settings) -> Iterator[Diagnostic]:
    code = LOSS_OVERRIDDEN if settings.options.override_policy else CAPACITY_LOSS
    fix = "Change less at a time, use rotate=True, or pass --override-policy."
    limit = settings.max_capacity_loss
    for pool in (pool for pools in clusters for pool in pools):
        plan = pool.plan
        unsized = None in (plan.before.vcpus, plan.lowest.vcpus)
        if pool.loss_limit is not None:
            if breach := _pool_breach(plan, pool.loss_limit):
                detail = f"{breach}; its max_capacity_loss is {pool.loss_limit:g}%."
                yield code(detail, fix, at=pool.address)
        elif limit is not None and unsized and (breach := _pool_breach(plan, limit)):
            # Its share of the stack is unknown, so it must keep to the limit by itself.
            detail = f"{breach}, and its size is unknown; the stack's limit is {limit:g}%."
            yield code(detail, "State its node_size, or pass --override-policy.", at=pool.address)
    if limit is None:
        return
    governed = [[pool for pool in pools if pool.loss_limit is None] for pools in clusters]
    exempt = [[pool for pool in pools if pool.loss_limit is not None] for pools in clusters]
    parts = _parts(governed) + [(was, was, was) for was, _, _ in _parts(exempt)]
    loss, measure = _worst_loss(*_sums([(was, low, low) for was, low, _ in parts])[:2])
    if loss > limit:
        yield code(
            f"At the lowest point the stack loses {loss:.3g}% of its {measure}; "
            f"nodeplan:maxCapacityLoss is {limit:g}%.",
            fix,
        )
