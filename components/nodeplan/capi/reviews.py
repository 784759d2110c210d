"""What a change to files does to a control plane that no topology makes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from nodeplan.capi import control_planes, topology_reviews, upgrades, versions
from nodeplan.capi.control_planes import AKS, CONTROL_PLANE, KUBEADM, VERSION
from nodeplan.capi.kubeadm import KUBEADM_PLANE, check_admission, has_stacked_etcd
from nodeplan.capi.topologies import list_pools
from nodeplan.capi.topology_reviews import DELETED, check_dropped_count
from nodeplan.kinds.accounts import Account, Edit, Sides
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import REPLICAS
from nodeplan.kinds.protocol import Change, Mode, Unit
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Key, Manifest, Steps, dig, leaves, or_unknown, within
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.model.versions import add_v_prefix, is_older
from nodeplan.model.words import format_list

ENTRY_DELETED = warning("aks-resource-deleted", "An Azure resource leaves the control plane")
NOT_SEQUENCED = warning("upgrade-not-sequenced", "Pools do not wait for their control plane")

_POLICY = ("metadata", "annotations", "serviceoperator.azure.com/reconcile-policy")
_KEEPING = ("skip", "detach-on-delete")
_CLUSTER_HOLDERS = ("ManagedCluster", "ResourceGroup")
_Entries = dict[tuple[Any, ...], Any]


def list_accounts(sides: Sides) -> Iterator[Account]:
    clusters = [*sides.before.of(*capi.CLUSTER), *sides.after.of(*capi.CLUSTER)]
    owners = {
        or_unknown(capi.read_reference, each, "spec.controlPlaneRef"): each.key for each in clusters
    }
    edits = dict(sides.edits)
    for key, cluster in owners.items():
        edit = edits.get(cluster)
        if key and edit and not (edit.new or (edit.old and edit.old.get("spec.topology"))):
            edits[key] = Edit(sides.before.get(key), None)  # It goes with its Cluster.
    for key, edit in edits.items():
        # One that cannot be read stays unjudged, and must not hide the others.
        if account := or_unknown(_account_for_plane, key, edit, owners.get(key), sides):
            yield account
    yield from topology_reviews.list_accounts(sides)


def _account_for_plane(key: Key, edit: Edit, cluster: Key | None, sides: Sides) -> Account | None:
    manifest = edit.new or edit.old
    if not (manifest and key.kind in (KUBEADM, AKS) and key.group.endswith(capi.GROUP)):
        return None
    name = manifest.labels.get(capi.CLUSTER_LABEL, key.name)
    cluster = cluster or Key(*capi.CLUSTER, key.namespace, name)
    account_for = _account_for_kubeadm if key.kind == KUBEADM else _account_for_aks
    return account_for(key, edit, cluster, sides)


def _add_live_state(edit: Edit, key: Key, live: Objects) -> tuple[Manifest | None, Manifest | None]:
    """Both sides with the live status, and with the live count if the files never had one."""
    found, sides = live.get(key), []
    is_counted = any(each and each.get(REPLICAS) is not None for each in (edit.old, edit.new))
    for each in (edit.old, edit.new):
        for path in ("status",) if is_counted else ("status", REPLICAS):
            each = each.set(path, found.get(path)) if each and found else each
        sides.append(each)
    return sides[0], sides[1]


def _check_version(
    old: Manifest, new: Manifest, cluster: Key, sides: Sides
) -> Iterator[Diagnostic]:
    was, will = (_read_version(each) for each in (old, new))
    if not will or was == will:
        return
    stand_in = Manifest.new(f"{capi.GROUP}/v1beta2", "Cluster", cluster.namespace, cluster.name)
    found, plane = sides.before.get(cluster) or stand_in, new.set(VERSION, was)
    upgrade = upgrades.Upgrade(new.key, was, will, plane, found, sides.scope.before)
    yield from upgrades.check_version(upgrade)
    pools = (pool for pool, _ in list_pools(found, sides.after))
    if names := [pool.key.name for pool in pools if is_older(was, pool.get(capi.VERSION, str))]:
        detail = (
            f"{format_list(names)} would ask for a version that the control plane does not run yet."
        )
        fix = "Merge the control plane's version first, and the pools' once it has that."
        yield NOT_SEQUENCED(detail, fix, at=new.key, field="spec.version")


def _read_version(plane: Manifest) -> str | None:
    embedded = dig(control_planes.find_managed_cluster(plane), "spec.kubernetesVersion", str)
    version = plane.get(VERSION, str) or embedded
    return version and add_v_prefix(version)


def _choose_mode(edit: Edit, *, refused: bool) -> Mode:
    if not (edit.old and edit.new):
        return "delete" if edit.old else "create"
    return "replace" if edit.recreates(refused=refused) else "none" if refused else "update"


def _account_for_kubeadm(key: Key, edit: Edit, cluster: Key, sides: Sides) -> Account:
    old, new = _add_live_state(edit, key, sides.scope.before)
    problems = list(check_admission(old, new, edit.differences)) if new else []
    refused = bool(problems)
    if old and new:
        problems += _check_version(old, new, cluster, sides)
        refused = refused or any(each.code == upgrades.SKIPS_MINOR.name for each in problems)
        problems += check_dropped_count(old.get(REPLICAS), new.get(REPLICAS), key, REPLICAS)
        if _read_version(old) != _read_version(new):
            made = control_planes.mimic_deployment(new)
            problems += versions.check_kubelet_version(made, sides.after, key, "spec.version")
    mode = _choose_mode(edit, refused=refused)
    if old and mode in ("delete", "replace"):
        data = ", and etcd with them" if has_stacked_etcd(old) else ""
        detail = f"Once the cluster has no workers, its machines go together, undrained{data}."
        fix = "Keep it in the files, unforced, unless that is meant."
        problems.append(DELETED(detail, fix, at=key))
    new, differences = (old, ()) if mode == "none" else (new, edit.differences)
    before, after = (Unit(KUBEADM_PLANE, (each,)) if each else None for each in (old, new))
    change = Change(mode=mode, before=before, after=after, differences=differences)
    return Account(key=key, phases=[[change]], problems=problems)


def _index_entries(plane: Manifest | None) -> _Entries:
    """An AKS control plane's Azure objects, by what identifies each."""
    found: _Entries = {}
    for each in (plane.get("spec.resources", list) if plane else None) or ():
        name = dig(each, "metadata.name", str)
        found[dig(each, "kind", str), name, dig(each, "spec.azureName", str) or name] = each
    return found


