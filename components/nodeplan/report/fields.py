"""Field differences as lines."""

from __future__ import annotations

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from nodeplan.declare.redaction import MASK
from nodeplan.model.manifest import UNKNOWN
from nodeplan.model.plan import FieldChange, ObjectChange
from nodeplan.model.values import replace
from nodeplan.model.words import count_rest, format_count
from nodeplan.plan.document import to_json_value
from nodeplan.report.plain import clip, printable
from nodeplan.report.reader import Reader
from nodeplan.report.sections import Block, Line, Tone

_NEW_FIELDS_SHOWN = 6
_LONGEST_NEW_VALUE = 60
_LONGEST_IMAGE = 200
# What a reviewer asks first of new machines: how many, how big, and what they run.
_TELLING = re.compile(
    r"(?i:image)|(?:^|\.)(?:ami|vmSize|(?:machine|instance|node)Type|flavorName|osSKU"
    r"|replicas|size|version)$"
)
_UP_TO_INNERMOST_SPEC = re.compile(r"^spec\.(?:(?:[\w\[\]-]+\.)*spec\.)?")
_ENVELOPE = re.compile(r"(?:^|\.)(?:metadata\b|(?:apiVersion|apiGroup|kind)$)")
_AMBIGUOUS = re.compile(r"true|false|null|-?\d+(?:\.\d+)?|[\s\"({\[].*|.*(?:\s|->.*|\s\s.*|\\.*)|")


def spell_value(value: Any) -> str:
    """Spells a value. Text has quotes only if it could be taken for something else."""
    value = to_json_value(value)
    if value is None:
        return "(none)"
    if value == MASK:
        return MASK
    if isinstance(value, str) and value.isprintable() and not _AMBIGUOUS.fullmatch(value):
        return printable(value)
    return printable(json.dumps(value, ensure_ascii=False))


def describe_differences(
    changes: Sequence[ObjectChange], *, drift: bool, depth: int
) -> Iterator[Block]:
    for name, field in _name_fields(changes):
        old, new = (field.after, field.before) if drift else (field.before, field.after)
        heading = Line("", note=_annotate(field, drift), depth=depth, name=name)
        if isinstance(old, str) and isinstance(new, str) and "\n" in old.strip() + new.strip():
            yield heading, *_diff_lines(old, new, depth + 1)
            continue
        was, will = spell_value(old), str(UNKNOWN) if field.unknown else spell_value(new)
        yield (
            replace(heading, text=f"applied {was}, now {will}" if drift else f"{was} -> {will}"),
        )


def describe_new(changes: Sequence[ObjectChange], reader: Reader, depth: int) -> Iterator[Block]:
    """Lists a new object's telling fields, then short ones near the top; all of them if verbose."""
    every = [
        (Line(str(UNKNOWN) if f.unknown else spell_value(f.after), depth=depth, name=name), f)
        for name, f in _name_fields(changes)
    ]
    shown = [line for line, _ in every]
    if not reader.verbose:
        plain = [
            line
            for line, field in every
            if not _ENVELOPE.search(field.path) and not isinstance(field.after, dict | list)
        ]
        telling = [_cut(e, _LONGEST_IMAGE) for e in plain if _TELLING.search(e.name)]
        others = [e for e in plain if not _TELLING.search(e.name)]
        others.sort(key=lambda line: (len(line.text) > _LONGEST_NEW_VALUE, line.name.count(".")))
        short = (_cut(line, _LONGEST_NEW_VALUE) for line in others)
        shown = [*telling, *short][: max(_NEW_FIELDS_SHOWN, len(telling))]
    yield from ((line,) for line in shown)
    if rest := len(every) - len(shown):
        count = count_rest(rest, "field") if shown else format_count(rest, "field")
        yield (Line(f"{count} {reader.advice.see_all}", "quiet", depth=depth),)


def _cut(line: Line, length: int) -> Line:
    return replace(line, text=clip(line.text, length))


def _name_fields(changes: Sequence[ObjectChange]) -> list[tuple[str, FieldChange]]:
    """Gives each field its shortest clear name. What two objects of a pool repeat shows once."""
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


def _annotate(field: FieldChange, drift: bool) -> str:
    notes = ["immutable"] if field.forces_replacement else []
    managers = printable(", ".join(field.managers))
    if drift:
        notes += [f"changed by {managers}"] if managers else []
    elif field.drifted:
        notes.append(f"drift: changed by {managers}" if managers else "drift")
    elif managers:
        notes.append(f"also managed by {managers}")
    return "; ".join(notes)


def _diff_lines(old: str, new: str, depth: int) -> Iterator[Line]:
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=1))
    tones: dict[str, Tone] = {"+": "good", "-": "danger", " ": "quiet"}
    for line in lines[2:]:  # The first two would name the files.
        if line[:1] in tones:
            yield Line(printable(line[1:]), tones[line[0]], depth=depth, mark=line[0])
