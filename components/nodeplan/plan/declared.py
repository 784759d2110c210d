"""Plans a declared unit against the live one that it stands for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.kinds import pools
from nodeplan.kinds.comparison import (
    compare,
    find_foreign_fields,
    is_value_when_empty,
    restate_live,
)
from nodeplan.kinds.pools import (
    count_declared,
    count_held,
    count_to_take_over,
    find_max_count,
    read_scaling,
    set_count,
)
from nodeplan.kinds.protocol import Change, Difference, Mode, Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, format_path, is_known, or_unknown, peek
from nodeplan.model.objects import Scope
from nodeplan.model.plan import DELETED_OUTSIDE, MISSING_FROM_STATE, REPLACES, Action
from nodeplan.model.values import replace
from nodeplan.plan import other_writers, ownership
from nodeplan.plan.describe import describe_fields, describe_object
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs, is_terminating
from nodeplan.plan.lineage import (
    Lineage,
    apply_suffix,
    carry_over,
    find_differences,
    is_retiring,
    list_referenced,
    read_suffix,
)
from nodeplan.plan.removal import check_deletion
from nodeplan.plan.secret_facts import note_secret_facts, redact_report
from nodeplan.plan.writes import WriteSet, can_be_deleted, plan_writes

ADOPTION_REPLACES = error("adoption-replaces", "Adopting the object would replace it")
RETAINED_REPLACED = error("retained-replaced", "A retained object cannot be replaced")
PROTECTED_MISSING = error("protected-missing", "A protected object no longer exists")
FIELD_STAYS = warning("field-stays", "A removed field stays on the object")
UNHEALTHY = warning("unhealthy", "Unchanged, but not ready")

_RETAIN_MARK = ("metadata", "annotations", marks.RETAIN)


def find_change(lineage: Lineage, item: BuiltComponent, unit: Unit, inputs: PlanInputs) -> Change:
    """What becomes of a declaration; `unit` already has its final names and references."""
    change = _compare_with_live(lineage, item, _mark_options(unit, item), inputs)
    if change.mode in ("create", "update"):
        # An autoscaled pool that takes over machines starts at their count, within its range.
        running = change.unit.adoption(inputs.live).running
        if running and running.count and is_known(read_scaling(change.unit).range):
            return replace(change, after=_seed_count(change.unit, running.count, clamp=True))
    return change


def _compare_with_live(
    lineage: Lineage, item: BuiltComponent, unit: Unit, inputs: PlanInputs
) -> Change:
    live = lineage.current
    if live and any(map(is_terminating, live.objects)):
        live = None
    if live is None:
        serving = [old for old in lineage.outgoing if not is_retiring(old)] or lineage.outgoing
        old = next((each for each in serving if not is_terminating(each.primary)), None)
        if old is None:
            return Change(mode="create", before=None, after=_start_in_range(unit))
        twin = carry_over(_rename_like(unit, item, old), old)
        return Change(
            mode="rotate",
            before=old,
            after=_seed_count(_start_in_range(unit), count_held(old, inputs.live), clamp=True),
            differences=[
                replace(each, key=(unit.find(each.key.kind) or unit.primary).key)
                for each in find_differences(twin, old, inputs)
            ],
            live=inputs.live,
        )
    kept = other_writers.leave_to_autoscaler(carry_over(unit, live), inputs)
    found = find_differences(kept, live, inputs)
    whole = all(live.find(manifest.key.kind) for manifest in unit.objects)
    mode: Mode = "update" if found or not whole else "none"
    change = Change(mode=mode, before=live, after=kept, differences=found, live=inputs.live)
    if any(map(change.forces_replacement, found)):
        return replace(change, mode="replace", after=_start_in_range(unit))
    return replace(change, after=_seed_count(kept, _read_live_count(kept, inputs), clamp=False))


def pin_successor(change: Change, leaving: Sequence[Unit], inputs: PlanInputs) -> Change | None:
    """Pins a successor that exists at the count that it must take over, until that is done.

    Left to its autoscaler, an idle pool would not grow, and one that was being emptied would
    come back at zero.
    """
    unit, live = change.unit, change.before
    if not (live and change.mode in ("none", "update")):
        return None
    has = count_held(live, inputs.live) or 0
    needed = max((count_to_take_over(unit, old, inputs.live) for old in leaving), default=0)
    settled = read_scaling(live).range and not is_retiring(live)
    if not needed or (settled and has >= needed):
        return None
    pinned = pools.pin_count(unit, max(needed, min(has, find_max_count(unit) or 0)))
    if pinned is None:
        return None
    found = find_differences(pinned, live, inputs)
    return replace(change, mode="update", after=pinned, differences=found)


def _mark_options(unit: Unit, item: BuiltComponent) -> Unit:
    options = {
        marks.PROTECT: "true" if item.declaration.protect else None,
        marks.RETAIN: "true" if item.declaration.retain else None,
    }
    marked = (
        m.annotated({**options, marks.SECRET_FIELDS: marks.format_paths(secret)})
        for m in unit.objects
        for secret in [item.secret_fields.get(m.key.kind, ())]
    )
    return replace(unit, objects=tuple(marked))


def _rename_like(unit: Unit, item: BuiltComponent, old: Unit) -> Unit:
    """The declaration under the old names, so that a new name is not shown as a difference."""
    twin = _mark_options(apply_suffix(item.unit, read_suffix(old, item)), item)
    for reference in unit.links.references:
        if source := twin.find(reference.source.kind):
            twin = twin.with_object(source.set(reference.name_path, reference.target.name))
    return twin


def _read_live_count(unit: Unit, inputs: PlanInputs) -> int | None:
    found = read_scaling(unit).field
    live = inputs.live.get(found[0]) if found else None
    return or_unknown(lambda: live.get(found[1], int) or 0) if live and found else None


def _start_in_range(unit: Unit) -> Unit:
    """Starts a new autoscaled pool within its range, whatever count a manifest has or lacks."""
    return _seed_count(unit, count_declared(unit), clamp=True) if read_scaling(unit).range else unit


def _seed_count(unit: Unit, count: int | None, *, clamp: bool) -> Unit:
    if count is None or not (limits := read_scaling(unit).range):
        return unit
    low, high = limits["min"], limits["max"]
    if clamp and isinstance(low, int) and isinstance(high, int):
        count = min(max(count, low), high)
    return set_count(unit, count)


def plan_declared(
    lineage: Lineage,
    change: Change,
    spent: str | None,
    inputs: PlanInputs,
    scope: Scope,
    draft: DraftPlan,
) -> list[Diagnostic]:
    """Adds the unit's changes and its write set to the draft, and returns its problems.

    `spent` is the note of the consents that the pool has used.
    """
    item, unit, live = lineage.item, change.unit, lineage.current
    assert item is not None
    anew = change.mode not in ("none", "update")
    bookkeeping = {marks.POOL: lineage.base.name, marks.ROTATION: lineage.suffix or None}
    bookkeeping[marks.SECRET_FACTS] = note_secret_facts(live, inputs.live)
    if earlier := or_unknown(unit.kind.note_earlier_settings, change, scope):
        bookkeeping[marks.EARLIER_SETTINGS] = earlier
    write_set = WriteSet(
        writes=plan_writes(unit, inputs, bookkeeping | {marks.CONSENTS: spent}, anew=anew),
        base=lineage.base,
        unit=unit,
        before=change.before,
        item=item,
        rotating=bool(lineage.outgoing),
        needs=(*list_referenced(unit), *lineage.awaits),
    )
    problems = list(_check_declared(lineage, change, inputs, scope))
    live_objects = live.objects if live and change.mode == "replace" else ()
    if not all(can_be_deleted(each, inputs) for each in live_objects):
        # Pulumi replaces only what is in its state, so the objects go back in there first.
        held = tuple(restate_live(unit.kind, m, inputs.applied(m.key)) for m in live_objects)
        back = plan_writes(replace(unit, objects=held), inputs, {})
        write_set = WriteSet(writes=back, base=lineage.base, item=item)
        draft.unfinished.append(unit.key)
    for write in write_set.writes:
        entry, is_gone = write.recorded, inputs.live.get(write.manifest.key) is None
        if write.replaces and entry and entry.protected and is_gone:
            draft.to_refresh.append(entry.urn)
            if not inputs.settings.options.refreshes:
                problems.append(_refuse_missing(write.manifest))
    if change.mode == "update" and any(_empties_a_map(each, unit) for each in change.differences):
        draft.unfinished.append(unit.key)
    problems += other_writers.check_other_writers(lineage.unit or unit, inputs)
    problems += ownership.check_takeover(change, lineage.adopts, inputs)
    draft.write_sets.append(write_set)
    for manifest in unit.objects:
        _describe(lineage, manifest, change, inputs, draft)
    return problems


def _empties_a_map(difference: Difference, unit: Unit) -> bool:
    """Whether it empties a map with no schema, for which the server leaves null until a rewrite."""
    manifest, steps = unit.find(difference.key.kind), difference.steps
    around = (steps[:depth] for depth in range(1, len(steps)))
    return manifest is not None and any(
        peek(manifest.body, at) == {} and is_value_when_empty(manifest, at) for at in around
    )


def _refuse_missing(manifest: Manifest) -> Diagnostic:
    detail = "It was deleted outside nodeplan, and Pulumi will not replace a protected resource."
    return PROTECTED_MISSING(detail, "Run `pulumi up --refresh`, or `nodeplan apply`.", at=manifest)


def _check_declared(
    lineage: Lineage, change: Change, inputs: PlanInputs, scope: Scope
) -> Iterator[Diagnostic]:
    unit, live, adopt = change.unit, lineage.current, lineage.adopts
    yield from ownership.check_claim(unit, adopt, inputs)
    if live and adopt:
        yield from ownership.check_adoption(live, inputs)
    if change.mode in ("create", "rotate", "replace"):
        yield from ownership.check_cloud_name(unit, scope)
    if change.mode == "replace" and live:
        yield from _check_replacement(change, live, adopt, inputs, scope)
    if change.mode in ("none", "update"):
        yield from _check_lingering(unit, inputs)
    yield from check_health(lineage, change, inputs)


def check_health(lineage: Lineage, change: Change, inputs: PlanInputs) -> Iterator[Diagnostic]:
    unit, live = change.unit, change.before
    if change.mode == "none" and live and live.primary.get("status"):
        seen = or_unknown(lambda: unit.kind.readiness(unit, inputs.live, rotating=False))
        if seen and seen.state != "ready":
            address = inputs.address(lineage.base)
            fix = "An apply waits for it. Mend it first."
            said = redact_report(seen.message, unit, inputs.live)
            yield UNHEALTHY(said, fix, flag=f"--exclude {address}", at=unit.key)


def _check_replacement(
    change: Change, live: Unit, adopt: bool, inputs: PlanInputs, scope: Scope
) -> Iterator[Diagnostic]:
    forcing = filter(change.forces_replacement, change.differences)
    field = format_path(next(forcing).steps)
    if inputs.owns(live.primary):
        yield from check_deletion(live, inputs, scope)
    elif adopt:
        detail = "The live object has another value, and the field cannot change in place."
        fix = "Adopt it as it is (`nodeplan import` writes that), and change it afterwards."
        yield ADOPTION_REPLACES(detail, fix, at=live.key, field=field)
    if (recorded := inputs.recorded.get(live.key)) and recorded.retained:
        detail = "The field cannot change in place, and retain_on_delete keeps the old object."
        fix = "Use a new name or rotate=True, or first apply without retain_on_delete."
        yield RETAINED_REPLACED(detail, fix, at=live.key, field=field)


def _check_lingering(unit: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    skipped = find_foreign_fields(unit)
    for manifest in unit.objects:
        live, applied = inputs.live.get(manifest.key), inputs.applied(manifest.key)
        result = compare(unit.kind, manifest, live, applied, skipped.get(manifest.key, ()))
        for steps, managers in result.lingering.items():
            detail = f"It is no longer declared, but {', '.join(managers)} also set it."
            yield FIELD_STAYS(detail, "Remove it there too.", at=manifest, field=format_path(steps))


def _describe(
    lineage: Lineage, manifest: Manifest, change: Change, inputs: PlanInputs, draft: DraftPlan
) -> None:
    kind, live = change.unit.kind, inputs.live.get(manifest.key)
    old = change.before.find(manifest.key.kind) if change.before else None
    found = change.differences if old else compare(kind, manifest, None).differences
    if live and not inputs.owns(live):
        # A forgotten object still has the mark by which its last stack let it go.
        found = [each for each in found if each.steps != _RETAIN_MARK or each.after is not None]
    fields = describe_fields(kind, manifest, old, found, inputs, change if old else None)
    action: Action
    cause = None
    if live is None:
        action = "create"
        if change.mode == "rotate" and old:
            cause = replace(REPLACES, other=old.key.name)
        elif manifest.key in inputs.recorded:
            cause = DELETED_OUTSIDE
    elif change.mode not in ("none", "update"):
        action = "replace"
        cause = None if change.mode == "replace" else DELETED_OUTSIDE
    elif not inputs.owns(live):
        action = "adopt"
    elif manifest.key not in inputs.recorded:
        action, cause = "adopt", MISSING_FROM_STATE
    elif fields:
        action = "update"
    else:
        return
    draft.changes.append(
        describe_object(inputs, kind, lineage.base, manifest, action, fields, cause)
    )
