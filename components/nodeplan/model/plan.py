"""The one value behind text, Markdown, JSON, policy and exit code. It holds no secret.

These classes are the JSON format: its codec, its schema and its reference page follow from them
and their docstrings. A new field needs a default, so that older documents still open.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, get_args

from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic, has_errors
from nodeplan.model.values import Struct, field, force_setattr

FORMAT_VERSION = "1.2"

Action = Literal["create", "update", "replace", "delete", "adopt", "forget"]
Impact = Literal["none", "grow", "new-only", "shrink", "roll", "rotate", "recreate", "destroy"]


def pick_worst(*impacts: Impact) -> Impact:
    return max(impacts, key=get_args(Impact).index)


class Cause(Struct, frozen=True):
    """Why an object changes, where its fields do not say, or why a pool needs consent."""

    code: str
    """A stable name. A minor version may add more."""
    other: str | None = None
    """The name of the other object that it is about."""

    def __str__(self) -> str:
        return CAUSES.get(self.code, self.code).replace("{other}", self.other or "")


CAUSES: dict[str, str] = {}
"""The words for each code."""


def _define_cause(code: str, words: str) -> Cause:
    CAUSES[code] = words
    return Cause(code)


DELETED_OUTSIDE = _define_cause("deleted-outside", "deleted outside nodeplan")
MISSING_FROM_STATE = _define_cause("missing-from-state", "missing from the state")
DISOWNED = _define_cause("disowned", "no longer this stack's")
RETAINED = _define_cause("retained", "retained on delete")
POOL_GONE = _define_cause("pool-gone", "its pool is gone")
CREATED_FIRST = _define_cause("created-first", "a new one is created, then this one is deleted")
REPLACES = _define_cause("replaces", "replaces {other}")
REPLACED = _define_cause("replaced", "replaced by {other}")
DRAINED = _define_cause("drained", "replaced by {other}; drained first")
REFUSED = _define_cause("refused", "the cluster refuses this")
FORCED = _define_cause("forced", "deleted and created again, under force")
NOT_PRUNED = _define_cause("not-pruned", "not pruned")
UNJUDGED = _define_cause("not-judged", "was not judged")
LOSES_CAPACITY = _define_cause("loses-capacity", "leaves the pool without most of its capacity")
LOSES_GPUS = _define_cause("loses-gpus", "leaves the pool without most of its GPUs")
EXCEEDS_LIMIT = _define_cause("exceeds-limit", "takes more of the pool than its max_capacity_loss")
MAY_LOSE_CAPACITY = _define_cause(
    "may-lose-capacity", "leaves an unknown part of the pool in service"
)
LOSES_VOLUMES = _define_cause("loses-volumes", "destroys local volumes")


class FieldChange(Struct, frozen=True, kw_only=True):
    """One difference."""

    path: str
    """Such as `spec.resources[0].spec.vmSize`."""
    before: Any
    """None where the field is absent."""
    after: Any
    """None where the field is absent or unknown."""
    forces_replacement: bool = False
    """The field is immutable."""
    sensitive: bool = False
    """The secret parts of both values read `[secret]`."""
    unknown: bool = False
    """`after` is not known until the apply."""
    drifted: bool = False
    """The live value is not the one that was last applied."""
    managers: tuple[str, ...] = ()
    """The other field managers that hold the field."""


class ObjectChange(Struct, frozen=True, kw_only=True):
    """What happens to one object."""

    api_version: str | None
    """None for another Pulumi resource of the program."""
    kind: str
    """The Kubernetes kind, or the other resource's type."""
    namespace: str | None
    name: str
    action: Action
    fields: tuple[FieldChange, ...] = ()
    """A new object lists every field or, in a rotation, those that differ from the outgoing one."""
    pool: str | None = None
    """The pool that the object is part of, as `Kind/namespace/name`, which two pools may share."""
    address: str | None = None
    """`Kind.group/namespace/name`, with `@provider` under an explicit provider. None for another
    Pulumi resource."""
    pool_address: str | None = None
    """The `address` of the pool that the object is part of."""
    cause: Cause | None = None
    reason: str = ""
    """The cause in words, for people. Its wording may change."""
    file: str | None = None
    line: int | None = None
    """In a review, where the change is in the new files. A removal has only its old `file`."""

    def __post_init__(self) -> None:
        if self.cause and not self.reason:
            force_setattr(self, "reason", str(self.cause))

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Servers(Struct, frozen=True, kw_only=True):
    """The servers that a class selects, by name."""

    members: tuple[str, ...]
    """In the class after the change."""
    allocatable: tuple[str, ...]
    """Members that can be allocated now."""
    enter: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()


