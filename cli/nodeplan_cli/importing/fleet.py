"""Chooses what to import, and in which order."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from nodeplan.declare.checks import UNKNOWN_VERSION, check_offline
from nodeplan.declare.declaration import Declaration
from nodeplan.declare.redaction import Redactor
from nodeplan.files import declarable
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Code, Diagnostic, warning
from nodeplan.model.manifest import Key, Manifest, or_unknown
from nodeplan.model.mismatches import UNKNOWN_FIELD, WRONG_TYPE
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, replace
from nodeplan_cli.importing import ownership, program, rotation
from nodeplan_cli.importing.secrets import ImportedSecret, Lookups
from nodeplan_cli.importing.translation import Inexpressible, translate

NOT_EXPRESSIBLE = warning("import-not-expressible", "Skipped: no component can declare it")
NO_NAMESPACE = warning("import-no-namespace", "Skipped: it is in no namespace")
FAULTY = warning("import-faulty", "Imported with a fault that will stop a plan")
UNCHECKED_FIELD = warning("import-unchecked-field", "An unknown field is kept in extra")


class Imported(Struct, frozen=True):
    code: str
    count: int
    """The number of components."""
    diagnostics: list[Diagnostic]
    secrets: list[ImportedSecret]


def generate(
    objects: Objects,
    *,
    namespaces: Collection[str] = (),
    owner: str | None = None,
    config: Mapping[str, str] | None = None,
) -> Imported:
    """Writes a module that adopts the raw objects, as they are.

    `namespaces` limits it to those; `owner` is the stack's own `nodeplan/owner`, if there is one.
    `config` holds the keys that the stack has already, with their values.
    """
    units = registry.assemble(m for m in objects if _is_joinable(m, objects))[0]
    wanted = [unit for unit in units if not namespaces or unit.key.namespace in namespaces]
    fleet = _Fleet(objects, wanted, owner, Lookups(config or {}))
    for key in sorted(fleet.waiting, key=_rank_for_reading):
        fleet.add(key)
    if namespaces and (left := [unit.key for unit in units if unit.key.namespace is None]):
        detail = f"{len(left)} of the objects, such as {left[0]}, belong to the whole cluster."
        fleet.diagnostics.append(NO_NAMESPACE(detail, "Import without --namespace to get them."))
    code = program.write_module(fleet.components)
    return Imported(code, len(fleet.components), fleet.diagnostics, fleet.lookups.found)


def _is_joinable(manifest: Manifest, objects: Objects) -> bool:
    kind = registry.find_kind(manifest.key)
    if kind is None or registry.judge_adoption(manifest, objects).left_out:
        return False
    return bool(kind.is_primary(manifest.key.kind) or kind.primary_of(manifest))


def _rank_for_reading(key: Key) -> tuple[str, int, bool, str]:
    """Orders by namespace and family, with each class or template just before its first user."""
    kind = registry.require_api(key)[0]
    family = registry.list_families().index(kind.family)
    return key.namespace or "~", family, not (kind and kind.holds_machines), key.name


class _Fleet:
    """The units that wait to be imported, and the components made of the others."""

    def __init__(
        self, objects: Objects, units: list[Unit], owner: str | None, lookups: Lookups
    ) -> None:
        self.served = objects.served
        self.owner = owner
        self.waiting = {unit.key: unit for unit in units}
        self.heirs = rotation.choose_heirs(units)
        self.components: dict[Key, Declaration] = {}
        self.lookups = lookups
        self.diagnostics: list[Diagnostic] = []

    def add(self, key: Key) -> bool:
        """Imports a unit, after those that it refers to. Says whether it has a component."""
        if raw := self.waiting.pop(key, None):
            self.diagnostics.extend(self._declare(raw))
        return key in self.components

    def _declare(self, raw: Unit) -> Iterator[Diagnostic]:
        if refusal := ownership.check_claims(raw, self.owner):
            yield refusal
            return
        unrotated = or_unknown(rotation.undo_rotation, raw) if raw.key in self.heirs else None
        plain = unrotated or raw
        cleaned = [declarable(ownership.drop_tracking_marks(each)) for each in plain.objects]
        unit = Unit(raw.kind, tuple(manifest for manifest, _ in cleaned))
        written = Declaration(kind=unit.kind, name=unit.key.name, args={}, manifests=unit.objects)
        redactor = Redactor.of(None, raw)
        errors = [redactor.redact_diagnostic(problem) for problem in _find_errors(written)]
        try:
            if fatal := [e for e in errors if e.code in (WRONG_TYPE.name, UNKNOWN_VERSION.name)]:
                raise Inexpressible(*fatal)
            declaration = or_unknown(translate, unit, self.served, self.add)
        except Inexpressible as failure:
            for cause in failure.diagnostics:
                yield _restate(NOT_EXPRESSIBLE, redactor.redact_diagnostic(cause))
            return
        if declaration is None:
            causes = " ".join(f"{problem.field}: {problem.detail}" for problem in errors)
            detail = causes or "A field that it needs is missing or has the wrong type."
            yield NOT_EXPRESSIBLE(detail, "Correct the object, and import again.", at=unit.key)
            return
        if unrotated:
            declaration = rotation.add_rotation(declaration, rotation.read_suffix(raw), self.served)
        args = self.lookups.put_in(declaration, plain, self.served)
        adopt = {} if unit.kind.is_view else {"adopt": True}
        self.components[raw.key] = replace(declaration, args={**args, **adopt})
        yield from filter(None, [ownership.check_other_tools(raw)])
        if self.served:  # For files, loading has said these already, with their lines.
            yield from (redactor.redact_diagnostic(note) for _, notes in cleaned for note in notes)
        for problem in errors:
            yield _restate(
                UNCHECKED_FIELD if problem.code == UNKNOWN_FIELD.name else FAULTY, problem
            )


def _find_errors(declaration: Declaration) -> list[Diagnostic]:
    return [found for found in check_offline([declaration])[1] if found.severity == "error"]


def _restate(code: Code, cause: Diagnostic) -> Diagnostic:
    fix = cause.fix
    if code is UNCHECKED_FIELD and not fix.endswith("?"):
        fix = "Keep it if it is newer than nodeplan; otherwise remove it."
    return code(cause.detail, fix, at=cause.object, field=cause.field)
