"""What the simulated AKS makes of an agent pool's settings. Its messages are its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.objects import dig, parse_version

DEFAULT_VERSION = "1.33.2"

_DEFAULTS: Object = {
    "vmSize": "Standard_D4ds_v5",
    "mode": "User",
    "type": "VirtualMachineScaleSets",
    "osType": "Linux",
    "osDiskSizeGB": 128,
    "osDiskType": "Managed",
    "kubeletDiskType": "OS",
    "maxPods": 110,
    "scaleDownMode": "Delete",
    "scaleSetPriority": "Regular",
    "powerState": {"code": "Running"},
    "enableFIPS": False,
    "enableNodePublicIP": False,
    "enableEncryptionAtHost": False,
    "enableUltraSSD": False,
}
_SPOT_DEFAULTS: Object = {"scaleSetEvictionPolicy": "Delete", "spotMaxPrice": -1}
_FIXED_AT_CREATION = (
    *("vmSize", "osType", "type", "osDiskSizeGB", "osDiskType", "kubeletDiskType", "maxPods"),
    *("availabilityZones", "scaleSetPriority", "scaleSetEvictionPolicy", "spotMaxPrice"),
    *("vnetSubnetReference", "podSubnetReference", "nodePublicIPPrefixReference"),
    *("proximityPlacementGroupReference", "hostGroupReference"),
    *("capacityReservationGroupReference", "enableNodePublicIP", "enableEncryptionAtHost"),
    *("enableUltraSSD", "windowsProfile.disableOutboundNat", "kubeletConfig", "linuxOSConfig"),
    *("gpuInstanceProfile", "gpuProfile.driver"),
)
_NOT_KEPT = ("enableAutoScaling", "minCount", "maxCount", "nodeLabels", "nodeTaints", "tags")
_IN_THE_IMAGE = {
    "FIPS": "enableFIPS",
    "VTPM": "securityProfile.enableVTPM",
    "SecureBoot": "securityProfile.enableSecureBoot",
    "Streaming": "artifactStreamingProfile.enabled",
    "LocalDNS": "localDNSProfile",
}
_MIGRATES = ("Ubuntu", "AzureLinux", "AzureContainerLinux")
_NOT_AZURES = ("owner", "azureName", "operatorSpec", "count")
_SPOT_MARK = "kubernetes.azure.com/scalesetpriority"


def apply_request(spec: Object, before: Object | None, control_plane: str | None) -> Object:
    """Gives the pool's settings after a request. Most of what that omits stays as it was."""
    if before is None:
        before = _DEFAULTS | (_SPOT_DEFAULTS if spec.get("scaleSetPriority") == "Spot" else {})
        before["osSKU"] = "Windows2022" if spec.get("osType") == "Windows" else "Ubuntu"
        before["orchestratorVersion"] = control_plane or DEFAULT_VERSION
    kept = {key: value for key, value in before.items() if key not in _NOT_KEPT}
    asked = {key: value for key, value in spec.items() if key not in _NOT_AZURES}
    if asked.get("osDiskSizeGB") == 0:
        del asked["osDiskSizeGB"]
    return kept | asked


def describe_image(pool: Object) -> str:
    """Describes what the pool's nodes are made from. They are replaced when it changes."""
    system = pool["osSKU"].replace("CBLMariner", "AzureLinux")
    enabled = (name for name, path in _IN_THE_IMAGE.items() if dig(pool, path))
    return " ".join((pool["orchestratorVersion"], system, *enabled))


def list_sizes(pool: Object, count: int) -> list[str]:
    """Lists the VM size of each node that should run. A scale profile overrides the count."""
    if dig(pool, "powerState.code") == "Stopped":
        return []
    groups = dig(pool, "virtualMachinesProfile.scale.manual")
    groups = [{"count": count}] if groups is None else groups
    return [
        each.get("size", pool["vmSize"]) for each in groups for _ in range(each.get("count", 0))
    ]


