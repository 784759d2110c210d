"""The fields of a server class, in its three API versions, and of a machine template."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Required, TypedDict

from nodeplan.model.args import CommonArgs, Count, LossLimitArgs
from nodeplan.model.labels import LabelSelector
from nodeplan.model.manifest import Key
from nodeplan.model.schema import Input, Only, Pattern, Wire


class ClassComponent:
    """Stands for the component `ServerClass`, which itself needs these models."""


if TYPE_CHECKING:
    ServerClassRef = ClassComponent | Input[str]
else:
    ServerClassRef = Key | str

POINTER = Pattern(r"(?s:/.*)?", "a JSON pointer, such as /machine/install/disk")
LabelMaps = Sequence[Input[Mapping[str, Input[str]]]]


class Cpu(TypedDict, total=False):
    """A server's first processor."""

    manufacturer: Input[str]
    """Its maker, exactly as the server reports it."""
    version: Input[str]
    """Its model name."""


class SystemInformation(TypedDict, total=False):
    """What a server's firmware says it is."""

    manufacturer: Input[str]
    """The maker, such as "Dell Inc."."""
    product_name: Input[str]
    """The model."""
    version: Input[str]
    """The model's revision, which Sidero v0.6 does not record."""
    serial_number: Input[str]
    """The serial number."""
    sku_number: Input[str]
    """The maker's stock number."""
    family: Input[str]
    """The product line."""


class System(SystemInformation, total=False):
    """What a server's firmware says it is, with its UUID."""

    uuid: Input[str]
    """The SMBIOS UUID."""


class Processor(TypedDict, total=False):
    """One socket."""

    manufacturer: Input[str]
    """The maker."""
    product_name: Input[str]
    """The model name."""
    serial_number: Input[str]
    """The serial number."""
    speed: Count
    """The clock, in MHz."""
    core_count: Count
    """Cores in this socket."""
    thread_count: Count
    """Threads in this socket."""


class Compute(TypedDict, total=False):
    """A server's processors."""

    total_core_count: Count
    """Exactly this many cores in all."""
    total_thread_count: Count
    """Exactly this many threads in all."""
    processor_count: Count
    """Exactly this many sockets."""
    processors: Input[Sequence[Processor]]
    """Compared by position; the server may have more."""


class MemoryModule(TypedDict, total=False):
    """One memory module."""

    manufacturer: Input[str]
    """The maker."""
    product_name: Input[str]
    """The part name."""
    serial_number: Input[str]
    """The serial number."""
    type: Input[str]
    """The technology, such as DDR4."""
    size: Count
    """The size, in MiB."""
    speed: Count
    """The speed, in MT/s."""


class Memory(TypedDict, total=False):
    """A server's memory."""

    total_size: Input[str]
    """Text such as "128 GB", compared letter for letter; the unit is really GiB."""
    module_count: Count
    """Exactly this many modules."""
    modules: Input[Sequence[MemoryModule]]
    """Compared by position; the server may have more."""


class StorageDevice(TypedDict, total=False):
    """One disk."""

    type: Input[Literal["Unknown", "SSD", "HDD", "NVMe", "SD"]]
    """The kind of disk."""
    size: Count
    """The size, in bytes."""
    product_name: Input[str]
    """The model."""
    serial_number: Input[str]
    """The serial number."""
    name: Input[str]
    """The name that the disk reports."""
    device_name: Input[str]
    """The device's path, such as /dev/sda."""
    uuid: Input[str]
    """The disk's UUID."""
    wwid: Input[str]
    """The disk's world-wide identifier."""


class Storage(TypedDict, total=False):
    """A server's disks."""

    total_size: Input[str]
    """Text such as "894 GB", compared letter for letter; the unit is really GiB."""
    device_count: Count
    """Exactly this many disks."""
    devices: Input[Sequence[StorageDevice]]
    """Compared by position; the server may have more."""


class NetworkInterface(TypedDict, total=False):
    """One network interface."""

    index: Count
    """The kernel's number for it."""
    name: Input[str]
    """Its name, such as eth0."""
    flags: Input[str]
    """Its flags, as one text."""
    mtu: Count
    """The largest packet, in bytes."""
    mac: Input[str]
    """Its hardware address."""
    addresses: Input[Sequence[Input[str]]]
    """Its IP addresses, compared by position."""


class Network(TypedDict, total=False):
    """A server's network interfaces."""

    interface_count: Count
    """Exactly this many interfaces."""
    interfaces: Input[Sequence[NetworkInterface]]
    """Compared by position; the server may have more."""


