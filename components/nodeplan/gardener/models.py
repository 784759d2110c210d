"""The fields of machine.sapcloud.io/v1alpha1."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Required, TypedDict

from nodeplan.kinds.deployments.models import (
    ConfigSource,
    DeploymentArgs,
    DeploymentFields,
    Int32,
    ObjectMeta,
    Resources,
    RollingUpdate,
    Taint,
)
from nodeplan.model.args import CommonArgs, RotatingArgs
from nodeplan.model.durations import GO_DURATION
from nodeplan.model.manifest import Key
from nodeplan.model.schema import Input, Range, Wire

if TYPE_CHECKING:
    from nodeplan.runtime.component import Component

    MachineClassRef = Component | Input[str]
else:
    MachineClassRef = Key | str

Duration = Annotated[Input[str], GO_DURATION]


class SecretReference(TypedDict, total=False):
    """Names a Secret."""

    name: Input[str]
    """Its name."""
    namespace: Input[str]
    """Its namespace. In Python it defaults to the class's own; "" sends none."""


class ClassNodeTemplate(TypedDict, total=False):
    """Describes a class's nodes to the autoscaler and to plans. It does not size a machine."""

    capacity: Required[Input[Resources]]
    """One node's resources. It needs cpu, memory and gpu, even if that is 0."""
    instance_type: Required[Input[str]]
    """The cloud's name for the machine's size."""
    region: Required[Input[str]]
    """The region that the nodes run in."""
    zone: Required[Input[str]]
    """The zone that the nodes run in."""
    architecture: Input[str]
    """The processors' architecture, such as amd64 or arm64."""
    virtual_capacity: Input[Resources]
    """Extended resources, which the controller also writes onto running Nodes."""


class MachineClassBody(TypedDict, total=False):
    provider: Input[str]
    """The driver's exact name, such as AWS, GCP, Azure or OpenStack."""
    provider_spec: Required[Input[Mapping[str, Any]]]
    """The driver's settings for one machine, in the driver's own spelling."""
    secret_ref: Input[SecretReference]
    """The Secret with the user data and, unless the next is given, the credentials."""
    credentials_secret_ref: Input[SecretReference]
    """A Secret with the credentials alone. Its keys win over those of the other."""
    node_template: Input[ClassNodeTemplate]
    """What the nodes will look like; the source of a plan's vCPUs, memory and GPUs."""


class MachineClassArgs(MachineClassBody, CommonArgs, RotatingArgs, total=False):
    namespace: str
    """The namespace that the controller serves."""


class InPlaceUpdate(RollingUpdate, total=False):
    """The pace of an update that keeps the machines."""

    orchestration_type: Input[Literal["Auto", "Manual"]]
    """Whether the controller or a person picks the next node. Default Auto."""


class Strategy(TypedDict, total=False):
    """How machines get a new template."""

    type: Input[Literal["RollingUpdate", "Recreate", "InPlaceUpdate"]]
    """Replace them gradually (the default), replace all at once, or update them where they are."""
    rolling_update: Input[RollingUpdate]
    """The pace under RollingUpdate."""
    in_place_update: Input[InPlaceUpdate]
    """The pace under InPlaceUpdate."""


class Rollback(TypedDict, total=False):
    """A one-off request, which the controller removes once it has acted."""

    revision: Annotated[Input[int], Range(0)]
    """The revision to return to; 0 is the one before the current."""


class NodeSpec(TypedDict, total=False):
    """Fields of each Node's spec."""

    taints: Input[Sequence[Taint]]
    """Taints, which running Nodes get too."""
    unschedulable: Input[bool]
    """Whether the Node is cordoned."""
    pod_cidr: Annotated[Input[str], Wire("podCIDR")]
    """The addresses for the Node's pods."""
    pod_cidrs: Annotated[Input[Sequence[Input[str]]], Wire("podCIDRs")]
    """The same, with one range for each IP family."""
    provider_id: Annotated[Input[str], Wire("providerID")]
    """The cloud's identifier of the Node."""
    external_id: Annotated[Input[str], Wire("externalID")]
    """An older form of that identifier."""
    config_source: Input[ConfigSource]
    """Where the kubelet's settings come from."""


class NodeTemplate(TypedDict, total=False):
    """What a deployment puts on its Nodes. A change replaces no machine."""

    metadata: Input[ObjectMeta]
    """The Nodes' labels and annotations."""
    spec: Input[NodeSpec]
    """Their taints, and the rest of their spec."""


class MachineFields(TypedDict, total=False):
    node_template: Input[NodeTemplate]
    """Labels, annotations and taints for the Nodes."""
    creation_timeout: Duration
    """How long a machine may take to join; the controller's default is 20m."""
    health_timeout: Duration
    """How long a machine may be unhealthy before it is replaced; the default is 10m."""
    drain_timeout: Duration
    """How long a drain may take before the machine is deleted anyway; the default is 2h."""
    in_place_update_timeout: Duration
    """How long one machine's in-place update may take."""
    machine_preserve_timeout: Duration
    """How long a preserved machine is kept."""
    disable_health_timeout: Input[bool]
    """Never gives up on an unhealthy machine; meant for in-place updates."""
    max_evict_retries: Int32
    """How often a drain tries to evict a pod."""
    node_conditions: Input[str]
    """The Node conditions that make a machine unhealthy, separated by commas."""
    provider_id: Annotated[Input[str], Wire("providerID")]
    """The cloud's identifier of a machine, which the controller normally fills in."""


class ClassReference(TypedDict, total=False):
    name: str
    """The class's name, in the deployment's namespace."""
    kind: str
    """MachineClass."""
    api_group: str
    """The class's API group."""


class MachineSpec(MachineFields, total=False):
    class_: ClassReference
    """The class that the machines are made from."""


class MachineTemplate(TypedDict, total=False):
    metadata: ObjectMeta
    """Metadata of each Machine."""
    spec: MachineSpec
    """The spec of each Machine."""


class SpecFields(DeploymentFields, total=False):
    strategy: Input[Strategy]
    """How machines are replaced. By default one is added before one is taken away."""
    auto_preserve_failed_machine_max: Int32
    """How many failed machines are kept for inspection."""
    rollback_to: Input[Rollback]
    """Deprecated: asks for an earlier template, which the next apply undoes."""


class MachineDeploymentSpec(SpecFields, total=False):
    replicas: Int32
    """The number of machines; none if it is left out."""
    template: Required[MachineTemplate]
    """What each machine is made from."""


class MachineDeploymentBody(TypedDict):
    spec: MachineDeploymentSpec
    """What the deployment should be."""


class MachineDeploymentArgs(DeploymentArgs, SpecFields, MachineFields, total=False):
    machine_class: Required[MachineClassRef]
    """The class, or the name of one in this namespace. Another name rolls the pool."""
    machine_class_kind: Input[str]
    """The kind in the reference to the class. Default MachineClass."""
    machine_class_api_group: Input[str]
    """The API group in that reference. A change rolls the pool."""
