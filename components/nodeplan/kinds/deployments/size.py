"""The `size` argument as a manifest keeps it: `spec.replicas`, and an autoscaler's range."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.kinds.deployments.models import LARGEST_COUNT
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.args import Autoscale
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import UNKNOWN, Manifest, is_known, path_text
from nodeplan.model.objects import Scope

INVALID_RANGE = error("deployment-autoscale-range", "Autoscaling range is not valid")

REPLICAS = "spec.replicas"
RANGE_FIELD = ("metadata", "annotations", marks.AUTOSCALE)


def sized(manifest: Manifest, size: Any) -> Manifest:
    if not isinstance(size, Mapping):
        return manifest.set(REPLICAS, size)
    text = f"{size['min']}-{size['max']}" if is_known(size) else UNKNOWN
    return manifest.set(REPLICAS, size["min"]).set(RANGE_FIELD, text)


def bounds(manifest: Manifest) -> tuple[int, int] | None:
    text = manifest.annotation(marks.AUTOSCALE) or ""
    found = re.fullmatch(r"\s*([0-9]{1,16})\s*-\s*([0-9]{1,16})\s*", text)
    return (int(found[1]), int(found[2])) if found else None


def range_of(manifest: Manifest) -> Autoscale | None:
    limits = bounds(manifest)
    return Autoscale(min=limits[0], max=limits[1]) if limits else None


def valid_range(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    text, limits = unit.primary.annotation(marks.AUTOSCALE), bounds(unit.primary)
    if text is None:
        return
    if limits is None:
        detail, fix = f"{text!r} is not a range.", 'Write the minimum and maximum, as in "2-20".'
    elif limits[0] > limits[1]:
        detail = f"The minimum, {limits[0]}, is above the maximum, {limits[1]}."
        fix = "Lower the minimum or raise the maximum."
    elif limits[1] > LARGEST_COUNT:
        detail, fix = f"A deployment holds at most {LARGEST_COUNT} machines.", "Lower the maximum."
    else:
        return
    yield INVALID_RANGE(detail, fix, at=unit.key, field=path_text(RANGE_FIELD))
