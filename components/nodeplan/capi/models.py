"""The arguments of Cluster API's components, and the fields of their objects."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Required, TypedDict

from nodeplan.kinds.deployments.models import Int32, RollingUpdate
from nodeplan.model.args import DURATION, TIME, Autoscale, CommonArgs, LossLimitArgs, PoolArgs
from nodeplan.model.durations import GO_DURATION
from nodeplan.model.labels import LabelSelector
from nodeplan.model.manifest import Key
from nodeplan.model.schema import Input, Only, Pattern, Wire

OLD, NEW = "v1beta1", "v1beta2"

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_GROUP = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})+"
_NUMBER = r"(?:0|[1-9]\d{0,8})"
VERSION = Pattern(
    rf"v?{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-[-\w.]+)?(?:\+[-\w.]+)?",
    "a full version such as v1.33.2",
)
PLANE_VERSION = Pattern(
    rf"v?{_NUMBER}\.{_NUMBER}(?:\.{_NUMBER}(?:-[-\w.]+)?(?:\+[-\w.]+)?)?",
    "a version such as v1.33.2",
)
TEMPLATE_KIND = Pattern(
    r"[A-Z][A-Za-z0-9]{0,54}Template",
    "plain text that ends in Template, as AWSMachineTemplate does",
)
API_VERSION = Pattern(
    rf"{_GROUP}/v\d[a-z0-9]*",
    "plain text with a group and a version, such as bootstrap.cluster.x-k8s.io/v1beta2",
)
_NAME = Pattern(rf"(?=.{{1,253}}$){_DNS_LABEL}(?:\.{_DNS_LABEL})*", "the name of an object")
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = Pattern(rf"(?=.{{1,316}}$)(?:{_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_WORD}", "as a label's key")
_CLUSTER = Pattern(
    r"(?=.{1,63}$)[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?", "a name of at most 63 characters"
)

Duration = Annotated[Input[str], GO_DURATION]
Name = Annotated[Input[str], _NAME]
Time = Annotated[Input[str], TIME]
Text = Annotated[Input[str], Pattern(r".{1,256}", "between 1 and 256 characters long")]
SecretName = Annotated[Input[str], Pattern(r".{0,253}", "at most 253 characters long")]
ClusterName = Annotated[Input[str], _CLUSTER]
StrategyType = Input[Literal["RollingUpdate", "OnDelete"]]
DeletionOrder = Input[Literal["Random", "Newest", "Oldest"]]


class TemplateRef(TypedDict):
    """A template that this program does not declare, in the deployment's namespace."""

    api_version: Annotated[Input[str], API_VERSION]
    """Its group and version."""
    kind: Annotated[Input[str], TEMPLATE_KIND]
    """Its kind."""
    name: Name
    """Its name."""


if TYPE_CHECKING:
    from nodeplan.runtime.component import Component

    AnyTemplate = Component | TemplateRef
else:
    AnyTemplate = Key | TemplateRef


class MachineMetadata(TypedDict, total=False):
    """Metadata that reaches the MachineSets and Machines in place."""

    labels: Input[Mapping[str, Input[str]]]
    """Their labels. Cluster API copies those of a few domains to the Nodes."""
    annotations: Input[Mapping[str, Input[str]]]
    """Their annotations."""


class ReadinessGate(TypedDict, total=False):
    """A further condition that a Machine must meet to be ready."""

    condition_type: Required[Annotated[Input[str], _KEY]]
    """The condition's type."""
    polarity: Input[Literal["Positive", "Negative"]]
    """Whether True or False is the good value. Default Positive."""


class Taint(TypedDict, total=False):
    """A taint that Cluster API puts on the Nodes."""

    key: Required[Annotated[Input[str], _KEY]]
    """What a toleration names."""
    value: Annotated[Input[str], Pattern(_WORD, "as a label's value, and not empty")]
    """What a toleration may compare."""
    effect: Required[Input[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]]
    """Whether other pods are barred, discouraged, or barred and evicted."""
    propagation: Required[Input[Literal["Always", "OnInitialization"]]]
    """Whether it is kept there, or set once."""


