"""Karpenter's pools, and their node classes on AWS and Azure."""

from typing import TYPE_CHECKING

from nodeplan.karpenter.aws_models import (
    AmiTerm,
    BlockDevice,
    ConnectionTracking,
    CpuOptions,
    Ebs,
    Ec2Kubelet,
    MetadataOptions,
    NetworkInterface,
    PlacementGroup,
    ReservationTerm,
    SecurityGroupTerm,
    SubnetTerm,
)
from nodeplan.karpenter.azure_models import (
    AksKubelet,
    ArtifactStreaming,
    DnsOverride,
    Gpu,
    LinuxOSConfig,
    LocalDns,
    Security,
    Sysctls,
)
from nodeplan.karpenter.models import Budget, NodeClassRef, Requirement, Taint
from nodeplan.kinds.exports import lazily

__all__ = [
    "AKSNodeClass",
    "AksKubelet",
    "AmiTerm",
    "ArtifactStreaming",
    "BlockDevice",
    "Budget",
    "ConnectionTracking",
    "CpuOptions",
    "DnsOverride",
    "EC2NodeClass",
    "Ebs",
    "Ec2Kubelet",
    "Gpu",
    "LinuxOSConfig",
    "LocalDns",
    "MetadataOptions",
    "NetworkInterface",
    "NodeClassRef",
    "NodePool",
    "PlacementGroup",
    "Requirement",
    "ReservationTerm",
    "Security",
    "SecurityGroupTerm",
    "SubnetTerm",
    "Sysctls",
    "Taint",
]

if TYPE_CHECKING:
    from nodeplan.karpenter.components import AKSNodeClass, EC2NodeClass, NodePool
else:
    __getattr__ = lazily(__name__, ".components")
