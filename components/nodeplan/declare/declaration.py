"""What a constructor or a file declares, with no engine behind it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.durations import parse_seconds
from nodeplan.model.manifest import (
    UNKNOWN,
    Manifest,
    Steps,
    assoc,
    compact,
    is_known,
    leaves,
    parse_path,
    peek,
    until_unreadable,
)
from nodeplan.model.mismatches import INVALID_VALUE, UNKNOWN_FIELD, WRONG_TYPE, find_mismatches
from nodeplan.model.objects import Served
from nodeplan.model.schema import read_shape
from nodeplan.model.values import Struct, field, replace

DEFAULT_NAMESPACE = "default"

# These arguments have no unknown form, so a rejected one is left out.
_PLAIN = ("namespace", "node_size", "adopt", "rotate", "timeout", "max_capacity_loss")


class Source(Struct, frozen=True):
    """Where something was written. `lines` gives the line of each field, where that is known."""

    file: str
    line: int
    lines: Mapping[Steps, int] = field(default_factory=dict)
    caller: tuple[str, int] | None = None
    """The stack's own file and line, if this is in a helper."""

    def find_line(self, steps: Steps) -> int:
        """The line of the field, or of the nearest block around it that is written."""
        known = (steps[:length] for length in range(len(steps), 0, -1))
        return next((self.lines[prefix] for prefix in known if prefix in self.lines), self.line)

    def locate(self, diagnostic: Diagnostic) -> Diagnostic:
        line = self.find_line(parse_path(diagnostic.field) if diagnostic.field else ())
        file, at = self.caller or (None, None)
        return replace(diagnostic, file=self.file, line=line, caller_file=file, caller_line=at)


class Declaration(Struct, frozen=True, kw_only=True):
    """One component, with its Outputs resolved."""

    kind: Kind
    name: str
    args: Mapping[str, Any]
    secrets: tuple[Steps, ...] = ()
    """The arguments that were secret Outputs."""
    decoys: tuple[Manifest, ...] | None = None
    """`manifests` as they would be if the secret variables, if any, had other values."""
    tentative: tuple[Steps, ...] = ()
    """The arguments from resources yet to be created, such as a name that Pulumi will choose."""
    manifests: tuple[Manifest, ...] = ()
    """Objects from a file. They stand in for the arguments that would describe them."""
    templated: bool = False
    """Those files may hold a `${VARIABLE}`, and no values were given."""
    sources: tuple[Source, ...] = ()
    """One for the call, or one for each of `manifests`."""
    protect: bool = False
    retain: bool = False
    provider: str = ""
    """The name of its explicit provider, if it has one."""
    depends_on: frozenset[Address] = frozenset()
    """The components that it waits for, directly or through other resources."""
    position: int = 0
    """How many components the program declared before it."""

    def build(self, served: Served) -> BuiltComponent:
        """Makes its manifests, in the versions that a cluster serves."""
        implied = {"rotate": True} if self.kind.always_rotates else {}
        if self.manifests:
            unit = Unit(self.kind, self.manifests)
            secrets = {} if self.decoys is None else _find_differing(unit, self.decoys)
            return BuiltComponent(self, unit, {**self.args, **implied}, secrets, ())
        args, problems = self._check_args()
        unit, faults = _build_unit(self.kind, self.name, args, served)
        faults += until_unreadable(self.kind.check_args, unit.key, args, served)
        where = str(unit.key), str(Address(unit.key))
        problems = [replace(p, object=where[0], address=where[1]) for p in problems] + faults
        secrets = self._find_secret_fields(args, unit, served)
        return BuiltComponent(self, unit, args | implied, secrets, tuple(problems))

    def _check_args(self) -> tuple[dict[str, Any], list[Diagnostic]]:
        """The arguments with every rejected value made unknown, so that the rest is checked."""
        args = compact(self.args)
        problems = find_mismatches(self.kind.args, args, at=None, wire=False)
        for name in filter(_decides_fields, args):
            if args[name] is UNKNOWN:
                detail = "It has no value yet, so it is not known which fields there are."
                fix = "Pass it as a plain value, not as an Output."
                problems.append(WRONG_TYPE(detail, fix, field=name))
        for problem in problems:
            steps = parse_path(problem.field or "")
            if steps[0] in _PLAIN or _decides_fields(str(steps[0])):
                args = assoc(args, steps[:1], None)
            else:
                args = assoc(args, steps, None if problem.code == UNKNOWN_FIELD.name else UNKNOWN)
        if "namespace" in read_shape(self.kind.args).fields:
            args.setdefault("namespace", DEFAULT_NAMESPACE)
        return args, problems

    def _find_secret_fields(
        self, args: dict[str, Any], unit: Unit, served: Served
    ) -> dict[str, tuple[Steps, ...]]:
        """The fields that change when the secret arguments are taken away, by object kind."""
        if not self.secrets:
            return {}
        for steps in self.secrets:
            is_needed = len(steps) == 1 and _decides_fields(str(steps[0]))
            args = assoc(args, steps, None if is_needed else UNKNOWN)
        return _find_differing(unit, _build_unit(self.kind, self.name, args, served)[0].objects)


