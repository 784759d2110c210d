"""Checks of an Ephemeral OS disk, which lives on the VM's own host."""

from __future__ import annotations

import re

from nodeplan.azure.rules.settings import CONFLICT
from nodeplan.azure.view import AksPool, Found
from nodeplan.kinds.machine_types import find_local_disk_gib
from nodeplan.model.diagnostics import warning
from nodeplan.model.objects import Scope

NO_ROOM = warning("aks-ephemeral-no-room", "The VM size may have no room for an Ephemeral disk")

# Before v5, the disk may lie in the VM's cache, which the table of sizes lacks.
_WITHOUT_CACHE = re.compile(r"_v([5-9]|\d\d)$")
_CACHE_GIB_PER_VCPU = {r"[de](\d+)(?:s_v3|as_v4|ds_v4)": 25, r"f(\d+)s_v2": 16}
_DS_V2_CACHE_GIB = {1: 43, 2: 86, 3: 172, 4: 344, 5: 688, 11: 72, 12: 144, 13: 288, 14: 576}


def _is_ephemeral(pool: AksPool) -> bool:
    return bool(pool.get("osDiskType") == "Ephemeral")


def check_deallocation(pool: AksPool, scope: Scope) -> Found:
    for field in ("scaleDownMode", "scaleSetEvictionPolicy"):
        if pool.get(field) == "Deallocate" and _is_ephemeral(pool):
            detail = "A VM with an Ephemeral disk cannot be deallocated."
            yield pool.report(CONFLICT, field, detail, "Use Delete, or Managed disks.")


def _measure_cache(vm_size: str) -> int | None:
    name = vm_size.lower().removeprefix("standard_")
    if found := re.fullmatch(r"ds(\d+)_v2", name):
        return _DS_V2_CACHE_GIB.get(int(found[1]))
    for series, each in _CACHE_GIB_PER_VCPU.items():
        if found := re.fullmatch(series, name):
            return each * int(found[1])
    return 0 if _WITHOUT_CACHE.search(name) else None


def check_room(pool: AksPool, scope: Scope) -> Found:
    vm_size = pool.get("vmSize", str) if _is_ephemeral(pool) else None
    if not vm_size or (local := find_local_disk_gib(vm_size)) is None:
        return
    if local == 0:
        detail = f"{vm_size} has no local storage, which an Ephemeral disk needs."
        fix = "Use Managed disks, or a size with a d in its name, such as Standard_D4ds_v5."
        yield pool.report(NO_ROOM, "osDiskType", detail, fix)
    elif (cache := _measure_cache(vm_size)) is not None:
        wanted, most = pool.get("osDiskSizeGB", int) or 0, max(local, cache)
        if wanted > most:
            detail = f"The Ephemeral disk is {wanted} GiB, and {vm_size} holds at most {most}."
            fix = "Use a smaller disk, a larger size, or Managed disks."
            yield pool.report(NO_ROOM, "osDiskSizeGB", detail, fix)


CHECKS = (check_deallocation, check_room)
