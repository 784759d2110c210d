"""Turns manifest files into the declarations that the same Python would make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

from nodeplan.declare.checks import DUPLICATE_OBJECT
from nodeplan.declare.declaration import DEFAULT_NAMESPACE, Declaration, Source
from nodeplan.declare.variables import SUBSTITUTE_SWITCH, is_exempt
from nodeplan.files import encryption, parsing, reading, recognition
from nodeplan.files.cleaning import declarable
from nodeplan.files.substitution import Filled, fill
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error, has_errors, warning
from nodeplan.model.manifest import Key, Manifest, leaves, peek
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import GroupKind, Objects
from nodeplan.model.values import Struct
from nodeplan.model.words import suggest_nearest

NOTHING_FOUND = warning("no-known-objects", "The files hold nothing that nodeplan manages")
LONE_COMPANION = warning("lone-companion", "Object is skipped because its other half is missing")
SECOND_COMPANION = error("second-companion", "Two objects claim one pool")

_LOCAL_CONFIG = ("metadata", "annotations", "config.kubernetes.io/local-config")


class Loaded(Struct, frozen=True, kw_only=True):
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
    skip: Collection[str] = (),
) -> Loaded:
    """Reads files, folders and `-`. Bad input gives diagnostics, never an exception.

    `namespace` is for the objects that name none. With `variables`, every `${NAME}` is filled in.
    `skip` names what is not to be declared: a family, a `Kind` or a `Kind.group`.
    """
    loader = Loader(namespace, variables, frozenset(skip))
    for file, text in reading.read_texts(paths, stdin, loader.problems):
        loader.read(text, file)
    return loader.finish(loader.choose_taken())


class Loader:
    """Gathers the objects of one file after another."""

    def __init__(
        self,
        namespace: str = DEFAULT_NAMESPACE,
        variables: Mapping[str, str] | None = None,
        skip: frozenset[str] = frozenset(),
    ) -> None:
        self.namespace, self.variables, self.skip = namespace, variables, skip
        self.templates: set[str] = set()
        self.problems: list[Diagnostic] = []
        self.skipped: Counter[str] = Counter()
        self.if_declared: dict[Key, list[Diagnostic]] = {}
        self.seen: set[GroupKind] = set()
        self.manifests: dict[Key, Manifest] = {}
        self.sources: dict[Key, Source] = {}
        self.unlisted: list[tuple[dict[str, Any], Source]] = []
        """Others' objects that `manifests` cannot hold: with no name, or an earlier one's."""
        self.digests: dict[str, int] = {}
        """Of each file's text."""

    def read(self, text: str, file: str) -> None:
        filled, self.digests[file] = Filled(text), hash(text)
        if self.variables is not None and "$" in text:
            try:
                filled = fill(text, file, self.variables, _find_exempt_lines(text, file))
            except NodeplanError as failure:
                self.problems.extend(failure.diagnostics)
                return
        elif "${" in text:
            self.templates.add(file)
        documents, errors = parsing.parse(filled.text, file, filled.origins)
        gaps = {gap.line: gap for gap in filled.gaps}
        for problem in errors:
            # A variable that stands for whole fields leaves no YAML when it has no value.
            line = problem.line or 0
            self.problems.append(gaps.get(line) or gaps.get(line - 1) or problem)
        has_ciphertext = encryption.MARK in filled.text
        for document in documents:
            self.add(document, file, filled, has_ciphertext=has_ciphertext)

    def is_skipped(self, name: GroupKind) -> bool:
        return bool(self.skip) and not self.skip.isdisjoint(_list_skip_names(name))

    def add(
        self, document: parsing.Document, file: str, filled: Filled, *, has_ciphertext: bool
    ) -> None:
        if has_ciphertext and encryption.hides_its_kind(document.value):
            if encryption.is_secret(document.value):
                self.skipped["Secret"] += 1
            else:
                self.problems.append(encryption.refuse_ciphertext(file, document.lines.line))
            return
        holds_ours = False
        found = recognition.find_objects(document.value, file, document.lines, self.problems)
        for body, source in found:
            if _is_local_config(body, filled):
                continue
            self.seen.add(name := recognition.read_group_kind(body))
            manifest, problems = recognition.identify(body, self.namespace)
            is_skipped = self.is_skipped(name)
            is_ours = not is_skipped and _is_ours(body, manifest)
            refusals = filled.find_gaps(body if is_ours else [*name]) if filled.gaps else []
            if is_ours and has_ciphertext and encryption.holds_ciphertext(body):
                refusals.append(encryption.refuse_ciphertext(file, source.line))
            if is_ours and manifest and name not in registry.index_apis():
                # Any `...Template` is claimed, but is ours only if a deployment uses it.
                self.if_declared[manifest.key], refusals = refusals, []
            if refusals:
                self.problems.extend(refusals)
                continue
            if is_ours:
                holds_ours = True
                if manifest and (first := self.sources.get(manifest.key)):
                    detail = f"It is also declared at {first.file}:{first.line}."
                    problems.append(DUPLICATE_OBJECT(detail, "Remove or rename one.", at=manifest))
                self.problems.extend(map(source.locate, problems))
            elif not is_skipped:
                self.skipped[body["kind"]] += 1
                if problem := recognition.find_near_miss(body):
                    self.problems.append(source.locate(problem))
            if manifest and manifest.key not in self.manifests:
                self.manifests[manifest.key], self.sources[manifest.key] = manifest, source
            elif not is_ours and (manifest is None or manifest != self.manifests[manifest.key]):
                self.unlisted.append((body, source))
        if holds_ours:
            self.problems.extend(document.warnings)

    def _select_ours(self) -> Objects:
        return Objects(
            m
            for m in self.manifests.values()
            if not self.is_skipped((m.key.group, m.key.kind)) and _is_ours(m.body, m)
        )

    def choose_taken(self, *, reviewed: bool = False) -> set[Key]:
        """Picks the objects that their kinds do not leave out of a program, or of a review."""
        ours = self._select_ours()
        found = ((m.key, registry.judge_adoption(m, ours)) for m in ours)
        return {key for key, each in found if (reviewed and each.reviewed) or not each.left_out}

    def finish(self, taken: Collection[Key]) -> Loaded:
        objects, ours = Objects(self.manifests.values()), self._select_ours()
        for manifest in (m for m in ours if m.key not in taken):
            self.skipped[manifest.key.kind] += 1
            problem = recognition.find_near_miss(manifest.body)
            if problem and problem.field == "apiVersion":
                self.report(problem, manifest)
        units, lone = registry.assemble(m for m in ours if m.key in taken)
        self.problems.extend(self._check_skips())
        declared = {manifest.key for unit in units for manifest in unit.objects}
        wanted = {unit.key.kind for unit in units if unit.kind.always_rotates}
        others = (each for each in objects if wanted and each.key not in declared)
        named = {key for each in others if "." in each.key.group for key in _find_references(each)}
        declarations = [self._declare(_keep_name_if_used(unit, named)) for unit in units]
        for manifest in lone:
            self.skipped[manifest.key.kind] += 1
            detail = f"It belongs to {_find_primary(manifest)}, which is not in these files."
            fix = "Add that object, or correct the reference or the namespace."
            self.report(LONE_COMPANION(detail, fix, at=manifest), manifest)
        if not declarations and not has_errors(self.problems):
            found = f"They hold only {', '.join(sorted(self.skipped))}." if self.skipped else ""
            known = ", ".join(sorted({kind.name for kind in registry.list_kinds()}))
            self.problems.append(
                NOTHING_FOUND(found or "They hold no objects.", f"Name files with any of {known}.")
            )
        return Loaded(
            declarations=declarations,
            others=[m for key, m in self.manifests.items() if key not in declared],
            objects=objects,
            skipped=self.skipped,
            diagnostics=list(dict.fromkeys(self.problems)),
        )

    def _check_skips(self) -> Iterator[Diagnostic]:
        """Reports each name in `skip` that fits nothing, as a slip would declare too much."""
        known = {
            each for name in (*self.seen, *registry.index_apis()) for each in _list_skip_names(name)
        }
        for name in sorted(self.skip - known):
            kind, _, group = name.partition(".")
            if not (group and registry.find_api(group, kind)):
                families = ", ".join(registry.list_families())
                fix = suggest_nearest(
                    name, known, f"Name a Kind, a Kind.group or one of {families}."
                )
                yield INVALID_VALUE(f"{name} is no family and no kind here.", fix, field="skip")

    def report(self, problem: Diagnostic, manifest: Manifest) -> None:
        self.problems.append(self.sources[manifest.key].locate(problem))

    def _declare(self, unit: Unit) -> Declaration:
        manifests, sources = [], []
        for raw in self._keep_one_of_each_kind(unit):
            manifest, problems = declarable(raw)
            self.problems += self.if_declared.get(raw.key, ())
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

    def _keep_one_of_each_kind(self, unit: Unit) -> Iterator[Manifest]:
        for manifest in unit.objects:
            if (first := unit.find(manifest.key.kind)) is manifest:
                yield manifest
            else:
                detail = f"{first} already refers to {unit.key}."
                fix = f"Give each its own {unit.key.kind}."
                self.report(SECOND_COMPANION(detail, fix, at=manifest), manifest)


