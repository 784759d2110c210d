"""Between Pulumi's Outputs and plain values."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any, Protocol, runtime_checkable

import pulumi
from pulumi.output import Unknown

from nodeplan.declare.redaction import holds_secret
from nodeplan.model.manifest import UNDECRYPTED, UNKNOWN, Key, Steps, within
from nodeplan.model.values import Struct, field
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
        arguments.value = arguments._copied(given, ())
        return arguments

    def _copied(self, value: Any, at: Steps) -> Any:
        if at != ("namespace",) and holds_secret(value, self.secret_texts):
            self.secrets.append(at)
        if value is None or value is UNKNOWN or type(value) in (int, float, bool):
            return value
        if isinstance(value, enum.Enum):
            return self._copied(value.value, at)
        if isinstance(value, str):
            return UNKNOWN if UNDECRYPTED in value else str(value)
        if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
            self.pending.append((at, pulumi.Output.from_input(value)))
            return UNKNOWN
        if isinstance(value, Mapping):
            return {name: self._copied(item, (*at, name)) for name, item in value.items()}
        if isinstance(value, Sequence | Set) and not isinstance(value, bytes):
            items = sorted(value, key=str) if isinstance(value, Set) else value
            return [self._copied(item, (*at, index)) for index, item in enumerate(items)]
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
                self.value = _filled(self.value, at, self._copied(await output.future(True), at))
            self.pending.pop(0)


def _filled(value: Any, at: Steps, new: Any) -> Any:
    if not at:
        return new
    copy = value.copy()
    copy[at[0]] = _filled(value[at[0]], at[1:], new)
    return copy


def to_inputs(value: Any, secrets: Collection[Steps], at: Steps = ()) -> Any:
    """A manifest as resource inputs, with its unknown and secret fields marked."""
    if value is UNKNOWN:
        return sdk.output(sdk.ready_value(UNKNOWN))
    if isinstance(value, dict) and value:
        return {name: to_inputs(item, secrets, (*at, name)) for name, item in value.items()}
    if isinstance(value, list) and value:
        return [to_inputs(item, secrets, (*at, index)) for index, item in enumerate(value)]
    return pulumi.Output.secret(value) if any(within(at, steps) for steps in secrets) else value
