"""One row for each of several stacks."""

from __future__ import annotations

from collections.abc import Sequence

from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct
from nodeplan.report import amounts, tables
from nodeplan.report.page import GAP, Page, Part
from nodeplan.report.plain import printable
from nodeplan.report.sections import Document
from nodeplan_cli.views import markup
from nodeplan_cli.views.status import StackStatus


class Row(Struct, frozen=True):
    stack: str
    summary: str
    figures: str
    grave: bool


def of_plan(plan: Plan, document: Document) -> Row:
    totals = plan.capacity
    figures = [f"nodes {amounts.NODES.course(totals)}"] if plan.pools else []
    figures += (
        [f"cost {tables.cost_course(totals)}"] if plan.pools and tables.has_prices(totals) else []
    )
    return Row(
        plan.stack,
        document.summary + ("; needs --allow-destroy" if plan.missing_consent else ""),
        ", ".join(figures),
        grave=document.grave,
    )


def of_status(status: StackStatus) -> Row:
    nodes = f"nodes {amounts.number(status.capacity.nodes)}" if status.components else ""
    return Row(status.stack, status.summary, nodes, any(not c.ready for c in status.components))


def write(page: Page, rows: Sequence[Row], heading: str = "All stacks") -> None:
    names = [printable(row.stack) for row in rows]
    column, width = max(map(len, names)) + GAP, max(len(row.figures) for row in rows)
    page.gap()
    page.text(heading, "strong")
    for name, row in zip(names, rows, strict=True):
        start: Part = (f"  {name:{column}}", "strong")
        figures = row.figures.ljust(width and width + GAP)
        summary: Part = (row.summary, "danger" if row.grave else "plain")
        if page.fits(len(start[0] + figures + row.summary)):
            page.row(start, (figures, "plain"), summary)
        else:
            page.row(start, (row.figures, "plain"))
            page.text(*summary, indent=4)


def markdown(rows: Sequence[Row]) -> str:
    cells = ([markup.code(row.stack), row.summary, row.figures] for row in rows)
    return markup.table(["Stack", "Status", "Capacity"], cells, text_columns=3)
