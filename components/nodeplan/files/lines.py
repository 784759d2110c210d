"""Where each field of a document was written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.model.manifest import Steps

Layout = tuple[int, Any]
"""A value's line, then a map or list of its parts' layouts, or the text of an unquoted scalar."""


class Lines(Mapping[Steps, int]):
    """The line of each path, found when asked: a table would be far larger than the file."""

    def __init__(self, layout: Layout) -> None:
        self.line, self._parts = layout

    def descend(self, *steps: str | int) -> Lines:
        line, parts = self.line, self._parts
        for step in steps:
            if step not in _list_steps(parts):
                raise KeyError(steps)
            line, parts = parts[step]
        return Lines((line, parts))

    def __getitem__(self, steps: Steps) -> int:
        return self.descend(*steps).line

    def __iter__(self) -> Iterator[Steps]:
        yield ()
        for step in _list_steps(self._parts):
            yield from ((step, *rest) for rest in self.descend(step))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _list_steps(parts: Any) -> Any:
    return parts if isinstance(parts, dict) else range(len(parts) if isinstance(parts, list) else 0)
