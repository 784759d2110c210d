"""What the CRD admits in a class, and Sidero then fails on or reads in an unexpected way."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.labels import validate_selector
from nodeplan.model.manifest import UNKNOWN, Key, Steps, dig, format_path, leaves, peek
from nodeplan.model.objects import Scope
from nodeplan.sidero.dialects import ARGES, ENTRY_FIELDS, LEGACY, SIDERO, list_entries
from nodeplan.sidero.matching import list_conditions

AND_BECOMES_OR = warning("sidero-and-becomes-or", "AND between the two lists becomes OR on v0.6")
ANY_LABEL = warning("sidero-any-label", "One of these labels is enough")
NO_LABEL = warning("sidero-no-label", "Label selectors match no server")
PARTIAL_ENTRY = warning("sidero-partial-entry", "Omitted fields must be empty on the server")
IGNORED_TEST = warning("sidero-ignored-test", "Qualifier tests nothing")
ODD_SIZE = warning("sidero-odd-size", "Size is not written as Sidero records it")
BY_POSITION = warning("sidero-by-position", "List is compared by position")
SYSTEM_VERSION = warning("sidero-system-version", "Sidero v0.6 does not record the system version")
ANY_IS_RESET = error("sidero-any-is-reset", "The class any cannot have qualifiers")
INCOMPLETE_PATCH = warning("sidero-incomplete-patch", "Patch is likely to fail at provisioning")
INVALID_PATCH = error("sidero-invalid-patch", "Strategic patch is not YAML")
NO_ENVIRONMENT = warning("sidero-no-environment", "Environment cannot be found")

ENVIRONMENT = "Environment"

Found = Iterator[Diagnostic]


def _locate_entries(unit: Unit, *names: str) -> Iterator[tuple[Steps, dict[str, Any]]]:
    for name in names:
        for index, entry in enumerate(list_entries(unit.primary.get("spec"), name)):
            yield ("spec", "qualifiers", name, index), entry


def check_selector(unit: Unit, scope: Scope) -> Found:
    found = unit.primary.get("spec.selector", dict)
    yield from validate_selector(found, at=unit.primary, path=("spec", "selector"))


def check_two_lists(unit: Unit, scope: Scope) -> Found:
    both = all(unit.primary.get(("spec", "qualifiers", name), list) for name in ENTRY_FIELDS)
    if both and unit.primary.api_version == LEGACY:
        yield AND_BECOMES_OR(
            "Up to Sidero v0.5 a member must match both cpu and systemInformation. From v0.6, "
            "either is enough.",
            "On v0.6, use v1alpha2 with one hardware entry for each pair. Python does that itself "
            "unless api_version is set.",
            at=unit.primary,
            field="spec.qualifiers",
        )


def check_label_selectors(unit: Unit, scope: Scope) -> Found:
    maps = list(_locate_entries(unit, "labelSelectors"))
    if maps and not any(labels for _, labels in maps):
        detail, field = "Every map in the list is empty.", "spec.qualifiers.labelSelectors"
        yield NO_LABEL(detail, "Remove the list, or name a label.", at=unit.primary, field=field)
    for at, labels in maps:
        if len(labels) > 1:
            detail = f"A server needs only one of {', '.join(map(str, labels))}, and not all."
            fix = "Write a map for each label or, to require all, use selector.matchLabels."
            yield ANY_LABEL(detail, fix, at=unit.primary, field=format_path(at))


def check_whole_entries(unit: Unit, scope: Scope) -> Found:
    for at, entry in _locate_entries(unit, *ENTRY_FIELDS) if unit.key.group == ARGES else ():
        if missing := [name for name in ENTRY_FIELDS[str(at[2])] if not entry.get(name)]:
            detail = f"{ARGES} compares whole entries, and this one lacks {', '.join(missing)}."
            fix = "Copy every field from a Server that should match."
            yield PARTIAL_ENTRY(detail, fix, at=unit.primary, field=format_path(at))


def check_ignored_tests(unit: Unit, scope: Scope) -> Found:
    lists = ("hardware", *ENTRY_FIELDS) if unit.key.group == SIDERO else ()
    for at, entry in _locate_entries(unit, *lists):
        if not list(list_conditions(entry, at)):
            detail = "The entry sets nothing, so every server with a hardware record matches it."
            yield IGNORED_TEST(detail, "Fill it in.", at=unit.primary, field=format_path(at))
            continue
        for steps, value in leaves(entry, at):
            if value in ("", 0):
                detail = f"Sidero takes {value!r} for no test at all."
                fix = "Remove it, or label the servers and select by label."
                yield IGNORED_TEST(detail, fix, at=unit.primary, field=format_path(steps))


def check_sizes(unit: Unit, scope: Scope) -> Found:
    for at, entry in _locate_entries(unit, "hardware"):
        for steps in (("memory", "totalSize"), ("storage", "totalSize")):
            size = peek(entry, steps)
            if size and isinstance(size, str) and not re.fullmatch(r"(?:0|[1-9][0-9]*) GB", size):
                detail = f"{size!r} is compared as text, with no units and no 'at least'."
                fix = 'Write whole GiB, rounded down, as in "128 GB".'
                yield ODD_SIZE(detail, fix, at=unit.primary, field=format_path((*at, *steps)))


def check_positions(unit: Unit, scope: Scope) -> Found:
    for at, entry in _locate_entries(unit, "hardware"):
        for steps in (("storage", "devices"), ("network", "interfaces")):
            if any(dig(entry, steps, list) or ()):
                detail = "The first item must describe the server's first, and not just any."
                fix = "Check the order with `nodeplan servers --why`, or select by label."
                yield BY_POSITION(detail, fix, at=unit.primary, field=format_path((*at, *steps)))


def check_system_version(unit: Unit, scope: Scope) -> Found:
    for at, entry in _locate_entries(unit, "hardware", "systemInformation"):
        steps = ("system", "version") if at[2] == "hardware" else ("version",)
        if unit.key.group == SIDERO and peek(entry, steps) not in (None, "", UNKNOWN):
            detail = "No server that v0.6 registered can match this entry."
            field = format_path((*at, *steps))
            yield SYSTEM_VERSION(detail, "Remove the version.", at=unit.primary, field=field)


def is_any(key: Key) -> bool:
    return key.group == SIDERO and key.name == "any"


def check_class_any(unit: Unit, scope: Scope) -> Found:
    if is_any(unit.key) and any((unit.primary.get("spec.qualifiers", dict) or {}).values()):
        detail = "Sidero empties them on every reconcile."
        fix = "Give the class another name."
        yield ANY_IS_RESET(detail, fix, at=unit.primary, field="spec.qualifiers")


def check_config_patches(unit: Unit, scope: Scope) -> Found:
    for index, patch in enumerate(unit.primary.get("spec.configPatches", list) or ()):
        operation = peek(patch, "op")
        if operation in ("copy", "move"):
            detail = f"{operation} needs a source, and the CRD has no field for one."
            fix = "Use add and remove."
        elif operation in ("add", "replace", "test") and peek(patch, "value") is None:
            detail, fix = f"{operation} has no value.", "Give one, or use remove."
        else:
            continue
        yield INCOMPLETE_PATCH(detail, fix, at=unit.primary, field=f"spec.configPatches[{index}]")


def check_strategic_patches(unit: Unit, scope: Scope) -> Found:
    for index, document in enumerate(unit.primary.get("spec.strategicPatches", list) or ()):
        try:
            # Events expand no alias, and the message quotes nothing, since it may be a secret.
            list(yaml.parse(document if isinstance(document, str) else "", yaml.CSafeLoader))
        except (yaml.YAMLError, UnicodeError) as fault:
            mark = getattr(fault, "problem_mark", None)
            detail = f"It cannot be parsed{f' at its line {mark.line + 1}' if mark else ''}."
            field = f"spec.strategicPatches[{index}]"
            yield INVALID_PATCH(detail, "Correct the document.", at=unit.primary, field=field)


def check_environment(unit: Unit, scope: Scope) -> Found:
    field, is_listed = "spec.environmentRef", (SIDERO, ENVIRONMENT) in scope.after.listed
    if unit.primary.get(field, dict) is None:
        return
    if not (name := unit.primary.get(f"{field}.name", str)):
        detail = "Sidero reads only the reference's name, and it has none."
        yield NO_ENVIRONMENT(detail, "Set the name.", at=unit.primary, field=field)
    elif is_listed and not scope.after.get(Key(SIDERO, ENVIRONMENT, None, name)):
        detail = f"There is no Environment {name}, so new servers of this class cannot boot."
        fix = "Create it, or correct the name."
        yield NO_ENVIRONMENT(detail, fix, at=unit.primary, field=f"{field}.name")


RULES = (
    check_selector,
    check_two_lists,
    check_label_selectors,
    check_whole_entries,
    check_ignored_tests,
    check_sizes,
    check_positions,
    check_system_version,
    check_class_any,
    check_config_patches,
    check_strategic_patches,
    check_environment,
)
