"""Checks a value against a model, and says how to mend each mismatch."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from nodeplan.model.diagnostics import Code, Diagnostic, error
from nodeplan.model.manifest import UNKNOWN, Key, Steps, format_path
from nodeplan.model.schema import Shape, read_shape
from nodeplan.model.values import Struct
from nodeplan.model.words import suggest_nearest

UNKNOWN_FIELD = error("unknown-field", "Unknown field")
MISSING_FIELD = error("missing-field", "Required field is missing")
WRONG_TYPE = error("wrong-type", "Value has the wrong type")
INVALID_VALUE = error("invalid-value", "Value is not allowed")
UNSUBSTITUTED = error("unsubstituted-variable", "A variable was not substituted")

LARGEST_EXACT_INTEGER = 2**53
VARIABLE = re.compile(
    r"\$?\$\{(?P<name>[A-Za-z_]\w*)(?:(?::[-=\d]|[-=/^,#%])[^}$]*+[^}]{0,200})?\}"
)
_SORTS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a map",
    Key: "a component",
}


def find_variable(value: object) -> str | None:
    """A `${NAME}` that envsubst or clusterctl should have replaced."""
    found = VARIABLE.search(value) if isinstance(value, str) else None
    return found[0] if found else None


def report_unsubstituted(variable: str, at: object, field: str) -> Diagnostic:
    """Reports a variable with no value. Its default is left out, since that may be a secret."""
    name = re.findall(r"\w+", variable)[0]
    return UNSUBSTITUTED(
        f"The variable {name} has no value, so ${{{name}}} would be written as it is.",
        f"Give it one with from_yaml's `variables` or --var {name}=VALUE, or run envsubst first. "
        f"Once any is given, $${{{name}}} stays as text.",
        at=at,
        field=field,
    )


def find_mismatches(
    model: Any,
    value: Any,
    *,
    at: object,
    path: Steps = (),
    wire: bool = True,
    version: str | None = None,
) -> list[Diagnostic]:
    """Every way in which `value`, found at `path` of the object `at`, departs from the model."""
    return list(_Checker(at, wire, version).check(read_shape(model), value, path))


def _quote(value: object) -> str:
    if isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False)
    return _SORTS.get(type(value), "empty" if value is None else f"a {type(value).__name__}")


class _Checker(Struct, frozen=True):
    """Walks a value beside its model, in wire or in Python spelling."""

    at: object
    wire: bool
    version: str | None

    def report(self, code: Code, path: Steps, detail: str, fix: str) -> Diagnostic:
        return code(detail, fix, at=self.at, field=format_path(path))

    def check(self, shape: Shape, value: Any, path: Steps) -> Iterator[Diagnostic]:
        if value is UNKNOWN:
            return
        shape = shape.narrow(value)
        is_free = shape.type is object and not shape.options
        takes_any_text = is_free or (shape.type is str and not (shape.choices or shape.pattern))
        if not takes_any_text and (variable := find_variable(value)):
            yield report_unsubstituted(variable, self.at, format_path(path))
        elif not shape.accepts(value):
            yield self.report_wrong_type(shape, value, path)
        elif isinstance(value, dict) and (odd := [k for k in value if not isinstance(k, str)]):
            yield self.report(WRONG_TYPE, path, f"The key {odd[0]!r} is not text.", "Quote it.")
        elif shape.model:
            yield from self.check_fields(shape, value, path)
        elif isinstance(value, (list, dict)):
            for step, item in enumerate(value) if isinstance(value, list) else value.items():
                if item is not None or isinstance(value, list):
                    yield from self.check(shape.item or shape, item, (*path, step))
        elif shape.type is not Key:
            yield from self.check_limits(shape, value, path)

    def report_wrong_type(self, shape: Shape, value: Any, path: Steps) -> Diagnostic:
        options = shape.options or (shape,)
        wanted = " or ".join(dict.fromkeys(_SORTS[option.type] for option in options))
        fix = f"Write {wanted}."
        if any(option.type is str for option in options) and isinstance(value, int | float):
            fix = "Put the value in quotes."
            if isinstance(value, bool) and self.wire:
                fix = "Put the value in quotes: YAML reads bare on, off, yes, no, y, n as booleans."
        elif isinstance(value, str) and shape.type in (int, float, bool):
            fix = f"Write {wanted}, without quotes."
        return self.report(WRONG_TYPE, path, f"It must be {wanted}, not {_quote(value)}.", fix)

    def check_fields(
        self, shape: Shape, value: dict[str, Any], path: Steps
    ) -> Iterator[Diagnostic]:
        known = shape.index_fields(wire=self.wire, version=self.version)
        for name, item in value.items():
            if name in known:
                if item is not None:
                    yield from self.check(known[name].shape, item, (*path, name))
                continue
            detail = f"There is no field {name} here."
            if elsewhere := shape.index_fields(wire=self.wire).get(name):
                detail = f"{self.version} has no field {name}."
                fix = f"Use {' or '.join(elsewhere.versions)}, or remove the field."
            elif self.wire:
                fix = "Remove it or, if it is new, list it in the annotation nodeplan/extra-fields."
                fix = suggest_nearest(name, known, fix)
            else:
                fix = "Remove it or, if it is newer than nodeplan, pass it in `extra`."
                fix = suggest_nearest(name, known, fix)
            yield self.report(UNKNOWN_FIELD, (*path, name), detail, fix)
        for name, field in known.items():
            if field.required and value.get(name) is None:
                yield self.report(MISSING_FIELD, (*path, name), f"{name} is required.", "Set it.")

    def check_limits(self, shape: Shape, value: Any, path: Steps) -> Iterator[Diagnostic]:
        low, high = (shape.range.low, shape.range.high) if shape.range else (None, None)
        if shape.choices and value not in shape.choices:
            rule = f"one of {', '.join(map(str, shape.choices))}"
            fix = suggest_nearest(str(value), map(str, shape.choices), "Choose one of those.")
        elif shape.pattern and not re.fullmatch(shape.pattern.regex, value, re.ASCII):
            rule, fix = shape.pattern.meaning, "Correct the value."
        elif low is not None and value < low:
            rule, fix = f"at least {low}", "Raise it."
        elif high is not None and value > high:
            rule, fix = f"at most {high}", "Lower it."
        else:
            yield from self.check_storable(value, path)
            return
        yield self.report(INVALID_VALUE, path, f"It must be {rule}, not {_quote(value)}.", fix)

    def check_storable(self, value: Any, path: Steps) -> Iterator[Diagnostic]:
        if isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER:
            detail = "Pulumi would round this number, as it does every integer above 2^53."
            yield self.report(INVALID_VALUE, path, detail, "Write it as text, if that is valid.")
        elif isinstance(value, float) and not math.isfinite(value):
            yield self.report(INVALID_VALUE, path, f"JSON has no {value}.", "Write a number.")
        elif value is not None and not isinstance(value, (str, int, float)):
            detail = f"A manifest cannot hold {_quote(value)}."
            yield self.report(WRONG_TYPE, path, detail, "Write text, a number, a list or a map.")
