"""Cluster API's MachinePool controller, simulated."""

from __future__ import annotations

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.objects import (
    add_owner,
    dig,
    make_condition,
    read_annotations,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "manager"

CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"
MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
PROVIDER_PREFIX = "azure://"

_FINALIZER = "machinepool.cluster.x-k8s.io"
_OLD_CONDITIONS = "status.deprecated.v1beta1.conditions"


def is_paused(cluster: Object | None, obj: Object) -> bool:
    return bool(dig(cluster, "spec.paused")) or "cluster.x-k8s.io/paused" in read_annotations(obj)


def start_pass(work: Work, finalizer: str) -> bool:
    """Ties a pool or a deployment to its Cluster. Gives False, having said so, if it is paused.

    A real controller waits for the Cluster. Here it is optional.
    """
    cluster = work.get(resources.CLUSTER, work.spec.get("clusterName"))
    if not work.deleting:
        owners = cluster and add_owner(work.obj, refer_to(cluster, controller=False))
        work.hold(finalizer, also={"metadata": {"ownerReferences": owners}} if owners else None)
    if paused := is_paused(cluster, work.obj):
        work.amend({"conditions": [_observe_pause(work, True)]})
    return not paused


def reconcile(work: Work) -> None:
    if not start_pass(work, _FINALIZER):
        return
    reference = dig(work.spec, "template.spec.infrastructureRef", {})
    ours = reference.get("kind") == resources.INFRA_POOL.kind
    infra = work.get(resources.INFRA_POOL, reference.get("name")) if ours else None
    if work.deleting and infra is None:
        work.release(_FINALIZER)
        return
    if infra and work.deleting:
        work.delete(infra)
    elif infra:
        metadata = {
            "ownerReferences": add_owner(infra, refer_to(work.obj)),
            "labels": {CLUSTER_LABEL: work.spec["clusterName"]},
        }
        infra = work.edit({"metadata": metadata}, infra)
        if dig(infra, "status.ready"):
            work.edit({"spec": {"providerIDList": dig(infra, "spec.providerIDList")}})
    work.report(_make_status(work, infra, reference.get("name")))


def _observe_pause(work: Work, paused: bool) -> Object:
    reason = "Paused" if paused else "NotPaused"
    return work.observe("Paused", paused, reason=reason) | {"message": ""}


def _make_status(work: Work, infra: Object | None, infra_name: str | None) -> Object:
    provisioned = bool(dig(infra, "status.ready"))
    replicas = dig(infra if provisioned else work.obj, "status.replicas", 0)
    nodes = _check_nodes(work)
    ready = sum(nodes.values())
    failure = dig(work.obj, "status.deprecated.v1beta1.failureMessage")
    if infra is None and dig(work.obj, "status.initialization.infrastructureProvisioned"):
        failure = f'The infrastructure object "{infra_name}" was deleted after it had been ready'
    complete = provisioned and ready == work.spec.get("replicas")
    old_conditions = [
        make_condition(work.obj, name, holds, path=_OLD_CONDITIONS)
        for name, holds in (
            ("Ready", complete),
            ("BootstrapReady", True),
            ("InfrastructureReady", provisioned),
            ("ReplicasReady", complete),
        )
    ]
    return {
        "observedGeneration": work.generation,
        "phase": _choose_phase(work, provisioned, ready, failed=bool(failure)),
        "conditions": [_observe_pause(work, False)],
        "initialization": {
            "bootstrapDataSecretCreated": True,
            "infrastructureProvisioned": provisioned,
        },
        # All copies of one number, whatever state the Nodes are in.
        **dict.fromkeys(
            ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas"), replicas
        ),
        "nodeRefs": [{"apiVersion": "v1", "kind": "Node", "name": name} for name in nodes] or None,
        "deprecated": {
            "v1beta1": {
                "conditions": old_conditions,
                "readyReplicas": ready or None,
                "availableReplicas": ready or None,
                "unavailableReplicas": max(0, replicas - ready) or None,
                "failureReason": failure and "InvalidConfiguration",
                "failureMessage": failure,
            }
        },
    }


def _check_nodes(work: Work) -> dict[str, bool]:
    """Says whether each Node that the pool lists is Ready."""
    listed = [each.removeprefix(PROVIDER_PREFIX) for each in work.spec.get("providerIDList", ())]
    if not listed:
        return {}
    pool = listed[0].rpartition("/")[0]
    work.follow(pool)
    machines = work.cloud.list_machines(pool)
    return {each.name: each.ready for each in machines if f"{pool}/{each.name}" in listed}


def _choose_phase(work: Work, provisioned: bool, ready: int, *, failed: bool) -> str:
    wanted = work.spec.get("replicas", 1)
    if work.deleting:
        return "Deleting"
    if failed:
        return "Failed"
    if not provisioned:
        return "Provisioned" if work.spec.get("providerIDList") else "Provisioning"
    if ready == wanted:
        return "Running"
    if MANAGED_BY in read_annotations(work.obj):
        return "Scaling"
    return "ScalingUp" if ready < wanted else "ScalingDown"


CONTROLLERS = {resources.MACHINE_POOL: reconcile}
