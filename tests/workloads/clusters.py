"""Small workload clusters, written as manifests."""

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.testing import plan_between

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
BIGGER = {"vm_size": "Standard_D8s_v5", "rotate": True}


def aks(name="batch", **args):
    usual = {"cluster": "weu", "version": "v1.33.2", "vm_size": "Standard_D4s_v5", "size": 2}
    return lambda: AzureASOManagedMachinePool(name, namespace="fleet", **usual | args)


def node(name, pool="batch", *, labels=None, room=None, **spec):
    own = {HOST: name, "kubernetes.io/os": "linux", "agentpool": pool}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": own | (labels or {})},
        "spec": spec,
        "status": {"allocatable": {"cpu": "3860m", "memory": "14Gi", "pods": "30"} | (room or {})},
    }


def two_nodes(**options):
    return [node("a", **options), node("b", **options)]


def pods(name, on, *, asks=None, kind="Deployment", metadata=None, status=None, **spec):
    """One pod on each of the nodes `on`."""
    labels, owner = {"app": name}, {"apiVersion": "apps/v1", "kind": kind, "name": name}
    if kind == "Deployment":
        labels["pod-template-hash"] = "5d9c"
        owner |= {"kind": "ReplicaSet", "name": f"{name}-5d9c"}
    owners = [owner | {"controller": True, "uid": "1"}] if kind else []
    container = {
        "name": "main",
        "image": "none",
        "resources": {"requests": asks or {"cpu": "100m"}},
    }
    common = {"namespace": "apps", "labels": labels, "ownerReferences": owners} | (metadata or {})
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": common | {"name": f"{name}-{number}"},
            "spec": {"nodeName": where, "containers": [container], **spec},
            "status": status or {"phase": "Running"},
        }
        for number, where in enumerate(on)
    ]


def with_volume(name, on, key, value):
    """A StatefulSet's pod, its claim, and a volume that needs a node label."""
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    reach = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    claim = {"metadata": {"name": name, "namespace": "apps"}, "spec": {"volumeName": name}}
    return [
        *pods(name, [on], kind="StatefulSet", volumes=mounted),
        {"kind": "PersistentVolumeClaim", **claim},
        {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": reach},
    ]


def budget(name, app=None, *, status=None, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "apps", "generation": 1},
        "spec": {"selector": {"matchLabels": {"app": app or name}}, **spec},
        "status": status or {"disruptionsAllowed": 0},
    }


def foreseen(before, after, *manifests, pool="batch", **options):
    """One pool's forecast. Each of `manifests` is a list."""
    everything = [each for some in manifests for each in some]
    plan = plan_between(before, after, workloads=everything, **options)
    assert not plan.failed, plan.diagnostics
    return next(each.workloads for each in plan.pools if each.name == pool)


def said(findings):
    return [(each.name, each.pods, each.certain, each.reason) for each in findings]
