"""A plan as JSON, and back. The classes of model/plan.py are the format."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.plan import FORMAT_VERSION, Cause, ObjectChange, Plan
from nodeplan.model.values import Struct, asdict, replace

NOT_A_PLAN = error("not-a-plan", "Not a plan")
NEWER_FORMAT = error("plan-format-too-new", "The plan is from a newer nodeplan")

# Without these lists, any object with a stack's name would read as "no changes".
REQUIRED = ("stack", "changes", "pools", "diagnostics")
_WORDS_BEFORE_CAUSES = {
    "deleted outside nodeplan": "deleted-outside",
    "missing from the state": "missing-from-state",
    "no longer (?:this stack's|ours)": "disowned",
    "retained on delete": "retained",
    "its pool is gone": "pool-gone",
    "a new one is created, then this one is deleted": "created-first",
    r"replaces (\S+)": "replaces",
    r"replaced by (\S+)": "replaced",
    r"replaced by (\S+); drained first": "drained",
}


class _Versioned(Struct):
    format_version: str


def to_json(plan: Plan) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **to_json_value(plan)}


def to_json_value(value: Any) -> Any:
    """The value in JSON's types. Whole numbers lose their `.0`; what JSON lacks becomes text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): to_json_value(item) for name, item in value.items()}
    return to_json_value(asdict(value)) if isinstance(value, Struct) else str(value)


def from_json(document: object) -> Plan:
    """Reads a plan of this major version, and ignores unknown keys. Raises NodeplanError."""
    try:
        version = msgspec.convert(document, _Versioned).format_version
        if not (found := re.fullmatch(r"(\d{1,9})\.(\d{1,9})", version)):
            raise ValueError(f"format_version should be a version such as {FORMAT_VERSION}")
        if int(found[1]) > int(FORMAT_VERSION.partition(".")[0]):
            detail = f"Its format is {version}, and this nodeplan reads {FORMAT_VERSION}."
            fix = "Upgrade nodeplan, or plan again with this one."
            raise NodeplanError(NEWER_FORMAT(detail, fix))
        assert isinstance(document, dict)
        if missing := [name for name in REQUIRED if name not in document]:
            raise ValueError(f"Object missing required field `{missing[0]}`")
        json.dumps(document, allow_nan=False)  # Python's parser lets NaN in.
        plan = msgspec.convert(document, Plan)
    except (msgspec.ValidationError, ValueError) as failure:
        fix = "Give the output of `nodeplan plan --format json`."
        raise NodeplanError(NOT_A_PLAN(f"{failure}.", fix)) from None
    if version in ("1.0", "1.1"):
        return replace(plan, changes=tuple(map(_add_cause, plan.changes)))
    return plan


def _add_cause(change: ObjectChange) -> ObjectChange:
    """Migrates a change of a format that stored its cause only in words."""
    for words, code in _WORDS_BEFORE_CAUSES.items():
        if found := re.fullmatch(words, change.reason):
            return replace(change, cause=Cause(code, *found.groups()))
    return change
