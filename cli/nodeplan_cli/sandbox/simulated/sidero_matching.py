"""Which Servers the simulated Sidero controllers count into a class."""

from __future__ import annotations

from typing import Any

from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.objects import dig, drop_zeros, read_labels
from nodeplan_cli.sandbox.simulated.work import Stuck


def matches(spec: Object, server: Object) -> bool:
    """Whether a class selects a server, by the rules of metal.sidero.dev/v1alpha2."""
    if not dig(server, "spec.accepted") or dig(server, "spec.cordoned"):
        return False
    labels, hardware = read_labels(server), dig(server, "spec.hardware")
    entries = dig(spec, "qualifiers.hardware", [])
    return (
        _is_selected(spec.get("selector") or {}, labels)
        and (not entries or (hardware is not None and any(_fits(e, hardware) for e in entries)))
        and _has_any_label(spec, labels)
    )


def matches_arges(spec: Object, server: Object) -> bool:
    """Whether a class of metal.arges.dev/v1alpha1 selects a server. Entries are compared whole."""
    for wanted, actual in (("cpu", "cpu"), ("systemInformation", "system")):
        entries, section = dig(spec, f"qualifiers.{wanted}", []), dig(server, f"spec.{actual}")
        if entries and (section is None or drop_zeros(section) not in map(drop_zeros, entries)):
            return False
    return _has_any_label(spec, read_labels(server))


def _has_any_label(spec: Object, labels: dict[str, str]) -> bool:
    maps = dig(spec, "qualifiers.labelSelectors", [])
    return not maps or any(pair in labels.items() for each in maps for pair in each.items())


def _is_selected(selector: Object, labels: dict[str, str]) -> bool:
    results = [labels.get(key) == value for key, value in dig(selector, "matchLabels", {}).items()]
    for expression in dig(selector, "matchExpressions", []):
        key, operator, values = expression["key"], expression["operator"], expression.get("values")
        if operator in ("In", "NotIn") and values:
            results.append((labels.get(key) in values) == (operator == "In"))
        elif operator in ("Exists", "DoesNotExist") and not values:
            results.append((key in labels) == (operator == "Exists"))
        else:
            raise Stuck(f"the selector's {operator} on {key} is invalid")
    return all(results)


def _is_set(wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return any(map(_is_set, wanted.values()))
    return isinstance(wanted, list) or bool(wanted)


def _fits(wanted: Any, actual: Any) -> bool:
    if not _is_set(wanted):
        return True
    if isinstance(wanted, dict):
        return actual is not None and all(_fits(v, actual.get(k)) for k, v in wanted.items())
    if isinstance(wanted, list):
        return len(actual or ()) >= len(wanted) and all(map(_fits, wanted, actual or ()))
    return bool(wanted == actual)
