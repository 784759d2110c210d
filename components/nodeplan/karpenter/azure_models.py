"""The arguments and the object of an AKSNodeClass."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from nodeplan.karpenter.aws_models import ImageCollection
from nodeplan.karpenter.models import Span, Text, Texts
from nodeplan.model.args import CommonArgs, Count
from nodeplan.model.schema import Input, Pattern, Range, Wire

Size = Annotated[Text, Pattern(r"\d{1,18}[EPTGMK]i?", "a size such as 50Mi")]
_SUBNET = Pattern(
    r"(?i:/subscriptions/[^/]+/resourceGroups/[\w().-]{0,89}[\w()-]"
    r"/providers/Microsoft\.Network/virtualNetworks/[^/]+/subnets/[^/]+)",
    "the resource id of a subnet",
)
_LABEL = r"[A-Za-z0-9](?:[\w-]{0,61}[A-Za-z0-9])?"
_ZONE = Pattern(rf"\.|{_LABEL}(?:\.{_LABEL})*\.?", "a DNS name, or a dot for the root")


class ArtifactStreaming(TypedDict, total=False):
    """Starting containers before their images are whole."""

    enabled: Input[bool]
    """Whether it is on."""


class Gpu(TypedDict, total=False):
    """What nodes with a GPU get."""

    mode: Input[Literal["Driver", "None"]]
    """Driver, the default, installs one."""


class Security(TypedDict, total=False):
    """Protection of the nodes."""

    encryption_at_host: Input[bool]
    """Encrypts temporary disks and caches."""


class AksKubelet(ImageCollection, total=False):
    """The kubelet's settings."""

    allowed_unsafe_sysctls: Input[Sequence[Text]]
    """Those that pods may set."""
    container_log_max_files: Annotated[Input[int], Range(2)]
    """5 by default."""
    container_log_max_size: Size
    """50Mi by default."""
    cpu_cfs_quota_period: Annotated[Text, Wire("cpuCFSQuotaPeriod")]
    """100ms by default."""
    cpu_manager_policy: Input[Literal["none", "static"]]
    """Whether pods can have cores to themselves."""
    fail_swap_on: Input[bool]
    """Must be false with a swap file."""
    pod_pids_limit: Input[int]
    """The most processes in a pod."""
    topology_manager_policy: Input[Literal["restricted", "best-effort", "none", "single-numa-node"]]
    """How pods are aligned with NUMA nodes."""


class Sysctls(TypedDict, total=False):
    """Kernel parameters."""

    fs_aio_max_nr: Annotated[Input[int], Range(65536, 6553500)]
    """`fs.aio-max-nr`."""
    fs_file_max: Annotated[Input[int], Range(8192, 12000500)]
    """`fs.file-max`."""
    fs_inotify_max_user_watches: Annotated[Input[int], Range(781250, 2097152)]
    """`fs.inotify.max_user_watches`."""
    fs_nr_open: Annotated[Input[int], Range(8192, 20000500)]
    """`fs.nr_open`."""
    kernel_threads_max: Annotated[Input[int], Range(20, 513785)]
    """`kernel.threads-max`."""
    net_core_netdev_max_backlog: Annotated[Input[int], Range(1000, 3240000)]
    """`net.core.netdev_max_backlog`."""
    net_core_optmem_max: Annotated[Input[int], Range(20480, 4194304)]
    """`net.core.optmem_max`."""
    net_core_rmem_default: Annotated[Input[int], Range(212992, 134217728)]
    """`net.core.rmem_default`."""
    net_core_rmem_max: Annotated[Input[int], Range(212992, 134217728)]
    """`net.core.rmem_max`."""
    net_core_somaxconn: Annotated[Input[int], Range(4096, 3240000)]
    """`net.core.somaxconn`."""
    net_core_wmem_default: Annotated[Input[int], Range(212992, 134217728)]
    """`net.core.wmem_default`."""
    net_core_wmem_max: Annotated[Input[int], Range(212992, 134217728)]
    """`net.core.wmem_max`."""
    net_ipv4_ip_local_port_range: Annotated[
        Text, Pattern(r"\d+ \d+", "two ports, such as 32768 60999"), Wire("netIPv4IPLocalPortRange")
    ]
    """`net.ipv4.ip_local_port_range`."""
    net_ipv4_neigh_default_gc_thresh1: Annotated[
        Input[int], Range(128, 80000), Wire("netIPv4NeighDefaultGcThresh1")
    ]
    """`net.ipv4.neigh.default.gc_thresh1`."""
    net_ipv4_neigh_default_gc_thresh2: Annotated[
        Input[int], Range(512, 90000), Wire("netIPv4NeighDefaultGcThresh2")
    ]
    """`net.ipv4.neigh.default.gc_thresh2`."""
    net_ipv4_neigh_default_gc_thresh3: Annotated[
        Input[int], Range(1024, 100000), Wire("netIPv4NeighDefaultGcThresh3")
    ]
    """`net.ipv4.neigh.default.gc_thresh3`."""
    net_ipv4_tcp_fin_timeout: Annotated[Input[int], Range(5, 120), Wire("netIPv4TCPFinTimeout")]
    """`net.ipv4.tcp_fin_timeout`."""
    net_ipv4_tcp_keepalive_intvl: Annotated[
        Input[int], Range(10, 90), Wire("netIPv4TCPKeepaliveIntvl")
    ]
    """`net.ipv4.tcp_keepalive_intvl`."""
    net_ipv4_tcp_keepalive_probes: Annotated[
        Input[int], Range(1, 15), Wire("netIPv4TCPKeepaliveProbes")
    ]
    """`net.ipv4.tcp_keepalive_probes`."""
    net_ipv4_tcp_keepalive_time: Annotated[
        Input[int], Range(30, 432000), Wire("netIPv4TCPKeepaliveTime")
    ]
    """`net.ipv4.tcp_keepalive_time`."""
    net_ipv4_tcp_max_syn_backlog: Annotated[
        Input[int], Range(128, 3240000), Wire("netIPv4TCPMaxSynBacklog")
    ]
    """`net.ipv4.tcp_max_syn_backlog`."""
    net_ipv4_tcp_max_tw_buckets: Annotated[
        Input[int], Range(8000, 1440000), Wire("netIPv4TCPMaxTwBuckets")
    ]
    """`net.ipv4.tcp_max_tw_buckets`."""
    net_ipv4_tcp_tw_reuse: Annotated[Input[bool], Wire("netIPv4TCPTwReuse")]
    """`net.ipv4.tcp_tw_reuse`."""
    net_netfilter_nf_conntrack_buckets: Annotated[Input[int], Range(65536, 524288)]
    """`net.netfilter.nf_conntrack_buckets`."""
    net_netfilter_nf_conntrack_max: Annotated[Input[int], Range(131072, 2097152)]
    """`net.netfilter.nf_conntrack_max`."""
    vm_max_map_count: Annotated[Input[int], Range(65530, 262144)]
    """`vm.max_map_count`."""
    vm_swappiness: Annotated[Input[int], Range(0, 100)]
    """`vm.swappiness`."""
    vm_vfs_cache_pressure: Annotated[Input[int], Range(0, 100)]
    """`vm.vfs_cache_pressure`."""


