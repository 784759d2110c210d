"""Which versions, types, images and sizes of a pool's machines are secrets.

A kind reads them from any object that it likes, so it is asked twice: what it no longer says once
every secret is taken out of the cluster came from one. A machine can outlive that object's mark,
so a write that may end a mark leaves the annotation `nodeplan/secret-facts` in its place.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from contextvars import Context

from nodeplan.declare.redaction import (
    MASK,
    Redactor,
    find_secret_fields,
    holds_secret,
    mask_numbers,
)
from nodeplan.kinds.machines import MachineSpec
from nodeplan.kinds.pools import count_declared, find_new_machine, list_machines, read_scaling
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import assemble, list_kinds_with
from nodeplan.kinds.views import ViewKind
from nodeplan.model import marks
from nodeplan.model.manifest import UNKNOWN, Key, Manifest, Steps, leaves, or_unknown, peek
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.plan.lineage import list_referenced

SecretFact = tuple[str, str]
"""The name of a fact, and a value of it that is a secret."""

# The last form is what is left of v1.33.12 once a secret v1.33.1 has been cut out of it.
_VERSION = re.compile(
    rf"((?<![\w.])(v\d+\.\d+(\.(\d+|x))?|1\.\d\d\.(\d+|x))|v?{re.escape(MASK)}[.\d]*(\d|\.x))"
    r"([-+][\w.]*\w)*"
)


class _VersionRedactor(Redactor, frozen=True):
    """Also masks every other version, since a text that compares the two tells of the secret."""

    def redact(self, text: str) -> str:
        return _VERSION.sub(MASK, super().redact(text))


def read_facts(spec: MachineSpec) -> dict[str, str]:
    """Reads what is known of a machine, as text."""
    facts = {
        "version": spec.version,
        "machine_type": spec.type and spec.type.name,
        "image": spec.image,
        "size": spec.size and str(spec.size),
    }
    return {name: text for name, text in facts.items() if text and isinstance(text, str)}


def find_secret_facts(unit: Unit, objects: Objects, *, runs: bool = True) -> set[SecretFact]:
    """Finds the secrets in what a pool would make and, if it `runs`, in what its machines are."""
    if not unit.kind.holds_machines or not (objects.derive(_has_marks) or _has_marks(unit.objects)):
        return set()
    # In a context of its own, so that a hidden field is not reported as unchecked.
    return Context().run(_compare_facts, unit, objects, runs)


def _compare_facts(unit: Unit, objects: Objects, runs: bool) -> set[SecretFact]:
    def read(unit: Unit, objects: Objects) -> tuple[set[SecretFact], set[SecretFact]]:
        made = set(read_facts(find_new_machine(unit, objects)).items())
        machines = list_machines(unit, objects) if runs else ()
        return made, made.union(*(read_facts(m.spec).items() for m in machines if m.count != 0))

    made, every = read(unit, objects)
    blind = Unit(unit.kind, tuple(map(_hide_secrets, unit.objects)))
    found = every - read(blind, objects.derive(_hide_all_secrets))[1]
    # A controller's report repeats a secret in a field that has no mark.
    sources = _list_sources(unit, objects)
    given = _list_given(sources)
    found |= {each for each in every if each[0] != "size" and holds_secret(each[1], given)}
    # What is said of a pool may name the version that it follows, before it has that itself.
    found |= {("version", text) for text in _list_given(_list_leaders(unit, objects))}
    # An older value is hidden if the present one is a secret, or if an earlier one was.
    names = {name for name, _ in found & made} | _read_notes(sources)
    return found | {each for each in every - made if each[0] in names}


def note_secret_facts(unit: Unit | None, live: Objects) -> str | None:
    """Names the facts that must stay hidden after a write to this live pool or class."""
    if unit is None or not live.derive(_has_marks):
        return None
    pools = [unit] if unit.kind.holds_machines else live.derive(_index_users).get(unit.key, [])
    names = set()
    for pool in pools:
        has_old = any(each.outdated is not False for each in list_machines(pool, live))
        if has_old or _list_given(_list_sources(pool, live)):
            names |= {name for name, _ in find_secret_facts(pool, live)}
    return ",".join(sorted(names)) or None


def has_secret_count(unit: Unit, given: Mapping[str, Iterable[Steps]] | None = None) -> bool:
    """Whether the count or the range is another once the secret fields are taken away.

    `given` has further secret fields, by the kind of object.
    """

    def read(unit: Unit) -> object:
        return count_declared(unit), read_scaling(unit).range

    blind = unit
    for manifest in unit.objects:
        further = (given or {}).get(manifest.key.kind, ())
        for steps in (*further, *find_secret_fields(unit.kind, manifest)):
            blind = blind.with_object(manifest := manifest.set(steps, UNKNOWN))
    # In a context of its own, so that the hidden fields are not reported as unchecked.
    return blind is not unit and Context().run(read, blind) != read(unit)


def tells_size(facts: Iterable[SecretFact]) -> bool:
    """Whether a pool's capacity or its cost would give one of these away."""
    return any(name in ("machine_type", "size") for name, _ in facts)


