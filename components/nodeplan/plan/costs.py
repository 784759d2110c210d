"""What each pool costs a month, and the limit on how much a change may add."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import inf
from typing import Any, TypeVar

from nodeplan.kinds import registry
from nodeplan.kinds.machines import Machines, MachineSpec, count_machines, drop_surge, take_first
from nodeplan.kinds.pools import (
    Selecting,
    as_pool,
    count_declared,
    find_new_machine,
    list_machines,
    read_scaling,
)
from nodeplan.kinds.protocol import Unit
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import CostRange, PoolPlan, Totals
from nodeplan.model.values import Struct, replace
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.inputs import Settings
from nodeplan.plan.prices import Prices

COST_INCREASE = error("cost-increase", "The change adds too much to the monthly cost")
COST_OVERRIDDEN = warning("cost-increase-overridden", "The limit on cost is overridden")
NO_PRICE = warning("no-price", "A machine type has no price")

Priced = TypeVar("Priced", PoolPlan, Totals)

_COUNTS = ("now", "held", "min", "max")
"""All that are billed, those less a rollout's spare ones, and the fewest and most it may hold."""

Tally = Mapping[MachineType | None, int] | None
"""How many machines of each type; None if a count is unknown."""


class _Bill(Struct, frozen=True):
    """A pool's machines before and after, at each of `_COUNTS`."""

    pool: PlannedPool
    before: Mapping[str, Tally]
    after: Mapping[str, Tally]

    def price(self, prices: Prices, count: str) -> tuple[float | None, float | None]:
        return _price_tally(self.before[count], prices), _price_tally(self.after[count], prices)

    @property
    def types(self) -> list[MachineType | None]:
        tallies = (*self.before.values(), *self.after.values())
        return list(dict.fromkeys(each for tally in tallies for each in tally or ()))

    @property
    def may_rise(self) -> bool:
        """Whether its cost may rise, judged without prices."""
        if self.before == self.after and not self.pool.disrupts:
            return False
        only_shrinks = self.pool.plan.impact == "shrink"
        for was, will in ((self.before[count], self.after[count]) for count in ("held", "max")):
            if will is None or (None in will and not only_shrinks):
                return True
            if any(count > (was or {}).get(each, 0) for each, count in will.items()):
                return True
        return False


def price_pools(
    drafts: Sequence[DraftPlan], settings: Settings
) -> tuple[list[list[PlannedPool]], list[Diagnostic]]:
    """Each cluster's pools with their costs, and what the prices and the limit have to say."""
    if (prices := settings.prices) is None:
        return [draft.pools for draft in drafts], []
    clusters, bills = [list(draft.pools) for draft in drafts], []
    for draft, pools in zip(drafts, clusters, strict=True):
        for index, pool in enumerate(pools):
            if draft.scope and (bill := _build_bill(pool, draft.scope, prices)):
                bills.append(bill)
                pools[index] = _price_pool(bill, prices)
    found = [each for bill in bills for each in _check_prices(bill, prices)]
    if settings.max_monthly_increase and not settings.options.destroy and not settings.provisional:
        found += _check_increase(bills, prices, settings)
    return clusters, found


def add_total_cost(totals: Totals, pools: Sequence[PlannedPool], settings: Settings) -> Totals:
    """Sums over the pools whose cost is known both before and after."""
    if settings.prices is None:
        return totals
    plans = (pool.plan for pool in pools)
    known = [p for p in plans if None not in (p.before.monthly_cost, p.after.monthly_cost)]
    totals = replace(totals, unpriced_pools=sum(map(_is_billed, pools)) - len(known))
    if pools and not known:
        return totals
    moments = ([getattr(p, m).monthly_cost for p in known] for m in ("before", "lowest", "after"))
    sums = [None if None in costs else sum(costs) for costs in moments]
    ranges = [pool.monthly_range for pool in known]
    if None in ranges:  # As for a pool with no maximum.
        return _set_costs(totals, sums, None)
    ends = ("before_min", "before_max", "after_min", "after_max")
    limits = {end: round(sum(getattr(each, end) for each in ranges), 2) for end in ends}
    return _set_costs(totals, sums, CostRange(**limits))


def _set_costs(holder: Priced, costs: Sequence[float | None], limits: CostRange | None) -> Priced:
    before, lowest, after = (
        replace(capacity, monthly_cost=None if cost is None else round(cost, 2))
        for capacity, cost in zip((holder.before, holder.lowest, holder.after), costs, strict=True)
    )
    return replace(holder, before=before, lowest=lowest, after=after, monthly_range=limits)


def _is_billed(pool: PlannedPool) -> bool:
    """Whether it has machines to pay for. A class of servers has none, nor has a pool on them."""
    if isinstance(registry.find_kind(pool.address.key), Selecting):
        return False
    made, running = pool.outcome.made, [each.spec for each in pool.machines]
    is_on_servers = any(spec.drawn_from for spec in ([made] if pool.change else running))
    return not is_on_servers or any(spec.type for spec in (made, *running))


