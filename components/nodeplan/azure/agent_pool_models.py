"""Azure Service Operator's ManagedClustersAgentPool, in every version that nodeplan knows."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Required, TypedDict

from nodeplan.azure.machine_pool_models import ObjectName
from nodeplan.azure.node_models import KubeletConfig, LinuxOSConfig
from nodeplan.model.schema import Input, Only, Pattern, Range, Wire

V2023_02 = "v1api20230201"
V2023_10 = "v1api20231001"
PREVIEW = "v1api20240402preview"
V2024 = "v1api20240901"
V2025 = "v1api20250801"

_SINCE_2023_10 = Only(V2023_10, PREVIEW, V2024, V2025)
_SINCE_2024 = Only(PREVIEW, V2024, V2025)
_PREVIEW_AND_2025 = Only(PREVIEW, V2025)

_SCOPE = r"/subscriptions/[^/]+(?:/resourcegroups/[^/]+)?"
ArmId = Annotated[
    Input[str],
    Pattern(
        rf"(?i:(?:{_SCOPE})?/providers/[^/]+(?:/[^/]+/[^/]+)+|{_SCOPE})",
        "an Azure resource ID, such as /subscriptions/ID/resourceGroups/NAME/providers/...",
    ),
]
Port = Annotated[Input[int], Range(1, 65535)]


class Owner(TypedDict, total=False):
    """The AKS cluster that holds the pool."""

    name: Input[str]
    """The name of its ManagedCluster object, in the same namespace."""
    arm_id: ArmId
    """Its ID in Azure. Cluster API cannot follow this, so use `name`."""


class ResourceReference(TypedDict, total=False):
    """An Azure resource, by its ID or by the object that manages it."""

    arm_id: ArmId
    """Its ID in Azure."""
    group: Input[str]
    """The object's API group, such as "network.azure.com"."""
    kind: Input[str]
    """The object's kind."""
    name: Input[str]
    """The object's name, in the same namespace."""


class ArtifactStreamingProfile(TypedDict, total=False):
    """Lazy loading of container images."""

    enabled: Input[bool]
    """Start containers before their images have been pulled in full."""


class CreationData(TypedDict, total=False):
    """What the pool is copied from."""

    source_resource_reference: Input[ResourceReference]
    """A node pool snapshot."""


class GatewayProfile(TypedDict, total=False):
    """Settings of a pool in Gateway mode."""

    public_ip_prefix_size: Annotated[Input[int], Wire("publicIPPrefixSize"), Range(28, 31)]
    """The prefix length of its egress addresses, which bounds the number of nodes."""


class GpuProfile(TypedDict, total=False):
    """Who installs GPU drivers."""

    driver: Annotated[Input[Literal["Install", "None"]], Only(V2025)]
    """Whether AKS installs them."""
    install_gpu_driver: Annotated[Input[bool], Wire("installGPUDriver"), Only(PREVIEW)]
    """The preview version's form of `driver`."""


class PortRange(TypedDict, total=False):
    """Ports that are open on each node."""

    port_start: Port
    """The first port."""
    port_end: Port
    """The last port."""
    protocol: Input[Literal["TCP", "UDP"]]
    """The protocol that is let in."""


class IpTag(TypedDict, total=False):
    """A tag on a node's public address."""

    ip_tag_type: Input[str]
    """The tag's type, such as "RoutingPreference"."""
    tag: Input[str]
    """Its value, such as "Internet"."""


class NetworkProfile(TypedDict, total=False):
    """How nodes are reached from outside."""

    allowed_host_ports: Input[Sequence[Input[PortRange]]]
    """Ports to open."""
    application_security_groups_references: Input[Sequence[Input[ResourceReference]]]
    """Application security groups that the nodes join."""
    node_public_ip_tags: Annotated[Input[Sequence[Input[IpTag]]], Wire("nodePublicIPTags")]
    """Tags on the nodes' public addresses."""


class Export(TypedDict, total=False):
    """A value that the operator copies from the agent pool into a ConfigMap or Secret."""

    name: Required[Input[str]]
    """The object to write."""
    key: Input[str]
    """The key to write; leave it out if the expression gives a map."""
    value: Required[Input[str]]
    """A CEL expression over the agent pool."""


