"""What AKS asks of an agent pool's settings, beyond their schema."""

from __future__ import annotations

import re

from nodeplan.azure.arguments import derived_name, is_azure_name, name_limit
from nodeplan.azure.changes import amount
from nodeplan.azure.rules.adapters import Found, of_pool
from nodeplan.azure.view import REPLICAS, AksPool
from nodeplan.kinds.machine_types import size_of_type
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import path_text
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.versions import is_older

INVALID_NAME = error("aks-invalid-name", "AKS does not accept this pool name")
NO_MODE = warning("aks-no-mode", "The pool does not say whether it is a System pool")
SYSTEM_POOL = error("aks-system-pool", "A System pool cannot have this setting")
WEAK_SYSTEM_POOL = warning("aks-weak-system-pool", "The System pool is smaller than AKS advises")
SMALL_NODES = warning("aks-small-nodes", "The VM size may be too small for AKS")
UNKNOWN_SIZE = warning("aks-unknown-size", "The VM size is not known")
SPOT_POOL = error("aks-spot-pool", "A Spot pool cannot have this setting")
NEEDS_SPOT = error("aks-needs-spot", "The setting is only for Spot pools")
SPOT_DEFAULT = warning("aks-spot-default", "A Spot setting means nothing on this pool")
SPOT_PRICE = error("aks-spot-price", "The Spot price is not valid")
AUTOSCALING_BOUNDS = error("aks-autoscaling-bounds", "The autoscaling bounds are not valid")
NEVER_SCALES_UP = warning("aks-never-scales-up", "The autoscaler can never add a node")
OUT_OF_RANGE = warning("aks-count-out-of-range", "The node count is outside the autoscaling range")
FEW_PODS = warning("aks-few-pods", "The pool has room for fewer than 30 pods")
CONFLICT = error("aks-conflicting-settings", "AKS does not accept these settings together")
SHORT_DRAIN = warning("aks-short-drain-timeout", "AKS may refuse so short a drain time-out")
OLD_WINDOWS = warning("aks-old-windows", "Windows2019 is unsupported from Kubernetes 1.33")

_SCALE_SETS = (None, "VirtualMachineScaleSets")
_OS_SKUS = {"Windows": ("Windows",), "Linux": ("Ubuntu", "Azure", "CBLMariner", "Mariner")}
_SURGE, _UNAVAILABLE = "upgradeSettings.maxSurge", "upgradeSettings.maxUnavailable"


def name(pool: AksPool) -> Found:
    limit = name_limit(windows=pool.windows)
    if pool.azure_name and not is_azure_name(pool.azure_name, limit):
        named = pool.get("azureName") is not None
        yield INVALID_NAME(
            f"{pool.azure_name!r} must be a lowercase letter and then lowercase letters and "
            f"digits, at most {limit} in all{' on Windows' if pool.windows else ''}.",
            f"Set azureName, for example to {derived_name(pool.azure_name, limit)}.",
            at=pool.infra,
            field=path_text(pool.path("azureName") if named else (*pool.root, "metadata", "name")),
        )


def mode(pool: AksPool) -> Found:
    if pool.get((), dict) and pool.get("mode") is None:
        detail = "nodeplan takes it for a User pool."
        yield pool.problem(NO_MODE, "mode", detail, "Set mode to System or User.")


def system_settings(pool: AksPool) -> Found:
    if not pool.system:
        return
    refused = {
        "osType": (pool.windows, "must run Linux"),
        "scaleSetPriority": (pool.spot, "cannot be Spot"),
        "powerState.code": (pool.stopped, "cannot be stopped"),
        _UNAVAILABLE: (amount(pool.get(_UNAVAILABLE, str), 1), "must surge when it rolls"),
    }
    for field, (holds, rule) in refused.items():
        if holds:
            fix = "Remove the setting, or make it a User pool."
            yield pool.problem(SYSTEM_POOL, field, f"A System pool {rule}.", fix)


def _fewest(pool: AksPool) -> int | None:
    return pool.get("minCount", int) if pool.autoscaled else pool.replicas


