"""Finds the line of a user's program that made a call, and the line of each argument."""

from __future__ import annotations

import ast
import linecache
import os
import sys
from collections import UserDict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import FrameType

from nodeplan.declare.declaration import Source
from nodeplan.model.manifest import Steps

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def find_call_site() -> Source:
    """The nearest frame outside nodeplan, and the line of the program that led to it."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    file, line, here = frame.f_code.co_filename, frame.f_lineno, Path.cwd()
    outermost, above = frame, frame.f_back
    while above and not _runs_programs(above):
        is_import = above.f_code.co_filename.startswith("<frozen importlib")
        outermost, above = outermost if is_import else above, above.f_back
    place = outermost.f_code.co_filename, outermost.f_lineno
    # A comprehension has a frame of its own, and is no helper.
    is_inline = frame.f_code.co_name.endswith(("comp>", "genexpr>")) and outermost is frame.f_back
    caller = None if outermost is frame or is_inline else (shorten_path(place[0], here), place[1])
    return Source(shorten_path(file, here), line, _ArgumentLines(file, line), caller)


def _runs_programs(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("nodeplan", "nodeplan_cli", "pulumi", "runpy", "_pytest")


@cache
def shorten_path(file: str, directory: Path) -> str:
    """A file's path from the directory, if it lies in that, and else its whole path."""
    path = Path(directory, file).resolve()
    return str(path.relative_to(directory) if path.is_relative_to(directory) else path)


class _ArgumentLines(UserDict[Steps, int]):
    """The line of each argument of a call. The file is parsed only if a diagnostic asks."""

    def __init__(self, file: str, line: int) -> None:
        self._file, self._line = file, line

    @cached_property
    def data(self) -> dict[Steps, int]:  # type: ignore[override]
        call = _index_calls("".join(linecache.getlines(self._file))).get(self._line)
        return dict(_locate_parts(call, ())) if call else {}


@cache
def _index_calls(text: str) -> dict[int, ast.Call]:
    """The outermost call with keywords that starts on each line."""
    try:
        nodes = reversed(list(ast.walk(ast.parse(text))))
    except SyntaxError:
        return {}
    return {node.lineno: node for node in nodes if isinstance(node, ast.Call) and node.keywords}


def _locate_parts(node: ast.expr, at: Steps) -> Iterator[tuple[Steps, int]]:
    parts: list[tuple[str | int, ast.expr]] = []
    if isinstance(node, ast.Call):
        parts = [(keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg]
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        parts = [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
    elif isinstance(node, ast.List | ast.Tuple):
        parts = list(enumerate(node.elts))
    for step, value in parts:
        yield (*at, step), value.lineno
        yield from _locate_parts(value, (*at, step))
