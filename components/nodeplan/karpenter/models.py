"""The arguments and the object of a NodePool."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Required, TypedDict

from nodeplan.kinds.deployments.models import QUANTITY
from nodeplan.model.args import CommonArgs, Count, PoolArgs, RolloutArgs
from nodeplan.model.manifest import Key
from nodeplan.model.schema import Input, Pattern, Range

_SPAN = r"(?:\d{1,9}[smh]){1,3}"
_NAME = Pattern(
    r"(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*/)?"
    r"(?:[A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]",
    "letters, digits, '-', '_' and '.', after an optional DNS name and '/'",
)
_NODES = Pattern(r"(?:100|\d{1,2})%|\d{1,9}", 'a count or a share in quotes, such as "3" or "10%"')
_WINDOW = Pattern(r"(?:\d{1,6}[hm]|\d{1,6}h\d{1,6}m)(?:0s)?", "hours and minutes, such as 8h30m")
_TIME = Pattern(
    r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\dZ",
    "a time in UTC, such as 2026-01-31T09:00:00Z",
)

Text = Input[str]
Texts = Input[Mapping[str, Text]]
Span = Annotated[Text, Pattern(_SPAN, "a duration such as 90s, 20m or 1h30m")]
SpanOrNever = Annotated[Text, Pattern(f"{_SPAN}|Never", "a duration such as 720h, or Never")]


class NodeClassRef(TypedDict):
    """A node class that the program does not declare."""

    group: Annotated[Text, Pattern(r"[^/]+", "an API group, with no version")]
    """Such as karpenter.k8s.aws. It cannot change in place."""
    kind: Text
    """Such as EC2NodeClass. It cannot change in place."""
    name: Text
    """The class's name."""


class ClassComponent:
    """Stands for the components of node classes, which themselves need these models."""


if TYPE_CHECKING:
    NodeClass = ClassComponent | NodeClassRef
else:
    NodeClass = Key | NodeClassRef


class Requirement(TypedDict, total=False):
    """A test that the labels of every node must pass."""

    key: Required[Annotated[Text, _NAME]]
    """The label's key."""
    operator: Required[
        Input[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]]
    ]
    """The test."""
    values: Input[Sequence[Text]]
    """One whole number, as text, for a comparison."""
    min_values: Annotated[Input[int], Range(1, 50)]
    """How many values a launch must be able to choose from."""


class Taint(TypedDict, total=False):
    """Keeps off the pods that do not tolerate it."""

    key: Required[Annotated[Text, _NAME]]
    """Its key."""
    value: Annotated[Text, _NAME]
    """Its value."""
    effect: Required[Input[Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]]]
    """What it does to other pods."""
    time_added: Annotated[Text, _TIME]
    """When it was added."""


class Budget(TypedDict, total=False):
    """A limit on how many nodes are disrupted at once. Of those that apply, the smallest wins."""

    nodes: Annotated[Text, _NODES]
    """A count, or a share that is rounded up; "10%" by default. "0" holds every rollout."""
    reasons: Input[Sequence[Input[Literal["Underutilized", "Empty", "Drifted"]]]]
    """What it limits; everything by default. A rollout is `Drifted`."""
    schedule: Text
    """When it starts to apply, as cron in UTC; always by default."""
    duration: Annotated[Text, _WINDOW]
    """For how long it then applies."""


class _Claim(TypedDict, total=False):
    requirements: Required[Input[Sequence[Requirement]]]
    """Which nodes may exist. An edit replaces those that no longer fit."""
    taints: Input[Sequence[Taint]]
    """Those of every node. An edit replaces all."""
    startup_taints: Input[Sequence[Taint]]
    """Those that something else removes once a node is up. An edit replaces all."""
    expire_after: SpanOrNever
    """The age at which a node goes, outside any budget; 720h by default. An edit replaces all."""
    termination_grace_period: Span
    """When a drain deletes the remaining pods by force; never by default. An edit replaces all."""


class _Disruption(TypedDict, total=False):
    budgets: Input[Sequence[Budget]]
    """One of 10% by default. An empty list is no limit."""
    consolidation_policy: Input[Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"]]
    """Which nodes go to save cost; WhenEmptyOrUnderutilized by default."""


class _Limits(TypedDict, total=False):
    limits: Input[Mapping[str, Count | Annotated[Text, QUANTITY]]]
    """The most of each resource, or of `nodes`, that the pool launches."""
    weight: Annotated[Input[int], Range(1, 100)]
    """The pool with the highest is tried first."""


class ClaimSpec(_Claim):
    node_class_ref: NodeClassRef


class Metadata(TypedDict, total=False):
    labels: Texts
    annotations: Texts


class Template(TypedDict, total=False):
    metadata: Metadata
    spec: Required[ClaimSpec]


class Disruption(_Disruption):
    consolidate_after: SpanOrNever


class PoolSpec(_Limits, total=False):
    template: Required[Template]
    disruption: Disruption
    replicas: Count


class PoolObject(TypedDict):
    spec: PoolSpec


class NodePoolArgs(_Claim, _Disruption, _Limits, CommonArgs, PoolArgs, RolloutArgs, total=False):
    node_class: Required[NodeClass]
    """What nodes are made from: a component, or a reference. Another name replaces all."""
    node_labels: Texts
    """Those of every node. An edit replaces all."""
    node_annotations: Texts
    """Those of every node. An edit replaces all."""
    consolidate_after: SpanOrNever
    """How long a node's pods must stay as they are before it is consolidated; 0s by default."""
    size: Count
    """Makes a static pool, which needs the feature gate StaticCapacity. Without it, pods decide."""
