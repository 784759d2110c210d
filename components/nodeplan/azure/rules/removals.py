"""What follows when a pool is deleted, recreated, or made beside one that exists."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from nodeplan.azure import changes
from nodeplan.azure.apis import INFRA
from nodeplan.azure.machines import count_live_nodes
from nodeplan.azure.outcomes import is_kept, recast_takeover
from nodeplan.azure.takeover import find_running_pool, find_standalone_pools, mirror_running
from nodeplan.azure.view import (
    DETACH,
    POLICY,
    AksPool,
    Found,
    find_embedders,
    list_embedded_keys,
    list_sides,
    read_azure_name,
)
from nodeplan.kinds.nodes import warn_of_evictions
from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import Manifest, format_path, or_unknown
from nodeplan.model.objects import Objects, Scope

LAST_SYSTEM_POOL = error("aks-last-system-pool", "A cluster must keep a System pool")
GOES_WITH_CLUSTER = warning("aks-goes-with-cluster", "The last System pool goes with its cluster")
NOT_DRAINED = warning("aks-not-drained", "AKS may not drain a pool that it deletes")
LEFT_IN_AZURE = warning("aks-left-in-azure", "The nodes stay in Azure, and are still billed")
NOT_YET_KEPT = warning("aks-not-yet-kept", "keep_cloud_resource comes too late for this change")
CANNOT_TAKE_OVER = error("aks-cannot-take-over", "The running pool can never match the new objects")
NAME_TAKEN = error("aks-name-taken", "Another agent pool object has this name in AKS")
TAKES_OVER = warning("aks-may-take-over", "The new pool may take over one that runs in Azure")
SHARED_RESOURCE = error("aks-shared-resource", "A live pool already embeds this object")


def _list_clusters(infra: Manifest) -> list[Hashable]:
    return [AksPool(infra).aks_cluster]


def _find_siblings(pool: AksPool, objects: Objects) -> Iterator[AksPool]:
    for infra in objects.index(*INFRA.group_kind, _list_clusters).get(pool.aks_cluster, ()):
        if infra.key != pool.infra.key and infra.get("metadata.deletionTimestamp") is None:
            yield AksPool(infra)


def _has_other_system_pool(pool: AksPool, scope: Scope, *, throughout: bool) -> bool:
    """Whether there is another; with `throughout`, one that runs now and is not recreated."""
    live = scope.before

    def serves(other: AksPool) -> bool:
        if not (other.is_system and throughout):
            return other.is_system
        old = other.find_live(live)
        if old is None or not old.is_system or count_live_nodes(old, live) == 0:
            return False
        return changes.survives(old, other, live)

    if any(or_unknown(serves, other) for other in _find_siblings(pool, scope.after)):
        return True
    return any(each.get("spec.mode") == "System" for each in find_standalone_pools(pool, live))


def check_system_pool(change: Change, scope: Scope) -> Found:
    old, new = list_sides(change)
    if old is None or change.mode in ("none", "rotate"):
        return
    stays = change.mode == "update" and new and new.is_system
    detached = change.mode != "update" and is_kept(old, scope.before)
    if not old.is_system or stays or detached or count_live_nodes(old, scope.before) == 0:
        return
    # Deletions come last, when every new pool is ready.
    if _has_other_system_pool(old, scope, throughout=change.mode != "delete"):
        return
    detail = "nodeplan sees no other System pool in the cluster, and AKS refuses to lose the last."
    if change.mode == "replace":
        fix = "Set rotate=True, or apply a second System pool first."
        yield LAST_SYSTEM_POOL(detail, fix, at=old.infra)
    elif change.mode == "update":
        yield old.report(LAST_SYSTEM_POOL, "mode", detail, "Apply another System pool first.")
    elif any(_find_siblings(old, scope.declared)):
        yield LAST_SYSTEM_POOL(detail, "Declare another System pool.", at=old.infra)
    else:
        fix = "Delete the Cluster too, or this deletion will not finish."
        yield GOES_WITH_CLUSTER(detail, fix, at=old.infra)


def check_ending(change: Change, scope: Scope) -> Found:
    old, new = list_sides(change)
    if old is None or change.mode not in ("replace", "delete"):
        return
    if not is_kept(old, scope.before):
        if count_live_nodes(old, scope.before) != 0:
            detail = (
                "Its pods may be killed with its nodes, or a PodDisruptionBudget may block the "
                "deletion: Azure's documentation says both."
            )
            first = "Set rotate=True" if new else "Scale a User pool to 0 first"
            yield NOT_DRAINED(detail, f"{first}, or drain the nodes yourself.", at=old.infra)
        if new and new.annotation(POLICY) == DETACH:
            detail = "Only the live agent pool's policy counts, so this apply deletes the nodes."
            yield NOT_YET_KEPT(detail, "Apply keep_cloud_resource=True alone first.", at=new.infra)
    elif new is None or new.cloud_name != old.cloud_name:
        detail = f"Nothing will manage the pool {old.azure_name}."
        yield LEFT_IN_AZURE(detail, "Delete it in Azure once it is not needed.", at=old.infra)
    else:
        detail = f"{old.azure_name} stays in Azure, where this field cannot change."
        fix = "Use rotate=True or another name, or apply without keep_cloud_resource first."
        for field in changes.find_immutable_changes(old, new, scope.before):
            yield new.report(CANNOT_TAKE_OVER, field, detail, fix)


def check_namesakes(change: Change, scope: Scope) -> Found:
    if change.mode in ("none", "update") or change.after is None:
        return
    new = AksPool.of(change.after)
    for other in find_standalone_pools(new, scope.before):
        if other.key != new.agent_pool_key and read_azure_name(other.body) == new.azure_name:
            detail = f"{other} is also {new.azure_name}, so deleting either deletes the nodes."
            fix = f"Choose another azureName, or name the embedded object {other.key.name}."
            yield new.report(NAME_TAKEN, "azureName", detail, fix)


def check_takeover(change: Change, scope: Scope) -> Found:
    """Reports a new pool over a running one, unless it is a plain creation that can match it."""
    if change.mode in ("none", "update") or change.after is None:
        return
    new = AksPool.of(change.after)
    if (running := find_running_pool(new, scope.before)) is None:
        return
    code, detail = CANNOT_TAKE_OVER, f"{new.azure_name} runs in Azure"
    if running.is_listed_only:
        # An error would hold up a recreation, or a rotation that is taken back, for an hour.
        code, detail = TAKES_OVER, f"Unless it went in the last hour or so, {detail}"
    if change.mode != "create":
        detail += ", and would get the new pool's size and settings."
        yield new.report(code, "azureName", detail, "Delete it first, or choose another name.")
        return
    if update := recast_takeover(change, scope):
        yield from warn_of_evictions(*update)
    old, live = mirror_running(new, running, scope.before)
    for field in changes.find_immutable_changes(old, new, live):
        fix = "Declare the value that it has, or choose another name."
        yield new.report(code, field, f"{detail}, where this field cannot change.", fix)


def check_sharing(change: Change, scope: Scope) -> Found:
    if change.mode == "none" or change.after is None:
        return
    infra = change.after.primary
    for index, key in enumerate(list_embedded_keys(infra)):
        holders = [each.key for each in find_embedders(key, scope.before)]
        if holders and infra.key not in holders:
            yield SHARED_RESOURCE(
                f"{holders[0]} holds {key}, and deletes it in Azure when it goes.",
                "Rename the object, or declare it outside the pool.",
                at=infra,
                field=format_path(("spec", "resources", index, "metadata", "name")),
            )


RULES = (check_system_pool, check_ending, check_namesakes, check_takeover, check_sharing)
