"""A set of objects with look-ups: a cluster as it is, or as it will be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from nodeplan.model.manifest import Key, Manifest, Steps, until_unreadable
from nodeplan.model.values import Struct, field

T = TypeVar("T")
GroupKind = tuple[str, str]
Served = Mapping[GroupKind, Sequence[str]]
"""The versions that a cluster serves for each group and kind; empty offline."""


class Objects:
    """Objects by key. The `listed` kinds were read in full, so a missing one proves something."""

    def __init__(
        self,
        manifests: Iterable[Manifest] = (),
        *,
        served: Served | None = None,
        listed: Iterable[GroupKind] = (),
    ) -> None:
        self.served: Served = served or {}
        self.listed = frozenset(listed)
        self._by_key = {manifest.key: manifest for manifest in manifests}
        self._by_kind: dict[GroupKind, list[Manifest]] = defaultdict(list)
        for key, manifest in self._by_key.items():
            self._by_kind[key.group, key.kind].append(manifest)
        self._derived: dict[Hashable, Any] = {}

    def __iter__(self) -> Iterator[Manifest]:
        return iter(self._by_key.values())

    def get(self, key: Key) -> Manifest | None:
        return self._by_key.get(key)

    def of(self, group: str, kind: str) -> Sequence[Manifest]:
        return self._by_kind.get((group, kind), ())

    def derive(self, compute: Callable[..., T], *args: Hashable) -> T:
        """`compute(self, *args)`, once. Pass a module-level function."""
        if (compute, args) not in self._derived:
            self._derived[compute, args] = compute(self, *args)
        result: T = self._derived[compute, args]
        return result

    def index(
        self, group: str, kind: str, terms: Callable[[Manifest], Iterable[Hashable]]
    ) -> Mapping[Hashable, Sequence[Manifest]]:
        """A kind's objects under each of their terms, built once. Pass a module-level function."""
        return self.derive(_build_index, group, kind, terms)

    def changed(self, put: Iterable[Manifest], removed: Iterable[Key] = ()) -> Objects:
        gone = set(removed)
        kept = (manifest for manifest in self if manifest.key not in gone)
        return Objects((*kept, *put), served=self.served, listed=self.listed)


def _build_index(
    objects: Objects, group: str, kind: str, terms: Callable[[Manifest], Iterable[Hashable]]
) -> dict[Hashable, list[Manifest]]:
    found: dict[Hashable, list[Manifest]] = {}
    for manifest in objects.of(group, kind):
        for term in set(until_unreadable(terms, manifest)):
            found.setdefault(term, []).append(manifest)
    return found


class Scope(Struct, frozen=True, kw_only=True):
    """What surrounds the object under check."""

    declared: Objects
    """What the program or the files declare, under their final names."""
    before: Objects = field(default_factory=Objects)
    """The live cluster; empty offline."""
    after: Objects
    """`before`, with the declared objects in place of the live ones and less the deleted."""
    edited: Mapping[Key, Sequence[Steps]] = field(default_factory=dict)
    """The fields that change in place. Any other stays as it is, even if `after` lacks it."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The only clock that a hook may read."""

    @classmethod
    def offline(cls, manifests: Iterable[Manifest]) -> Scope:
        declared = Objects(manifests)
        return cls(declared=declared, after=declared)
