"""Rows of toned text, wrapped to a width if there is one."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from nodeplan.report.plain import printable
from nodeplan.report.sections import Tone

Part = tuple[str, Tone]
GAP = 3


class Page:
    def __init__(self, width: int | None = None) -> None:
        self._width = width
        self.rows: list[tuple[Part, ...]] = []

    def __str__(self) -> str:
        return "\n".join("".join(text for text, _ in row) for row in self.rows)

    def fits(self, length: int) -> bool:
        return self._width is None or length <= self._width

    def add_row(self, *parts: Part) -> None:
        self.rows.append(parts)

    def add_text(self, text: str, tone: Tone = "plain", indent: int = 0, hang: int = 0) -> None:
        """Writes a paragraph, wrapped between words."""
        lines = [text]
        if self._width and not self.fits(indent + len(text)):
            wrapped = textwrap.wrap(
                text,
                self._width - indent,
                subsequent_indent=" " * hang,
                break_long_words=False,
                break_on_hyphens=False,
            )
            lines = [printable(line) for line in wrapped]  # A line may now start with `::`.
        for line in lines:
            self.add_row((" " * indent, "plain"), (line, tone))

    def measure_columns(self, rows: Sequence[Sequence[Part]], indent: int) -> list[int]:
        """Measures the columns that fit, and at least two."""
        widths = [max(len(text) for text, _ in column) for column in zip(*rows, strict=True)]
        while len(widths) > 2 and not self.fits(indent + sum(widths) + GAP * (len(widths) - 1)):
            widths.pop()
        return widths

    def add_cells(self, row: Sequence[Part], widths: Sequence[int], indent: int) -> None:
        """Writes one row of a table, as far as there are widths."""
        cells = list(zip(row, widths, strict=False))
        while len(cells) > 1 and not cells[-1][0][0]:
            cells.pop()
        padded = [(text.ljust(width + GAP), tone) for (text, tone), width in cells[:-1]]
        self.add_row((" " * indent, "plain"), *padded, cells[-1][0])

    def add_gap(self) -> None:
        if self.rows:
            self.add_row()
