"""The lines under an entry, before they are laid out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Tone = Literal["plain", "quiet", "strong", "good", "change", "caution", "danger"]

SEE_VERBOSE = "(see nodeplan plan --verbose)"

_WIDEST_ALIGNED_NAME = 56


@dataclass(frozen=True)
class Line:
    """Printable text, with a note after it that stands out."""

    text: str
    tone: Tone = "plain"
    note: str = ""
    depth: int = 0
    name: str = ""
    """A field's name, which stands in a column before the text."""

    def moved(self, depths: int) -> Line:
        return replace(self, depth=self.depth + depths)


Block = tuple[Line, ...]
"""Lines that only make sense together, such as a warning and its fix."""


def aligned(lines: Sequence[Line]) -> Iterator[tuple[str, Line]]:
    """Each line with its name, padded so that all the values start in one column."""
    ends = (2 * line.depth + len(line.name) for line in lines if line.name and line.text)
    column = max((end for end in ends if end <= _WIDEST_ALIGNED_NAME), default=0)
    for line in lines:
        padded = line.name.ljust(column - 2 * line.depth) + "  "
        yield padded if line.name and line.text else line.name, line


def listed(names: Sequence[str], most: int | None) -> str:
    if most is None or len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"
