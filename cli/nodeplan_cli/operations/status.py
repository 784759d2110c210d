"""What a stack runs, and whether that is ready, from the state and the cluster alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from nodeplan.cluster import guard
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.pools import Holder, new_machine_of
from nodeplan.kinds.protocol import Change, Readiness, Unit
from nodeplan.kinds.registry import assemble
from nodeplan.kinds.software import straggler
from nodeplan.model import marks
from nodeplan.model.capacity import Capacity
from nodeplan.model.objects import Objects, Scope
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.drift import drift
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, base_key, is_retiring, referenced
from nodeplan.plan.machines import planned_pool
from nodeplan.plan.policy import totals
from nodeplan.plan.readiness import readiness
from nodeplan.plan.selection import hold_on
from nodeplan.plan.stack import concealed
from nodeplan.plan.steps import declared_part
from nodeplan_cli.operations.observing import survey
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.views.status import StackStatus, UnitStatus

Row = tuple[UnitStatus, PlannedPool | None]


def stack_status(stored: Stored, *, everyones: bool = False) -> StackStatus:
    surveyed = survey(stored)
    clusters = [list(_ours(inputs)) for _, inputs in surveyed.parts]
    # As in a plan, a pool that only waits to be deleted is no part of the stack's capacity.
    sums = totals([[p for row, p in rows if p and not row.retiring] for rows in clusters])
    others = (row for _, each in surveyed.parts if everyones for row in _others(each))
    unlisted = [note for cluster, _ in surveyed.parts if everyones for note in cluster.unlisted()]
    guards = {guard.is_installed(cluster) for cluster, _ in surveyed.parts}
    return StackStatus(
        stack=stored.stack.name,
        components=tuple(row for rows in clusters for row, _ in rows),
        capacity=sums.before,
        unknown_pools=sums.unknown_pools,
        diagnostics=(*surveyed.diagnostics, *unlisted),
        others=tuple(others),
        guard=False if False in guards else None if guards != {True} else True,
        running_apply=stored.backend.running_update() if stored.exists else None,
    )


def _in_order(units: list[Unit]) -> list[Unit]:
    return sorted(units, key=lambda unit: (unit.key.kind, unit.key.label))


def _ours(inputs: PlanInputs) -> Iterator[Row]:
    applied = (declared_part(entry) for entry in inputs.recorded.values() if entry.is_current)
    edited = {
        change.address: [field.path for field in change.fields]
        for change in drift(inputs)
        if change.fields
    }
    for unit in _in_order(assemble(applied)[0]):
        row, pool = _row(unit, inputs)
        addresses = (str(inputs.address(m.key, base_key(unit))) for m in unit.objects)
        paths = [path for address in addresses for path in edited.get(address, ())]
        if paths and row.state != "failed":
            message = f"{', '.join(paths)} changed outside nodeplan; `nodeplan drift` says more"
            row = replace(row, state="drifted", ready=False, message=message)
        yield row, pool


def _others(inputs: PlanInputs) -> Iterator[UnitStatus]:
    for unit in _in_order(assemble(inputs.live)[0]):
        if isinstance(unit.kind, Holder) and not inputs.owns(unit.primary):
            yield _row(unit, inputs)[0]


def _row(unit: Unit, inputs: PlanInputs) -> Row:
    live = inputs.live
    seen = readiness(unit, live)
    twin = Unit(unit.kind, tuple(filter(None, (live.get(each.key) for each in unit.objects))))
    row = UnitStatus(
        kind=unit.key.kind,
        namespace=unit.key.namespace,
        name=unit.key.name,
        address=str(inputs.address(unit.key, base_key(unit))),
        owner=twin.primary.annotation(marks.OWNER) if twin.objects else None,
        state=seen.state,
        ready=seen.state == "ready",
        retiring=is_retiring(unit),
        message=Redactor.of(None, unit).text(_with_straggler(seen, unit, live)),
        held=hold_on(twin.objects),
        capacity=Capacity.of(0, None) if isinstance(unit.kind, Holder) else None,
    )
    if not (isinstance(unit.kind, Holder) and live.get(unit.key)):
        return row, None
    scope = Scope(declared=Objects(), before=live, after=live)
    lineage = Lineage(base_key(unit), current=twin)
    change = Change(mode="none", before=twin, after=twin)
    pool = concealed(planned_pool(unit.kind, lineage, change, (), inputs, scope))
    row = replace(row, capacity=pool.plan.before, autoscale=pool.plan.autoscale)
    return _described(row, twin, live), pool


def _described(row: UnitStatus, unit: Unit, live: Objects) -> UnitStatus:
    used = (each for key in referenced(unit) if (each := live.get(key)))
    redactor = Redactor.of(None, unit, *assemble(used)[0])

    def shown(text: object) -> str | None:
        return redactor.text(text) if isinstance(text, str) else None

    made = new_machine_of(unit, live)
    name = shown(made.type.name) if made.type else None
    return replace(row, machine_type=name, version=shown(made.version), image=shown(made.image))


def _with_straggler(seen: Readiness, unit: Unit, live: Objects) -> str:
    if seen.state == "ready" or not (found := straggler(unit, live)):
        return seen.message
    machine, phase = found
    born = datetime.fromisoformat(machine.get("metadata.creationTimestamp"))
    minutes = int((datetime.now(UTC) - born).total_seconds() // 60)
    age = f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min"
    return f"{seen.message}\nMachine {machine.key.name} is {phase}, and {age} old"
