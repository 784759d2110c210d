"""Finds the `${VARIABLES}` of Flux or clusterctl that would be written in place of a value."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.declare.declaration import Built
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Manifest, Steps, leaves, path_text, peek
from nodeplan.model.mismatches import VARIABLE, unsubstituted
from nodeplan.model.objects import Objects

POSSIBLE_VARIABLE = warning("possible-variable", "A text may hold a variable with no value")

_SWITCH = "kustomize.toolkit.fluxcd.io/substitute"


def is_exempt(body: object) -> bool:
    """Whether Flux would leave the object's text as it is."""
    return any(
        peek(body, ("metadata", s, _SWITCH)) == "disabled" for s in ("labels", "annotations")
    )


def unfilled(item: Built, live: Objects) -> Iterator[Diagnostic]:
    """A shell spells its variables the same way, so the live object helps to tell them apart."""
    written = {manifest.key.kind: manifest.key.name for manifest in item.declaration.manifests}
    for manifest in item.unit.objects:
        yield from _unfilled(manifest, written.get(manifest.key.kind), live)


def _unfilled(manifest: Manifest, written_name: str | None, live: Objects) -> Iterator[Diagnostic]:
    holding = [(steps, text) for steps, text in _texts(manifest) if VARIABLE.search(text)]
    if not holding or is_exempt(manifest.body):
        return
    live_lines = {
        line.strip()
        for other in live.of(manifest.key.group, manifest.key.kind)
        if (other.key.namespace, _unrotated(other)) == (manifest.key.namespace, written_name)
        for _, text in _texts(other)
        for line in text.splitlines()
    }
    in_use = {found[0] for line in live_lines for found in VARIABLE.finditer(line)}
    for steps, text in holding:
        lines, field = text.strip().splitlines(), path_text(steps)
        is_script = any(line.lstrip().startswith("#!") for line in lines)
        for line, found in ((each, v) for each in lines for v in VARIABLE.finditer(each)):
            if found[0] in in_use:
                continue
            if len(lines) == 1 or any(_fills(each, line.strip()) for each in live_lines):
                yield unsubstituted(found[0], manifest, field)
            elif not is_script:
                detail = f"${{{found['name']}}} is sent as it is written."
                fix = "Give the files `variables`, and write $${...} for text that must stay."
                yield POSSIBLE_VARIABLE(detail, fix, at=manifest, field=field)


def _texts(manifest: Manifest) -> Iterator[tuple[Steps, str]]:
    """Every text, and the keys that may hold a variable."""
    for steps, leaf in leaves(manifest.body):
        for length, step in enumerate(steps, 1):
            if isinstance(step, str) and "${" in step:
                yield steps[:length], step
        if isinstance(leaf, str):
            yield steps, leaf


def _unrotated(manifest: Manifest) -> str:
    suffix = str(peek(manifest.body, ("metadata", "annotations", marks.ROTATION)) or "")
    return manifest.key.name.removesuffix(suffix).rstrip("-") if suffix else manifest.key.name


def _fills(line: str, template: str) -> bool:
    """Whether the line is the template with values for its variables."""
    first, *middle, last = re.split(r"\$?\$\{[^}]*\}", template)
    if not (first or last) or not line.startswith(first) or not line[len(first) :].endswith(last):
        return False
    return all(part in line for part in middle)
