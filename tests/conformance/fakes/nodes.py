"""The Nodes that kubelets would register. The one API server is the workload cluster too."""

from nodeplan_cli.sandbox.simulated.objects import dig, has_condition, now
from nodeplan_cli.sandbox.simulated.workloads import NODE

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


def register(work, name, provider_id, *, ready=True):
    """A machine's Node, made if need be. Once it is Ready, it stays so."""
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), now())
    condition = {"type": "Ready", "status": str(ready), **times}
    if not (node := work.get(NODE, name)):
        calm = [{"type": each, "status": "False", **times} for each in _PRESSURES]
        body = {"spec": {"providerID": provider_id}, "status": {"conditions": [condition, *calm]}}
        return work.create(NODE.new(name) | body)
    if ready and not is_ready(node):
        others = [each for each in dig(node, "status.conditions") if each["type"] != "Ready"]
        work.report(node["status"] | {"conditions": [condition, *others]}, node)
    return work.get(NODE, name)


def is_ready(node):
    return has_condition(node, "Ready")
