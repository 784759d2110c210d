"""Lays a plan or its problems out as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import PoolPlan, Totals
from nodeplan.report import amounts, costs
from nodeplan.report.contents import PARTIAL, Report, whereabouts
from nodeplan.report.folding import Group, alone
from nodeplan.report.lines import SEE_VERBOSE, Line, Tone, aligned, listed
from nodeplan.report.page import GAP, Page, Part
from nodeplan.report.plain import printable, printable_lines

CAPACITY_HEADING = "Capacity, before -> lowest -> after"
WHOLE_STACK = "Whole stack"

_BODY_INDENT = 6
_WIDEST_ALIGNED_TITLE = 48
_NAMED = 6
_SCREEN = 50
_BULLET = re.compile(r"(?:[!~+-]|\d+\.) ")


def write_plan(page: Page, told: Report) -> None:
    plan, start = told.plan, len(page.rows)
    write_summary(page, told)
    write_groups(page, told.groups)
    write_totals(page, told)
    write_standing(page, told)
    write_diagnostics(page, told.diagnostics)
    if len(page.rows) - start > _SCREEN:
        write_summary(page, told)  # The first line has scrolled away.
    if plan.partial:
        page.gap()
        page.text(PARTIAL, "caution")
    if plan.missing_consent:
        page.gap()
        page.text(printable(f"Needs --allow-destroy: {', '.join(plan.missing_consent)}"), "danger")


def write_recap(page: Page, told: Report) -> None:
    """For a saved plan: its losses, and what may have come up since it was read."""
    write_summary(page, told)
    grave = (entry for entry in told.entries if entry.destructive or entry.alerts)
    write_groups(page, [alone(replace(entry, cause=(), notes=())) for entry in grave])
    write_diagnostics(page, told.diagnostics)


def write_summary(page: Page, told: Report) -> None:
    stack = f"Stack {told.plan.stack}: " if told.plan.stack else ""
    summary = printable(stack + told.summary)
    grave = told.plan.failed or any(entry.loses_machines for entry in told.entries)
    page.gap()
    page.text(summary if stack else summary.capitalize(), "danger" if grave else "strong")


def write_totals(page: Page, told: Report) -> None:
    if steps := told.steps:
        page.gap()
        page.text(f"In {len(steps)} steps, each once the one before is ready", "quiet")
        for step, names in steps:
            number = f"{step:>{len(str(steps[-1][0]))}}. "
            page.text(number + ", ".join(names), indent=2, hang=len(number))
    if told.plan.pools:
        _capacity(page, told)
    if costs.are_known(told.plan.capacity):
        _costs(page, told)


def write_standing(page: Page, told: Report) -> None:
    if told.standing:
        page.gap()
        page.text(f"{told.standing_heading} {SEE_VERBOSE}", "caution", hang=2)
    for each in told.standing:
        names = listed(each.labels, _NAMED)
        page.text(printable(f"{each.summary} [{each.code}]: {names}"), indent=2, hang=2)


def write_diagnostics(page: Page, diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        heading = f"{diagnostic.severity.capitalize()}: {diagnostic.summary} [{diagnostic.code}]"
        page.gap()
        page.text(printable(heading), "danger" if diagnostic.severity == "error" else "caution")
        if where := whereabouts(diagnostic):
            page.text("  ".join(where), "quiet", 2)
        for line in printable_lines(diagnostic.detail):
            page.text(line, indent=2)
        for line in printable_lines(diagnostic.fix and f"Fix: {diagnostic.advice}"):
            page.text(line, indent=2, hang=5)


def write_groups(page: Page, groups: Sequence[Group]) -> None:
    titles = [len(group.title) for group in groups if group.headline]
    column = max((length for length in titles if length <= _WIDEST_ALIGNED_TITLE), default=0)
    if groups:
        page.gap()
    for group in groups:
        tone: Tone = "danger" if group.destructive else "plain"
        start: list[Part] = [
            (f"{group.verb.symbol:>3} ", "danger" if group.destructive else group.verb.tone),
            (group.title, "strong"),
        ]
        length = 4 + len(group.title) + len(group.headline)
        gaps = (max(column - len(group.title), 0) + GAP, GAP, 2)
        gap = next((gap for gap in gaps if page.fits(length + gap)), None)
        if group.headline and gap:
            page.row(*start, (" " * gap, "plain"), (group.headline, tone))
        else:
            page.row(*start)
            if group.headline:
                page.text(group.headline, tone, _BODY_INDENT)
        for name, line in aligned(group.lines):
            _body_line(page, name, line)


def _body_line(page: Page, name: str, line: Line) -> None:
    indent = _BODY_INDENT + 2 * line.depth
    if line.name and line.text and not page.fits(indent + len(name + line.text)):
        page.text(line.name, line.tone, indent)
        name, indent = "", indent + 2
    text = name + line.text
    if line.note and page.fits(indent + len(text) + GAP + len(line.note)):
        page.row((" " * indent + text + " " * GAP, line.tone), (line.note, "caution"))
        return
    bullet = _BULLET.match(text)
    page.text(text, line.tone, indent, hang=bullet.end() if bullet else 0 if line.depth else 2)
    if line.note:
        page.text(line.note, "caution", indent + 2)


def _capacity(page: Page, told: Report) -> None:
    totals, moved = told.plan.capacity, told.moved
    measures = amounts.measures(totals, *(pool for _, pool in moved))

    def cells(holder: PoolPlan | Totals) -> Iterator[Part]:
        is_lost = isinstance(holder, PoolPlan) and holder.needs_consent
        for each in measures:
            course = each.course(holder, in_full=bool(moved) and each is amounts.NODES)
            tone: Tone = "plain" if not each.dip(holder) else "danger" if is_lost else "caution"
            yield f"{each.name} {course}" if each in amounts.measures(holder) else "", tone

    rows: list[list[Part]] = [
        [(name, "danger" if pool.needs_consent else "plain"), *cells(pool)] for name, pool in moved
    ]
    rows.append(total := [(WHOLE_STACK, "strong"), *cells(totals)])
    page.gap()
    if moved:
        page.text(CAPACITY_HEADING, "quiet")
    indent = 2 if moved else 0
    shown = page.table(rows, indent)
    # A narrow terminal loses the last columns for each pool, but not for the stack.
    column = indent + max(len(row[0][0]) for row in rows) + GAP
    for text, tone in total[shown:]:
        if text:
            page.text(text, tone, column if page.fits(column + len(text)) else indent + 2)
    for remark in amounts.remarks(totals):
        page.text(remark)


def _costs(page: Page, told: Report) -> None:
    holders: list[tuple[str, PoolPlan | Totals]] = [
        (name, pool) for name, pool in told.pools if costs.changes(pool)
    ]
    holders.append((WHOLE_STACK, told.plan.capacity))
    rows: list[list[Part]] = []
    for name, holder in holders:
        tone: Tone = "plain" if isinstance(holder, PoolPlan) else "strong"
        rows.append([(name, tone), (costs.course(holder), "plain")])
        if spread := costs.spread(holder):
            rows.append([("  autoscaled", "quiet"), (spread, "quiet")])
    page.gap()
    page.text("Monthly cost, before -> after", "quiet")
    page.table(rows, 2)
    for remark in costs.remarks(told.plan.capacity):
        page.text(remark)
