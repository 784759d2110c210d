"""How many hosts a group asks for, and how large each is."""

from __future__ import annotations

import re

from nodeplan.model.args import Autoscale, NodeSize
from nodeplan.model.manifest import Manifest

NODE_TYPE = re.compile(
    r"(?P<series>[a-z0-9]+(?:-[a-z]+)?)-node-(?P<vcpus>\d{1,6})-(?P<memory>\d{1,6})(?:-(?:no)?lssd)?",
    re.ASCII,
)
MIGRATE = "MIGRATE_WITHIN_NODE_GROUP"


def host_size(template: Manifest) -> NodeSize | None:
    """None for a flexible template, whose figures are only lower bounds."""
    found = NODE_TYPE.fullmatch(template.get("spec.nodeType", str) or "")
    return NodeSize(vcpus=int(found["vcpus"]), memory_gib=int(found["memory"])) if found else None


def is_autoscaled(group: Manifest) -> bool:
    return group.get("spec.autoscalingPolicy.mode", str) in ("ON", "ONLY_SCALE_OUT")


def autoscale_range(group: Manifest) -> Autoscale | None:
    most = group.get("spec.autoscalingPolicy.maxNodes", int) if is_autoscaled(group) else None
    return None if most is None else Autoscale(min=_fewest(group), max=most)


def starting_count(group: Manifest) -> int | None:
    """`size` wins over `initialSize`, and the autoscaler raises either to its minimum."""
    count = group.get("spec.size", int)
    count = group.get("spec.initialSize", int) if count is None else count
    return max(count, _fewest(group)) if count is not None and is_autoscaled(group) else count


def _fewest(group: Manifest) -> int:
    return group.get("spec.autoscalingPolicy.minNodes", int) or 0
