"""Azure Service Operator's agent pool controller, simulated."""

from __future__ import annotations

from collections import Counter

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated import aks, capi, rollout
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import (
    annotations_of,
    condition,
    dig,
    finalizers,
    name_of,
    owner_name,
    reference_to,
    with_owner,
)
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "aso-controller"

POLICY = "serviceoperator.azure.com/reconcile-policy"
RESOURCE_ID = "serviceoperator.azure.com/resource-id"

_FINALIZER = "serviceoperator.azure.com/finalizer"


def reconcile(work: Work) -> None:
    owner = _owner(work)
    identity = (
        f"/subscriptions/simulated/resourceGroups/{work.namespace}/providers/"
        f"Microsoft.ContainerService/managedClusters/{owner}/agentPools/{work.spec['azureName']}"
    )
    policy = annotations_of(work.obj).get(POLICY)
    work.follow(identity)
    if work.deleting:
        _delete(work, identity, keep=policy in ("skip", "detach-on-delete"))
        return
    owners = with_owner(work.obj, reference_to(_managed_cluster(work), controller=False))
    marks = {"annotations": {RESOURCE_ID: identity}, "ownerReferences": owners}
    work.hold(_FINALIZER, also={"metadata": marks})
    _list_in_cluster(work, None)
    if policy != "skip":
        _sync(work, identity)
    elif existing := work.cloud.resource(identity):
        _succeed(work, existing)
    else:
        _say(work, "AzureResourceNotFound", "Warning", f"{identity} does not exist.")


def _owner(work: Work) -> str:
    return str(dig(work.spec, "owner.name") or dig(work.spec, "owner.armId", "").rpartition("/")[2])


def _managed_cluster(work: Work) -> Object:
    """The pool's second owner, which keeps the garbage collector from deleting it.

    A real control plane makes this object. Here a pool also works without one.
    """
    stand_in = resources.MANAGED_CLUSTER.new(_owner(work).lower() or "cluster", work.namespace)
    return work.get(resources.MANAGED_CLUSTER, name_of(stand_in)) or work.create(stand_in)


def _list_in_cluster(work: Work, profile: Object | None) -> None:
    """Lists or unlists a pool that has no object. A real ManagedCluster lists every pool."""
    cluster, name = _managed_cluster(work), work.spec["azureName"]
    others = [each for each in dig(cluster, "status.agentPoolProfiles", []) if each["name"] != name]
    work.amend({"agentPoolProfiles": [*others, *filter(None, [profile])] or None}, cluster)


def _say(work: Work, reason: str, severity: str, message: str, state: str | None = None) -> None:
    fields = {"reason": reason, "severity": severity, "message": message}
    ready = condition(work.obj, "Ready", False, observedGeneration=work.generation, **fields)
    provisioning = {"provisioningState": state} if state and dig(work.obj, "status.id") else {}
    work.amend({"conditions": [ready], **provisioning})


def _profile(work: Work, existing: CloudResource) -> Object:
    pool = existing.settings["pool"]
    return aks.as_status(pool) | {
        "name": existing.cloud_name,
        "count": len(work.cloud.machines(existing.id)),
        "currentOrchestratorVersion": pool["orchestratorVersion"],
        "provisioningState": "Succeeded",
    }


def _succeed(work: Work, existing: CloudResource) -> None:
    ready = condition(
        work.obj, "Ready", True, reason="Succeeded", observedGeneration=work.generation
    )
    work.report(_profile(work, existing) | {"id": existing.id, "conditions": [ready]})


def _delete(work: Work, identity: str, *, keep: bool) -> None:
    if _FINALIZER not in finalizers(work.obj):
        return
    existing = work.cloud.resource(identity)
    if existing and keep:
        _list_in_cluster(work, _profile(work, existing))
    elif existing:
        names = (existing.pool, existing.cloud_name, existing.settings["size"])
        if message := work.knobs.delete_failure(work.name, *names):
            _say(work, "OperationNotAllowed", "Warning", message)
            return
        _say(work, "Deleting", "Info", "The resource is being deleted", "Deleting")
        if not work.finished("delete", *names):
            return
        work.cloud.destroy(identity)
    work.release(_FINALIZER)


