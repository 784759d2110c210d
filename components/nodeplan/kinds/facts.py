"""The values in which a kind states facts about a unit, or about one changed field.

Each field takes a value, or a function without arguments. A function is called only when its field
is read, so a fact that nobody asks for costs nothing. If it raises Unreadable, that field alone
takes the value that is declared here as `unknown`, and the plan reports the field as unchecked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, Self, TypeVar, cast, dataclass_transform

from nodeplan.kinds.fields import Effect
from nodeplan.kinds.machines import Machines
from nodeplan.model.manifest import FieldPath, Key, or_else, until_unreadable
from nodeplan.model.values import Struct

T = TypeVar("T")
Written = Literal["refused", "stuck", "accepted"]


class Fact(Generic[T]):
    """A field that may be given as a function. A generator keeps what it could yield."""

    def __init__(self, default: T, *, unknown: T) -> None:
        self.default, self.unknown = default, unknown

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, facts: object, given: T | Callable[[], T]) -> None:
        vars(facts)[self._name] = given

    def __get__(self, facts: object, owner: type) -> T:
        given = vars(facts).get(self._name, self.default)
        found = or_else(self.unknown, given) if callable(given) else given
        return cast(T, until_unreadable(iter, found) if isinstance(found, Iterator) else found)


@dataclass_transform(kw_only_default=True)
class _Facts:
    """Takes its facts as keywords, as a dataclass would, but costs nothing at start-up."""

    def __init__(self, **given: Any) -> None:
        for name, value in given.items():
            if not isinstance(vars(type(self)).get(name), Fact):
                raise TypeError(f"{type(self).__name__} has no field {name}.")
            setattr(self, name, value)

    @classmethod
    def ask(cls, hook: Callable[..., Self], *args: Any) -> Self:
        """What a hook answers. If the hook itself cannot read a field, every fact is unknown."""
        return or_else(None, hook, *args) or cls(
            **{name: fact.unknown for name, fact in vars(cls).items() if isinstance(fact, Fact)}
        )


class Reference(Struct, frozen=True):
    """Where one of a unit's objects names another unit. It follows that unit through rotation."""

    source: Key
    """The object that has the name."""
    name_path: FieldPath
    target: Key


class Links(_Facts):
    """What a declared or live unit refers to, and where it stands in its cluster."""

    references: Fact[Iterable[Reference]] = Fact((), unknown=())
    cluster: Fact[str | None] = Fact(None, unknown=None)
    """The name of the cluster, in the unit's namespace, that its machines join."""
    goes_first: Fact[bool] = Fact(False, unknown=False)
    """The cluster's own services run on it, so it leads an upgrade."""


class Adoption(_Facts):
    """Whether something that exists, in a file, a cluster or a cloud, may become a component."""

    left_out: Fact[str | None] = Fact(None, unknown=None)
    """Why files and imports should pass over it. This is asked of the primary object alone."""
    reviewed: Fact[bool] = Fact(False, unknown=True)
    """A review of files judges it even if it is `left_out`."""
    refusal: Fact[str | None] = Fact(None, unknown="what manages it cannot be read")
    """Why a live unit must not be adopted, such as "a ClusterClass generates it"."""
    built_in: Fact[str | None] = Fact(None, unknown=None)
    """Why an import should leave out a live unit that can be adopted, but that nobody wrote."""
    running: Fact[Machines | None] = Fact(None, unknown=None)
    """Machines that run in the cloud under a new unit's name, so that it would take them over."""
    spellings: Fact[Mapping[Key, Any] | None] = Fact(None, unknown=None)
    """The argument for each Key of `to_args` that has no component, where its name will not do."""


class Verdict(_Facts):
    """What comes of one changed field, beyond whether it forces a replacement."""

    rotates: Fact[bool | None] = Fact(None, unknown=True)
    """Whether `rotate=True` makes the change under a new name; None if a replacement decides.

    The fields for which it holds when `change.before` is None are hashed into that name.
    """
    if_written: Fact[Written] = Fact("refused", unknown="refused")
    """What happens when another tool writes a field in place that cannot change so: admission
    refuses it, the controller fails on it, or it reaches only later machines."""
    effect: Fact[Effect | None] = Fact(None, unknown="unknown")
    """What is known of it, where a look into the pool's `fields` by its path will not do."""


class Unfinished(_Facts):
    """What a unit's controllers have yet to do, apart from what its readiness covers."""

    before_companions: Fact[str | None] = Fact(None, unknown="its live objects cannot be read")
    """What the companions must wait for, once the primary object is written."""
    rollout: Fact[str | None] = Fact(None, unknown="it may still be rolling")
    """What is left of a `Rollout(awaited=False)`. Only a later step waits for it."""
    needs_successor: Fact[bool] = Fact(False, unknown=False)
    """Machines lack an earlier edit, so `rotate=True` replaces it although nothing differs."""
