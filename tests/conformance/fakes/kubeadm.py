"""What kubeadm would leave on a control plane's Node, as far as KubeadmControlPlane looks."""

from nodeplan_cli.sandbox.simulated.objects import read_name
from nodeplan_cli.sandbox.simulated.workloads import POD

_ROLE = "node-role.kubernetes.io/control-plane"
_COMPONENTS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def join(work, node):
    if work.notes.get("joined"):
        return
    for component in _COMPONENTS:
        marks = {
            "labels": {"tier": "control-plane", "component": component},
            "annotations": {"kubernetes.io/config.mirror": "fake"},
        }
        spec = {"nodeName": read_name(node), "containers": [{"name": component, "image": "none"}]}
        pod = POD.new(f"{component}-{read_name(node)}", "kube-system", **marks) | {"spec": spec}
        work.client.ensure(pod, "kubelet")
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        work.client.merge(POD.path_of(pod, "status"), {"status": status}, "kubelet")
    taints = [{"key": _ROLE, "effect": "NoSchedule"}]
    work.edit({"metadata": {"labels": {_ROLE: ""}}, "spec": {"taints": taints}}, node)
    work.notes["joined"] = True
