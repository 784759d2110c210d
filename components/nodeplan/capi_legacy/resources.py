"""A class's capacity and allocatable resources. The API has no field for them."""

import json
from collections.abc import Iterator
from typing import Any

from nodeplan.kinds.deployments.models import Resources
from nodeplan.kinds.deployments.quantities import check_memory, parse_quantity
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import UNKNOWN, Manifest, Steps, compact, format_path, is_known
from nodeplan.model.mismatches import find_mismatches
from nodeplan.model.objects import Scope

INVALID_RESOURCES = error("capi-invalid-resources", "Stated resources are not valid")
ABOVE_CAPACITY = error("capi-above-capacity", "Allocatable is above capacity")
NOT_A_FIELD = warning("capi-capacity-field", "A class has no such field")

ANNOTATIONS = {"capacity": "nodeplan/capacity", "allocatable": "nodeplan/allocatable"}


def _locate(name: str) -> Steps:
    return "metadata", "annotations", ANNOTATIONS[name]


def write_resources(manifest: Manifest, name: str, resources: Any) -> Manifest:
    if resources is None:
        return manifest
    text = json.dumps(compact(resources), sort_keys=True) if is_known(resources) else UNKNOWN
    return manifest.set(_locate(name), text)


def read_resources(manifest: Manifest, name: str) -> dict[str, Any] | None:
    """The resources in a class's annotation; None if that is absent or malformed."""
    try:
        resources = json.loads(manifest.get(_locate(name), str) or "null")
    except (ValueError, RecursionError):
        return None
    return None if find_mismatches(Resources, resources, at=None) else compact(resources)


def move_to_annotations(manifest: Manifest) -> tuple[Manifest, list[Diagnostic]]:
    """Moves resources out of the fields that early proposals had, and that the CRD stores."""
    notes = []
    for name, annotation in ANNOTATIONS.items():
        if isinstance(resources := manifest.body.get(name), dict):
            manifest = write_resources(manifest.set(name, None), name, resources)
            detail = f"No controller reads {name}. nodeplan keeps it in {annotation} instead."
            fix = "Move it to that annotation, as JSON."
            notes.append(NOT_A_FIELD(detail, fix, at=manifest, field=name))
    return manifest, notes


def check_resources(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    for name in ANNOTATIONS:
        resources, field = read_resources(unit.primary, name), format_path(_locate(name))
        if resources is not None:
            yield from check_memory(resources, unit.primary, field)
        elif unit.primary.get(_locate(name)) is not None:
            yield INVALID_RESOURCES(
                "It must be JSON that maps each resource to a whole number or a quantity.",
                'Write, for example, {"cpu": 8, "memory": "32Gi"}.',
                at=unit.key,
                field=field,
            )


def check_allocatable(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    capacity = read_resources(unit.primary, "capacity") or {}
    for resource, quantity in (read_resources(unit.primary, "allocatable") or {}).items():
        limit = parse_quantity(capacity.get(resource))
        if limit is not None and (parse_quantity(quantity) or 0) > limit:
            yield ABOVE_CAPACITY(
                f"Allocatable {resource} is {quantity}, but the capacity is {capacity[resource]}.",
                "Lower the first or raise the second.",
                at=unit.key,
                field=format_path(_locate("allocatable")),
            )
