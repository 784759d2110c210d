"""The protocol behind which sits all that is known about a kind.

What holds for every unit is data: `Api`, `Deletion` and the other class variables. A hook either
turns one form of a unit into another, or states facts in a value of `kinds.facts`. Only `readiness`
has no default.

Every hook is pure. A declared manifest may hold UNKNOWN anywhere; `Manifest.get` then raises
Unreadable. Let it rise: that one rule, figure or fact is then reported as unknown.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias, final

from nodeplan.kinds.facts import Adoption, Links, Unfinished, Verdict
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    compact,
    or_else,
    parse_path,
    peek,
    within,
)
from nodeplan.model.objects import GroupKind, Objects, Scope, Served
from nodeplan.model.schema import from_wire, read_shape, to_wire
from nodeplan.model.values import Struct, field, replace
from nodeplan.model.words import format_count

ANY = "*"


class Api(Struct, frozen=True, kw_only=True):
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
    secret_fields: Sequence[FieldPath] = ()
    """Fields that hold secrets, whether or not the user marked them."""
    dropped: Mapping[Steps, Any] = field(default_factory=dict)
    """Fields that admission drops from a write when they have this value, or with ANY any."""
    primary_of: Callable[[Manifest], Key | None] | None = None
    """For a companion: finds the primary object that one belongs to, if it is one of ours."""

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    def model(self, version: str) -> Any:
        """The model of a version; None for one that nodeplan does not know."""
        return self.versions.get(version, self.versions.get(ANY))

    def pick_known(self, versions: Sequence[str]) -> list[str]:
        """Those of the versions that nodeplan knows, the best first."""
        return [*versions] if ANY in self.versions else [v for v in self.versions if v in versions]

    def api_version(self, served: Served, pinned: str | None = None) -> str:
        """Chooses the `group/version` to write. A pin may be either that or the bare version."""
        available = (v for v in self.versions if v in served.get(self.group_kind, ()))
        version = (
            pinned.rpartition("/")[2] if pinned else next(available, next(iter(self.versions)))
        )
        return f"{self.group}/{version}"


class OpenSet(Struct, frozen=True):
    """Stands for more kinds of object than `apis` can list. All of them are primary."""

    api_of: Callable[[str, str], Api | None]
    """From a group and a kind that are in nobody's `apis`; None if they are not of this set."""
    api_in: Callable[[Mapping[str, Any]], Api]
    """From a component's arguments, which are not yet checked."""


class Deletion(Struct, frozen=True, kw_only=True):
    """How a kind's objects are deleted."""

    in_background: bool = False
    """The controller must take an object apart before the garbage collector does."""
    harm_in_foreground: str = ""
    """What comes of deleting one in the foreground, as another tool may. It follows "so"."""
    advice: str = "nodeplan never strips a finalizer."
    """The ways out of a deletion that hangs, other than mending what blocks it."""
    derived: Callable[[Manifest], Iterable[Key]] = lambda manifest: ()
    """Finds the objects that a controller derives from one, and that hold its machines.

    A deletion is done only when these have gone too. Read their kinds `for_readiness`.
    """

    @property
    def stamps(self) -> Mapping[str, str]:
        """Annotations for Pulumi's plugin. Every write adds them, and none is a difference."""
        return {"pulumi.com/deletionPropagationPolicy": "background"} if self.in_background else {}


class Read(Struct, frozen=True):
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


class Unit(Struct, frozen=True):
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

    # Ask for facts through these, and not through the kind. They never raise Unreadable.

    @property
    def links(self) -> Links:
        return Links.ask(self.kind.links, self)

    def adoption(self, objects: Objects) -> Adoption:
        return Adoption.ask(self.kind.adoption, self, objects)

    def unfinished(self, live: Objects) -> Unfinished:
        return Unfinished.ask(self.kind.unfinished, self, live)


class Difference(Struct, frozen=True):
    """One field that changes. Maps are compared key by key, and lists of maps item by item.

    None means absent. An added or removed block is reported as each of its fields.
    """

    key: Key
    steps: Steps
    before: Any
    after: Any


Mode = Literal["none", "create", "update", "replace", "rotate", "delete"]