@cache
def _list_skip_names(name: GroupKind) -> frozenset[str]:
    """Lists what `skip` may call an object. A companion goes by its pool's names too."""
    group, kind = name
    names = {kind, f"{kind}.{group}"}
    if found := registry.find_api(group, kind):
        owner = found[0]
        names.add(owner.family)
        if not owner.is_primary(kind):
            primaries = (api for api in owner.apis if owner.is_primary(api.kind))
            names.update(each for api in primaries for each in _list_skip_names(api.group_kind))
    return frozenset(names)


def _is_local_config(body: dict[str, object], filled: Filled) -> bool:
    """Whether the object is only input to kustomize, which never lets it reach a cluster."""
    mark = peek(body, _LOCAL_CONFIG)
    # A variable with no value says nothing, and an object that is left out gets deleted.
    return (
        mark not in (None, "false", False) and "${" not in str(mark) and not filled.find_gaps(mark)
    )


def _find_exempt_lines(text: str, file: str) -> Iterator[range]:
    """Finds the lines of the objects in which Flux fills nothing in."""
    if SUBSTITUTE_SWITCH not in text:
        return
    found = [
        (source.line, is_exempt(body))
        for document in parsing.parse(text, file)[0]
        for body, source in recognition.find_objects(document.value, file, document.lines, [])
    ]
    lines = text.split("\n")
    separators = (number for number, line in enumerate(lines, 1) if line.startswith("---"))
    starts = sorted({*(start for start, _ in found), *separators, len(lines) + 1})
    ends = dict(pairwise(starts))
    yield from (range(start, ends.get(start, start)) for start, exempt in found if exempt)


