"""The one value behind text, Markdown, JSON, policy and exit code. It holds no secret."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from nodeplan.model.args import Autoscale
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic, has_errors

FORMAT_VERSION = "1.1"

Action = Literal["create", "update", "replace", "delete", "adopt", "forget"]
Impact = Literal["none", "grow", "new-only", "shrink", "roll", "rotate", "recreate", "destroy"]


def worst(*impacts: Impact) -> Impact:
    return max(impacts, key=get_args(Impact).index)


@dataclass(frozen=True, kw_only=True)
class FieldChange:
    path: str
    before: Any
    """None where the field is absent."""
    after: Any
    forces_replacement: bool = False
    sensitive: bool = False
    """The secret parts of both values read "[secret]"."""
    unknown: bool = False
    """`after` is not known until the apply, and is None here."""
    drifted: bool = False
    """The live value is not the one that was last applied."""
    managers: tuple[str, ...] = ()
    """The other field managers that hold the field."""


@dataclass(frozen=True, kw_only=True)
class ObjectChange:
    api_version: str | None
    """None for another Pulumi resource, whose `kind` is its type."""
    kind: str
    namespace: str | None
    name: str
    action: Action
    fields: tuple[FieldChange, ...] = ()
    """For `create`, every field; in a rotation, those that differ from the outgoing object."""
    pool: str | None = None
    """The `short_address` of the pool that the object is part of."""
    address: str | None = None
    """None for another Pulumi resource."""
    pool_address: str | None = None
    reason: str = ""
    """Why, where the fields do not say: "deleted outside nodeplan", "replaces large-1a2b3"."""

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, kw_only=True)
class Servers:
    members: tuple[str, ...]
    allocatable: tuple[str, ...]
    enter: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Retiring:
    """A pool that a rotation has replaced, and that stays after this apply."""

    name: str
    nodes: int | None
    steps: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What a pool's loss of machines does to one workload, or which budget stands in its way."""

    namespace: str
    kind: str
    name: str
    pods: int
    reason: str
    """Continues "Deployment ml/trainer ...", as "selects agentpool=batch-0ece7" does."""
    certain: bool

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name} {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Workloads:
    """What happens to the pods on the machines that a pool loses. Certain findings come first."""

    evicted: int
    owners: int = 0
    """How many workloads the evicted pods belong to."""
    exact: bool = True
    """False where a controller picks the machines; the two counts are then for the fullest."""
    shortfall: str | None = None
    """Why some pod is sure to fit nowhere, where it is not known which."""
    stranded: tuple[Finding, ...] = ()
    blocked: tuple[Finding, ...] = ()
    data_lost: tuple[Finding, ...] = ()
    """Local data, and pods that nothing creates again."""
    bypassed: tuple[Finding, ...] = ()
    """Disruption budgets that nobody asks before their pods go."""
    undrained: int = 0
    """How many of the evicted pods get no drain: a taint evicts them, or they die in place."""
    volumes_lost: int = 0
    """How many bound local volumes are certain to go."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.stranded, *self.blocked, *self.bypassed, *self.data_lost)


@dataclass(frozen=True, kw_only=True)
class Hold:
    """Why every apply leaves a pool as it is."""

    by: str
    since: str
    reason: str

    def __str__(self) -> str:
        return f"held by {self.by} since {self.since}: {self.reason}"


@dataclass(frozen=True)
class CostRange:
    """The monthly cost at the autoscalers' limits. For a fixed count the two are the same."""

    before_min: float
    before_max: float
    after_min: float
    after_max: float


@dataclass(frozen=True, kw_only=True)
class PoolPlan:
    kind: str
    namespace: str | None
    name: str
    """The declared name, which a rotation does not change."""
    address: str = ""
    """Empty in a plan of format 1.0."""
    impact: Impact
    step: int | None = None
    """Its turn under `nodeplan:maxPoolsAtOnce`, from 1; None if it does not queue."""
    held: Hold | None = None
    secret_count: bool = False
    """Its count is a secret, so its figures are None and the totals leave it out."""
    nodes_replaced: int | None = 0
    before: Capacity
    lowest: Capacity
    after: Capacity
    headline: str = ""
    autoscale: Autoscale | None = None
    monthly_range: CostRange | None = None
    """None unless its cost is known both before and after."""
    servers: Servers | None = None
    retiring: tuple[Retiring, ...] = ()
    needs_consent: bool = False
    """Machines are lost, so the apply needs consent, whether or not it has been given."""
    workloads: Workloads | None = None
    """None if they were not read."""

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def short_address(self) -> str:
        """As a diagnostic's `object` spells it."""
        return f"{self.kind}/{self.label}"


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Sums over the pools that know the measure; None if there are pools and none knows it."""

    before: Capacity = NOTHING
    lowest: Capacity = NOTHING
    after: Capacity = NOTHING
    unknown_pools: int = 0
    """Pools whose nodes or vCPUs are unknown at some point."""
    unknown_memory_pools: int = 0
    monthly_range: CostRange | None = None
    unpriced_pools: int = 0
    """Pools that the costs leave out, if the stack has a price list."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    project: str = ""
    stack: str
    changes: tuple[ObjectChange, ...] = ()
    pools: tuple[PoolPlan, ...] = ()
    capacity: Totals = field(default_factory=Totals)
    diagnostics: tuple[Diagnostic, ...] = ()
    missing_consent: tuple[str, ...] = ()
    """The labels of the pools that lose machines without consent. An apply refuses."""
    partial: bool = False
    """`--target` or `--exclude` left something out."""

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)