class Hardware(TypedDict, total=False):
    """One acceptable kind of server. All that is given must be equal; 0 and "" are ignored."""

    system: Input[System]
    """What the firmware says the server is."""
    compute: Input[Compute]
    """Its processors."""
    memory: Input[Memory]
    """Its memory."""
    storage: Input[Storage]
    """Its disks."""
    network: Input[Network]
    """Its network interfaces."""


class Qualifiers(TypedDict, total=False):
    """Lists of alternatives. A member matches one entry of every list that is given."""

    hardware: Annotated[Input[Sequence[Hardware]], Only("v1alpha2")]
    """Kinds of server, by any part of their hardware."""
    cpu: Annotated[Input[Sequence[Cpu]], Only("v1alpha1")]
    """In place of `hardware`: processor models."""
    system_information: Annotated[Input[Sequence[SystemInformation]], Only("v1alpha1")]
    """In place of `hardware`: server models."""
    label_selectors: Input[LabelMaps]
    """Labels, of which any one pair, in any of the maps, is enough."""


class ConfigPatch(TypedDict, total=False):
    """One JSON Patch operation on the Talos machine configuration."""

    op: Required[Input[Literal["add", "remove", "replace", "copy", "move", "test"]]]
    """The operation."""
    path: Required[Annotated[Input[str], POINTER]]
    """Where it applies, such as /machine/install/disk."""
    value: Input[Any]
    """Any JSON. Keys, tokens, secrets and passwords in it are never shown."""


class ObjectReference(TypedDict, total=False):
    """An Environment, a class or a Server."""

    name: Input[str]
    """Its name, which is all that Sidero reads."""
    api_version: Input[str]
    """Its API version; not read."""
    kind: Input[str]
    """Its kind; not read."""
    namespace: Input[str]
    """Not read, since it has none."""
    uid: Input[str]
    """Its UID; not read."""
    resource_version: Input[str]
    """Its resource version; not read."""
    field_path: Input[str]
    """A part of it; not read."""


class EnvironmentRef(ObjectReference):
    """An Environment: the kernel and initramfs to boot."""


class ClassSpec(TypedDict, total=False):
    selector: Input[LabelSelector]
    """Tests of a server's labels, all of which must pass."""
    qualifiers: Input[Qualifiers]
    """Tests of a server's hardware. With no test of any sort, every server is a member."""
    environment_ref: Input[EnvironmentRef]
    """What servers taken through this class boot, unless they name their own."""
    boot_from_disk_method: Input[Literal["ipxe-exit", "http-404", "ipxe-sanboot"]]
    """How an installed server leaves network boot for its disk."""
    config_patches: Input[Sequence[ConfigPatch]]
    """Changes to the Talos configuration of servers that are provisioned from now on."""
    strategic_patches: Annotated[Input[Sequence[Input[str]]], Only("v1alpha2")]
    """Talos patch documents, as YAML text, applied after those. Needs Sidero v0.6.4."""


class ClassObject(TypedDict, total=False):
    spec: ClassSpec


class ArgesSpec(TypedDict):
    qualifiers: Qualifiers
    """Tests of a server's hardware and labels."""


class ArgesObject(TypedDict, total=False):
    spec: ArgesSpec


class ServerClassArgs(ClassSpec, CommonArgs, LossLimitArgs, total=False):
    match_labels: Input[Mapping[str, Input[str]]]
    """Labels that every member has; short for the same field of `selector`."""
    api_version: Literal[
        "v1alpha2",
        "v1alpha1",
        "metal.sidero.dev/v1alpha2",
        "metal.sidero.dev/v1alpha1",
        "metal.arges.dev/v1alpha1",
    ]
    """By default the newest that the cluster serves, and metal.sidero.dev/v1alpha2 offline."""


class MetalMachineTemplateArgs(CommonArgs, total=False):
    namespace: str
    """The namespace of the template, and of the deployments that use it."""
    server_class: ServerClassRef
    """The class whose free servers the machines take, or its name."""
    server: Input[str]
    """One Server by name, in place of a class, for a deployment of one machine."""
    provider_id: Input[str]
    """The identifier of a machine, which Sidero overwrites."""


class MetalMachineSpec(TypedDict, total=False):
    server_class_ref: ObjectReference
    """The class to take a server from."""
    server_ref: ObjectReference
    """The one server to take."""
    provider_id: Annotated[str, Wire("providerID")]
    """The identifier of a machine."""


class MetalMachine(TypedDict):
    spec: MetalMachineSpec
    """Where a machine's server comes from."""


class TemplateSpec(TypedDict):
    template: MetalMachine
    """What each machine is made from."""


class TemplateObject(TypedDict):
    spec: TemplateSpec
    """What the template holds."""