def make_status(pool: Object) -> Object:
    status = {key: value for key, value in pool.items() if not key.endswith("Reference")}
    for key in pool.keys() - status.keys():
        status[key.removesuffix("Reference") + "ID"] = dig(pool[key], "armId")
    status["nodeImageVersion"] = f"AKS{pool['osSKU']}-simulated"
    if pool["scaleSetPriority"] == "Spot":
        status["nodeLabels"] = pool.get("nodeLabels", {}) | {_SPOT_MARK: "spot"}
        taints = [*pool.get("nodeTaints", ()), f"{_SPOT_MARK}=spot:NoSchedule"]
        status["nodeTaints"] = list(dict.fromkeys(taints))
    return status


def find_refusals(
    name: str, pool: Object, before: Object | None, count: int, control_plane: str | None
) -> Iterator[tuple[str, str]]:
    """Gives an error code and a message for each reason to refuse these effective settings."""
    if before:
        for path in _find_fixed_changes(before, pool):
            yield "PropertyChangeNotAllowed", f"{path} is fixed when an agent pool is created."
    if not re.fullmatch(r"Standard_[A-Z]+\d+(-\d+)?[a-z]*(_.+)?", pool["vmSize"], re.IGNORECASE):
        yield "VMSizeNotSupported", f"There is no VM size {pool['vmSize']}."
    for message in _find_version_faults(pool, before, control_plane):
        yield "AgentPoolK8sVersionNotSupported", message
    for message in _find_faults(name, pool, count):
        yield "InvalidParameter", message


def _find_fixed_changes(before: Object, after: Object) -> Iterator[str]:
    def meaning(pool: Object, path: str) -> Any:
        value = dig(pool, path) or None
        return set(value) if isinstance(value, list) else value

    yield from (
        path for path in _FIXED_AT_CREATION if meaning(before, path) != meaning(after, path)
    )
    systems = {before["osSKU"], after["osSKU"]}
    if len(systems) > 1 and not all(each.startswith(_MIGRATES) for each in systems):
        yield "osSKU"
    if after["osType"] == "Windows" and before["enableFIPS"] != after["enableFIPS"]:
        yield "enableFIPS"


def _find_version_faults(
    pool: Object, before: Object | None, control_plane: str | None
) -> Iterator[str]:
    text = pool["orchestratorVersion"]
    version = parse_version(text)
    if not re.fullmatch(r"1\.\d+(\.\d+)?", text):
        yield f"{text} is not a Kubernetes version."
        return
    if before and version < parse_version(before["orchestratorVersion"])[: len(version)]:
        yield f"The pool runs {before['orchestratorVersion']} and cannot go back to {text}."
    if control_plane and version > parse_version(control_plane):
        yield f"{text} is newer than the control plane's {control_plane}."
    if control_plane and parse_version(control_plane)[1] - version[1] > 3:
        yield f"{text} is over three minor versions behind the control plane's {control_plane}."


def _find_faults(name: str, pool: Object, count: int) -> Iterator[str]:
    windows, spot = pool["osType"] == "Windows", pool["scaleSetPriority"] == "Spot"
    low, high = pool.get("minCount"), pool.get("maxCount")
    if not 0 <= count <= 1000:
        yield f"A pool holds 0 to 1000 nodes, not {count}."
    if windows and len(name) > 6:
        yield "A Windows pool's name has at most 6 characters."
    if not 10 <= pool["maxPods"] <= 250:
        yield "maxPods must be from 10 to 250."
    if not pool.get("enableAutoScaling"):
        if low is not None or high is not None:
            yield "minCount and maxCount need autoscaling."
    elif low is None or high is None or not 0 <= low <= high <= 1000:
        yield "Autoscaling needs minCount and maxCount, in that order and up to 1000."
    if pool["mode"] == "System":
        if windows or spot:
            yield "A System pool must be Linux, and cannot be Spot."
        if count < 1 or low == 0 or dig(pool, "powerState.code") == "Stopped":
            yield "A System pool must keep at least one node running."
    for taint in pool.get("nodeTaints", ()):
        if not re.fullmatch(r"[^=:]+(=[^:]*)?:(NoSchedule|PreferNoSchedule|NoExecute)", taint):
            yield f"The taint {taint} is not of the form key=value:Effect."
    for limit in ("maxSurge", "maxUnavailable"):
        if not re.fullmatch(r"\d+%?", str(dig(pool, f"upgradeSettings.{limit}", "0"))):
            yield f"{limit} must be a number or a percentage."
