"""What plain `pulumi` shows of a run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pulumi

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan
from nodeplan.report import text
from nodeplan.report.contents import report
from nodeplan.report.page import Page
from nodeplan.stack.handoff import Waiting


def _safe(text: str) -> str:
    """Text from a manifest or controller must not act on a terminal or on Pulumi's colours."""
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    return shown.replace("<{%", "<{ %").replace("##[", "# #[").replace("\n::", "\n: :")


def show(plan: Plan, shown: set[str]) -> None:
    """Logs each change with its cause, and the warnings, less what an earlier round has shown."""

    def is_fresh(news: str) -> bool:
        fresh = news not in shown
        shown.add(news)
        return fresh

    # Warnings are logged as such, so they are left out of the entries.
    groups = report(replace(plan, diagnostics=())).groups
    if fresh_groups := [g for g in groups if is_fresh(repr((g.title, g.headline, g.lines)))]:
        page = Page()
        page.text("nodeplan's changes:")
        text.write_groups(page, fresh_groups)
        pulumi.log.info(_safe(str(page)))
    told, page = report(plan), Page()
    text.write_standing(page, told)
    folded = {each for standing in told.standing for each in standing.warnings}
    warnings = (str(d) for d in plan.diagnostics if d.severity == "warning" and d not in folded)
    if fresh := list(filter(is_fresh, filter(None, (*warnings, str(page))))):
        pulumi.log.warn(_safe("\n".join(fresh)))


def waiting(news: Waiting) -> None:
    state = "ready" if news.ready else f"waiting: {news.message}"
    pulumi.log.info(_safe(f"{news.address}: {state}"), ephemeral=True)


def failure(diagnostics: Iterable[Diagnostic]) -> str:
    return _safe("\n".join(str(replace(each, flag=None)) for each in diagnostics))


def conclude(plan: Plan, unfinished: Sequence[str]) -> None:
    if (told := report(plan)).entries:
        page = Page()
        text.write_summary(page, told)
        text.write_totals(page, told)
        pulumi.log.info(_safe(str(page)))
    if plan.missing_consent:
        pulumi.log.warn(
            f"This loses machines, so `pulumi up` refuses it until the stack config "
            f"nodeplan:allowDestroy lists: {', '.join(plan.missing_consent)}"
        )
    if unfinished:
        pulumi.log.info(f"One more `pulumi up` finishes with {', '.join(unfinished)}.")