class OperatorSpec(TypedDict, total=False):
    """Instructions for Azure Service Operator, which Azure never sees."""

    config_map_expressions: Input[Sequence[Input[Export]]]
    """Values to publish in ConfigMaps."""
    secret_expressions: Input[Sequence[Input[Export]]]
    """Values to publish in Secrets."""


class PowerState(TypedDict, total=False):
    """Whether the nodes run."""

    code: Input[Literal["Running", "Stopped"]]
    """Stopped turns off every node of a User pool."""


class SecurityProfile(TypedDict, total=False):
    """Trusted launch and SSH."""

    enable_secure_boot: Input[bool]
    """Boot only signed code."""
    enable_vtpm: Annotated[Input[bool], Wire("enableVTPM")]
    """Give each node a virtual TPM."""
    ssh_access: Annotated[Input[Literal["Disabled", "LocalUser"]], _PREVIEW_AND_2025]
    """Whether nodes accept SSH."""


class UpgradeSettings(TypedDict, total=False):
    """How AKS rolls the nodes."""

    max_surge: Input[str]
    """Spare nodes added during a roll, such as "1" or "33%"."""
    max_unavailable: Annotated[Input[str], Only(V2025)]
    """Nodes that may be out of service during a roll, such as "1" or "10%"."""
    drain_timeout_in_minutes: Annotated[Input[int], Range(1, 1440), _SINCE_2023_10]
    """How long one node may take to drain."""
    node_soak_duration_in_minutes: Annotated[Input[int], Range(0, 30), _SINCE_2024]
    """The pause after each node is drained."""
    undrainable_node_behavior: Annotated[Input[Literal["Cordon", "Schedule"]], _PREVIEW_AND_2025]
    """The state in which a node is left if it cannot be drained."""


class VirtualMachineNodes(TypedDict, total=False):
    """The nodes of one size."""

    count: Input[int]
    """How many there are."""
    size: Input[str]
    """Their VM size."""


class ManualScale(TypedDict, total=False):
    """A fixed number of single VMs."""

    count: Input[int]
    """How many to run."""
    size: Annotated[Input[str], Only(V2025)]
    """Their VM size."""
    sizes: Annotated[Input[Sequence[Input[str]]], Only(PREVIEW)]
    """VM sizes to try, in order."""


class AutomaticScale(TypedDict, total=False):
    """An autoscaled number of single VMs."""

    min_count: Input[int]
    """The fewest to run."""
    max_count: Input[int]
    """The most to run."""
    sizes: Input[Sequence[Input[str]]]
    """VM sizes to try, in order."""


class ScaleProfile(TypedDict, total=False):
    """The groups of VMs in a pool."""

    manual: Input[Sequence[Input[ManualScale]]]
    """Groups of a fixed size."""
    autoscale: Annotated[Input[Sequence[Input[AutomaticScale]]], Only(PREVIEW)]
    """Autoscaled groups."""


class VirtualMachinesProfile(TypedDict, total=False):
    """Settings of a pool of type VirtualMachines."""

    scale: Input[ScaleProfile]
    """Its sizes and counts."""


class WindowsProfile(TypedDict, total=False):
    """Settings of Windows nodes."""

    disable_outbound_nat: Input[bool]
    """Turn off the node's own NAT for pod traffic."""


OsSku = Literal[
    "Ubuntu",
    "Ubuntu2204",
    "AzureLinux",
    "AzureLinux3",
    "CBLMariner",
    "Mariner",
    "Windows2019",
    "Windows2022",
    "WindowsAnnual",
]


