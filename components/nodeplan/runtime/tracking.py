"""What a run keeps of each component: its arguments as plain values, and its result."""

from __future__ import annotations

import asyncio
import enum
import inspect
from collections.abc import Mapping, Sequence, Set
from typing import Any, Protocol, runtime_checkable

import pulumi
from pulumi.output import Unknown

from nodeplan.declare.declaration import Declaration
from nodeplan.declare.redaction import holds_secret
from nodeplan.model.address import Address
from nodeplan.model.manifest import UNDECRYPTED, UNKNOWN, Key, Steps
from nodeplan.model.values import Struct, field, replace
from nodeplan.runtime import sdk


@runtime_checkable
class Referable(Protocol):
    def _reference(self) -> Key: ...


class Arguments(Struct):
    """A constructor's arguments, copied at the call, with UNKNOWN where an Output is awaited."""

    value: Any = None
    pending: list[tuple[Steps, pulumi.Output[Any]]] = field(default_factory=list)
    secrets: list[Steps] = field(default_factory=list)
    secret_texts: Sequence[str] = ()
    tentative: list[Steps] = field(default_factory=list)
    dependencies: set[pulumi.Resource] = field(default_factory=set)

    @classmethod
    def of(cls, given: Any, secret_texts: Sequence[str] = ()) -> Arguments:
        arguments = cls(secret_texts=secret_texts)
        arguments.value = arguments._copy(given, ())
        return arguments

    def _copy(self, value: Any, at: Steps) -> Any:
        if at != ("namespace",) and holds_secret(value, self.secret_texts):
            self.secrets.append(at)
        if value is None or value is UNKNOWN or type(value) in (int, float, bool):
            return value
        if isinstance(value, enum.Enum):
            return self._copy(value.value, at)
        if isinstance(value, str):
            return UNKNOWN if UNDECRYPTED in value else str(value)
        if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
            self.pending.append((at, pulumi.Output.from_input(value)))
            return UNKNOWN
        if isinstance(value, Mapping):
            return {name: self._copy(item, (*at, name)) for name, item in value.items()}
        if isinstance(value, Sequence | Set) and not isinstance(value, bytes):
            items = sorted(value, key=str) if isinstance(value, Set) else value
            return [self._copy(item, (*at, index)) for index, item in enumerate(items)]
        if isinstance(value, pulumi.Resource) and isinstance(value, Referable):
            self.dependencies.add(value)
            return value._reference()
        return UNKNOWN if isinstance(value, Unknown) else value

    async def resolve(self) -> None:
        while self.pending:
            at, output = self.pending[0]
            self.dependencies |= (sources := await output.resources())
            if any([await sdk.is_being_created(source) for source in sources]):
                self.tentative.append(at)
            if await output.is_secret():
                self.secrets.append(at)
            if await output.is_known():
                self.value = _fill_in(self.value, at, self._copy(await output.future(True), at))
            self.pending.pop(0)


def _fill_in(value: Any, at: Steps, new: Any) -> Any:
    if not at:
        return new
    copy = value.copy()
    copy[at[0]] = _fill_in(value[at[0]], at[1:], new)
    return copy


class Result(Struct, frozen=True):
    """How a job has ended."""

    children: tuple[pulumi.Resource, ...]
    outputs: Mapping[str, Any]
    """An output that is missing here is unknown."""
    ready: bool = False
    took_time: bool = False
    """It wrote or waited, so what comes after it must read the cluster again."""
    put_off: bool = False


class TrackedComponent(Struct, eq=False):
    """A component that the program has constructed, from then until its objects are done."""

    resource: pulumi.ComponentResource
    address: Address
    template: Declaration
    """The declaration, but for its arguments."""
    arguments: Arguments
    depends_on: Arguments
    provider: pulumi.ProviderResource | None
    awaits_components: bool
    """Its Outputs may depend on our own components, so waiting for them could wait for ever."""
    result: asyncio.Future[Result] = field(default_factory=asyncio.Future)
    upstream: frozenset[TrackedComponent] = frozenset()
    """The components that it waits for."""
    _declaration: Declaration | None = None

    @property
    def declaration(self) -> Declaration:
        if self._declaration is None or self._declaration.args is not self.arguments.value:
            self._declaration = replace(
                self.template,
                args=self.arguments.value,
                secrets=tuple(self.arguments.secrets),
                depends_on=frozenset(each.address for each in self.upstream),
                tentative=tuple(self.arguments.tentative),
            )
        return self._declaration

    def follow(self, upstream: frozenset[TrackedComponent]) -> None:
        self.upstream, self._declaration = upstream, None

    @property
    def dependencies(self) -> set[pulumi.Resource]:
        listed = self.depends_on.value
        listed = listed if isinstance(listed, list) else [listed]
        explicit = {each for each in listed if isinstance(each, pulumi.Resource)}
        return explicit | self.depends_on.dependencies | self.arguments.dependencies
