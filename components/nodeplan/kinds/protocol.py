"""The protocol behind which sits all that is known about a kind.

A `Kind` has five parts, one for each question that nodeplan asks. Only `readiness` has no default.

Every hook is pure. A declared manifest may hold UNKNOWN anywhere; `Manifest.get` then raises
Unreadable. Let it rise: the caller reports that one rule or figure as unknown.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, TypeAlias

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import FieldPath, Key, Manifest, Steps, compact, within
from nodeplan.model.objects import GroupKind, Objects, Scope, Served
from nodeplan.model.schema import from_wire, shape_of, to_wire

ANY = "*"


@dataclass(frozen=True, kw_only=True)
class Api:
    """A kind of object that nodeplan writes."""

    group: str
    kind: str
    plural: str
    namespaced: bool = True
    versions: Mapping[str, Any]
    """For each version, the model of all but apiVersion, kind, metadata and status.

    The first that the cluster serves is used; offline, the first. ANY stands for all.
    """
    controller: str
    """What to install when the CRD is missing."""

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    def model(self, version: str) -> Any:
        """The model of a version; None for one that nodeplan does not know."""
        return self.versions.get(version, self.versions.get(ANY))

    def among(self, versions: Sequence[str]) -> list[str]:
        """Those of the versions that nodeplan knows, the best first."""
        return [*versions] if ANY in self.versions else [v for v in self.versions if v in versions]

    def api_version(self, served: Served, pinned: str | None = None) -> str:
        """`group/version`. A pin may be either that or the bare version."""
        available = (v for v in self.versions if v in served.get(self.group_kind, ()))
        version = (
            pinned.rpartition("/")[2] if pinned else next(available, next(iter(self.versions)))
        )
        return f"{self.group}/{version}"


@dataclass(frozen=True)
class Read:
    """A kind of object that nodeplan only reads, in the newest version served."""

    group: str
    kind: str
    """ANY reads nothing, and puts the group in the roles for what `further_reads` will name."""
    purpose: str
    """Completes "could not check ...", for when the identity may not list it."""
    everywhere: bool = False
    """Read it in all namespaces, and not only in those that the stack uses."""
    names_only: bool = False
    for_readiness: bool = False


@dataclass(frozen=True)
class Unit:
    """The objects of one component, declared or live: the primary one, then its companions."""

    kind: Kind
    objects: tuple[Manifest, ...]

    @property
    def primary(self) -> Manifest:
        return self.objects[0]

    @property
    def key(self) -> Key:
        return self.primary.key

    def find(self, kind: str) -> Manifest | None:
        return next((manifest for manifest in self.objects if manifest.key.kind == kind), None)

    def with_object(self, changed: Manifest) -> Unit:
        """A copy with this object in place of the one of its kind."""
        kept = (changed if m.key.kind == changed.key.kind else m for m in self.objects)
        return replace(self, objects=tuple(kept))


@dataclass(frozen=True)
class Reference:
    """Where one of a unit's objects names another unit. It follows that unit through rotation."""

    holder: Key
    name_path: FieldPath
    target: Key


@dataclass(frozen=True)
class Difference:
    """One field that changes. Maps are compared key by key, and lists of maps item by item.

    None means absent. An added or removed block is reported as each of its fields.
    """

    key: Key
    steps: Steps
    before: Any
    after: Any


Mode = Literal["none", "create", "update", "replace", "rotate", "delete"]


@dataclass(frozen=True, kw_only=True)
class Change:
    """What an apply does to one component. Under `rotate`, the two units differ in name."""

    mode: Mode
    before: Unit | None
    """The live objects, with their status."""
    after: Unit | None
    differences: Sequence[Difference] = ()
    live: Objects = field(default_factory=Objects)
    """The cluster, for `forces_replacement` and `rotates_on`, which get no scope."""
    sets_count: bool = False
    """The write sets the count even where an autoscaler runs, as another tool's write does."""
    edited: Sequence[Key] = ()
    """What the unit refers to, and another tool changes under its name where we would rotate."""


@dataclass(frozen=True)
class Readiness:
    state: Literal["ready", "waiting", "failed"]
    """`failed` means that waiting cannot help."""
    message: str = ""
    """What was seen, in the controller's own words where it has any."""


