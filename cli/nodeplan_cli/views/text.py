"""Plans and problems for a terminal, or as plain lines for a pipe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan
from nodeplan.report.contents import errors_first, report
from nodeplan.report.page import GAP, Page
from nodeplan.report.plain import printable
from nodeplan.report.sections import Tone
from nodeplan.report.text import write_document, write_sections

_STYLES: Mapping[Tone, Style | None] = {
    "plain": None,
    "quiet": Style(dim=True),
    "strong": Style(bold=True),
    "good": Style(color="green"),
    "change": Style(color="yellow"),
    "caution": Style(color="yellow"),
    "danger": Style(color="red", bold=True),
}


def show_plan(plan: Plan, console: Console, *, drift: bool = False, verbose: bool = False) -> None:
    with page_on(console) as page:
        write_document(page, report(plan, drift=drift, verbose=verbose))


def show_diagnostics(diagnostics: Iterable[Diagnostic], console: Console) -> None:
    with page_on(console) as page:
        write_sections(page, errors_first(diagnostics))


def table_lines(rows: Iterable[Sequence[str]], indent: int = 0) -> list[str]:
    """Aligns the rows, each on one line however wide, so that grep finds all of it."""
    from tabulate import simple_separated_format, tabulate  # A plan need not wait for it.

    cells = [[*map(printable, row)] for row in rows]
    text = tabulate(cells, tablefmt=simple_separated_format(" " * GAP), disable_numparse=True)
    return [" " * indent + line for line in text.splitlines()]


@contextmanager
def page_on(console: Console) -> Iterator[Page]:
    """Prints ready-made segments, which rich neither parses, measures nor wraps."""
    yield (page := Page(max(console.width, 40) if console.is_terminal else None))
    segments: list[Segment] = []
    for row in page.rows:
        segments += (Segment(text, _STYLES[tone]) for text, tone in row if text)
        segments.append(Segment.line())
    console.print(Segments(segments), crop=False, end="")
