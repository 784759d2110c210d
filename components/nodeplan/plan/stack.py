"""Joins the clusters' drafts into the stack's plan, with order, consent and policy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nodeplan.declare.redaction import mask_numbers
from nodeplan.model.address import Address
from nodeplan.model.capacity import UNKNOWN_CAPACITY, Capacity
from nodeplan.model.diagnostics import Diagnostic, error, has_errors, warning
from nodeplan.model.plan import Plan, PoolPlan
from nodeplan.model.values import replace
from nodeplan.model.words import suggest_nearest
from nodeplan.plan import costs
from nodeplan.plan.allowances import check_allowances
from nodeplan.plan.consent import add_consent_entries, check_consent_entries, report_ambiguous
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.inputs import Settings
from nodeplan.plan.order import check_containers, check_crowding, count_most_at_once, order_pools
from nodeplan.plan.policy import check_loss_limits, sum_totals
from nodeplan.plan.secret_facts import build_fact_redactor

UNKNOWN_POOL = error("unknown-pool", "No such pool in the stack")
SEVERAL_AT_ONCE = warning("several-at-once", "Several pools are disrupted at the same time")


def join_drafts(
    drafts: Sequence[DraftPlan], settings: Settings, diagnostics: Iterable[Diagnostic] = ()
) -> Plan:
    options = settings.options
    at_once = None if options.destroy else settings.max_pools_at_once
    waits_for = {name: each for draft in drafts for name, each in draft.waits_for.items()}
    # With neither steps nor waits, a dependency orders the writes and not the machines.
    followed = waits_for if at_once or options.wait else {}
    with_costs, about_costs = costs.price_pools(drafts, settings)
    clusters = add_consent_entries(order_pools(with_costs, followed, at_once))
    pools = [pool for cluster in clusters for pool in cluster]
    found = [*diagnostics, *(each for draft in drafts for each in draft.diagnostics)]
    found += about_costs
    partial = bool(options.targets or options.excludes)
    complete = not settings.provisional and not has_errors(found)
    if not options.destroy:
        found += check_loss_limits(clusters, waits_for, settings)
        found += check_consent_entries(pools, settings, unused_too=complete and not partial)
        if not at_once and (together := count_most_at_once(clusters)) > 1:
            detail = f"{together} pools lose or replace machines side by side."
            fix = "To take them in steps, set the stack config nodeplan:maxPoolsAtOnce."
            found.append(SEVERAL_AT_ONCE(detail, fix))
    found += _check_selectors(drafts, pools, settings, unknown_too=complete)
    found += check_allowances(drafts, settings)
    found += [*check_crowding(pools, at_once), *check_containers(pools)]
    shown = [[conceal_pool(pool) for pool in cluster] for cluster in clusters]
    own = [[pool for pool in cluster if not pool.plan.outside] for cluster in shown]
    return Plan(
        project=settings.project,
        stack=settings.stack,
        changes=tuple(change for draft in drafts for change in draft.changes),
        pools=tuple(pool.plan for cluster in shown for pool in cluster),
        capacity=costs.add_total_cost(sum_totals(own), [p for c in own for p in c], settings),
        diagnostics=tuple(dict.fromkeys(_redact_facts(found, pools))),
        missing_consent=tuple(
            pool.plan.consent_entry.removesuffix(pool.unspent_suffix)
            for pool in pools
            if pool.plan.consent_entry
        ),
        partial=partial,
    )


def _check_selectors(
    drafts: Sequence[DraftPlan],
    pools: Sequence[PlannedPool],
    settings: Settings,
    *,
    unknown_too: bool,
) -> Iterator[Diagnostic]:
    for name in (*settings.options.targets, *settings.options.excludes):
        matches = [draft.selected_by[name] for draft in drafts if name in draft.selected_by]
        if len(meant := set[Address]().union(*matches)) > 1:
            yield report_ambiguous(name, "--target or --exclude", meant)
        elif unknown_too and not matches:
            fix = suggest_nearest(
                name,
                (n for p in pools for n in (p.plan.label, p.plan.address, p.plan.cluster) if n),
                "Give it as namespace/name.",
            )
            yield UNKNOWN_POOL(f"--target or --exclude names {name}.", fix)


def _redact_facts(found: Sequence[Diagnostic], pools: Sequence[PlannedPool]) -> list[Diagnostic]:
    """Takes the secrets of each pool's machines out of whatever is said about it."""
    facts: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for pool in pools:
        for name in pool.names if pool.secret_facts else ():
            facts[name] |= pool.secret_facts
    return [
        build_fact_redactor(facts[label]).redact_diagnostic(each) if label in facts else each
        for each in found
        for label in [(each.object or "").partition("/")[2]]
    ]


def conceal_pool(pool: PlannedPool) -> PlannedPool:
    """The pool as it may be shown."""
    if pool.secret_facts:
        headline = build_fact_redactor(pool.secret_facts).redact(pool.plan.headline)
        pool = replace(pool, plan=replace(pool.plan, headline=headline))
    if pool.plan.secret_size:
        pool = replace(pool, plan=_conceal_size(pool.plan))
    return _conceal_count(pool) if pool.plan.secret_count else pool


def _conceal_size(plan: PoolPlan) -> PoolPlan:
    """Leaves only the counts: a size or a price can be looked up to find the type."""
    before, lowest, after = (
        Capacity(each.nodes, None, None) for each in (plan.before, plan.lowest, plan.after)
    )
    going = plan.replaced
    going = going and replace(going, capacity=Capacity(going.capacity.nodes, None, None))
    return replace(
        plan, before=before, lowest=lowest, after=after, replaced=going, monthly_range=None
    )


def _conceal_count(pool: PlannedPool) -> PlannedPool:
    withheld = pool.plan.withheld
    plan = replace(
        pool.plan,
        before=UNKNOWN_CAPACITY,
        lowest=UNKNOWN_CAPACITY,
        after=UNKNOWN_CAPACITY,
        nodes_replaced=None if pool.disrupts else 0,
        autoscale=None,
        monthly_range=None,
        headline=mask_numbers(pool.plan.headline),
        withheld=withheld and replace(withheld, headline=mask_numbers(withheld.headline)),
        retiring=tuple(replace(each, nodes=None) for each in pool.plan.retiring),
    )
    return replace(pool, plan=plan)
