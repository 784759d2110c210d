"""Azure Service Operator's agent pool controller, simulated."""

from __future__ import annotations

from collections import Counter

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated import aks, capi, rollout
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import (
    add_owner,
    dig,
    find_owner,
    read_annotations,
    read_finalizers,
    read_labels,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "aso-controller"

POLICY = "serviceoperator.azure.com/reconcile-policy"
RESOURCE_ID = "serviceoperator.azure.com/resource-id"

_FINALIZER = "serviceoperator.azure.com/finalizer"


def reconcile(work: Work) -> None:
    owner = _read_owner(work)
    identity = (
        f"/subscriptions/simulated/resourceGroups/{work.namespace}/providers/"
        f"Microsoft.ContainerService/managedClusters/{owner}/agentPools/{work.spec['azureName']}"
    )
    policy = read_annotations(work.obj).get(POLICY)
    work.follow(identity)
    if work.deleting:
        _delete(work, identity, keep=policy in ("skip", "detach-on-delete"))
        return
    owners = add_owner(work.obj, refer_to(_ensure_managed_cluster(work), controller=False))
    marks = {"annotations": {RESOURCE_ID: identity}, "ownerReferences": owners}
    work.hold(_FINALIZER, also={"metadata": marks})
    _list_in_cluster(work, None)
    if policy != "skip":
        _sync(work, identity)
    elif existing := work.cloud.find_resource(identity):
        _succeed(work, existing)
    else:
        _report_unready(work, "AzureResourceNotFound", "Warning", f"{identity} does not exist.")


def _read_owner(work: Work) -> str:
    return str(dig(work.spec, "owner.name") or dig(work.spec, "owner.armId", "").rpartition("/")[2])


def _ensure_managed_cluster(work: Work) -> Object:
    """Gives the pool's second owner, which keeps the garbage collector from deleting it.

    A real control plane makes this object. Here a pool also works without one.
    """
    stand_in = resources.MANAGED_CLUSTER.new(_read_owner(work).lower() or "cluster", work.namespace)
    return work.get(resources.MANAGED_CLUSTER, read_name(stand_in)) or work.create(stand_in)


def _list_in_cluster(work: Work, profile: Object | None) -> None:
    """Lists or unlists a pool that has no object. A real ManagedCluster lists every pool."""
    cluster, name = _ensure_managed_cluster(work), work.spec["azureName"]
    others = [each for each in dig(cluster, "status.agentPoolProfiles", []) if each["name"] != name]
    work.amend({"agentPoolProfiles": [*others, *filter(None, [profile])] or None}, cluster)


def _report_unready(
    work: Work, reason: str, severity: str, message: str, state: str | None = None
) -> None:
    ready = work.observe("Ready", False, reason=reason, severity=severity, message=message)
    provisioning = {"provisioningState": state} if state and dig(work.obj, "status.id") else {}
    work.amend({"conditions": [ready], **provisioning})


def _make_profile(work: Work, existing: CloudResource) -> Object:
    pool = existing.settings["pool"]
    return aks.make_status(pool) | {
        "name": existing.cloud_name,
        "count": len(work.cloud.list_machines(existing.id)),
        "currentOrchestratorVersion": pool["orchestratorVersion"],
        "provisioningState": "Succeeded",
    }


def _succeed(work: Work, existing: CloudResource) -> None:
    ready = work.observe("Ready", True, reason="Succeeded")
    work.report(_make_profile(work, existing) | {"id": existing.id, "conditions": [ready]})


def _delete(work: Work, identity: str, *, keep: bool) -> None:
    if _FINALIZER not in read_finalizers(work.obj):
        return
    existing = work.cloud.find_resource(identity)
    if existing and keep:
        _list_in_cluster(work, _make_profile(work, existing))
    elif existing:
        names = (existing.pool, existing.cloud_name, existing.settings["size"])
        if message := work.knobs.find_failure(work.name, *names, knob="fail-delete"):
            _report_unready(work, "OperationNotAllowed", "Warning", message)
            return
        _report_unready(work, "Deleting", "Info", "The resource is being deleted", "Deleting")
        if not work.has_finished("delete", *names):
            return
        work.cloud.destroy(identity)
    work.release(_FINALIZER)


def _find_plane_version(work: Work, infra: Object | None) -> str | None:
    cluster = work.get(resources.CLUSTER, read_labels(infra).get(capi.CLUSTER_LABEL))
    plane = work.get(resources.CONTROL_PLANE, dig(cluster, "spec.controlPlaneRef.name"))
    return dig(plane, "status.version", dig(plane, "spec.version", "")).removeprefix("v") or None


def _sync(work: Work, identity: str) -> None:
    infra_name = find_owner(work.obj, resources.INFRA_POOL.kind)
    control_plane = _find_plane_version(work, work.get(resources.INFRA_POOL, infra_name))
    with work.cloud.exclusively():
        existing = work.cloud.find_resource(identity)
        before = existing.settings["pool"] if existing else None
        pool = aks.apply_request(work.spec, before, control_plane)
        count = dig(work.spec, "count", existing.settings["count"] if existing else 1)
        wanted = CloudResource(
            identity,
            resources.INFRA_POOL.kind,
            work.namespace,
            infra_name or work.name,
            work.spec["azureName"],
            {
                "pool": pool,
                "count": count,
                "size": pool["vmSize"],
                "image": aks.describe_image(pool),
            },
        )
        names = (work.name, wanted.pool, wanted.cloud_name, pool["vmSize"])
        refusal = next(
            aks.find_refusals(wanted.cloud_name, pool, before, count, control_plane), None
        )
        severity = "Error"
        if not refusal and (message := work.knobs.find_failure(*names)):
            refusal = "OperationNotAllowed", message
            severity = "Warning" if work.knobs.retrying else "Error"

        machines = work.cloud.list_machines(identity)
        booting = not work.knobs.selects("unready", *names)
        for machine in machines:
            work.cloud.set_ready(identity, machine, machine.ready or booting)
        settled = existing and existing.settings == wanted.settings and _has_settled(work, wanted)
        if refusal:
            done = work.has_finished((work.generation, refusal), *names)
        elif settled:
            done = True
            work.cloud.save(wanted)
        else:
            done = work.has_finished((work.generation, *machines), *names)
            if done:
                work.cloud.save(wanted)
                _roll(work, wanted, booting)
                done = _has_settled(work, wanted)

    if not done:
        message = "The resource is in the process of being reconciled by the operator"
        _report_unready(work, "Reconciling", "Info", message, "Updating")
    elif refusal:
        _report_unready(work, refusal[0], severity, refusal[1])
    else:
        _succeed(work, wanted)


def _has_settled(work: Work, wanted: CloudResource) -> bool:
    running = sorted((each.size, each.image) for each in work.cloud.list_machines(wanted.id))
    sizes = aks.list_sizes(wanted.settings["pool"], wanted.settings["count"])
    return running == sorted((size, wanted.settings["image"]) for size in sizes)


def _roll(work: Work, wanted: CloudResource, booting: bool) -> None:
    """Add the nodes that the surge allows, then remove those that can be spared."""
    pool, image = wanted.settings["pool"], wanted.settings["image"]
    missing = Counter(aks.list_sizes(pool, wanted.settings["count"]))
    desired = missing.total()
    budget = rollout.Budget.of(
        dig(pool, "upgradeSettings.maxSurge", 1),
        dig(pool, "upgradeSettings.maxUnavailable", 0),
        desired,
    )
    current, old = [], []
    for machine in sorted(work.cloud.list_machines(wanted.id), key=lambda each: not each.ready):
        if machine.image == image and missing[machine.size] > 0:
            missing[machine.size] -= 1
            current.append(machine)
        else:
            old.append(machine)
    room = rollout.count_to_create(len(current), len(old), desired, budget)
    for size in [*missing.elements()][:room]:
        current.append(work.cloud.launch(wanted.id, size, image, ready=booting))
    if len(current) == desired and all(each.image == image for each in old):
        current, old = [*current, *old], []  # A scale-down waits for no other node.
    stopping = dig(pool, "powerState.code") == "Stopped"
    for machine in rollout.choose_to_remove(current, old, desired, budget, lambda each: each.ready):
        spot_upgrade = pool["scaleSetPriority"] == "Spot" and machine.image != image
        work.cloud.lose(wanted.id, machine, drained=not (stopping or spot_upgrade))


CONTROLLERS = {resources.AGENT_POOL: reconcile}
