"""The plan's JSON Schema and its reference page, both from the classes of model/plan.py."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_type_hints

import msgspec

from nodeplan.model.plan import CAUSES, FORMAT_VERSION, Action, Impact, Plan
from nodeplan.model.values import Struct
from nodeplan.plan.document import REQUIRED
from scripts.writing import field_docs, prose, summary, table

_INTRODUCTION = f"""\
`nodeplan plan --format json` prints one [document](#plan) on standard output, also when the plan
fails. Its `format_version` is `"{FORMAT_VERSION}"`. Its JSON Schema,
[`plan.schema.json`](../../components/nodeplan/plan/plan.schema.json), is installed with the package
as `nodeplan/plan/plan.schema.json`.

```sh
nodeplan plan --format json > plan.json
jq -r '.pools[] | select(.needs_consent) | "\\(.name): \\(.headline)"' plan.json
jq -e '.capacity | .unknown_pools == 0 and .lowest.nodes >= 0.8 * .before.nodes' plan.json
```

- **Look at the exit status or `diagnostics` first.** A failed plan may have no `changes`.
- Every key is always present. In a capacity, `null` means unknown, never zero, and `monthly_cost`
  is for 730 hours at the prices of the stack's [list](../how-to/costs.md).
- A minor version only adds keys, so ignore those that you do not know.
- The document holds no secret. It is for reading: `apply` takes the file of `plan --out`.

For several stacks, the output has `format_version` and `stacks`, a list of these documents.
`drift --format json` prints the same document, whose `changes` would put back what was last
applied. `validate --format json` has only `format_version` and `diagnostics`."""

_ACTIONS: Mapping[Action, str] = {
    "create": "Created",
    "update": "Edited in place",
    "replace": "Deleted, then created under the same name, unless its cause is `created-first`",
    "delete": "Deleted",
    "adopt": "Taken into this stack",
    "forget": "Kept, and no longer this stack's",
}
_IMPACTS: Mapping[Impact, str] = {
    "none": "No machine is affected",
    "grow": "Machines are added",
    "new-only": "Only machines made later get the change",
    "shrink": "Machines are removed",
    "roll": "Machines are replaced within the pool",
    "rotate": "A new pool is created, and the old one goes once that is ready",
    "recreate": "The machines are destroyed before new ones are made",
    "destroy": "The machines are destroyed",
}


def _models(hint: Any, found: dict[str, Any]) -> dict[str, Any]:
    """Every class that the hint leads to, by name."""
    inner = get_args(hint)
    if isinstance(hint, type) and issubclass(hint, Struct) and hint.__name__ not in found:
        found[hint.__name__] = hint
        inner = tuple(get_type_hints(hint).values())
    for each in inner:
        _models(each, found)
    return found


def _in_json_terms(docstring: str) -> str:
    return re.sub(r"\bNone\b", "`null`", " ".join(docstring.split()))


def schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(Plan)["$defs"]
    for name, model in _models(Plan, {}).items():
        definition, docs = definitions[name], field_docs(model)
        if "description" in definition:
            definition["description"] = _in_json_terms(definition["description"])
        for key, value in definition["properties"].items():
            value.pop("default", None)  # Every key is printed.
            value |= {"description": _in_json_terms(docs[key])} if key in docs else {}
    plan = definitions.pop("Plan")
    version = {"description": "MAJOR.MINOR.", "type": "string", "pattern": r"^1\.[0-9]+$"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "nodeplan plan",
        "description": "A minor version only adds keys, so every object permits more.",
        "type": "object",
        "required": ["format_version", *REQUIRED],
        "properties": {"format_version": version, **plan["properties"]},
        "$defs": definitions,
    }


def _type(node: Mapping[str, Any]) -> str:
    if name := node.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if "anyOf" in node:
        return " or ".join(sorted(map(_type, node["anyOf"]), key=lambda each: each == "null"))
    if "enum" in node:
        return ", ".join(f"`{choice}`" for choice in node["enum"])
    return f"list of {_type(node['items'])}" if "items" in node else node.get("type", "any")


def page() -> Iterator[str]:
    yield "# Plan JSON"
    yield _INTRODUCTION
    whole = schema()
    for name, model in _models(Plan, {}).items():
        yield f"## {name}"
        yield _in_json_terms(summary(model)) if model.__doc__ else ""
        keys = whole["$defs"].get(name, whole)["properties"].items()
        rows = ((f"`{key}`", _type(node), prose(node.get("description", ""))) for key, node in keys)
        yield table(("Key", "Type", "Meaning"), rows)
    yield "## Actions, impacts and causes"
    yield table(("`action`", "The object is"), ((f"`{a}`", _ACTIONS[a]) for a in get_args(Action)))
    impacts = ((f"`{impact}`", _IMPACTS[impact]) for impact in get_args(Impact))
    yield table(("`impact`, mildest first", "Meaning"), impacts)
    causes = ((f"`{code}`", words.replace("{other}", "`other`")) for code, words in CAUSES.items())
    yield table(("A cause's `code`", "In words"), causes)
