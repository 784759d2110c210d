"""What each pool costs a month, and the limit on how much a change may add."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from nodeplan.kinds.billing import Billed
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import Unit
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Unreadable
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import CostRange, PoolPlan, Totals
from nodeplan.plan.draft import Draft, PlannedPool
from nodeplan.plan.inputs import Settings
from nodeplan.plan.prices import Prices

COST_INCREASE = error("cost-increase", "The change adds too much to the monthly cost")
COST_OVERRIDDEN = warning("cost-increase-overridden", "The limit on cost is overridden")
NO_PRICE = warning("no-price", "A machine type has no price")

Priced = TypeVar("Priced", PoolPlan, Totals)


@dataclass(frozen=True)
class _Machines:
    """So many of one type: now, and at the autoscaler's minimum and maximum."""

    type: MachineType | None
    now: int | None
    fewest: int | None
    most: int | None


@dataclass(frozen=True)
class _Bill:
    pool: PlannedPool
    before: Sequence[_Machines]
    after: Sequence[_Machines]

    def figures(self, prices: Prices, count: str) -> tuple[float | None, float | None]:
        return _cost(self.before, count, prices), _cost(self.after, count, prices)

    @property
    def may_rise(self) -> bool:
        """Judged without prices."""
        if not self.after or (self.before == self.after and not self.pool.disrupts):
            return False
        if len(self.before) != 1 or len(self.after) != 1:
            return True
        (was,), (will,) = self.before, self.after
        is_same = was.type == will.type and (was.type or self.pool.plan.impact == "shrink")
        pairs = ((was.now, will.now), (was.most, will.most))
        return not is_same or any(a != b and (b is None or b > (a or 0)) for a, b in pairs)


def priced(
    drafts: Sequence[Draft], settings: Settings
) -> tuple[list[list[PlannedPool]], list[Diagnostic]]:
    """Each cluster's pools with their costs, and what the prices and the limit have to say."""
    if (prices := settings.prices) is None:
        return [draft.pools for draft in drafts], []
    bills = {
        id(pool): bill
        for draft in drafts
        for pool in draft.pools
        if draft.scope and (bill := _bill(pool, draft.scope))
    }
    clusters = [
        [
            _with_costs(bills[id(pool)], prices) if id(pool) in bills else pool
            for pool in draft.pools
        ]
        for draft in drafts
    ]
    found = [each for bill in bills.values() for each in _missing_prices(bill, prices)]
    if settings.max_monthly_increase and not settings.options.destroy and not settings.provisional:
        found += _breaches(list(bills.values()), prices, settings)
    return clusters, found


def with_total(totals: Totals, pools: Sequence[PoolPlan], settings: Settings) -> Totals:
    """Sums over the pools whose cost is known both before and after."""
    if settings.prices is None:
        return totals
    known = [(pool, pool.monthly_range) for pool in pools if pool.monthly_range]
    totals = replace(totals, unpriced_pools=len(pools) - len(known))
    if pools and not known:
        return totals
    moments = ("before", "lowest", "after")
    sums = (sum(getattr(p, m).monthly_cost or 0 for p, _ in known) for m in moments)
    ends = ("before_min", "before_max", "after_min", "after_max")
    limits = {end: round(sum(getattr(each, end) for _, each in known), 2) for end in ends}
    return _costing(totals, list(sums), CostRange(**limits))


def _costing(holder: Priced, costs: Sequence[float | None], limits: CostRange | None) -> Priced:
    before, lowest, after = (
        replace(capacity, monthly_cost=None if cost is None else round(cost, 2))
        for capacity, cost in zip((holder.before, holder.lowest, holder.after), costs, strict=True)
    )
    return replace(holder, before=before, lowest=lowest, after=after, monthly_range=limits)


def _bill(pool: PlannedPool, scope: Scope) -> _Bill | None:
    """None for what has no machine type to pay for, such as a class of servers."""
    old, new = (pool.change.before, pool.change.after) if pool.change else (None, None)
    others = [unit for unit in pool.outgoing if old is None or unit.key != old.key]
    live = [*([old] if old else []), *others]
    kind = next((unit.kind for unit in (new, *live) if unit), None)
    if not isinstance(kind, Pool):
        return None
    running = {
        u.key.name: _machines(kind, u, scope.before, kind.count(u, scope.before)) for u in live
    }
    after = [running[each.name] for each in pool.plan.retiring if each.name in running]
    if new:
        wanted = _machines(kind, new, scope.after, pool.plan.after.nodes)
        was = running[old.key.name] if old else None
        if was and was.now is not None and pool.plan.impact == "new-only":
            after += _kept_and_added(was, was.now, wanted)
        else:
            after.insert(0, wanted)
    return _Bill(pool, list(running.values()), after)


