"""AKS node pools, through Cluster API and Azure Service Operator."""

from typing import TYPE_CHECKING

from nodeplan.azure.agent_pool_models import (
    ArtifactStreamingProfile,
    AutomaticScale,
    CreationData,
    Export,
    GatewayProfile,
    GpuProfile,
    IpTag,
    ManualScale,
    NetworkProfile,
    OperatorSpec,
    Owner,
    PortRange,
    PowerState,
    ResourceReference,
    ScaleProfile,
    SecurityProfile,
    UpgradeSettings,
    VirtualMachineNodes,
    VirtualMachinesProfile,
    WindowsProfile,
)
from nodeplan.azure.machine_pool_models import (
    Bootstrap,
    MachinePoolArgs,
    ObjectReference,
    ReadinessGate,
    TemplateMetadata,
)
from nodeplan.azure.models import AgentPoolArgs, AzureASOManagedMachinePoolArgs
from nodeplan.azure.node_models import KubeletConfig, LinuxOSConfig, Sysctls
from nodeplan.kinds.exports import lazily

__all__ = [
    "AgentPoolArgs",
    "ArtifactStreamingProfile",
    "AutomaticScale",
    "AzureASOManagedMachinePool",
    "AzureASOManagedMachinePoolArgs",
    "Bootstrap",
    "CreationData",
    "Export",
    "GatewayProfile",
    "GpuProfile",
    "IpTag",
    "KubeletConfig",
    "LinuxOSConfig",
    "MachinePoolArgs",
    "ManualScale",
    "NetworkProfile",
    "ObjectReference",
    "OperatorSpec",
    "Owner",
    "PortRange",
    "PowerState",
    "ReadinessGate",
    "ResourceReference",
    "ScaleProfile",
    "SecurityProfile",
    "Sysctls",
    "TemplateMetadata",
    "UpgradeSettings",
    "VirtualMachineNodes",
    "VirtualMachinesProfile",
    "WindowsProfile",
]

if TYPE_CHECKING:
    from nodeplan.azure.components import AzureASOManagedMachinePool
else:
    __getattr__ = lazily(__name__, ".components")
