"""Puts config look-ups where the arguments would hold secrets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nodeplan.declare.declaration import Declaration
from nodeplan.declare.redaction import secret_fields
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import UNKNOWN, Key, Steps, leaves, path_text, peek
from nodeplan.model.objects import Served
from nodeplan_cli.importing.program import Names, Secret

SECRET_NEEDED = warning("import-secret", "A secret must be put in the stack's config")

_Field = tuple[Key, Steps]


def with_lookups(
    declaration: Declaration, raw: Unit, served: Served, names: Names
) -> tuple[dict[str, Any], list[Diagnostic]]:
    """The arguments with a Secret for each that reaches a secret field, and how to set those.

    `raw` is the unit as it was found, since it lists the fields that were given as secrets.
    """
    args, notes = dict(declaration.args), []
    for steps, (key, field) in _secret_arguments(declaration, raw, served):
        word = next(step for step in reversed(field) if isinstance(step, str))
        name = names.take(f"{raw.key.name} {word}", f"secret {raw.key.name} {word}")
        args = _replaced(args, steps, Secret(name, type(peek(args, steps))))
        detail = f"The program reads this field from the config key {name}."
        fix = f"Run `pulumi config set --secret {name}`, and enter the value that it has now."
        notes.append(SECRET_NEEDED(detail, fix, at=key, field=path_text(field)))
    return args, notes


def _secret_arguments(
    declaration: Declaration, raw: Unit, served: Served
) -> Iterator[tuple[Steps, _Field]]:
    """Only `build` knows where an argument goes, so each is changed in turn to see what moves."""

    def secrets_of(args: dict[str, Any]) -> dict[_Field, Any]:
        changed = Declaration(kind=declaration.kind, name=declaration.name, args=args)
        return {
            (manifest.key, steps): value
            for manifest in changed.build(served).unit.objects
            for place in places.get(manifest.key, ())
            for steps, value in leaves(peek(manifest.body, place), place)
        }

    places = {manifest.key: secret_fields(raw.kind, manifest) for manifest in raw.objects}
    if not any(places.values()):
        return
    args = dict(declaration.args)
    secrets = secrets_of(args)
    for steps, value in leaves(args):
        if type(value) in (str, int, float, bool) and value != "" and _may_be_output(steps):
            without = secrets_of(_replaced(args, steps, UNKNOWN))
            if moved := [field for field in secrets if without.get(field) != secrets[field]]:
                yield steps, next((field for field in moved if secrets[field] == value), moved[0])


def _may_be_output(steps: Steps) -> bool:
    plain = ("namespace", "kind", "node_size")
    return steps[0] not in plain and not str(steps[0]).endswith("api_version")


def _replaced(value: Any, steps: Steps, new: Any) -> Any:
    """Unlike `assoc`, this keeps the None with which `extra` removes a field."""
    if not steps:
        return new
    copy = value.copy()
    copy[steps[0]] = _replaced(value[steps[0]], steps[1:], new)
    return copy
