"""The sandbox's sample workloads follow the machines of its dev cluster."""

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.testing import declare
from tests.support.clusters import eventually


def test_sample_pods_run_on_a_node_for_each_machine(sandbox):
    def program():
        AzureASOManagedMachinePool(
            "sample",
            namespace="dev",
            cluster="dev-weu",
            version="v1.33.2",
            vm_size="Standard_D4s_v5",
            size=3,
            node_labels={"team": "ml"},
        )

    def read():
        return WorkloadClusters(str(sandbox.kubeconfig)).read("nodeplan-sandbox")

    def running():
        return sum(pod.started for (place, _), pod in read().pods.items() if place == "samples")

    manifests = declare(program).manifests
    for manifest in manifests:
        sandbox.apply(manifest)
    eventually(lambda: running() == 10)
    nodes = [node for node in read().nodes.values() if node.labels.get("team") == "ml"]
    assert [node.taints for node in nodes] == [()] * 3

    sandbox.delete(manifests[1]["apiVersion"], "MachinePool", "sample", "dev")
    eventually(lambda: not any(node.name in read().nodes for node in nodes) and not running())
