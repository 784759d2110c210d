"""The filters agree, node by node, with answers recorded from kube-scheduler."""

import json

import pytest

from nodeplan.workloads.forecast import forecast
from nodeplan.workloads.inventory import Inventory
from nodeplan.workloads.node_index import NodeIndex
from nodeplan.workloads.placing import Occupancy, Trial
from nodeplan.workloads.pod_index import PodIndex, group_pods
from nodeplan.workloads.stranding import NodeChange
from tests.support.shared import shared

RECORDED = json.loads(shared("cases/pod-fit.json").read_text())


def inventory_of(case):
    """The case's pending pod is on one more node, `old`."""
    pod = case["pod"] | {"spec": case["pod"]["spec"] | {"nodeName": "old"}}
    objects = {
        "Node": [*case["nodes"], {"metadata": {"name": "old"}}],
        "Pod": [*case["pods"], pod],
        "Namespace": [
            {"metadata": {"name": name, "labels": labels}}
            for name, labels in RECORDED["namespaces"].items()
        ],
    }
    if volume := case.get("volume"):
        claim = pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]
        metadata = {"name": claim, "namespace": pod["metadata"]["namespace"]}
        objects["PersistentVolume"] = [volume | {"metadata": volume["metadata"] | {"name": "pv"}}]
        objects["PersistentVolumeClaim"] = [{"metadata": metadata, "spec": {"volumeName": "pv"}}]
    return Inventory(each | {"kind": kind} for kind, some in objects.items() for each in some)


def feasible(inventory):
    nodes = [node for node in inventory.nodes.values() if node.name != "old"]
    places = {node.name: index for index, node in enumerate(nodes)}
    pods = inventory.pods.values()
    node_index, pod_index = NodeIndex(nodes), PodIndex(inventory, pods)
    ground = Occupancy(
        node_index, pod_index, [(pod, places[pod.node]) for pod in pods if pod.node in places]
    )
    groups = group_pods([pod for pod in pods if pod.node == "old"], inventory, pod_index)
    return {
        nodes[i].name for i in Trial(ground, groups, node_index.everything).find_feasible(groups[0])
    }


@pytest.mark.parametrize("topic", sorted({case["topic"] for case in RECORDED["cases"]}))
def test_the_same_nodes_are_feasible_and_the_same_pods_stranded(topic):
    for case in (case for case in RECORDED["cases"] if case["topic"] == topic):
        inventory = inventory_of(case)
        assert feasible(inventory) == set(case["feasible"]), case["seed"]
        result = forecast(inventory, [NodeChange(pool="p", drained=[inventory.nodes["old"]])])["p"]
        assert [bool(each.reason) for each in result.stranded] == [True] * (not case["fits"])
