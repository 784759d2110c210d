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
from nodeplan.model.words import suggest_nearest
from nodeplan.report.plain import dump_json, printable
from nodeplan.stack.configuration import read_default_connection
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
from nodeplan_cli.views.overview import list_statuses
from nodeplan_cli.views.servers import list_servers
from nodeplan_cli.views.status import StackStatus, build_status_document
from nodeplan_cli.views.text import show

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
    console.show(build_status_document(found, each_machine=each_machine), form)
    console.complain(found.diagnostics)


def _show_statuses(found: Sequence[StackStatus | Plan], form: str, each_machine: bool) -> None:
    """Shows each stack, then a row for each. One that could not be read comes as a failed plan."""
    console.complain_of(each for each in found if isinstance(each, Plan))
    if form == "json":
        console.show_json(stacks=found)
        return
    for each in found:
        if isinstance(each, StackStatus):
            _show_status(each, form, each_machine)
            click.echo()
    console.show(list_statuses(found), form)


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
        fix = suggest_nearest(name, outputs, "Export it with pulumi.export, and apply.")
        raise NodeplanError(UNKNOWN_OUTPUT(detail, fix))
    if form == "json":
        click.echo(dump_json(outputs if name is None else outputs[name]))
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
        default = read_default_connection(config.values)
    found = explain_classes(evaluation, default, name)
    console.complain([each for each in evaluation.diagnostics if each.code == NEEDS_ENGINE.name])
    if form == "json":
        console.show_json(classes=found)
    elif found:
        show([list_servers(each, why=why) for each in found], Console())
    else:
        click.echo("There are no server classes.")
