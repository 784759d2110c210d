"""Runs every check on declared units. Python, YAML, import and plan all come through here."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, TypedDict

from nodeplan.declare.declaration import BuiltComponent, Declaration
from nodeplan.declare.redaction import Redactor
from nodeplan.declare.variables import check_variables
from nodeplan.kinds.pools import read_stated_size
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import require_api
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, error, has_errors, warning
from nodeplan.model.labels import DNS_LABEL, check_metadata
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Manifest,
    format_path,
    is_known,
    leaves,
    note_unreadable,
    or_unknown,
    parse_path,
    peek,
    until_unreadable,
    within,
)
from nodeplan.model.mismatches import (
    INVALID_VALUE,
    UNKNOWN_FIELD,
    find_mismatches,
    find_variable,
    report_unsubstituted,
)
from nodeplan.model.objects import Scope, Served
from nodeplan.model.schema import Pattern
from nodeplan.model.values import replace
from nodeplan.model.words import format_list, suggest_nearest

DUPLICATE_OBJECT = error("duplicate-object", "Object is declared twice")
DUPLICATE_CLOUD_NAME = error("duplicate-cloud-name", "Two objects name one cloud resource")
UNKNOWN_MEASURE = warning("unknown-measure", "A stated node size has an unknown key")
UNKNOWN_VERSION = error("unknown-api-version", "Unknown API version")

_NAME = Pattern(
    rf"(?=.{{1,253}}$){DNS_LABEL}(?:\.{DNS_LABEL})*",
    "at most 253 lowercase letters, digits, hyphens and dots, with a letter or digit at each end",
)
_NAMESPACE = Pattern(
    rf"(?=.{{1,63}}$){DNS_LABEL}",
    "at most 63 lowercase letters, digits and hyphens, with a letter or digit at each end",
)


class _Metadata(TypedDict, total=False):
    name: Annotated[str, _NAME]
    namespace: Annotated[str, _NAMESPACE]
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


def check_offline(
    declarations: Iterable[Declaration],
    others: Iterable[Manifest] = (),
    served: Served | None = None,
) -> tuple[list[BuiltComponent], list[Diagnostic]]:
    """Builds and checks with no cluster. `others` are objects of kinds that are only read."""
    built = [declaration.build(served or {}) for declaration in declarations]
    scope = Scope.offline([*others, *(m for item in built for m in item.unit.objects)])
    return built, check(built, scope)


def check(built: Sequence[BuiltComponent], scope: Scope) -> list[Diagnostic]:
    """Every problem of these units, each with its place and with no secret in its text."""
    found: list[Diagnostic] = []
    objects: dict[Key, BuiltComponent] = {}
    cloud_names: dict[Hashable, BuiltComponent] = {}
    for item in built:
        with note_unreadable() as noted:
            problems = [*item.problems, *_check_unit(item.unit, scope)]
        if item.declaration.templated:
            problems.extend(check_variables(item, scope.before))
        for manifest in item.unit.objects:
            if (first := objects.setdefault(manifest.key, item)) is not item:
                detail = f"It is also declared {_describe_place(first)}."
                problems.append(DUPLICATE_OBJECT(detail, "Remove or rename one.", at=manifest))
                break
        else:
            problems.extend(_check_cloud_name(item, cloud_names, scope))
        # A rejected value is unknown too, and its error says all that there is to say.
        if (noted or not is_known(item.args)) and not has_errors(problems):
            problems.append(report_unchecked(item.unit, noted))
        found.extend(locate_and_redact(item, dict.fromkeys(problems)))
    return found


def report_unchecked(unit: Unit, unreadable: Iterable[str]) -> Diagnostic:
    """Reports that some rule or effect of a unit could not be worked out, and why."""
    fields = [format_path(s) for m in unit.objects for s, leaf in leaves(m.body) if leaf is UNKNOWN]
    if fields:
        cause = f"There is no value yet for {format_list(sorted(set(fields)))}"
        fix = "Nothing needs doing: the apply checks it, and asks for consent if it must."
    else:
        names = format_list(sorted(set(unreadable))) or "value"
        cause = f"It, or an object that it uses, has no readable {names}"
        fix = "If that is an Output, the apply checks it. Otherwise correct the field."
    detail = f"{cause}. What depends on that is not checked, and is planned at its worst."
    return UNCHECKED(detail, fix, at=unit.key)


def locate_and_redact(
    item: BuiltComponent, diagnostics: Iterable[Diagnostic]
) -> Iterator[Diagnostic]:
    """Diagnostics about a unit, given its file and line and rid of its secrets."""
    sources = item.declaration.sources
    for diagnostic in diagnostics:
        diagnostic = Redactor.of(item).redact_diagnostic(diagnostic)
        if diagnostic.address and item.declaration.provider:
            address = Address(Address.parse(diagnostic.address).key, item.declaration.provider)
            diagnostic = replace(diagnostic, address=str(address))
        if sources and diagnostic.file is None:
            kind = (diagnostic.object or "").partition("/")[0]
            pairs = zip(item.unit.objects, sources, strict=False)
            source = next((s for manifest, s in pairs if manifest.key.kind == kind), sources[0])
            diagnostic = source.locate(diagnostic)
        yield diagnostic


def _describe_place(item: BuiltComponent) -> str:
    sources = item.declaration.sources
    return f"at {sources[0].file}:{sources[0].line}" if sources else "elsewhere"


def _check_cloud_name(
    item: BuiltComponent, seen: dict[Hashable, BuiltComponent], scope: Scope
) -> Iterator[Diagnostic]:
    name = or_unknown(item.unit.kind.cloud_name, item.unit, scope.after)
    if name and (first := seen.setdefault((item.unit.kind, name), item)) is not item:
        yield DUPLICATE_CLOUD_NAME(
            f"{first.unit.key}, declared {_describe_place(first)}, is also called {name[-1]} in "
            "the cloud. Both would manage it, and deleting either would delete it.",
            "Give one of them another cloud name.",
            at=item.unit.key,
        )


def _check_unit(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    """Checks a unit against its models and rules, allowing for variables and extra fields."""
    found = [problem for manifest in unit.objects for problem in _check_structure(manifest)]
    for rule in (_check_node_size, *unit.kind.rules):
        found += until_unreadable(rule, unit, scope)
    by_name = {str(manifest): manifest for manifest in unit.objects}
    for problem in found:
        manifest = by_name.get(problem.object or "")
        if manifest is None or not problem.field:
            yield problem
            continue
        steps = parse_path(problem.field)
        variable = find_variable(peek(manifest.body, steps))
        if variable and problem.severity == "error":
            yield report_unsubstituted(variable, manifest, problem.field)
        elif problem.code != UNKNOWN_FIELD.name or not any(
            within(extra, steps) for extra in marks.read_paths(manifest, marks.EXTRA_FIELDS)
        ):
            yield problem


def _check_structure(manifest: Manifest) -> Iterator[Diagnostic]:
    key = manifest.key
    api = require_api(key)[1]
    yield from find_mismatches(_Metadata, manifest.body["metadata"], at=key, path=("metadata",))
    yield from until_unreadable(check_metadata, manifest, ("metadata",))
    if model := api.model(manifest.version):
        head = ("apiVersion", "kind", "metadata")
        body = {name: value for name, value in manifest.body.items() if name not in head}
        yield from find_mismatches(model, body, at=key, version=manifest.version)
    else:
        known = ", ".join(api.versions)
        detail = f"nodeplan knows {key.kind} in {known}, not in {manifest.version}."
        yield UNKNOWN_VERSION(detail, "Use one of those.", at=key, field="apiVersion")


def _check_node_size(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    size, field = read_stated_size(unit), format_path(("metadata", "annotations", marks.NODE_SIZE))
    for name in sorted({*(size or ())} - {*NodeSize.__annotations__}):
        fix = suggest_nearest(name, NodeSize.__annotations__, "Give vcpus, memory_gib and gpus.")
        yield UNKNOWN_MEASURE(f"{name} is ignored.", fix, at=unit.key, field=field)
    if unit.primary.annotation(marks.NODE_SIZE) is not None and not size:
        yield INVALID_VALUE(
            "It must be JSON that gives vcpus as a number, and no amount below zero.",
            'Write, for example, {"vcpus": 8, "memory_gib": 32}.',
            at=unit.key,
            field=field,
        )
