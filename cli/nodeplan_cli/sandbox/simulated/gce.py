"""What the simulated Compute Engine accepts as a node group or template. Its texts are its own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.objects import dig

GROUP_DEFAULTS: Object = {
    "maintenancePolicy": "DEFAULT",
    "autoscalingPolicy": {"mode": "OFF"},
    "shareSettings": {"shareType": "LOCAL"},
}
TEMPLATE_DEFAULTS: Object = {
    "cpuOvercommitType": "NONE",
    "serverBinding": {"type": "RESTART_NODE_ON_ANY_SERVER"},
}

_CHOICES = {
    "maintenancePolicy": ("DEFAULT", "RESTART_IN_PLACE", "MIGRATE_WITHIN_NODE_GROUP"),
    "autoscalingPolicy.mode": ("OFF", "ON", "ONLY_SCALE_OUT"),
    "shareSettings.shareType": ("LOCAL", "ORGANIZATION", "SPECIFIC_PROJECTS"),
    "cpuOvercommitType": ("NONE", "ENABLED"),
    "serverBinding.type": ("RESTART_NODE_ON_ANY_SERVER", "RESTART_NODE_ON_MINIMAL_SERVERS"),
}
_NODE_TYPE = r"(?!(e2|t2d|t2a|c2d|a4|a4x)-node)[a-z0-9]+(-[a-z]+)?-node-\d+-\d+(-lssd|-nolssd)?"
_MOST_NODES = 100


def count_first_nodes(spec: Object) -> int | None:
    asked = spec.get("size", spec.get("initialSize"))
    scaled = dig(spec, "autoscalingPolicy.mode", "OFF") != "OFF"
    floor = dig(spec, "autoscalingPolicy.minNodes", 0) if scaled else 0
    return None if asked is None else int(max(asked, floor) if asked >= 0 else asked)


def find_template_faults(name: str, spec: Object) -> Iterator[str]:
    yield from _find_common_faults(name, spec)
    if ("nodeType" in spec) == ("nodeTypeFlexibility" in spec):
        yield "A template needs exactly one of nodeType and nodeTypeFlexibility"
    if "nodeType" in spec and not re.fullmatch(_NODE_TYPE, spec["nodeType"]):
        yield f"There is no node type '{spec['nodeType']}'"
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+\d+", spec.get("region", "")):
        yield f"There is no region '{spec.get('region')}'"


def find_group_faults(name: str, spec: Object, template_id: str, template: Object) -> Iterator[str]:
    yield from _find_common_faults(name, spec)
    count, mode = count_first_nodes(spec), dig(spec, "autoscalingPolicy.mode", "OFF")
    if count is None or not 0 <= count <= _MOST_NODES:
        yield f"initialNodeCount must be given, from 0 to {_MOST_NODES}"
    yield from find_placement_faults(spec, template_id)
    low, high = dig(spec, "autoscalingPolicy.minNodes", 0), dig(spec, "autoscalingPolicy.maxNodes")
    if mode != "OFF" and (high is None or not 0 <= low <= high <= _MOST_NODES):
        yield f"Autoscaling needs maxNodes, from minNodes to {_MOST_NODES}"
    if spec.get("maintenancePolicy") == "MIGRATE_WITHIN_NODE_GROUP" and (
        (count or 0) < 2 or mode == "ON" or "maintenanceWindow" in spec
    ):
        yield "MIGRATE_WITHIN_NODE_GROUP needs 2 nodes, no window, and a mode other than ON"
    if mode == "ON" and dig(template, "serverBinding.type") == "RESTART_NODE_ON_MINIMAL_SERVERS":
        yield "A group bound to its servers may only scale out"
    specific = dig(spec, "shareSettings.shareType") == "SPECIFIC_PROJECTS"
    if specific != bool(dig(spec, "shareSettings.projectMap")):
        yield "projectMap and SPECIFIC_PROJECTS go together"


def find_placement_faults(spec: Object, template_id: str) -> Iterator[str]:
    if f"/regions/{spec['zone'].rpartition('-')[0]}/" not in template_id:
        yield f"The zone '{spec['zone']}' is not in the region of '{template_id}'"


def _find_common_faults(name: str, spec: Object) -> Iterator[str]:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
        yield f"'{name}' is not a valid resource name"
    for path, choices in _CHOICES.items():
        if dig(spec, path, choices[0]) not in choices:
            yield f"Invalid value for field '{path}': '{dig(spec, path)}'"
