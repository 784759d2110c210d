"""Arguments that several components share."""

from collections.abc import Mapping
from typing import Annotated, Any, Required, TypedDict

from nodeplan.model.schema import Input, Pattern, Range

DURATION = Pattern(r"(?:\d+(?:\.\d+)?[hms])+|\d+", "a duration such as 90s, 20m or 1h30m")
TIME = Pattern(
    r"\d{4}-(?!02-3|(?:0[469]|11)-31)(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
    r"T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)",
    "a time such as 2030-01-31T12:00:00Z",
)
Count = Annotated[Input[int], Range(0)]


class Autoscale(TypedDict):
    """A size that an autoscaler owns. A new pool starts at `min`."""

    min: Count
    """The fewest machines."""
    max: Count
    """The most machines."""


class NodeSize(TypedDict, total=False):
    """The size of one machine, for when nodeplan cannot derive it."""

    vcpus: Required[Annotated[float, Range(0)]]
    """Logical processors."""
    memory_gib: Annotated[float, Range(0)]
    """Memory in GiB."""
    gpus: Annotated[float, Range(0)]
    """Graphics processors."""


class CommonArgs(TypedDict, total=False):
    """What every component takes. nodeplan handles these itself, for every kind."""

    labels: Input[Mapping[str, Input[str]]]
    """Labels of the object that the component is named after."""
    annotations: Input[Mapping[str, Input[str]]]
    """Annotations of that object."""
    adopt: bool
    """Take over the object if it exists and belongs to no stack."""
    timeout: Annotated[str, DURATION]
    """How long to wait for readiness, such as "45m"; each kind has a default."""
    extra: Mapping[str, Input[Any]]
    """Unchecked fields by path, such as {"spec.new": 1}; "Kind:spec.new" reaches a companion."""


class RotatingArgs(TypedDict, total=False):
    rotate: bool
    """Make a change that needs new machines under a new name, before the old ones go."""


class RolloutArgs(TypedDict, total=False):
    rollout_after: Annotated[str, TIME]
    """The first apply after this time replaces the pool's machines, if any is from before it."""


class LossLimitArgs(TypedDict, total=False):
    max_capacity_loss: Annotated[float, Range(0, 100)]
    """The percentage of this pool that a change may take away; replaces the stack's limit."""


class PoolArgs(LossLimitArgs, total=False):
    node_size: NodeSize
    """The size of one machine; it wins over what nodeplan derives."""
