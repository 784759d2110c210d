"""Docstrings and tables as Markdown, for the generated pages."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

from nodeplan.model.values import Struct


def prose(text: str) -> str:
    """Text in which only code spans are markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = (re.sub(r"([<*\[\\])", r"\\\1", part) for part in parts[::2])
    return "".join(parts)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    cells = (" | ".join(cell.replace("|", "\\|") for cell in line) for line in lines)
    return "\n".join(f"| {line} |" for line in cells) if len(lines) > 2 else ""


def summary(documented: Any) -> str:
    return prose(inspect.cleandoc(documented.__doc__ or "").partition("\n\n")[0])


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(import_module(module)))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def field_docs(model: Any) -> dict[str, str]:
    """The docstring under each field. Python keeps neither these nor a TypedDict's bases."""
    node = _classes(model.__module__)[model.__name__]
    docs: dict[str, str] = {}
    for base in node.bases:
        first, *rest = ast.unparse(base).split(".")
        parent = getattr(import_module(model.__module__), first)
        for name in rest:
            parent = getattr(parent, name)
        if isinstance(parent, type) and parent is not Struct:
            docs |= field_docs(parent)
    for statement, following in pairwise(node.body):
        match statement, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docs[name] = text
    return docs
