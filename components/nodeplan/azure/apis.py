"""The objects behind one AKS pool, and the choice of their versions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from nodeplan.azure import agent_pool_models as versions
from nodeplan.azure.machine_pool_models import MachinePool
from nodeplan.azure.models import Infra
from nodeplan.kinds.protocol import Api, Read
from nodeplan.model.manifest import Steps, leaves, peek
from nodeplan.model.objects import Served
from nodeplan.model.schema import read_shape


class _MachinePoolApi(Api, frozen=True):
    def api_version(self, served: Served, pinned: str | None = None) -> str:
        # Offline, v1beta1 suits the most clusters; where v1beta2 is served, v1beta1 is deprecated.
        offline = None if self.group_kind in served else "v1beta1"
        return super().api_version(served, pinned or offline)


INFRA = Api(
    group="infrastructure.cluster.x-k8s.io",
    kind="AzureASOManagedMachinePool",
    plural="azureasomanagedmachinepools",
    versions={"v1beta1": Infra, "v1alpha1": Infra},
    controller="Cluster API Provider Azure 1.15 or later",
)
MACHINE_POOL = _MachinePoolApi(
    group="cluster.x-k8s.io",
    kind="MachinePool",
    plural="machinepools",
    versions={"v1beta2": MachinePool, "v1beta1": MachinePool},
    controller="Cluster API",
)

AGENT_POOL = ("containerservice.azure.com", "ManagedClustersAgentPool")
MANAGED_CLUSTER = ("containerservice.azure.com", "ManagedCluster")
CLUSTER = (MACHINE_POOL.group, "Cluster")
CONTROL_PLANE = (INFRA.group, "AzureASOManagedControlPlane")
SECRET = ("", "Secret")

READS = (
    Read(*AGENT_POOL, "what Azure reports of AKS pools", for_readiness=True),
    Read(*MANAGED_CLUSTER, "whether a new AKS pool would take over one that runs"),
    Read(*CLUSTER, "whether the Clusters of AKS pools exist and are paused", for_readiness=True),
    Read(*CONTROL_PLANE, "AKS pools against their control planes"),
    Read("network.azure.com", "VirtualNetworksSubnet", "which subnets AKS pools name"),
    Read(*SECRET, "that the credentials of AKS pools exist", names_only=True),
)

AGENT_POOL_VERSIONS = (
    versions.V2024,
    "v20240901",
    versions.V2025,
    "v20250801",
    versions.V2023_10,
    versions.PREVIEW,
    versions.V2023_02,
)
"""The agent pool versions that nodeplan can check, in order of preference."""


def find_schema(version: str) -> str | None:
    """The name under which the models know an agent pool version, if they do."""
    return re.sub(r"^v(?:1api)?", "v1api", version) if version in AGENT_POOL_VERSIONS else None


def has_field(version: str, steps: Steps) -> bool:
    """Whether this schema version has a field of the spec. One that no model knows passes."""
    shape = read_shape(versions.AgentPoolSpec)
    for step in steps:
        if shape.item:
            shape = shape.item
        elif field := shape.index_fields(wire=True).get(str(step)):
            if field.versions and version not in field.versions:
                return False
            shape = field.shape
        else:
            break
    return True


def find_missing_values(version: str, spec: Any) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Each field whose value this schema version lacks, with the value and where it exists."""
    for (field, value), having in versions.VALUE_VERSIONS.items():
        if version not in having and peek(spec, field) == value:
            yield field, value, having


def choose_version(spec: Any, served: Served) -> str:
    """The first preferred version that the cluster serves and that can express the spec."""
    offered = served.get(AGENT_POOL) or AGENT_POOL_VERSIONS
    known = [version for version in AGENT_POOL_VERSIONS if version in offered]
    stable = sorted((v for v in offered if re.fullmatch(r"v\d{8}", v)), reverse=True)
    candidates = [*known, *stable] or [versions.V2024]
    fields = [steps for steps, _ in leaves(spec)]

    def fits(candidate: str) -> bool:
        # A version newer than the models is taken to have what the newest known one has.
        version = find_schema(candidate) or versions.V2025
        has_fields = all(has_field(version, steps) for steps in fields)
        return has_fields and not any(find_missing_values(version, spec))

    return next(filter(fits, candidates), candidates[0])
