"""What changed in the cluster since the last apply, and how the program could accept it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.kinds.comparison import compare, find_foreign_fields
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import assemble
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Key, Manifest, format_path, leaves, or_unknown, parse_path, peek
from nodeplan.model.plan import DELETED_OUTSIDE, DISOWNED, FieldChange, ObjectChange
from nodeplan.model.values import replace
from nodeplan.plan.describe import describe_fields, describe_object
from nodeplan.plan.inputs import PlanInputs, is_terminating
from nodeplan.plan.lineage import find_base_key, find_pool_key
from nodeplan.plan.other_writers import leave_to_autoscaler
from nodeplan.plan.writes import is_unrecorded, strip_carried

EDITED = warning("edited", "A field was changed outside nodeplan")


def list_drifted(inputs: PlanInputs) -> list[ObjectChange]:
    """The changes that would put the last applied objects back."""
    changes = []
    applied = (strip_carried(entry) for entry in inputs.recorded.values() if entry.is_current)
    for unit in assemble(applied)[0]:
        # Someone may have given the count to an autoscaler since, by an annotation.
        skipped, base = find_foreign_fields(leave_to_autoscaler(unit, inputs)), find_base_key(unit)
        for manifest in unit.objects:
            live = inputs.live.get(manifest.key)
            if live is None or is_terminating(live):
                changes.append(
                    describe_object(
                        inputs, unit.kind, base, manifest, "create", (), DELETED_OUTSIDE
                    )
                )
                continue
            found = compare(unit.kind, manifest, live, manifest, skipped.get(manifest.key, ()))
            fields = describe_fields(unit.kind, manifest, live, found.differences, inputs)
            if is_unrecorded(live, inputs):
                fields = [field for field in fields if field.managers]
            cause = None if inputs.owns(live) else DISOWNED
            if fields or cause:
                drifted = (replace(field, drifted=True) for field in fields)
                changes.append(
                    describe_object(inputs, unit.kind, base, manifest, "update", drifted, cause)
                )
    return changes


def describe_edits(
    drift: Sequence[ObjectChange], built: Sequence[BuiltComponent], inputs: PlanInputs
) -> Iterator[Diagnostic]:
    """Describes each hand edit. `built` is what the program declares, as far as is known."""
    declared = {
        replace(manifest.key, name=item.unit.key.name): item
        for item in built
        for manifest in item.unit.objects
    }
    for change in drift:
        key = Address.parse(change.address or "").key
        live, applied = inputs.live.get(key), inputs.applied(key)
        if live and applied:
            yield from (
                _describe_edit(f, live, declared.get(find_pool_key(applied))) for f in change.fields
            )


def _describe_edit(field: FieldChange, live: Manifest, item: BuiltComponent | None) -> Diagnostic:
    entries = live.get("metadata.managedFields", list) or ()
    times = [e["time"] for e in entries if e.get("manager") in field.managers and e.get("time")]
    when = f"last wrote to it at {max(times)}" if times else "wrote it, and left no time"
    writers = " and ".join(field.managers)
    detail = f"{writers} {when}." if writers else "No writer is on record."
    problem = EDITED(detail, "An apply undoes it.", at=live, field=field.path)
    if item is None or not item.declaration.sources:
        return problem
    objects, sources = item.unit.objects, item.declaration.sources
    if item.declaration.manifests:
        source = sources[[each.key.kind for each in objects].index(live.key.kind)]
        located = source.locate(problem)
        return replace(located, fix=f"To keep it, set {field.path} to match at {located.place}.")
    argument, value = _find_argument(item.unit, live, field.path)
    wanted = f"set {argument} to {value!r}" if value is not None else f"remove {argument}"
    wanted = f"change {argument} to match" if field.sensitive else wanted
    located = sources[0].locate(replace(problem, field=argument))
    fix = f"To keep it, {wanted} at {located.place}. Otherwise an apply undoes it."
    fix = fix if argument else "No argument of the program differs from it now."
    return replace(located, field=field.path, fix=fix)


def _find_argument(unit: Unit, live: Manifest, path: str) -> tuple[str | None, Any]:
    """The argument that differs when the declaration takes the live value of this field."""
    declared, steps = unit.find(live.key.kind), parse_path(path)
    assert declared is not None
    value = peek(live.body, steps)
    if peek(declared.body, steps) == value:
        return None, None
    accepted = unit.with_object(declared.set(steps, value))
    was, now = (or_unknown(unit.kind.to_args, each) for each in (unit, accepted))
    for at, _ in (*leaves(now), *leaves(was)) if was and now else ():
        if (new := peek(now, at)) != peek(was, at):
            return format_path(at), new.name if isinstance(new, Key) else new
    extra = path if declared is unit.primary else f"{live.key.kind}:{path}"
    return format_path(("extra", extra)), value
