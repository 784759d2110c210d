"""What a plan is made from, besides the declarations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.plan import Impact
from nodeplan.model.values import Struct, field
from nodeplan.plan.appliers import Sync
from nodeplan.plan.prices import Increase, Prices

DISOWNED_SUFFIX = "#disowned"
"""Ends the logical name of an entry that Pulumi has been told to drop without deleting."""


class Recorded(Struct, frozen=True):
    """One object in the stack's state, as it was last applied."""

    urn: str
    manifest: Manifest
    uid: str | None
    exposes_secrets: bool = False
    """The state holds one of its secrets unencrypted, which writing it again mends."""

    @property
    def cluster(self) -> str | None:
        """Its cluster's UID; None for an object that the program made without nodeplan."""
        return self.manifest.annotation(marks.CLUSTER)

    @property
    def is_current(self) -> bool:
        """Whether it is nodeplan's, and not only waiting to be dropped."""
        owned = self.manifest.annotation(marks.OWNER) is not None
        return owned and not self.urn.endswith(DISOWNED_SUFFIX)

    @property
    def protected(self) -> bool:
        return self.manifest.annotation(marks.PROTECT) == "true"

    @property
    def retained(self) -> bool:
        marked = self.manifest.annotation(marks.RETAIN) == "true"
        return marked or self.urn.endswith(DISOWNED_SUFFIX)


class Snapshot(Struct, frozen=True, kw_only=True):
    """One cluster at one moment."""

    uid: str
    """That of the kube-system namespace."""
    description: str
    objects: Objects
    diagnostics: tuple[Diagnostic, ...] = ()


class Allowance(Struct, frozen=True, kw_only=True):
    """The most that a reviewed plan lets happen to one pool. None stands for any number."""

    impact: Impact = "none"
    lost: int | None = 0
    replaced: int | None = 0
    lowest: Capacity = NOTHING
    scaled_from: int | None = None
    """An autoscaled pool's count in the plan. Once it has moved, so has the lowest point."""
    revisions: Mapping[Key, int] = field(default_factory=dict)
    """Those of the planned writes. When they have landed, the allowance is spent."""
    deletes: frozenset[str] = frozenset()
    """The names of its units that are deleted as they are, with no drain first."""
    has_consent: bool = False
    """Its loss needed consent, and was accepted."""


class PodCounts(Struct, frozen=True):
    """A cluster's pods by workload, since an evicted pod comes back under another name."""

    running: Counter[str]
    pending: Counter[str]


class Options(Struct, frozen=True, kw_only=True):
    """What the command line adds to a run. Plain `pulumi` runs with the defaults."""

    allow_destroy: bool = False
    accepted: Mapping[str, Allowance] | None = None
    """By address, what the reviewed plan allows each pool. None if this plan is for review."""
    pod_counts: Mapping[str, PodCounts] | None = None
    """By context, the pods as they were before the apply. None in its first pass."""
    signatures: Mapping[str, str] = field(default_factory=dict)
    """By address, what a pool's writes say of the apply that makes them."""
    override_policy: bool = False
    wait: bool = True
    timeout: float | None = None
    targets: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    rebind: bool = False
    destroy: bool = False
    refreshes: bool = False
    """The caller drops protected objects that no longer exist from the state."""
    renamed: Mapping[str, str] | None = None
    """By `locate_object`, the other stacks that hold objects under this one's name, as after
    `pulumi stack rename`. None if their states have not been read."""

    def find_allowance(self, pool: Address) -> Allowance | None:
        """What the reviewed plan allows a pool; None if this plan is for review."""
        if self.accepted is None:
            return None
        # Format 1.0 has no addresses.
        return self.accepted.get(str(pool)) or self.accepted.get(str(pool.key), Allowance())


class Settings(Struct, frozen=True, kw_only=True):
    project: str
    stack: str
    project_id: str | None = None
    organization: str | None = None
    """Only Pulumi Cloud has them."""
    allowed: tuple[str, ...] = ()
    """The stack config `nodeplan:allowDestroy`."""
    max_capacity_loss: float | None = None
    prices: Prices | None = None
    max_monthly_increase: Increase | None = None
    max_pools_at_once: int | None = None
    soak_seconds: float = 0
    workload_contexts: Mapping[str, str] = field(default_factory=dict)
    """The kubeconfig context for each `namespace/cluster` or `namespace`."""
    enforces_workloads: bool = False
    options: Options = field(default_factory=Options)
    excluded: frozenset[Address] = frozenset()
    """Left alone as if by --exclude: what that names in another cluster, or a gate has put off."""
    provisional: bool = False
    """Some Outputs are still to come, so an unknown value is taken to be unchanged."""

    @property
    def owner(self) -> str:
        return f"{self.project_id or self.project}/{self.stack}"

    def has_marked(self, live: Manifest) -> bool:
        """Whether it has this stack's mark. A namesake in another organization is another."""
        is_near = live.annotation(marks.ORGANIZATION) in (None, self.organization)
        return is_near and live.annotation(marks.OWNER) == self.owner


class PlanInputs(Struct, frozen=True):
    """The state and the cluster, as one stack sees them."""

    recorded: Mapping[Key, Recorded]
    snapshot: Snapshot
    settings: Settings
    providers: Mapping[Key, str] = field(default_factory=dict)
    """The explicit provider of each object that has one, under its declared name too."""
    sync: Sync | None = None
    """Who applies, if not nodeplan. `recorded` is then what either side of the files holds."""

    def address(self, key: Key, base: Key | None = None) -> Address:
        """`base` is the declared name of the unit that the object is part of."""
        return Address(key, self.providers.get(base or key, ""))

    @property
    def live(self) -> Objects:
        return self.snapshot.objects

    def owns(self, live: Manifest) -> bool:
        if self.sync or is_view(live.key):
            return live.key in self.recorded
        owner, recorded = live.annotation(marks.OWNER), self.recorded.get(live.key)
        if self.settings.has_marked(live):
            return self.renamed_owner(live) is None
        # A stack that was renamed, or whose mark was stripped, still knows its objects.
        former = recorded.manifest.annotation(marks.OWNER) if recorded else None
        if recorded is None or former is None:
            return False
        if owner is None:
            return recorded.uid == live.get("metadata.uid") and not recorded.retained
        return owner == former

    def renamed_owner(self, live: Manifest) -> str | None:
        """The stack that holds an object of this stack's name, where this one does not."""
        renamed = self.settings.options.renamed
        return (
            renamed.get(locate_object(live)) if renamed and live.key not in self.recorded else None
        )

    def applied(self, key: Key) -> Manifest | None:
        recorded = self.recorded.get(key)
        return recorded.manifest if recorded else None


def locate_object(manifest: Manifest) -> str:
    """Tells an object of a stack from its namesakes in other clusters."""
    return f"{manifest.annotation(marks.CLUSTER)}/{Address(manifest.key)}"


def is_terminating(live: Manifest) -> bool:
    return live.get("metadata.deletionTimestamp") is not None
