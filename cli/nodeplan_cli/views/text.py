"""Plans and problems for a terminal, or as plain lines for a pipe."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan, Totals
from nodeplan.report import amounts
from nodeplan.report.entries import PARTIAL, Entry, Report, errors_first, report, whereabouts
from nodeplan.report.fields import Line, Tone
from nodeplan_cli.views.plain import printable, printable_lines

_STYLES: Mapping[Tone, Style | None] = {
    "plain": None,
    "quiet": Style(dim=True),
    "strong": Style(bold=True),
    "good": Style(color="green"),
    "change": Style(color="yellow"),
    "caution": Style(color="yellow"),
    "danger": Style(color="red", bold=True),
}
_BODY_INDENT = 6
_WIDEST_ALIGNED_TITLE = 48
_BULLET = re.compile(r"(?:[!~+-]|\d+\.) ")


def show_plan(plan: Plan, console: Console, *, drift: bool = False) -> None:
    page, told = _Page(console), report(plan, drift=drift)
    stack = f"Stack {plan.stack}: " if plan.stack else ""
    summary = printable(stack + told.summary)
    page.text(summary if stack else summary.capitalize(), "danger" if plan.failed else "strong")
    _entries(page, told.entries)
    if plan.pools:
        _capacity(page, told)
    _diagnostics(page, told.diagnostics)
    if plan.partial:
        page.gap()
        page.text(PARTIAL, "caution")
    if plan.missing_consent:
        page.gap()
        page.text(printable(f"Needs --allow-destroy: {', '.join(plan.missing_consent)}"), "danger")
    page.show()


def show_diagnostics(diagnostics: Iterable[Diagnostic], console: Console) -> None:
    page = _Page(console)
    _diagnostics(page, errors_first(list(diagnostics)))
    page.show()


class _Page:
    """Lines of ready-made segments: rich neither parses, measures nor wraps them."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._width = max(console.width, 40) if console.is_terminal else None
        self._segments: list[Segment] = []

    def fits(self, length: int) -> bool:
        return self._width is None or length <= self._width

    def row(self, *parts: tuple[str, Tone]) -> None:
        self._segments += (Segment(text, _STYLES[tone]) for text, tone in parts if text)
        self._segments.append(Segment.line())

    def text(self, text: str, tone: Tone = "plain", indent: int = 0, hang: int = 0) -> None:
        """Wraps between words, on a terminal only."""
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
            self.row((" " * indent, "plain"), (line, tone))

    def gap(self) -> None:
        if self._segments:
            self.row()

    def show(self) -> None:
        self._console.print(Segments(self._segments), crop=False, end="")


def _entries(page: _Page, entries: Sequence[Entry]) -> None:
    titles = [len(entry.title) for entry in entries if entry.headline]
    column = max((length for length in titles if length <= _WIDEST_ALIGNED_TITLE), default=0)
    if entries:
        page.gap()
    for entry in entries:
        tone: Tone = "danger" if entry.destructive else "plain"
        start: list[tuple[str, Tone]] = [
            (f"{entry.verb.symbol:>3} ", "danger" if entry.destructive else entry.verb.tone),
            (entry.title, "strong"),
        ]
        length = 4 + len(entry.title) + len(entry.headline)
        gaps = (max(column - len(entry.title), 0) + 3, 3, 2)
        gap = next((gap for gap in gaps if page.fits(length + gap)), None)
        if entry.headline and gap:
            page.row(*start, (" " * gap, "plain"), (entry.headline, tone))
        else:
            page.row(*start)
            if entry.headline:
                page.text(entry.headline, tone, _BODY_INDENT)
        for line in entry.lines:
            _body_line(page, line)


def _body_line(page: _Page, line: Line) -> None:
    indent = _BODY_INDENT + 2 * line.depth
    if line.note and page.fits(indent + len(line.text) + 3 + len(line.note)):
        page.row((" " * indent + line.text + "   ", line.tone), (line.note, "caution"))
        return
    bullet = _BULLET.match(line.text)
    page.text(line.text, line.tone, indent, hang=bullet.end() if bullet else 0 if line.depth else 2)
    if line.note:
        page.text(line.note, "caution", indent + 2)


def _capacity(page: _Page, told: Report) -> None:
    totals = told.plan.capacity
    sections: list[tuple[str, PoolPlan | Totals]] = [*told.moved, ("Whole stack", totals)]
    page.gap()
    page.row((" " * 8 + "".join(f"{moment:>11}" for moment in amounts.MOMENTS), "quiet"))
    for title, holder in sections:
        page.row((title, "strong" if holder is totals else "plain"))
        for measure in amounts.measures(holder):
            before, lowest, _ = measure.amounts(holder)
            dips = before is not None and lowest is not None and lowest < before
            first, second, third = (f" {cell:>10}" for cell in measure.cells(holder))
            page.row(
                (f"  {measure.name:6}{first}", "plain"),
                (second, "caution" if dips else "plain"),
                (third, "plain"),
            )
    for remark in amounts.remarks(totals):
        page.text(remark)


def _diagnostics(page: _Page, diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        heading = f"{diagnostic.severity.capitalize()}: {diagnostic.summary} [{diagnostic.code}]"
        page.gap()
        page.text(printable(heading), "danger" if diagnostic.severity == "error" else "caution")
        if where := whereabouts(diagnostic):
            page.text("  ".join(where), "quiet", 2)
        for line in printable_lines(diagnostic.detail):
            page.text(line, indent=2)
        for line in printable_lines(diagnostic.fix and f"Fix: {diagnostic.fix}"):
            page.text(line, indent=2, hang=5)
