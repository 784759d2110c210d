"""Turns manifest files into the declarations that the same Python would make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nodeplan.declare.checks import DUPLICATE_OBJECT
from nodeplan.declare.declaration import DEFAULT_NAMESPACE, Declaration, Source
from nodeplan.files import encryption, parsing, reading, recognition
from nodeplan.files.cleaning import declarable
from nodeplan.files.substitution import substituted
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.model.diagnostics import Diagnostic, error, has_errors, warning
from nodeplan.model.manifest import Key, Manifest, Unreadable
from nodeplan.model.objects import Objects

NOTHING_FOUND = warning("no-known-objects", "The files hold nothing that nodeplan manages")
LONE_COMPANION = warning("lone-companion", "Object is skipped because its other half is missing")
SECOND_COMPANION = error("second-companion", "Two objects claim one pool")


@dataclass(frozen=True, kw_only=True)
class Loaded:
    declarations: list[Declaration]
    others: list[Manifest]
    """Objects that are not declared, for the checks that look across objects."""
    objects: Objects
    """Every object that has a name, as written but for its namespace."""
    skipped: Counter[str]
    """How many objects of each kind are not declared."""
    diagnostics: list[Diagnostic]


def load(
    paths: Iterable[str | Path],
    *,
    namespace: str = DEFAULT_NAMESPACE,
    stdin: BinaryIO | None = None,
    variables: Mapping[str, str] | None = None,
) -> Loaded:
    """Reads files, folders and `-`. Bad input gives diagnostics, never an exception.

    `namespace` is for the objects that name none. With `variables`, every `${NAME}` is filled in.
    """
    loader = _Loader(namespace, variables)
    for file, text in reading.texts(paths, stdin, loader.problems):
        documents, errors = parsing.parse(text, file)
        loader.problems.extend(errors)
        if "${" in text and variables is None:
            loader.templates.add(file)
        has_ciphertext = encryption.MARK in text
        for document in documents:
            loader.add(document, file, has_ciphertext=has_ciphertext)
    return loader.result()


class _Loader:
    def __init__(self, namespace: str, variables: Mapping[str, str] | None) -> None:
        self.namespace, self.variables = namespace, variables
        self.templates: set[str] = set()
        self.problems: list[Diagnostic] = []
        self.skipped: Counter[str] = Counter()
        self.manifests: dict[Key, Manifest] = {}
        self.sources: dict[Key, Source] = {}

    def add(self, document: parsing.Document, file: str, *, has_ciphertext: bool) -> None:
        if has_ciphertext and encryption.hides_its_kind(document.value):
            if encryption.is_secret(document.value):
                self.skipped["Secret"] += 1
            else:
                self.problems.append(encryption.refusal(file, document.lines.line))
            return
        holds_ours = False
        found = recognition.objects_in(document.value, file, document.lines, self.problems)
        for body, source in found:
            unfilled: list[Diagnostic] = []
            if self.variables is not None:
                body, unfilled = substituted(body, source.lines, self.variables)
            manifest, problems = recognition.identified(body, self.namespace)
            if _is_ours(body, manifest):
                if has_ciphertext and encryption.holds_ciphertext(body):
                    self.problems.append(encryption.refusal(file, source.line))
                    continue
                holds_ours = True
                problems += unfilled
                if manifest and (first := self.sources.get(manifest.key)):
                    detail = f"It is also declared at {first.file}:{first.line}."
                    problems.append(DUPLICATE_OBJECT(detail, "Remove or rename one.", at=manifest))
                self.problems.extend(map(source.locate, problems))
            else:
                self.skipped[body["kind"]] += 1
                if problem := recognition.near_miss(body):
                    self.problems.append(source.locate(problem))
            if manifest and manifest.key not in self.manifests:
                self.manifests[manifest.key], self.sources[manifest.key] = manifest, source
        if holds_ours:
            self.problems.extend(document.warnings)

    def result(self) -> Loaded:
        objects = Objects(self.manifests.values())
        ours = [m for m in objects if _is_ours(m.body, m)]
        self.skipped.update(m.key.kind for m in ours if not _taker(m, objects))
        units, lone = registry.assemble(m for m in ours if _taker(m, objects))
        declarations = [self.declaration(unit) for unit in units]
        for manifest in lone:
            self.skipped[manifest.key.kind] += 1
            detail = f"It belongs to {_primary_of(manifest)}, which is not in these files."
            fix = "Add that object, or correct the reference or the namespace."
            self.report(LONE_COMPANION(detail, fix, at=manifest), manifest)
        if not declarations and not has_errors(self.problems):
            found = f"They hold only {', '.join(sorted(self.skipped))}." if self.skipped else ""
            known = ", ".join(sorted({kind.name for kind in registry.all_kinds()}))
            self.problems.append(
                NOTHING_FOUND(found or "They hold no objects.", f"Name files with any of {known}.")
            )
        declared = {manifest.key for unit in units for manifest in unit.objects}
        return Loaded(
            declarations=declarations,
            others=[m for key, m in self.manifests.items() if key not in declared],
            objects=objects,
            skipped=self.skipped,
            diagnostics=list(dict.fromkeys(self.problems)),
        )

    def report(self, problem: Diagnostic, manifest: Manifest) -> None:
        self.problems.append(self.sources[manifest.key].locate(problem))

    def declaration(self, unit: Unit) -> Declaration:
        manifests, sources = [], []
        for raw in self.one_of_each_kind(unit):
            manifest, problems = declarable(raw)
            manifests.append(manifest)
            sources.append(self.sources[raw.key])
            for problem in problems:
                self.report(problem, raw)
        return Declaration(
            kind=unit.kind,
            name=unit.key.name,
            args={},
            manifests=tuple(manifests),
            sources=tuple(sources),
            templated=any(source.file in self.templates for source in sources),
        )

    def one_of_each_kind(self, unit: Unit) -> Iterator[Manifest]:
        for manifest in unit.objects:
            if (first := unit.find(manifest.key.kind)) is manifest:
                yield manifest
            else:
                detail = f"{first} already refers to {unit.key}."
                fix = f"Give each its own {unit.key.kind}."
                self.report(SECOND_COMPANION(detail, fix, at=manifest), manifest)


def _is_ours(body: dict[str, object], manifest: Manifest | None) -> bool:
    """A companion's kind may serve other providers too, so it is ours only by what it names."""
    group, kind = recognition.group_kind(body)
    if not (found := registry.api_of(group, kind)):
        return False
    return found[0].is_primary(kind) or manifest is None or _primary_of(manifest) is not None


def _taker(manifest: Manifest, objects: Objects) -> Kind | None:
    """The object's kind, unless that leaves it out."""
    kind = registry.kind_of(manifest.key)
    return kind if kind and not kind.left_out(manifest, objects) else None


def _primary_of(manifest: Manifest) -> Key | None:
    kind = registry.kind_of(manifest.key)
    try:
        return kind.primary_of(manifest) if kind else None
    except Unreadable:
        return None
