"""An object's identity within a stack, which may span several clusters."""

from __future__ import annotations

from nodeplan.model.manifest import Key
from nodeplan.model.values import Struct


class Address(Struct, frozen=True):
    """An object and its cluster: `Kind.group/namespace/name`, then any explicit `@provider`."""

    key: Key
    provider: str = ""

    @classmethod
    def parse(cls, text: str) -> Address:
        """The inverse of `str`."""
        path, _, provider = text.partition("@")
        sort, *namespace, name = path.split("/")
        kind, _, group = sort.partition(".")
        return cls(Key(group, kind, namespace[0] if namespace else None, name), provider)

    @property
    def short_forms(self) -> set[str]:
        """What people may write instead, where that names one pool."""
        return {self.key.name, self.key.label, str(self.key)}

    def __str__(self) -> str:
        sort = ".".join(filter(None, (self.key.kind, self.key.group)))
        return f"{sort}/{self.key.label}" + (f"@{self.provider}" if self.provider else "")