def _build_bill(pool: PlannedPool, scope: Scope, prices: Prices) -> _Bill | None:
    """What a pool costs; None if it has no machine type to pay for."""
    old, new = (pool.change.before, pool.change.after) if pool.change else (None, None)
    live = {unit.key.name: unit for unit in (old, *pool.outgoing) if unit}
    if not _is_billed(pool) or not any(as_pool(unit) for unit in (new, *live.values()) if unit):
        return None
    running = {name: _list_running(unit, scope.before, prices) for name, unit in live.items()}
    after = [running[each.name] for each in pool.plan.retiring if each.name in running]
    if new:
        outcome = pool.outcome
        # `after` leaves out the machines that are out of service, which are billed all the same.
        is_left_alone = not pool.disrupts and outcome.after == outcome.before
        count = (is_left_alone and count_machines(outcome.staying)) or outcome.after.nodes
        listed = _list_at_each_count(
            outcome.staying, count, outcome.made, outcome.autoscale, prices
        )
        if old and is_left_alone and outcome.staying:
            listed["now"] = running[old.key.name]["now"]
        after.append(listed)
    return _Bill(pool, _tally_types(running.values()), _tally_types(after))


def _list_running(unit: Unit, live: Objects, prices: Prices) -> dict[str, Sequence[Machines]]:
    machines = list_machines(unit, live)
    held = drop_surge(machines, count_declared(unit))
    made, limits = find_new_machine(unit, live), read_scaling(unit).range
    return _list_at_each_count(held, count_machines(held), made, limits, prices) | {"now": machines}


def _list_at_each_count(
    machines: Sequence[Machines], now: int | None, made: MachineSpec, limits: Any, prices: Prices
) -> dict[str, Sequence[Machines]]:
    """Its machines now and at its limits. Those that run keep their type; more are `made`.

    The controller chooses which stay at a lower count: the dearest, but at `min` the cheapest.
    """

    def rank(each: Machines) -> float:
        price = prices.monthly(each.spec.type) if each.spec.type else None
        return inf if price is None else price

    def take(name: str, count: Any) -> Sequence[Machines]:
        ranked = sorted(machines, key=rank, reverse=name != "min")
        supply = [*ranked, Machines(spec=made, count=None)]
        return take_first(supply, count) if isinstance(count, int) else supply

    return {
        name: take(name, n) for name, n in {**dict.fromkeys(_COUNTS, now), **(limits or {})}.items()
    }


def _tally_types(units: Collection[Mapping[str, Sequence[Machines]]]) -> dict[str, Tally]:
    def tally(machines: Sequence[Machines]) -> Tally:
        counts: Counter[MachineType | None] = Counter()
        for each in machines:
            counts[each.spec.type] += each.count or 0
        return None if count_machines(machines) is None else +counts

    return {n: tally([each for unit in units for each in unit[n]]) for n in _COUNTS}


def _price_tally(tally: Tally, prices: Prices) -> float | None:
    if tally is None:
        return None
    total = 0.0
    for machine_type, count in tally.items():
        if machine_type is None or (price := prices.monthly(machine_type)) is None:
            return None
        total += count * price
    return total


def _price_pool(bill: _Bill, prices: Prices) -> PlannedPool:
    plan = bill.pool.plan
    before, after = bill.price(prices, "now")
    fewest = plan.lowest.nodes
    alone = (None if fewest is None else {each: fewest} for each in bill.types)
    lows = [before, after, *(_price_tally(tally, prices) for tally in alone)]
    lowest = 0 if fewest == 0 else None if None in lows else min(low or 0 for low in lows)
    (before_min, after_min), (before_max, after_max) = (
        bill.price(prices, count) for count in ("min", "max")
    )
    ends = (before_min, before_max, after_min, after_max)
    is_known = None not in (before, after, *ends)
    limits = CostRange(*(round(end or 0, 2) for end in ends)) if is_known else None
    return replace(bill.pool, plan=_set_costs(plan, (before, lowest, after), limits))


def _check_prices(bill: _Bill, prices: Prices) -> Iterator[Diagnostic]:
    for machine in bill.types:
        if machine and prices.monthly(machine) is None:
            where = f" in {machine.region}" if machine.region else ""
            detail = f"{prices.file} has no price for {machine.name}{where}."
            fix = "Add a row for it." if where else "Add a row for it, with no region."
            yield NO_PRICE(detail, fix, at=bill.pool.address)


def _check_increase(
    bills: Sequence[_Bill], prices: Prices, settings: Settings
) -> Iterator[Diagnostic]:
    """Holds a change to the limit, also at the maximum that an autoscaler has yet to spend.

    A rollout's spare machines go by themselves, so their end is no saving to spend.
    """
    limit = settings.max_monthly_increase
    assert limit is not None
    code = COST_OVERRIDDEN if settings.options.override_policy else COST_INCREASE
    rule = f"nodeplan:maxMonthlyIncrease is {limit}"
    known = []
    for bill in bills:
        (was, will), (was_most, will_most) = (bill.price(prices, n) for n in ("held", "max"))
        if will is not None and will_most is not None and None not in (was, was_most):
            known.append(((was or 0, will), (was_most or 0, will_most)))
        elif bill.may_rise:
            detail = f"How much the pool adds to the cost is unknown, and {rule}."
            fix = "Give its machine type a price."
            yield code(detail, fix, flag="--override-policy", at=bill.pool.address)
    is_secret = any(bill.pool.plan.secret_count or bill.pool.plan.secret_size for bill in bills)
    has_spares = any(bill.before["now"] != bill.before["held"] for bill in bills)
    today = " without a rollout's spare machines" if has_spares else ""
    for index, when in enumerate((today, " with every autoscaled pool at its maximum")):
        before, after = (sum(each[index][end] for each in known) for end in (0, 1))
        if round(after - before, 2) > round(limit.of(before), 2):
            rise = "too much" if is_secret else f"by {after - before:,.2f}, from {before:,.2f}"
            detail = f"The monthly cost rises {rise}{when}; {rule}."
            yield code(detail, "Add less or raise the limit.", flag="--override-policy")
            return
