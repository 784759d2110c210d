"""A pool that runs in Azure under the name of a new one, which the operator would take over."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.azure.apis import AGENT_POOL, MANAGED_CLUSTER
from nodeplan.azure.view import AksPool, find_embedders, find_machine_pools, identify_cluster
from nodeplan.model.manifest import Key, Manifest, dig
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct


class RunningPool(Struct, frozen=True):
    """An agent pool that runs in Azure."""

    agent_pool: Manifest
    is_listed_only: bool
    """It has no object, and `agent_pool` is made from its ManagedCluster's status.

    That is as old as the operator's last look at Azure, so the pool may have gone since.
    """

    @property
    def count(self) -> int | None:
        reported = self.agent_pool.get("status.count", int)
        return self.agent_pool.get("spec.count", int) if reported is None else reported


def find_running_pool(pool: AksPool, live: Objects) -> RunningPool | None:
    """The agent pool that already runs under this pool's name, unless it is the pool's own."""
    key = pool.agent_pool_key
    infra = live.get(pool.infra.key) if find_machine_pools(pool.infra.key, live) else None
    if infra and AksPool(infra).cloud_name == pool.cloud_name:
        return None
    if any(each.key != pool.infra.key for each in find_embedders(key, live)):
        return None
    if (found := live.get(key)) and not (infra and find_embedders(key, live)):
        return None if found.get("metadata.deletionTimestamp") else RunningPool(found, False)
    cluster = live.get(Key(*MANAGED_CLUSTER, key.namespace, pool.get("owner.name", str) or ""))
    for profile in (cluster and cluster.get("status.agentPoolProfiles", list)) or ():
        if dig(profile, "name") == pool.azure_name:
            head = (pool.embedded["apiVersion"], key.kind, key.namespace, key.name)
            return RunningPool(Manifest.new(*head, spec=profile, status=profile), True)
    return None


def mirror_running(pool: AksPool, running: RunningPool, live: Objects) -> tuple[AksPool, Objects]:
    """The new pool with the running one's values, and a cluster that reports those.

    A field that the new pool leaves out is not sent, and so is no change.
    """
    theirs, ours = running.agent_pool.get("spec", dict) or {}, pool.get((), dict) or {}
    spec = {name: theirs[name] for name in (*ours, "powerState") if name in theirs}
    spec |= {name: ours[name] for name in ("owner", "azureName") if name in ours}
    infra = pool.infra.set(pool.locate(()), spec).set("status", {"replicas": running.count})
    return AksPool(infra), live.changed([running.agent_pool], [])


def find_standalone_pools(pool: AksPool, live: Objects) -> Iterator[Manifest]:
    """The live agent pools of the same AKS cluster that no infra object embeds."""
    for each in live.derive(_list_unembedded):
        if identify_cluster(each.key.namespace, each.body) == pool.aks_cluster:
            yield each


def _list_unembedded(live: Objects) -> list[Manifest]:
    return [
        each
        for each in live.of(*AGENT_POOL)
        if not find_embedders(each.key, live) and each.get("metadata.deletionTimestamp") is None
    ]
