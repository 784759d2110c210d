"""The controllers of AKS and kubeadm control planes and of a Cluster's topology, simulated.

Only a change of version rolls a kubeadm control plane. A topology has no ClusterClass behind it:
it makes a kubeadm control plane and MachineDeployments, all from the AWSMachineTemplate that has
the Cluster's name. No annotation holds or defers its upgrade.
"""

from __future__ import annotations

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated import workloads
from nodeplan_cli.sandbox.simulated.capi import CLUSTER_LABEL, is_paused
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    make_condition,
    make_name,
    parse_version,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "capi-control-plane"

_TOPOLOGY = "topology.cluster.x-k8s.io"


def find_plane(work: Work, cluster: Object | None) -> Object | None:
    is_kubeadm = dig(cluster, "spec.controlPlaneRef.kind") == resources.KUBEADM_PLANE.kind
    resource = resources.KUBEADM_PLANE if is_kubeadm else resources.CONTROL_PLANE
    return work.get(resource, dig(cluster, "spec.controlPlaneRef.name"))


def _is_halted(work: Work) -> bool:
    return work.deleting or is_paused(work.get(resources.CLUSTER, work.name), work.obj)


def reconcile_aks(work: Work) -> None:
    """Upgrades in one operation. Like the real one, it has no observedGeneration or condition."""
    wanted = work.spec.get("version")
    running = dig(work.obj, "status.version", wanted)
    if wanted and not _is_halted(work):
        failure = work.knobs.find_failure(work.name) if running != wanted else None
        _tell_operator(work, wanted, failure)
        if running != wanted and not failure and work.has_finished(("upgrade", wanted)):
            running = wanted
        work.report({"version": running, "ready": running == wanted, "initialized": True})
    workloads.reconcile(work)


def _tell_operator(work: Work, version: str, failure: str | None) -> None:
    managed = work.get(resources.MANAGED_CLUSTER, work.name)
    if not (failure or dig(managed, "status.conditions")):
        return
    managed = managed or work.create(resources.MANAGED_CLUSTER.new(work.name, work.namespace))
    managed = work.edit({"spec": {"kubernetesVersion": version.removeprefix("v")}}, managed)
    said: Object = {"severity": failure and "Error", "message": failure}
    ready = make_condition(
        managed, "Ready", not failure, observedGeneration=managed["metadata"]["generation"], **said
    )
    work.amend({"conditions": [ready]}, managed)


def reconcile_kubeadm(work: Work) -> None:
    """Adds a machine, and then removes an old one, for as long as all are healthy."""
    identity = f"/cluster-api/{work.namespace}/control-plane/{work.name}"
    if work.deleting:
        work.cloud.destroy(identity)
        work.release(MANAGER + "/machines")
    if _is_halted(work):
        return
    work.hold(MANAGER + "/machines")
    work.cloud.save(CloudResource.of_pool(identity, work.obj["kind"], work.namespace, work.name))
    work.follow(identity)
    wanted, version = work.spec.get("replicas", 1), work.spec["version"]
    objects = {read_name(each): each for each in work.list_owned(resources.CAPI_MACHINE)}
    machines = work.cloud.list_machines(identity)
    old = [each for each in machines if each.image != version]
    booting = [each for each in machines if not each.ready]
    if surplus := [each for each in old if not each.ready] or (
        [*old, *machines] if len(machines) > wanted and not booting else []
    ):
        work.cloud.lose(identity, surplus[0], drained=True)
    elif not booting and len(machines) < wanted + bool(old):
        work.cloud.launch(identity, "", version, ready=False, name=_add_machine(work))
    for name in objects.keys() - {each.name for each in machines}:
        work.delete(objects[name])
    for each in (each for each in booting if each.name in objects and each not in old):
        if not work.knobs.find_failure(work.name) and work.has_finished(("boot", each.name)):
            work.report({"phase": "Running", "nodeRef": {"name": each.name}}, objects[each.name])
            work.cloud.set_ready(identity, each, True)
    versions = (each.image for each in machines if each.ready)
    work.report(
        {
            "observedGeneration": work.generation,
            "version": min(versions, key=parse_version, default=None),
            "replicas": len(machines),
            "upToDateReplicas": len(machines) - len(old),
            "availableReplicas": len(machines) - len(booting),
        }
    )


def _add_machine(work: Work) -> str:
    name = make_name(work.name)
    labels = {CLUSTER_LABEL: work.name, "cluster.x-k8s.io/control-plane": ""}
    owners = [refer_to(work.obj)]
    machine = resources.CAPI_MACHINE.new(
        name, work.namespace, labels=labels, ownerReferences=owners
    )
    work.create(machine | {"spec": {"clusterName": work.name, "version": work.spec["version"]}})
    return name


def reconcile_topology(work: Work) -> None:
    """Gives a version to the control plane, then to each deployment in the order of the list."""
    if not (topology := work.spec.get("topology")) or _is_halted(work):
        return
    version, resource = topology["version"], resources.KUBEADM_PLANE
    template = resources.MACHINE_TEMPLATES[0].refer(work.name)
    spec = {
        "version": version,
        "replicas": dig(topology, "controlPlane.replicas", 1),
        "machineTemplate": {"spec": {"infrastructureRef": template}},
    }
    plane = _keep(work, resource, work.name, {}, spec)
    work.edit({"spec": {"controlPlaneRef": resource.refer(work.name)}})
    if dig(plane, "status.version") != version or not _is_complete(plane):
        return
    for worker in dig(topology, "workers.machineDeployments", []):
        name = f"{work.name}-{worker['name']}"
        labels = {f"{_TOPOLOGY}/deployment-name": worker["name"], CLUSTER_LABEL: work.name}
        machine = {"clusterName": work.name, "version": version, "infrastructureRef": template}
        machine["bootstrap"] = {"dataSecretName": "simulated"}
        spec = {
            "clusterName": work.name,
            "replicas": worker.get("replicas", 1),
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": machine},
        }
        if not _is_complete(_keep(work, resources.CAPI_DEPLOYMENT, name, labels, spec)):
            return


def _keep(work: Work, resource: Resource, name: str, labels: Object, spec: Object) -> Object:
    """Creates an object of the topology, or brings its spec up to date."""
    if found := work.get(resource, name):
        return work.edit({"spec": spec}, found)
    labels = labels | {f"{_TOPOLOGY}/owned": "", CLUSTER_LABEL: work.name}
    owners = [refer_to(work.obj, controller=False)]
    header = resource.new(name, work.namespace, labels=labels, ownerReferences=owners)
    return work.create(header | {"spec": spec})


def _is_complete(obj: Object) -> bool:
    counts = {
        dig(obj, f"status.{n}") for n in ("replicas", "upToDateReplicas", "availableReplicas")
    }
    is_seen = dig(obj, "status.observedGeneration") == obj["metadata"]["generation"]
    return is_seen and counts == {obj["spec"]["replicas"]}


CONTROLLERS = {
    resources.CONTROL_PLANE: reconcile_aks,
    resources.KUBEADM_PLANE: reconcile_kubeadm,
    resources.CLUSTER: reconcile_topology,
}