class MachineFields(TypedDict, total=False):
    version: Annotated[Input[str], VERSION]
    """The Kubernetes version. A change rolls the pool."""
    failure_domain: Text
    """The zone or rack of all its machines. A change rolls the pool."""
    readiness_gates: Input[Sequence[ReadinessGate]]
    """Further conditions of a Machine's readiness."""
    taints: Input[Sequence[Taint]]
    """Taints for the Nodes. They need the controller's feature gate MachineTaintPropagation."""
    provider_id: Annotated[Text, Wire("providerID")]
    """The provider's identifier of a machine, which the controller normally fills in."""


class MachineDeploymentArgs(CommonArgs, PoolArgs, MachineFields, RollingUpdate, total=False):
    namespace: str
    """The namespace of the deployment, its Cluster and its templates."""
    cluster: Required[ClusterName]
    """The name of the Cluster that the machines join. It cannot change."""
    size: Required[Int32 | Autoscale]
    """The number of machines, or the range within which the cluster autoscaler sets it."""
    infrastructure: Required[AnyTemplate]
    """The provider's machine template. Another one rolls the pool."""
    bootstrap: AnyTemplate
    """The template of the machines' boot settings. Another one rolls the pool."""
    bootstrap_secret: SecretName
    """A Secret with finished boot data, in place of `bootstrap`. Another name rolls the pool."""
    strategy: StrategyType
    """Under OnDelete, a machine is replaced only when someone deletes it. Default RollingUpdate."""
    rollout_after: Time
    """Once this time has passed, the machines from before it are rolled."""
    deletion_order: DeletionOrder
    """Which machines go first when there are too many. Default Random."""
    remediation_max_in_flight: Input[int | str]
    """How many unhealthy machines are replaced at once: a number, or a share such as "25%"."""
    machine_naming_template: Text
    """A Go template for the Machines' names, which must hold `{{ .random }}`."""
    min_ready_seconds: Int32
    """How long a new machine must be ready before it counts."""
    node_drain_timeout: Duration
    """How long a drain may take before the machine is deleted anyway. Default: no limit."""
    node_volume_detach_timeout: Duration
    """How long to wait for volumes to detach. Default: no limit."""
    node_deletion_timeout: Duration
    """How long to try to delete the Node; "0s" is no limit. Default 10s."""
    template_metadata: Input[MachineMetadata]
    """Labels and annotations of the Machines; the selector's labels are added."""
    selector: Input[LabelSelector]
    """Finds the machines. By default, the names of the deployment and its Cluster."""
    paused: Input[bool]
    """Holds rollouts; the pool still scales. nodeplan refuses a change that would roll it."""
    revision_history_limit: Int32
    """How many emptied MachineSets are kept. Not sent in v1beta2, which keeps none."""
    progress_deadline_seconds: Int32
    """Unused by the controller. Not sent in v1beta2."""
    api_version: Literal["v1beta1", "v1beta2"]
    """The version to write. By default, the newest that the cluster serves."""
    infrastructure_api_version: str
    """The version in a v1beta1 reference to `infrastructure`. By default, the template's own."""
    bootstrap_api_version: str
    """The same for `bootstrap`."""


class TemplateArgs(CommonArgs, total=False):
    namespace: str
    """The namespace of the template, and of the deployments that use it."""
    kind: Required[Annotated[str, TEMPLATE_KIND]]
    """The provider's kind, such as AWSMachineTemplate or KubeadmConfigTemplate."""
    api_version: Required[Annotated[str, API_VERSION]]
    """Its group and version."""
    spec: Required[Input[Mapping[str, Any]]]
    """The object's spec, spelt as in its CRD. One with no `template` block is put in
    `template.spec`."""


class TemplateBody(TypedDict):
    spec: Mapping[str, Any]
    """What the provider's CRD defines."""


class Reference(TypedDict, total=False):
    name: Required[Name]
    """The template's name."""
    kind: Required[Annotated[str, TEMPLATE_KIND]]
    """Its kind."""
    api_group: Required[Annotated[str, Pattern(_GROUP, "an API group"), Only(NEW)]]
    """Its group."""
    api_version: Required[Annotated[str, API_VERSION, Only(OLD)]]
    """Its group and version."""
    namespace: Annotated[str, Only(OLD)]
    """The deployment's own."""
    uid: Annotated[str, Only(OLD)]
    """Not read."""
    resource_version: Annotated[str, Only(OLD)]
    """Not read."""
    field_path: Annotated[str, Only(OLD)]
    """Not read."""


class Bootstrap(TypedDict, total=False):
    config_ref: Reference
    """The template of the boot settings."""
    data_secret_name: SecretName
    """A Secret with finished boot data."""


