"""Capacity totals, and the limit on how much of them a change may take away."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nodeplan.kinds.machines import count_machines, pick_serving
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.plan import Totals
from nodeplan.model.values import astuple, replace
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.inputs import Settings
from nodeplan.plan.order import Clusters, Graph, count_most_at_once, order_pools

CAPACITY_LOSS = error("capacity-loss", "The change takes away too much capacity")
LOSS_OVERRIDDEN = warning("capacity-loss-overridden", "A capacity limit is overridden")

_MEASURES = {"nodes": "nodes", "vcpus": "vCPUs", "memory_gib": "memory", "gpus": "GPUs"}
_LARGEST_STEP_TRIED = 10


class _Share(NamedTuple):
    """What one pool, or one named machine, adds to a stack's totals."""

    before: Capacity
    lowest: Capacity
    after: Capacity
    track: int | None = None
    phase: int = 0


def _list_shares(clusters: Iterable[Sequence[PlannedPool]]) -> list[_Share]:
    """One for each counted pool, and for each named machine once."""
    shares = []
    for pools in clusters:
        before: dict[str, Capacity] = {}
        after: dict[str, Capacity] = {}
        classes, others = [], []
        for pool in pools:
            was, will = pool.outcome.machines_before, pool.outcome.machines_after
            if was is not None and will is not None:
                classes.append((was, will))
                before.update(was)
                after.update(will)
            else:
                others.append(pool)
        members = before.keys() | after.keys()
        taken = {m.server for p in others for m in pick_serving(p.outcome.staying)}
        for pool in others:
            plan = pool.plan
            reach = (*(m.server for m in pool.machines), *(m.name for m in pool.outcome.offered))
            if not pool.borrowed and members.isdisjoint(reach):
                shares.append(_Share(plan.before, plan.lowest, plan.after, pool.track, pool.phase))
                continue
            held, kept = _find_servers(pool, after)
            new = _pick_new_servers(pool, members, taken)
            taken.update(new)
            before.update(held)
            after.update(kept | new)
            # The servers are counted by name, but not that they go out of service.
            level = plan.before if held.keys() <= after.keys() else plan.after
            shares.append(_Share(NOTHING, plan.lowest.less(level), NOTHING, pool.track, pool.phase))
        leaving = {name: size for name, size in before.items() if name not in after}
        entering = {name: size for name, size in after.items() if name not in before}
        for was, will in classes:
            # One write swaps a class's members, so those that enter make up for those that leave.
            left = Capacity.total(leaving.pop(name) for name in was.keys() & leaving.keys())
            came = Capacity.total(entering.pop(name) for name in will.keys() & entering.keys())
            shares.append(_Share(NOTHING, Capacity.least(left, came), NOTHING))
        for name in before | after:
            size = before.get(name, NOTHING)
            shares.append(
                _Share(size, size if name in after else NOTHING, after.get(name, NOTHING))
            )
    return shares


def _find_servers(pool: PlannedPool, counted: Container[str]) -> list[dict[str, Capacity]]:
    """Finds the servers that a pool's machines run on, and those that they are sure to keep."""
    if pool.plan.secret_count or pool.plan.secret_size:
        return [{}, {}]
    # A smaller count may take any, so at worst the largest of those that nothing else counts.
    staying = sorted(
        pick_serving(pool.outcome.staying),
        key=lambda each: (each.server not in counted, Capacity.of(1, each.spec.size).vcpus or 0),
    )
    will = pool.plan.after.nodes
    return [
        {m.server: Capacity.of(1, m.spec.size) for m in some if m.server and m.in_service}
        for some in (pool.machines, staying if will is None else staying[:will])
    ]


def _pick_new_servers(
    pool: PlannedPool, counted: Container[str], taken: Container[str | None]
) -> dict[str, Capacity]:
    """Picks the servers for a pool's new machines that add the least to the totals."""
    will = pool.plan.after.nodes
    staying = count_machines(pick_serving(pool.outcome.staying))
    if will is None or staying is None or pool.plan.secret_count or pool.plan.secret_size:
        return {}
    sizes = {m.name: Capacity.of(1, m.spec.size) for m in pool.outcome.offered if m.name}
    free = [name for name in sizes if name not in taken]
    free.sort(key=lambda name: (name not in counted, sizes[name].vcpus or 0))
    return {name: sizes[name] for name in free[: max(will - staying, 0)]}


def _sum_shares(shares: Sequence[_Share]) -> list[Capacity]:
    """The totals. A share counts towards a measure only if it knows it at all three moments."""
    columns: list[list[Any]] = []
    for measure in _MEASURES:
        rows = [([getattr(moment, measure) for moment in share[:3]], share) for share in shares]
        known = [(row, share) for row, share in rows if None not in row]
        if len(known) < len(rows) and not any(max(row) for row, _ in known):
            columns.append([None if any(r[i] != 0 for r, _ in rows) else 0 for i in range(3)])
        else:
            before, after = (sum(row[index] for row, _ in known) for index in (0, 2))
            columns.append([before, max(_find_lowest(known), 0), after])
    return [Capacity(*moment) for moment in zip(*columns, strict=True)]


