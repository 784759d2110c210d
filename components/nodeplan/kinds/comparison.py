"""What applying a manifest would do to a live object, field by field."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

from nodeplan.kinds.admission import AdmittedTemplate, format_declared_values, read_declared_values
from nodeplan.kinds.autoscalers import drop_redundant_range
from nodeplan.kinds.conversion import Moves, follow_fields
from nodeplan.kinds.managers import find_managers, find_written_version
from nodeplan.kinds.pools import read_scaling
from nodeplan.kinds.protocol import Change, Difference, Kind, Unit
from nodeplan.kinds.registry import require_api
from nodeplan.model import marks
from nodeplan.model.manifest import (
    Key,
    Manifest,
    Steps,
    compact,
    is_known,
    or_unknown,
    parse_path,
    peek,
    within,
)
from nodeplan.model.marks import format_paths, read_paths
from nodeplan.model.schema import read_shape
from nodeplan.model.values import Struct, field, replace

_HIDDEN = marks.BOOKKEEPING | marks.NOTES | {"kubectl.kubernetes.io/last-applied-configuration"}


def flatten_fields(manifest: Manifest) -> dict[Steps, Any]:
    """The fields that a plan can show. A list of maps is opened; any other list is one field."""
    metadata = manifest.body["metadata"]
    notes = metadata.get("annotations") or {}
    if isinstance(notes, Mapping):
        notes = {name: value for name, value in notes.items() if name not in _HIDDEN}
    shown = compact({"labels": metadata.get("labels") or None, "annotations": notes or None})
    head = {"apiVersion": None, "kind": None, "status": None, "metadata": shown or None}
    body = compact(manifest.body | head)
    found: dict[Steps, Any] = {}
    if body:
        _flatten(body, (), found)
    return found


def _flatten(value: Any, at: Steps, into: dict[Steps, Any]) -> None:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            if item is not None:
                _flatten(item, (*at, name), into)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            _flatten(item, (*at, index), into)
    else:
        into[at] = value


def strip_stamps(kind: Kind, manifest: Manifest) -> Manifest:
    """Removes the annotations that every write adds for Pulumi's plugin."""
    found = [name for name in kind.deletion.stamps if manifest.annotation(name) is not None]
    return manifest.annotated(dict.fromkeys(found)) if found else manifest


def make_comparable(kind: Kind, manifest: Manifest) -> Manifest:
    """Gives equal meanings equal values. An object that cannot be read stays as it is."""
    plain = or_unknown(lambda: drop_redundant_range(kind.comparable(strip_stamps(kind, manifest))))
    return plain or manifest


def find_foreign_fields(unit: Unit) -> dict[Key, list[Steps]]:
    """The fields that are sent, but belong to an autoscaler once the object exists."""
    scaling = read_scaling(unit)
    if not (scaling.field and scaling.is_automatic):
        return {}
    key, path = scaling.field
    return {key: [parse_path(path)]}


class Comparison(Struct):
    """The fields that a write would change, and those that only seem to differ."""

    differences: list[Difference] = field(default_factory=list)
    lingering: dict[Steps, tuple[str, ...]] = field(default_factory=dict)
    """Fields that left the code but stay on the object, with the managers that keep them."""
    rewritten: list[Difference] = field(default_factory=list)
    """Where a template is stored otherwise than it is declared, though nobody has edited it."""


def compare(
    kind: Kind,
    declared: Manifest,
    live: Manifest | None,
    applied: Manifest | None = None,
    skipped: Collection[Steps] = (),
) -> Comparison:
    """What sending `declared` would change.

    `applied` is what was last sent; `skipped` are fields that belong to another writer.
    """
    wanted = make_comparable(kind, declared)
    new = flatten_fields(wanted)
    if live is None:
        return Comparison([Difference(declared.key, steps, None, new[steps]) for steps in new])
    found, sent, result = make_comparable(kind, live), _LastWrite(kind, live, applied), Comparison()
    old = flatten_fields(found)
    for steps, value in new.items():
        # Most fields are equal. What stays in `old` is what the declaration lacks.
        if old.pop(steps, None) != value and steps not in skipped:
            stored = peek(found.body, steps)
            if not _agrees(value, stored, steps, sent):
                result.differences.append(Difference(declared.key, steps, stored, value))
    _add_removals(wanted, old, sent, skipped, result)
    result.differences = [each for each in result.differences if not kind.is_dropped(each)]
    if kind.always_rotates:
        admission = AdmittedTemplate(wanted, found, applied and make_comparable(kind, applied))
        result.rewritten = [each for each in result.differences if admission.was_rewritten(each)]
        edits = [each for each in result.differences if each not in result.rewritten]
        result.differences = edits + admission.find_removals()
    return result


