"""One meaning for a Python declaration, written in whichever version a cluster serves."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.labels import parse_selector
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Manifest,
    Unreadable,
    assoc,
    is_known,
    or_else,
    or_unknown,
    peek,
)
from nodeplan.model.objects import Served
from nodeplan.model.schema import from_wire, read_shape, to_wire
from nodeplan.sidero.dialects import (
    ARGES,
    CLASS,
    CURRENT,
    ENTRY_FIELDS,
    FIRST,
    SIDERO,
    convert_cpu,
    convert_to_v1alpha1,
    drop_blanks,
    list_entries,
)
from nodeplan.sidero.models import ClassSpec, ServerClassArgs

INEXPRESSIBLE = error("sidero-inexpressible", "This version of Sidero cannot express the class")
CONFLICTING_ARGUMENTS = error("sidero-conflicting-arguments", "Two arguments say the same thing")

_UPGRADE = f"Use {CURRENT}, which Sidero serves from v0.6"


class _Refusal(Exception):
    """The qualifiers cannot be written: the argument at fault, why, and what to do."""


def _choose_version(pin: str | None, served: Served) -> str:
    sidero = served.get((SIDERO, CLASS), ())
    if pin and "/" in pin:
        return pin
    if not sidero and served.get((ARGES, CLASS)) and pin != "v1alpha2":
        return FIRST
    return f"{SIDERO}/{pin or ('v1alpha1' if sidero and 'v1alpha2' not in sidero else 'v1alpha2')}"


def build(name: str, args: ServerClassArgs, served: Served) -> Manifest:
    version = _choose_version(args.get("api_version"), served)
    spec = _build_spec(args)
    # Leaving out qualifiers that cannot be worked out would widen the class.
    try:
        spec = assoc(spec, "qualifiers", or_else(UNKNOWN, _build_qualifiers, spec, args, served))
    except _Refusal:
        spec = assoc(spec, "qualifiers", UNKNOWN)
    spec = {field: value for field, value in spec.items() if _has_field(version, field)}
    return Manifest.new(version, CLASS, None, name, spec=spec)


def find_refusals(key: Key, args: ServerClassArgs, served: Served) -> Iterator[Diagnostic]:
    version = _choose_version(args.get("api_version"), served)
    if "match_labels" in args and peek(args, "selector.match_labels") not in (None, UNKNOWN):
        detail = "Both match_labels and selector give labels."
        yield CONFLICTING_ARGUMENTS(detail, "Keep one.", at=key, field="match_labels")
    for name, field in read_shape(ClassSpec).fields.items():
        if args.get(name) and name != "selector" and not _has_field(version, field.wire):
            detail, fix = f"{version} has no {field.wire}.", f"{_UPGRADE}, or remove {name}."
            yield INEXPRESSIBLE(detail, fix, at=key, field=name)
    try:
        or_unknown(lambda: _build_qualifiers(_build_spec(args), args, served))
    except _Refusal as refusal:
        name, detail, fix = refusal.args
        yield INEXPRESSIBLE(detail, fix, at=key, field=name)


def to_args(server_class: Manifest) -> dict[str, Any]:
    spec = server_class.get("spec", dict) or {}
    if server_class.api_version == FIRST:
        for name, fields in ENTRY_FIELDS.items():
            filled = [dict.fromkeys(fields, "") | entry for entry in list_entries(spec, name)]
            spec = assoc(spec, ("qualifiers", name), filled) if filled else spec
    args: dict[str, Any] = from_wire(ClassSpec, spec)
    if list(args.get("selector", ())) == ["match_labels"]:
        args = args.pop("selector") | args
    if server_class.api_version != CURRENT:
        args["api_version"] = server_class.api_version
    return args


def _has_field(version: str, field: str) -> bool:
    if version == FIRST:
        return field == "qualifiers"
    return version == CURRENT or field != "strategicPatches"


def _build_spec(args: ServerClassArgs) -> dict[str, Any]:
    if "match_labels" in args:
        args = assoc(args, "selector.match_labels", args["match_labels"])
    spec: dict[str, Any] = to_wire(ClassSpec, args)
    return spec


def _build_qualifiers(spec: dict[str, Any], args: ServerClassArgs, served: Served) -> Any:
    version = _choose_version(args.get("api_version"), served)
    given = spec.get("qualifiers")
    if given is UNKNOWN or (given is None and version != FIRST):
        return given
    given = dict(given or {})
    if given.get("hardware") and (given.get("cpu") or given.get("systemInformation")):
        raise _Refusal(
            "qualifiers.hardware",
            "No version takes hardware beside cpu or system_information.",
            "Move those into the hardware entries, as compute.processors and system.",
        )
    if version == CURRENT:
        if pairs := _pair_up(spec):
            given["hardware"] = pairs
        return {name: value for name, value in given.items() if name not in ENTRY_FIELDS}
    if given.pop("hardware", None):
        given |= _split_hardware(list_entries(spec, "hardware"), version)
    if version == FIRST:
        return _fit_first_dialect(given, spec.get("selector"), args)
    converts = "v1alpha2" in served.get((SIDERO, CLASS), ())
    if converts and given.get("cpu") and given.get("systemInformation"):
        raise _Refusal(
            "api_version",
            "Written as v1alpha1, this cluster would take a server with the right processor or "
            "the right system, where the class asks for both.",
            "Remove api_version.",
        )
    return given


def _pair_up(spec: dict[str, Any]) -> list[dict[str, Any]]:
    """Makes a hardware entry of each system and cpu, which keeps the AND between the two lists."""
    systems = [{"system": system} for system in list_entries(spec, "systemInformation")]
    cpus = [{"compute": convert_cpu(cpu)} for cpu in list_entries(spec, "cpu")]
    return [system | cpu for system, cpu in product(systems, cpus)] or systems or cpus


def _split_hardware(hardware: list[dict[str, Any]], version: str) -> dict[str, Any]:
    if not is_known(hardware):
        raise Unreadable("hardware")
    pairs = []
    for index, entry in enumerate(hardware):
        if (pair := convert_to_v1alpha1(entry)) is None or pair == (None, None):
            raise _Refusal(
                f"qualifiers.hardware[{index}]",
                f"{version} can test only the system, without its UUID, and the first "
                "processor's maker and name.",
                f"{_UPGRADE}, or label the servers and select by label.",
            )
        pairs.append(pair)
    systems, cpus = (_drop_repeats([pair[side] for pair in pairs]) for side in (0, 1))
    mixed = any(None in side and len(side) > 1 for side in (systems, cpus))
    if mixed or len(_drop_repeats(pairs)) != len(systems) * len(cpus):
        raise _Refusal(
            "qualifiers.hardware",
            f"{version} takes any listed system with any listed processor, and these entries "
            "are not all of those pairs.",
            f"{_UPGRADE}, or declare a class for each entry.",
        )
    lists = {"cpu": cpus, "systemInformation": systems}
    return {name: items for name, items in lists.items() if items != [None]}


def _drop_repeats(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _fit_first_dialect(
    given: dict[str, Any], selector: Any, args: ServerClassArgs
) -> dict[str, Any]:
    # Elsewhere "" is no test at all, so only a class tied to this dialect may test for it.
    blanks = (None,) if args.get("api_version") == FIRST else (None, "")
    for name, fields in ENTRY_FIELDS.items():
        for entry in list_entries({"qualifiers": given}, name):
            if missing := [field for field in fields if entry.get(field) in blanks]:
                raise _Refusal(
                    "qualifiers",
                    f"{ARGES} compares whole {name} entries, and one lacks {', '.join(missing)}.",
                    f'Give every field. With api_version="{FIRST}", "" matches an empty one.',
                )
        if name in given:
            given[name] = drop_blanks(given[name])
    tests = [
        [{test.key: value} for value in test.values if test.operator == "In"]
        for test in parse_selector(selector)
    ]
    tests += filter(None, [given.get("labelSelectors")])
    if len(tests) > 1 or not all(tests):
        raise _Refusal(
            "match_labels" if "match_labels" in args else "selector",
            f"{ARGES} can test only that a server has one of some labels, and not two at once.",
            f"Select by one label, or use {SIDERO}.",
        )
    return given | {"labelSelectors": tests[0]} if tests else given
