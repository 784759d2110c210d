"""Lays a document out in the Markdown of GitHub and GitLab, in pieces that can be cut."""

from __future__ import annotations

import enum
import html
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import assert_never

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.values import Struct
from nodeplan.model.words import count_rest, format_list
from nodeplan.report.contents import list_whereabouts
from nodeplan.report.plain import clip
from nodeplan.report.sections import (
    WARNING_MARK,
    Changes,
    Column,
    Document,
    Grid,
    Item,
    Line,
    Notice,
    OldWarnings,
    Row,
    Section,
    Steps,
    Table,
    Tone,
    align,
)
from nodeplan_cli.views.markup import escape_prose, fence, fold, quote_code

_FIELDS_IN_A_ROW = 3
_LONGEST_FIELD_IN_A_ROW = 90
_LONGEST_MESSAGE = 2000
_NAMED = 12
_MOST_OPEN_LINES = 12


class Worth(enum.IntEnum):
    """What a piece is. The last are the first to be cut."""

    STACK = enum.auto()
    NOTICE = enum.auto()
    HARMFUL_CHANGE = enum.auto()
    ERROR = enum.auto()
    TOTAL = enum.auto()
    OTHER_CHANGE = enum.auto()
    WARNING = enum.auto()
    STEP_LIST = enum.auto()
    TABLE_ROW = enum.auto()
    OLD_WARNING = enum.auto()
    DETAIL_BLOCK = enum.auto()


class Frame(Struct, frozen=True, eq=False):
    """What stands around the pieces of a list, a table or a fold, if any of them is kept."""

    fold: str = ""
    """The summary, in HTML, behind which they go."""
    head: str = ""
    is_diff: bool = False

    def enclose(self, texts: Sequence[str]) -> str:
        body = fence(texts, "diff") if self.is_diff else "\n".join(texts)
        body = f"{self.head}\n{body}" if self.head else body
        return fold(self.fold, body) if self.fold else body


class Piece(Struct, frozen=True, eq=False):
    """What is kept or cut as a whole."""

    worth: Worth
    text: str
    frame: Frame | None = None
    rank: int = 0
    """Among pieces of one worth, the highest are cut first."""


def render(part: Document | Grid) -> str:
    pieces = lay_out_grid(part) if isinstance(part, Grid) else lay_out_document(part)
    return join_pieces(pieces) + "\n"


def join_pieces(pieces: Iterable[Piece]) -> str:
    blocks: list[str] = []
    for frame, run in groupby(pieces, key=lambda piece: piece.frame):
        texts = [piece.text for piece in run]
        blocks += [frame.enclose(texts)] if frame else texts
    return "\n\n".join(blocks)


def lay_out_document(document: Document) -> Iterator[Piece]:
    """Lays out a document. A page is read from the top, so the notices come first."""
    stack, summary = document.stack, document.summary
    heading = (
        f"{document.heading} {quote_code(stack)}: {summary}" if stack else summary.capitalize()
    )
    yield Piece(Worth.STACK, f"### {heading}")
    sections = sorted(
        document.sections, key=lambda s: (not isinstance(s, Notice), isinstance(s, OldWarnings))
    )
    for position, section in enumerate(sections):
        yield from _lay_out_section(section, position)
    frame = Frame(fold="Details", is_diff=True)
    for item in (item for s in sections if isinstance(s, Changes) for item in s.items):
        if text := _write_details(item):
            # By size, so that one huge block cannot push out all the small ones.
            yield Piece(Worth.DETAIL_BLOCK, text, frame, len(text))


def _lay_out_section(section: Section, position: int) -> Iterator[Piece]:
    match section:
        case Changes(items):
            frame = Frame(head=_write_head([Column("Change", "name"), Column("Effect", "words")]))
            rows = ((item, row) for item in items for row in _describe_item(item))
            # Ranking by position shares the room among several stacks.
            for rank, (item, cells) in enumerate(rows):
                worth = Worth.HARMFUL_CHANGE if item.harmful else Worth.OTHER_CHANGE
                yield Piece(worth, _write_row(cells), frame, rank)
        case Steps(heading, steps):
            text = "\n".join(f"{step}. {_list_names(names, None)}" for step, names in steps)
            is_short = sum(len(names) for _, names in steps) <= _MOST_OPEN_LINES
            text = f"{heading}:\n\n{text}" if is_short else fold(heading, text)
            yield Piece(Worth.STEP_LIST, text, rank=len(text))
        case Table():
            yield from _lay_out_table(section)
        case Grid():
            yield from lay_out_grid(section)
        case OldWarnings(heading, kinds):
            frame = Frame(fold=html.escape(heading))
            for each in kinds:
                what = f"{escape_prose(each.summary)} ({quote_code(each.code)})"
                said = f"{what}: {_list_names(each.labels)}"
                yield Piece(Worth.OLD_WARNING, f"- **Unchanged:** {said}", frame)
        case Diagnostic():
            worth = Worth.ERROR if section.severity == "error" else Worth.WARNING
            yield Piece(worth, _write_diagnostic(section), rank=position)
        case Notice(text, tone, labels):
            said = f"**{escape_prose(text)}**" if tone == "danger" else escape_prose(text)
            yield Piece(Worth.NOTICE, f"{said}: {_list_names(labels, 20)}" if labels else said)
        case _:
            assert_never(section)


def _list_names(labels: Iterable[str], most: int | None = _NAMED) -> str:
    return format_list(map(quote_code, labels), most)