class Replaced(Struct, frozen=True, kw_only=True):
    """The machines that a rollout replaces."""

    names: tuple[str, ...]
    capacity: Capacity


class Retiring(Struct, frozen=True, kw_only=True):
    """A pool that a rotation has replaced, and that stays after this apply."""

    name: str
    nodes: int | None
    steps: tuple[str, ...]
    """What to do before it can go."""


class Finding(Struct, frozen=True, kw_only=True):
    """What a pool's loss of machines does to one workload, or which budget stands in its way."""

    namespace: str
    kind: str
    name: str
    pods: int
    """How many pods it concerns."""
    reason: str
    """Why, for people, such as `selects agentpool=batch-0ece7`. Its wording may change."""
    certain: bool
    """False if it depends on something unknown."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name} {self.reason}"


class Workloads(Struct, frozen=True, kw_only=True):
    """What happens to the pods on the machines that a pool loses. Certain findings come first."""

    evicted: int
    """How many pods must leave."""
    owners: int = 0
    """How many workloads the evicted pods belong to."""
    exact: bool = True
    """False where a controller picks the machines; the two counts are then for the fullest."""
    shortfall: str | None = None
    """Why some pod is sure to fit nowhere, where it is not known which."""
    stranded: tuple[Finding, ...] = ()
    """Workloads whose pods fit nowhere."""
    blocked: tuple[Finding, ...] = ()
    """Disruption budgets that stop the drain."""
    data_lost: tuple[Finding, ...] = ()
    """Workloads that lose local data, and pods that nothing creates again."""
    bypassed: tuple[Finding, ...] = ()
    """Disruption budgets that nobody asks before their pods go."""
    undrained: int = 0
    """How many of the evicted pods get no drain: a taint evicts them, or they die in place."""
    volumes_lost: int = 0
    """How many bound local volumes are certain to go."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.stranded, *self.blocked, *self.bypassed, *self.data_lost)


class Hold(Struct, frozen=True, kw_only=True):
    """Why every apply leaves a pool as it is."""

    by: str
    since: str
    reason: str

    def __str__(self) -> str:
        return f"held by {self.by} since {self.since}: {self.reason}"


class Withheld(Struct, frozen=True, kw_only=True):
    """What the program would do to a held pool, were its hold lifted."""

    impact: Impact
    headline: str = ""
    """As a pool's."""
    changes: tuple[ObjectChange, ...] = ()


class CostRange(Struct, frozen=True):
    """The monthly cost at the autoscalers' limits.

    For a fixed count the two differ only where the controller chooses which machines stay.
    """

    before_min: float
    before_max: float
    after_min: float
    after_max: float


class UnjudgedField(Struct, frozen=True):
    """A changed field of a pool that is not known to leave its machines alone."""

    path: str
    why: str
    """`unknown` to nodeplan, `unconfirmed` by the controller's makers, or `unreadable` as yet."""

    def __str__(self) -> str:
        return {
            "unconfirmed": f"what a change of {self.path} does is not documented",
            "unreadable": f"{self.path} is not known yet",
        }.get(self.why, f"nodeplan does not know the field {self.path}")


