"""A plan in the Markdown of GitHub and GitLab."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan, Totals
from nodeplan.report import amounts
from nodeplan.report.entries import PARTIAL, Entry, report, whereabouts
from nodeplan_cli.views.markup import code, fenced, folded, prose, table

CAPACITY_LEGEND = "Capacity reads before → lowest → after."


def render_plan(plan: Plan, *, drift: bool = False) -> str:
    told = report(plan, drift=drift)
    stack = f"Stack {code(plan.stack)}: " if plan.stack else ""
    blocks = [f"### {stack}{told.summary if stack else told.summary.capitalize()}"]
    blocks += _notices(plan)
    if told.entries:
        blocks.append(_entry_table(told.entries))
    if plan.pools:
        blocks += _stack_capacity(plan.capacity)
    if told.diagnostics:
        blocks.append("\n".join(map(diagnostic_item, told.diagnostics)))
    if lines := [line for entry in told.entries if entry.lines for line in detail_lines(entry)]:
        blocks.append(folded("Details", fenced(lines, "diff")))
    return "\n\n".join(blocks) + "\n"


def _notices(plan: Plan) -> Iterator[str]:
    if plan.missing_consent:
        yield f"**Needs `--allow-destroy`:** {', '.join(map(code, plan.missing_consent))}"
    if plan.partial:
        yield prose(PARTIAL)


def _entry_table(entries: Sequence[Entry]) -> str:
    pools = [entry.pool for entry in entries if entry.pool]
    measures = amounts.measures(*pools) if pools else []
    rows = (entry_row(entry, measures) for entry in entries)
    grid = table(["Change", "Effect", *(m.name for m in measures)], rows, text_columns=2)
    return f"{grid}\n\n{CAPACITY_LEGEND}" if pools else grid


def entry_row(entry: Entry, measures: Sequence[amounts.Measure]) -> list[str]:
    """The change, its effect and, for a pool, its capacity."""
    effect = prose(entry.headline) or entry.verb.past
    return [
        f"{code(entry.verb.symbol)} {code(entry.title)}",
        f"**{effect}**" if entry.destructive else effect,
        *(course(measure, entry.pool) if entry.pool else "" for measure in measures),
    ]


def course(measure: amounts.Measure, holder: PoolPlan | Totals) -> str:
    """Before, lowest and after in one cell; one figure if they are the same."""
    cells = measure.cells(holder)
    return cells[0] if len(set(cells)) == 1 else " → ".join(cells)


def detail_lines(entry: Entry) -> Iterator[str]:
    """For a diff block, in which the first character gives a line its colour."""
    colour = "-" if entry.destructive else "+" if entry.verb.tone == "good" else "!"
    yield f"{colour} {entry.title}: {entry.headline or entry.verb.past}"
    for line in entry.lines:
        yield f"{'  ' * (2 + line.depth)}{line.text}   {line.note}".rstrip()


def diagnostic_item(diagnostic: Diagnostic) -> str:
    heading = f"**{diagnostic.severity.capitalize()}:** {prose(diagnostic.summary)}"
    parts = (
        f"{heading} ({code(diagnostic.code)})",
        " ".join(map(code, whereabouts(diagnostic))),
        prose(diagnostic.detail),
        diagnostic.fix and f"Fix: {prose(diagnostic.fix)}",
    )
    return "- " + "<br>".join(filter(None, parts))


def _stack_capacity(totals: Totals) -> Iterator[str]:
    rows = ([measure.name, *measure.cells(totals)] for measure in amounts.measures(totals))
    yield table(["Whole stack", *amounts.MOMENTS], rows, text_columns=1)
    if remarks := " ".join(amounts.remarks(totals)):
        yield remarks
