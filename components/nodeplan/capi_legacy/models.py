"""The fields of cluster.k8s.io/v1alpha1."""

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
from nodeplan.model.labels import LabelSelector
from nodeplan.model.manifest import Key
from nodeplan.model.schema import Input, Wire

if TYPE_CHECKING:
    from nodeplan.runtime.component import Component

    MachineClassRef = Component | Input[str]
else:
    MachineClassRef = Key | str


class MachineClassBody(TypedDict, total=False):
    provider_spec: Required[Input[Mapping[str, Any]]]
    """The provider's settings for one machine, usually with an apiVersion and kind of their own."""


class MachineClassArgs(MachineClassBody, CommonArgs, RotatingArgs, total=False):
    namespace: str
    """The class's namespace."""
    capacity: Input[Resources]
    """One machine's resources, such as {"cpu": 8, "memory": "32Gi"}. Only plans use them."""
    allocatable: Input[Resources]
    """The part of the capacity that is left for pods."""


class Strategy(TypedDict, total=False):
    """How machines get a new template."""

    type: Input[Literal["RollingUpdate"]]
    """The only strategy that this API has."""
    rolling_update: Input[RollingUpdate]
    """Its pace."""


class Versions(TypedDict, total=False):
    """The Kubernetes versions on a machine."""

    kubelet: Required[Input[str]]
    """The kubelet's version."""
    control_plane: Input[str]
    """The control plane's version, on machines that run one."""


class ClassReference(TypedDict, total=False):
    name: str
    """The class's name."""
    namespace: str
    """The class's namespace, which is not defaulted."""
    provider: str
    """The provider that the class is written for."""
    api_version: str
    """The class's API version."""
    kind: str
    """The class's kind."""
    uid: str
    """The class's UID."""
    resource_version: str
    """The class's resource version."""
    field_path: str
    """A field within the class."""


class ProviderSpecSource(TypedDict, total=False):
    machine_class: ClassReference
    """The class that holds the settings."""


class ProviderSpec(TypedDict, total=False):
    value: Mapping[str, Any]
    """The provider's settings, written out."""
    value_from: ProviderSpecSource
    """Where to find them instead."""


class MachineFields(TypedDict, total=False):
    versions: Input[Versions]
    """The Kubernetes versions to install."""
    taints: Input[Sequence[Taint]]
    """Taints for each Node."""
    config_source: Input[ConfigSource]
    """Where the kubelet's settings come from."""
    provider_id: Annotated[Input[str], Wire("providerID")]
    """The cloud's identifier of a machine, which the provider normally fills in."""


class MachineSpec(MachineFields, total=False):
    provider_spec: Required[ProviderSpec]
    """The provider's settings, or the class that has them."""
    metadata: ObjectMeta
    """Metadata of each Node."""


class MachineTemplate(TypedDict, total=False):
    metadata: ObjectMeta
    """Metadata of each Machine."""
    spec: MachineSpec
    """The spec of each Machine."""


class SpecFields(DeploymentFields, total=False):
    strategy: Input[Strategy]
    """How machines are replaced. By default one is added before one is taken away."""


class MachineDeploymentSpec(SpecFields, total=False):
    replicas: Int32
    """The number of machines; one if it is left out."""
    selector: Required[LabelSelector]  # type: ignore[misc]
    """Finds the deployment's machines."""
    template: Required[MachineTemplate]
    """What each machine is made from."""


class MachineDeploymentBody(TypedDict):
    spec: MachineDeploymentSpec
    """What the deployment should be."""


class MachineDeploymentArgs(DeploymentArgs, SpecFields, MachineFields, total=False):
    machine_class: MachineClassRef
    """The class, or its name. Another name rolls the pool."""
    machine_class_namespace: Input[str]
    """Where a class given by name is. It defaults to the deployment's own; "" sends none."""
    machine_class_provider: Input[str]
    """The provider that the class is written for, such as aws."""
    provider_spec: Input[Mapping[str, Any]]
    """The provider's settings written out, in place of a class. A change rolls the pool."""
    cluster: Input[str]
    """The name of the Cluster in this namespace that the machines join."""
    node_metadata: Input[ObjectMeta]
    """Labels and annotations for each Node. A change rolls the pool."""