class Change(Struct, frozen=True, kw_only=True):
    """What an apply does to one component. Under `rotate`, the two units differ in name."""

    mode: Mode
    before: Unit | None
    """The live objects, with their status."""
    after: Unit | None
    differences: Sequence[Difference] = ()
    live: Objects = field(default_factory=Objects)
    """The cluster, for `forces_replacement` and `judge`, which get no scope."""
    sets_count: bool = False
    """The write sets the count even where an autoscaler runs, as another tool's write does."""
    edited: Sequence[Key] = ()
    """What the unit refers to, and another tool changes under its name where we would rotate."""

    @property
    def unit(self) -> Unit:
        """The declared unit, or else the live one."""
        unit = self.after or self.before
        assert unit is not None
        return unit

    def verdict(self, difference: Difference) -> Verdict:
        return Verdict.ask(self.unit.kind.judge, difference, self)

    def forces_replacement(self, difference: Difference) -> bool:
        """Whether a difference cannot be made in place. One that cannot be judged counts."""
        return bool(or_else(True, self.unit.kind.forces_replacement, difference, self))

    def rotates_on(self, difference: Difference) -> bool:
        rotates = self.verdict(difference).rotates
        return self.forces_replacement(difference) if rotates is None else rotates


class Readiness(Struct, frozen=True):
    """Whether a unit's controllers have done what was asked."""

    state: Literal["ready", "waiting", "failed"]
    """`failed` means that waiting cannot help."""
    message: str = ""
    """What was seen, in the controller's own words where it has any."""


READY = Readiness("ready")
Rule = Callable[[Unit, Scope], Iterable[Diagnostic]]
ChangeRule = Callable[[Change, Scope], Iterable[Diagnostic]]


CheckedArgs: TypeAlias = Any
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
    apis: ClassVar[Sequence[Api]] = ()
    """Those whose kind is `name` are primary; the rest are companions."""
    open_set: ClassVar[OpenSet | None] = None
    reads: ClassVar[Sequence[Read]] = ()
    rules: ClassVar[Sequence[Rule]] = ()
    """Checks of a declared unit, offline and online alike. Keep each one small."""

    def further_reads(self, objects: Objects) -> Iterable[Read]:
        """Kinds that only objects name, such as a Cluster's control plane. They are read last."""
        return ()

    def build(self, name: str, args: CheckedArgs, served: Served) -> Sequence[Manifest]:
        """The manifests, primary first. It must not raise.

        By default there is one, whose spec holds the arguments that its model names. The caller
        adds what every component takes: labels, annotations, extra and node_size.
        """
        api = self.apis[0]
        version = api.api_version(served)
        spec = to_wire(_find_spec_model(api, version), args)
        return [Manifest.new(version, self.name, args.get("namespace"), name, spec=spec)]

    def check_args(self, key: Key, args: CheckedArgs, served: Served) -> Iterable[Diagnostic]:
        """Faults in the arguments that would leave no trace in the manifests."""
        return ()

    def links(self, unit: Unit) -> Links:
        """What a declared or live unit refers to, and which cluster it serves."""
        return Links()


class Adopting:
    """How does an object from a file or a cluster become a component?"""

    def to_args(self, unit: Unit) -> dict[str, Any]:
        """The inverse of `build`, as a person would write it: defaults left out, Keys for
        references. What `build` cannot give back from these goes into `extra`."""
        model = _find_spec_model(unit.kind.apis[0], unit.primary.api_version)
        spec = from_wire(model, unit.primary.get("spec") or {})
        return compact({"namespace": unit.key.namespace, **spec})

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        """Whether a unit may be adopted or imported, given the objects beside it."""
        return Adoption()

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        """An object from a file or a cluster, without the fields that controllers write."""
        return manifest, ()

    def cloud_name(self, unit: Unit, objects: Objects) -> tuple[Hashable, ...] | None:
        """What identifies the unit in its cloud, ending with the name. No two may share it."""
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

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        """What to send over an existing unit, where leaving a field out would do harm."""
        return declared

    def note_earlier_settings(self, change: Change, scope: Scope) -> str | None:
        """Notes what the machines were made as, where the cluster would no longer tell.

        The write carries it as `nodeplan/earlier-settings`, so it must hold no secret.
        """
        return None

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        """Whether the unit must be deleted and created for this difference to take effect."""
        return any(within(difference.steps, path) for path in self.immutable)

    def judge(self, difference: Difference, change: Change) -> Verdict:
        """What else is known of a difference."""
        return Verdict()


