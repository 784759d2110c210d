"""Documents and problems for a terminal, or as plain lines for a pipe."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.report.contents import sort_errors_first
from nodeplan.report.page import Page
from nodeplan.report.sections import Document, Section, Tone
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


def show_diagnostics(diagnostics: Iterable[Diagnostic], console: Console) -> None:
    show(sort_errors_first(diagnostics), console)


def show(parts: Iterable[Document | Section], console: Console) -> None:
    """Prints them as ready-made segments, which rich neither parses, measures nor wraps."""
    page = Page(max(console.width, 40) if console.is_terminal else None)
    for part in parts:
        if isinstance(part, Document):
            write_document(page, part)
        else:
            write_sections(page, [part])
    segments: list[Segment] = []
    for row in page.rows:
        segments += (Segment(text, _STYLES[tone]) for text, tone in row if text)
        segments.append(Segment.line())
    console.print(Segments(segments), crop=False, end="")