class _LastWrite(Struct, frozen=True, dict=True):
    """Which fields of a live object our own last write put there."""

    kind: Kind
    live: Manifest
    applied: Manifest | None

    def has(self, steps: Steps) -> bool:
        held = find_managers(self.live, steps)
        if self.applied is None:
            return held.ours
        if peek(self.applied.body, steps) is not None:
            return True
        # What lies in a map that was sent empty was filled in by others.
        is_filling = held.at != steps and peek(self.applied.body, held.at) == {}
        return (held.ours and not is_filling) or _cut_at_list(steps) in self._moved

    @cached_property
    def carried(self) -> list[Steps]:
        return read_paths(self.live, marks.CARRIED_FIELDS)

    @cached_property
    def empty_maps(self) -> list[Steps]:
        """The empty maps that were sent as values."""
        sent = flatten_fields(self.applied).items() if self.applied else ()
        return [at for at, value in sent if value == {} and is_value_when_empty(self.live, at)]

    @cached_property
    def is_converted(self) -> bool:
        """Whether the object is now read in another API version than it was written in."""
        written = self.applied.api_version if self.applied else find_written_version(self.live)
        return written not in (None, self.live.api_version)

    @cached_property
    def moves(self) -> Moves:
        if not self.is_converted:
            return Moves()
        if self.applied is None:
            return Moves(complete=False)
        sent = flatten_fields(make_comparable(self.kind, self.applied)).items()
        declared = {at: v for at, v in sent if not any(within(at, c) for c in self.carried)}
        moves = follow_fields(declared, flatten_fields(make_comparable(self.kind, self.live)))
        return replace(moves, complete=False) if self.carried else moves

    @cached_property
    def _moved(self) -> set[Steps]:
        return set(map(_cut_at_list, self.moves.targets))


def _cut_at_list(steps: Steps) -> Steps:
    """The field itself, or the outermost list that it lies in."""
    return tuple(takewhile(lambda step: isinstance(step, str), steps))


def is_value_when_empty(manifest: Manifest, steps: Steps) -> bool:
    """Whether `{}` may mean something here, as `spotVMOptions: {}` does.

    It is known not to in metadata, and in the fields that the kind's model describes.
    """
    if steps[0] == "metadata" or steps[-1] in ("metadata", "labels", "annotations", "matchLabels"):
        return False
    model = require_api(manifest.key)[1].model(manifest.version)
    shape = read_shape(model) if model else None
    for step in steps:
        named = shape.narrow({}).index_fields(wire=True).get(str(step)) if shape else None
        shape = named.shape if named else None
    return shape is None


def _agrees(wanted: Any, found: Any, steps: Steps, sent: _LastWrite) -> bool:
    """Whether the live value is the declared one, allowing for empty values that were dropped."""
    if found is not None or wanted not in ({}, []):
        return isinstance(found, dict) if wanted == {} else bool(wanted == found)
    # Controllers drop empty values when they write back; inside a list nobody writes back.
    if _cut_at_list(steps) != steps:
        return False
    if wanted == [] or not is_value_when_empty(sent.live, steps):
        return True
    if isinstance(parent := peek(sent.live.body, steps[:-1]), dict) and steps[-1] in parent:
        # Where an apply empties a map that has no schema, the server leaves null in its place.
        return False
    # An empty map that someone has sent, and that was not kept, meant nothing.
    if sent.applied:
        return bool(peek(sent.applied.body, steps) == {})
    held = find_managers(sent.live, steps)
    return held.at == steps and (held.ours or bool(held.others))


def _add_removals(
    wanted: Manifest,
    others: Mapping[Steps, Any],
    sent: _LastWrite,
    skipped: Collection[Steps],
    result: Comparison,
) -> None:
    """Adds those of the live object's other fields that a write would take away."""
    covered = [*skipped, *(difference.steps for difference in result.differences)]
    for steps, value in others.items():
        if peek(wanted.body, steps) is not None or any(within(steps, done) for done in covered):
            continue
        held = find_managers(sent.live, steps)
        outer = _cut_at_list(steps) if _cut_at_list(steps) != steps else held.at
        if outer != steps and peek(wanted.body, outer) not in (None, {}):
            # A list or an atomic map is written as a whole, whoever else has a claim on it.
            result.differences.append(Difference(wanted.key, steps, value, None))
            continue
        around = (at for at in sent.empty_maps if within(steps, at))
        was_ours = sent.has(steps) or any(peek(wanted.body, at) is None for at in around)
        is_blank = value == [] or (value == {} and not is_value_when_empty(sent.live, steps))
        if not was_ours or is_blank or outer in sent.carried:
            continue
        if not held.lasting:
            result.differences.append(Difference(wanted.key, steps, value, None))
        elif held.ours:
            result.lingering[steps] = held.lasting


