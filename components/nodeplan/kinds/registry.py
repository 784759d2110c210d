"""The kinds that are installed. Every family registers through an entry point, ours too.

A kind that is left out would have its objects deleted unguarded, so any fault here stops the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, TypeVar, cast

from nodeplan.kinds.exports import pause_collection
from nodeplan.kinds.facts import Adoption
from nodeplan.kinds.pools import Selecting
from nodeplan.kinds.protocol import Api, Kind, Unit
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import FieldPath, Key, Manifest, parse_path
from nodeplan.model.objects import GroupKind, Objects
from nodeplan.model.values import Struct

T = TypeVar("T")

ENTRY_POINTS = "nodeplan.families"

_FORMER_HOOKS = {
    "links": ("references", "workload_cluster", "goes_first"),
    "adoption": ("left_out", "unmanageable", "built_in", "by_name"),
    "judge": ("rotates_on",),
    "unfinished": ("write_blocker", "settled"),
    "deletion": ("stamps", "release_advice"),
    "open_set": ("claims",),
    "apis": ("secret_fields", "made_by_admission"),
    "scaling": (
        "autoscale",
        "count_field",
        "foreign_fields",
        "most",
        "must_take",
        "seeded",
        "pinned",
    ),
    "machines": ("live_count", "count"),
    "new_machine": ("size", "machine_type"),
}
"""What earlier releases asked a kind, by what is asked in its place."""

BROKEN_FAMILY = error("broken-family", "A family of kinds cannot be loaded")
KIND_CLASH = error("kind-clash", "Two installed families or kinds claim the same thing")
UNREGISTERED_KIND = error("unregistered-kind", "A component's kind is not registered")


class Family(Struct, frozen=True):
    name: str
    package: str
    """Where users import its components from: the package around the entry point's module."""
    kinds: tuple[Kind, ...]


def load(points: Iterable[EntryPoint]) -> dict[str, Family]:
    """The families by name. Raises NodeplanError with every fault among them."""
    loaded, problems = [], []
    points = sorted(points, key=lambda point: (point.name, point.value))
    for point in points:
        try:
            loaded.append(_load_family(point))
        except Exception as failure:
            source = point.dist.name if point.dist else point.module
            detail = f"{point.name} = {point.value}: {type(failure).__name__}: {failure}"
            problems.append(BROKEN_FAMILY(detail, f"Mend, reinstall or upgrade {source}."))
    ours = {path.parent.name for path in Path(__file__).parents[1].glob("*/kinds.py")}
    modules = {point.module for point in points}
    if missing := sorted(name for name in ours if f"nodeplan.{name}.kinds" not in modules):
        detail = f"nodeplan's package metadata has no entry point for {', '.join(missing)}."
        problems.append(BROKEN_FAMILY(detail, "Install nodeplan with pip, or install it again."))
    if problems := [*problems, *_find_clashes(loaded)]:
        raise NodeplanError(*problems)
    return {family.name: family for family in loaded}


def _load_family(point: EntryPoint) -> Family:
    kinds = tuple(point.load())
    for kind in kinds:
        if not isinstance(kind, Kind):
            raise TypeError(f"{kind!r} is not an instance of Kind.")
        if kind.family != point.name:
            raise ValueError(f"{kind.name} says that its family is {kind.family}.")
        if not any(kind.is_primary(api.kind) for api in kind.apis):
            raise ValueError(f"{kind.name} has no Api of that kind.")
        if former := [*_find_former_hooks(kind)]:
            raise TypeError(f"{kind.name} defines what is no longer asked: {'; '.join(former)}.")
        _check_paths(f"{kind.name}.immutable", kind.immutable)
        for api in kind.apis:
            _check_paths(f"The secret_fields of {api.kind}", api.secret_fields)
    return Family(point.name, point.module.rpartition(".")[0] or point.module, kinds)


def _check_paths(name: str, paths: Sequence[FieldPath]) -> None:
    """Refuses what would match no field, and so would guard none."""
    if isinstance(paths, str):
        raise TypeError(f"{name} must be a tuple of paths, as in ({paths!r},).")
    for path in paths:
        steps = parse_path(path)
        if {"*", "**"} & {*steps} or ":" in str(steps[0]):
            raise ValueError(f"{name} takes plain paths, each with all below it, not {path!r}.")


def _find_former_hooks(kind: Kind) -> Iterator[str]:
    for new, names in _FORMER_HOOKS.items():
        yield from (f"give `{old}` through `{new}`" for old in names if hasattr(kind, old))
    if hasattr(kind, "explain") and not isinstance(kind, Selecting):
        yield "for `explain`, extend `Selecting`"