class PoolPlan(Struct, frozen=True, kw_only=True):
    """What happens to one pool's machines. A rotation is one pool."""

    kind: str
    namespace: str | None
    name: str
    """The declared name, which a rotation does not change."""
    address: str = ""
    """As a change's. Consent, `--target` and `--exclude` take it. Empty in format 1.0."""
    cluster: str | None = None
    """The cluster that its machines join, as `Cluster/namespace/name`, with any `@provider`."""
    impact: Impact
    """The worst that applies."""
    step: int | None = None
    """Its turn under `nodeplan:maxPoolsAtOnce`, from 1; None if it does not queue."""
    held: Hold | None = None
    withheld: Withheld | None = None
    """None unless a hold keeps a change from it."""
    outside: bool = False
    """The change reaches it, but it is not the stack's. The limits count it; the totals do not."""
    secret_count: bool = False
    """Its count is a secret, so its figures are None and the totals leave it out."""
    secret_size: bool = False
    """Its machines' type or size is a secret, so every figure but its count of nodes is None."""
    nodes_replaced: int | None = 0
    """How many machines give way to new ones; None if unknown."""
    outlasts_apply: bool = False
    """An apply begins its rollout, and waits for the end only if a later step depends on it."""
    replaced: Replaced | None = None
    """For such a rollout, where its machines were read from the cluster."""
    starts_later: bool = False
    """Its controller begins the rollout at a set time after the apply."""
    nodes_outdated: int | None = 0
    """How many run on afterwards that are not as the pool would now make them; None if unknown."""
    before: Capacity
    lowest: Capacity
    """At the worst moment of the change."""
    after: Capacity
    headline: str = ""
    """The impact in a few words, for people. Its wording may change."""
    unjudged: tuple[UnjudgedField, ...] = ()
    """The changed fields because of which its machines may be replaced."""
    autoscale: Mapping[str, Any] | None = None
    """The `min` and `max` of an autoscaled pool. `max` is None where there is none."""
    monthly_range: CostRange | None = None
    """None unless its cost is known before and after, at its limits too."""
    servers: Servers | None = None
    """None unless it is a class of servers."""
    retiring: tuple[Retiring, ...] = ()
    needs_consent: bool = False
    """Machines are lost, so the apply needs consent, whether or not it has been given."""
    consent_cause: Cause | None = None
    """Why it needs consent, where its headline does not say what it destroys."""
    consent_entry: str | None = None
    """What to add to `nodeplan:allowDestroy`, if it lacks consent."""
    undoes_edit: bool = False
    """It is a hand edit that the change undoes, and no edit of the program, that costs machines."""
    workloads: Workloads | None = None
    """None if they were not read, as for a pool that loses no machine."""

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Totals(Struct, frozen=True, kw_only=True):
    """Sums over the stack's pools that know a measure; None if none does. A server counts once."""

    before: Capacity = NOTHING
    lowest: Capacity = NOTHING
    after: Capacity = NOTHING
    unknown_pools: int = 0
    """Pools whose nodes or vCPUs are unknown at some point."""
    unknown_memory_pools: int = 0
    """Pools whose memory is unknown at some point."""
    monthly_range: CostRange | None = None
    unpriced_pools: int = 0
    """Pools that the costs leave out, if the stack has a price list."""


class Review(Struct, frozen=True, kw_only=True):
    """Whose apply a review predicts."""

    applier: str
    """`flux`, `argocd`, `helm`, `kubectl` or `unknown`."""
    assumed: str = ""
    """What was taken for granted, for people. Its wording may change."""


class Plan(Struct, frozen=True, kw_only=True):
    """What an apply of one stack would do."""

    project: str = ""
    stack: str
    """Empty, like `project`, if the plan failed before it was known."""
    changes: tuple[ObjectChange, ...] = ()
    """One for each object that changes."""
    pools: tuple[PoolPlan, ...] = ()
    """Everything of the stack that holds machines, changed or not, and any other pool that the
    stack's edit to a class disrupts."""
    capacity: Totals = field(default_factory=Totals)
    diagnostics: tuple[Diagnostic, ...] = ()
    """The plan failed if any is an error."""
    missing_consent: tuple[str, ...] = ()
    """The pools that lose machines without consent, as `namespace/name` or, where that names
    several, by `address`. The plan succeeds, and an apply refuses."""
    partial: bool = False
    """`--target` or `--exclude` left something out."""
    review: Review | None = None
    """Set by `nodeplan review`, whose `stack` is the path reviewed."""

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)