class Rotating:
    """How does `rotate=True` make a successor, and when may the old unit go?"""

    always_rotates: ClassVar[bool] = False
    """It takes no `rotate` argument, and behaves as if that were True."""
    longest_name: ClassVar[int] = 63
    """A successor's name is cut to this."""
    restart_field: ClassVar[Steps | None] = None
    """A field of free text whose change replaces every machine, for `rollout_after` to set."""

    def renamed(self, unit: Unit, suffix: str) -> Unit:
        """The declared unit with five hex digits worked into its object and cloud names."""
        name = suffixed(unit.key.name, suffix, self.longest_name)
        return unit.with_object(unit.primary.set("metadata.name", name))

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        """What would still need this live unit after the apply. A rotated one stays till then."""
        return ()

    def emptied(self, unit: Unit) -> Unit | None:
        """A pool scaled to zero, which drains it. None if that cannot be done."""
        return None

    def retirement_steps(self, unit: Unit) -> Sequence[str]:
        """What a person must do before a rotated pool that cannot be emptied is deleted.

        Put a command in backticks, which keeps it in one piece in Markdown.
        """
        return ()


class Applying(ABC):
    """When has the controller done what was asked?"""

    timeout_seconds: ClassVar[int] = 30 * 60
    deletion: ClassVar[Deletion] = Deletion()

    @abstractmethod
    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        """Whether the controllers have caught up with the unit as it was sent.

        All of the unit's objects are in `live`, and none is being deleted.
        """

    def unfinished(self, unit: Unit, live: Objects) -> Unfinished:
        """What else there is to wait for, or to make up for."""
        return Unfinished()

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        """The component's outputs, other than `name` and `ready`, for a live unit."""
        return {}


class Kind(Declaring, Adopting, Changing, Rotating, Applying):
    """All that is known about one sort of component.

    One that holds machines extends `Holder` or `Pool`, so that the planner guards them.
    """

    holds_machines: ClassVar[bool] = False
    is_view: ClassVar[bool] = False
    """No cluster stores its object: see `kinds.views`."""
    noun: ClassVar[str] = "machine"
    """What one machine is called: "node", "host" or "machine"."""

    # The rest are no hooks: they only look into the class variables.

    @property
    def takes_rollout_mark(self) -> bool:
        """Whether it is nodeplan, and not the controller, that carries out `rollout_after`."""
        return False

    @final
    def is_primary(self, kind: str) -> bool:
        return kind == self.name or self.open_set is not None

    @final
    def find_api(self, group: str, kind: str) -> Api | None:
        """The Api of a kind of object that it lists, or that is of its open set."""
        listed = next((api for api in self.apis if api.kind == kind and api.group == group), None)
        return self.open_set.api_of(group, kind) if self.open_set and not listed else listed

    @final
    def primary_api(self, args: Mapping[str, Any]) -> Api:
        """The Api of a component's primary object, from arguments that are not yet checked."""
        if self.open_set:
            return self.open_set.api_in(args)
        return next(api for api in self.apis if api.kind == self.name)

    @final
    def primary_of(self, companion: Manifest) -> Key | None:
        """The primary object that a companion belongs to; None if it is not known to be ours."""
        api = self.find_api(companion.key.group, companion.key.kind)
        return or_else(None, api.primary_of, companion) if api and api.primary_of else None

    @final
    def find_secrets(self, manifest: Manifest) -> list[Steps]:
        """Those of its Api's `secret_fields` that an object has."""
        api = self.find_api(manifest.key.group, manifest.key.kind)
        paths = api.secret_fields if api else ()
        return [parse_path(path) for path in paths if peek(manifest.body, path) is not None]

    @final
    def is_dropped(self, difference: Difference) -> bool:
        """Whether a difference is only that admission has dropped a declared field."""
        api = self.find_api(difference.key.group, difference.key.kind)
        if not (api and difference.before is None and difference.steps in api.dropped):
            return False
        return api.dropped[difference.steps] in (ANY, difference.after)

    @final
    def counted(self, count: int | None) -> str:
        return format_count(count, self.noun)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))


def suffixed(name: str, suffix: str, limit: int = 63) -> str:
    """`name-suffix`, with the name cut to fit."""
    return f"{name[: limit - len(suffix) - 1].rstrip('-.')}-{suffix}"


def _find_spec_model(api: Api, api_version: str) -> Any:
    """The model of a version's spec. For an unknown one, which the checks report, the first."""
    model = api.versions.get(api_version.rpartition("/")[2], next(iter(api.versions.values())))
    return read_shape(model).fields["spec"].shape.model
