"""CAPZ's AzureASOManagedMachinePool controller, simulated. Its errors show only in the log."""

from __future__ import annotations

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import ApiError, Object
from nodeplan_cli.sandbox.simulated import aso, capi
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    find_condition,
    find_managers,
    find_owner,
    is_deleting,
    merge,
    read_annotations,
    read_finalizers,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.work import Stuck, Work

MANAGER = "cluster-api-provider-azure-manager"

_APPLIER = "capz-manager"
_FINALIZER = "cluster.cluster.x-k8s.io"
_BLOCK_MOVE = "clusterctl.cluster.x-k8s.io/block-move"
_OWNED_KINDS = "sigs.k8s.io/cluster-api-provider-azure-owned-aso-kinds"


def reconcile(work: Work) -> None:
    pool = work.get(resources.MACHINE_POOL, find_owner(work.obj, "MachinePool"))
    if pool is None:
        work.amend({"ready": False})
        return
    cluster = work.get(resources.CLUSTER, dig(pool, "spec.clusterName"))
    try:
        if cluster and dig(cluster, "spec.controlPlaneRef.kind") != resources.CONTROL_PLANE.kind:
            raise Stuck(f"the Cluster's control plane is no {resources.CONTROL_PLANE.kind}")
        if capi.is_paused(cluster, work.obj):
            _pause(work)
        elif work.deleting:
            _delete(work, cluster)
        else:
            _sync(work, pool)
    except Stuck as problem:
        work.complain(str(problem))
        work.amend({"ready": False})


def _pause(work: Work) -> None:
    for embedded in _read_embedded(work):
        if read_annotations(embedded).get(aso.POLICY, "skip") != "skip":
            raise Stuck(f"cannot pause while {aso.POLICY} is declared")
    for child in work.list_owned(resources.AGENT_POOL):
        work.edit({"metadata": {"annotations": {aso.POLICY: "skip"}}}, child)
    if _BLOCK_MOVE in read_annotations(work.obj):
        work.edit({"metadata": {"annotations": {_BLOCK_MOVE: None}}})
    work.amend({"ready": False})


def _delete(work: Work, cluster: Object | None) -> None:
    if _FINALIZER not in read_finalizers(work.obj):
        return
    children = [] if is_deleting(cluster) else work.list_owned(resources.AGENT_POOL)
    for child in children:
        work.delete(child)
    if children:
        work.amend({"ready": False})
    else:
        work.release(_FINALIZER)


def _read_embedded(work: Work) -> list[Object]:
    declared: list[Object] = work.spec.get("resources") or []
    for embedded in declared:
        group = str(embedded.get("apiVersion")).partition("/")[0]
        if (group, embedded.get("kind")) != (resources.AGENT_POOL.group, resources.AGENT_POOL.kind):
            raise Stuck(f"the sandbox cannot make a {embedded.get('kind')} of {group}")
        if not dig(embedded, "metadata.name"):
            raise Stuck("an embedded object has no name")
    if not declared:
        raise Stuck("spec.resources holds no ManagedClustersAgentPool")
    return declared


def _sync(work: Work, pool: Object) -> None:
    owned_kinds = f"{resources.AGENT_POOL.kind}.v1api20240901.{resources.AGENT_POOL.group}"
    marks = {_BLOCK_MOVE: "true", _OWNED_KINDS: owned_kinds}
    work.hold(_FINALIZER, also={"metadata": {"annotations": marks}})

    first, *others = _read_embedded(work)
    pool = _mark_autoscaling(work, pool, bool(dig(first, "spec.enableAutoScaling")))
    declared = [merge(first, {"spec": _take_from_pool(work, first, pool)}), *others]
    children = [_apply(work, embedded) for embedded in declared]
    names = set(map(read_name, children))
    leftovers = [c for c in work.list_owned(resources.AGENT_POOL) if read_name(c) not in names]
    for child in leftovers:
        work.delete(child)

    statuses = [
        {"ready": _is_ready(child), "resource": _identify(embedded)}
        for embedded, child in zip(declared, children, strict=True)
    ]
    statuses += [{"ready": False, "resource": _identify(child)} for child in leftovers]
    if not all(each["ready"] for each in statuses) or not dig(first, "spec.owner.name"):
        work.amend({"ready": False, "resources": statuses})
        return

    cloud_id = dig(children[0], "status.id", "")
    nodes = sorted(
        f"{capi.PROVIDER_PREFIX}{cloud_id}/{m.name}" for m in work.cloud.list_machines(cloud_id)
    )
    count = dig(children[0], "status.count", 0)
    work.edit({"spec": {"providerIDList": nodes or None}})
    if capi.MANAGED_BY in read_annotations(pool):
        work.edit({"spec": {"replicas": count}}, pool)
    work.amend({"ready": True, "replicas": count, "resources": statuses})


def _mark_autoscaling(work: Work, pool: Object, autoscaled: bool) -> Object:
    manager = read_annotations(pool).get(capi.MANAGED_BY)
    if autoscaled and manager not in (None, "aks"):
        raise Stuck(f"autoscaling is on, but {capi.MANAGED_BY} is {manager!r}")
    if autoscaled or manager == "aks":
        mark = {capi.MANAGED_BY: "aks" if autoscaled else None}
        return work.edit({"metadata": {"annotations": mark}}, pool)
    return pool


def _take_from_pool(work: Work, embedded: Object, pool: Object) -> Object:
    given = {}
    if version := dig(pool, "spec.template.spec.version"):
        given["orchestratorVersion"] = version.removeprefix("v")
    counted = dig(work.get(resources.AGENT_POOL, read_name(embedded)), "status.count") is not None
    if not (counted and capi.MANAGED_BY in read_annotations(pool)):
        given["count"] = dig(pool, "spec.replicas", 1)
    for field, value in given.items():
        if dig(embedded, f"spec.{field}", value) != value:
            raise Stuck(f"the embedded spec.{field} differs from the MachinePool's {value}")
    return given


def _apply(work: Work, embedded: Object) -> Object:
    metadata = {"namespace": work.namespace, "ownerReferences": [refer_to(work.obj)]}
    wanted = merge(embedded, {"metadata": metadata})
    wanted.pop("status", None)
    live = work.get(resources.AGENT_POOL, read_name(embedded))
    if live and aso.POLICY not in read_annotations(wanted) and _is_paused_by_us(live):
        live = work.edit({"metadata": {"annotations": {aso.POLICY: None}}}, live)
    if live and work.notes.get(read_name(live)) == (wanted, _read_revision(live)):
        return live
    try:
        live = work.apply(resources.AGENT_POOL, wanted, _APPLIER)
    except ApiError as refusal:
        if refusal.code >= 500:
            raise
        work.retry(5)
        raise Stuck(f"cannot apply {read_name(embedded)}: {refusal}") from refusal
    work.notes[read_name(live)] = (wanted, _read_revision(live))
    return live


def _is_paused_by_us(child: Object) -> bool:
    return MANAGER in find_managers(child, "metadata.annotations", aso.POLICY)


def _read_revision(child: Object) -> object:
    return child["metadata"]["uid"], child["metadata"]["generation"], read_annotations(child)


def _is_ready(child: Object) -> bool:
    ready = find_condition(child, "Ready")
    current = ready.get("observedGeneration", 0) >= child["metadata"]["generation"]
    return bool(current and ready.get("status") == "True")


def _identify(obj: Object) -> Object:
    group, _, version = obj["apiVersion"].partition("/")
    return {"group": group, "version": version, "kind": obj["kind"], "name": read_name(obj)}


CONTROLLERS = {resources.INFRA_POOL: reconcile}
