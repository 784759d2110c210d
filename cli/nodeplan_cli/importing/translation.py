"""Finds the arguments that build a given unit again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.files import declarable
from nodeplan.kinds.comparison import find_foreign_fields, make_comparable
from nodeplan.kinds.pools import read_stated_size
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.manifest import (
    Key,
    Manifest,
    Steps,
    assoc,
    compact,
    format_path,
    leaves,
    or_else,
    or_unknown,
    parse_path,
    peek,
    within,
)
from nodeplan.model.mismatches import INVALID_VALUE, MISSING_FIELD, find_mismatches
from nodeplan.model.objects import Objects, Served
from nodeplan.model.schema import read_shape
from nodeplan.model.values import Struct

Args = dict[str, Any]
_EXTRA_FIELDS: Steps = ("metadata", "annotations", marks.EXTRA_FIELDS)


class Inexpressible(NodeplanError):
    """No call of the component gives the unit."""


def translate(unit: Unit, served: Served, has_component: Callable[[Key], bool]) -> Declaration:
    """Declares a declarable unit. A reference to what has no component is a name.

    Raises Unreadable if the unit is too faulty for its kind to make sense of.
    """
    args = compact(unit.kind.to_args(unit))
    for steps, value in list(leaves(args)):
        if isinstance(value, Key) and not has_component(value):
            spellings = unit.adoption(Objects()).spellings or {}
            args = assoc(args, steps, spellings.get(value, value.name))
    target = _Translator(unit, served)
    args = target.pin(target.drop_ill_typed(args))
    target.require_same_objects(args)
    args = target.add_extra(target.add_metadata(target.drop_blanks(args)))
    return target.declare(target.unpin(args))


def _list_pins(unit: Unit) -> list[str]:
    return [name for name in read_shape(unit.kind.args).fields if name.endswith("api_version")]


class _Translator(Struct, frozen=True):
    """Refines arguments, by building them and comparing the result with the unit."""

    unit: Unit
    served: Served

    def declare(self, args: Args) -> Declaration:
        return Declaration(kind=self.unit.kind, name=self.unit.key.name, args=args)

    def build(self, args: Args) -> Unit:
        return self.declare(args).build(self.served).unit

    def drop_ill_typed(self, args: Args) -> Args:
        """Drops the values that the arguments' types refuse; `extra` then carries those."""
        model = self.unit.kind.args
        causes: list[Diagnostic] = []
        while problems := find_mismatches(model, args, at=self.unit.key, wire=False):
            problem = problems[0]
            steps = parse_path(problem.field or "")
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
        want = [manifest.key for manifest in self.build(args).objects]
        if sorted(have, key=str) != sorted(want, key=str):
            want_text, have_text = (" and ".join(map(str, keys)) for keys in (want, have))
            raise Inexpressible(
                INVALID_VALUE(
                    f"The component makes {want_text}, but what was found is {have_text}.",
                    "Import the objects together or, from files, keep them with from_yaml.",
                    at=self.unit.key,
                )
            )

    def pin(self, args: Args) -> Args:
        """Adds pins for the versions that the objects are written in."""

        def count_misses(trial: Args) -> int:
            return len(wanted - self.list_api_versions(self.build(trial)))

        wanted = self.list_api_versions(self.unit)
        texts = sorted({text for *_, full in wanted for text in (full.rpartition("/")[2], full)})
        for pin in _list_pins(self.unit):
            if count_misses(args):
                trials = (args | {pin: text} for text in sorted(texts, key=len))
                args = min((args, *trials), key=count_misses)
        return args

    def list_api_versions(self, unit: Unit) -> set[tuple[str, Steps, str]]:
        """Lists the API versions of the objects, and of the objects embedded in them."""
        return {
            (manifest.key.kind, steps, value)
            for manifest in unit.objects
            for steps, (_, value) in self.flatten(manifest).items()
            if steps[-1] == "apiVersion" and isinstance(value, str)
        }

    def unpin(self, args: Args) -> Args:
        own = [text for m in self.unit.objects for text in (m.version, m.api_version)]
        for pin in _list_pins(self.unit):
            if pin in args:
                free = assoc(args, (pin,), None)
                # An embedded object's version is a field like any other, and must not change.
                is_same = self.build(free) == self.build(args)
                if is_same or (args[pin] in own and self.is_same_in_both(free, args)):
                    args = free
        return args

    def is_same_in_both(self, free: Args, pinned: Args) -> bool:
        """Whether the arguments survive being written in another version."""

        def read_back(args: Args) -> tuple[Args, list[str]]:
            (built,), problems = check_offline([self.declare(args)], served=self.served)
            unit = Unit(self.unit.kind, tuple(declarable(m)[0] for m in built.unit.objects))
            errors = sorted(problem.code for problem in problems if problem.severity == "error")
            return compact(unit.kind.to_args(unit) | dict.fromkeys(_list_pins(unit))), errors

        for old, new in zip(self.build(pinned).objects, self.build(free).objects, strict=True):
            has_extra = old.api_version != new.api_version and peek(old.body, _EXTRA_FIELDS)
            if has_extra or old.key != new.key:
                return False
        return bool(or_unknown(lambda: read_back(free) == read_back(pinned)))

    def drop_blanks(self, args: Args) -> Args:
        """Drops the empty models, maps and lists that make no difference."""
        for steps, value in list(leaves(args)):
            if steps and value in ({}, []) and isinstance(steps[-1], str):
                fewer = assoc(args, steps, None)
                is_valid = not self.declare(fewer).build(self.served).problems
                if is_valid and [*self.list_differences(fewer)] == [*self.list_differences(args)]:
                    args = fewer
        return args

    def add_node_size(self, args: Args) -> Args:
        if "node_size" in read_shape(self.unit.kind.args).fields and (
            size := read_stated_size(self.unit)
        ):
            sized = args | {"node_size": size}
            stated = self.unit.primary.annotation(marks.NODE_SIZE)
            if self.build(sized).primary.annotation(marks.NODE_SIZE) == stated:
                return sized
        return args

    def add_metadata(self, args: Args) -> Args:
        args = or_else(args, self.add_node_size, args)
        for key, steps, value in self.list_differences(args):
            is_entry = len(steps) == 3 and steps[0] == "metadata" and isinstance(value, str)
            if key == self.unit.key and is_entry and steps[1] in ("labels", "annotations"):
                args = assoc(args, steps[1:], value)
        return args

    def add_extra(self, args: Args) -> Args:
        extra = {
            ("" if key == self.unit.key else f"{key.kind}:") + format_path(steps): value
            for key, steps, value in self.list_differences(args)
        }
        return args | {"extra": {**args.get("extra", {}), **extra}} if extra else args

    def list_differences(self, args: Args) -> Iterator[tuple[Key, Steps, Any]]:
        """Lists what the arguments fail to give, leaving out what means the same either way."""
        built = {manifest.key: manifest for manifest in self.build(args).objects}
        foreign = find_foreign_fields(self.unit)
        for manifest in self.unit.objects:
            ours = built[manifest.key]
            skipped = [_EXTRA_FIELDS, *foreign.get(manifest.key, ())]
            meaning = self.flatten(manifest)
            if self.flatten(ours) == meaning:
                continue
            for steps, value in _find_departures(manifest.body, ours.body):
                if steps == ("apiVersion",) or any(within(steps, path) for path in skipped):
                    continue
                left = manifest.set(steps, peek(ours.body, steps))
                if self.flatten(left) == meaning:
                    manifest = left
                else:
                    yield manifest.key, steps, value

    def flatten(self, manifest: Manifest) -> dict[Steps, tuple[bool, Any]]:
        """Gives each leaf that a plan compares, marked if it is a boolean, since True == 1."""
        body = make_comparable(self.unit.kind, manifest).body
        return {steps: (type(leaf) is bool, leaf) for steps, leaf in leaves(body)}


def _is_in(cause: Diagnostic, missing: Diagnostic) -> bool:
    return within(parse_path(cause.field or ""), missing.field or "")


def _find_departures(wanted: Any, built: Any, at: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """Lists the fields to set, or with None to remove, that turn `built` into `wanted`."""
    if wanted is None and at in (("metadata", "labels"), ("metadata", "annotations")):
        wanted = {}
    if isinstance(wanted, Mapping) and isinstance(built, Mapping if not wanted else Mapping | None):
        for name in {**wanted, **(built or {})}:
            yield from _find_departures(wanted.get(name), (built or {}).get(name), (*at, name))
    elif _are_paired(wanted, built):
        for index, item in enumerate(wanted):
            yield from _find_departures(item, built[index], (*at, index))
    elif wanted != built or isinstance(wanted, bool) != isinstance(built, bool):
        yield at, wanted


def _are_paired(wanted: Any, built: Any) -> bool:
    if not (isinstance(wanted, list) and isinstance(built, list) and len(wanted) == len(built)):
        return False
    return all(isinstance(item, Mapping) for item in (*wanted, *built))
