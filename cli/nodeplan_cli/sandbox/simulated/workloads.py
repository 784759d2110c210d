"""The inside of one AKS cluster, simulated: a Node for each machine, and sample workloads.

Nodes and Pods are listed when needed and not watched, so that other ones cost nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated.cloud import CloudResource, Machine
from nodeplan_cli.sandbox.simulated.objects import dig, read_name, refer_to
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "simulated-workloads"

NODE = Resource.of("v1", "Node", namespaced=False)
POD = Resource.of("v1", "Pod")
ACCOUNT = Resource.of("v1", "ServiceAccount")
DEPLOYMENT = Resource.of("apps/v1", "Deployment")
BUDGET = Resource.of("policy/v1", "PodDisruptionBudget")

_CLUSTER = ("dev", "dev-weu")
_SAMPLES = "samples"
_MARK = "sandbox.nodeplan/simulated"
_GIB_PER_VCPU = {"E": 8, "F": 2}
_MIB = {"Mi": 1, "Gi": 1024}


def reconcile(work: Work) -> None:
    if (work.namespace, work.name) != _CLUSTER:
        return
    work.list_all(resources.AGENT_POOL, work.namespace)
    wanted: dict[str, Object] = {}
    for pool in work.cloud.resources(work.namespace):
        if f"/managedClusters/{work.name}/" in pool.id:
            work.follow(pool.id)
            made = (
                _make_node(pool, each, n)
                for n, each in enumerate(work.cloud.list_machines(pool.id))
            )
            wanted |= {read_name(node): node for node in made}
    if wanted and work.client.get(resources.NAMESPACE.path(None, _SAMPLES)) is None:
        for sample in _make_samples():
            work.client.ensure(sample, MANAGER)
    _sync_nodes(work, wanted)
    _sync_pods(work, wanted)


def _list_simulated(work: Work, resource: Resource) -> list[Object]:
    return list(work.client.request("GET", resource.path(), labelSelector=_MARK)["items"])


def _delete(work: Work, resource: Resource, obj: Object) -> None:
    work.client.request("DELETE", resource.path_of(obj), {"gracePeriodSeconds": 0})


def _make_node(pool: CloudResource, machine: Machine, number: int) -> Object:
    settings, name = pool.settings["pool"], f"aks-{machine.name}".lower()
    zones = [f"westeurope-{zone}" for zone in settings.get("availabilityZones") or ()] or ["0"]
    labels = {
        **(settings.get("nodeLabels") or {}),
        _MARK: "true",
        "agentpool": pool.cloud_name,
        "kubernetes.azure.com/agentpool": pool.cloud_name,
        "kubernetes.azure.com/mode": settings.get("mode", "User").lower(),
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": settings.get("osType", "Linux").lower(),
        "node.kubernetes.io/instance-type": machine.size,
        "topology.kubernetes.io/region": "westeurope",
        "topology.kubernetes.io/zone": zones[number % len(zones)],
    }
    parts = (re.match(r"([^=:]*)=?([^:]*):(.*)", each) for each in settings.get("nodeTaints") or ())
    taints = [{"key": p[1], "value": p[2], "effect": p[3]} for p in parts if p]
    size = re.match(r"Standard_([A-Z])[A-Z]*(\d+)", machine.size)
    series, vcpus = (size[1], int(size[2])) if size else ("D", 2)
    allocatable = {
        "cpu": f"{vcpus * 950}m",
        "memory": f"{vcpus * _GIB_PER_VCPU.get(series, 4) * 870}Mi",
        "pods": str(settings.get("maxPods") or 110),
    }
    status = {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]}
    return NODE.new(name, labels=labels) | {"spec": {"taints": taints}, "status": status}


def _sync_nodes(work: Work, wanted: dict[str, Object]) -> None:
    live = {read_name(node): node for node in _list_simulated(work, NODE)}
    for name in live.keys() - wanted.keys():
        _delete(work, NODE, live[name])
    for name, node in wanted.items():
        if work.notes.get(name) != node or name not in live:
            if name not in live:
                work.client.request("POST", NODE.path(), node)
            # This also takes off the not-ready taint, which admission gives to a new Node.
            work.client.request("PUT", NODE.path_of(node), node)
            work.notes[name] = node


def _parse_mebibytes(quantity: str) -> int:
    return int(quantity[:-2]) * _MIB[quantity[-2:]] if quantity[-2:] in _MIB else 0


def _sum_memory(spec: Object) -> int:
    return sum(
        _parse_mebibytes(dig(c, "resources.requests.memory", "")) for c in spec["containers"]
    )


def _sync_pods(work: Work, nodes: dict[str, Object]) -> None:
    """Keeps each sample Deployment's pods on nodes, by selector, taints and memory alone."""
    free = {
        name: _parse_mebibytes(node["status"]["allocatable"]["memory"])
        for name, node in nodes.items()
    }
    wanted = {
        f"{read_name(each)}-{each['metadata']['generation']}-{number}": each
        for each in work.list_all(DEPLOYMENT, _SAMPLES)
        for number in range(each["spec"]["replicas"])
    }
    for pod in _list_simulated(work, POD):
        if pod["spec"].get("nodeName") in nodes and read_name(pod) in wanted:
            del wanted[read_name(pod)]
            free[pod["spec"]["nodeName"]] -= _sum_memory(pod["spec"])
        else:
            _delete(work, POD, pod)
    for name, deployment in wanted.items():
        template = deployment["spec"]["template"]
        spec = template["spec"]
        fitting = (n for n in nodes if free[n] >= _sum_memory(spec) and _suits(nodes[n], spec))
        place = max(fitting, key=free.__getitem__, default=None)
        labels = template["metadata"]["labels"] | {_MARK: "true"}
        pod = POD.new(name, _SAMPLES, labels=labels, ownerReferences=[refer_to(deployment)])
        work.client.request("POST", POD.path(_SAMPLES), pod | {"spec": spec | {"nodeName": place}})
        if place:
            free[place] -= _sum_memory(spec)
            work.client.merge(POD.path_of(pod, "status"), {"status": {"phase": "Running"}}, MANAGER)


def _suits(node: Object, spec: Object) -> bool:
    tolerated = {toleration.get("key") for toleration in spec.get("tolerations", ())}
    barring = {t["key"] for t in node["spec"]["taints"] if t["effect"] != "PreferNoSchedule"}
    selected = spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
    return bool(selected and barring <= tolerated)


def _make_samples() -> Iterator[Object]:
    yield resources.NAMESPACE.new(_SAMPLES)
    yield ACCOUNT.new("default", _SAMPLES)
    for name, replicas, memory, selector in (
        ("trainer", 2, "10Gi", {"kubernetes.azure.com/mode": "user"}),
        ("shop", 8, "512Mi", {}),
    ):
        requests = {"cpu": "250m", "memory": memory}
        container = {"name": name, "image": "none", "resources": {"requests": requests}}
        template = {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [container], "nodeSelector": selector},
        }
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
        yield DEPLOYMENT.new(name, _SAMPLES) | {"spec": spec | {"template": template}}
    budget = {"selector": {"matchLabels": {"app": "shop"}}, "maxUnavailable": 1}
    yield BUDGET.new("shop", _SAMPLES) | {"spec": budget}