def _decides_fields(argument: str) -> bool:
    """Whether an argument says which fields the objects have, so that it cannot be unknown."""
    return argument == "extra" or argument.endswith("api_version")


def _find_differing(unit: Unit, decoys: Iterable[Manifest]) -> dict[str, tuple[Steps, ...]]:
    """The fields in which a unit differs from its objects as made without their secrets."""
    bodies = {decoy.key.kind: decoy.body for decoy in decoys}
    return {
        manifest.key.kind: tuple(
            steps
            for steps, value in leaves(manifest.body)
            if peek(bodies.get(manifest.key.kind), steps) != value and not _is_identity(steps)
        )
        for manifest in unit.objects
    }


def _is_identity(steps: Steps) -> bool:
    return steps[0] in ("apiVersion", "kind") or steps[:2] == ("metadata", "name")


class BuiltComponent(Struct, frozen=True):
    """A declaration as manifests, in the versions that one cluster serves."""

    declaration: Declaration
    unit: Unit
    args: Mapping[str, Any]
    secret_fields: Mapping[str, tuple[Steps, ...]]
    problems: tuple[Diagnostic, ...]

    @property
    def timeout_seconds(self) -> float:
        given = self.args.get("timeout")
        return (
            float(parse_seconds(given))
            if isinstance(given, str)
            else self.unit.kind.timeout_seconds
        )


def _build_unit(
    kind: Kind, name: str, args: Mapping[str, Any], served: Served
) -> tuple[Unit, list[Diagnostic]]:
    """Has the kind build its manifests, and adds the arguments that every component takes."""
    unit = Unit(kind, tuple(kind.build(name, args, served)))
    primary = unit.primary
    for section in ("labels", "annotations"):
        built, given = peek(primary.body, ("metadata", section)) or {}, args.get(section) or {}
        merged = UNKNOWN if UNKNOWN in (built, given) else compact({**given, **built})
        primary = primary.set(("metadata", section), merged or None)
    if size := args.get("node_size"):
        stated = json.dumps(compact(size), sort_keys=True) if is_known(size) else UNKNOWN
        primary = primary.set(("metadata", "annotations", marks.NODE_SIZE), stated)
    if "rollout_after" in args and kind.takes_rollout_mark:
        mark = ("metadata", "annotations", marks.ROLLOUT_AFTER)
        primary = primary.set(mark, args["rollout_after"])
    unit, problems = unit.with_object(primary), []
    for path, value in (args.get("extra") or {}).items():
        try:
            unit = _set_extra(unit, path, value)
        except ValueError:
            detail = f"{path!r} is not a path that this component's objects can be given."
            fix = 'Write it as a plan shows it, such as spec.items[0].labels["a.b/c"].'
            problems.append(INVALID_VALUE(detail, fix, at=unit.key, field="extra"))
    return unit, problems


def _set_extra(unit: Unit, path: str, value: Any) -> Unit:
    prefix = re.match(r"([A-Z]\w*):", path)
    target = unit.find(prefix[1]) if prefix else unit.primary
    steps = parse_path(path[prefix.end() :] if prefix else path)
    # The object and its metadata must stay maps, and keep their identity.
    block = steps[1:] if steps[0] == "metadata" else steps
    is_field = block and isinstance(block[0], str) and steps[:2] != ("metadata", "namespace")
    # No plan compares a status, so a write to it would go unseen.
    if target is None or _is_identity(steps) or not is_field or steps[0] == "status":
        raise ValueError(path)
    if steps[0] != "metadata":
        paths = marks.format_paths({*marks.read_paths(target, marks.EXTRA_FIELDS), steps})
        target = target.set(("metadata", "annotations", marks.EXTRA_FIELDS), paths)
    return unit.with_object(target.set(steps, value))
