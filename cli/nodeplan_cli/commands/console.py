"""Where results and complaints go: results to standard output, the rest to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from rich.console import Console

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.plan import FORMAT_VERSION, Plan
from nodeplan.model.values import replace
from nodeplan.plan.document import to_json, to_json_value
from nodeplan.report.contents import recap, report
from nodeplan.report.plain import dump_json, printable
from nodeplan.report.sections import Document, Grid
from nodeplan_cli.views import text

FILE_FAILED = error("file-failed", "A file cannot be read or written")
INTERNAL = error("internal-error", "nodeplan has met a fault of its own")
CANNOT_ASK = error("cannot-ask", "There is no terminal to ask on")
DECLINED = error("declined", "The plan was not approved")


def progress(message: str) -> None:
    """Says on standard error how the work goes."""
    click.echo(printable(message), err=True)


def show_lines(shown: Iterable[str]) -> None:
    for line in shown:
        click.echo(line)


def complain(diagnostics: Sequence[Diagnostic]) -> None:
    text.show_diagnostics(diagnostics, Console(stderr=True))


def require_terminal(otherwise: str) -> None:
    """Refuses to go on where nobody can be asked. `otherwise` says what then has not happened."""
    if not sys.stdin.isatty():
        raise NodeplanError(CANNOT_ASK(otherwise, "Pass --yes to go ahead."))


def confirm(question: str, otherwise: str) -> None:
    """Refuses to go on unless the person at the terminal says yes."""
    require_terminal(otherwise)
    answer = click.prompt(f"{question} [y/N]", default="", show_default=False, err=True)
    if answer.strip().lower() not in ("yes", "y"):
        raise NodeplanError(DECLINED(otherwise, ""))


def diagnose(failure: Exception) -> tuple[Diagnostic, ...]:
    """Turns any exception into diagnostics, so that no traceback is shown."""
    if isinstance(failure, NodeplanError):
        return tuple(failure.diagnostics)
    if isinstance(failure, OSError) and failure.filename:
        detail = f"{failure.filename}: {failure.strerror}."
        return (FILE_FAILED(detail, "Check the path and its permissions."),)
    fix = "Run it again with NODEPLAN_DEBUG=1, and report what that prints."
    return (INTERNAL(f"{type(failure).__name__}: {failure}", fix),)


def show_json(**fields: object) -> None:
    click.echo(dump_json({"format_version": FORMAT_VERSION, **to_json_value(fields)}))


def show(part: Document | Grid, form: str = "text") -> None:
    if form == "markdown":
        from nodeplan_cli.views.markdown import render  # Text need not wait for it.

        click.echo(render(part), nl=False)
    else:
        text.show([part], Console())


def show_plan(
    plan: Plan, form: str = "text", *, drift: bool = False, verbose: bool = False
) -> None:
    if form == "json":
        click.echo(dump_json(to_json(plan)))
    else:
        show(report(plan, drift=drift, verbose=verbose), form)
    if form != "text":
        complain([each for each in plan.diagnostics if each.severity == "error"])


def show_plans(
    plans: Sequence[Plan], form: str, *, together: bool, drift: bool = False, verbose: bool = False
) -> None:
    """Shows the only plan, or all `together`, with a row for each at the end."""
    if not together:
        show_plan(plans[0], form, drift=drift, verbose=verbose)
        return
    from nodeplan_cli.views.comment import render_comment  # One plan need not wait for these.
    from nodeplan_cli.views.overview import list_plans

    if form == "json":
        show_json(stacks=[to_json(plan) for plan in plans])
    elif form == "markdown":
        click.echo(render_comment(plans, limit=sys.maxsize, drift=drift, verbose=verbose), nl=False)
    else:
        documents = [report(plan, drift=drift, verbose=verbose) for plan in plans]
        text.show([*documents, list_plans([*zip(plans, documents, strict=True)])], Console())
    if form != "text":
        complain_of(plans)


def complain_of(plans: Iterable[Plan]) -> None:
    """Shows the errors of several plans, each under its stack's name."""
    complain(
        [
            replace(each, summary=f"{plan.stack}: {each.summary}")
            for plan in plans
            for each in plan.diagnostics
            if each.severity == "error"
        ]
    )


def choose_exit_code(plans: Sequence[Plan], *, detailed: bool) -> int:
    """Gives 1 if any plan failed, else 2 for changes if `detailed`, else 0."""
    if any(plan.failed for plan in plans):
        return 1
    return 2 if detailed and any(plan.changes for plan in plans) else 0


def show_recap(plan: Plan) -> None:
    show(recap(plan))


@contextmanager
def failing_as(blank: Plan, form: str, *, drift: bool = False) -> Iterator[None]:
    """Shows a failure as this plan's, for whoever asked for JSON or Markdown."""
    try:
        yield
    except Exception as failure:
        if form == "text" or isinstance(failure, click.ClickException | click.exceptions.Exit):
            raise
        show_plan(replace(blank, diagnostics=diagnose(failure)), form, drift=drift)
        raise click.exceptions.Exit(1) from None