class LinuxOSConfig(TypedDict, total=False):
    """The operating system's settings."""

    swap_file_size: Size
    """The size of a swap file."""
    sysctls: Sysctls
    """Kernel parameters."""
    transparent_huge_page_defrag: Input[
        Literal["always", "defer", "defer+madvise", "madvise", "never"]
    ]
    """When memory is compacted for huge pages."""
    transparent_huge_page_enabled: Input[Literal["always", "madvise", "never"]]
    """When huge pages are used."""


class DnsOverride(TypedDict):
    """How one zone is resolved."""

    zone: Annotated[Text, _ZONE]
    """Its name."""
    cache_duration: Span
    """How long an answer is kept."""
    forward_destination: Input[Literal["ClusterCoreDNS", "VnetDNS"]]
    """Where queries go."""
    forward_policy: Input[Literal["Sequential", "RoundRobin", "Random"]]
    """How a server is picked."""
    max_concurrent: Count
    """The most queries at once."""
    protocol: Input[Literal["PreferUDP", "ForceTCP"]]
    """How they are sent."""
    query_logging: Input[Literal["Error", "Log"]]
    """Which are logged."""
    serve_stale: Input[Literal["Verify", "Immediate", "Disable"]]
    """Whether an expired answer is given."""
    serve_stale_duration: Span
    """For how long."""


class LocalDns(TypedDict):
    """A DNS cache on each node."""

    mode: Input[Literal["Preferred", "Required", "Disabled"]]
    """Whether it runs."""
    kube_dns_overrides: Annotated[Input[Sequence[DnsOverride]], Wire("kubeDNSOverrides")]
    """For pods that use the cluster's DNS."""
    vnet_dns_overrides: Annotated[Input[Sequence[DnsOverride]], Wire("vnetDNSOverrides")]
    """For the node, and pods that use its DNS."""


class AksSpec(TypedDict, total=False):
    image_family: Input[Literal["Ubuntu", "Ubuntu2204", "Ubuntu2404", "AzureLinux"]]
    """Ubuntu by default."""
    os_disk_size_gb: Annotated[Input[int], Wire("osDiskSizeGB"), Range(30, 2048)]
    """128 by default."""
    vnet_subnet_id: Annotated[Text, Wire("vnetSubnetID"), _SUBNET]
    """The cluster's subnet by default."""
    max_pods: Annotated[Input[int], Range(10, 250)]
    """The most pods on a node."""
    tags: Texts
    """Those of the VMs. This is the one field whose edit replaces no node."""
    fips_mode: Input[Literal["FIPS", "Disabled"]]
    """Whether the image is FIPS's."""
    artifact_streaming: ArtifactStreaming
    """Starting containers before their images are whole."""
    gpu: Gpu
    """What nodes with a GPU get."""
    kubelet: AksKubelet
    """The kubelet's settings."""
    linux_os_config: Annotated[LinuxOSConfig, Wire("linuxOSConfig")]
    """The operating system's settings."""
    local_dns: Annotated[LocalDns, Wire("localDNS")]
    """A DNS cache on each node."""
    security: Security
    """Protection of the nodes."""


class AksObject(TypedDict, total=False):
    spec: AksSpec


class AKSNodeClassArgs(AksSpec, CommonArgs, total=False):
    pass
