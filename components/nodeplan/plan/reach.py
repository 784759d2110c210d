"""Finds the pools that an edit to their class disrupts, whether or not they get a write."""

from __future__ import annotations

from collections.abc import Set

from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import error
from nodeplan.model.manifest import Key
from nodeplan.model.objects import Scope
from nodeplan.model.values import replace
from nodeplan.plan.draft import HARMLESS, DraftPlan, PlannedPool
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, find_base_key, list_referenced
from nodeplan.plan.machines import judge_pool, predict_outcome, undo_edits
from nodeplan.plan.ownership import index_units
from nodeplan.plan.selection import read_hold

REACHES_HELD = error("reaches-held", "An edit to another object would disrupt a held pool")


def plan_reached(selected: Set[Key], inputs: PlanInputs, scope: Scope, draft: DraftPlan) -> None:
    """Marks such pools, and adds those that are left out or another's, under the same limits."""
    for unit in inputs.live.derive(index_units).values() if scope.edited else ():
        classes = {key: scope.edited[key] for key in list_referenced(unit) if key in scope.edited}
        if not (classes and unit.kind.holds_machines):
            continue
        change, base = Change(mode="none", before=unit, after=unit), find_base_key(unit)
        at_rest = predict_outcome(change, undo_edits(scope)).impact
        alone = predict_outcome(change, replace(scope, edited=classes))
        if alone.impact in (at_rest, *HARMLESS):
            continue
        address, edited = inputs.address(base), next(iter(classes))
        pool = next((p for p in draft.pools if p.address == address and base in selected), None)
        if pool and _disrupts_by_itself(pool, classes.keys(), scope):
            # Machines may go twice, as the class is written first and rolls them at once.
            first = f"may replace {unit.kind.counted(alone.nodes_replaced)}"
            headline = f"{pool.plan.headline}; before that, the edit to {edited.name} {first}"
            pool = replace(pool, plan=replace(pool.plan, headline=headline))
        if pool is None:
            lineage, hold = Lineage(base, current=unit), read_hold(unit.objects)
            pool = judge_pool(lineage, change, (), inputs, scope)
            pool = replace(pool, plan=replace(pool.plan, held=hold), left_out=True)
            if hold:
                detail = f"It is {hold}. The edit to {edited} would make it {alone.impact}."
                fix = "Make that edit once the hold is lifted."
                draft.diagnostics.append(REACHES_HELD(detail, fix, at=address))
        marked = replace(pool, reached_by=tuple(classes))
        by_address = {each.address: each for each in (*draft.pools, marked)}
        draft.pools = list(by_address.values())


def _disrupts_by_itself(pool: PlannedPool, classes: Set[Key], scope: Scope) -> bool:
    if pool.change is None:
        return pool.disrupts
    others = {key: fields for key, fields in scope.edited.items() if key not in classes}
    return predict_outcome(pool.change, replace(scope, edited=others)).impact not in HARMLESS
