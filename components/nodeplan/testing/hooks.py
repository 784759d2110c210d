"""Calls a kind's own hooks, and compares what they return with the protocol's type hints."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from nodeplan.kinds.facts import Fact
from nodeplan.kinds.nodes import HasNodes, MakesRoom
from nodeplan.kinds.pools import Holder, Pool, Selecting
from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.model.manifest import UNKNOWN, note_unreadable

_PROTOCOL = (Pool, Selecting, Holder, MakesRoom, HasNodes, *Kind.__mro__[:-1])


def check_hooks(kind: Kind, arguments: Mapping[str, Any]) -> list[str]:
    """Says what is of the wrong type. `arguments` has a value for each name of a parameter."""
    faults: list[str] = []
    for base in (each for each in _PROTOCOL if isinstance(kind, each)):
        for name, hook in inspect.getmembers(base, inspect.isfunction):
            own = getattr(type(kind), name)
            is_inherited = any(own is vars(each).get(name) for each in _PROTOCOL)
            if name.startswith("_") or name not in vars(base) or is_inherited:
                continue
            _, *parameters = inspect.signature(hook).parameters.values()
            values = {**arguments, "live": arguments["unit"]} if name == "carry_over" else arguments
            given = [values[p.name] for p in parameters if p.kind is not p.KEYWORD_ONLY]
            named = {p.name: values[p.name] for p in parameters if p.kind is p.KEYWORD_ONLY}
            try:
                with note_unreadable():
                    result = own(kind, *given, **named)
                    faults += _compare(result, get_type_hints(hook)["return"], f"{name}()")
            except Exception as failure:  # It may come of another hook's result, so go on.
                faults.append(f"{name}() raises {failure!r}")
    return faults


def _compare(value: Any, hint: Any, path: str) -> Iterator[str]:
    """Finds the parts of a value that are not of their types."""
    if hint is Any or value is UNKNOWN:
        return
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if (fitting := next((each for each in options if _is_of(value, each)), None)) is None:
        yield f"{path} is {value!r}, and must be {' or '.join(map(_name_type, options))}"
        return
    for step, part, expected in _list_parts(value, fitting):
        yield from _compare(part, expected, path + step)


def _is_of(value: Any, hint: Any) -> bool:
    """Whether a value is of a type, whatever it holds."""
    outer = get_origin(hint) or hint
    if outer is Literal:
        return value in get_args(hint)
    if is_typeddict(hint):
        return isinstance(value, dict) and value.keys() <= hint.__annotations__.keys()
    if isinstance(value, str) and issubclass(outer, Iterable):
        return outer is str  # Text would pass for a sequence of texts.
    return isinstance(value, int | float if outer is float else outer)


def _list_parts(value: Any, hint: Any) -> Iterator[tuple[str, Any, Any]]:
    """Gives each item or field of a value, with the step to it and its type."""
    outer, inner = get_origin(hint), get_args(hint)
    if is_typeddict(hint):  # A size or a range.
        yield from ((f"[{key!r}]", each, float | None) for key, each in value.items())
    elif outer is Mapping:
        yield from ((f"[{key!r}]", each, inner[1]) for key, each in value.items())
    elif outer is tuple and inner[-1] is not ...:
        yield from ((f"[{n}]", *pair) for n, pair in enumerate(zip(value, inner, strict=False)))
    elif outer not in (None, Literal, Callable):
        yield from ((f"[{n}]", each, inner[0]) for n, each in enumerate(value))
    elif outer is None and hint.__module__.startswith("nodeplan.") and hint is not Unit:
        for name, each in get_type_hints(hint, localns={"Unit": Unit}).items():
            expected = get_args(each)[0] if get_origin(each) is Fact else each
            yield f".{name}", getattr(value, name), expected


def _name_type(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return " or ".join(map(repr, get_args(hint)))
    return "None" if hint is NoneType else str(hint.__name__)