def _account_for_aks(key: Key, edit: Edit, cluster: Key, sides: Sides) -> Account:
    old, new = _add_live_state(edit, key, sides.scope.before)
    was, will = _index_entries(old), _index_entries(None if edit.recreates(refused=False) else new)
    gone = [name for name in was if name not in will and dig(was[name], _POLICY) not in _KEEPING]
    problems, is_destroyed = [], any(kind in _CLUSTER_HOLDERS for kind, *_ in gone)
    if gone:
        names = format_list(f"{kind} {name}" for kind, name, _ in gone)
        detail = f"The controller deletes {names} in Azure"
        detail += ", which is the cluster with every pool." if is_destroyed else "."
        fix = "Keep each entry under its name. To let one go, first mark it detach-on-delete."
        code = DELETED if is_destroyed else ENTRY_DELETED
        problems.append(code(detail, fix, at=key, field="spec.resources" if new else None))
    before, after = (Unit(CONTROL_PLANE, (m,)) if m else None for m in (old, new))
    if is_destroyed:
        change = Change(mode="delete", before=before, after=None)
        return Account(key=key, phases=[[change]], problems=problems, takes=cluster)
    if not (old and new):
        return Account(key=key, problems=problems)
    problems += _check_version(old, new, cluster, sides)
    raised = [replace(each, steps=VERSION) for each in edit.differences[:1]]
    differences = raised if _read_version(old) != _read_version(new) else []
    change = Change(mode="update", before=before, after=after, differences=differences)
    unjudged = [*_list_entry_edits(was, will), *_list_other_edits(edit)]
    return Account(key=key, phases=[[change]], problems=problems, unjudged=unjudged)


def _list_entry_edits(was: _Entries, will: _Entries) -> Iterator[Steps]:
    """Lists changed fields of the entries. Azure does not say which make it reimage nodes."""
    for index, (name, entry) in enumerate(will.items()):
        before, after = (dict(leaves(dig(each, "spec"))) for each in (was.get(name, entry), entry))
        for at in (at for at in before | after if before.get(at) != after.get(at)):
            if at[:1] not in (("tags",), ("kubernetesVersion",)):
                yield "spec", "resources", index, "spec", *at


def _list_other_edits(edit: Edit) -> Sequence[Steps]:
    known = ("metadata", VERSION, "spec.resources")
    return [d.steps for d in edit.differences if not any(within(d.steps, at) for at in known)]
