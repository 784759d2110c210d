"""The Nodes of a Cluster API deployment."""

from __future__ import annotations

import re
from typing import Any

from nodeplan.capi.arguments import place
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.nodes import nodes_of
from nodeplan.kinds.deployments.selectors import TEMPLATE_LABELS
from nodeplan.kinds.nodes import HasNodes, NewNode, Nodes, fingerprint, known_pairs, taints_of
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import dig
from nodeplan.model.objects import Objects

# Of a Machine's labels, the controller copies only these to its Node.
_COPIED = re.compile(
    r"(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes|node\.cluster\.x-k8s)\.io)"
    r"(/.*)?"
)


class DeploymentNodes(HasNodes):
    def workload_cluster(self, unit: Unit) -> str | None:
        return unit.primary.get("spec.clusterName", str)

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        return nodes_of(unit.primary, live, "status.nodeRef.name")

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        deployment = unit.primary
        machine, boot = (capi.settings_of(deployment, path, objects) for path in capi.REFS)
        joining = dig(boot, "joinConfiguration.nodeRegistration")
        labels = deployment.get(TEMPLATE_LABELS, dict) or {}
        copied = known_pairs({key: labels[key] for key in labels if _COPIED.fullmatch(key)})
        taints = deployment.get(place(deployment, "taints"), list)
        return NewNode(
            labels=_kubelet_labels(dig(joining, "kubeletExtraArgs")) | copied,
            taints=taints_of(dig(joining, "taints", list)) + taints_of(taints),
            machine=machine and fingerprint([machine, boot]),
            relabels=True,
        )


def _kubelet_labels(arguments: Any) -> dict[str, str]:
    """kubeadm's arguments are a map in v1beta1, and a list in v1beta2."""
    if isinstance(arguments, list):
        arguments = {dig(each, "name", str): dig(each, "value") for each in arguments}
    pairs = (pair.partition("=") for pair in (dig(arguments, "node-labels", str) or "").split(","))
    return {key.strip(): value.strip() for key, _, value in pairs if key.strip()}
