"""Puts config look-ups where the arguments would hold secrets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from nodeplan.declare.declaration import Declaration
from nodeplan.declare.redaction import find_secret_fields
from nodeplan.files.scalars import spell_key
from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import UNKNOWN, Key, Steps, format_path, leaves, peek
from nodeplan.model.objects import Served
from nodeplan.model.values import Confidential, replace
from nodeplan_cli.importing.program import Identifiers, SecretLookup

_Field = tuple[Key, Steps]


class ImportedSecret(Confidential, frozen=True):
    """A secret that the program reads from the stack's config."""

    key: str
    text: str
    object: Key
    path: str


class Lookups:
    """Gives each secret a config key. One that the config has is used only for the same value."""

    def __init__(self, config: Mapping[str, str]) -> None:
        self.config, self.names = config, Identifiers()
        self.found: list[ImportedSecret] = []

    def put_in(self, declaration: Declaration, raw: Unit, served: Served) -> dict[str, Any]:
        """Gives the arguments, with a SecretLookup for each that reaches a secret field.

        `raw` is the unit as it was found, since it lists the fields that were given as secrets.
        """
        args = dict(declaration.args)
        reached = dict(_find_secret_arguments(declaration, raw, served))
        for steps, (holder, path) in _join_whole_lists(args, reached).items():
            value = peek(args, steps)
            text = "\n".join(value) if isinstance(value, list) else spell_key(value)
            word = next(step for step in reversed(path) if isinstance(step, str))
            wishes = f"{raw.key.name} {word}", f"secret {raw.key.name} {word}"
            keys = (self.names.take(*wishes) for _ in count())
            key = next(key for key in keys if self.config.get(key, text) == text)
            args = _put(args, steps, SecretLookup(key, type(value)))
            self.found.append(ImportedSecret(key, text, holder, format_path(path)))
        return args


def _join_whole_lists(args: dict[str, Any], reached: dict[Steps, _Field]) -> dict[Steps, _Field]:
    """Joins a list of secret lines, such as commands, into one secret that is edited as one."""
    found: dict[Steps, _Field] = {}
    for steps, (holder, path) in reached.items():
        items = peek(args, steps[:-1])
        is_whole = (
            isinstance(items, list)
            and all((*steps[:-1], index) in reached for index in range(len(items)))
            and "\n".join(map(str, items)).splitlines() == items
        )
        found |= {steps[:-1]: (holder, path[:-1])} if is_whole else {steps: (holder, path)}
    return found


def _find_secret_arguments(
    declaration: Declaration, raw: Unit, served: Served
) -> Iterator[tuple[Steps, _Field]]:
    """Finds the argument behind each secret field, by changing each in turn to see what moves."""

    def build_secrets(args: dict[str, Any]) -> dict[_Field, Any]:
        changed = replace(declaration, args=args)
        return {
            (manifest.key, steps): value
            for manifest in changed.build(served).unit.objects
            for place in places.get(manifest.key, ())
            for steps, value in leaves(peek(manifest.body, place), place)
        }

    places = {manifest.key: find_secret_fields(raw.kind, manifest) for manifest in raw.objects}
    if not any(places.values()):
        return
    args = dict(declaration.args)
    secrets = build_secrets(args)
    for steps, value in leaves(args):
        if type(value) in (str, int, float, bool) and value != "" and _may_be_output(steps):
            without = build_secrets(_put(args, steps, UNKNOWN))
            if moved := [each for each in secrets if without.get(each) != secrets[each]]:
                yield steps, next((each for each in moved if secrets[each] == value), moved[0])


def _may_be_output(steps: Steps) -> bool:
    plain = ("namespace", "kind", "node_size")
    return steps[0] not in plain and not str(steps[0]).endswith("api_version")


def _put(value: Any, steps: Steps, new: Any) -> Any:
    """Copies with `new` there. Unlike `assoc`, it keeps the None by which `extra` removes."""
    if not steps:
        return new
    copy = value.copy()
    copy[steps[0]] = _put(value[steps[0]], steps[1:], new)
    return copy
