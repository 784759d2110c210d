"""What AKS asks of an agent pool's settings, beyond their schema."""

from __future__ import annotations

import re

from nodeplan.azure.arguments import derive_name, find_name_limit
from nodeplan.azure.changes import parse_amount
from nodeplan.azure.view import REPLICAS, AksPool, Found
from nodeplan.kinds.machine_types import size_of_type
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import format_path
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import Scope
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


def check_name(pool: AksPool, scope: Scope) -> Found:
    name, limit = pool.azure_name, find_name_limit(windows=pool.is_windows)
    if name and not re.fullmatch(rf"[a-z][a-z0-9]{{0,{limit - 1}}}", name):
        part = ("metadata", "name") if pool.get("azureName") is None else ("spec", "azureName")
        yield INVALID_NAME(
            f"{name!r} must be a lowercase letter and then lowercase letters and "
            f"digits, at most {limit} in all{' on Windows' if pool.is_windows else ''}.",
            f"Set azureName, for example to {derive_name(name, limit)}.",
            at=pool.infra,
            field=format_path((*pool.root, *part)),
        )


def check_mode(pool: AksPool, scope: Scope) -> Found:
    if pool.get((), dict) and pool.get("mode") is None:
        detail = "nodeplan takes it for a User pool."
        yield pool.report(NO_MODE, "mode", detail, "Set mode to System or User.")


def check_system_settings(pool: AksPool, scope: Scope) -> Found:
    if not pool.is_system:
        return
    refused = {
        "osType": (pool.is_windows, "must run Linux"),
        "scaleSetPriority": (pool.is_spot, "cannot be Spot"),
        "powerState.code": (pool.is_stopped, "cannot be stopped"),
        _UNAVAILABLE: (parse_amount(pool.get(_UNAVAILABLE, str), 1), "must surge when it rolls"),
    }
    for field, (holds, rule) in refused.items():
        if holds:
            fix = "Remove the setting, or make it a User pool."
            yield pool.report(SYSTEM_POOL, field, f"A System pool {rule}.", fix)


def _count_fewest(pool: AksPool) -> int | None:
    return pool.get("minCount", int) if pool.is_autoscaled else pool.replicas


def check_system_count(pool: AksPool, scope: Scope) -> Found:
    if pool.is_system and (fewest := _count_fewest(pool)) in (0, 1):
        code, detail = (
            (WEAK_SYSTEM_POOL, "With one node, the cluster's own pods have nowhere to move.")
            if fewest
            else (SYSTEM_POOL, "A System pool must keep at least one node.")
        )
        fix = "Give it at least 2."
        if pool.is_autoscaled:
            yield pool.report(code, "minCount", detail, fix)
        else:
            yield code(detail, fix, at=pool.machine_pool, field=REPLICAS)


def check_vm_size(pool: AksPool, scope: Scope) -> Found:
    if not (size_name := pool.get("vmSize", str)):
        return
    if (size := size_of_type("azure", size_name)) is None:
        if not pool.states_size:
            detail = f"Plans show the capacity of {size_name} as unknown."
            fix = "Check the spelling, as in Standard_D8s_v5, or state node_size."
            yield pool.report(UNKNOWN_SIZE, "vmSize", detail, fix)
    elif pool.is_system and (size["vcpus"] < 4 or size_name.lower().startswith("standard_b")):
        detail = "AKS advises 4 vCPUs and 4 GB for a System pool, and no B-series size."
        yield pool.report(WEAK_SYSTEM_POOL, "vmSize", detail, "Choose a larger size.")
    elif size["vcpus"] < 2:
        detail = "AKS asks for 2 vCPUs and 2 GB on each node."
        yield pool.report(SMALL_NODES, "vmSize", detail, "Choose a larger size.")


def check_spot_settings(pool: AksPool, scope: Scope) -> Found:
    if not pool.is_spot:
        for field, default in (("spotMaxPrice", -1), ("scaleSetEvictionPolicy", "Delete")):
            if (value := pool.get(field)) is not None:
                code = SPOT_DEFAULT if value == default else NEEDS_SPOT
                fix = "Remove it, or set scaleSetPriority to Spot."
                yield pool.report(code, field, "The pool's priority is Regular.", fix)
        return
    if pool.get("mode") == "Gateway":
        yield pool.report(SPOT_POOL, "mode", "It must be a User pool.", "Set mode to User.")
    if pool.get("type", str) not in _SCALE_SETS:
        yield pool.report(SPOT_POOL, "type", "It must be a scale set.", "Remove the field.")
    for field in (_SURGE, _UNAVAILABLE):
        if pool.get(field):
            yield pool.report(SPOT_POOL, field, "Its rolls cannot be paced.", "Remove the field.")


def check_spot_price(pool: AksPool, scope: Scope) -> Found:
    price = pool.get("spotMaxPrice")
    if isinstance(price, int | float) and price != -1 and (price <= 0 or round(price, 5) != price):
        detail = f"It must be above 0 with at most 5 decimals, not {price}."
        yield pool.report(SPOT_PRICE, "spotMaxPrice", detail, "For the regular price, write -1.")


def check_bounds(pool: AksPool, scope: Scope) -> Found:
    for field in ("minCount", "maxCount"):
        if pool.is_autoscaled and pool.get(field) is None:
            yield pool.report(AUTOSCALING_BOUNDS, field, "Autoscaling needs both.", "Set it.")
        elif not pool.is_autoscaled and pool.get(field) is not None:
            fix = "Remove it, or set enableAutoScaling."
            yield pool.report(AUTOSCALING_BOUNDS, field, "Autoscaling is off.", fix)


