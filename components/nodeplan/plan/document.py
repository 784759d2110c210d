"""A plan as JSON, and back. plan.schema.json, beside this file, describes the document."""

from __future__ import annotations

import math
import re
import types
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from nodeplan.model.args import Autoscale
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.plan import FORMAT_VERSION, Plan

NOT_A_PLAN = error("not-a-plan", "Not a plan")
NEWER_FORMAT = error("plan-format-too-new", "The plan is from a newer nodeplan")

# Without these lists, any object with a stack's name would read as "no changes".
_REQUIRED = ("stack", "changes", "pools", "diagnostics")
_SCALARS: Mapping[type, str] = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


def to_json(plan: Plan) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **json_value(plan)}


def diagnostic_json(diagnostic: Diagnostic) -> dict[str, Any]:
    return dict(json_value(diagnostic))


def json_value(value: Any) -> Any:
    """The value in JSON's types. Whole numbers lose their `.0`; what JSON lacks becomes text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): json_value(item) for name, item in value.items()}
    if is_dataclass(value):
        return {field.name: json_value(getattr(value, field.name)) for field in fields(value)}
    return str(value)


def from_json(document: object) -> Plan:
    """Raises NodeplanError for what is not a plan of this major version. Ignores unknown keys."""
    if not isinstance(document, dict):
        raise _refusal("The document", "an object")
    version = re.fullmatch(r"(\d{1,9})\.\d+", _read(str, document, "format_version"))
    if version is None:
        raise _refusal("format_version", f"a version such as {FORMAT_VERSION}")
    if int(version[1]) > int(FORMAT_VERSION.partition(".")[0]):
        detail = f"Its format is {version[0]}, and this nodeplan reads {FORMAT_VERSION}."
        raise NodeplanError(NEWER_FORMAT(detail, "Upgrade nodeplan, or plan again with this one."))
    for name in _REQUIRED:
        if name not in document:
            raise _refusal(name, "present")
    plan: Plan = _decode(Plan, document, "")
    return plan


def _refusal(where: str, expected: str) -> NodeplanError:
    fix = "Give the output of `nodeplan plan --format json`."
    return NodeplanError(NOT_A_PLAN(f"{where} should be {expected}.", fix))


def _read(hint: Any, holder: Mapping[str, Any], name: str, at: str = "") -> Any:
    return _decode(hint, holder.get(name), f"{at}.{name}" if at else name)


@cache
def _hints(shape: type) -> Mapping[str, Any]:
    return {"min": int | None, "max": int | None} if shape is Autoscale else get_type_hints(shape)


def _decode(hint: Any, value: Any, at: str) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if hint is Any:
        return value
    if origin in (Union, types.UnionType):  # The model's only unions are `X | None`.
        return None if value is None else _decode(args[0], value, at)
    if origin is Literal:
        if value not in args:
            raise _refusal(at, f"one of {', '.join(args)}")
        return value
    if origin is tuple:
        if not isinstance(value, list):
            raise _refusal(at, "a list")
        return tuple(_decode(args[0], item, f"{at}[{n}]") for n, item in enumerate(value))
    if hint in _SCALARS:
        is_number = hint is float and type(value) is int
        if not is_number and (
            type(value) is not hint or (hint is float and not math.isfinite(value))
        ):
            raise _refusal(at, _SCALARS[hint])
        return value
    if not isinstance(value, dict):
        raise _refusal(at, "an object")
    hints = _hints(hint)
    declared = fields(hint) if is_dataclass(hint) else ()
    defaulted = {f.name for f in declared if (f.default, f.default_factory) != (MISSING, MISSING)}
    wanted = (name for name in hints if name in value or name not in defaulted)
    return hint(**{name: _read(hints[name], value, name, at) for name in wanted})
