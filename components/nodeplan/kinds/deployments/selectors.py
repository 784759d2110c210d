"""A deployment's selector and template labels: derived from each other, and checked."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from nodeplan.kinds.deployments.layout import SELECTOR, TEMPLATE_LABELS
from nodeplan.kinds.protocol import Unit, suffixed
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.labels import (
    check_metadata,
    find_failed_requirement,
    is_label_value,
    validate_selector,
)
from nodeplan.model.manifest import (
    UNKNOWN,
    Manifest,
    Steps,
    Unreadable,
    compact,
    is_known,
    or_unknown,
    peek,
)
from nodeplan.model.objects import Scope

EMPTY_SELECTOR = error("deployment-empty-selector", "Selector is missing or empty")
SELECTOR_MISMATCH = error("deployment-selector-mismatch", "Selector does not match the template")
SELECTOR_OVERLAP = warning("deployment-selector-overlap", "Selector matches another deployment")


def derive_label(name: str) -> str:
    """A label value that stands for a name, which may be longer than a value can be."""
    if is_label_value(name):
        return name
    return suffixed(name, hashlib.sha256(name.encode()).hexdigest()[:8])


def add_selector(manifest: Manifest, label: str) -> Manifest:
    """Gives a deployment a selector, if it has none, and the labels that its selector needs."""
    if peek(manifest.body, SELECTOR) is None:
        value = peek(manifest.body, (*TEMPLATE_LABELS, label)) or derive_label(manifest.key.name)
        manifest = manifest.set(SELECTOR, {"matchLabels": {label: value}})
    return add_selected_labels(manifest)


def add_selected_labels(manifest: Manifest) -> Manifest:
    """Gives the template the labels that the selector asks for."""
    given = peek(manifest.body, TEMPLATE_LABELS) or {}
    needed = peek(manifest.body, "spec.selector.matchLabels") or {}
    labels = UNKNOWN if UNKNOWN in (given, needed) else compact(needed) | compact(given)
    return manifest.set(TEMPLATE_LABELS, labels or None)


def drop_selector(manifest: Manifest, label: str) -> Manifest:
    """Takes away what `add_selector` would add."""
    manifest = drop_selected_labels(manifest)
    is_default = manifest.get(SELECTOR) == {"matchLabels": {label: derive_label(manifest.key.name)}}
    return manifest.set(SELECTOR, None) if is_default else manifest


def drop_selected_labels(manifest: Manifest) -> Manifest:
    """Takes away what `add_selected_labels` would add."""
    for key, value in (manifest.get("spec.selector.matchLabels", dict) or {}).items():
        if manifest.get((*TEMPLATE_LABELS, key)) == value:
            manifest = manifest.set((*TEMPLATE_LABELS, key), None)
    return manifest.set(TEMPLATE_LABELS, manifest.get(TEMPLATE_LABELS) or None)


def read_template_labels(manifest: Manifest) -> Mapping[str, Any]:
    labels = manifest.get(TEMPLATE_LABELS, dict) or {}
    if not is_known(labels) or not all(isinstance(v, str | None) for v in labels.values()):
        raise Unreadable(TEMPLATE_LABELS)
    return compact(labels)


def check_syntax(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    selector = unit.primary.get(SELECTOR, dict)
    yield from validate_selector(selector, at=unit.key, path=("spec", "selector"))


def check_own_machines(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    selector = unit.primary.get(SELECTOR, dict) or {}
    if not any(selector.values()):
        yield EMPTY_SELECTOR(
            "The API server may accept that, but the controller then makes no machines.",
            "Put a label of the template in matchLabels.",
            at=unit.key,
            field=SELECTOR,
        )
    elif failed := find_failed_requirement(selector, read_template_labels(unit.primary)):
        yield SELECTOR_MISMATCH(
            f"The template's labels fail the test {failed}, so the deployment would not find "
            "its own machines.",
            "Make spec.template.metadata.labels satisfy the selector.",
            at=unit.key,
            field=SELECTOR,
        )


def _list_label_terms(deployment: Manifest) -> Iterable[Hashable]:
    return ((deployment.key.namespace, *pair) for pair in read_template_labels(deployment).items())


def _selects(selector: Any, deployment: Manifest) -> bool:
    return not find_failed_requirement(selector, read_template_labels(deployment))


def check_overlap(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    key, selector = unit.key, unit.primary.get(SELECTOR, dict)
    pairs = unit.primary.get("spec.selector.matchLabels", dict) or {}
    by_label = scope.after.index(key.group, key.kind, _list_label_terms)
    groups = (by_label.get((key.namespace, k, v), ()) for k, v in pairs.items() if type(v) is str)
    for other in min(groups, key=len, default=()):
        if other.key != key and or_unknown(_selects, selector, other):
            yield SELECTOR_OVERLAP(
                f"It also matches the machines of {other.key.label}, so this deployment "
                "would adopt any MachineSet that the other leaves behind.",
                "Give each deployment a label of its own to select by.",
                at=key,
                field=SELECTOR,
            )
            return


def check_template_metadata(path: Steps, unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    """Checks a template's labels and annotations, which the API server does not look at."""
    return check_metadata(unit.primary, path)
