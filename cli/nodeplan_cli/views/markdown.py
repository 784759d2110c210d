"""Lays a plan's document out in the Markdown of GitHub and GitLab, in pieces that can be cut."""

from __future__ import annotations

import enum
import html
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import assert_never

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct
from nodeplan.model.words import count_rest, listed
from nodeplan.report.contents import report, whereabouts
from nodeplan.report.plain import clipped
from nodeplan.report.sections import (
    WARNING_MARK,
    Changes,
    Document,
    Item,
    Line,
    Notice,
    OldWarnings,
    Row,
    Section,
    Steps,
    Table,
    aligned,
)
from nodeplan_cli.views.markup import code, fenced, folded, prose, table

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

    def around(self, texts: Sequence[str]) -> str:
        body = fenced(texts, "diff") if self.is_diff else "\n".join(texts)
        body = f"{self.head}\n{body}" if self.head else body
        return folded(self.fold, body) if self.fold else body


class Piece(Struct, frozen=True, eq=False):
    """What is kept or cut as a whole."""

    worth: Worth
    text: str
    frame: Frame | None = None
    rank: int = 0
    """Among pieces of one worth, the highest are cut first."""


def render_plan(plan: Plan, *, drift: bool = False, verbose: bool = False) -> str:
    return joined(pieces_of(report(plan, drift=drift, verbose=verbose))) + "\n"


def joined(pieces: Iterable[Piece]) -> str:
    blocks: list[str] = []
    for frame, run in groupby(pieces, key=lambda piece: piece.frame):
        texts = [piece.text for piece in run]
        blocks += [frame.around(texts)] if frame else texts
    return "\n\n".join(blocks)


def pieces_of(document: Document) -> Iterator[Piece]:
    """Lays out a document. A page is read from the top, so the notices come first."""
    stack, summary = document.stack, document.summary
    heading = f"{document.heading} {code(stack)}: {summary}" if stack else summary.capitalize()
    yield Piece(Worth.STACK, f"### {heading}")
    sections = sorted(
        document.sections, key=lambda s: (not isinstance(s, Notice), isinstance(s, OldWarnings))
    )
    for position, section in enumerate(sections):
        yield from _pieces(section, position)
    frame = Frame(fold="Details", is_diff=True)
    for item in (item for s in sections if isinstance(s, Changes) for item in s.items):
        if text := _details(item):
            # By size, so that one huge block cannot push out all the small ones.
            yield Piece(Worth.DETAIL_BLOCK, text, frame, len(text))


def _pieces(section: Section, position: int) -> Iterator[Piece]:
    match section:
        case Changes(items):
            frame = Frame(head=table(["Change", "Effect"], [], text_columns=2))
            rows = ((item, row) for item in items for row in _rows(item))
            # Ranking by position shares the room among several stacks.
            for rank, (item, cells) in enumerate(rows):
                worth = Worth.HARMFUL_CHANGE if item.harmful else Worth.OTHER_CHANGE
                yield Piece(worth, _row(cells), frame, rank)
        case Steps(heading, steps):
            text = "\n".join(f"{step}. {_names(names, None)}" for step, names in steps)
            is_short = sum(len(names) for _, names in steps) <= _MOST_OPEN_LINES
            text = f"{heading}:\n\n{text}" if is_short else folded(heading, text)
            yield Piece(Worth.STEP_LIST, text, rank=len(text))
        case Table():
            yield from _table(section)
        case OldWarnings(heading, kinds):
            frame = Frame(fold=html.escape(heading))
            for each in kinds:
                said = f"{prose(each.summary)} ({code(each.code)}): {_names(each.labels)}"
                yield Piece(Worth.OLD_WARNING, f"- **Unchanged:** {said}", frame)
        case Diagnostic():
            worth = Worth.ERROR if section.severity == "error" else Worth.WARNING
            yield Piece(worth, _diagnostic(section), rank=position)
        case Notice(text, tone, labels):
            said = f"**{prose(text)}**" if tone == "danger" else prose(text)
            yield Piece(Worth.NOTICE, f"{said}: {_names(labels, 20)}" if labels else said)
        case _:
            assert_never(section)


