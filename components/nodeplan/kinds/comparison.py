"""What applying a manifest would do to a live object, field by field."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nodeplan.kinds.autoscalers import without_repeats
from nodeplan.kinds.managers import holding
from nodeplan.kinds.protocol import Difference, Kind, Unit
from nodeplan.model import marks
from nodeplan.model.manifest import (
    Key,
    Manifest,
    Steps,
    Unreadable,
    compact,
    peek,
    steps_of,
    within,
)
from nodeplan.model.marks import listed_paths

_HIDDEN = marks.BOOKKEEPING | marks.NOTES | {"kubectl.kubernetes.io/last-applied-configuration"}


def fields(manifest: Manifest) -> dict[Steps, Any]:
    """The fields that a plan can show. A list of maps is opened; any other list is one field."""
    metadata = manifest.body["metadata"]
    notes = metadata.get("annotations") or {}
    if isinstance(notes, Mapping):
        notes = {name: value for name, value in notes.items() if name not in _HIDDEN}
    shown = compact({"labels": metadata.get("labels") or None, "annotations": notes or None})
    head = {"apiVersion": None, "kind": None, "status": None, "metadata": shown or None}
    body = compact(manifest.body | head)
    return dict(_flattened(body, ())) if body else {}


def _flattened(value: Any, at: Steps) -> Iterator[tuple[Steps, Any]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            if item is not None:
                yield from _flattened(item, (*at, name))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _flattened(item, (*at, index))
    else:
        yield at, value


def unstamped(kind: Kind, manifest: Manifest) -> Manifest:
    found = [name for name, value in kind.stamps.items() if manifest.annotation(name) == value]
    return manifest.annotated(dict.fromkeys(found)) if found else manifest


def comparable(kind: Kind, manifest: Manifest) -> Manifest:
    with suppress(Unreadable):
        return without_repeats(kind.comparable(unstamped(kind, manifest)))
    return manifest


def foreign_fields(unit: Unit) -> dict[Key, list[Steps]]:
    found: dict[Key, list[Steps]] = {}
    with suppress(Unreadable):
        for key, path in unit.kind.foreign_fields(unit):
            found.setdefault(key, []).append(steps_of(path))
    return found


@dataclass
class Comparison:
    differences: list[Difference] = field(default_factory=list)
    lingering: dict[Steps, tuple[str, ...]] = field(default_factory=dict)
    """Fields that left the code but stay on the object, with the managers that keep them."""


def _in_list(steps: Steps) -> bool:
    return any(isinstance(step, int) for step in steps)


def _agrees(wanted: Any, found: Any, steps: Steps) -> bool:
    if found is None and wanted in ({}, []):
        # Controllers drop empty values when they write back; inside a list nobody writes back.
        return not _in_list(steps)
    return isinstance(found, dict) if wanted == {} else bool(wanted == found)


def compare(
    kind: Kind,
    declared: Manifest,
    live: Manifest | None,
    applied: Manifest | None = None,
    skipped: Collection[Steps] = (),
) -> Comparison:
    """`applied` is what was last sent; `skipped` are fields that belong to another writer."""
    result, wanted = Comparison(), comparable(kind, declared)
    if live is None:
        created = fields(wanted).items()
        return Comparison([Difference(declared.key, steps, None, new) for steps, new in created])
    found = comparable(kind, live)
    for steps, value in fields(wanted).items():
        if not _agrees(value, old := peek(found.body, steps), steps) and steps not in skipped:
            result.differences.append(Difference(declared.key, steps, old, value))
    covered = [*skipped, *(difference.steps for difference in result.differences)]
    carried = list(listed_paths(live, marks.CARRIED_FIELDS))
    for steps, value in fields(found).items():
        if peek(wanted.body, steps) is not None or any(within(steps, done) for done in covered):
            continue
        held = holding(live, steps)
        outer = steps[: next((i for i, s in enumerate(steps) if isinstance(s, int)), len(held.at))]
        overwritten = outer != steps and peek(wanted.body, outer) not in (None, {})
        was_ours = held.ours or (applied is not None and peek(applied.body, steps) is not None)
        if not overwritten and (not was_ours or outer in carried or value in ({}, [])):
            continue
        if overwritten or not held.lasting:
            result.differences.append(Difference(declared.key, steps, value, None))
        elif held.ours:
            result.lingering[steps] = held.lasting
    result.differences = [
        each
        for each in result.differences
        if not kind.made_by_admission(each, wanted, found, applied)
    ]
    return result


def to_carry(declared: Manifest, live: Manifest, applied: Manifest | None) -> list[Steps]:
    """Fields that people set with kubectl, which an update would remove unless it sent them."""
    carried, found = list(listed_paths(live, marks.CARRIED_FIELDS)), {}
    for steps in fields(live):
        held = holding(live, steps)
        if peek(declared.body, held.at) is None and not held.lasting:
            was_ours = held.ours or (applied is not None and peek(applied.body, steps) is not None)
            if held.at in carried or (held.absorbed and not was_ours):
                found[held.at] = True
    return list(found)


def as_it_is(kind: Kind, live: Manifest, applied: Manifest | None) -> Manifest:
    """A manifest that changes nothing: the live values of the fields that were last sent."""
    kept = ("name", "namespace", "labels", "annotations")
    metadata = compact({name: live.body["metadata"].get(name) for name in kept})
    whole = kind.tidy(Manifest(compact(live.body | {"metadata": metadata, "status": None})))[0]
    carried = list(listed_paths(live, marks.CARRIED_FIELDS))
    for steps in fields(whole) if applied else ():
        held = holding(live, steps)
        sent = held.ours or (applied is not None and peek(applied.body, held.at) is not None)
        if not _in_list(held.at) and (not sent or held.at in carried):
            whole = _without(whole, held.at)
    return whole.annotated(dict.fromkeys(_HIDDEN - marks.BOOKKEEPING))


def _without(manifest: Manifest, steps: Steps) -> Manifest:
    manifest = manifest.set(steps, None)
    emptied = len(steps) > 2 and peek(manifest.body, steps[:-1]) == {}
    return _without(manifest, steps[:-1]) if emptied else manifest
