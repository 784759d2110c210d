"""`nodeplan plan`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from nodeplan.model.plan import Plan
from nodeplan.plan.inputs import Options
from nodeplan_cli.commands import options, several
from nodeplan_cli.operations import saved
from nodeplan_cli.operations.planning import plan_stack
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.toolchain import Progress


@click.command()
@options.stacks
@options.all_stacks
@options.formats("text", "markdown", "json")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="Save the plan, for `nodeplan apply FILE`.",
)
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 if anything would change.")
@options.verbose
@options.target
@options.exclude
@options.allow_destroy
@options.override_policy
@options.no_wait
def plan(
    stacks: tuple[str, ...],
    all_stacks: bool,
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
    if out and several.choose(stacks, all_stacks):
        raise click.UsageError("--out saves the plan of one stack. Name just one.")
    work = partial(_plan, chosen, out)
    plans = several.make_and_show(work, stacks, all_stacks, form, verbose=verbose)
    return several.worst_code(
        1 if each.failed else 2 if detailed_exitcode and each.changes else 0 for each in plans
    )


def _plan(chosen: Options, out: Path | None, stack: str | None, progress: Progress) -> Plan:
    planned = plan_stack(Stored.enter(stack, progress), chosen, progress)
    if out and not planned.plan.failed:
        saved.save(planned, out)
    return planned.plan
