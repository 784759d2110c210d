"""Checks of a pool against its Cluster, its control plane and its credential."""

from __future__ import annotations

from typing import Any

from nodeplan.azure.apis import AGENT_POOL, CLUSTER, CONTROL_PLANE, MANAGED_CLUSTER, SECRET
from nodeplan.azure.rules.adapters import Found, of_pool_in_scope
from nodeplan.azure.view import (
    CREDENTIAL,
    PAUSED,
    AksPool,
    aks_cluster,
    embedded_index,
    machine_pools,
    paused_by,
)
from nodeplan.kinds.cluster_api.control_planes import versions_met
from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import Key, Manifest, dig, path_text
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.versions import allowed_skew, is_older, version_numbers

MISSING_CLUSTER = warning("aks-missing-cluster", "The Cluster does not exist")
NOT_AKS = error("aks-wrong-control-plane", "The Cluster is not an AKS cluster of this sort")
OTHER_OWNER = warning("aks-other-owner", "The pool's owner is not its Cluster's ManagedCluster")
MISSING_CREDENTIAL = warning("aks-missing-credential", "The credential does not exist")
ABOVE_CONTROL_PLANE = error("aks-above-control-plane", "The pool is newer than its control plane")
VERSION_SKEW = error("aks-version-skew", "The pool is too far behind its control plane")
AUTO_UPGRADED = warning("aks-auto-upgraded", "AKS upgrades this pool by itself")
NO_WINDOWS_PROFILE = warning("aks-no-windows-profile", "The cluster may not take Windows pools")
PAUSED_POOL = error("aks-paused", "A paused pool cannot be changed")


def cluster(pool: AksPool, scope: Scope) -> Found:
    at, field = pool.machine_pool, "spec.clusterName"
    if (found := pool.cluster(scope.after)) is None:
        if pool.cluster_key and CLUSTER in scope.after.listed:
            detail = f"There is no {pool.cluster_key}, and until there is, nothing happens."
            fix = "Correct the name or the namespace, unless this program creates it."
            yield MISSING_CLUSTER(detail, fix, at=at, field=field)
    elif (kind := found.get("spec.controlPlaneRef.kind", str)) not in (None, CONTROL_PLANE[1]):
        detail = f"{found} has a {kind}, so the controller never acts on this pool."
        yield NOT_AKS(detail, f"Name a Cluster with an {CONTROL_PLANE[1]}.", at=at, field=field)


def credential(pool: AksPool, scope: Scope) -> Found:
    name = pool.annotation(CREDENTIAL)
    key = Key(*SECRET, pool.infra.key.namespace, name or "")
    if name and SECRET in scope.after.listed and scope.after.get(key) is None:
        fix = "Create it, or correct the name."
        field = path_text(pool.annotation_path(CREDENTIAL))
        yield MISSING_CREDENTIAL(f"There is no {key}.", fix, at=pool.infra, field=field)


def _managed_cluster(pool: AksPool, objects: Objects) -> Any:
    """The ManagedCluster that the pool's control plane embeds, if that is at hand."""
    plane = pool.control_plane(objects)
    index = embedded_index(plane, MANAGED_CLUSTER) if plane else None
    return plane.get(("spec", "resources", index)) if plane and index is not None else None


def owner(pool: AksPool, scope: Scope) -> Found:
    name = dig(_managed_cluster(pool, scope.after), "metadata.name", str)
    if name and pool.get("owner.name", str) not in (None, name):
        detail, fix = f"The control plane's ManagedCluster is {name}.", "Name that as the owner."
        yield pool.problem(OTHER_OWNER, "owner.name", detail, fix)


def auto_upgrade(pool: AksPool, scope: Scope) -> Found:
    managed = _managed_cluster(pool, scope.after)
    channel = dig(managed, "spec.autoUpgradeProfile.upgradeChannel", str)
    if channel not in (None, "none", "node-image") and pool.version:
        detail = f"The cluster follows the channel {channel}, and will overtake a pinned version."
        yield pool.version_problem(AUTO_UPGRADED, detail, "Leave the version out.")


def windows(pool: AksPool, scope: Scope) -> Found:
    managed = _managed_cluster(pool, scope.after)
    if managed and pool.windows and dig(managed, "spec.windowsProfile") is None:
        detail = "Its ManagedCluster declares no windowsProfile."
        fix = "Make sure that the cluster was created with one."
        yield pool.problem(NO_WINDOWS_PROFILE, "osType", detail, fix)


def _asked_before(pool: AksPool, live: Objects) -> bool:
    infra = live.get(pool.infra.key)
    companion = next(iter(machine_pools(pool.infra.key, live)), None)
    return infra is not None and AksPool(infra, companion).version == pool.version


def skew(pool: AksPool, scope: Scope) -> Found:
    if not ((plane := pool.control_plane(scope.after)) and pool.cluster_key):
        return
    theirs, coming = versions_met(pool.cluster_key, plane, scope)
    ours, limit = version_numbers(pool.version), version_numbers(coming)
    # A pool that already has its version must not block the rest of the stack.
    if not ours or not limit or _asked_before(pool, scope.before):
        return
    versions = f"It asks for {pool.version}, and {plane} has {theirs}."
    allowed = allowed_skew(coming)
    if is_older(theirs, pool.version):
        fix = f"Raise the control plane with it: declare a ClusterVersion at {pool.version}."
        if not is_older(coming, pool.version):
            fix = f"Wait until it has reached {coming}. With a ClusterVersion, the apply waits."
        yield pool.version_problem(ABOVE_CONTROL_PLANE, versions, fix)
    elif limit[1] - ours[1] > allowed:
        fix = f"Use {limit[0]}.{limit[1] - allowed} or later."
        yield pool.version_problem(VERSION_SKEW, versions, fix)
    elif is_older(pool.version, theirs) and _awaits_pools(plane, pool, scope.before):
        detail = f"{versions} AKS creates a cluster and its first pools at one version."
        yield pool.version_problem(VERSION_SKEW, detail, f"Use {theirs}.")


def _awaits_pools(plane: Manifest, pool: AksPool, live: Objects) -> bool:
    """Whether the controller has seen the control plane, and Azure has yet to create it."""
    if plane.get("status") is None or plane.get("status.version") or AGENT_POOL not in live.listed:
        return False
    clusters = (aks_cluster(each.key.namespace, each.body) for each in live.of(*AGENT_POOL))
    return pool.aks_cluster not in clusters


def _pausing(change: Change, live: Objects) -> Manifest | None:
    """What would hold this change back."""
    old, new = (AksPool.of(unit) if unit else None for unit in (change.before, change.after))
    if old is None or new is None or change.mode != "update":
        return paused_by(pool, live) if (pool := old or new) else None
    if all(each.steps[0] == "metadata" for each in change.differences):
        return None
    changed = ((each.key, each.steps) for each in change.differences)
    toggled = (new.infra.key, ("metadata", "annotations", PAUSED)) in changed
    return paused_by(new if toggled else old, live)


def paused(change: Change, scope: Scope) -> Found:
    unit = change.after or change.before
    if unit and change.mode != "none" and (holder := _pausing(change, scope.before)):
        detail = f"{holder} is paused, so changes do not reach Azure and deletions hang."
        yield PAUSED_POOL(detail, "Unpause it first.", flag="--exclude", at=unit.key)


RULES = tuple(map(of_pool_in_scope, (cluster, credential, owner, auto_upgrade, windows, skew)))
CHANGE_RULES = (paused,)
