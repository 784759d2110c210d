"""What a program leaves in its state besides nodeplan's objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nodeplan.model.values import Struct, field
from nodeplan.stack.state import PROVIDER_TYPE, conceal, reveal

_ENGINES_OWN = ("version", "pluginDownloadURL", "__internal")


class Registered(Struct, frozen=True):
    parent: str
    protect: bool
    values: Mapping[str, Any]
    """A provider's settings, or a component's outputs."""
    masked: Mapping[str, Any]
    """The same with secrets masked, since making a value secret is a change too."""

    @classmethod
    def of(cls, resource: Mapping[str, Any]) -> Registered:
        """Reads an entry of the state, or its like."""
        if resource["type"] == PROVIDER_TYPE:
            given = resource.get("inputs") or {}
            values = {name: each for name, each in given.items() if name not in _ENGINES_OWN}
        else:
            values = resource.get("outputs") or {}
        parent, protect = resource.get("parent") or "", bool(resource.get("protect"))
        return cls(parent, protect, reveal(values), conceal(values))


class Registrations(Struct, frozen=True):
    resources: Mapping[str, Registered] = field(default_factory=dict)
    """The stack itself, its components and its explicit providers, by URN."""
    is_partial: bool = True
    """Some of the program waits for one of our components, and so has not run."""

    @property
    def providers(self) -> dict[str, Registered]:
        return {
            urn: each
            for urn, each in self.resources.items()
            if urn.split("::", 3)[2].endswith(PROVIDER_TYPE)
        }