READY = Readiness("ready")
Rule = Callable[[Unit, Scope], Iterable[Diagnostic]]
ChangeRule = Callable[[Change, Scope], Iterable[Diagnostic]]


Checked: TypeAlias = Any
"""A component's arguments once they are checked. A kind narrows this to its own TypedDict.

`namespace` is filled in, Outputs have their values, and a component has become its Key. An
Output with no value yet, a missing required argument and a rejected value are UNKNOWN.
"""


class Declaring:
    """Which objects does a component stand for, and are they sound?"""

    name: ClassVar[str]
    """The primary object's kind, which is also the component's class."""
    family: ClassVar[str]
    """The name of the entry point that registers the kind. It is part of the component's URN."""
    args: ClassVar[Any]
    """The TypedDict of the component's keyword arguments."""
    apis: ClassVar[Sequence[Api]]
    """Those whose kind is `name` are primary; the rest are companions."""
    reads: ClassVar[Sequence[Read]] = ()
    rules: ClassVar[Sequence[Rule]] = ()
    """Checks of a declared unit, offline and online alike. Keep each one small."""

    def claims(self, group: str, kind: str) -> Api | None:
        """For an open set of kinds: one that is in nobody's `apis`, and is this component's."""
        return None

    def is_primary(self, kind: str) -> bool:
        return kind == self.name

    def primary_api(self, args: Mapping[str, Any]) -> Api:
        """That of a component's primary object, from arguments that are not yet checked."""
        return next(api for api in self.apis if self.is_primary(api.kind))

    def further_reads(self, objects: Objects) -> Iterable[Read]:
        """Kinds that only objects name, such as a Cluster's control plane. They are read last."""
        return ()

    def build(self, name: str, args: Checked, served: Served) -> Sequence[Manifest]:
        """The manifests, primary first. It must not raise.

        By default there is one, whose spec holds the arguments that its model names. The caller
        adds what every component takes: labels, annotations, extra and node_size.
        """
        api = self.apis[0]
        version = api.api_version(served)
        spec = to_wire(_spec_model(api, version), args)
        return [Manifest.new(version, self.name, args.get("namespace"), name, spec=spec)]

    def check_args(self, key: Key, args: Checked, served: Served) -> Iterable[Diagnostic]:
        """Faults in the arguments that would leave no trace in the manifests."""
        return ()

    def references(self, unit: Unit) -> Iterable[Reference]:
        return ()

    def secret_fields(self, manifest: Manifest) -> Iterable[Steps]:
        """Fields that hold secrets, whether or not the user marked them."""
        return ()


class Adopting:
    """How does an object from a file or a cluster become a component?"""

    def to_args(self, unit: Unit) -> dict[str, Any]:
        """The inverse of `build`, as a person would write it: defaults left out, Keys for
        references. What `build` cannot give back from these goes into `extra`."""
        model = _spec_model(unit.kind.apis[0], unit.primary.api_version)
        spec = from_wire(model, unit.primary.get("spec") or {})
        return compact({"namespace": unit.key.namespace, **spec})

    def by_name(self, unit: Unit, target: Key) -> Any:
        """What `to_args` would give in place of a Key that has no component."""
        return target.name

    def left_out(self, manifest: Manifest, objects: Objects) -> str | None:
        """Why files and imports should pass over an object, given those beside it."""
        return None

    def is_reviewed(self, manifest: Manifest) -> bool:
        """Whether a review of files judges an object although it is `left_out`."""
        return False

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        """An object from a file or a cluster, without the fields that controllers write."""
        return manifest, ()

    def primary_of(self, companion: Manifest) -> Key | None:
        """The primary object that a companion belongs to; None if it is not one of ours."""
        return None

    def cloud_name(self, unit: Unit, objects: Objects) -> tuple[Hashable, ...] | None:
        """What identifies the unit in its cloud, ending with the name. No two may share it."""
        return None

    def unmanageable(self, unit: Unit) -> str | None:
        """Why a live unit should not be adopted, such as "a ClusterClass generates it"."""
        return None

    def built_in(self, unit: Unit) -> str | None:
        """Why an import should leave out a live unit that can be adopted, but that nobody wrote."""
        return None


