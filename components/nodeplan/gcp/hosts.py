"""How many hosts a group has or asks for, and what each is."""

from __future__ import annotations

import re

from nodeplan.gcp.readiness import has_never_existed, is_ready
from nodeplan.kinds.machines import MachineSpec
from nodeplan.model.args import Autoscale, NodeSize
from nodeplan.model.capacity import MachineType
from nodeplan.model.manifest import Manifest, or_unknown

NODE_TYPE = re.compile(
    r"(?P<series>[a-z0-9]+(?:-[a-z]+)?)-node-(?P<vcpus>\d{1,6})-(?P<memory>\d{1,6})(?:-(?:no)?lssd)?",
    re.ASCII,
)
MIGRATE = "MIGRATE_WITHIN_NODE_GROUP"


def describe_host(template: Manifest) -> MachineSpec:
    """What a template makes; unknown for a flexible one, whose figures are only lower bounds."""
    if not (name := template.get("spec.nodeType", str)):
        return MachineSpec()
    found = NODE_TYPE.fullmatch(name)
    size = NodeSize(vcpus=int(found["vcpus"]), memory_gib=int(found["memory"])) if found else None
    region = or_unknown(lambda: template.get("spec.region", str))
    return MachineSpec(size=size, type=MachineType(name, region))


def estimate_hosts(group: Manifest) -> int | None:
    """A live group's hosts. Config Connector reports no count, so this is the declared one."""
    if has_never_existed(group):
        return 0
    if is_autoscaled(group) and group.get("spec.size") is None:
        return None  # `initialSize` says only where it began.
    if (count := count_starting(group)) != 0:
        return count
    # A group that started empty may hold hosts now, and zero would let it go unasked.
    is_checked = group.get("spec.size") == 0 and is_ready(group)
    return 0 if is_checked and not is_autoscaled(group) else None


def may_hold_more(group: Manifest) -> bool:
    """Whether GCP has the group, and nothing shows that its count is the declared one.

    It may have been scaled, or acquired as it was. Only `size` is ever compared with GCP's count.
    """
    is_reported = group.get("status.selfLink") or group.get("status.conditions")
    is_unchecked = is_reported and (group.get("spec.size") is None or _has_size_conflict(group))
    return not has_never_existed(group) and bool(is_autoscaled(group) or is_unchecked)


def _has_size_conflict(group: Manifest) -> bool:
    conditions = group.get("status.conditions", list) or ()
    return any("Field Name: size," in str(each.get("message")) for each in conditions)


def is_autoscaled(group: Manifest) -> bool:
    return group.get("spec.autoscalingPolicy.mode", str) in ("ON", "ONLY_SCALE_OUT")


def read_range(group: Manifest) -> Autoscale | None:
    most = group.get("spec.autoscalingPolicy.maxNodes", int) if is_autoscaled(group) else None
    return None if most is None else Autoscale(min=_read_minimum(group), max=most)


def count_starting(group: Manifest) -> int | None:
    """A new group's hosts: `size`, or else `initialSize`, raised to the autoscaler's minimum."""
    count = group.get("spec.size", int)
    count = group.get("spec.initialSize", int) if count is None else count
    return max(count, _read_minimum(group)) if count is not None and is_autoscaled(group) else count


def _read_minimum(group: Manifest) -> int:
    return group.get("spec.autoscalingPolicy.minNodes", int) or 0
