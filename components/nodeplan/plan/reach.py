"""Finds the pools that an edit to their class disrupts, whether or not they get a write."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import error
from nodeplan.model.manifest import Key
from nodeplan.model.objects import Scope
from nodeplan.plan.consent import Consents
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, base_key, referenced
from nodeplan.plan.machines import outcome_of, planned_pool
from nodeplan.plan.ownership import units_by_key
from nodeplan.plan.selection import hold_on

REACHES_HELD = error("reaches-held", "An edit to another object would disrupt a held pool")


def plan_reached(selected: Set[Key], inputs: PlanInputs, scope: Scope, draft: DraftPlan) -> None:
    """Marks them, and adds those that are left out or someone else's, under the same limits."""
    for unit in inputs.live.derive(units_by_key).values() if scope.edited else ():
        classes = {key: scope.edited[key] for key in referenced(unit) if key in scope.edited}
        if not (classes and unit.kind.holds_machines and scope.after.get(unit.key)):
            continue
        change, base = Change(mode="none", before=unit, after=unit), base_key(unit)
        at_rest = outcome_of(change, replace(scope, after=scope.before, edited={})).impact
        impact = outcome_of(change, replace(scope, edited=classes)).impact
        if impact in (at_rest, "none", "grow", "new-only"):
            continue
        address = inputs.address(base)
        pool = next((p for p in draft.pools if p.address == address and base in selected), None)
        if pool is None:
            lineage, hold = Lineage(base, current=unit), hold_on(unit.objects)
            pool = Consents(lineage, inputs).judged(
                planned_pool(lineage, change, (), inputs, scope)
            )
            pool = replace(pool, plan=replace(pool.plan, held=hold), left_out=True)
            if hold:
                detail = f"It is {hold}. The edit to {next(iter(classes))} would make it {impact}."
                fix = "Make that edit once the hold is lifted."
                draft.diagnostics.append(REACHES_HELD(detail, fix, at=address))
        marked = replace(pool, reached_by=tuple(classes))
        by_address = {each.address: each for each in (*draft.pools, marked)}
        draft.pools = list(by_address.values())