class Changing:
    """What differs between the declared unit and the live one, and can it change in place?"""

    immutable: ClassVar[Sequence[FieldPath]] = ()
    """Fields that cannot change in place, with all that lies below them."""
    change_rules: ClassVar[Sequence[ChangeRule]] = ()
    """Checks of what an apply would do, online only. They also see unchanged units."""

    def comparable(self, manifest: Manifest) -> Manifest:
        """A declared or live object in the form in which equal meanings are equal values."""
        return manifest

    def made_by_admission(
        self, difference: Difference, declared: Manifest, live: Manifest, applied: Manifest | None
    ) -> bool:
        """Whether a difference is only what webhooks made of a write, beyond what `comparable`
        can foresee. `applied` is what was last sent."""
        return False

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        """What to send over an existing unit, where leaving a field out would do harm."""
        return declared

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        """Whether the unit must be deleted and created for this difference to take effect."""
        return any(within(difference.steps, path) for path in self.immutable)

    def if_written(self, difference: Difference) -> Literal["refused", "stuck", "accepted"]:
        """What comes of such a difference when another tool writes it in place: admission refuses
        it, the controller fails on it, or it reaches only later machines."""
        return "refused"


class Rotating(Changing):
    """How does `rotate=True` make a successor, and when may the old unit go?"""

    always_rotates: ClassVar[bool] = False
    """It takes no `rotate` argument, and behaves as if that were True."""
    longest_name: ClassVar[int] = 63
    """A successor's name is cut to this."""

    def rotates_on(self, difference: Difference, change: Change) -> bool:
        """Whether `rotate=True` makes this change under a new name.

        The fields for which it holds when `change.before` is None are hashed into that name.
        """
        return self.forces_replacement(difference, change)

    def needs_successor(self, unit: Unit, live: Objects) -> bool:
        """Whether `rotate=True` should replace a live unit although nothing in it differs."""
        return False

    def renamed(self, unit: Unit, suffix: str) -> Unit:
        """The declared unit with five hex digits worked into its object and cloud names."""
        name = suffixed(unit.key.name, suffix, self.longest_name)
        return unit.with_object(unit.primary.set("metadata.name", name))

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        """What would still need this live unit after the apply. A rotated one stays till then."""
        return ()


class Applying(ABC):
    """When has the controller done what was asked?"""

    timeout_seconds: ClassVar[int] = 30 * 60
    stamps: ClassVar[Mapping[str, str]] = {}
    """Annotations for Pulumi's plugin. Every write adds them, and they are never a difference."""
    in_foreground: ClassVar[str] = ""
    """The harm in deleting it in the foreground, as another tool may. It follows "so"."""
    release_advice: ClassVar[str] = "nodeplan never strips a finalizer."
    """The ways out of a deletion that hangs, other than mending what blocks it."""

    def write_blocker(self, manifest: Manifest, unit: Unit, live: Objects) -> str | None:
        """What a companion must wait for, after the primary is written and before it is."""
        return None

    @abstractmethod
    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        """Whether the controllers have caught up with the unit as it was sent.

        All of the unit's objects are in `live`, and none is being deleted.
        """

    def made_from(self, manifest: Manifest) -> Iterable[Key]:
        """The objects that a controller derives from one of the unit's, and that hold its machines.

        A deletion is done only when these have gone too. Read their kinds `for_readiness`.
        """
        return ()

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        """The component's outputs, other than `name` and `ready`, for a live unit."""
        return {}


class Kind(Declaring, Adopting, Rotating, Applying):
    """A kind that holds machines extends `Holder` or `Pool`, so that the planner guards them."""

    holds_machines: ClassVar[bool] = False
    is_view: ClassVar[bool] = False
    """No cluster stores its object: see `kinds.views`."""
    stands_for_cluster: ClassVar[bool] = False
    """It has its cluster's name, which on the command line means all of that cluster."""

    def workload_cluster(self, unit: Unit) -> str | None:
        """The name of the cluster, in the unit's namespace, that its machines join."""
        return None

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))


def suffixed(name: str, suffix: str, limit: int = 63) -> str:
    """`name-suffix`, with the name cut to fit."""
    return f"{name[: limit - len(suffix) - 1].rstrip('-.')}-{suffix}"


def _spec_model(api: Api, api_version: str) -> Any:
    """The model of a version's spec. For an unknown one, which the checks report, the first."""
    model = api.versions.get(api_version.rpartition("/")[2], next(iter(api.versions.values())))
    return shape_of(model).fields["spec"].shape.model
