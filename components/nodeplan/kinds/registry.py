"""The kinds that are installed. Every family registers through an entry point, ours too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points

from nodeplan.kinds.protocol import Api, Kind, Unit
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import GroupKind

ENTRY_POINTS = "nodeplan.families"


@cache
def all_kinds() -> tuple[Kind, ...]:
    points = sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name)
    return tuple(kind for point in points for kind in point.load())


def families() -> tuple[str, ...]:
    return tuple(dict.fromkeys(kind.family for kind in all_kinds()))


@cache
def all_apis() -> Mapping[GroupKind, tuple[Kind, Api]]:
    return {api.group_kind: (kind, api) for kind in all_kinds() for api in kind.apis}


def kind_of(key: Key) -> Kind | None:
    found = all_apis().get((key.group, key.kind))
    return found[0] if found else None


def assemble(manifests: Iterable[Manifest]) -> tuple[list[Unit], list[Manifest]]:
    """Joins objects into units. The rest are of other kinds, or companions of nothing here."""
    members: list[tuple[Kind, list[Manifest]]] = []
    by_primary: dict[Key | None, list[Manifest]] = {}
    others = []
    for manifest in manifests:
        kind = kind_of(manifest.key)
        if kind and manifest.key.kind == kind.name:
            by_primary[manifest.key] = [manifest]
            members.append((kind, by_primary[manifest.key]))
        else:
            others.append(manifest)
    rest: list[Manifest] = []
    for manifest in others:
        kind = kind_of(manifest.key)
        by_primary.get(kind.primary_of(manifest) if kind else None, rest).append(manifest)
    return [Unit(kind, tuple(objects)) for kind, objects in members], rest
