"""Checks of a pool against its Cluster, its control plane and its credential."""

from __future__ import annotations

from nodeplan.azure.apis import AGENT_POOL, CLUSTER, CONTROL_PLANE, SECRET
from nodeplan.azure.view import (
    CREDENTIAL,
    PAUSED,
    AksPool,
    Found,
    find_paused,
    identify_cluster,
    list_sides,
)
from nodeplan.kinds.cluster_api.objects import predict_versions
from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import Key, Manifest, dig, format_path
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.versions import count_minors_between, find_allowed_skew, is_older, parse_version

MISSING_CLUSTER = warning("aks-missing-cluster", "The Cluster does not exist")
NOT_AKS = error("aks-wrong-control-plane", "The Cluster is not an AKS cluster of this sort")
OTHER_OWNER = warning("aks-other-owner", "The pool's owner is not its Cluster's ManagedCluster")
MISSING_CREDENTIAL = warning("aks-missing-credential", "The credential does not exist")
ABOVE_CONTROL_PLANE = error("aks-above-control-plane", "The pool is newer than its control plane")
VERSION_SKEW = error("aks-version-skew", "The pool is too far behind its control plane")
AUTO_UPGRADED = warning("aks-auto-upgraded", "AKS upgrades this pool by itself")
NO_WINDOWS_PROFILE = warning("aks-no-windows-profile", "The cluster may not take Windows pools")
PAUSED_POOL = error("aks-paused", "A paused pool cannot be changed")


def check_cluster(pool: AksPool, scope: Scope) -> Found:
    at, field = pool.machine_pool, "spec.clusterName"
    if (found := pool.find_cluster(scope.after)) is None:
        if pool.cluster_key and CLUSTER in scope.after.listed:
            detail = f"There is no {pool.cluster_key}, and until there is, nothing happens."
            fix = "Correct the name or the namespace, unless this program creates it."
            yield MISSING_CLUSTER(detail, fix, at=at, field=field)
    elif (kind := found.get("spec.controlPlaneRef.kind", str)) not in (None, CONTROL_PLANE[1]):
        detail = f"{found} has a {kind}, so the controller never acts on this pool."
        yield NOT_AKS(detail, f"Name a Cluster with an {CONTROL_PLANE[1]}.", at=at, field=field)


def check_credential(pool: AksPool, scope: Scope) -> Found:
    name = pool.annotation(CREDENTIAL)
    key = Key(*SECRET, pool.infra.key.namespace, name or "")
    if name and SECRET in scope.after.listed and scope.after.get(key) is None:
        fix = "Create it, or correct the name."
        field = format_path(pool.locate_annotation(CREDENTIAL))
        yield MISSING_CREDENTIAL(f"There is no {key}.", fix, at=pool.infra, field=field)


def check_owner(pool: AksPool, scope: Scope) -> Found:
    name = dig(pool.find_managed_cluster(scope.after), "metadata.name", str)
    if name and pool.get("owner.name", str) not in (None, name):
        detail, fix = f"The control plane's ManagedCluster is {name}.", "Name that as the owner."
        yield pool.report(OTHER_OWNER, "owner.name", detail, fix)


def check_channel(pool: AksPool, scope: Scope) -> Found:
    managed = pool.find_managed_cluster(scope.after)
    channel = dig(managed, "spec.autoUpgradeProfile.upgradeChannel", str)
    if channel not in (None, "none", "node-image") and pool.version:
        detail = f"The cluster follows the channel {channel}, and will overtake a pinned version."
        yield pool.report_version(AUTO_UPGRADED, detail, "Leave the version out.")


def check_windows(pool: AksPool, scope: Scope) -> Found:
    managed = pool.find_managed_cluster(scope.after)
    if managed and pool.is_windows and dig(managed, "spec.windowsProfile") is None:
        detail = "Its ManagedCluster declares no windowsProfile."
        fix = "Make sure that the cluster was created with one."
        yield pool.report(NO_WINDOWS_PROFILE, "osType", detail, fix)


def check_skew(pool: AksPool, scope: Scope) -> Found:
    if not ((plane := pool.find_control_plane(scope.after)) and pool.cluster_key):
        return
    theirs, coming = predict_versions(pool.cluster_key, plane, scope)
    limit, old = parse_version(coming), pool.find_live(scope.before)
    # A pool that already has its version must not block the rest of the stack.
    if not (parse_version(pool.version) and limit) or (old and old.version == pool.version):
        return
    versions = f"It asks for {pool.version}, and {plane} has {theirs}."
    allowed = find_allowed_skew(coming)
    if is_older(theirs, pool.version):
        fix = f"Raise the control plane with it: declare a ClusterVersion at {pool.version}."
        if not is_older(coming, pool.version):
            fix = f"Wait until it has reached {coming}. With a ClusterVersion, the apply waits."
        yield pool.report_version(ABOVE_CONTROL_PLANE, versions, fix)
    elif count_minors_between(pool.version, coming) > allowed:
        fix = f"Use {limit[0]}.{limit[1] - allowed} or later."
        yield pool.report_version(VERSION_SKEW, versions, fix)
    elif is_older(pool.version, theirs) and _awaits_pools(plane, pool, scope.before):
        detail = f"{versions} AKS creates a cluster and its first pools at one version."
        yield pool.report_version(VERSION_SKEW, detail, f"Use {theirs}.")


def _awaits_pools(plane: Manifest, pool: AksPool, live: Objects) -> bool:
    """Whether the controller has seen the control plane, and Azure has yet to create it."""
    if plane.get("status") is None or plane.get("status.version") or AGENT_POOL not in live.listed:
        return False
    clusters = (identify_cluster(each.key.namespace, each.body) for each in live.of(*AGENT_POOL))
    return pool.aks_cluster not in clusters


def _find_blocker(change: Change, live: Objects) -> Manifest | None:
    """The paused object that would hold this change back."""
    old, new = list_sides(change)
    if old is None or new is None or change.mode != "update":
        return find_paused(pool, live) if (pool := old or new) else None
    if all(each.steps[0] == "metadata" for each in change.differences):
        return None
    changed = ((each.key, each.steps) for each in change.differences)
    toggled = (new.infra.key, ("metadata", "annotations", PAUSED)) in changed
    return find_paused(new if toggled else old, live)


def check_pause(change: Change, scope: Scope) -> Found:
    if change.mode != "none" and (holder := _find_blocker(change, scope.before)):
        detail = f"{holder} is paused, so changes do not reach Azure and deletions hang."
        yield PAUSED_POOL(detail, "Unpause it first.", flag="--exclude", at=change.unit.key)


CHECKS = (check_cluster, check_credential, check_owner, check_channel, check_windows, check_skew)
