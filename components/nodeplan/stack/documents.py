"""Reads Pulumi's YAML files as Pulumi does: in YAML 1.2, where `no` and `12:00` are text."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from nodeplan.model.diagnostics import NodeplanError, error

INVALID_PROJECT = error("invalid-project-file", "A Pulumi file cannot be used")


class _Loader(yaml.SafeLoader):
    pass


_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:[0-9]+|0x[0-9a-fA-F]+)",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]+\.[0-9]*)(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_Loader.yaml_implicit_resolvers = {
    None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{text})$")) for tag, text in _TYPES.items()]
}


def read_document(file: Path) -> dict[str, Any]:
    try:
        document = yaml.load(file.read_bytes(), _Loader) or {}
    except (yaml.YAMLError, ValueError) as problem:
        mark = getattr(problem, "problem_mark", None)
        # The parser's full message quotes the file, which may hold a kubeconfig.
        detail = f"It is not valid YAML: {getattr(problem, 'problem', None) or problem}."
        line = mark.line + 1 if mark else None
        raise NodeplanError(
            INVALID_PROJECT(detail, "Correct it.", file=str(file), line=line)
        ) from None
    if not isinstance(document, dict) or not isinstance(document.get("config") or {}, dict):
        detail = "It and its `config` must each be a map."
        raise NodeplanError(INVALID_PROJECT(detail, "Write `key: value` lines.", file=str(file)))
    return document
