"""A Cluster's pools of workers, and the order in which a topology upgrades those that it makes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from nodeplan.kinds import registry
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import DEPLOYMENT, REPLICAS
from nodeplan.kinds.deployments.machines import describe_progress
from nodeplan.kinds.deployments.updates import differs
from nodeplan.kinds.facts import Links
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import MachineSpec, Rollout, Scaling
from nodeplan.kinds.pools import Pool, list_machines
from nodeplan.kinds.protocol import READY, Change, Difference, Readiness, Unit
from nodeplan.kinds.views import Followers
from nodeplan.model.manifest import Manifest, Steps, dig, format_path, or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, replace
from nodeplan.model.versions import has_reached, parse_version

PREFIX = f"topology.{capi.GROUP}"
VERSION = ("spec", "topology", "version")
MACHINE_POOL = "MachinePool"
LISTS = {DEPLOYMENT: "machineDeployments", MACHINE_POOL: "machinePools"}

_NAME_LABELS = {DEPLOYMENT: f"{PREFIX}/deployment-name", MACHINE_POOL: f"{PREFIX}/pool-name"}
_DEFER, _HOLD = f"{PREFIX}/defer-upgrade", f"{PREFIX}/hold-upgrade-sequence"


class MachinePoolKind(Pool):
    """A MachinePool of a provider that no family knows, so that its pace is unknown."""

    name = MACHINE_POOL
    fields = Fields(judged=(format_path(capi.VERSION),))

    def declared_count(self, unit: Unit) -> int | None:
        return unit.primary.get(REPLICAS, int)

    def scaling(self, unit: Unit) -> Scaling:
        return Scaling(field=(unit.key, REPLICAS))

    def links(self, unit: Unit) -> Links:
        return Links(cluster=lambda: unit.primary.get("spec.clusterName", str))

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        return MachineSpec(version=or_unknown(unit.primary.get, capi.VERSION))

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        return Rollout() if differs(change, capi.VERSION) else None

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        wanted, pool = self.declared_count(unit), unit.primary
        ready, updated = (pool.get(f"status.{n}Replicas", int) for n in ("ready", "upToDate"))
        is_seen = pool.get("status.observedGeneration") == pool.get("metadata.generation")
        if is_seen and (ready or 0) == wanted and updated in (wanted, None):
            return READY
        total = pool.get("status.replicas", int) or ready or 0
        return Readiness("waiting", describe_progress(total, updated, ready or 0, wanted or 0))


def list_pools(cluster: Manifest, live: Objects) -> Iterator[tuple[Manifest, Unit]]:
    """Each MachineDeployment and MachinePool of a Cluster, whoever made it, with its unit."""
    for kind in LISTS:
        for pool in live.index(capi.GROUP, kind, _list_clusters).get(cluster.key, ()):
            owner = registry.find_kind(pool.key)
            key = owner.primary_of(pool) if owner and kind == MACHINE_POOL else None
            if owner and kind == DEPLOYMENT:
                yield pool, Unit(owner, (pool,))
            elif owner and key and (primary := live.get(key)):
                yield pool, Unit(owner, (primary, pool))
            else:
                yield pool, Unit(MachinePoolKind(), (pool,))


def _list_clusters(pool: Manifest) -> list[Hashable]:
    return [capi.read_cluster_key(pool)]


def find_oldest_version(pool: Manifest, unit: Unit, live: Objects) -> str | None:
    """Finds the oldest of the version that a pool asks for, and those that its machines run."""
    versions = [each.spec.version for each in list_machines(unit, live) if each.count != 0]
    known = filter(parse_version, [pool.get(capi.VERSION, str), *versions])
    return min(known, key=parse_version, default=None)


class Worker(Struct, frozen=True):
    """One entry of `spec.topology.workers`."""

    kind: str
    entry: Any
    is_deferred: bool
    """An annotation keeps it at its version."""
    path: Steps

    @property
    def name(self) -> str:
        return dig(self.entry, "name", str) or ""


def list_workers(cluster: Manifest) -> Iterator[Worker]:
    for kind, name in LISTS.items():
        path, is_held = ("spec", "topology", "workers", name), False
        for index, entry in enumerate(cluster.get(path, list) or ()):
            notes = dig(entry, "metadata.annotations", dict) or {}
            is_held = is_held or _HOLD in notes
            yield Worker(kind, entry, is_held or _DEFER in notes, (*path, index))


def list_generated(cluster: Manifest, live: Objects) -> Iterator[tuple[Worker, Manifest, Unit]]:
    """The live pools of a topology, in the order of its lists."""
    made = {
        (pool.key.kind, pool.labels.get(_NAME_LABELS[pool.key.kind])): (pool, unit)
        for pool, unit in list_pools(cluster, live)
    }
    for worker in list_workers(cluster):
        if found := made.get((worker.kind, worker.name)):
            yield worker, *found


def read_concurrency(cluster: Manifest) -> int:
    """How many MachineDeployments upgrade at once, and how many MachinePools beside them."""
    text = cluster.annotation(f"{PREFIX}/upgrade-concurrency") or ""
    return max(int(text), 1) if text.isdecimal() else 1


def plan_upgrades(cluster: Manifest, version: Any, live: Objects) -> Sequence[Followers]:
    changes: dict[str, list[Change]] = {}
    for worker, pool, unit in list_generated(cluster, live):
        if not worker.is_deferred:
            raised = Difference(pool.key, capi.VERSION, pool.get(capi.VERSION), version)
            after = unit.with_object(pool.set(capi.VERSION, version))
            change = Change(
                mode="update", before=unit, after=after, differences=[raised], live=live
            )
            changes.setdefault(worker.kind, []).append(change)
    return [Followers(each, read_concurrency(cluster)) for each in changes.values()]


def judge_readiness(cluster: Manifest, live: Objects) -> Readiness:
    """Whether the generated pools have all taken the topology's version, but for deferred ones."""
    version = cluster.get(VERSION, str)
    for worker, pool, unit in list_generated(cluster, live):
        if worker.is_deferred:
            continue
        if not has_reached(pool.get(capi.VERSION, str), version):
            return Readiness("waiting", f"{worker.name} awaits its turn{quote_controller(cluster)}")
        if (seen := unit.kind.readiness(unit, live, rotating=False)).state != "ready":
            return replace(seen, message=f"{worker.name}: {seen.message}")
    return READY


def quote_controller(cluster: Manifest) -> str:
    """What the topology's controller says that it is waiting for, to end a sentence with."""
    conditions = cluster.get("status.conditions", list) or ()
    found = (dig(c, "message", str) for c in conditions if dig(c, "type") == "TopologyReconciled")
    return "".join(f"; {' '.join(message.split())}" for message in found if message)
