"""Finds the `${VARIABLES}` of Flux or clusterctl that would be written in place of a value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.secrets import is_boot_data
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Manifest, Steps, format_path, leaves, peek
from nodeplan.model.mismatches import VARIABLE, report_unsubstituted
from nodeplan.model.objects import Objects

POSSIBLE_VARIABLE = warning("possible-variable", "A text may hold a variable with no value")

SUBSTITUTE_SWITCH = "kustomize.toolkit.fluxcd.io/substitute"

_BOOTSTRAP = "bootstrap.cluster.x-k8s.io"
_KUBEADM_CONFIG = "kubeadmConfigSpec"


def is_exempt(body: object) -> bool:
    """Whether Flux would leave the object's text as it is."""
    return any(
        peek(body, ("metadata", s, SUBSTITUTE_SWITCH)) == "disabled"
        for s in ("labels", "annotations")
    )


def check_variables(item: BuiltComponent, live: Objects) -> Iterator[Diagnostic]:
    """Reports the variables that are not the machine's own, which a shell spells the same way."""
    written = {manifest.key.kind: manifest.key.name for manifest in item.declaration.manifests}
    for manifest in item.unit.objects:
        yield from _check_manifest(manifest, written.get(manifest.key.kind), live)


def _check_manifest(
    manifest: Manifest, written_name: str | None, live: Objects
) -> Iterator[Diagnostic]:
    holding = [(steps, text) for steps, text in _list_texts(manifest) if VARIABLE.search(text)]
    if not holding or is_exempt(manifest.body):
        return
    live_lines = {
        line.strip()
        for other in live.of(manifest.key.group, manifest.key.kind)
        if (other.key.namespace, _strip_rotation(other)) == (manifest.key.namespace, written_name)
        for _, text in _list_texts(other)
        for line in text.splitlines()
    }
    in_use = {found[0] for line in live_lines for found in VARIABLE.finditer(line)}
    for steps, text in holding:
        lines, field = text.strip().splitlines(), format_path(steps)
        is_the_machines = is_boot_data(manifest.body, steps) or "#!" in text
        may_be = len(lines) > 1 or manifest.key.group == _BOOTSTRAP or _KUBEADM_CONFIG in steps
        replacing = {line for line in lines if "${" in line and _is_filled_in(line, live_lines)}
        for line, found in ((each, v) for each in lines for v in VARIABLE.finditer(each)):
            if found[0] in in_use:
                continue
            if not (is_the_machines or may_be) or line in replacing:
                yield report_unsubstituted(found[0], manifest, field)
            elif not is_the_machines:
                detail = f"${{{found['name']}}} is sent as it is, for the machine to fill in."
                fix = "That is right unless it is Flux's or clusterctl's: then give `variables`."
                yield POSSIBLE_VARIABLE(detail, fix, at=manifest, field=field)


def _list_texts(manifest: Manifest) -> Iterator[tuple[Steps, str]]:
    """Every text, and the keys that may hold a variable."""
    for steps, leaf in leaves(manifest.body):
        for length, step in enumerate(steps, 1):
            if isinstance(step, str) and "${" in step:
                yield steps[:length], step
        if isinstance(leaf, str):
            yield steps, leaf


def _strip_rotation(manifest: Manifest) -> str:
    suffix = str(peek(manifest.body, ("metadata", "annotations", marks.ROTATION)) or "")
    return manifest.key.name.removesuffix(suffix).rstrip("-") if suffix else manifest.key.name


def _is_filled_in(template: str, lines: Iterable[str]) -> bool:
    """Whether one of the lines is the template with values for its variables."""
    parts = re.split(r"\$?\$\{[^{}]*+\}", template.strip())
    first, middle, last = parts[0], parts[1:-1], parts[-1]
    return bool(first or last) and any(
        line.startswith(first)
        and line[len(first) :].endswith(last)
        and all(part in line for part in middle)
        for line in lines
    )