class MachineDeletion(TypedDict, total=False):
    node_drain_timeout_seconds: Int32
    """The limit of a drain."""
    node_volume_detach_timeout_seconds: Int32
    """The limit of the wait for volumes."""
    node_deletion_timeout_seconds: Int32
    """The limit of the attempts to delete the Node."""


class MachineSpec(MachineFields, total=False):
    cluster_name: Required[ClusterName]
    """The same as the deployment's."""
    infrastructure_ref: Required[Reference]
    """The provider's machine template."""
    bootstrap: Required[Bootstrap]
    """Where the boot data comes from."""
    min_ready_seconds: Annotated[Int32, Only(NEW)]
    """How long a new machine must be ready before it counts."""
    deletion: Annotated[MachineDeletion, Only(NEW)]
    """Time-outs of a machine's removal."""
    node_drain_timeout: Annotated[Duration, Only(OLD)]
    """The limit of a drain."""
    node_volume_detach_timeout: Annotated[Duration, Only(OLD)]
    """The limit of the wait for volumes."""
    node_deletion_timeout: Annotated[Duration, Only(OLD)]
    """The limit of the attempts to delete the Node."""


class MachineTemplate(TypedDict, total=False):
    metadata: MachineMetadata
    """Metadata of each Machine."""
    spec: Required[MachineSpec]
    """The spec of each Machine."""


class Remediation(TypedDict, total=False):
    max_in_flight: int | str
    """How many unhealthy machines are replaced at once."""


class Pacing(RollingUpdate, total=False):
    delete_policy: Annotated[DeletionOrder, Only(OLD)]
    """Which machines go first."""


class Strategy(TypedDict, total=False):
    type: StrategyType
    """How machines are replaced."""
    rolling_update: Pacing
    """The pace of a rollout."""
    remediation: Annotated[Remediation, Only(OLD)]
    """The pace of repairs."""


class Rollout(TypedDict, total=False):
    after: Time
    """Once this time has passed, older machines are rolled."""
    strategy: Strategy
    """How machines are replaced."""


class Deletion(TypedDict, total=False):
    order: DeletionOrder
    """Which machines go first."""


class Naming(TypedDict, total=False):
    template: Text
    """A Go template for the Machines' names."""


class MachineDeploymentSpec(TypedDict, total=False):
    cluster_name: Required[ClusterName]
    """The Cluster that the machines join."""
    replicas: Int32
    """The number of machines. Left out, a new pool gets one and a live pool keeps its count."""
    selector: Required[LabelSelector]
    """Finds the machines."""
    template: Required[MachineTemplate]
    """What each machine is made from."""
    paused: bool
    """Holds rollouts."""
    rollout: Annotated[Rollout, Only(NEW)]
    """When and how machines are replaced."""
    deletion: Annotated[Deletion, Only(NEW)]
    """How the pool shrinks."""
    remediation: Annotated[Remediation, Only(NEW)]
    """The pace of repairs."""
    machine_naming: Annotated[Naming, Only(NEW)]
    """How Machines are named."""
    strategy: Annotated[Strategy, Only(OLD)]
    """How machines are replaced."""
    rollout_after: Annotated[Time, Only(OLD)]
    """Once this time has passed, older machines are rolled."""
    machine_naming_strategy: Annotated[Naming, Only(OLD)]
    """How Machines are named."""
    min_ready_seconds: Annotated[Int32, Only(OLD)]
    """How long a new machine must be ready before it counts."""
    revision_history_limit: Annotated[Int32, Only(OLD)]
    """How many emptied MachineSets are kept."""
    progress_deadline_seconds: Annotated[Int32, Only(OLD)]
    """Unused."""


class MachineDeploymentBody(TypedDict):
    spec: MachineDeploymentSpec
    """What the deployment should be."""


class ClusterVersionSpec(TypedDict):
    version: Annotated[Input[str], PLANE_VERSION]
    """The Kubernetes version of the control plane and, under a topology, of its pools."""


class ClusterVersionBody(TypedDict):
    spec: ClusterVersionSpec


class ClusterVersionArgs(ClusterVersionSpec, LossLimitArgs, total=False):
    namespace: str
    """That of the Cluster; by default `default`."""
    timeout: Annotated[str, DURATION]
    """How long to wait for the upgrade."""
