"""Reads Pulumi's YAML files, in which `no` and `12:00` are text, and keeps each key's line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct

INVALID_PROJECT = error("invalid-project-file", "A Pulumi file cannot be used")

_TAG = "tag:yaml.org,2002:"
_UNQUOTED = {
    f"{_TAG}null": "~|null|Null|NULL|",
    f"{_TAG}bool": "true|True|TRUE|false|False|FALSE",
    f"{_TAG}merge": "<<",
    "!whole": "0|-?[1-9][0-9]{0,14}",
    f"{_TAG}str": r"[0-9]+(\.[0-9]+){2,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "!figure": r"(?i:[-+.0-9][-+._0-9a-fxo:tz ,]*|[-+]?\.(inf|nan))",
}
"""The first that matches is an unquoted scalar's tag. A figure may be a number, a date or text."""
_CERTAIN = {"!whole", *(_TAG + name for name in ("str", "bool", "seq", "map"))}


class _Loader(yaml.CSafeLoader):
    pass


def _read_figure(_: _Loader, node: Any) -> Any:
    from nodeplan.files.scalars import resolve  # Its package is slow to import.

    return resolve(node.value)


_Loader.yaml_implicit_resolvers = {
    None: [(tag, re.compile(rf"(?:{text})\Z")) for tag, text in _UNQUOTED.items()]
}
_Loader.add_constructor("!whole", lambda _, node: int(node.value))
_Loader.add_constructor("!figure", _read_figure)


class Entry(Struct, frozen=True):
    """One key of a file, or one item of a list."""

    path: tuple[str, ...]
    """The keys that lead to it. An item's is `-`."""
    line: int
    repeats: int | None
    """The line on which its map has had the same key before."""
    is_certain: bool
    """Every engine reads its key, and its value if that is a scalar, as we do."""
    text: str
    """Its value, if that is a scalar."""


class Document(Struct, frozen=True):
    file: Path
    data: dict[str, Any]
    entries: tuple[Entry, ...] = ()

    @classmethod
    def read(cls, file: Path) -> Document:
        try:
            loader = _Loader(file.read_bytes())
            root = loader.get_single_node()
            entries = tuple(_list_entries(root, (), set()))
            data = (root and loader.construct_document(root)) or {}
        except (yaml.YAMLError, ValueError) as problem:
            mark = getattr(problem, "problem_mark", None)
            # The parser's full message quotes the file, which may hold a kubeconfig.
            detail = f"It is not valid YAML: {getattr(problem, 'problem', None) or problem}."
            line = mark.line + 1 if mark else None
            invalid = INVALID_PROJECT(detail, "Correct it.", file=str(file), line=line)
            raise NodeplanError(invalid) from None
        if not isinstance(data, dict) or not isinstance(data.get("config") or {}, dict):
            line = next((each.line for each in entries if each.path == ("config",)), 1)
            detail, fix = "It and its `config` must each be a map.", "Write `key: value` lines."
            raise NodeplanError(INVALID_PROJECT(detail, fix, file=str(file), line=line))
        return cls(file, data, entries)


def read_document(file: Path) -> dict[str, Any]:
    return Document.read(file).data


def _list_entries(node: Any, path: tuple[str, ...], seen: set[int]) -> Iterator[Entry]:
    if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
        return
    seen.add(id(node))
    lines: dict[str, int] = {}
    for item in node.value:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        name, line = str(key.value) if key else "-", (key or value).start_mark.line + 1
        is_certain = value.tag in _CERTAIN and (not key or key.tag == f"{_TAG}str")
        # What an alias stands for is listed only where it was first written.
        is_certain &= id(value) not in seen
        text = value.value if isinstance(value, yaml.ScalarNode) else ""
        yield Entry((*path, name), line, lines.get(name) if key else None, is_certain, text)
        lines.setdefault(name, line)
        yield from _list_entries(value, (*path, name), seen)
