"""Selectors of nodes and of pods, in a form that can be hashed and shown."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

NODE_NAME = "metadata.name"
"""The one field that a node selector can test. Here it is a label like any other."""

_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}


class Requirement(NamedTuple):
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


Selector = tuple[Requirement, ...]
"""All must pass."""
Choice = tuple[Selector, ...]
"""One must pass."""


class Peers(NamedTuple):
    """The pods that an affinity, a spread constraint or a budget is about."""

    selector: Selector | None
    """None selects no pod, and an empty one every pod."""
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


def equalities(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (str(value),)) for key, value in (labels or {}).items())


def _requirements(tests: Iterable[Mapping[str, Any]] | None) -> Selector:
    return tuple(
        Requirement(test["key"], test["operator"], tuple(map(str, test.get("values") or ())))
        for test in tests or ()
    )


def label_selector(wire: Mapping[str, Any] | None) -> Selector | None:
    if wire is None:
        return None
    return equalities(wire.get("matchLabels")) + _requirements(wire.get("matchExpressions"))


def node_choice(wire: Mapping[str, Any]) -> Choice:
    """Reads a node selector. An empty term matches no node, so it is left out."""
    terms = (
        _requirements(term.get("matchExpressions")) + _requirements(term.get("matchFields"))
        for term in wire.get("nodeSelectorTerms") or ()
    )
    return tuple(filter(None, terms))


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(test.passes(labels.get(test.key)) for test in selector)


def spelled(choice: Choice) -> str:
    return " or ".join(",".join(map(str, selector)) for selector in choice) or "no node"
