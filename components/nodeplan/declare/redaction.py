"""Keeps secrets out of everything that nodeplan shows or saves."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nodeplan.declare.declaration import Built
from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Manifest, Steps, Unreadable, leaves, peek, within
from nodeplan.model.marks import listed_paths

MASK = "[secret]"


def secret_fields(kind: Kind, manifest: Manifest) -> list[Steps]:
    """The fields that are secret by nature, and those that were given as secrets."""
    found = list(listed_paths(manifest, marks.SECRET_FIELDS))
    with suppress(Unreadable):
        for steps in kind.secret_fields(manifest):
            found.append(steps)
    return found


def masked(value: Any, at: Steps, secrets: Iterable[Steps]) -> Any:
    """The value found at `at`, with its secret parts replaced."""
    near = [steps for steps in secrets if within(at, steps) or within(steps, at)]
    if value is None or not near:
        return value
    if any(within(at, steps) for steps in near):
        return MASK
    if isinstance(value, Mapping):
        return {name: masked(item, (*at, name), near) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, (*at, index), near) for index, item in enumerate(value)]
    return value


@dataclass(frozen=True)
class Redactor:
    """Removes secret values from prose, which may quote them."""

    values: frozenset[str] = frozenset()

    @classmethod
    def of(cls, item: Built | None, *units: Unit | None) -> Redactor:
        """For a declaration, and the live units that it concerns."""
        found: list[Any] = []
        if item:
            found += (peek(item.declaration.args, steps) for steps in item.declaration.secrets)
        for unit in filter(None, (item.unit if item else None, *units)):
            for manifest in unit.objects:
                found += (peek(manifest.body, s) for s in secret_fields(unit.kind, manifest))
        scalars = (leaf for _, leaf in leaves(found) if type(leaf) in (str, int, float))
        return cls(frozenset(str(leaf) for leaf in scalars if leaf != ""))

    def text(self, text: str) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            for spelling in {value, repr(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}:
                # A short secret is matched as a word, or "1" would be cut out of every number.
                edge = r"(?<!\w){}(?!\w)" if len(value) < 6 else "{}"
                text = re.sub(edge.format(re.escape(spelling)), MASK, text)
        return text

    def diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        return replace(
            diagnostic, detail=self.text(diagnostic.detail), fix=self.text(diagnostic.fix)
        )
