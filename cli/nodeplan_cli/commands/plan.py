"""`nodeplan plan`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click

from nodeplan.model.plan import Plan
from nodeplan.plan.inputs import Options
from nodeplan_cli.commands import console, options
from nodeplan_cli.commands.several import Stacks
from nodeplan_cli.operations.stored import StoredStack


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
    **choices: Any,
) -> int:
    """Show what an apply would do to the machines.

    Compares the program with the live cluster, and writes to neither cluster nor state. The
    options that it shares with `apply` show what an apply would do with them.
    """
    chosen = Stacks.of(stacks, all_stacks)
    if out and chosen.are_several:
        raise click.UsageError("--out saves the plan of one stack. Name just one.")
    plans = chosen.run(partial(_make_plan, Options(refreshes=True, **choices), out), form)
    console.show_plans(plans, form, together=chosen.are_several, verbose=verbose)
    return console.choose_exit_code(plans, detailed=detailed_exitcode)


def _make_plan(asked: Options, out: Path | None, stored: StoredStack) -> Plan:
    from nodeplan_cli.operations import planning  # Only now, while the state is being exported.

    planned = planning.plan_stack(stored, asked)
    if out and not planned.plan.failed:
        from nodeplan_cli.operations import saved

        saved.save(planned, out)
    return planned.plan