def _machines(kind: Pool, unit: Unit, objects: Objects, now: int | None) -> _Machines:
    machine_type = None
    with suppress(Unreadable):
        machine_type = kind.machine_type(unit, objects) if isinstance(kind, Billed) else None
    with suppress(Unreadable):
        limits: Any = kind.autoscale(unit) or {"min": now, "max": now}
        fewest, most = (n if isinstance(n, int) else None for n in (limits["min"], limits["max"]))
        return _Machines(machine_type, now, fewest, most)
    return _Machines(machine_type, now, None, None)


def _kept_and_added(was: _Machines, kept: int, wanted: _Machines) -> list[_Machines]:
    """The machines that already run keep their type."""
    counts = (wanted.now, wanted.fewest, wanted.most)
    return [
        _Machines(was.type, *(None if n is None else min(n, kept) for n in counts)),
        _Machines(wanted.type, *(None if n is None else max(n - kept, 0) for n in counts)),
    ]


def _cost(groups: Sequence[_Machines], count: str, prices: Prices) -> float | None:
    total = 0.0
    for group in groups:
        if (machines := getattr(group, count)) != 0:
            price = prices.monthly(group.type) if group.type else None
            if machines is None or price is None:
                return None
            total += machines * price
    return total


def _with_costs(bill: _Bill, prices: Prices) -> PlannedPool:
    plan = bill.pool.plan
    before, after = bill.figures(prices, "now")
    fewest = plan.lowest.nodes
    groups = (replace(each, now=fewest) for each in (*bill.before, *bill.after))
    lows = [before, after, *(_cost([group], "now", prices) for group in groups)]
    lowest = 0 if fewest == 0 else None if None in lows else min(low or 0 for low in lows)
    (before_min, after_min), (before_max, after_max) = (
        bill.figures(prices, count) for count in ("fewest", "most")
    )
    ends = (before_min, before_max, after_min, after_max)
    is_known = None not in (before, after, *ends)
    limits = CostRange(*(round(end or 0, 2) for end in ends)) if is_known else None
    return replace(bill.pool, plan=_costing(plan, (before, lowest, after), limits))


def _missing_prices(bill: _Bill, prices: Prices) -> Iterator[Diagnostic]:
    for machine in dict.fromkeys(each.type for each in (*bill.before, *bill.after)):
        if machine and prices.monthly(machine) is None:
            where = f" in {machine.region}" if machine.region else ""
            detail = f"{prices.file} has no price for {machine.name}{where}."
            fix = "Add a row for it." if where else "Add a row for it, with no region."
            yield NO_PRICE(detail, fix, at=bill.pool.address)


def _breaches(bills: Sequence[_Bill], prices: Prices, settings: Settings) -> Iterator[Diagnostic]:
    """A higher maximum adds cost too, although the autoscaler has yet to spend it."""
    limit = settings.max_monthly_increase
    assert limit is not None
    code = COST_OVERRIDDEN if settings.options.override_policy else COST_INCREASE
    rule = f"nodeplan:maxMonthlyIncrease is {limit}"
    known = []
    for bill in bills:
        (was, will), (was_most, will_most) = (bill.figures(prices, n) for n in ("now", "most"))
        if will is not None and will_most is not None and None not in (was, was_most):
            known.append(((was or 0, will), (was_most or 0, will_most)))
        elif bill.may_rise:
            detail = f"How much the pool adds to the cost is unknown, and {rule}."
            fix = "Give its machine type a price, or pass --override-policy."
            yield code(detail, fix, at=bill.pool.address)
    is_secret = any(bill.pool.plan.secret_count for bill in bills)
    for index, when in enumerate(("", " with every autoscaled pool at its maximum")):
        before, after = (sum(each[index][end] for each in known) for end in (0, 1))
        if round(after - before, 2) > round(limit.of(before), 2):
            rise = "too much" if is_secret else f"by {after - before:,.2f}, from {before:,.2f}"
            detail = f"The monthly cost rises {rise}{when}; {rule}."
            yield code(detail, "Add less, raise the limit, or pass --override-policy.")
            return