class AgentPoolSettings(TypedDict, total=False):
    """The fields that an argument sets as they are."""

    azure_name: Annotated[Input[str], Pattern(r"(?s:.+)", "a name, not empty")]
    """The pool's name in AKS; by default it is derived from the component's name."""
    mode: Input[Literal["System", "User", "Gateway"]]
    """What the pool is for; the component's default is User."""
    vm_size: Input[str]
    """The size of each node, such as "Standard_D8s_v5"; without it, AKS chooses."""
    type: Input[Literal["VirtualMachineScaleSets", "AvailabilitySet", "VirtualMachines"]]
    """How Azure groups the VMs."""
    availability_zones: Input[Sequence[Input[str]]]
    """The zones to spread over, as text: ["1", "2", "3"]."""
    orchestrator_version: Input[str]
    """A Kubernetes version such as "1.33", for a pool that sets no `version`."""
    max_pods: Annotated[Input[int], Range(10, 250)]
    """The pod limit of each node."""
    node_labels: Input[Mapping[str, Input[str]]]
    """Labels of each Node."""
    node_taints: Input[Sequence[Input[str]]]
    """Taints of each Node, written as "key=value:Effect"."""
    node_initialization_taints: Annotated[Input[Sequence[Input[str]]], Only(PREVIEW)]
    """Taints that a Node starts with, and that AKS does not put back once removed."""
    tags: Input[Mapping[str, Input[str]]]
    """Azure tags of the scale set."""
    upgrade_settings: Input[UpgradeSettings]
    """How AKS rolls the nodes."""
    scale_down_mode: Input[Literal["Delete", "Deallocate"]]
    """What becomes of a VM when the pool shrinks."""
    power_state: Input[PowerState]
    """Whether the nodes run."""
    scale_set_priority: Input[Literal["Regular", "Spot"]]
    """Spot nodes are cheaper, and Azure may take them back."""
    scale_set_eviction_policy: Input[Literal["Delete", "Deallocate"]]
    """What becomes of a Spot VM that Azure takes back."""
    spot_max_price: Input[float]
    """The most to pay for a Spot VM, in US dollars an hour; -1 is the regular price."""
    os_type: Input[Literal["Linux", "Windows"]]
    """The operating system; Linux unless set."""
    os_sku: Annotated[Input[OsSku], Wire("osSKU")]
    """Its distribution or release."""
    os_disk_size_gb: Annotated[Input[int], Wire("osDiskSizeGB"), Range(0, 2048)]
    """The size of the system disk; 0 lets AKS choose."""
    os_disk_type: Input[Literal["Ephemeral", "Managed"]]
    """Whether the system disk is local to the VM or a managed disk."""
    kubelet_disk_type: Input[Literal["OS", "Temporary"]]
    """The disk that holds images and emptyDir volumes."""
    kubelet_config: Input[KubeletConfig]
    """Kubelet settings."""
    linux_os_config: Annotated[Input[LinuxOSConfig], Wire("linuxOSConfig")]
    """Kernel and swap settings."""
    windows_profile: Annotated[Input[WindowsProfile], _SINCE_2024]
    """Settings of Windows nodes."""
    message_of_the_day: Annotated[Input[str], _PREVIEW_AND_2025]
    """The login banner of Linux nodes, in base64."""
    workload_runtime: Input[Literal["OCIContainer", "WasmWasi", "KataMshvVmIsolation"]]
    """The sort of workload that nodes can run."""
    artifact_streaming_profile: Annotated[Input[ArtifactStreamingProfile], Only(PREVIEW)]
    """Lazy loading of container images."""
    gpu_instance_profile: Input[Literal["MIG1g", "MIG2g", "MIG3g", "MIG4g", "MIG7g"]]
    """How each GPU is partitioned."""
    gpu_profile: Annotated[Input[GpuProfile], _PREVIEW_AND_2025]
    """Who installs GPU drivers."""
    security_profile: Annotated[Input[SecurityProfile], _SINCE_2024]
    """Trusted launch and SSH."""
    enable_fips: Annotated[Input[bool], Wire("enableFIPS")]
    """Use a node image with FIPS cryptography."""
    enable_encryption_at_host: Input[bool]
    """Encrypt temporary disks and disk caches on the host."""
    enable_custom_ca_trust: Annotated[Input[bool], Wire("enableCustomCATrust"), Only(PREVIEW)]
    """Make nodes trust the cluster's own certificate authorities."""
    enable_ultra_ssd: Annotated[Input[bool], Wire("enableUltraSSD")]
    """Let nodes attach Ultra disks."""
    enable_node_public_ip: Annotated[Input[bool], Wire("enableNodePublicIP")]
    """Give each node a public address."""
    node_public_ip_prefix_reference: Annotated[
        Input[ResourceReference], Wire("nodePublicIPPrefixReference")
    ]
    """The prefix that those addresses come from."""
    vnet_subnet_reference: Input[ResourceReference]
    """The subnet of the nodes."""
    pod_subnet_reference: Input[ResourceReference]
    """A separate subnet for pods."""
    pod_ip_allocation_mode: Annotated[
        Input[Literal["DynamicIndividual", "StaticBlock"]],
        Wire("podIPAllocationMode"),
        _PREVIEW_AND_2025,
    ]
    """How addresses of the pod subnet are given to nodes."""
    network_profile: Annotated[Input[NetworkProfile], _SINCE_2023_10]
    """How nodes are reached from outside."""
    gateway_profile: Annotated[Input[GatewayProfile], _PREVIEW_AND_2025]
    """Settings of a pool in Gateway mode."""
    proximity_placement_group_reference: Input[ResourceReference]
    """A placement group that keeps the VMs close together."""
    host_group_reference: Input[ResourceReference]
    """Dedicated hosts to run on."""
    capacity_reservation_group_reference: Annotated[Input[ResourceReference], _SINCE_2023_10]
    """Reserved capacity to draw on."""
    creation_data: Input[CreationData]
    """What the pool is copied from."""
    virtual_machines_profile: Annotated[Input[VirtualMachinesProfile], _PREVIEW_AND_2025]
    """Settings of a pool of type VirtualMachines."""
    virtual_machine_nodes_status: Annotated[
        Input[Sequence[Input[VirtualMachineNodes]]], _PREVIEW_AND_2025
    ]
    """Such a pool's nodes by size. Azure reports this, though the spec accepts it too."""
    operator_spec: Input[OperatorSpec]
    """Values that the operator publishes in ConfigMaps and Secrets."""


