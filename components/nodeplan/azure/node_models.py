"""Settings of the kubelet and of Linux on each node."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from nodeplan.model.schema import Input, Range, Wire


class KubeletConfig(TypedDict, total=False):
    """Kubelet settings."""

    allowed_unsafe_sysctls: Input[Sequence[Input[str]]]
    """Unsafe sysctls that pods may set; a trailing `*` matches a prefix."""
    container_log_max_files: Annotated[Input[int], Range(2)]
    """How many log files a container keeps."""
    container_log_max_size_mb: Annotated[Input[int], Wire("containerLogMaxSizeMB")]
    """The size at which a container's log is rotated."""
    cpu_cfs_quota: Input[bool]
    """Throttle containers at their CPU limit."""
    cpu_cfs_quota_period: Input[str]
    """The window for that throttling, such as "100ms"."""
    cpu_manager_policy: Input[str]
    """How cores are given out: "none" or "static"."""
    fail_swap_on: Input[bool]
    """Refuse to run on a node that has swap."""
    image_gc_high_threshold: Input[int]
    """The disk use, in percent, at which unused images start to be removed."""
    image_gc_low_threshold: Input[int]
    """The disk use, in percent, at which that removal stops."""
    pod_max_pids: Input[int]
    """The process limit of one pod."""
    topology_manager_policy: Input[str]
    """How strictly a pod is kept to one NUMA node, such as "best-effort"."""


class Sysctls(TypedDict, total=False):
    """Kernel parameters."""

    fs_aio_max_nr: Input[int]
    """fs.aio-max-nr: asynchronous I/O requests in flight."""
    fs_file_max: Input[int]
    """fs.file-max: open files on the node."""
    fs_inotify_max_user_watches: Input[int]
    """fs.inotify.max_user_watches: file watches for one user."""
    fs_nr_open: Input[int]
    """fs.nr_open: open files in one process."""
    kernel_threads_max: Input[int]
    """kernel.threads-max: threads on the node."""
    net_core_netdev_max_backlog: Input[int]
    """net.core.netdev_max_backlog: received packets that may queue."""
    net_core_optmem_max: Input[int]
    """net.core.optmem_max: bytes of ancillary data for one socket."""
    net_core_rmem_default: Input[int]
    """net.core.rmem_default: a socket's first receive buffer, in bytes."""
    net_core_rmem_max: Input[int]
    """net.core.rmem_max: a socket's largest receive buffer, in bytes."""
    net_core_somaxconn: Input[int]
    """net.core.somaxconn: connections that may wait to be accepted."""
    net_core_wmem_default: Input[int]
    """net.core.wmem_default: a socket's first send buffer, in bytes."""
    net_core_wmem_max: Input[int]
    """net.core.wmem_max: a socket's largest send buffer, in bytes."""
    net_ipv4_ip_local_port_range: Input[str]
    """net.ipv4.ip_local_port_range: outgoing ports, such as "32768 60999"."""
    net_ipv4_neigh_default_gc_thresh1: Input[int]
    """net.ipv4.neigh.default.gc_thresh1: ARP entries that are always kept."""
    net_ipv4_neigh_default_gc_thresh2: Input[int]
    """net.ipv4.neigh.default.gc_thresh2: the soft limit of ARP entries."""
    net_ipv4_neigh_default_gc_thresh3: Input[int]
    """net.ipv4.neigh.default.gc_thresh3: the hard limit of ARP entries."""
    net_ipv4_tcp_fin_timeout: Input[int]
    """net.ipv4.tcp_fin_timeout: seconds that a closing connection may linger."""
    net_ipv4_tcp_keepalive_intvl: Annotated[
        Input[int], Wire("netIpv4TcpkeepaliveIntvl"), Range(10, 90)
    ]
    """net.ipv4.tcp_keepalive_intvl: seconds between keepalive probes."""
    net_ipv4_tcp_keepalive_probes: Input[int]
    """net.ipv4.tcp_keepalive_probes: unanswered probes that end a connection."""
    net_ipv4_tcp_keepalive_time: Input[int]
    """net.ipv4.tcp_keepalive_time: idle seconds before the first probe."""
    net_ipv4_tcp_max_syn_backlog: Input[int]
    """net.ipv4.tcp_max_syn_backlog: half-open connections that may queue."""
    net_ipv4_tcp_max_tw_buckets: Input[int]
    """net.ipv4.tcp_max_tw_buckets: sockets that may be in TIME_WAIT."""
    net_ipv4_tcp_tw_reuse: Input[bool]
    """net.ipv4.tcp_tw_reuse: let new connections take sockets in TIME_WAIT."""
    net_netfilter_nf_conntrack_buckets: Annotated[Input[int], Range(65536, 524288)]
    """net.netfilter.nf_conntrack_buckets: the size of the connection hash table."""
    net_netfilter_nf_conntrack_max: Annotated[Input[int], Range(131072, 2097152)]
    """net.netfilter.nf_conntrack_max: connections that can be tracked."""
    vm_max_map_count: Input[int]
    """vm.max_map_count: memory mappings in one process."""
    vm_swappiness: Input[int]
    """vm.swappiness: how readily pages are swapped out."""
    vm_vfs_cache_pressure: Input[int]
    """vm.vfs_cache_pressure: how readily inode and directory caches are freed."""


class LinuxOSConfig(TypedDict, total=False):
    """Operating system settings of Linux nodes."""

    swap_file_size_mb: Annotated[Input[int], Wire("swapFileSizeMB")]
    """Make a swap file of this size; the kubelet's `fail_swap_on` must be false."""
    sysctls: Input[Sysctls]
    """Kernel parameters."""
    transparent_huge_page_defrag: Input[str]
    """When memory is compacted to make huge pages, such as "madvise"."""
    transparent_huge_page_enabled: Input[str]
    """Who gets huge pages: "always", "madvise" or "never"."""
