"""Field differences as lines."""

from __future__ import annotations

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from nodeplan.declare.redaction import MASK
from nodeplan.model.manifest import UNKNOWN
from nodeplan.model.plan import FieldChange, ObjectChange
from nodeplan.plan.document import json_value
from nodeplan.report.amounts import counted
from nodeplan.report.plain import printable

Tone = Literal["plain", "quiet", "strong", "good", "change", "caution", "danger"]

_NEW_FIELDS_SHOWN = 6
_LONGEST_NEW_VALUE = 60
_WIDEST_ALIGNED_PATH = 28
_UP_TO_INNERMOST_SPEC = re.compile(r"^spec\.(?:(?:[\w\[\]-]+\.)*spec\.)?")
_ENVELOPE = re.compile(r"(?:^|\.)(?:metadata\b|(?:apiVersion|apiGroup|kind)$)")
_AMBIGUOUS = re.compile(r"true|false|null|-?\d+(?:\.\d+)?|[\s\"({\[].*|.*(?:\s|->.*|\s\s.*|\\.*)|")


@dataclass(frozen=True)
class Line:
    """Printable text, with a note after it that stands out."""

    text: str
    tone: Tone = "plain"
    note: str = ""
    depth: int = 0


def value_text(value: Any) -> str:
    """Text is bare unless it could be taken for something else."""
    value = json_value(value)
    if value is None:
        return "(none)"
    if value == MASK:
        return MASK
    if isinstance(value, str) and value.isprintable() and not _AMBIGUOUS.fullmatch(value):
        return printable(value)
    return printable(json.dumps(value, ensure_ascii=False))


def differences(changes: Sequence[ObjectChange], *, drift: bool, depth: int) -> Iterator[Line]:
    named = _named(changes)
    width = _width([name for name, _ in named])
    for name, field in named:
        old, new = (field.after, field.before) if drift else (field.before, field.after)
        note = _note(field, drift)
        if isinstance(old, str) and isinstance(new, str) and "\n" in old.strip() + new.strip():
            yield Line(name, note=note, depth=depth)
            yield from _changed_lines(old, new, depth + 1)
            continue
        was, will = value_text(old), str(UNKNOWN) if field.unknown else value_text(new)
        values = f"applied {was}, now {will}" if drift else f"{was} -> {will}"
        yield Line(f"{name:{width}}  {values}", note=note, depth=depth)


def sample(changes: Sequence[ObjectChange], *, depth: int) -> Iterator[Line]:
    """A few fields of new objects: the short, plain ones nearest the top of the spec."""
    named = _named(changes)
    values = [
        (name, str(UNKNOWN) if field.unknown else value_text(field.after))
        for name, field in named
        if not _ENVELOPE.search(field.path) and not isinstance(field.after, dict | list)
    ]
    short = [(name, value) for name, value in values if len(value) <= _LONGEST_NEW_VALUE]
    shown = sorted(short, key=lambda pair: pair[0].count("."))[:_NEW_FIELDS_SHOWN]
    width = _width([name for name, _ in shown])
    for name, value in shown:
        yield Line(f"{name:{width}}  {value}", depth=depth)
    if shown and (rest := len(named) - len(shown)):
        yield Line(f"and {counted(rest, 'more field')}", "quiet", depth=depth)


def _named(changes: Sequence[ObjectChange]) -> list[tuple[str, FieldChange]]:
    """Each field under its shortest clear name. What two objects of a pool repeat shows once."""
    found: list[tuple[str, str, FieldChange]] = []
    said: set[str] = set()
    for change in changes:
        earlier = frozenset(said)
        for field in change.fields:
            short = _UP_TO_INNERMOST_SPEC.sub("", field.path)
            said.add(gist := repr(replace(field, path=short)))
            if gist not in earlier:
                full = f"{change.kind}:{field.path}" if len(changes) > 1 else field.path
                found.append((short, full, field))
    uses = Counter(short for short, _, _ in found)
    return [(printable(short if uses[short] == 1 else full), field) for short, full, field in found]


def _width(names: Sequence[str]) -> int:
    return max((len(name) for name in names if len(name) <= _WIDEST_ALIGNED_PATH), default=1)


def _note(field: FieldChange, drift: bool) -> str:
    notes = ["immutable"] if field.forces_replacement else []
    managers = printable(", ".join(field.managers))
    if drift:
        notes += [f"changed by {managers}"] if managers else []
    elif field.drifted:
        notes.append(f"drift: changed by {managers}" if managers else "drift")
    elif managers:
        notes.append(f"also managed by {managers}")
    return "; ".join(notes)


def _changed_lines(old: str, new: str, depth: int) -> Iterator[Line]:
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=1))
    tones: dict[str, Tone] = {"+": "good", "-": "danger", " ": "quiet"}
    for line in lines[2:]:  # The first two would name the files.
        if line[:1] in tones:
            yield Line(printable(f"{line[0]} {line[1:]}"), tones[line[0]], depth=depth)
