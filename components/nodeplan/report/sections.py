"""What a plan's or a status's document is made of. Its text has no layout or markup."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.values import Struct, replace

Tone = Literal["plain", "quiet", "strong", "good", "change", "caution", "danger"]

WARNING_MARK = "!"

_WIDEST_ALIGNED_NAME = 56
_MOST_NAMED_FIRST = 4


class Line(Struct, frozen=True):
    """One line under a change."""

    text: str
    tone: Tone = "plain"
    note: str = ""
    """Stands out after the text."""
    depth: int = 0
    name: str = ""
    """A field's name, which stands in a column before the text."""
    mark: str = ""
    """A bullet, a sign or a number before the text."""
    prominent: bool = False
    """No renderer may put it behind a click."""

    def indent(self, depths: int) -> Line:
        return replace(self, depth=self.depth + depths)


Block = tuple[Line, ...]
"""Lines that only make sense together, such as a warning and its fix."""


def alert(text: str) -> Line:
    return Line(text, "caution", mark=WARNING_MARK, prominent=True)


def align(lines: Sequence[Line]) -> Iterator[tuple[str, Line]]:
    """Pairs each line with what stands before its text, padded so that the values line up."""
    ends = (2 * line.depth + len(line.name) for line in lines if line.name and line.text)
    column = max((end for end in ends if end <= _WIDEST_ALIGNED_NAME), default=0)
    for line in lines:
        if line.name and line.text:
            yield line.name.ljust(column - 2 * line.depth) + "  ", line
        else:
            yield line.name or (line.mark and f"{line.mark} "), line


class Members(Struct, frozen=True):
    """The members of a folded change that have the same to say."""

    labels: tuple[str, ...]
    headline: str
    lines: tuple[Line, ...]

    @property
    def suffix(self) -> str:
        """Follows the names, so that a count in the headline is not taken for their sum."""
        return ", each" if self.headline and len(self.labels) > 1 else ""


class Item(Struct, frozen=True, kw_only=True):
    """What happens to one pool or object, or to several of a kind whose fields change alike."""

    symbol: str
    tone: Tone
    verb: str
    """Such as "created"; for where a headline is wanted and there is none."""
    title: str
    headline: str
    harmful: bool
    """It takes machines or data away, so it is the last to be cut."""
    lines: tuple[Line, ...]
    members: tuple[Members, ...] = ()

    @property
    def body(self) -> list[Line]:
        """Its own lines, then each lot of members with theirs."""
        lines = list(self.lines)
        for each in self.members:
            names, own = ", ".join(each.labels), [line.indent(1) for line in each.lines]
            said = each.headline and f"{each.suffix}: {each.headline}"
            if len(each.labels) > _MOST_NAMED_FIRST and (said or own):
                lines += [Line(f"{len(each.labels)} of them{said}", "strong"), *own]
                lines.append(Line(names, depth=1))
            else:
                lines += [Line(names + said, "strong"), *own]
        return lines


class Changes(Struct, frozen=True):
    items: tuple[Item, ...]


class Steps(Struct, frozen=True):
    heading: str
    pools: tuple[tuple[int, tuple[str, ...]], ...]
    """Each step's number, and its pools."""


class Row(Struct, frozen=True):
    labels: tuple[str, ...]
    """The pools that each have these figures; none for the total."""
    cells: tuple[tuple[str, Tone], ...]
    tone: Tone = "plain"
    total: str = ""
    """The title of a row with no labels."""

    @property
    def title(self) -> str:
        if len(self.labels) > 1:
            return f"{len(self.labels)} pools, each"
        return self.labels[0] if self.labels else self.total


class Table(Struct, frozen=True, kw_only=True):
    heading: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    """The last is the whole stack's."""
    remarks: tuple[str, ...]
    may_drop_columns: bool = False
    """From the pools' rows, where there is no room."""


class Column(Struct, frozen=True):
    title: str
    holds: Literal["name", "words", "figure"]
    """A figure is nodeplan's own text. The others may come from a manifest."""


class GridRow(Struct, frozen=True):
    cells: tuple[str, ...]
    tone: Tone = "plain"
    notes: tuple[str, ...] = ()
    """Lines that are too long for a column."""


class Grid(Struct, frozen=True):
    """A plain table. In a pipe each row is one line, so that grep finds all of it."""

    columns: tuple[Column, ...]
    rows: tuple[GridRow, ...]
    caption: str = ""
    """In text, it stands in place of the columns' titles."""


class OldWarning(Struct, frozen=True):
    """One kind of warning about things that the plan leaves as they are."""

    summary: str
    code: str
    labels: tuple[str, ...]


class OldWarnings(Struct, frozen=True):
    heading: str
    kinds: tuple[OldWarning, ...]
    warnings: tuple[Diagnostic, ...]


class Notice(Struct, frozen=True):
    """A sentence about the whole plan, which may end in a list of names."""

    text: str
    tone: Tone
    labels: tuple[str, ...] = ()


Section = Changes | Steps | Table | Grid | OldWarnings | Diagnostic | Notice


class Document(Struct, frozen=True, kw_only=True):
    stack: str
    heading: str
    """What stands before the stack's name."""
    summary: str
    grave: bool
    """The plan failed, or needs consent."""
    sections: tuple[Section, ...]
