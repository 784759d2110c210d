"""The kinds that the sandbox serves, each at the version that it stores."""

from nodeplan_cli.sandbox.client import Resource

NAMESPACE = Resource.of("v1", "Namespace", namespaced=False)
SECRET = Resource.of("v1", "Secret")
CONFIG_MAP = Resource.of("v1", "ConfigMap")
CRD = Resource.of("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)

SERVED: dict[Resource, tuple[str, ...]] = {}
"""Every custom resource, with all of its served versions."""


def _serve(api_version: str, kind: str, *others: str, namespaced: bool = True) -> Resource:
    resource = Resource.of(api_version, kind, namespaced=namespaced)
    SERVED[resource] = (*others, api_version.rpartition("/")[2])
    return resource


_CAPI = "cluster.x-k8s.io/v1beta2"
_CAPZ = "infrastructure.cluster.x-k8s.io/v1beta1"
CLUSTER = _serve(_CAPI, "Cluster", "v1beta1")
MACHINE_POOL = _serve(_CAPI, "MachinePool", "v1beta1")
CONTROL_PLANE = _serve(_CAPZ, "AzureASOManagedControlPlane", "v1alpha1")
INFRA_POOL = _serve(_CAPZ, "AzureASOManagedMachinePool", "v1alpha1")
AGENT_POOL = _serve(
    "containerservice.azure.com/v1api20250801",
    "ManagedClustersAgentPool",
    "v1api20231001",
    "v1api20240901",
)
MANAGED_CLUSTER = _serve("containerservice.azure.com/v1api20250801", "ManagedCluster")
_serve("network.azure.com/v1api20240301", "VirtualNetworksSubnet")

KUBEADM_PLANE = _serve("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane")
CAPI_DEPLOYMENT = _serve(_CAPI, "MachineDeployment", "v1beta1")
CAPI_SET = _serve(_CAPI, "MachineSet")
CAPI_MACHINE = _serve(_CAPI, "Machine")
_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
MACHINE_TEMPLATES = (
    _serve(f"{_INFRASTRUCTURE}/v1beta2", "AWSMachineTemplate"),
    _serve(f"{_INFRASTRUCTURE}/v1beta1", "AzureMachineTemplate"),
    _serve(f"{_INFRASTRUCTURE}/v1beta1", "HCloudMachineTemplate"),
    _serve(f"{_INFRASTRUCTURE}/v1beta2", "VSphereMachineTemplate", "v1beta1"),
)
_serve("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate", "v1beta1")
_serve("bootstrap.cluster.x-k8s.io/v1alpha3", "TalosConfigTemplate")

_COMPUTE = "compute.cnrm.cloud.google.com/v1beta1"
_CONTAINER = "container.cnrm.cloud.google.com/v1beta1"
NODE_GROUP = _serve(_COMPUTE, "ComputeNodeGroup")
NODE_TEMPLATE = _serve(_COMPUTE, "ComputeNodeTemplate")
INSTANCE = _serve(_COMPUTE, "ComputeInstance")
_serve(_COMPUTE, "ComputeInstanceTemplate")
CONTAINER_CLUSTER = _serve(_CONTAINER, "ContainerCluster")
CONTAINER_NODE_POOL = _serve(_CONTAINER, "ContainerNodePool")

_GARDENER = "machine.sapcloud.io/v1alpha1"
GARDENER_CLASS = _serve(_GARDENER, "MachineClass")
GARDENER_DEPLOYMENT = _serve(_GARDENER, "MachineDeployment")
GARDENER_SET = _serve(_GARDENER, "MachineSet")
GARDENER_MACHINE = _serve(_GARDENER, "Machine")

_LEGACY = "cluster.k8s.io/v1alpha1"
_serve(_LEGACY, "Cluster")
LEGACY_CLASS = _serve(_LEGACY, "MachineClass")
LEGACY_DEPLOYMENT = _serve(_LEGACY, "MachineDeployment")
LEGACY_SET = _serve(_LEGACY, "MachineSet")
LEGACY_MACHINE = _serve(_LEGACY, "Machine")

DEPLOYMENTS = (GARDENER_DEPLOYMENT, LEGACY_DEPLOYMENT, CAPI_DEPLOYMENT)

NODE_POOL = _serve("karpenter.sh/v1", "NodePool", namespaced=False)
NODE_CLAIM = _serve("karpenter.sh/v1", "NodeClaim", namespaced=False)
EC2_NODE_CLASS = _serve("karpenter.k8s.aws/v1", "EC2NodeClass", namespaced=False)
AKS_NODE_CLASS = _serve("karpenter.azure.com/v1beta1", "AKSNodeClass", "v1alpha2", namespaced=False)

_SIDERO = "metal.sidero.dev/v1alpha2"
_ARGES = "metal.arges.dev/v1alpha1"
_CAPS = "infrastructure.cluster.x-k8s.io/v1alpha3"
SERVER = _serve(_SIDERO, "Server", "v1alpha1", namespaced=False)
SERVER_CLASS = _serve(_SIDERO, "ServerClass", "v1alpha1", namespaced=False)
ENVIRONMENT = _serve(_SIDERO, "Environment", "v1alpha1", namespaced=False)
ARGES_SERVER = _serve(_ARGES, "Server", namespaced=False)
ARGES_SERVER_CLASS = _serve(_ARGES, "ServerClass", namespaced=False)
SERVER_BINDING = _serve(_CAPS, "ServerBinding", namespaced=False)
METAL_MACHINE = _serve(_CAPS, "MetalMachine")
METAL_MACHINE_TEMPLATE = _serve(_CAPS, "MetalMachineTemplate")
