"""Kubernetes label syntax and label selectors."""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Required, TypedDict

from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Manifest, Steps, Unreadable, compact, dig, format_path, is_known
from nodeplan.model.schema import Input

INVALID_LABEL = error("invalid-label", "Key or value is not valid in Kubernetes")
INVALID_SELECTOR = error("invalid-selector", "Selector is not valid")

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){DNS_LABEL}(?:\.{DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_SYNTAX = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}


class Requirement(NamedTuple):
    """One test of a label, which prints as kubectl writes it."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def passes(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        numbers = [int(text) for text in (value or "", *self.values) if _INTEGER.fullmatch(text)]
        if len(numbers) != 2 or len(self.values) != 1:
            return False
        return bool(_COMPARISONS.get(self.operator, operator.lt)(*numbers))

    def __str__(self) -> str:
        listed, single = ",".join(self.values), len(self.values) == 1
        return {
            "In": f"{self.key}={listed}" if single else f"{self.key} in ({listed})",
            "NotIn": f"{self.key}!={listed}" if single else f"{self.key} notin ({listed})",
            "Exists": self.key,
            "DoesNotExist": f"!{self.key}",
            "Gt": f"{self.key}>{listed}",
            "Gte": f"{self.key}>={listed}",
            "Lte": f"{self.key}<={listed}",
        }.get(self.operator, f"{self.key}<{listed}")


class LabelRequirement(TypedDict, total=False):
    """One test of a label."""

    key: Required[Input[str]]
    """The label's key."""
    operator: Required[Input[Literal["In", "NotIn", "Exists", "DoesNotExist"]]]
    """The test; NotIn also passes when the label is missing."""
    values: Input[Sequence[Input[str]]]
    """Needed by In and NotIn, and forbidden with the other two."""


class LabelSelector(TypedDict, total=False):
    """Tests of labels, all of which must pass."""

    match_labels: Input[Mapping[str, Input[str]]]
    """Labels that must be present with these values."""
    match_expressions: Input[Sequence[LabelRequirement]]
    """Further tests."""


def is_label_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return _VALUE.fullmatch(text) is not None


def validate_labels(labels: Mapping[Any, Any], *, at: object, path: Steps) -> Iterator[Diagnostic]:
    for key, value in labels.items():
        yield from _check_pair(key, [value], at, (*path, key))


def check_metadata(manifest: Manifest, path: Steps) -> Iterator[Diagnostic]:
    """Checks the labels, and the annotations' keys, of the metadata at `path`."""
    labels = manifest.get((*path, "labels"), dict) or {}
    yield from validate_labels(labels, at=manifest, path=(*path, "labels"))
    names = dict.fromkeys(manifest.get((*path, "annotations"), dict) or {})
    yield from validate_labels(names, at=manifest, path=(*path, "annotations"))


def _check_pair(key: Any, values: Sequence[Any], at: object, path: Steps) -> Iterator[Diagnostic]:
    if isinstance(key, str) and not is_label_key(key):
        fix = f"Use an optional DNS name and '/', then {_SYNTAX}."
        yield INVALID_LABEL(f"{key!r} is not a valid key.", fix, at=at, field=format_path(path))
    for value in values:
        if isinstance(value, str) and not is_label_value(value):
            detail = f"{value!r} is not a valid label value."
            yield INVALID_LABEL(detail, f"Use {_SYNTAX}.", at=at, field=format_path(path))


def validate_selector(selector: Any, *, at: object, path: Steps) -> Iterator[Diagnostic]:
    """Checks a selector (wire spelling) for what the API server accepts and no controller can."""
    pairs = dig(selector, "matchLabels", dict) or {}
    yield from validate_labels(pairs, at=at, path=(*path, "matchLabels"))
    for index, test in enumerate(dig(selector, "matchExpressions", list) or ()):
        here = (*path, "matchExpressions", index)
        verb, values = dig(test, "operator", str), dig(test, "values", list) or []
        yield from _check_pair(dig(test, "key"), values, at, here)
        if verb in ("In", "NotIn") and not values:
            detail, fix = f"{verb} needs values.", "List at least one."
        elif verb in ("Exists", "DoesNotExist") and values:
            detail, fix = f"{verb} takes no values.", "Remove them, or use In or NotIn."
        else:
            continue
        yield INVALID_SELECTOR(detail, fix, at=at, field=format_path((*here, "values")))


def parse_selector(selector: Any) -> list[Requirement]:
    """The tests of a selector (wire spelling). A label with no value is dropped on its way in."""
    if not is_known(selector):
        raise Unreadable("selector")
    pairs = compact(dig(selector, "matchLabels", dict) or {})
    tests = [Requirement(key, "In", (str(value),)) for key, value in pairs.items()]
    for test in dig(selector, "matchExpressions", list) or ():
        key, values = dig(test, "key", str) or "", dig(test, "values", list) or ()
        if (verb := dig(test, "operator")) in ("In", "NotIn", "Exists", "DoesNotExist"):
            tests.append(Requirement(key, verb, tuple(map(str, values))))
    return tests


def find_failed_requirement(selector: Any, labels: Mapping[str, str]) -> str | None:
    """The first test of a selector (wire spelling) that the labels fail, as kubectl writes it."""
    tests = parse_selector(selector)
    return next((str(test) for test in tests if not test.passes(labels.get(test.key))), None)
