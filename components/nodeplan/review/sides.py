"""The old and the new side of a review: what each declares, and whether it can be trusted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.files.loading import NOTHING_FOUND, Loader
from nodeplan.files.parsing import DUPLICATE_KEY
from nodeplan.kinds.pools import read_scaling
from nodeplan.kinds.registry import find_kind
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error, has_errors
from nodeplan.model.manifest import Key, Manifest, peek
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, field, replace
from nodeplan.model.words import format_list
from nodeplan.review.folders import NOT_APPLIED, Reasons, SideReader

EMPTY_SIDE = error("empty-side", "One side of the review holds no objects")


class Pair(Struct):
    """Both sides of one path, which stands for one cluster."""

    name: str
    old: Loader
    new: Loader
    may_be_new: bool = False
    """The old side is from git, so that it can be empty with no fault."""
    problems: list[Diagnostic] = field(default_factory=list)
    out_of_sight: dict[Key, Reasons] = field(default_factory=dict)
    """The objects that some applier read before, and may now pass over."""
    moved_from: dict[Key, str] = field(default_factory=dict)
    """The objects that come from another path of the review, and that path."""


class Side(Struct, frozen=True):
    built: Sequence[BuiltComponent]
    objects: Objects
    """All of its objects, as they are written."""

    @property
    def declared(self) -> dict[Key, Manifest]:
        """The objects of `built`, as the planner sees them."""
        return {manifest.key: manifest for item in self.built for manifest in item.unit.objects}


def pair_sides(name: str, old: SideReader, new: SideReader, *, may_be_new: bool = False) -> Pair:
    pair = Pair(name, old.loader, new.loader, may_be_new)
    for key, source in pair.new.sources.items():
        if (reasons := new.doubtful.get(source.file)) and key in pair.old.sources:
            known = old.doubtful.get(pair.old.sources[key].file, {})
            pair.out_of_sight[key] = {who: why for who, why in reasons.items() if who not in known}
    return pair


def settle(pairs: Sequence[Pair]) -> None:
    """Follows the objects that move between paths, and refuses a side that is empty."""
    were_empty = [not pair.old.manifests for pair in pairs]
    arrivals: dict[Key, list[Pair]] = {}
    for pair in pairs:
        for key in pair.new.manifests.keys() - pair.old.manifests.keys():
            arrivals.setdefault(key, []).append(pair)
    for pair in pairs:
        left = [k for k in pair.old.manifests if k in arrivals and k not in pair.new.manifests]
        for key in (key for key in left if arrivals[key]):
            _move(key, pair, arrivals[key].pop(0))
    for pair, was_empty in zip(pairs, were_empty, strict=True):
        has_moved = not was_empty and not pair.old.manifests
        if was_empty and not pair.may_be_new and not has_errors(pair.old.problems):
            pair.problems.append(_refuse_empty("old", ()))
        if not (pair.new.manifests or has_moved or has_errors(pair.new.problems)):
            pair.problems.append(_refuse_empty("new", [*filter(is_pool, pair.old.manifests)]))


def _refuse_empty(side: str, pools: Sequence[Key]) -> Diagnostic:
    at_stake = (
        f" Applied as it is, it would take {format_list([*map(str, pools)], 5)}." if pools else ""
    )
    return EMPTY_SIDE(
        f"The {side} side is empty, as when a render has failed.{at_stake}",
        "Check the path, and the command that wrote it. If it is meant to be empty, leave one "
        "object in it, such as a ConfigMap.",
    )


def is_pool(key: Key) -> bool:
    kind = find_kind(key)
    return kind is not None and kind.holds_machines and kind.is_primary(key.kind)


def _move(key: Key, source: Pair, target: Pair) -> None:
    target.old.manifests[key] = source.old.manifests.pop(key)
    target.old.sources[key] = source.old.sources.pop(key)
    target.moved_from[key] = source.name


def build_sides(pair: Pair) -> tuple[Side, Side, list[Diagnostic]]:
    """Gives the old side, the new side, and what went wrong in reading them."""
    # A template is ours on both sides if it is on either, or it would seem to come or go.
    taken = pair.old.choose_taken(reviewed=True) | pair.new.choose_taken(reviewed=True)
    sides, problems = [], []
    for loader in (pair.old, pair.new):
        loaded = loader.finish(taken)
        built = [_restore_written(each.build({}), loaded.objects) for each in loaded.declarations]
        sides.append(Side(built, loaded.objects))
        problems.append([each for each in loaded.diagnostics if each.code != NOTHING_FOUND.name])
    return sides[0], sides[1], [*pair.problems, *_merge_problems(pair, *problems)]


def _restore_written(item: BuiltComponent, objects: Objects) -> BuiltComponent:
    """Takes away the rotation, the mark and the count that nodeplan would add."""
    unit, count = item.unit, read_scaling(item.unit).field
    if peek(unit.primary.body, ("metadata", "annotations", marks.KEEP_NAME)):
        unit = unit.with_object(unit.primary.annotated({marks.KEEP_NAME: None}))
    written, holder = (objects.get(count[0]), unit.find(count[0].kind)) if count else (None, None)
    if count and written and holder and peek(written.body, count[1]) is None:
        unit = unit.with_object(holder.set(count[1], None))
    return replace(item, unit=unit, args={})


def _merge_problems(
    pair: Pair, old: Sequence[Diagnostic], new: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """Gives the problems of both sides, with those that the change did not bring as warnings.

    An error may hide an object, so it is harmless only in a file that has not changed.
    """
    same = set(pair.old.digests.values()) & set(pair.new.digests.values())

    def is_harmless(problem: Diagnostic, loader: Loader) -> bool:
        hides_nothing = problem.severity == "warning" or problem.code == DUPLICATE_KEY.name
        return hides_nothing or loader.digests.get(problem.file or "") in same

    def identity(problem: Diagnostic) -> object:
        if problem.code == NOT_APPLIED.name:
            return problem.code, Path(problem.file or "").name
        return problem.code, problem.object, re.sub(r"\S*\d+\S*", "", problem.detail)

    known = set(map(identity, old))
    for each in new:
        is_old = identity(each) in known and is_harmless(each, pair.new)
        yield replace(each, severity="warning", preexisting=True) if is_old else each
    for each in old:
        if not is_harmless(each, pair.old):
            yield replace(each, detail=f"On the old side: {each.detail}")
