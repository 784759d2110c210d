"""Selectors of nodes and of pods, in a form that can be hashed and shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nodeplan.model.labels import Requirement

NODE_NAME = "metadata.name"
"""The one field that a node selector can test. Here it is a label like any other."""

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


def require_labels(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (str(value),)) for key, value in (labels or {}).items())


def _read_requirements(tests: Iterable[Mapping[str, Any]] | None) -> Selector:
    return tuple(
        Requirement(test["key"], test["operator"], tuple(map(str, test.get("values") or ())))
        for test in tests or ()
    )


def read_label_selector(wire: Mapping[str, Any] | None) -> Selector | None:
    if wire is None:
        return None
    return require_labels(wire.get("matchLabels")) + _read_requirements(
        wire.get("matchExpressions")
    )


def read_node_choice(wire: Mapping[str, Any]) -> Choice:
    """Reads a node selector. An empty term matches no node, so it is left out."""
    terms = (
        _read_requirements(term.get("matchExpressions"))
        + _read_requirements(term.get("matchFields"))
        for term in wire.get("nodeSelectorTerms") or ()
    )
    return tuple(filter(None, terms))


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(test.passes(labels.get(test.key)) for test in selector)


def spell_choice(choice: Choice) -> str:
    return " or ".join(",".join(map(str, selector)) for selector in choice) or "no node"
