"""Where results and complaints go: results to standard output, the rest to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from rich.console import Console

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.plan import FORMAT_VERSION, Plan
from nodeplan.plan.document import json_value, to_json
from nodeplan.report.contents import recap
from nodeplan.report.plain import json_text, printable
from nodeplan.report.text import write_document
from nodeplan_cli.views import markdown, text

FILE_FAILED = error("file-failed", "A file cannot be read or written")
INTERNAL = error("internal-error", "nodeplan has met a fault of its own")
CANNOT_ASK = error("cannot-ask", "There is no terminal to ask on")
DECLINED = error("declined", "The plan was not approved")


def progress(message: str) -> None:
    click.echo(printable(message), err=True)


def lines(shown: Iterable[str]) -> None:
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


def diagnostics_of(failure: Exception) -> Sequence[Diagnostic]:
    if isinstance(failure, NodeplanError):
        return failure.diagnostics
    if isinstance(failure, OSError) and failure.filename:
        detail = f"{failure.filename}: {failure.strerror}."
        return [FILE_FAILED(detail, "Check the path and its permissions.")]
    fix = "Run it again with NODEPLAN_DEBUG=1, and report what that prints."
    return [INTERNAL(f"{type(failure).__name__}: {failure}", fix)]


def show_json(**fields: object) -> None:
    click.echo(json_text({"format_version": FORMAT_VERSION, **json_value(fields)}))


def show_plan(
    plan: Plan, form: str = "text", *, drift: bool = False, verbose: bool = False
) -> None:
    if form == "json":
        click.echo(json_text(to_json(plan)))
    elif form == "markdown":
        click.echo(markdown.render_plan(plan, drift=drift, verbose=verbose), nl=False)
    else:
        text.show_plan(plan, Console(), drift=drift, verbose=verbose)
    if form != "text":
        complain([each for each in plan.diagnostics if each.severity == "error"])


def show_recap(plan: Plan) -> None:
    with text.page_on(Console()) as page:
        write_document(page, recap(plan))


@contextmanager
def failing_as_a_plan(form: str, stack: str | None, *, drift: bool = False) -> Iterator[None]:
    """Shows a failure as a failed plan, for whoever asked for JSON or Markdown."""
    try:
        yield
    except Exception as failure:
        if form == "text" or isinstance(failure, click.ClickException | click.exceptions.Exit):
            raise
        failed = Plan(stack=stack or "", diagnostics=tuple(diagnostics_of(failure)))
        show_plan(failed, form, drift=drift)
        raise SystemExit(1) from None
