"""One row for each of several stacks."""

from __future__ import annotations

from collections.abc import Sequence

from nodeplan.model.plan import Plan
from nodeplan.report import amounts, tables
from nodeplan.report.sections import Column, Document, Grid, GridRow
from nodeplan_cli.views.status import StackStatus


def list_plans(stacks: Sequence[tuple[Plan, Document]]) -> Grid:
    noun = "Path" if any(plan.review for plan, _ in stacks) else "Stack"
    return _build_grid(noun, "Plan", [_sum_up_plan(*stack) for stack in stacks])


def list_statuses(found: Sequence[StackStatus | Plan]) -> Grid:
    """Sums up each stack. One that could not be read comes as a failed plan."""
    return _build_grid("Stack", "Status", [*map(_sum_up_status, found)])


def _build_grid(noun: str, summary: str, rows: Sequence[GridRow]) -> Grid:
    columns = Column(noun, "name"), Column("Capacity", "figure"), Column(summary, "words")
    return Grid(columns, tuple(rows), caption=f"All {noun.lower()}s")


def _sum_up_plan(plan: Plan, document: Document) -> GridRow:
    figures = f"nodes {amounts.NODES.spell_course(plan.capacity)}" if plan.pools else ""
    if plan.pools and tables.has_prices(plan.capacity):
        cost = tables.spell_cost(plan.capacity, at_most=tables.is_cost_a_bound(plan.pools))
        figures += f", cost {cost}"
    summary = document.summary + ("; needs --allow-destroy" if plan.missing_consent else "")
    return GridRow((plan.stack, figures, summary), "danger" if document.grave else "plain")


def _sum_up_status(status: StackStatus | Plan) -> GridRow:
    if isinstance(status, Plan):
        return GridRow((status.stack, "", "could not be read"), "danger")
    nodes = f"nodes {amounts.spell_number(status.capacity.nodes)}" if status.components else ""
    is_ready = all(each.ready for each in status.components)
    return GridRow((status.stack, nodes, status.summary), "plain" if is_ready else "danger")
