"""Cluster API's MachinePool, in v1beta1 and v1beta2."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Required, TypedDict

from nodeplan.model.durations import GO_DURATION
from nodeplan.model.schema import Input, Only, Pattern, Range, Wire

_V1BETA1, _V1BETA2 = Only("v1beta1"), Only("v1beta2")
_NUMBER = r"(?:0|[1-9]\d*)"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"

ObjectName = Annotated[
    Input[str],
    Pattern(rf"(?=.{{1,253}}$){_DNS_NAME}", "at most 253 lowercase letters, digits, '-' and '.'"),
]
_KindName = Annotated[
    Input[str], Pattern(r"[a-zA-Z](?:[-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?", "the name of a kind")
]
ClusterName = Annotated[
    Input[str],
    Pattern(rf"(?=.{{1,63}}$){_DNS_NAME}", "the name of a Cluster, of at most 63 characters"),
]
KubernetesVersion = Annotated[
    Input[str],
    Pattern(
        rf"v?{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:[-+][-+.\w]{{1,200}})?",
        "a version in three parts, such as v1.33.2",
    ),
]
Seconds = Annotated[Input[int], Range(0, 2**31 - 1)]
_Duration = Annotated[str, GO_DURATION]
_Text = Annotated[Input[str], Pattern(r".{1,256}", "1 to 256 characters")]


class TemplateMetadata(TypedDict, total=False):
    """Metadata for Machines, which AKS pools do not have."""

    labels: Input[Mapping[str, Input[str]]]
    """They do not reach the Nodes; `node_labels` does."""
    annotations: Input[Mapping[str, Input[str]]]
    """They do not reach the Nodes."""


class ObjectReference(TypedDict, total=False):
    """Another object in the namespace."""

    kind: Required[_KindName]
    """Its kind."""
    name: Required[ObjectName]
    """Its name."""
    api_version: Annotated[Input[str], _V1BETA1]
    """Its group and version; for v1beta2 the component keeps only the group."""
    api_group: Annotated[ObjectName, _V1BETA2]
    """Its group."""
    namespace: Annotated[Input[str], _V1BETA1]
    """Its namespace, which must be the pool's."""
    uid: Annotated[Input[str], _V1BETA1]
    """Its UID."""
    resource_version: Annotated[Input[str], _V1BETA1]
    """One revision of it."""
    field_path: Annotated[Input[str], _V1BETA1]
    """One part of it."""


class Bootstrap(TypedDict, total=False):
    """Where bootstrap data comes from. AKS needs none."""

    data_secret_name: Annotated[Input[str], Pattern(r".{0,253}", "at most 253 characters")]
    """A Secret that holds it; the empty default says that there is nothing to wait for."""
    config_ref: Input[ObjectReference]
    """A bootstrap provider's object that makes it."""


class ReadinessGate(TypedDict, total=False):
    """A condition that counts towards a Machine's readiness."""

    condition_type: Required[
        Annotated[
            Input[str],
            Pattern(
                rf"(?=.{{1,316}}$)(?:{_DNS_NAME}/)?(?:[A-Za-z0-9][-\w.]*)?[A-Za-z0-9]",
                "a condition's type, such as example.com/Ready",
            ),
        ]
    ]
    """The condition's type."""
    polarity: Input[Literal["Positive", "Negative"]]
    """Whether True or False is the healthy state."""


class MachineSettings(TypedDict, total=False):
    """The fields of `spec.template.spec` that an argument sets as they are."""

    failure_domain: _Text
    """No effect on AKS; use `availability_zones`."""
    provider_id: Annotated[
        Input[str], Wire("providerID"), Pattern(r".{1,512}", "1 to 512 characters")
    ]
    """No effect on AKS."""
    readiness_gates: Input[Sequence[Input[ReadinessGate]]]
    """No effect on AKS."""


class Deletion(TypedDict, total=False):
    """Time limits for removing a Machine."""

    node_drain_timeout_seconds: Seconds
    """No effect on AKS; use `upgrade_settings`."""
    node_volume_detach_timeout_seconds: Seconds
    """No effect on AKS."""
    node_deletion_timeout_seconds: Seconds
    """No effect on AKS."""


class MachinePoolArgs(MachineSettings, Deletion, total=False):
    """The rest of the MachinePool, spelled the same for both versions."""

    name: str
    """Its name; by default, the component's."""
    labels: Input[Mapping[str, Input[str]]]
    """Its labels."""
    annotations: Input[Mapping[str, Input[str]]]
    """Its annotations."""
    failure_domains: Input[Sequence[_Text]]
    """No effect on AKS; use `availability_zones`."""
    min_ready_seconds: Seconds
    """No effect on AKS."""
    template_metadata: Input[TemplateMetadata]
    """No effect on AKS; use `node_labels`."""
    bootstrap: Input[Bootstrap]
    """Where bootstrap data comes from. AKS needs none."""


class MachineTaint(TypedDict, total=False):
    key: Required[str]
    """The taint's key."""
    value: str
    """Its value."""
    effect: Required[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]
    """What it does to pods."""
    propagation: Required[Literal["Always", "OnInitialization"]]
    """When it is put on the Node."""


class MachineSpec(MachineSettings, total=False):
    cluster_name: Required[ClusterName]
    """The same as `spec.clusterName`."""
    bootstrap: Required[Bootstrap]
    """Where bootstrap data comes from."""
    infrastructure_ref: Required[ObjectReference]
    """The AzureASOManagedMachinePool."""
    version: KubernetesVersion
    """The Kubernetes version of the nodes."""
    min_ready_seconds: Annotated[Seconds, _V1BETA2]
    """No effect on AKS."""
    deletion: Annotated[Deletion, _V1BETA2]
    """No effect on AKS."""
    node_drain_timeout: Annotated[_Duration, _V1BETA1]
    """No effect on AKS."""
    node_volume_detach_timeout: Annotated[_Duration, _V1BETA1]
    """No effect on AKS."""
    node_deletion_timeout: Annotated[_Duration, _V1BETA1]
    """No effect on AKS."""
    taints: Sequence[MachineTaint]
    """Refused on a MachinePool; use the agent pool's `nodeTaints`."""


class MachineTemplate(TypedDict, total=False):
    metadata: TemplateMetadata
    """No effect on AKS."""
    spec: Required[MachineSpec]
    """What the nodes run, and the object that provides them."""


class MachinePoolSpec(TypedDict, total=False):
    cluster_name: Required[ClusterName]
    """The Cluster, in the same namespace."""
    replicas: Annotated[int, Range(0, 1000)]
    """The number of nodes; 1 if it is left out."""
    template: Required[MachineTemplate]
    """What the nodes run."""
    failure_domains: Sequence[_Text]
    """No effect on AKS."""
    min_ready_seconds: Annotated[Seconds, _V1BETA1]
    """No effect on AKS."""
    provider_id_list: Annotated[Sequence[str], Wire("providerIDList")]
    """Written by Cluster API."""


class MachinePool(TypedDict):
    spec: MachinePoolSpec
    """The pool's size and version."""