def _find_clashes(loaded: Iterable[Family]) -> Iterator[Diagnostic]:
    claims: dict[str, list[str]] = defaultdict(list)
    for family in loaded:
        claims[f"The family name {family.name}"].append(family.package)
        for kind in family.kinds:
            claimant = _name_class(kind)
            claims[f"The component {family.package}.{kind.name}"].append(claimant)
            for api in kind.apis:
                claims[f"{api.kind}.{api.group}"].append(claimant)
    for thing, claimants in claims.items():
        if len(claimants) > 1:
            yield _report_clash(thing, claimants)


def _report_clash(thing: str, claimants: Iterable[str]) -> Diagnostic:
    detail = f"{thing} is claimed by {' and '.join(claimants)}."
    return KIND_CLASH(detail, "Uninstall one of them, or give each its own environment.")


def _name_class(kind: Kind) -> str:
    return f"{type(kind).__module__}.{type(kind).__name__}"


@cache
def _load_installed() -> Mapping[str, Family]:
    with pause_collection():
        return load(entry_points(group=ENTRY_POINTS))


def list_families() -> tuple[str, ...]:
    return tuple(_load_installed())


@cache
def list_kinds() -> tuple[Kind, ...]:
    return tuple(kind for family in _load_installed().values() for kind in family.kinds)


def list_kinds_with(base: Callable[..., T]) -> list[T]:
    """The installed kinds that extend an abstract base, such as `Accounting`."""
    return [cast(T, kind) for kind in list_kinds() if isinstance(kind, cast(type, base))]


def require(kind: Kind) -> None:
    """Raises NodeplanError unless an entry point lists the kind."""
    if kind not in list_kinds():
        raise NodeplanError(
            UNREGISTERED_KIND(
                f"No installed package registers {_name_class(kind)}, "
                "so nodeplan could not find its objects again or guard their machines.",
                f"List it under an entry point in the group {ENTRY_POINTS}, and install that "
                "package.",
            )
        )


def find_package(kind: Kind) -> str:
    return _load_installed()[kind.family].package


def import_component(kind: Kind) -> Any:
    """The kind's component class. This imports Pulumi."""
    try:
        return getattr(import_module(find_package(kind)), kind.name)
    except (ImportError, AttributeError) as failure:
        fix = f"Export the component {kind.name} from {find_package(kind)}."
        raise NodeplanError(BROKEN_FAMILY(f"{failure}.", fix)) from failure


@cache
def index_apis() -> Mapping[GroupKind, tuple[Kind, Api]]:
    """The Apis that kinds list, and that every stack surveys. Open sets and views are left out."""
    stored = (kind for kind in list_kinds() if not kind.is_view)
    return {api.group_kind: (kind, api) for kind in stored for api in kind.apis}


@cache
def find_api(group: str, kind: str) -> tuple[Kind, Api] | None:
    """Finds the kind that writes an object. One that lists it wins over one with an open set."""
    if listed := index_apis().get((group, kind)):
        return listed
    claimed = [(each, api) for each in list_kinds() if (api := each.find_api(group, kind))]
    if len(claimed) > 1:
        raise NodeplanError(_report_clash(f"{kind}.{group}", [_name_class(k) for k, _ in claimed]))
    return claimed[0] if claimed else None


def require_api(key: Key) -> tuple[Kind, Api]:
    """Finds the kind and the Api of an object that is known to be of one of our kinds."""
    found = find_api(key.group, key.kind)
    assert found is not None
    return found


def find_kind(key: Key) -> Kind | None:
    found = find_api(key.group, key.kind)
    return found[0] if found else None


def judge_adoption(manifest: Manifest, objects: Objects) -> Adoption:
    """What is known of one of our objects before it is joined into a unit."""
    kind = require_api(manifest.key)[0]
    is_primary = kind.is_primary(manifest.key.kind)
    return Unit(kind, (manifest,)).adoption(objects) if is_primary else Adoption()


def assemble(manifests: Iterable[Manifest]) -> tuple[list[Unit], list[Manifest]]:
    """Joins objects into units. The rest are of other kinds, or companions of nothing here."""
    members: list[tuple[Kind, list[Manifest]]] = []
    by_primary: dict[Key | None, list[Manifest]] = {}
    others = []
    for manifest in manifests:
        kind = find_kind(manifest.key)
        if kind and kind.is_primary(manifest.key.kind):
            by_primary[manifest.key] = [manifest]
            members.append((kind, by_primary[manifest.key]))
        else:
            others.append(manifest)
    rest: list[Manifest] = []
    for manifest in others:
        kind = find_kind(manifest.key)
        by_primary.get(kind.primary_of(manifest) if kind else None, rest).append(manifest)
    return [Unit(kind, tuple(objects)) for kind, objects in members], rest
