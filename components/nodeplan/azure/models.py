"""The component's arguments, and the object that it is named after."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Required, TypedDict

from nodeplan.azure.agent_pool_models import AgentPoolSettings, Owner
from nodeplan.azure.machine_pool_models import ClusterName, KubernetesVersion, MachinePoolArgs
from nodeplan.model.args import Autoscale, CommonArgs, PoolArgs, RolloutArgs, RotatingArgs
from nodeplan.model.schema import Input, Pattern, Range, Wire


class InfraSpec(TypedDict, total=False):
    resources: Sequence[Mapping[str, Any]]
    """Whole Azure Service Operator objects, one of which is the agent pool."""
    provider_id_list: Annotated[Sequence[str], Wire("providerIDList")]
    """Written by the controller."""


class Infra(TypedDict):
    spec: InfraSpec
    """The objects that the controller creates."""


class AgentPoolArgs(TypedDict, total=False):
    """The embedded ManagedClustersAgentPool as a Kubernetes object."""

    name: Input[str]
    """Its name; by default, the component's. A new name destroys the pool."""
    labels: Input[Mapping[str, Input[str]]]
    """Its labels, which the Nodes do not get."""
    annotations: Input[Mapping[str, Input[str]]]
    """Its annotations."""
    index: Annotated[int, Range(0)]
    """How many of `other_resources` come before it in `spec.resources`; by default none."""


class AzureASOManagedMachinePoolArgs(
    AgentPoolSettings, CommonArgs, RotatingArgs, PoolArgs, RolloutArgs, total=False
):
    namespace: str
    """The namespace of the Cluster."""
    cluster: Required[ClusterName]
    """The name of the Cluster API Cluster."""
    size: Required[Input[Annotated[int, Range(0, 1000)] | Autoscale]]
    """A number of nodes, or a range for the AKS autoscaler."""
    version: KubernetesVersion
    """The Kubernetes version of the nodes, such as "v1.33.2"; without it, AKS chooses."""
    rotate_on_version: bool
    """With `rotate=True`, make a new pool for a new version, so that it can also go down."""
    owner: Input[Owner]
    """The ManagedCluster object, if its name is not the Cluster's."""
    credential_from: Input[str]
    """The Secret with the Azure credential; without it, the operator uses its default one."""
    keep_cloud_resource: bool
    """Leave the pool and `other_resources` in Azure when their objects go. Apply this first."""
    agent_pool: AgentPoolArgs
    """The name, labels and annotations of the embedded object."""
    machine_pool: MachinePoolArgs
    """The name and the other fields of the MachinePool."""
    other_resources: Input[Sequence[Input[Mapping[str, Any]]]]
    """More Azure Service Operator objects, as manifests, that live and die with the pool."""
    api_version: Literal[
        "v1beta1",
        "v1alpha1",
        "infrastructure.cluster.x-k8s.io/v1beta1",
        "infrastructure.cluster.x-k8s.io/v1alpha1",
    ]
    """Pins the object's version; otherwise the newest served, and offline v1beta1."""
    machine_pool_api_version: Literal[
        "v1beta2", "v1beta1", "cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"
    ]
    """Pins the MachinePool's version; otherwise the newest served, and offline v1beta1."""
    agent_pool_api_version: Annotated[
        str,
        Pattern(
            r"(?:containerservice\.azure\.com/)?v(?:1api)?\d{8}(?:preview)?",
            "a version such as v1api20240901 or v20250801",
        ),
    ]
    """Pins the agent pool's version; otherwise v1api20240901, if it is served and will do."""