class AgentPoolSpec(AgentPoolSettings, total=False):
    owner: Required[Owner]
    """The AKS cluster that holds the pool."""
    count: int
    """The number of nodes. Leave it to the MachinePool's `replicas`."""
    enable_auto_scaling: bool
    """Let the AKS autoscaler set the number of nodes."""
    min_count: Annotated[int, Range(0, 1000)]
    """The autoscaler's lower bound."""
    max_count: Annotated[int, Range(0, 1000)]
    """The autoscaler's upper bound."""


class EmbeddedMetadata(TypedDict, total=False):
    name: Required[ObjectName]
    """The object's name, which is its identity."""
    labels: Mapping[str, str]
    """Its labels."""
    annotations: Mapping[str, str]
    """Its annotations."""


class Embedded(TypedDict, total=False):
    """An entry of `spec.resources`."""

    api_version: Required[str]
    """Its group and version."""
    kind: Required[str]
    """Its kind."""
    metadata: Required[Mapping[str, Any]]
    """Its name, labels and annotations."""


class AgentPool(Embedded, total=False):
    spec: Required[AgentPoolSpec]
    """The pool as AKS is asked for it."""
    status: Mapping[str, Any]
    """Ignored, since the operator writes the status."""


VALUE_VERSIONS: Mapping[tuple[str, str], tuple[str, ...]] = {
    ("mode", "Gateway"): (PREVIEW, V2025),
    ("type", "VirtualMachines"): (PREVIEW, V2025),
    ("osSKU", "AzureLinux"): (V2023_10, PREVIEW, V2024, V2025),
    ("osSKU", "AzureLinux3"): (V2025,),
    ("osSKU", "Ubuntu2204"): (V2025,),
    ("osSKU", "Mariner"): (PREVIEW,),
    ("osSKU", "WindowsAnnual"): (PREVIEW,),
    ("workloadRuntime", "KataMshvVmIsolation"): (PREVIEW,),
}
"""The values that only some versions have, by field."""