def build_fact_redactor(facts: Collection[SecretFact]) -> Redactor:
    texts = {text for name, text in facts if name != "size"}
    versions = {text.removeprefix("v") for name, text in facts if name == "version"}
    minors = {".".join(each.split(".")[:2]) for each in versions}
    return (_VersionRedactor if versions else Redactor)(frozenset(texts | versions | minors))


def redact_report(text: str, unit: Unit, live: Objects) -> str:
    """Takes the secrets of a unit's classes and machines out of what its controller says."""
    if not text or not live.derive(_has_marks):
        return text
    twin = Unit(unit.kind, tuple(live.get(each.key) or each for each in unit.objects))
    facts = build_fact_redactor(find_secret_facts(twin, live))
    text = replace(facts, values=facts.values | _list_given(_list_sources(twin, live))).redact(text)
    # How many are ready tells how many there are.
    return mask_numbers(text) if unit.kind.holds_machines and has_secret_count(twin) else text


def _list_sources(unit: Unit, objects: Objects) -> list[Manifest]:
    classes = filter(None, map(objects.get, list_referenced(unit)))
    return [*unit.objects, *classes, *_list_leaders(unit, objects)]


def _list_leaders(unit: Unit, objects: Objects) -> list[Manifest]:
    """Lists the views whose version a controller may copy to this pool, with no mark."""
    keys = (or_unknown(kind.awaited_by, unit) for kind in list_kinds_with(ViewKind))
    return list(filter(None, map(objects.get, filter(None, keys))))


def _list_given(sources: Iterable[Manifest]) -> set[str]:
    """Lists the texts that were given to these objects as secrets."""
    found = [peek(m.body, at) for m in sources for at in marks.read_paths(m, marks.SECRET_FIELDS)]
    return {leaf for _, leaf in leaves(found) if leaf and isinstance(leaf, str)}


def _read_notes(sources: Iterable[Manifest]) -> set[str]:
    return {str(at[0]) for each in sources for at in marks.read_paths(each, marks.SECRET_FACTS)}


def _has_marks(objects: Iterable[Manifest]) -> bool:
    notes = (peek(each.body, ("metadata", "annotations")) for each in objects)
    names = marks.SECRET_FIELDS, marks.SECRET_FACTS
    return any(name in each for each in notes if isinstance(each, Mapping) for name in names)


def _hide_all_secrets(objects: Objects) -> Objects:
    return objects.changed(map(_hide_secrets, objects))


def _hide_secrets(manifest: Manifest) -> Manifest:
    """Gives each secret another value. An unknown one would hide all else that a hook reads."""
    for steps in marks.read_paths(manifest, marks.SECRET_FIELDS):
        for at, leaf in leaves(peek(manifest.body, steps), steps):
            if isinstance(leaf, str):
                manifest = manifest.set(at, MASK)
            elif type(leaf) in (int, float):
                manifest = manifest.set(at, leaf + 1)
    return manifest


def _index_users(live: Objects) -> dict[Key, list[Unit]]:
    users: dict[Key, list[Unit]] = {}
    for unit in assemble(live)[0]:
        for key in list_referenced(unit) if unit.kind.holds_machines else ():
            users.setdefault(key, []).append(unit)
    return users
