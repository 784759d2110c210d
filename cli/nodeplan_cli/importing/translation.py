"""Finds the arguments that build a given unit again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.files import declarable
from nodeplan.kinds import autoscalers
from nodeplan.kinds.comparison import foreign_fields
from nodeplan.kinds.pools import stated_size
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.manifest import (
    Key,
    Manifest,
    Steps,
    Unreadable,
    assoc,
    compact,
    leaves,
    or_unknown,
    path_text,
    peek,
    steps_of,
    within,
)
from nodeplan.model.mismatches import INVALID_VALUE, MISSING_FIELD, mismatches
from nodeplan.model.objects import Objects, Served
from nodeplan.model.schema import shape_of
from nodeplan.model.values import Struct

Args = dict[str, Any]
_EXTRA_FIELDS: Steps = ("metadata", "annotations", marks.EXTRA_FIELDS)


class Inexpressible(NodeplanError):
    """No call of the component gives the unit."""


def translate(unit: Unit, served: Served, has_component: Callable[[Key], bool]) -> Declaration:
    """The declaration of a declarable unit. A reference to what has no component is a name.

    Raises Unreadable if the unit is too faulty for its kind to make sense of.
    """
    args = compact(unit.kind.to_args(unit))
    for steps, value in list(leaves(args)):
        if isinstance(value, Key) and not has_component(value):
            spellings = unit.adoption(Objects()).spellings or {}
            args = assoc(args, steps, spellings.get(value, value.name))
    target = _Translator(unit, served)
    args = target.pinned(target.well_typed(args))
    target.require_same_objects(args)
    args = target.with_extra(target.with_metadata(target.without_blanks(args)))
    return target.declaration(target.unpinned(args))


def _pins(unit: Unit) -> list[str]:
    return [name for name in shape_of(unit.kind.args).fields if name.endswith("api_version")]


class _Translator(Struct, frozen=True):
    """Refines arguments, by building them and comparing the result with the unit."""

    unit: Unit
    served: Served

    def declaration(self, args: Args) -> Declaration:
        return Declaration(kind=self.unit.kind, name=self.unit.key.name, args=args)

    def built(self, args: Args) -> Unit:
        return self.declaration(args).build(self.served).unit

    def well_typed(self, args: Args) -> Args:
        """Drops the values that the arguments' types refuse; `extra` then carries those."""
        model = self.unit.kind.args
        causes: list[Diagnostic] = []
        while problems := mismatches(model, args, at=self.unit.key, wire=False):
            problem = problems[0]
            steps = steps_of(problem.field or "")
            if problem.code == MISSING_FIELD.name:
                steps = steps[:-1]
            if not steps:
                raise Inexpressible(next((c for c in causes if _is_in(c, problem)), problem))
            # Without one item, the paths of the later ones would mean something else.
            while isinstance(steps[-1], int):
                steps = steps[:-1]
            args = assoc(args, steps, None)
            causes.append(problem)
        return args

    def require_same_objects(self, args: Args) -> None:
        have = [manifest.key for manifest in self.unit.objects]
        want = [manifest.key for manifest in self.built(args).objects]
        if sorted(have, key=str) != sorted(want, key=str):
            want_text, have_text = (" and ".join(map(str, keys)) for keys in (want, have))
            raise Inexpressible(
                INVALID_VALUE(
                    f"The component makes {want_text}, but what was found is {have_text}.",
                    "Import the objects together or, from files, keep them with from_yaml.",
                    at=self.unit.key,
                )
            )

    def pinned(self, args: Args) -> Args:
        """Adds pins for the versions that the objects are written in."""

        def misses(trial: Args) -> int:
            return len(wanted - self.api_versions(self.built(trial)))

        wanted = self.api_versions(self.unit)
        texts = sorted({text for *_, full in wanted for text in (full.rpartition("/")[2], full)})
        for pin in _pins(self.unit):
            if misses(args):
                trials = (args | {pin: text} for text in sorted(texts, key=len))
                args = min((args, *trials), key=misses)
        return args

    def api_versions(self, unit: Unit) -> set[tuple[str, Steps, str]]:
        """The API versions of the objects, and of the objects embedded in them."""
        return {
            (manifest.key.kind, steps, value)
            for manifest in unit.objects
            for steps, (_, value) in self.comparable(manifest).items()
            if steps[-1] == "apiVersion" and isinstance(value, str)
        }

    def unpinned(self, args: Args) -> Args:
        own = [text for m in self.unit.objects for text in (m.version, m.api_version)]
        for pin in _pins(self.unit):
            if pin in args:
                free = assoc(args, (pin,), None)
                # An embedded object's version is a field like any other, and must not change.
                is_same = self.built(free) == self.built(args)
                if is_same or (args[pin] in own and self.means_the_same(free, args)):
                    args = free
        return args

    def means_the_same(self, free: Args, pinned: Args) -> bool:
        """Whether the arguments survive being written in another version."""

        def meaning(args: Args) -> tuple[Args, list[str]]:
            (built,), problems = check_offline([self.declaration(args)], served=self.served)
            unit = Unit(self.unit.kind, tuple(declarable(m)[0] for m in built.unit.objects))
            errors = sorted(problem.code for problem in problems if problem.severity == "error")
            return compact(unit.kind.to_args(unit) | dict.fromkeys(_pins(unit))), errors

        for old, new in zip(self.built(pinned).objects, self.built(free).objects, strict=True):
            has_extra = old.api_version != new.api_version and peek(old.body, _EXTRA_FIELDS)
            if has_extra or old.key != new.key:
                return False
        return bool(or_unknown(lambda: meaning(free) == meaning(pinned)))

    def without_blanks(self, args: Args) -> Args:
        """Drops the empty models, maps and lists that make no difference."""
        for steps, value in list(leaves(args)):
            if steps and value in ({}, []) and isinstance(steps[-1], str):
                fewer = assoc(args, steps, None)
                is_valid = not self.declaration(fewer).build(self.served).problems
                if is_valid and list(self.differences(fewer)) == list(self.differences(args)):
                    args = fewer
        return args

    def with_metadata(self, args: Args) -> Args:
        if "node_size" in shape_of(self.unit.kind.args).fields:
            with suppress(Unreadable):
                if size := stated_size(self.unit):
                    sized = self.built(args | {"node_size": size}).primary
                    stated = self.unit.primary.annotation(marks.NODE_SIZE)
                    if sized.annotation(marks.NODE_SIZE) == stated:
                        args = args | {"node_size": size}
        for key, steps, value in self.differences(args):
            is_entry = len(steps) == 3 and steps[0] == "metadata" and isinstance(value, str)
            if key == self.unit.key and is_entry and steps[1] in ("labels", "annotations"):
                args = assoc(args, steps[1:], value)
        return args

    def with_extra(self, args: Args) -> Args:
        extra = {
            extra_path(self.unit, key, steps): value for key, steps, value in self.differences(args)
        }
        return args | {"extra": {**args.get("extra", {}), **extra}} if extra else args

    def differences(self, args: Args) -> Iterator[tuple[Key, Steps, Any]]:
        """What the arguments fail to give, leaving out what means the same either way."""
        built = {manifest.key: manifest for manifest in self.built(args).objects}
        foreign = foreign_fields(self.unit)
        for manifest in self.unit.objects:
            ours = built[manifest.key]
            skipped = [_EXTRA_FIELDS, *foreign.get(manifest.key, ())]
            if isinstance(args.get("size"), Mapping) and autoscalers.is_scaled(ours):
                skipped.append(autoscalers.RANGE_FIELD)
            meaning = self.comparable(manifest)
            if self.comparable(ours) == meaning:
                continue
            for steps, value in _departures(manifest.body, ours.body):
                if steps == ("apiVersion",) or any(within(steps, path) for path in skipped):
                    continue
                left = manifest.set(steps, peek(ours.body, steps))
                if self.comparable(left) == meaning:
                    manifest = left
                else:
                    yield manifest.key, steps, value

    def comparable(self, manifest: Manifest) -> dict[Steps, tuple[bool, Any]]:
        """Each leaf, marked if it is a boolean, since True == 1."""
        manifest = or_unknown(self.unit.kind.comparable, manifest) or manifest
        return {steps: (type(leaf) is bool, leaf) for steps, leaf in leaves(manifest.body)}


def extra_path(unit: Unit, key: Key, steps: Steps) -> str:
    return ("" if key == unit.key else f"{key.kind}:") + path_text(steps)


def _is_in(cause: Diagnostic, missing: Diagnostic) -> bool:
    return within(steps_of(cause.field or ""), missing.field or "")


def _departures(wanted: Any, built: Any, at: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """The fields to set, or with None to remove, that turn `built` into `wanted`."""
    if wanted is None and at in (("metadata", "labels"), ("metadata", "annotations")):
        wanted = {}
    if isinstance(wanted, Mapping) and isinstance(built, Mapping if not wanted else Mapping | None):
        for name in {**wanted, **(built or {})}:
            yield from _departures(wanted.get(name), (built or {}).get(name), (*at, name))
    elif _are_paired(wanted, built):
        for index, item in enumerate(wanted):
            yield from _departures(item, built[index], (*at, index))
    elif wanted != built or isinstance(wanted, bool) != isinstance(built, bool):
        yield at, wanted


def _are_paired(wanted: Any, built: Any) -> bool:
    if not (isinstance(wanted, list) and isinstance(built, list) and len(wanted) == len(built)):
        return False
    return all(isinstance(item, Mapping) for item in (*wanted, *built))