def prepare_update(
    kind: Kind, declared: Manifest, live: Manifest, applied: Manifest | None
) -> Manifest:
    """What to send in an update, so that nothing changes but what `compare` finds."""
    found, manifest = compare(kind, declared, live, applied), declared
    changing = [each.steps for each in found.differences]
    carried = [
        steps
        for steps in _find_at_risk(declared, _LastWrite(kind, live, applied))
        if not any(within(changed, steps) for changed in changing)
    ]
    for steps in carried:
        manifest = manifest.set(steps, peek(live.body, steps))

    secrets = [*kind.find_secrets(declared), *read_paths(declared, marks.SECRET_FIELDS)]
    declared_as = {}
    # Sent again as declared, these would be rewritten anew, and the webhook would refuse that.
    for each in (*found.rewritten, *_find_immutable(kind, declared, live, found.differences)):
        # The note is plain text, so a secret is sent as it was declared.
        if not (each.after and any(within(each.steps, secret) for secret in secrets)):
            declared_as[_widen_to_absent(declared, each.steps)] = each.after
            manifest = manifest.set(_widen_to_absent(live, each.steps), peek(live.body, each.steps))
    for steps, value in (*flatten_fields(manifest).items(), *flatten_fields(live).items()):
        # An empty list means nothing, but a webhook may still refuse to see it come or go.
        is_blank = value == [] and not (peek(manifest.body, steps) or peek(live.body, steps))
        if kind.always_rotates and is_blank:
            manifest = manifest.set(_widen_to_absent(live, steps), peek(live.body, steps))
    notes = {
        marks.CARRIED_FIELDS: format_paths(carried),
        marks.DECLARED_AS: format_declared_values(declared_as),
    }
    for name, value in notes.items():
        manifest = manifest.set(("metadata", "annotations", name), value)
    return manifest


def _find_immutable(
    kind: Kind, declared: Manifest, live: Manifest, differences: Sequence[Difference]
) -> list[Difference]:
    """The differences that a template cannot take in place.

    The planner keeps the template only if none of them is an edit.
    """
    before, after = Unit(kind, (live,)), Unit(kind, (declared,))
    change = Change(mode="update", before=before, after=after, differences=differences)
    known = (each for each in differences if kind.always_rotates and is_known(each.after))
    return [each for each in known if kind.forces_replacement(each, change)]


def _find_at_risk(declared: Manifest, sent: _LastWrite) -> list[Steps]:
    """Fields that were never declared, and that an update would remove unless it sent them."""
    found = {}
    for steps in flatten_fields(sent.live):
        held = find_managers(sent.live, steps)
        at = _cut_at_list(held.at)
        if peek(declared.body, at) is None and not held.lasting:
            # Pulumi takes over what kubectl set. After a conversion, any field may be ours.
            may_go = held.absorbed or not sent.moves.complete
            if at in sent.carried or (may_go and not sent.has(steps)):
                found[at] = True
    return list(found)


def _widen_to_absent(manifest: Manifest, steps: Steps) -> Steps:
    """The field itself, or the outermost block around it that the manifest lacks."""
    while len(steps) > 2 and peek(manifest.body, steps[:-1]) is None:
        steps = steps[:-1]
    return steps


def restate_live(kind: Kind, live: Manifest, applied: Manifest | None) -> Manifest:
    """A manifest that changes nothing: the live values of the fields that were last sent."""
    kept = ("name", "namespace", "labels", "annotations")
    metadata = compact({name: live.body["metadata"].get(name) for name in kept})
    whole = kind.tidy(Manifest(compact(live.body | {"metadata": metadata, "status": None})))[0]
    sent = _LastWrite(kind, live, applied)
    for steps in flatten_fields(whole) if applied and not sent.is_converted else ():
        at = _cut_at_list(find_managers(live, steps).at)
        if at in sent.carried or not sent.has(at):
            whole = _remove_field(whole, at)
    if applied and kind.always_rotates:
        # As it was declared, so that a rollback still knows the template.
        rewritten = compare(kind, applied, live, applied).rewritten
        declared = {_widen_to_absent(applied, each.steps): each.after for each in rewritten}
        declared |= read_declared_values(live)
        for steps, value in declared.items():
            whole = whole.set(steps, value)
    return whole.annotated(dict.fromkeys(_HIDDEN - marks.BOOKKEEPING))


def _remove_field(manifest: Manifest, steps: Steps) -> Manifest:
    """Removes a field, and the blocks that this leaves empty."""
    manifest = manifest.set(steps, None)
    emptied = len(steps) > 2 and peek(manifest.body, steps[:-1]) == {}
    return _remove_field(manifest, steps[:-1]) if emptied else manifest
