"""Lays a document out as text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import assert_never

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.words import format_list
from nodeplan.report.contents import list_whereabouts
from nodeplan.report.page import GAP, Page, Part
from nodeplan.report.plain import printable, split_printable
from nodeplan.report.sections import (
    Changes,
    Document,
    Grid,
    GridRow,
    Item,
    Line,
    Notice,
    OldWarnings,
    Section,
    Steps,
    Table,
    Tone,
    align,
)

_BODY_INDENT = 6
_WIDEST_ALIGNED_TITLE = 48
_NAMED = 6
_SCREEN = 50


def write_document(page: Page, document: Document) -> None:
    """Writes a whole document. A terminal is read from the bottom, so the notices come last."""
    start = len(page.rows)
    write_summary(page, document)
    write_sections(page, (each for each in document.sections if not isinstance(each, Notice)))
    if len(page.rows) - start > _SCREEN:
        write_summary(page, document)  # The first line has scrolled away.
    write_sections(page, (each for each in document.sections if isinstance(each, Notice)))


def write_summary(page: Page, document: Document) -> None:
    stack, summary = document.stack, document.summary
    page.add_gap()
    page.add_text(
        f"{document.heading} {stack}: {summary}" if stack else summary.capitalize(),
        "danger" if document.grave else "strong",
    )


def write_sections(page: Page, sections: Iterable[Section]) -> None:
    for section in sections:
        page.add_gap()
        match section:
            case Changes(items):
                _write_items(page, items)
            case Steps(heading, steps):
                page.add_text(heading, "quiet")
                for step, names in steps:
                    number = f"{step:>{len(str(steps[-1][0]))}}. "
                    page.add_text(number + ", ".join(names), indent=2, hang=len(number))
            case Table():
                _write_table(page, section)
            case Grid():
                _write_grid(page, section)
            case OldWarnings(heading, kinds):
                page.add_text(heading, "caution", hang=2)
                for each in kinds:
                    said = f"{each.summary} [{each.code}]: {format_list(each.labels, _NAMED)}"
                    page.add_text(printable(said), indent=2, hang=2)
            case Diagnostic():
                _write_diagnostic(page, section)
            case Notice(text, tone, labels):
                page.add_text(f"{text}: {', '.join(labels)}" if labels else text, tone)
            case _:
                assert_never(section)


def _write_diagnostic(page: Page, diagnostic: Diagnostic) -> None:
    heading = f"{diagnostic.severity.capitalize()}: {diagnostic.summary} [{diagnostic.code}]"
    page.add_text(printable(heading), "danger" if diagnostic.severity == "error" else "caution")
    if where := list_whereabouts(diagnostic):
        page.add_text("  ".join(where), "quiet", 2)
    for line in split_printable(diagnostic.detail):
        page.add_text(line, indent=2)
    for line in split_printable(diagnostic.fix and f"Fix: {diagnostic.advice}"):
        page.add_text(line, indent=2, hang=5)


def _write_items(page: Page, items: Sequence[Item]) -> None:
    titles = [len(item.title) for item in items if item.headline]
    column = max((length for length in titles if length <= _WIDEST_ALIGNED_TITLE), default=0)
    for item in items:
        tone: Tone = "danger" if item.tone == "danger" else "plain"
        start: list[Part] = [(f"{item.symbol:>3} ", item.tone), (item.title, "strong")]
        length = 4 + len(item.title) + len(item.headline)
        gaps = (max(column - len(item.title), 0) + GAP, GAP, 2)
        gap = next((gap for gap in gaps if page.fits(length + gap)), None)
        if item.headline and gap:
            page.add_row(*start, (" " * gap, "plain"), (item.headline, tone))
        else:
            page.add_row(*start)
            if item.headline:
                page.add_text(item.headline, tone, _BODY_INDENT)
        for lead, line in align(item.body):
            _write_line(page, lead, line)


def _write_line(page: Page, lead: str, line: Line) -> None:
    indent = _BODY_INDENT + 2 * line.depth
    if line.name and line.text and not page.fits(indent + len(lead + line.text)):
        page.add_text(line.name, line.tone, indent)
        lead, indent = "", indent + 2
    text = lead + line.text
    if line.note and page.fits(indent + len(text) + GAP + len(line.note)):
        page.add_row((" " * indent + text + " " * GAP, line.tone), (line.note, "caution"))
        return
    page.add_text(text, line.tone, indent, hang=len(lead) if line.mark else 0 if line.depth else 2)
    if line.note:
        page.add_text(line.note, "caution", indent + 2)


def _write_grid(page: Page, grid: Grid) -> None:
    from tabulate import simple_separated_format, tabulate  # A plan need not wait for it.

    rows, indent = grid.rows, 2 if grid.caption else 0
    if grid.caption:
        page.add_text(printable(grid.caption), "strong")
    else:
        rows = (GridRow(tuple(column.title for column in grid.columns), "quiet"), *rows)
    cells = [[*map(printable, row.cells)] for row in rows]
    table = tabulate(cells, tablefmt=simple_separated_format(" " * GAP), disable_numparse=True)
    for row, line in zip(rows, table.splitlines(), strict=True):
        page.add_text(line, row.tone, indent, hang=2)
        for note in row.notes:
            page.add_text(printable(note), indent=indent + 4, hang=2)


def _write_table(page: Page, table: Table) -> None:
    if table.heading:
        page.add_text(table.heading, "quiet")
    indent = 2 if table.heading else 0
    grid: list[list[Part]] = []
    for row in table.rows:
        named = zip(table.columns, row.cells, strict=True)
        cells = ((text and f"{column} {text}", tone) for column, (text, tone) in named)
        grid.append([(row.title, row.tone), *cells])
    widths = page.measure_columns(grid, indent)
    column = indent + widths[0] + GAP
    for row, parts in zip(table.rows, grid, strict=True):
        page.add_cells(parts, widths, indent)
        left_over = [] if row.labels and table.may_drop_columns else parts[len(widths) :]
        for text, tone in left_over:
            if text:
                page.add_text(text, tone, column if page.fits(column + len(text)) else indent + 2)
        if len(row.labels) > 1:
            page.add_text(format_list(row.labels, _NAMED), "quiet", indent + 2)
    for remark in table.remarks:
        page.add_text(remark)
