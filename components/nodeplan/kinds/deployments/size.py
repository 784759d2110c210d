"""The `size` argument as a manifest keeps it: `spec.replicas`, and an autoscaler's range."""

from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.kinds import autoscalers
from nodeplan.kinds.autoscalers import RANGE_FIELD
from nodeplan.kinds.deployments.models import LARGEST_COUNT
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.args import Autoscale
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import UNKNOWN, Manifest, is_known, path_text
from nodeplan.model.objects import Scope

INVALID_RANGE = error("deployment-autoscale-range", "Autoscaling range is not valid")
TWO_RANGES = warning("deployment-two-ranges", "The autoscaler reads another range")

REPLICAS = "spec.replicas"


def sized(manifest: Manifest, size: Any) -> Manifest:
    if not isinstance(size, Mapping):
        return manifest.set(REPLICAS, size)
    text = f"{size['min']}-{size['max']}" if is_known(size) else UNKNOWN
    return manifest.set(REPLICAS, size["min"]).set(RANGE_FIELD, text)


def bounds(manifest: Manifest) -> tuple[int, int] | None:
    own = manifest.annotation(marks.AUTOSCALE)
    if own in (None, autoscalers.EXTERNAL):
        return autoscalers.annotated_range(manifest)
    return autoscalers.parsed_range(own)


def range_of(manifest: Manifest) -> Autoscale | None:
    limits = bounds(manifest)
    return Autoscale(min=limits[0], max=limits[1]) if limits else None


def size_argument(manifest: Manifest, count: int) -> Autoscale | int:
    """Where an autoscaler's bounds are not known, the range only says where a new pool starts."""
    unbounded = Autoscale(min=count, max=count) if autoscalers.is_scaled(manifest) else count
    return range_of(manifest) or unbounded


def one_range(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    ours, theirs = bounds(unit.primary), autoscalers.annotated_range(unit.primary)
    if ours and theirs and ours != theirs:
        detail = f"The size is {ours[0]} to {ours[1]}, but the cluster autoscaler's annotations "
        detail += f"say {theirs[0]} to {theirs[1]}, and it goes by those."
        yield TWO_RANGES(detail, "Make them equal.", at=unit.key, field=path_text(RANGE_FIELD))


def valid_range(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    text, limits = unit.primary.annotation(marks.AUTOSCALE), bounds(unit.primary)
    if limits is None and text in (None, autoscalers.EXTERNAL):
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