def _names(labels: Iterable[str], most: int | None = _NAMED) -> str:
    return listed(map(code, labels), most)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _rows(item: Item) -> Iterator[tuple[str, str]]:
    """Yields a row for the change, and one for each set of its members that has more to say."""
    effect = prose(item.headline) or item.verb
    fields, rest = _telling_fields(item)
    said = [f"**{effect}**" if item.harmful else effect, *map(_field, fields)]
    said += [count_rest(rest, "field")] if fields and rest else []
    apart = [m for m in item.members if m.headline or _alerts(m.lines)]
    others = [label for m in item.members if m not in apart for label in m.labels]
    change = [f"{code(item.symbol)} {code(item.title)}", _names(others)]
    yield "<br>".join(filter(None, change)), "<br>".join([*said, *_alerts(item.lines)])
    for each in apart:
        said = [prose(each.headline), *_alerts(each.lines)]
        yield f"↳ {_names(each.labels)}{each.suffix}", "<br>".join(filter(None, said))


def _telling_fields(item: Item) -> tuple[list[Line], int]:
    """The few fields that a row has room for, and how many more there are."""
    named = [line for line in item.lines if line.name]
    short = sorted((line for line in named if line.text), key=lambda line: not line.note)
    return (shown := short[:_FIELDS_IN_A_ROW]), len(named) - len(shown)


def _field(line: Line) -> str:
    said = code(clipped(f"{line.name} {line.text}", _LONGEST_FIELD_IN_A_ROW))
    return f"{said} ({prose(line.note)})" if line.note else said


def _alerts(lines: Iterable[Line]) -> list[str]:
    return [
        f"{'⚠️' if line.mark == WARNING_MARK else line.mark} {_message(line.text)}".lstrip()
        for line in lines
        if line.prominent
    ]


def _details(item: Item) -> str:
    """Its lines for a diff block, unless its rows have said it all."""
    fields, _ = _telling_fields(item)
    whole = {line for line in fields if len(f"{line.name} {line.text}") <= _LONGEST_FIELD_IN_A_ROW}
    own = (*item.lines, *(line for each in item.members for line in each.lines))
    named = sum(len(each.labels) for each in item.members)
    if named <= _NAMED and all(line.prominent or line in whole for line in own):
        return ""
    # The first character gives a line its colour.
    colour = {"danger": "-", "good": "+"}.get(item.tone, "!")
    lines = (
        f"{'  ' * (2 + line.depth)}{lead}{line.text}   {line.note}".rstrip()
        for lead, line in aligned([line for line in item.body if not line.prominent])
    )
    return "\n".join((f"{colour} {item.title}: {item.headline or item.verb}", *lines))


def _table(section: Table) -> Iterator[Piece]:
    def text(row: Row) -> str:
        title = code(row.title) if len(row.labels) == 1 else f"**{row.title}**"
        title += f"<br>{_names(row.labels, 3)}" if len(row.labels) > 1 else ""
        return _row([title, *(figures(cell) for cell, _ in row.cells)])

    head = table([figures(section.heading), *section.columns], [], text_columns=1)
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


def figures(text: str) -> str:
    """Puts real arrows into our own figures."""
    return text.replace("->", "→")


def _message(text: str) -> str:
    return prose(clipped(text, _LONGEST_MESSAGE))


def _diagnostic(diagnostic: Diagnostic) -> str:
    heading = f"**{diagnostic.severity.capitalize()}:** {prose(diagnostic.summary)}"
    parts = (
        f"{heading} ({code(diagnostic.code)})",
        " ".join(map(code, whereabouts(diagnostic))),
        _message(diagnostic.detail),
        diagnostic.fix and f"Fix: {_message(diagnostic.advice)}",
    )
    return "<br>".join(filter(None, parts))
