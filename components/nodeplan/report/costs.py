"""Monthly costs in words. They have no currency: that is the price list's."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.declare.redaction import MASK
from nodeplan.model.plan import PoolPlan, Totals
from nodeplan.report.amounts import counted


def are_known(totals: Totals) -> bool:
    """Whether the stack has a price list."""
    return bool(totals.monthly_range or totals.unpriced_pools)


def course(holder: PoolPlan | Totals, arrow: str = "->") -> str:
    """Before and after; one figure if they are the same."""
    if isinstance(holder, PoolPlan) and holder.secret_count:
        return MASK
    before, after = holder.before.monthly_cost, holder.after.monthly_cost
    if before is None or after is None or _money(before) == _money(after):
        return _pair(_money(before), _money(after), arrow)
    sign = "+" if after > before else "-"
    return f"{_money(before)} {arrow} {_money(after)} ({sign}{_money(abs(after - before))})"


def spread(holder: PoolPlan | Totals, arrow: str = "->") -> str:
    """From the autoscalers' minimum to their maximum; empty where there are none."""
    limits = holder.monthly_range
    if limits is None or (limits.before_min, limits.after_min) == (
        limits.before_max,
        limits.after_max,
    ):
        return ""
    before, after = (
        _money(low) if low == high else f"{_money(low)} to {_money(high)}"
        for low, high in (
            (limits.before_min, limits.before_max),
            (limits.after_min, limits.after_max),
        )
    )
    return _pair(before, after, arrow)


def changes(pool: PoolPlan) -> bool:
    """Also where that cannot be told."""
    if (limits := pool.monthly_range) is None:
        return pool.impact != "none" and not pool.servers
    before = pool.before.monthly_cost, limits.before_min, limits.before_max
    return before != (pool.after.monthly_cost, limits.after_min, limits.after_max)


def remarks(totals: Totals) -> Iterator[str]:
    if totals.unpriced_pools:
        yield f"The total leaves out the unknown cost of {counted(totals.unpriced_pools, 'pool')}."


def _pair(before: str, after: str, arrow: str) -> str:
    return before if before == after else f"{before} {arrow} {after}"


def _money(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"{amount:.2f}" if 0 < amount < 10 else f"{amount:,.0f}"
