"""The Nodes of a deployment of Cluster API v1alpha1."""

from __future__ import annotations

from nodeplan.capi_legacy.flavour import CAPI, CLUSTER_LABEL, INLINE, NODE_METADATA, TAINTS
from nodeplan.capi_legacy.resources import stated
from nodeplan.kinds.deployments.nodes import nodes_of
from nodeplan.kinds.nodes import HasNodes, NewNode, Nodes, fingerprint, known_pairs, taints_of
from nodeplan.kinds.protocol import Unit
from nodeplan.model.objects import Objects


class LegacyNodes(HasNodes):
    def workload_cluster(self, unit: Unit) -> str | None:
        return unit.primary.get(CLUSTER_LABEL, str)

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        return nodes_of(unit.primary, live, "status.nodeRef.name")

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        deployment = unit.primary
        inline, key = deployment.get(INLINE), CAPI.class_of(deployment)
        machine_class = objects.get(key) if key and not inline else None
        spec = machine_class.get("providerSpec") if machine_class else inline
        capacity, allocatable = (
            (machine_class and stated(machine_class, name)) or {}
            for name in ("capacity", "allocatable")
        )
        return NewNode(
            labels=known_pairs(deployment.get((*NODE_METADATA, "labels"), dict)),
            taints=taints_of(deployment.get(TAINTS, list)),
            machine=spec and fingerprint([spec, capacity]),
            capacity=capacity,
            allocatable=allocatable,
        )
