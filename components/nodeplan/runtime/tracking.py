"""What a run keeps of each component."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.model.address import Address
from nodeplan.model.values import Struct, field, replace
from nodeplan.runtime.values import Arguments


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
