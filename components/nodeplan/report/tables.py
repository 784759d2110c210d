"""The tables of capacity and of monthly cost. Costs have no currency: that is the price list's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nodeplan.declare.redaction import MASK
from nodeplan.model.plan import PoolPlan, Totals
from nodeplan.model.values import replace
from nodeplan.model.words import format_count
from nodeplan.report import amounts
from nodeplan.report.reader import Reader
from nodeplan.report.sections import Row, Table, Tone

Named = Sequence[tuple[str, PoolPlan]]

_FEWEST_FOLDED = 3


def build_capacity_table(moved: Named, totals: Totals, reader: Reader) -> Table:
    measures = amounts.choose_measures(totals, *(pool for _, pool in moved))

    def cells(holder: PoolPlan | Totals) -> Iterator[tuple[str, Tone]]:
        is_lost = isinstance(holder, PoolPlan) and holder.needs_consent
        own = amounts.choose_measures(holder)
        for each in measures:
            course = each.spell_course(holder, in_full=bool(moved) and each is amounts.NODES)
            tone: Tone = (
                "plain" if not each.measure_dip(holder) else "danger" if is_lost else "caution"
            )
            yield course if each in own else "", tone

    rows = (
        Row((name,), tuple(cells(pool)), "danger" if pool.needs_consent else "plain")
        for name, pool in moved
    )
    return Table(
        heading="Capacity, before -> lowest -> after" if moved else "",
        columns=tuple(each.name for each in measures),
        rows=_add_total(rows, tuple(cells(totals)), reader),
        remarks=tuple(_remark_on_capacity(totals, reader.advice.owner)),
        may_drop_columns=True,
    )


def _remark_on_capacity(totals: Totals, owner: str) -> Iterator[str]:
    # The vCPUs speak for the whole, unless some are unknown: then the nodes may fall further.
    measures = (amounts.NODES, amounts.VCPUS) if totals.unknown_pools else (amounts.VCPUS,)
    dips = [
        (int(100 * lowest // before), measure)
        for measure in measures
        for before, lowest, _ in [measure.read(totals)]
        if before and lowest is not None and lowest < before
    ]
    if dips:
        share, measure = min(dips, key=lambda dip: dip[0])
        known = "known " if totals.unknown_pools else ""
        yield f"At its lowest, the {owner} has {share}% of its {known}{measure.name}."
    unsized, no_memory = totals.unknown_pools, totals.unknown_memory_pools
    left_out = [
        f"{what} of {format_count(pools, 'pool')}"
        for pools, what in ((unsized, "nodes or vCPUs"), (no_memory, "memory"))
        if pools
    ]
    if left_out:
        yield f"The totals leave out the unknown {' and the '.join(left_out)}."


def _add_total(
    rows: Iterable[Row], total: tuple[tuple[str, Tone], ...], reader: Reader
) -> tuple[Row, ...]:
    last = Row((), total, "strong", reader.advice.whole)
    return *(rows if reader.verbose else _fold(rows)), last


def _fold(rows: Iterable[Row]) -> Iterator[Row]:
    """Makes one of equal rows, where that is shorter."""
    equal: dict[Row, list[Row]] = defaultdict(list)
    for row in rows:
        equal[replace(row, labels=())].append(row)
    for shared, same in equal.items():
        if len(same) < _FEWEST_FOLDED:
            yield from same
        else:
            yield replace(shared, labels=tuple(row.labels[0] for row in same))


def has_prices(totals: Totals) -> bool:
    return bool(
        totals.monthly_range
        or totals.unpriced_pools
        or totals.before.monthly_cost
        or totals.after.monthly_cost
    )


def build_cost_table(pools: Named, totals: Totals, reader: Reader) -> Table:
    changing = [(name, pool) for name, pool in pools if _may_change_cost(pool)]
    is_bound = is_cost_a_bound(pool for _, pool in changing)
    whole = spell_cost(totals, at_most=is_bound), "" if is_bound else _spell_range(totals)
    spelt = [(name, spell_cost(p), _spell_range(p) if p.autoscale else "") for name, p in changing]
    has_ranges = any(each[-1] for each in (whole, *spelt))
    columns = ("cost", "autoscaled") if has_ranges else ("cost",)

    def cells(cost: str, limits: str) -> tuple[tuple[str, Tone], ...]:
        return ((cost, "plain"), (limits, "quiet")) if has_ranges else ((cost, "plain"),)

    rows = (Row((name,), cells(cost, limits)) for name, cost, limits in spelt)
    unpriced = format_count(totals.unpriced_pools, "pool")
    remarks = [f"The total leaves out {unpriced} whose cost before or after is unknown."]
    return Table(
        heading="Monthly cost, before -> after",
        columns=columns,
        rows=_add_total(rows, cells(*whole), reader),
        remarks=tuple(remarks if totals.unpriced_pools else ()),
    )


def spell_cost(holder: PoolPlan | Totals, *, at_most: bool = False) -> str:
    """Spells the cost before and after, or one figure if they are the same."""
    if isinstance(holder, PoolPlan) and (holder.secret_count or holder.secret_size):
        return MASK
    before, after = holder.before.monthly_cost, holder.after.monthly_cost
    was, will = _spell_money(before), _spell_money(after)
    if isinstance(holder, PoolPlan) and (least := _find_least(holder)) is not None:
        return f"{was} -> {_spell_money(least)} to {will}"
    if at_most:
        return f"{was} -> at most {will}"
    if before is None or after is None or was == will:
        return _join(was, will)
    sign = "+" if after > before else "-"
    return f"{was} -> {will} ({sign}{_spell_money(abs(after - before))})"


def is_cost_a_bound(pools: Iterable[PoolPlan]) -> bool:
    """Whether the total after the change is only the most that it may be."""
    return any(_find_least(pool) is not None for pool in pools)


def _find_least(pool: PoolPlan) -> float | None:
    """The least that a pool of fixed size may cost, if its controller chooses what stays."""
    limits = None if pool.autoscale else pool.monthly_range
    return limits.after_min if limits and limits.after_min != limits.after_max else None


def _spell_range(holder: PoolPlan | Totals) -> str:
    """Spells the cost from the autoscalers' minimum to their maximum, if there are any."""
    if (limits := holder.monthly_range) is None:
        return ""
    ends = (limits.before_min, limits.before_max), (limits.after_min, limits.after_max)
    if all(low == high for low, high in ends):
        return ""
    return _join(*(_join(_spell_money(low), _spell_money(high), "to") for low, high in ends))


def _may_change_cost(pool: PoolPlan) -> bool:
    """Whether its cost changes, or may."""
    if (limits := pool.monthly_range) is None:
        differs = pool.before.monthly_cost != pool.after.monthly_cost
        return (differs or pool.impact != "none") and not pool.servers
    before = pool.before.monthly_cost, limits.before_min, limits.before_max
    return before != (pool.after.monthly_cost, limits.after_min, limits.after_max)


def _join(first: str, second: str, between: str = "->") -> str:
    """Gives both, or one if they are the same."""
    return first if first == second else f"{first} {between} {second}"


def _spell_money(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"{amount:.2f}" if 0 < amount < 10 else f"{amount:,.0f}"