def check_range(pool: AksPool, scope: Scope) -> Found:
    if (limits := pool.limits) is None:
        return
    low, high = limits
    if low > high:
        detail = f"The minimum, {low}, is above the maximum, {high}."
        yield pool.report(AUTOSCALING_BOUNDS, "minCount", detail, "Correct one of them.")
    elif high == 0:
        yield pool.report(NEVER_SCALES_UP, "maxCount", "The maximum is 0.", "Raise it.")
    elif (count := pool.stated_replicas) is not None and not low <= count <= high:
        yield OUT_OF_RANGE(
            f"{count} is not within {low} to {high}. A new pool starts at the nearer bound. "
            "The range alone does not resize a pool that runs.",
            "To resize it now, apply a fixed size first.",
            at=pool.machine_pool,
            field=REPLICAS,
        )


def check_pods(pool: AksPool, scope: Scope) -> Found:
    pods, nodes = pool.get("maxPods", int), _count_fewest(pool)
    if pods and nodes and 10 <= pods * nodes < 30:
        detail = f"At its smallest it holds {pods * nodes}, and AKS asks for 30."
        yield pool.report(FEW_PODS, "maxPods", detail, "Raise maxPods or the node count.")


def check_pace(pool: AksPool, scope: Scope) -> Found:
    amounts = []
    for field in (_SURGE, _UNAVAILABLE):
        text = pool.get(field, str)
        amounts.append(parse_amount(text, 1))
        if text and amounts[-1] is None:
            detail = f"It must be a whole number or a percentage, not {text!r}."
            yield pool.report(INVALID_VALUE, field, detail, 'Write, for example, "1" or "33%".')
    if amounts[0] == 0 and (amounts[1] == 0 or not pool.get(_UNAVAILABLE)):
        detail = "With maxUnavailable at 0 too, which is its default, no node could be replaced."
        yield pool.report(CONFLICT, _SURGE, detail, "Raise one of them.")


def check_drain_timeout(pool: AksPool, scope: Scope) -> Found:
    field = "upgradeSettings.drainTimeoutInMinutes"
    if pool.get(field, int) in range(1, 5):
        detail = "The schema allows it, but Azure documents a minimum of 5 minutes."
        yield pool.report(SHORT_DRAIN, field, detail, "Write 5 or more.")


def check_version(pool: AksPool, scope: Scope) -> Found:
    version = pool.get("orchestratorVersion", str)
    if version and not pool.pinned_version and not re.match(r"\d+\.\d+", version):
        detail = f"Azure spells a version as 1.33 or 1.33.2, not {version!r}."
        yield pool.report(INVALID_VALUE, "orchestratorVersion", detail, "Correct the value.")


def check_linux_only(pool: AksPool, scope: Scope) -> Found:
    if pool.get("linuxOSConfig") and pool.is_windows:
        yield pool.report(CONFLICT, "linuxOSConfig", "The pool runs Windows.", "Remove it.")


def check_swap(pool: AksPool, scope: Scope) -> Found:
    field = "linuxOSConfig.swapFileSizeMB"
    if pool.get(field) and pool.get("kubeletConfig.failSwapOn") is not False:
        fix = "Set kubeletConfig.failSwapOn to false."
        yield pool.report(CONFLICT, field, "The kubelet would refuse to start with swap.", fix)


def check_os_sku(pool: AksPool, scope: Scope) -> Found:
    sku = pool.get("osSKU", str) or ""
    os_type = next((name for name, skus in _OS_SKUS.items() if sku.startswith(skus)), None)
    if os_type and pool.is_windows != (os_type == "Windows"):
        actual = pool.get("osType") or "Linux by default"
        detail = f"{sku} is a {os_type} image, and osType is {actual}."
        yield pool.report(CONFLICT, "osSKU", detail, f"Set osType to {os_type}, or change osSKU.")


def check_public_addresses(pool: AksPool, scope: Scope) -> Found:
    field = "nodePublicIPPrefixReference"
    if pool.get(field) and not pool.get("enableNodePublicIP"):
        detail, fix = "The nodes have no public addresses.", "Set enableNodePublicIP."
        yield pool.report(CONFLICT, field, detail, fix)


def check_zones(pool: AksPool, scope: Scope) -> Found:
    if pool.get("availabilityZones") and pool.get("type", str) not in _SCALE_SETS:
        fix = "Remove them, or set type to VirtualMachineScaleSets."
        yield pool.report(CONFLICT, "availabilityZones", "Zones need a scale set.", fix)


def check_old_windows(pool: AksPool, scope: Scope) -> Found:
    if pool.get("osSKU") == "Windows2019" and pool.version and not is_older(pool.version, "1.33"):
        detail = f"The pool runs {pool.version}."
        yield pool.report(OLD_WINDOWS, "osSKU", detail, "Use a later one.")


CHECKS = (
    *(check_name, check_mode, check_system_settings, check_system_count, check_vm_size),
    *(check_spot_settings, check_spot_price, check_bounds, check_range, check_pods),
    *(check_pace, check_version, check_linux_only, check_os_sku, check_swap),
    *(check_public_addresses, check_zones, check_old_windows, check_drain_timeout),
)
