"""The arguments and the object of an EC2NodeClass."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Required, TypedDict

from nodeplan.karpenter.models import Text, Texts
from nodeplan.kinds.deployments.models import QUANTITY
from nodeplan.model.args import CommonArgs, Count
from nodeplan.model.schema import Input, Pattern, Range, Wire

Switch = Input[Literal["enabled", "disabled"]]
Percent = Annotated[Input[int], Range(0, 100)]
_THRESHOLD = Pattern(
    rf"(?:\d{{1,2}}(?:\.\d{{1,2}})?|100)%|{QUANTITY.regex}", "a quantity or a share"
)
Amounts = Input[Mapping[str, Annotated[Text, QUANTITY]]]
Thresholds = Input[Mapping[str, Annotated[Text, _THRESHOLD]]]
_ALIAS = Pattern(
    r"(?:al2|al2023|bottlerocket)@[\w.-]{1,17}|windows20(?:19|22|25)@latest",
    "a family and a version, such as al2023@v20250807",
)
_VOLUME = Pattern(
    r"(?:[1-9]\d{0,3}|[1-4]\d{4}|5[0-8]\d{3}|59000)Gi|(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-3]\d{3}|64000)G"
    r"|(?:[1-9]|[1-5][0-7]|58)Ti|(?:[1-9]|[1-5]\d|6[0-4])T",
    "a size in Gi, G, Ti or T, such as 100Gi",
)


def _match_id(prefix: str) -> Pattern:
    return Pattern(f"{prefix}-[0-9a-z]+", f"an id that starts with {prefix}-")


AmiFamily = Literal[
    "AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022", "Windows2025"
]


class AmiTerm(TypedDict, total=False):
    """Selects images. Of those that suit a node, the newest is used."""

    alias: Annotated[Text, _ALIAS]
    """An EKS image. `@latest` replaces every node at each release."""
    id: Annotated[Text, _match_id("ami")]
    """One image."""
    name: Text
    """Its name, with `*` for any text."""
    owner: Text
    """An account id, `self` or `amazon`."""
    ssm_parameter: Text
    """A parameter that holds its id."""
    tags: Texts
    """Tags that it must have."""


class SubnetTerm(TypedDict, total=False):
    """Selects subnets."""

    id: Annotated[Text, _match_id("subnet")]
    """One subnet."""
    tags: Texts
    """Tags that they must have."""


class SecurityGroupTerm(TypedDict, total=False):
    """Selects security groups. Every node has them all."""

    id: Annotated[Text, _match_id("sg")]
    """One group."""
    name: Text
    """Its name."""
    tags: Texts
    """Tags that they must have."""


class ReservationTerm(TypedDict, total=False):
    """Selects capacity reservations."""

    id: Annotated[Text, _match_id("cr")]
    """One reservation."""
    instance_match_criteria: Input[Literal["open", "targeted"]]
    """Which instances they accept."""
    owner_id: Annotated[Text, Wire("ownerID"), Pattern(r"\d{12}", "an account id")]
    """The account that holds them."""
    tags: Texts
    """Tags that they must have."""


class PlacementGroup(TypedDict, total=False):
    """Names a placement group in one of two ways."""

    id: Annotated[Text, _match_id("pg")]
    """Its id."""
    name: Text
    """Its name."""


class Ebs(TypedDict, total=False):
    """An EBS volume."""

    delete_on_termination: Input[bool]
    """It goes with its instance."""
    encrypted: Input[bool]
    """It is encrypted."""
    iops: Input[int]
    """Operations a second."""
    kms_key_id: Annotated[Text, Wire("kmsKeyID")]
    """The key that encrypts it."""
    snapshot_id: Annotated[Text, Wire("snapshotID")]
    """What it starts from."""
    throughput: Input[int]
    """In MiB/s, for gp3."""
    volume_initialization_rate: Annotated[Input[int], Range(100, 300)]
    """How fast the snapshot is loaded, in MiB/s."""
    volume_size: Annotated[Text, _VOLUME]
    """Its size."""
    volume_type: Input[Literal["standard", "io1", "io2", "gp2", "sc1", "st1", "gp3"]]
    """Its type."""


class BlockDevice(TypedDict, total=False):
    """A disk of every node."""

    device_name: Text
    """Such as /dev/xvda."""
    ebs: Ebs
    """The volume behind it."""
    root_volume: Input[bool]
    """It holds the kubelet's directory."""