def system_count(pool: AksPool) -> Found:
    if pool.system and (fewest := _fewest(pool)) in (0, 1):
        code, detail = (
            (WEAK_SYSTEM_POOL, "With one node, the cluster's own pods have nowhere to move.")
            if fewest
            else (SYSTEM_POOL, "A System pool must keep at least one node.")
        )
        fix = "Give it at least 2."
        if pool.autoscaled:
            yield pool.problem(code, "minCount", detail, fix)
        else:
            yield code(detail, fix, at=pool.machine_pool, field=REPLICAS)


def vm_size(pool: AksPool) -> Found:
    if not (size_name := pool.get("vmSize", str)):
        return
    if (size := size_of_type("azure", size_name)) is None:
        if not pool.states_size:
            detail = f"Plans show the capacity of {size_name} as unknown."
            fix = "Check the spelling, as in Standard_D8s_v5, or state node_size."
            yield pool.problem(UNKNOWN_SIZE, "vmSize", detail, fix)
    elif pool.system and (size["vcpus"] < 4 or size_name.lower().startswith("standard_b")):
        detail = "AKS advises 4 vCPUs and 4 GB for a System pool, and no B-series size."
        yield pool.problem(WEAK_SYSTEM_POOL, "vmSize", detail, "Choose a larger size.")
    elif size["vcpus"] < 2:
        detail = "AKS asks for 2 vCPUs and 2 GB on each node."
        yield pool.problem(SMALL_NODES, "vmSize", detail, "Choose a larger size.")


def spot_settings(pool: AksPool) -> Found:
    if not pool.spot:
        for field, default in (("spotMaxPrice", -1), ("scaleSetEvictionPolicy", "Delete")):
            if (value := pool.get(field)) is not None:
                code = SPOT_DEFAULT if value == default else NEEDS_SPOT
                fix = "Remove it, or set scaleSetPriority to Spot."
                yield pool.problem(code, field, "The pool's priority is Regular.", fix)
        return
    if pool.get("mode") == "Gateway":
        yield pool.problem(SPOT_POOL, "mode", "It must be a User pool.", "Set mode to User.")
    if pool.get("type", str) not in _SCALE_SETS:
        yield pool.problem(SPOT_POOL, "type", "It must be a scale set.", "Remove the field.")
    for field in (_SURGE, _UNAVAILABLE):
        if pool.get(field):
            yield pool.problem(SPOT_POOL, field, "Its rolls cannot be paced.", "Remove the field.")


def spot_price(pool: AksPool) -> Found:
    price = pool.get("spotMaxPrice")
    if isinstance(price, int | float) and price != -1 and (price <= 0 or round(price, 5) != price):
        detail = f"It must be above 0 with at most 5 decimals, not {price}."
        yield pool.problem(SPOT_PRICE, "spotMaxPrice", detail, "For the regular price, write -1.")


def bounds(pool: AksPool) -> Found:
    for field in ("minCount", "maxCount"):
        if pool.autoscaled and pool.get(field) is None:
            yield pool.problem(AUTOSCALING_BOUNDS, field, "Autoscaling needs both.", "Set it.")
        elif not pool.autoscaled and pool.get(field) is not None:
            fix = "Remove it, or set enableAutoScaling."
            yield pool.problem(AUTOSCALING_BOUNDS, field, "Autoscaling is off.", fix)


def autoscaling_range(pool: AksPool) -> Found:
    if (limits := pool.limits) is None:
        return
    low, high = limits
    if low > high:
        detail = f"The minimum, {low}, is above the maximum, {high}."
        yield pool.problem(AUTOSCALING_BOUNDS, "minCount", detail, "Correct one of them.")
    elif high == 0:
        yield pool.problem(NEVER_SCALES_UP, "maxCount", "The maximum is 0.", "Raise it.")
    elif (count := pool.stated_replicas) is not None and not low <= count <= high:
        yield OUT_OF_RANGE(
            f"{count} is not within {low} to {high}. A new pool starts at the nearer bound. "
            "The range alone does not resize a pool that runs.",
            "To resize it now, apply a fixed size first.",
            at=pool.machine_pool,
            field=REPLICAS,
        )


