"""A Gardener deployment's Nodes."""

from __future__ import annotations

from nodeplan.gardener.flavour import GARDENER, NODE_TEMPLATE, TAINTS
from nodeplan.kinds.deployments.nodes import nodes_of
from nodeplan.kinds.nodes import (
    INSTANCE_TYPE,
    HasNodes,
    NewNode,
    Nodes,
    fingerprint,
    known_pairs,
    taints_of,
)
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import dig
from nodeplan.model.objects import Objects


class GardenerNodes(HasNodes):
    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        # Older controllers keep the name in the status.
        return nodes_of(unit.primary, live, "metadata.labels.node", "status.node")

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        deployment = unit.primary
        key = GARDENER.class_of(deployment)
        machine_class = objects.get(key) if key else None
        body = machine_class.body if machine_class else {}
        template = dig(body, "nodeTemplate", dict) or {}
        derived = {
            INSTANCE_TYPE: template.get("instanceType"),
            "kubernetes.io/arch": template.get("architecture"),
        }
        declared = deployment.get((*NODE_TEMPLATE, "metadata", "labels"), dict)
        zone, extended = dig(template, "zone", str), known_pairs(template.get("virtualCapacity"))
        return NewNode(
            labels=known_pairs(derived) | known_pairs(declared),
            taints=taints_of(deployment.get(TAINTS, list)),
            zones=[zone] if zone else None,
            machine=fingerprint([body.get("providerSpec"), template]) if body else None,
            capacity=known_pairs(template.get("capacity")),
            allocatable=extended,
            relabels=True,
        )
