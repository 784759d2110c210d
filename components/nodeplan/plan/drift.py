"""What changed in the cluster since the last apply, whatever the code says now."""

from __future__ import annotations

from nodeplan.kinds.comparison import compare, foreign_fields
from nodeplan.kinds.registry import assemble
from nodeplan.model.plan import DELETED_OUTSIDE, DISOWNED, ObjectChange
from nodeplan.model.values import replace
from nodeplan.plan.describe import field_changes, object_change
from nodeplan.plan.inputs import PlanInputs, is_terminating
from nodeplan.plan.lineage import base_key
from nodeplan.plan.other_writers import leave_to_autoscaler
from nodeplan.plan.writes import declared_part, is_unrecorded


def drift(inputs: PlanInputs) -> list[ObjectChange]:
    """The changes that would put the last applied objects back."""
    changes = []
    applied = (declared_part(entry) for entry in inputs.recorded.values() if entry.is_current)
    for unit in assemble(applied)[0]:
        # Someone may have given the count to an autoscaler since, by an annotation.
        skipped, base = foreign_fields(leave_to_autoscaler(unit, inputs)), base_key(unit)
        for manifest in unit.objects:
            live = inputs.live.get(manifest.key)
            if live is None or is_terminating(live):
                changes.append(
                    object_change(inputs, unit.kind, base, manifest, "create", (), DELETED_OUTSIDE)
                )
                continue
            found = compare(unit.kind, manifest, live, manifest, skipped.get(manifest.key, ()))
            fields = field_changes(unit.kind, manifest, live, found.differences, inputs)
            if is_unrecorded(live, inputs):
                fields = [field for field in fields if field.managers]
            cause = None if inputs.owns(live) else DISOWNED
            if fields or cause:
                drifted = (replace(field, drifted=True) for field in fields)
                changes.append(
                    object_change(inputs, unit.kind, base, manifest, "update", drifted, cause)
                )
    return changes