def room_for_pods(pool: AksPool) -> Found:
    pods, nodes = pool.get("maxPods", int), _fewest(pool)
    if pods and nodes and 10 <= pods * nodes < 30:
        detail = f"At its smallest it holds {pods * nodes}, and AKS asks for 30."
        yield pool.problem(FEW_PODS, "maxPods", detail, "Raise maxPods or the node count.")


def pace(pool: AksPool) -> Found:
    amounts = []
    for field in (_SURGE, _UNAVAILABLE):
        text = pool.get(field, str)
        amounts.append(amount(text, 1))
        if text and amounts[-1] is None:
            detail = f"It must be a whole number or a percentage, not {text!r}."
            yield pool.problem(INVALID_VALUE, field, detail, 'Write, for example, "1" or "33%".')
    if amounts[0] == 0 and (amounts[1] == 0 or not pool.get(_UNAVAILABLE)):
        detail = "With maxUnavailable at 0 too, which is its default, no node could be replaced."
        yield pool.problem(CONFLICT, _SURGE, detail, "Raise one of them.")


def drain_timeout(pool: AksPool) -> Found:
    field = "upgradeSettings.drainTimeoutInMinutes"
    if pool.get(field, int) in range(1, 5):
        detail = "The schema allows it, but Azure documents a minimum of 5 minutes."
        yield pool.problem(SHORT_DRAIN, field, detail, "Write 5 or more.")


def orchestrator_version(pool: AksPool) -> Found:
    version = pool.get("orchestratorVersion", str)
    if version and not pool.pinned_version and not re.match(r"\d+\.\d+", version):
        detail = f"Azure spells a version as 1.33 or 1.33.2, not {version!r}."
        yield pool.problem(INVALID_VALUE, "orchestratorVersion", detail, "Correct the value.")


def linux_only(pool: AksPool) -> Found:
    if pool.get("linuxOSConfig") and pool.windows:
        yield pool.problem(CONFLICT, "linuxOSConfig", "The pool runs Windows.", "Remove it.")


def swap(pool: AksPool) -> Found:
    field = "linuxOSConfig.swapFileSizeMB"
    if pool.get(field) and pool.get("kubeletConfig.failSwapOn") is not False:
        fix = "Set kubeletConfig.failSwapOn to false."
        yield pool.problem(CONFLICT, field, "The kubelet would refuse to start with swap.", fix)


def os_sku(pool: AksPool) -> Found:
    sku = pool.get("osSKU", str) or ""
    os_type = next((name for name, skus in _OS_SKUS.items() if sku.startswith(skus)), None)
    if os_type and pool.windows != (os_type == "Windows"):
        actual = pool.get("osType") or "Linux by default"
        detail = f"{sku} is a {os_type} image, and osType is {actual}."
        yield pool.problem(CONFLICT, "osSKU", detail, f"Set osType to {os_type}, or change osSKU.")


def public_addresses(pool: AksPool) -> Found:
    field = "nodePublicIPPrefixReference"
    if pool.get(field) and not pool.get("enableNodePublicIP"):
        detail, fix = "The nodes have no public addresses.", "Set enableNodePublicIP."
        yield pool.problem(CONFLICT, field, detail, fix)


def zones(pool: AksPool) -> Found:
    if pool.get("availabilityZones") and pool.get("type", str) not in _SCALE_SETS:
        fix = "Remove them, or set type to VirtualMachineScaleSets."
        yield pool.problem(CONFLICT, "availabilityZones", "Zones need a scale set.", fix)


def old_windows(pool: AksPool) -> Found:
    if pool.get("osSKU") == "Windows2019" and pool.version and not is_older(pool.version, "1.33"):
        yield pool.problem(
            OLD_WINDOWS, "osSKU", f"The pool runs {pool.version}.", "Use a later one."
        )


RULES = (
    *map(of_pool, (name, mode, system_settings, system_count, vm_size, spot_settings, spot_price)),
    *map(of_pool, (bounds, autoscaling_range, room_for_pods, pace, orchestrator_version)),
    *map(of_pool, (linux_only, os_sku, swap, public_addresses, zones, old_windows, drain_timeout)),
)
