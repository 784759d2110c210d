"""The nodes that an AKS pool has or asks for. Azure lists none, so they come in groups."""

from __future__ import annotations

from collections import Counter

from nodeplan.azure.apis import AGENT_POOL
from nodeplan.azure.changes import awaits_upgrade
from nodeplan.azure.view import AksPool, find_paused, has_failed
from nodeplan.kinds.machine_types import size_of_type
from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.model.capacity import MachineType
from nodeplan.model.manifest import dig, or_unknown
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace


def describe_new_node(pool: AksPool, objects: Objects) -> MachineSpec:
    """A node as the pool would make it now. Its size is unknown if the pool has several."""
    profile = or_unknown(lambda: pool.profile)
    if profile is None:
        return _describe_node(pool, or_unknown(pool.find_vm_size, objects), objects)
    return _describe_node(pool, next(iter(profile)) if len(profile) == 1 else None, objects)


def _describe_node(pool: AksPool, vm_size: str | None, objects: Objects) -> MachineSpec:
    version = or_unknown(lambda: pool.version or pool.read_version(objects))
    return MachineSpec(
        size=size_of_type("azure", vm_size) if vm_size else None,
        type=or_unknown(_describe_type, pool, vm_size, objects) if vm_size else None,
        version=version and f"v{version}",  # Azure leaves out the "v" that a declaration has.
        image=or_unknown(lambda: pool.read_status(objects, "nodeImageVersion", str)),
    )


def _describe_type(pool: AksPool, vm_size: str, objects: Objects) -> MachineType:
    region = dig(pool.find_managed_cluster(objects), "spec.location", str)
    return MachineType(vm_size, region, pool.is_spot)


def group_nodes(pool: AksPool, sizes: Counter[str], objects: Objects) -> list[Machines]:
    """A group of nodes for each VM size."""
    return [
        Machines(spec=_describe_node(pool, size, objects), count=count, group=size)
        for size, count in sizes.items()
    ]


def list_nodes(pool: AksPool, live: Objects) -> list[Machines]:
    """A live pool's nodes. Halfway through an upgrade, Azure reports the old version for all."""
    count, sizes = count_live_nodes(pool, live), count_running_sizes(pool, live)
    if sizes:
        found = group_nodes(pool, sizes, live)
    else:
        count = pool.count if count is None else count
        found = [Machines(spec=describe_new_node(pool, live), count=count, group=pool.azure_name)]
    agent_pool, running = live.get(pool.agent_pool_key), pool.read_version(live)
    if agent_pool is None or running is None:
        return found
    outdated = awaits_upgrade(pool, live)
    replacing = outdated and not has_failed(agent_pool) and not find_paused(pool, live)
    return [
        replace(
            each,
            spec=replace(each.spec, version=f"v{running}"),
            outdated=outdated,
            replacing=replacing,
            phase=pool.read_status(live, "provisioningState", str),
        )
        for each in found
    ]


def count_running_sizes(pool: AksPool, live: Objects) -> Counter[str] | None:
    """The nodes of each size in a pool of type VirtualMachines; None if that is not known."""
    reported = pool.read_status(live, "virtualMachineNodesStatus", list)
    sizes = pool.count_by_size(reported) if reported else pool.profile
    return sizes if sizes and count_live_nodes(pool, live) in (None, sizes.total()) else None


def count_live_nodes(pool: AksPool, live: Objects) -> int | None:
    """The nodes that run, by the freshest report there is."""
    infra = live.get(pool.infra.key) or pool.infra
    if pool.is_stopped and pool.read_status(live, "powerState.code", str) != "Running":
        return 0
    for count in (pool.read_status(live, "count", int), infra.get("status.replicas", int)):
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
