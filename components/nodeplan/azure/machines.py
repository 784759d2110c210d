"""The nodes that an AKS pool has or asks for. Azure lists none, so they come in groups."""

from __future__ import annotations

from collections import Counter

from nodeplan.azure.apis import AGENT_POOL
from nodeplan.azure.changes import awaits_upgrade
from nodeplan.azure.view import AksPool, has_failed, paused_by
from nodeplan.kinds.machine_types import size_of_type
from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.model.capacity import MachineType
from nodeplan.model.manifest import or_unknown
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace


def new_machine(pool: AksPool, objects: Objects) -> MachineSpec:
    """A node as the pool would make it now. Its size is unknown if the pool has several."""
    profile = or_unknown(lambda: pool.profile)
    if profile is None:
        return _spec(pool, or_unknown(pool.vm_size, objects), objects)
    return _spec(pool, next(iter(profile)) if len(profile) == 1 else None, objects)


def _spec(pool: AksPool, vm_size: str | None, objects: Objects) -> MachineSpec:
    version = or_unknown(lambda: pool.version or pool.running_version(objects))
    priced = vm_size and or_unknown(lambda: MachineType(vm_size, pool.location(objects), pool.spot))
    return MachineSpec(
        size=size_of_type("azure", vm_size) if vm_size else None,
        type=priced or None,
        version=version and f"v{version}",  # Azure leaves out the "v" that a declaration has.
        image=or_unknown(lambda: pool.reported(objects, "nodeImageVersion", str)),
    )


def groups(pool: AksPool, sizes: Counter[str], objects: Objects) -> list[Machines]:
    """A group of nodes for each VM size."""
    return [
        Machines(spec=_spec(pool, size, objects), count=count, group=size)
        for size, count in sizes.items()
    ]


def machines(pool: AksPool, live: Objects) -> list[Machines]:
    """A live pool's nodes. Halfway through an upgrade, Azure reports the old version for all."""
    count, sizes = live_count(pool, live), running_sizes(pool, live)
    found = groups(pool, sizes, live) if sizes else []
    if not found:
        count = pool.count if count is None else count
        found = [Machines(spec=new_machine(pool, live), count=count, group=pool.azure_name)]
    agent_pool, running = live.get(pool.agent_pool_key), pool.running_version(live)
    if agent_pool is None or running is None:
        return found
    outdated = awaits_upgrade(pool, live)
    replacing = outdated and not has_failed(agent_pool) and not paused_by(pool, live)
    return [
        replace(
            each,
            spec=replace(each.spec, version=f"v{running}"),
            outdated=outdated,
            replacing=replacing,
            phase=pool.reported(live, "provisioningState", str),
        )
        for each in found
    ]


def running_sizes(pool: AksPool, live: Objects) -> Counter[str] | None:
    """The nodes of each size in a pool of type VirtualMachines; None if that is not known."""
    reported = pool.reported(live, "virtualMachineNodesStatus", list)
    sizes = pool.by_size(reported) if reported else pool.profile
    return sizes if sizes and live_count(pool, live) in (None, sizes.total()) else None


def live_count(pool: AksPool, live: Objects) -> int | None:
    """The nodes that run, by the freshest report there is."""
    infra = live.get(pool.infra.key) or pool.infra
    if pool.stopped and pool.reported(live, "powerState.code", str) != "Running":
        return 0
    for count in (pool.reported(live, "count", int), infra.get("status.replicas", int)):
        if count is not None:
            return count
    if nodes := infra.get("spec.providerIDList", list):
        return len(nodes)
    if agent_pool := live.get(pool.agent_pool_key):
        came_up = agent_pool.get("status.id") is not None
        return 0 if not came_up and has_failed(agent_pool) else None
    # The controller leaves a count of zero out of the status.
    ready = infra.get("status.ready", bool)
    return 0 if ready or (ready is False and AGENT_POOL in live.listed) else None