class ConnectionTracking(TypedDict, total=False):
    """How many seconds an idle connection is tracked for."""

    tcp_established_timeout: Annotated[Input[int], Range(60, 432000)]
    """For TCP."""
    udp_stream_timeout: Annotated[Input[int], Range(60, 180)]
    """For UDP that has gone both ways."""
    udp_timeout: Annotated[Input[int], Range(30, 60)]
    """For other UDP."""


class CpuOptions(TypedDict, total=False):
    """Features of the processor."""

    nested_virtualization: Switch
    """Whether nodes can run VMs."""


class ImageCollection(TypedDict, total=False):
    image_gc_high_threshold_percent: Annotated[Percent, Wire("imageGCHighThresholdPercent")]
    """The use of the disk at which unused images are deleted."""
    image_gc_low_threshold_percent: Annotated[Percent, Wire("imageGCLowThresholdPercent")]
    """The use at which that stops."""
    cpu_cfs_quota: Annotated[Input[bool], Wire("cpuCFSQuota")]
    """Whether CPU limits are enforced."""


class Ec2Kubelet(ImageCollection, total=False):
    """The kubelet's settings."""

    cluster_dns: Annotated[Input[Sequence[Text]], Wire("clusterDNS")]
    """The addresses of the cluster's DNS."""
    eviction_hard: Thresholds
    """For each signal, the level at which pods are evicted at once."""
    eviction_soft: Thresholds
    """The same, after a grace period."""
    eviction_soft_grace_period: Texts
    """That period, for each signal."""
    eviction_max_pod_grace_period: Input[int]
    """The most seconds that such a pod gets to stop."""
    kube_reserved: Amounts
    """Resources kept for Kubernetes."""
    system_reserved: Amounts
    """Resources kept for the operating system."""
    max_pods: Count
    """The most pods on a node."""
    pods_per_core: Count
    """The most pods for each core."""


class MetadataOptions(TypedDict, total=False):
    """How nodes reach the instance metadata service."""

    http_endpoint: Switch
    """Enabled by default."""
    http_protocol_ipv6: Annotated[Switch, Wire("httpProtocolIPv6")]
    """Disabled by default."""
    http_put_response_hop_limit: Annotated[Input[int], Range(1, 64)]
    """1 by default, which keeps pods out."""
    http_tokens: Input[Literal["required", "optional"]]
    """Required by default."""


class NetworkInterface(TypedDict):
    """A network interface of every node."""

    device_index: Count
    """Its place on the card."""
    interface_type: Input[Literal["interface", "efa-only"]]
    """Its type."""
    network_card_index: Count
    """Its card."""


class Ec2Spec(TypedDict, total=False):
    ami_selector_terms: Required[Input[Sequence[AmiTerm]]]
    """The images. A node with another one is replaced."""
    ami_family: Input[AmiFamily]
    """How nodes boot; by default, as the alias implies."""
    subnet_selector_terms: Required[Input[Sequence[SubnetTerm]]]
    """The subnets. A node in another one is replaced."""
    security_group_selector_terms: Required[Input[Sequence[SecurityGroupTerm]]]
    """The security groups. Adding one replaces all nodes too."""
    capacity_reservation_selector_terms: Input[Sequence[ReservationTerm]]
    """The reservations. A node in another one is replaced."""
    role: Text
    """The IAM role of the nodes. Give this or `instance_profile`."""
    instance_profile: Text
    """An instance profile that you manage."""
    tags: Texts
    """Those of instances and volumes. An edit replaces all nodes."""
    user_data: Text
    """Merged into what the family generates."""
    kubelet: Ec2Kubelet
    """The kubelet's settings."""
    block_device_mappings: Input[Sequence[BlockDevice]]
    """The disks."""
    instance_store_policy: Input[Literal["RAID0"]]
    """Uses the local disks for pods' storage."""
    metadata_options: MetadataOptions
    """How nodes reach the instance metadata service."""
    detailed_monitoring: Input[bool]
    """CloudWatch's metrics by the minute."""
    associate_public_ip_address: Annotated[Input[bool], Wire("associatePublicIPAddress")]
    """By default, as the subnet says."""
    ip_prefix_count: Count
    """Prefixes for the primary interface. Only new nodes get an edit."""
    network_interfaces: Input[Sequence[NetworkInterface]]
    """The network interfaces."""
    connection_tracking: ConnectionTracking
    """Time-outs of idle connections."""
    cpu_options: CpuOptions
    """Features of the processor."""
    placement_group_selector: PlacementGroup
    """The placement group."""
    context: Text
    """Passed to EC2's CreateFleet."""


class Ec2Object(TypedDict):
    spec: Ec2Spec


class EC2NodeClassArgs(Ec2Spec, CommonArgs, total=False):
    pass
