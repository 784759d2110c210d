"""The fields that both kinds of MachineDeployment have."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Required, TypedDict

from nodeplan.model.args import TIME, Autoscale, CommonArgs, PoolArgs, RolloutArgs
from nodeplan.model.labels import LabelSelector
from nodeplan.model.schema import Input, Pattern, Range

LARGEST_COUNT = 2**31 - 1
QUANTITY = Pattern(
    r"\+?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,2})?",
    "a quantity such as 8, 500m or 32Gi",
)

Int32 = Annotated[Input[int], Range(0, LARGEST_COUNT)]
Resources = Mapping[str, Input[Annotated[int, Range(0)] | Annotated[str, QUANTITY]]]


class ObjectMeta(TypedDict, total=False):
    """Metadata for the objects that a controller makes from a template."""

    labels: Input[Mapping[str, Input[str]]]
    """Their labels."""
    annotations: Input[Mapping[str, Input[str]]]
    """Their annotations."""
    name: Input[str]
    """A name. It does not name machines: the controller does that."""
    generate_name: Input[str]
    """A prefix for generated names."""
    namespace: Input[str]
    """A namespace. Machines are always made in the deployment's own."""
    finalizers: Input[Sequence[Input[str]]]
    """Their finalizers."""


class Taint(TypedDict, total=False):
    """Keeps pods that do not tolerate it off a node."""

    key: Required[Input[str]]
    """What a toleration names."""
    value: Input[str]
    """What a toleration may compare."""
    effect: Required[Input[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]]
    """Whether other pods are barred, discouraged, or barred and evicted."""
    time_added: Annotated[Input[str], TIME]
    """When the taint took effect."""


class ConfigMapSource(TypedDict, total=False):
    """A ConfigMap that holds kubelet settings."""

    name: Required[Input[str]]
    """Its name."""
    namespace: Required[Input[str]]
    """Its namespace."""
    kubelet_config_key: Required[Input[str]]
    """The entry with the settings."""
    resource_version: Input[str]
    """Its version. Kubernetes refuses this in a Node's spec."""
    uid: Input[str]
    """Its UID. Kubernetes refuses this in a Node's spec."""


class ConfigSource(TypedDict, total=False):
    """Dynamic kubelet configuration, which current Kubernetes no longer has."""

    config_map: Input[ConfigMapSource]
    """Where the settings are."""


class RollingUpdate(TypedDict, total=False):
    """The pace of a rollout."""

    max_surge: Input[int | str]
    """Extra machines allowed: a number, or a share such as "25%", rounded up. Default 1."""
    max_unavailable: Input[int | str]
    """Machines that may be missing: a number, or a share, rounded down. Default 0."""


class DeploymentFields(TypedDict, total=False):
    selector: Input[LabelSelector]
    """Finds the deployment's machines. By default, one label that holds its name."""
    paused: Input[bool]
    """Holds rollouts. nodeplan refuses other changes to the spec while it stays on."""
    min_ready_seconds: Int32
    """How long a new machine should be ready before it counts."""
    revision_history_limit: Int32
    """How many emptied MachineSets are kept."""
    progress_deadline_seconds: Int32
    """How long a rollout may stand still before it counts as stuck."""


class DeploymentArgs(CommonArgs, PoolArgs, RolloutArgs, total=False):
    namespace: str
    """The deployment's namespace."""
    size: Required[Int32 | Autoscale]
    """The number of machines, or the range within which an autoscaler sets it."""
    template_metadata: Input[ObjectMeta]
    """Metadata of each Machine; the selector's labels are added. A change rolls the pool."""
