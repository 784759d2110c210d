"""The Nodes that kubelets would register. The one API server is the workload cluster too."""

from nodeplan_cli.sandbox.client import Resource
from nodeplan_cli.sandbox.simulated.objects import now

NODE = Resource("v1", "Node", "nodes", namespaced=False)


def register(work, name, provider_id):
    """The Ready Node of a machine that has booted."""
    if node := work.get(NODE, name):
        return node
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), now())
    status = {"conditions": [{"type": "Ready", "status": "True", **times}]}
    return work.create(NODE.new(name) | {"spec": {"providerID": provider_id}, "status": status})
