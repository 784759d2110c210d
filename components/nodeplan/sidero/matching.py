"""Which servers a class holds, decided as its cluster's controller decides it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import and_, or_
from typing import Any

from nodeplan.model.labels import LabelSelector, failed_requirement, selector_problems
from nodeplan.model.manifest import Manifest, Steps, Unreadable, dig, is_known, path_text
from nodeplan.model.mismatches import mismatches
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct
from nodeplan.sidero.dialects import CPU_FIELDS, SYSTEM_FIELDS, dialect_of, entries, stored_spec
from nodeplan.sidero.fleet import HARDWARE, Fleet, Mask, fleet_of

_LABELS = ("metadata", "labels")
_PRESENT = object()
Condition = tuple[Steps, Any]
"""A field of a Server, and the value that it must have, or _PRESENT."""


class _Test(Struct, frozen=True):
    passed: Mask
    why: Callable[[int], str]
    """Why the server at this position fails."""


def fleet_for(server_class: Manifest, objects: Objects) -> Fleet | None:
    return objects.derive(fleet_of, dialect_of(server_class, objects))


def members(server_class: Manifest, fleet: Fleet) -> Mask:
    """Raises Unreadable if what the class selects is not known."""
    return reduce(and_, (test.passed for test in _tests(server_class, fleet)), fleet.everyone)


def reported_members(server_class: Manifest) -> list[str] | None:
    """The members as Sidero last listed them, if it has."""
    status = server_class.get("status", dict)
    if not status:
        return None
    return [*(status.get("serversAvailable") or ()), *(status.get("serversInUse") or ())]


def explanations(server_class: Manifest, fleet: Fleet) -> dict[str, str | None]:
    """For each server, the first test that it fails."""
    found: dict[str, str | None] = dict.fromkeys(fleet.names)
    remaining = fleet.everyone
    for test in _tests(server_class, fleet):
        for position in fleet.select(remaining & ~test.passed, range(len(fleet.names))):
            found[fleet.names[position]] = test.why(position)
        remaining &= test.passed
    return found


def _tests(server_class: Manifest, fleet: Fleet) -> Iterator[_Test]:
    is_current = fleet.dialect == "current"
    spec = stored_spec(server_class) if is_current else server_class.get("spec", dict)
    selector = dig(spec, "selector", dict)
    if not is_known([selector, dig(spec, "qualifiers")]):
        raise Unreadable("spec")
    if _is_invalid(selector):
        yield _frozen(server_class, fleet)
        return
    if fleet.dialect != "first":
        yield _Test(fleet.equal(("spec", "accepted"), True), lambda _: "not accepted")
        yield _Test(~fleet.equal(("spec", "cordoned"), True), lambda _: "cordoned")
        yield _selector(selector, fleet)
    if is_current:
        wanted = [_partial(entry, HARDWARE) for entry in entries(spec, "hardware")]
        yield _any_entry("hardware", wanted, fleet)
    else:
        for name, section, fields in (
            ("cpu", ("spec", "cpu"), CPU_FIELDS),
            ("systemInformation", ("spec", "system"), SYSTEM_FIELDS),
        ):
            wanted = [
                _whole(entry, section, fields)
                if fleet.dialect == "first"
                else _partial(entry, section)
                for entry in entries(spec, name)
            ]
            yield _any_entry(name, wanted, fleet)
    if maps := entries(spec, "labelSelectors"):
        yield _any_label([pair for labels in maps for pair in labels.items()], fleet)


def _is_invalid(selector: Any) -> bool:
    return bool(selector) and bool(
        mismatches(LabelSelector, selector, at=None)
        or list(selector_problems(selector, at=None, path=()))
    )


def _frozen(server_class: Manifest, fleet: Fleet) -> _Test:
    """Selects what the last status lists, as allocation does under an invalid selector."""
    if (listed := reported_members(server_class)) is None:
        raise Unreadable("selector")
    return _Test(fleet.named(listed), lambda _: "the selector is invalid, so the old list stays")


def _either(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def _selector(selector: Any, fleet: Fleet) -> _Test:
    passed = fleet.everyone
    for key, value in (dig(selector, "matchLabels", dict) or {}).items():
        passed &= fleet.equal((*_LABELS, key), value)
    for test in dig(selector, "matchExpressions", list) or ():
        label = (*_LABELS, test["key"])
        if test["operator"] in ("In", "NotIn"):
            found = _either(fleet.equal(label, value) for value in test["values"])
        else:
            found = fleet.having(label)
        passed &= found if test["operator"] in ("In", "Exists") else ~found
    labels = fleet.column(_LABELS)
    return _Test(
        passed, lambda i: f"selector: needs {failed_requirement(selector, labels[i] or {})}"
    )


def _any_label(pairs: list[tuple[str, Any]], fleet: Fleet) -> _Test:
    wanted = " or ".join(f"{key}={value}" for key, value in pairs)
    why = f"labelSelectors: needs {wanted}" if pairs else "labelSelectors: no label is listed"
    return _Test(_either(fleet.equal((*_LABELS, k), v) for k, v in pairs), lambda _: why)


def _whole(entry: dict[str, Any], section: Steps, fields: Iterable[str]) -> list[Condition]:
    return [(section, _PRESENT), *(((*section, name), entry.get(name) or "") for name in fields)]


def _partial(entry: dict[str, Any], section: Steps) -> list[Condition]:
    return [(section, _PRESENT), *conditions(entry, section)]


def conditions(wanted: Any, at: Steps) -> Iterator[Condition]:
    """What an entry asks for. Blank values ask nothing, and lists are compared by position."""
    if isinstance(wanted, dict):
        for name, value in wanted.items():
            yield from conditions(value, (*at, name))
    elif isinstance(wanted, list):
        yield (*at, len(wanted) - 1) if wanted else at[:-1], _PRESENT
        for index, item in enumerate(wanted):
            yield from conditions(item, (*at, index))
    elif wanted:
        yield at, wanted


def _meeting(condition: Condition, fleet: Fleet) -> Mask:
    steps, value = condition
    if value is _PRESENT:
        return fleet.having(steps)
    return fleet.equal(steps, value) | (fleet.equal(steps, None) if value == "" else 0)


def _any_entry(name: str, wanted: list[list[Condition]], fleet: Fleet) -> _Test:
    met = [[(condition, _meeting(condition, fleet)) for condition in entry] for entry in wanted]
    passed = _either(reduce(and_, (mask for _, mask in entry)) for entry in met)

    def why(position: int) -> str:
        failed = (next(c for c, mask in entry if not mask >> position & 1) for entry in met)
        return "; ".join(
            f"{name}[{index}]: {_shortfall(condition, fleet.column(condition[0])[position])}"
            for index, condition in enumerate(failed)
        )

    return _Test(passed if wanted else fleet.everyone, why)


def _shortfall(condition: Condition, actual: Any) -> str:
    steps, value = condition
    field = path_text(steps[2:] or steps[1:])
    if value is _PRESENT:
        return f"the server has no {field}"
    has = "not recorded" if actual is None else json.dumps(actual, ensure_ascii=False)
    return f"{field} is {has}, and must be {json.dumps(value, ensure_ascii=False)}"
