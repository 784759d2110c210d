"""`nodeplan drift`, `status`, `output` and `servers`, which change nothing."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial

import click
from rich.console import Console

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.plan import Plan
from nodeplan.model.values import asdict
from nodeplan.model.words import did_you_mean
from nodeplan.report.plain import json_text, printable
from nodeplan.stack.configuration import default_connection
from nodeplan.stack.planning import Evaluation
from nodeplan_cli.commands import console, options
from nodeplan_cli.commands.several import Stacks
from nodeplan_cli.operations import observing
from nodeplan_cli.operations.program import NEEDS_ENGINE, evaluate_offline
from nodeplan_cli.operations.selection import explain_classes
from nodeplan_cli.operations.status import read_status
from nodeplan_cli.operations.stored import StoredStack, open_config
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.views import overview
from nodeplan_cli.views.servers import selection_lines
from nodeplan_cli.views.status import StackStatus, status_lines, status_markdown
from nodeplan_cli.views.text import page_on

UNKNOWN_OUTPUT = error("unknown-output", "No such output")


@click.command()
@options.stacks
@options.all_stacks
@options.formats("text", "markdown", "json")
@options.verbose
def drift(stacks: tuple[str, ...], all_stacks: bool, form: str, verbose: bool) -> int:
    """Show what changed behind a stack's back.

    Compares the cluster with what was last applied, whatever the code says now, and names the
    field managers. Exits with 2 if there is drift.
    """
    chosen = Stacks.of(stacks, all_stacks)
    plans = chosen.run(observing.find_drift, form, drift=True)
    console.show_plans(plans, form, together=chosen.are_several, drift=True, verbose=verbose)
    return console.choose_exit_code(plans, detailed=True)


@click.command()
@options.stacks
@options.all_stacks
@options.formats("text", "markdown", "json")
@click.option(
    "--all", "everyones", is_flag=True, help="Also the pools of other stacks, or of none."
)
@click.option("--machines", is_flag=True, help="List each machine: type, version, image and age.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 unless all is ready.")
def status(
    stacks: tuple[str, ...],
    all_stacks: bool,
    form: str,
    everyones: bool,
    machines: bool,
    detailed_exitcode: bool,
) -> int:
    """Show readiness and capacity.

    With what each pool's machines run, its range, and any hold, drift, outdated or stuck machine.
    """
    chosen = Stacks.of(stacks, all_stacks)
    found = chosen.run(partial(read_status, everyones=everyones, each_machine=machines), form)
    statuses = [each for each in found if isinstance(each, StackStatus)]
    if chosen.are_several:
        _show_statuses(found, form, machines)
    else:
        _show_status(statuses[0], form, machines)
    if len(statuses) < len(found):
        return 1
    return 2 if detailed_exitcode and not all(each.is_ready for each in statuses) else 0


def _show_status(found: StackStatus, form: str, each_machine: bool) -> None:
    if form == "json":
        console.show_json(**asdict(found))
        return
    if form == "text":
        console.show_lines(status_lines(found, each_machine=each_machine))
    else:
        console.show_lines([status_markdown(found, each_machine=each_machine)])
    console.complain(found.diagnostics)


def _show_statuses(found: Sequence[StackStatus | Plan], form: str, each_machine: bool) -> None:
    """Shows each stack, then a row for each. One that could not be read comes as a failed plan."""
    console.complain_of(each for each in found if isinstance(each, Plan))
    if form == "json":
        console.show_json(stacks=found)
        return
    rows = []
    for each in found:
        if isinstance(each, Plan):
            rows.append(overview.Row(each.stack, "could not be read", "", grave=True))
        else:
            _show_status(each, form, each_machine)
            console.show_lines([""])
            rows.append(overview.of_status(each))
    if form == "markdown":
        console.show_lines([overview.markdown(rows)])
    else:
        with page_on(Console()) as page:
            overview.write(page, rows)


@click.command()
@click.argument("name", required=False)
@options.stack
@options.formats("text", "json")
def output(name: str | None, stack: str | None, form: str) -> None:
    """Show a stack's outputs.

    With a NAME, only that value. Secrets are masked.
    """
    outputs = observing.read_outputs(StoredStack.enter(stack, console.progress))
    if name is not None and name not in outputs:
        detail = f"The stack has no output {name}; it has: {', '.join(outputs) or 'none'}."
        fix = did_you_mean(name, outputs, "Export it with pulumi.export, and apply.")
        raise NodeplanError(UNKNOWN_OUTPUT(detail, fix))
    if form == "json":
        click.echo(json_text(outputs if name is None else outputs[name]))
    elif name is None:
        console.show_lines(printable(f"{key} = {_spell(value)}") for key, value in outputs.items())
    else:
        click.echo(printable(_spell(outputs[name])))


def _spell(value: object) -> str:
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
    evaluation, default = Evaluation(), Connection()
    if stack or Project.containing():
        entered = Stack.enter(stack)
        config = open_config(entered, console.progress)
        evaluation = evaluate_offline(entered, config, console.progress)
        default = default_connection(config.values)
    found = explain_classes(evaluation, default, name)
    console.complain([each for each in evaluation.diagnostics if each.code == NEEDS_ENGINE.name])
    if form == "json":
        console.show_json(classes=found)
    else:
        console.show_lines(line for each in found for line in selection_lines(each, why=why))
        console.show_lines([] if found else ["There are no server classes."])
