"""Which servers a class holds, decided as its cluster's controller decides it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import and_, or_
from typing import Any

from nodeplan.model.labels import LabelSelector, Requirement, parse_selector, validate_selector
from nodeplan.model.manifest import (
    Manifest,
    Steps,
    Unreadable,
    dig,
    format_path,
    is_known,
    or_unknown,
)
from nodeplan.model.mismatches import find_mismatches
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct
from nodeplan.sidero.dialects import ENTRY_FIELDS, detect_dialect, list_entries, read_stored_spec
from nodeplan.sidero.fleet import HARDWARE, Fleet, Mask, index_servers

_LABELS = ("metadata", "labels")
_PRESENT = object()
Condition = tuple[Steps, Any]
"""A field of a Server, and the value that it must have, or _PRESENT."""


class _Test(Struct, frozen=True):
    """One test that a class makes of every server."""

    passed: Mask
    why: Callable[[int], str]
    """Why the server at this position fails."""


def find_fleet(server_class: Manifest, objects: Objects) -> Fleet | None:
    return objects.derive(index_servers, detect_dialect(server_class, objects))


def match_if_known(server_class: Manifest, fleet: Fleet | None) -> Mask | None:
    """The servers that a class selects; None if that is not known, or they were not read."""
    return or_unknown(match_members, server_class, fleet) if fleet else None


def match_members(server_class: Manifest, fleet: Fleet) -> Mask:
    """The servers that a class selects. Raises Unreadable if that is not known."""
    return reduce(and_, (test.passed for test in _list_tests(server_class, fleet)), fleet.everyone)


def list_reported_members(server_class: Manifest) -> list[str] | None:
    """The members as Sidero last listed them, if it has."""
    status = server_class.get("status", dict)
    if not status:
        return None
    return [*(status.get("serversAvailable") or ()), *(status.get("serversInUse") or ())]


def explain_servers(server_class: Manifest, fleet: Fleet) -> dict[str, str | None]:
    """For each server, the first test that it fails."""
    found: dict[str, str | None] = dict.fromkeys(fleet.names)
    remaining = fleet.everyone
    for test in _list_tests(server_class, fleet):
        for position in fleet.select(remaining & ~test.passed, range(len(fleet.names))):
            found[fleet.names[position]] = test.why(position)
        remaining &= test.passed
    return found


def _list_tests(server_class: Manifest, fleet: Fleet) -> Iterator[_Test]:
    is_current = fleet.dialect == "current"
    spec = read_stored_spec(server_class) if is_current else server_class.get("spec", dict)
    selector = dig(spec, "selector", dict)
    if not is_known([selector, dig(spec, "qualifiers")]):
        raise Unreadable("spec")
    if _is_invalid(selector):
        yield _test_last_list(server_class, fleet)
        return
    if fleet.dialect != "first":
        yield _Test(fleet.find_equal(("spec", "accepted"), True), lambda _: "not accepted")
        yield _Test(~fleet.find_equal(("spec", "cordoned"), True), lambda _: "cordoned")
        yield from (_test_label(requirement, fleet) for requirement in parse_selector(selector))
    if is_current:
        wanted = [_require_part(entry, HARDWARE) for entry in list_entries(spec, "hardware")]
        yield _test_any_entry("hardware", wanted, fleet)
    else:
        for name, section in (("cpu", ("spec", "cpu")), ("systemInformation", ("spec", "system"))):
            wanted = [
                _require_whole(entry, section, ENTRY_FIELDS[name])
                if fleet.dialect == "first"
                else _require_part(entry, section)
                for entry in list_entries(spec, name)
            ]
            yield _test_any_entry(name, wanted, fleet)
    if maps := list_entries(spec, "labelSelectors"):
        yield _test_any_label([pair for labels in maps for pair in labels.items()], fleet)


def _is_invalid(selector: Any) -> bool:
    return bool(selector) and bool(
        find_mismatches(LabelSelector, selector, at=None)
        or list(validate_selector(selector, at=None, path=()))
    )


def _test_last_list(server_class: Manifest, fleet: Fleet) -> _Test:
    """Selects what the last status lists, as allocation does under an invalid selector."""
    if (listed := list_reported_members(server_class)) is None:
        raise Unreadable("selector")
    why = "the selector is invalid, so the old list stays"
    return _Test(fleet.find_named(listed), lambda _: why)


def _unite(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def _test_label(requirement: Requirement, fleet: Fleet) -> _Test:
    label, values = (*_LABELS, requirement.key), requirement.values
    listed = (fleet.find_equal(label, value) for value in values)
    found = _unite(listed) if values else fleet.find_having(label)
    is_negated = requirement.passes(None)
    return _Test(~found if is_negated else found, lambda _: f"selector: needs {requirement}")


def _test_any_label(pairs: list[tuple[str, Any]], fleet: Fleet) -> _Test:
    wanted = " or ".join(f"{key}={value}" for key, value in pairs)
    why = f"labelSelectors: needs {wanted}" if pairs else "labelSelectors: no label is listed"
    return _Test(_unite(fleet.find_equal((*_LABELS, k), v) for k, v in pairs), lambda _: why)


def _require_whole(entry: dict[str, Any], section: Steps, fields: Iterable[str]) -> list[Condition]:
    return [(section, _PRESENT), *(((*section, name), entry.get(name) or "") for name in fields)]


def _require_part(entry: dict[str, Any], section: Steps) -> list[Condition]:
    return [(section, _PRESENT), *list_conditions(entry, section)]


def list_conditions(wanted: Any, at: Steps) -> Iterator[Condition]:
    """What an entry asks for. Blank values ask nothing, and lists are compared by position."""
    if isinstance(wanted, dict):
        for name, value in wanted.items():
            yield from list_conditions(value, (*at, name))
    elif isinstance(wanted, list):
        yield (*at, len(wanted) - 1) if wanted else at[:-1], _PRESENT
        for index, item in enumerate(wanted):
            yield from list_conditions(item, (*at, index))
    elif wanted:
        yield at, wanted


def _find_meeting(condition: Condition, fleet: Fleet) -> Mask:
    steps, value = condition
    if value is _PRESENT:
        return fleet.find_having(steps)
    return fleet.find_equal(steps, value) | (fleet.find_equal(steps, None) if value == "" else 0)


def _test_any_entry(name: str, wanted: list[list[Condition]], fleet: Fleet) -> _Test:
    met = [[(each, _find_meeting(each, fleet)) for each in entry] for entry in wanted]
    passed = _unite(reduce(and_, (mask for _, mask in entry)) for entry in met)

    def why(position: int) -> str:
        failed = (next(c for c, mask in entry if not mask >> position & 1) for entry in met)
        return "; ".join(
            f"{name}[{index}]: {_describe_shortfall(condition, fleet, position)}"
            for index, condition in enumerate(failed)
        )

    return _Test(passed if wanted else fleet.everyone, why)


def _describe_shortfall(condition: Condition, fleet: Fleet, position: int) -> str:
    steps, value = condition
    field, actual = format_path(steps[2:] or steps[1:]), fleet.read_column(steps)[position]
    if value is _PRESENT:
        return f"the server has no {field}"
    has = "not recorded" if actual is None else json.dumps(actual, ensure_ascii=False)
    return f"{field} is {has}, and must be {json.dumps(value, ensure_ascii=False)}"
