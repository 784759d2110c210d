"""What plain `pulumi` shows of a run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pulumi

from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.plan import Plan
from nodeplan.model.values import replace
from nodeplan.report import text
from nodeplan.report.contents import report
from nodeplan.report.page import Page
from nodeplan.report.reader import PLAIN_PULUMI
from nodeplan.report.sections import Changes, Notice, OldWarnings, Section, Steps, Table
from nodeplan.stack.handoff import Failed, Handoff, Waiting


def _escape(text: str) -> str:
    """Keeps text from a manifest or controller from acting on a terminal or Pulumi's colours."""
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    return shown.replace("<{%", "<{ %").replace("##[", "# #[").replace("\n::", "\n: :")


def show(plan: Plan, shown: set[str]) -> None:
    """Logs each change with its cause, and the warnings, less what an earlier round has shown."""

    def is_fresh(news: str) -> bool:
        fresh = news not in shown
        shown.add(news)
        return fresh

    # Warnings are logged as such, so they are left out of the entries.
    for section in report(replace(plan, diagnostics=()), advice=PLAIN_PULUMI).sections:
        items = section.items if isinstance(section, Changes) else ()
        if fresh_items := tuple(item for item in items if is_fresh(repr(item))):
            pulumi.log.info(f"nodeplan's changes:\n{_render([Changes(fresh_items)])}")
    old = [each for each in report(plan).sections if isinstance(each, OldWarnings)]
    folded = {warning for each in old for warning in each.warnings}
    warnings = (
        describe([d]) for d in plan.diagnostics if d.severity == "warning" and d not in folded
    )
    if fresh := list(filter(is_fresh, filter(None, (*warnings, _render(old))))):
        pulumi.log.warn("\n".join(fresh))


def _render(sections: Iterable[Section]) -> str:
    text.write_sections(page := Page(), sections)
    return _escape(str(page))


def show_waiting(news: Waiting) -> None:
    state = "ready" if news.ready else f"{news.doing}: {news.message}"
    pulumi.log.info(_escape(f"{news.address}: {state}"), ephemeral=news.doing != "queued")


def describe(diagnostics: Iterable[Diagnostic]) -> str:
    return _escape("\n".join(str(replace(each, flag=None)) for each in diagnostics))


def announce(error: NodeplanError, handoff: Handoff | None) -> pulumi.RunError:
    """Tells the command line of a failure, and gives what to raise for the engine."""
    if handoff:
        handoff.tell(Failed(error.diagnostics))
    return pulumi.RunError(describe(error.diagnostics))


def conclude(plan: Plan, unfinished: Sequence[str]) -> None:
    document = report(plan, advice=PLAIN_PULUMI)
    if any(isinstance(each, Changes) for each in document.sections):
        totals = tuple(each for each in document.sections if isinstance(each, Steps | Table))
        text.write_summary(page := Page(), document)
        text.write_sections(page, totals)
        pulumi.log.info(_escape(str(page)))
    for notice in (each for each in document.sections if isinstance(each, Notice)):
        (pulumi.log.warn if notice.tone == "danger" else pulumi.log.info)(_render([notice]))
    if unfinished:
        pulumi.log.info(f"One more `pulumi up` finishes with {', '.join(unfinished)}.")