def _is_ours(body: dict[str, object], manifest: Manifest | None) -> bool:
    """Whether nodeplan manages it. A companion's kind may serve others, so what it names tells."""
    group, kind = recognition.read_group_kind(body)
    if not (found := registry.find_api(group, kind)):
        return False
    return found[0].is_primary(kind) or manifest is None or _find_primary(manifest) is not None


def _find_references(manifest: Manifest) -> Iterator[tuple[str, str | None, str]]:
    """Yields the kind, namespace and name of each reference in an object's spec."""
    spec = manifest.body.get("spec")
    for steps, kind in leaves(spec):
        if steps[-1:] == ("kind",) and isinstance(name := peek(spec, (*steps[:-1], "name")), str):
            yield str(kind), manifest.key.namespace, name


def _keep_name_if_used(unit: Unit, named: Collection[tuple[str, str | None, str]]) -> Unit:
    """Marks a template that a control plane or the like names: that would not follow a suffix."""
    key = unit.key
    if unit.kind.always_rotates and (key.kind, key.namespace, key.name) in named:
        return unit.with_object(
            unit.primary.set(("metadata", "annotations", marks.KEEP_NAME), "true")
        )
    return unit


def _find_primary(manifest: Manifest) -> Key | None:
    kind = registry.find_kind(manifest.key)
    return kind.primary_of(manifest) if kind else None
