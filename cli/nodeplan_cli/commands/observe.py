"""`nodeplan drift`, `status`, `output` and `servers`, which change nothing."""

from __future__ import annotations

import json

import click

from nodeplan.model.diagnostics import NodeplanError, error, nearest
from nodeplan.stack.config_files import read_config
from nodeplan.stack.review import Evaluation
from nodeplan_cli.commands import console, options
from nodeplan_cli.operations import observing
from nodeplan_cli.operations.program import offline_evaluation
from nodeplan_cli.operations.selection import selections
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.views.plain import json_text, printable
from nodeplan_cli.views.servers import selection_lines
from nodeplan_cli.views.status import status_lines, status_markdown

UNKNOWN_OUTPUT = error("unknown-output", "No such output")


def _stored(stack: str | None) -> Stored:
    return Stored(Stack.enter(stack), console.progress)


@click.command()
@options.stack
@options.formats("text", "markdown", "json")
def drift(stack: str | None, form: str) -> int:
    """Show what changed behind a stack's back.

    Compares the cluster with what was last applied, whatever the code says now, and names the
    field managers. Exits with 2 if there is drift.
    """
    with console.failing_as_a_plan(form, stack, drift=True):
        found = observing.stack_drift(_stored(stack))
    console.show_plan(found, form, drift=True)
    return 2 if found.changes else 0


@click.command()
@options.stack
@options.formats("text", "markdown", "json")
def status(stack: str | None, form: str) -> None:
    """Show readiness and capacity."""
    with console.failing_as_a_plan(form, stack):
        found = observing.stack_status(_stored(stack))
    if form == "json":
        console.show_json(**vars(found))
    else:
        console.lines(status_lines(found) if form == "text" else [status_markdown(found)])
        console.complain(found.diagnostics)


@click.command()
@click.argument("name", required=False)
@options.stack
@options.formats("text", "json")
def output(name: str | None, stack: str | None, form: str) -> None:
    """Show a stack's outputs.

    With a NAME, only that value. Secrets are masked.
    """
    outputs = observing.stack_outputs(_stored(stack))
    if name is not None and name not in outputs:
        guess = nearest(name, outputs)
        detail = f"The stack has no output {name}; it has: {', '.join(outputs) or 'none'}."
        fix = f"Did you mean {guess}?" if guess else "Export it with pulumi.export, and apply."
        raise NodeplanError(UNKNOWN_OUTPUT(detail, fix))
    if form == "json":
        click.echo(json_text(outputs if name is None else outputs[name]))
    elif name is None:
        console.lines(printable(f"{key} = {_text(value)}") for key, value in outputs.items())
    else:
        click.echo(printable(_text(outputs[name])))


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@click.command()
@click.argument("name", metavar="[CLASS]", required=False)
@click.option("--why", is_flag=True, help="Also name the test that each other server fails.")
@options.stack
@options.formats("text", "json")
def servers(name: str | None, why: bool, stack: str | None, form: str) -> None:
    """Show which servers a class selects, and why.

    A class that the stack declares is taken as declared, applied or not.
    """
    evaluation = Evaluation()
    if stack or Project.around():
        entered = Stack.enter(stack)
        config = read_config(entered.project, entered.name)
        evaluation = offline_evaluation(entered, config, console.progress)
    found = selections(evaluation, name)
    if form == "json":
        console.show_json(classes=found)
    else:
        console.lines(line for each in found for line in selection_lines(each, why=why))
        console.lines([] if found else ["There are no server classes."])
