"""Keeps secrets out of everything that nodeplan shows or saves."""

from __future__ import annotations

import base64
import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, unquote_plus

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.secrets import (
    PATCH_DOCUMENTS,
    find,
    find_in_object,
    is_command_list,
    read_document,
)
from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import (
    Manifest,
    Steps,
    leaves,
    peek,
    within,
)
from nodeplan.model.marks import read_paths
from nodeplan.model.plan import FieldChange, ObjectChange
from nodeplan.model.values import Struct, replace

MASK = "[secret]"
CHANGED = "(changed)"

_SHORTEST_PART = 6
_DERIVED_NOTES = (marks.DECLARED_AS, marks.EARLIER_SETTINGS)
_PROGRAM = re.compile(r"\s*(?:\w+=[\w.:/@-]*[ \t]+)*((?:sudo +)?[\w./][\w./-]{0,79})(?:\s|$)")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*[\"'\\]?(\w+)")


def find_secret_fields(kind: Kind, manifest: Manifest) -> list[Steps]:
    """The fields that are secret by nature, and those that were given as secrets."""
    found = [*read_paths(manifest, marks.SECRET_FIELDS), *find_in_object(manifest.body)]
    found += kind.find_secrets(manifest)
    # These notes repeat fields, or hold a digest against which a short secret could be tried.
    notes = (("metadata", "annotations", name) for name in _DERIVED_NOTES if found)
    return found + [steps for steps in notes if peek(manifest.body, steps)]


def holds_secret(value: object, secrets: Collection[str]) -> bool:
    """Whether a text or a number repeats one of the secrets, even quoted, encoded or recased."""
    if not secrets or not isinstance(value, str | int | float) or isinstance(value, bool):
        return False
    readings = [str(value), unquote(str(value)), unquote_plus(str(value))]
    with suppress(ValueError):
        readings.append(base64.urlsafe_b64decode(f"{value}==").decode(errors="replace"))
    return any(
        # A short secret stands inside many texts by chance.
        spelling in reading if len(secret) >= _SHORTEST_PART else spelling == reading
        for reading in {each.lower() for each in readings}
        for secret in secrets
        for spelling in map(str.lower, _list_spellings(secret))
    )


def may_hold_secret(value: object, secrets: Collection[str]) -> bool:
    """Whether it `holds_secret`, or has even a short secret inside a longer text."""
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        return False
    text = str(value).lower()
    return holds_secret(value, secrets) or any(each.lower() in text for each in secrets)


def mask_numbers(text: str) -> str:
    """Masks each number that is a word of its own, and so no part of a name or a version."""
    return re.sub(r"(?<![\w.-])\d+(?![\w-])", MASK, text)


def mask_value(value: Any, at: Steps, secrets: Iterable[Steps]) -> Any:
    """The value found at `at`, with its secret parts replaced."""
    near = {steps for steps in secrets if within(at, steps) or within(steps, at)}
    if value is None or not near:
        return value
    if near == {at} and isinstance(value, list) and is_command_list(at):
        return list(_mask_commands(value))
    if near == {at} and isinstance(value, list) and at[-1] == PATCH_DOCUMENTS:
        return [_mask_document(document) for document in value]
    if any(within(at, steps) for steps in near):
        return [MASK] * len(value) if value and isinstance(value, list) else MASK
    if isinstance(value, Mapping):
        return {name: mask_value(item, (*at, name), near) for name, item in value.items()}
    if isinstance(value, list):
        return [mask_value(item, (*at, index), near) for index, item in enumerate(value)]
    return value


def mask_change(before: Any, after: Any, at: Steps, secrets: Collection[Steps]) -> tuple[Any, Any]:
    """Both values masked. An item of a list says that it changed, where its mask hides that."""
    old, new = mask_value(before, at, secrets), mask_value(after, at, secrets)
    if isinstance(old, list) and isinstance(new, list):
        new = [
            f"{shown} {CHANGED}"
            if MASK in str(shown) and shown in old and item not in before
            else shown
            for item, shown in zip(after, new, strict=True)
        ]
    return old, new


def _mask_commands(commands: list[Any]) -> Iterator[str]:
    """Each command as its program alone. One that may go on from the last has no program."""
    is_sure = True
    for command in commands:
        text = command if isinstance(command, str) else ""
        found = _PROGRAM.match(text) if is_sure else None
        if found is None:
            yield MASK
        else:
            yield found[1] if found[1] == text.strip() else f"{found[1]} {MASK}"
        is_sure = is_sure and _is_complete(text)


def _is_complete(command: str) -> bool:
    lines = {line.strip() for line in command.splitlines()}
    with suppress(ValueError):
        shlex.split(command.rstrip("\n"), comments=True)
        return lines.issuperset(_HERE_DOCUMENT.findall(command))
    return False


def _mask_document(text: object) -> str:
    """A patch document without its secrets, and without its comments."""
    document = read_document(text)
    if document is None:
        return MASK
    return json.dumps(mask_value(document, (), list(find(document))), ensure_ascii=False)


class Redactor(Struct, frozen=True):
    """Removes secret values from prose, which may quote them."""

    values: frozenset[str] = frozenset()

    @classmethod
    def of(cls, item: BuiltComponent | None, *units: Unit | None) -> Redactor:
        """Collects the secrets of a declaration, and of the live units that it concerns."""
        found: list[Any] = []
        if item:
            found += (peek(item.declaration.args, steps) for steps in item.declaration.secrets)
        for unit in filter(None, (item.unit if item else None, *units)):
            for manifest in unit.objects:
                found += (peek(manifest.body, s) for s in find_secret_fields(unit.kind, manifest))
        scalars = (leaf for _, leaf in leaves(found) if type(leaf) in (str, int, float))
        return cls(frozenset(str(leaf) for leaf in scalars if leaf != ""))

    def redact(self, text: str) -> str:
        # A controller may quote one line of a script.
        lines = (line.strip() for value in self.values for line in value.splitlines())
        parts = {line for line in lines if len(line) >= _SHORTEST_PART}
        for value in sorted(self.values | parts, key=len, reverse=True):
            for spelling in (each for each in _list_spellings(value) if each in text):
                # A short secret is matched as a word, or "1" would be cut out of every number.
                edge = r"(?<!\w){}(?!\w)" if len(value) < _SHORTEST_PART else "{}"
                text = re.sub(edge.format(re.escape(spelling)), MASK, text)
        return text

    def redact_change(self, change: ObjectChange) -> ObjectChange:
        """The change of a resource that is not nodeplan's, less the fields that repeat a secret."""

        def hide(value: Any) -> Any:
            is_quoted = isinstance(value, str) and self.redact(value) != value
            return MASK if is_quoted or holds_secret(value, self.values) else value

        def hide_field(field: FieldChange) -> FieldChange:
            before, after = hide(field.before), hide(field.after)
            sensitive = field.sensitive or MASK in (before, after)
            path = self.redact(field.path)
            return replace(field, path=path, before=before, after=after, sensitive=sensitive)

        return replace(change, fields=tuple(map(hide_field, change.fields)))

    def redact_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        return replace(
            diagnostic, detail=self.redact(diagnostic.detail), fix=self.redact(diagnostic.fix)
        )


@lru_cache(maxsize=1024)
def _list_spellings(value: str) -> set[str]:
    """A text as it is, and as Python, JSON and Go's JSON quote it."""
    quoted = json.dumps(value, ensure_ascii=False)[1:-1]
    by_go = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", quoted)
    return {value, repr(value)[1:-1], quoted, json.dumps(value)[1:-1], by_go}
