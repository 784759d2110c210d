"""Joins the clusters' drafts into the stack's plan, with consent and policy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error, nearest, warning
from nodeplan.model.plan import Plan
from nodeplan.plan.draft import Draft
from nodeplan.plan.inputs import Settings
from nodeplan.plan.policy import breaches, totals

NEEDS_CONSENT = error("needs-consent", "Losing machines needs consent")
UNUSED_CONSENT = warning("unused-consent", "A consent is left in the stack's config")
UNKNOWN_POOL = error("unknown-pool", "No such pool in the stack")


def stack_plan(
    drafts: Sequence[Draft], settings: Settings, diagnostics: Iterable[Diagnostic] = ()
) -> Plan:
    options = settings.options
    clusters = [draft.pools for draft in drafts]
    pools = [pool for cluster in clusters for pool in cluster]
    found = [*diagnostics, *(each for draft in drafts for each in draft.diagnostics)]
    partial = bool(options.targets or options.excludes)
    complete = not settings.provisional and not any(each.severity == "error" for each in found)

    losing = [pool for pool in pools if pool.plan.needs_consent]
    if not options.destroy:
        found += breaches(clusters, settings)
    if complete:
        used = set[str]().union(*(draft.selectors_used for draft in drafts))
        for name in (name for name in (*options.targets, *options.excludes) if name not in used):
            guess = nearest(name, (pool.plan.label for pool in pools))
            fix = f"Did you mean {guess}?" if guess else "Give it as namespace/name."
            found.append(UNKNOWN_POOL(f"--target or --exclude names {name}.", fix))
    if complete and not partial and not options.destroy:
        needed = {name for pool in losing for name in pool.names}
        found += (
            UNUSED_CONSENT(
                f"nodeplan:allowDestroy lists {name}, which this plan does not destroy.",
                "Remove it, so that it cannot cover a later mistake.",
            )
            for name in settings.allowed
            if name not in needed
        )
    missing = (pool.plan.label for pool in losing if not settings.consents(*pool.names))
    return Plan(
        project=settings.project,
        stack=settings.stack,
        changes=tuple(change for draft in drafts for change in draft.changes),
        pools=tuple(pool.plan for pool in pools),
        capacity=totals(clusters),
        diagnostics=tuple(dict.fromkeys(found)),
        missing_consent=tuple(dict.fromkeys(missing)),
        partial=partial,
    )


def refusals(plan: Plan) -> list[Diagnostic]:
    """The errors with which an apply answers a plan that lacks consent."""
    return [
        NEEDS_CONSENT(
            f"This change {pool.headline}. Nothing was applied.",
            f"Pass --allow-destroy, or add {pool.label} to the stack config nodeplan:allowDestroy.",
            at=Address.parse(pool.address),
        )
        for pool in plan.pools
        if pool.needs_consent and pool.label in plan.missing_consent
    ]