def _write_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _write_head(columns: Sequence[Column]) -> str:
    rule = ("--:" if column.holds == "figure" else "---" for column in columns)
    return f"{_write_row(column.title for column in columns)}\n{_write_row(rule)}"


def lay_out_grid(grid: Grid) -> Iterator[Piece]:
    """Yields a piece for each row. The notes, if there are any, get a last column."""
    has_notes = any(row.notes for row in grid.rows)
    columns = (*grid.columns, Column("Notes", "words")) if has_notes else grid.columns
    frame = Frame(head=_write_head(columns))
    for row in grid.rows:
        cells = zip(columns, (*row.cells, "; ".join(row.notes)), strict=False)
        text = _write_row(cell and _mark_up(cell, column, row.tone) for column, cell in cells)
        yield Piece(Worth.STACK, text, frame, rank=-1)


def _mark_up(cell: str, column: Column, tone: Tone) -> str:
    if column.holds == "figure":
        return _draw_arrows(cell)
    if tone == "strong" or (tone == "danger" and column.holds == "words"):
        return f"**{escape_prose(cell)}**"
    return quote_code(cell) if column.holds == "name" else escape_prose(cell)


def _describe_item(item: Item) -> Iterator[tuple[str, str]]:
    """Yields a row for the change, and one for each set of its members that has more to say."""
    effect = escape_prose(item.headline) or item.verb
    fields, rest = _choose_fields(item)
    said = [f"**{effect}**" if item.harmful else effect, *map(_write_field, fields)]
    said += [count_rest(rest, "field")] if fields and rest else []
    apart = [m for m in item.members if m.headline or _write_alerts(m.lines)]
    others = [label for m in item.members if m not in apart for label in m.labels]
    change = [f"{quote_code(item.symbol)} {quote_code(item.title)}", _list_names(others)]
    yield "<br>".join(filter(None, change)), "<br>".join([*said, *_write_alerts(item.lines)])
    for each in apart:
        said = [escape_prose(each.headline), *_write_alerts(each.lines)]
        yield f"↳ {_list_names(each.labels)}{each.suffix}", "<br>".join(filter(None, said))


def _choose_fields(item: Item) -> tuple[list[Line], int]:
    """Picks the few fields that a row has room for, and counts the rest."""
    named = [line for line in item.lines if line.name]
    short = sorted((line for line in named if line.text), key=lambda line: not line.note)
    return (shown := short[:_FIELDS_IN_A_ROW]), len(named) - len(shown)


def _write_field(line: Line) -> str:
    said = quote_code(clip(f"{line.name} {line.text}", _LONGEST_FIELD_IN_A_ROW))
    return f"{said} ({escape_prose(line.note)})" if line.note else said


def _write_alerts(lines: Iterable[Line]) -> list[str]:
    return [
        f"{'⚠️' if line.mark == WARNING_MARK else line.mark} {_write_message(line.text)}".lstrip()
        for line in lines
        if line.prominent
    ]


def _write_details(item: Item) -> str:
    """Writes its lines for a diff block, unless its rows have said it all."""
    fields, _ = _choose_fields(item)
    whole = {line for line in fields if len(f"{line.name} {line.text}") <= _LONGEST_FIELD_IN_A_ROW}
    own = (*item.lines, *(line for each in item.members for line in each.lines))
    named = sum(len(each.labels) for each in item.members)
    if named <= _NAMED and all(line.prominent or line in whole for line in own):
        return ""
    # The first character gives a line its colour.
    colour = {"danger": "-", "good": "+"}.get(item.tone, "!")
    lines = (
        f"{'  ' * (2 + line.depth)}{lead}{line.text}   {line.note}".rstrip()
        for lead, line in align([line for line in item.body if not line.prominent])
    )
    return "\n".join((f"{colour} {item.title}: {item.headline or item.verb}", *lines))


def _lay_out_table(section: Table) -> Iterator[Piece]:
    def text(row: Row) -> str:
        title = quote_code(row.title) if len(row.labels) == 1 else f"**{row.title}**"
        title += f"<br>{_list_names(row.labels, 3)}" if len(row.labels) > 1 else ""
        return _write_row([title, *(_draw_arrows(cell) for cell, _ in row.cells)])

    columns = (Column(title, "figure") for title in section.columns)
    head = _write_head([Column(_draw_arrows(section.heading), "name"), *columns])
    *pools, total = section.rows
    frame = Frame(head=head)
    is_long = len(pools) > _MOST_OPEN_LINES
    own = Frame(fold="By pool", head=head) if is_long else frame
    rows = [Piece(Worth.TABLE_ROW, text(row), own, rank) for rank, row in enumerate(pools)]
    yield from () if is_long else rows
    yield Piece(Worth.TOTAL, text(total), frame)
    if section.remarks:
        yield Piece(Worth.TOTAL, " ".join(section.remarks))
    yield from rows if is_long else ()


def _draw_arrows(text: str) -> str:
    """Puts real arrows into our own figures."""
    return text.replace("->", "→")


def _write_message(text: str) -> str:
    return escape_prose(clip(text, _LONGEST_MESSAGE))


def _write_diagnostic(diagnostic: Diagnostic) -> str:
    heading = f"**{diagnostic.severity.capitalize()}:** {escape_prose(diagnostic.summary)}"
    parts = (
        f"{heading} ({quote_code(diagnostic.code)})",
        " ".join(map(quote_code, list_whereabouts(diagnostic))),
        _write_message(diagnostic.detail),
        diagnostic.fix and f"Fix: {_write_message(diagnostic.advice)}",
    )
    return "<br>".join(filter(None, parts))