def _control_plane_version(work: Work, infra: Object | None) -> str | None:
    cluster = work.get(resources.CLUSTER, dig(infra, "metadata.labels", {}).get(capi.CLUSTER_LABEL))
    plane = work.get(resources.CONTROL_PLANE, dig(cluster, "spec.controlPlaneRef.name"))
    return dig(plane, "status.version", dig(plane, "spec.version", "")).removeprefix("v") or None


def _sync(work: Work, identity: str) -> None:
    infra_name = owner_name(work.obj, resources.INFRA_POOL.kind)
    control_plane = _control_plane_version(work, work.get(resources.INFRA_POOL, infra_name))
    with work.cloud.exclusively():
        existing = work.cloud.resource(identity)
        before = existing.settings["pool"] if existing else None
        pool = aks.effective(work.spec, before, control_plane)
        count = dig(work.spec, "count", existing.settings["count"] if existing else 1)
        wanted = CloudResource(
            identity,
            resources.INFRA_POOL.kind,
            work.namespace,
            infra_name or work.name,
            work.spec["azureName"],
            {"pool": pool, "count": count, "size": pool["vmSize"], "image": aks.image(pool)},
        )
        names = (work.name, wanted.pool, wanted.cloud_name, pool["vmSize"])
        refusal = next(aks.refusals(wanted.cloud_name, pool, before, count, control_plane), None)
        severity = "Error"
        if not refusal and (message := work.knobs.failure(*names)):
            refusal = "OperationNotAllowed", message
            severity = "Warning" if work.knobs.retrying else "Error"

        machines = work.cloud.machines(identity)
        booting = not work.knobs.selects("unready", *names)
        for machine in machines:
            work.cloud.set_ready(identity, machine, machine.ready or booting)
        settled = existing and existing.settings == wanted.settings and _has_settled(work, wanted)
        if refusal:
            done = work.finished((work.generation, refusal), *names)
        elif settled:
            done = True
            work.cloud.save(wanted)
        else:
            done = work.finished((work.generation, *machines), *names)
            if done:
                work.cloud.save(wanted)
                _step(work, wanted, booting)
                done = _has_settled(work, wanted)

    if not done:
        message = "The resource is in the process of being reconciled by the operator"
        _say(work, "Reconciling", "Info", message, "Updating")
    elif refusal:
        _say(work, refusal[0], severity, refusal[1])
    else:
        _succeed(work, wanted)


def _has_settled(work: Work, wanted: CloudResource) -> bool:
    running = sorted((each.size, each.image) for each in work.cloud.machines(wanted.id))
    sizes = aks.sizes(wanted.settings["pool"], wanted.settings["count"])
    return running == sorted((size, wanted.settings["image"]) for size in sizes)


def _step(work: Work, wanted: CloudResource, booting: bool) -> None:
    """Add the nodes that the surge allows, then remove those that can be spared."""
    pool, image = wanted.settings["pool"], wanted.settings["image"]
    missing = Counter(aks.sizes(pool, wanted.settings["count"]))
    desired = missing.total()
    budget = rollout.Budget.of(
        dig(pool, "upgradeSettings.maxSurge", 1),
        dig(pool, "upgradeSettings.maxUnavailable", 0),
        desired,
    )
    current, old = [], []
    for machine in sorted(work.cloud.machines(wanted.id), key=lambda each: not each.ready):
        if machine.image == image and missing[machine.size] > 0:
            missing[machine.size] -= 1
            current.append(machine)
        else:
            old.append(machine)
    room = rollout.to_create(len(current), len(old), desired, budget)
    for size in [*missing.elements()][:room]:
        current.append(work.cloud.launch(wanted.id, size, image, ready=booting))
    if len(current) == desired and all(each.image == image for each in old):
        current, old = [*current, *old], []  # A scale-down waits for no other node.
    stopping = dig(pool, "powerState.code") == "Stopped"
    for machine in rollout.to_remove(current, old, desired, budget, lambda each: each.ready):
        spot_upgrade = pool["scaleSetPriority"] == "Spot" and machine.image != image
        work.cloud.lose(wanted.id, machine, drained=not (stopping or spot_upgrade))


CONTROLLERS = {resources.AGENT_POOL: reconcile}
