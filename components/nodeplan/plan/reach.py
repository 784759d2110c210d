"""Finds the pools that an edit to their class reaches, whether or not they get a write."""

from __future__ import annotations

from collections.abc import Iterator, Set

from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Key
from nodeplan.model.objects import Scope
from nodeplan.model.values import replace
from nodeplan.plan.draft import HARMLESS, DraftPlan, PlannedPool
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, find_base_key, list_referenced
from nodeplan.plan.machines import judge_pool, predict_outcome, undo_edits
from nodeplan.plan.ownership import index_units
from nodeplan.plan.selection import find_reachable, read_hold

REACHES_HELD = error("reaches-held", "An edit to another object would reach a held pool")

_NOT_SETTINGS = ("apiVersion", "kind", "metadata")


def plan_reached(selected: Set[Key], inputs: PlanInputs, scope: Scope, draft: DraftPlan) -> None:
    """Marks such pools, and adds those that are left out or another's, under the same limits."""
    draft.diagnostics += _check_holds(inputs, scope)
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
            pool = judge_pool(Lineage(base, current=unit), change, (), inputs, scope)
            is_outside = not (inputs.sync or inputs.owns(unit.primary))
            plan = replace(pool.plan, held=read_hold(unit.objects), outside=is_outside)
            pool = replace(pool, plan=plan, left_out=True)
        marked = replace(pool, reached_by=tuple(classes))
        by_address = {each.address: each for each in (*draft.pools, marked)}
        draft.pools = list(by_address.values())


def _check_holds(inputs: PlanInputs, scope: Scope) -> Iterator[Diagnostic]:
    """Refuses an edit to what a held pool is made from, even one that only its new machines get.

    The error is about the edited object, so that the gate stops that write too.
    """
    units = inputs.live.derive(index_units) if scope.edited else {}
    held = [(unit, hold) for unit in units.values() if (hold := read_hold(unit.objects))]
    references = {u.key: set(list_referenced(u)) for u in units.values()} if held else {}
    for unit, hold in held:
        for key in sorted(find_reachable([unit.key], references), key=str):
            if unit.kind.holds_machines and _is_reached_by(unit, key, scope):
                yield REACHES_HELD(
                    f"{find_base_key(unit)} makes its machines from it, and is {hold}",
                    "Make the edit once the hold is lifted, or declare the new settings under "
                    "another name for the other pools.",
                    at=inputs.address(find_base_key(units[key])),
                )


def _is_reached_by(unit: Unit, edited: Key, scope: Scope) -> bool:
    """Whether an edit changes a setting, or else metadata that the pool's kind says it heeds."""
    if not (fields := scope.edited.get(edited)):
        return False
    if any(steps[0] not in _NOT_SETTINGS for steps in fields):
        return True
    change = Change(mode="none", before=unit, after=unit)
    alone = predict_outcome(change, replace(scope, edited={edited: fields}))
    return alone.impact != predict_outcome(change, undo_edits(scope)).impact


def _disrupts_by_itself(pool: PlannedPool, classes: Set[Key], scope: Scope) -> bool:
    if pool.change is None:
        return pool.disrupts
    others = {key: fields for key, fields in scope.edited.items() if key not in classes}
    return predict_outcome(pool.change, replace(scope, edited=others)).impact not in HARMLESS
