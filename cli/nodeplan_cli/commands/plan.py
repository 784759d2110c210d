"""`nodeplan plan`."""

from __future__ import annotations

from pathlib import Path

import click

from nodeplan.plan.inputs import Options
from nodeplan_cli.commands import console, options
from nodeplan_cli.operations import saved
from nodeplan_cli.operations.planning import plan_stack
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.project.stack import Stack


@click.command()
@options.stack
@options.formats("text", "markdown", "json")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="Save the plan, for `nodeplan apply FILE`.",
)
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 if anything would change.")
@console.verbose
@options.target
@options.exclude
@options.allow_destroy
@options.override_policy
@options.no_wait
def plan(
    stack: str | None,
    form: str,
    out: Path | None,
    detailed_exitcode: bool,
    verbose: bool,
    targets: tuple[str, ...],
    excludes: tuple[str, ...],
    allow_destroy: bool,
    override_policy: bool,
    no_wait: bool,
) -> int:
    """Show what an apply would do to the machines.

    Compares the program with the live cluster, and writes to neither cluster nor state. The
    options that it shares with `apply` show what an apply would do with them.
    """
    chosen = Options(
        targets=targets,
        excludes=excludes,
        allow_destroy=allow_destroy,
        override_policy=override_policy,
        wait=not no_wait,
        refreshes=True,
    )
    with console.failing_as_a_plan(form, stack):
        planned = plan_stack(Stored(Stack.enter(stack), console.progress), chosen, console.progress)
        result = planned.plan
        if out and not result.failed:
            saved.save(planned, out)
    console.show_plan(result, form, verbose=verbose)
    return 1 if result.failed else 2 if detailed_exitcode and result.changes else 0