def _find_lowest(rows: Iterable[tuple[list[float], _Share]]) -> float:
    """Sums each track's worst phase, with the earlier ones done and the later ones not begun."""
    tracks: dict[int | None, dict[int, list[float]]] = defaultdict(dict)
    for row, share in rows:
        phases = tracks[share.track]
        phases[share.phase] = [*map(operator.add, phases.get(share.phase, (0, 0, 0)), row)]
    total: float = 0
    for phases in tracks.values():
        level, lows = sum(before for before, _, _ in phases.values()), []
        for _, (before, lowest, after) in sorted(phases.items()):
            lows.append(level - before + lowest)
            level += after - before
        total += min(lows)
    return total


def sum_totals(clusters: Sequence[Sequence[PlannedPool]]) -> Totals:
    def unknown(measure: str) -> int:
        plans = (pool.plan for pools in clusters for pool in pools)
        moments = ((plan.before, plan.lowest, plan.after) for plan in plans)
        return sum(any(getattr(each, measure) is None for each in three) for three in moments)

    before, lowest, after = _sum_shares(_list_shares(clusters))
    return Totals(
        before=before,
        lowest=lowest,
        after=after,
        unknown_pools=unknown("vcpus"),
        unknown_memory_pools=unknown("memory_gib"),
    )


def _find_worst_loss(before: Capacity, lowest: Capacity) -> tuple[float, str]:
    losses = [
        (round(100 * (was - low) / was, 6), name)
        for measure, name in _MEASURES.items()
        for was, low in [(getattr(before, measure), getattr(lowest, measure))]
        if was and low is not None
    ]
    return max(losses, key=lambda loss: loss[0], default=(0, "nodes"))


def _becomes_unknown(pool: PlannedPool) -> bool:
    """Whether it has a known amount of some measure, and an unknown one at its lowest point."""
    before, lowest = pool.plan.before, pool.plan.lowest
    return any(getattr(before, each) and getattr(lowest, each) is None for each in _MEASURES)


def _describe_breach(pool: PlannedPool, limit: float) -> str | None:
    plan = pool.plan
    if (share := pool.outcome.most_percent_out) is not None:
        return f"The pool loses up to {share:g}% of its nodes" if share > limit else None
    if (
        pool.outcome.uncertain
        or _becomes_unknown(pool)
        or None in (plan.before.nodes, plan.lowest.nodes)
    ):
        harmless = not (pool.disrupts or pool.outcome.uncertain)
        return None if harmless or limit >= 100 else "How much of the pool is lost is unknown"
    loss, measure = _find_worst_loss(pool.outcome.needed or plan.before, plan.lowest)
    return f"The pool loses {loss:.3g}% of its {measure}" if loss > limit else None


def _prepare_for_limit(pool: PlannedPool) -> PlannedPool:
    """The pool as the stack's limit sees it. One with a limit of its own counts as unchanged."""
    outcome, before = pool.outcome, pool.outcome.needed or pool.plan.before
    plan = replace(pool.plan, before=before)
    if pool.loss_limit is not None:
        plan = replace(plan, lowest=before, after=before)
        outcome = replace(outcome, staying=pool.machines, machines_after=outcome.machines_before)
    return replace(pool, plan=plan, outcome=outcome)


def _measure_stack_loss(clusters: Clusters) -> tuple[float, str]:
    shares = []
    for share in _list_shares([*map(_prepare_for_limit, pools)] for pools in clusters):
        pairs = zip(astuple(share.after), astuple(share.lowest), strict=True)
        after = Capacity(*(low if will is None else will for will, low in pairs))
        shares.append(share._replace(after=after))
    return _find_worst_loss(*_sum_shares(shares)[:2])


def check_loss_limits(
    clusters: Clusters, waits_for: Graph, settings: Settings
) -> Iterator[Diagnostic]:
    code = LOSS_OVERRIDDEN if settings.options.override_policy else CAPACITY_LOSS
    fix = "Change less at a time or use rotate=True."
    limit = settings.max_capacity_loss
    for pool in (pool for pools in clusters for pool in pools):
        unsized = pool.outcome.uncertain or pool.plan.before.vcpus is None or _becomes_unknown(pool)
        if pool.loss_limit is not None:
            if breach := _describe_breach(pool, pool.loss_limit):
                detail = f"{breach}; its max_capacity_loss is {pool.loss_limit:g}%."
                yield code(detail, fix, flag="--override-policy", at=pool.address)
        elif limit is not None and unsized and (breach := _describe_breach(pool, limit)):
            # Its share of the stack is unknown, so it must keep to the limit by itself.
            detail = f"{breach}, and its size is unknown; nodeplan:maxCapacityLoss is {limit:g}%."
            mend = (
                "Make its count known" if pool.outcome.uncertain else "State its node_size in full"
            )
            yield code(detail, f"{mend}.", flag="--override-policy", at=pool.address)
    if limit is None:
        return
    loss, measure = _measure_stack_loss(clusters)
    if loss > limit:
        for at_once in range(min(count_most_at_once(clusters) - 1, _LARGEST_STEP_TRIED), 0, -1):
            if _measure_stack_loss(order_pools(clusters, waits_for, at_once))[0] <= limit:
                fix = f"Set nodeplan:maxPoolsAtOnce to {at_once}, which keeps within the limit."
                break
        yield code(
            f"At the lowest point the pools lose {loss:.3g}% of their {measure}; "
            f"nodeplan:maxCapacityLoss is {limit:g}%.",
            fix,
            flag="--override-policy",
        )
