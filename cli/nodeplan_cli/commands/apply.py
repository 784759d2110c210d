"""`nodeplan apply`, `destroy` and `rebind`: each shows a plan, asks, and carries it out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.consent import refuse_unconsented
from nodeplan.plan.fingerprint import check_staleness
from nodeplan.plan.inputs import Options
from nodeplan_cli.commands import console, options
from nodeplan_cli.operations import planning, saved
from nodeplan_cli.operations.counting import count_stack
from nodeplan_cli.operations.planning import PreparedPlan
from nodeplan_cli.operations.shortcuts import is_settled
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.views.progress import ApplyProgress

_NOT_APPLIED = "Nothing was applied."


@click.command()
@click.argument(
    "plan_file",
    required=False,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
)
@options.stack
@options.yes
@options.verbose
@options.allow_destroy
@options.override_policy
@options.no_wait
@options.timeout
@options.target
@options.exclude
def apply(
    plan_file: Path | None, stack: str | None, yes: bool, verbose: bool, **choices: Any
) -> None:
    """Plan, ask, apply and wait until ready.

    With a PLAN_FILE from `nodeplan plan --out` it does not ask, and refuses unless it would do
    exactly what that file shows.
    """
    reviewed = saved.load(plan_file) if plan_file else None
    chosen = Options(refreshes=True, **choices)
    if reviewed:
        is_its_stack = not stack or Stack(Project.find(), reviewed.stack).is_called(stack)
        if chosen.targets or chosen.excludes or not is_its_stack:
            raise click.UsageError(
                f"That plan is for the stack {reviewed.stack}, and has its own --target and "
                "--exclude. Leave those options out, or plan again."
            )
        stack, kept = reviewed.stack, reviewed.options
        chosen = replace(
            kept,
            allow_destroy=kept.allow_destroy or chosen.allow_destroy,
            override_policy=kept.override_policy or chosen.override_policy,
            wait=kept.wait and chosen.wait,
            timeout=chosen.timeout,
        )
    planned = planning.plan_stack(StoredStack.enter(stack, console.progress), chosen)
    if reviewed and (stale := reviewed.staleness(planned.fingerprint)):
        errors = [each for each in planned.plan.diagnostics if each.severity == "error"]
        # A plan that failed early has no digests, which proves nothing stale.
        raise NodeplanError(
            *(stale if planned.fingerprint["actions"] or not errors else ()), *errors
        )
    approved, brief = yes or reviewed is not None, reviewed is not None and not verbose
    _carry_out(planned, approved=approved, verbose=verbose, brief=brief)


@click.command()
@options.stack
@options.yes
@options.timeout
def destroy(stack: str | None, yes: bool, timeout: float | None) -> None:
    """Remove everything that a stack holds.

    It is its own consent to losing machines. Protected objects stop it, and retained ones stay.
    """
    chosen = Options(destroy=True, timeout=timeout, refreshes=True)
    planned = planning.plan_destruction(StoredStack.enter(stack, console.progress), chosen)
    _carry_out(planned, approved=yes)


@click.command()
@options.stack
@options.yes
@click.option("--recreate", is_flag=True, help="Create the objects that the new cluster lacks.")
@options.no_wait
@options.timeout
def rebind(stack: str | None, yes: bool, recreate: bool, wait: bool, timeout: float | None) -> None:
    """Accept a new cluster that holds the stack's objects.

    Move the objects first, as `clusterctl move` does, and point the stack at the new cluster.
    Nothing is written to the old one.
    """
    chosen = Options(rebind=True, wait=wait, timeout=timeout, refreshes=True)
    planned = planning.plan_stack(StoredStack.enter(stack, console.progress), chosen)
    if not planned.plan.failed:
        planning.check_rebind(planned, recreate=recreate)
    _carry_out(planned, approved=yes)


def _plan_again(planned: PreparedPlan) -> PreparedPlan:
    """Plans anew what no preflight will check once the person has answered.

    A destroy runs no program, and other resources would have begun before ours could object.
    """
    if not planned.options.destroy and not planned.others:
        return planned
    plan = planning.plan_destruction if planned.options.destroy else planning.plan_with_engine
    return plan(StoredStack(planned.stored.stack, console.progress), planned.options)


def _carry_out(
    planned: PreparedPlan, *, approved: bool, verbose: bool = False, brief: bool = False
) -> None:
    """Shows the plan, asks unless it is approved, and applies it. A `brief` one was read before."""
    plan, chosen = planned.plan, planned.options
    if brief and not plan.failed:
        console.show_recap(plan)
    else:
        console.show_plan(plan, verbose=verbose)
    if plan.failed:
        raise SystemExit(1)
    console.show_lines([""])
    if plan.missing_consent:
        raise NodeplanError(*refuse_unconsented(plan))
    for each in planned.review.cluster_plans:
        console.progress(f"In {each.inputs.snapshot.description}")
    if not approved:
        console.require_terminal(_NOT_APPLIED)
        if plan.changes or chosen.rebind:
            verb = "Destroy" if chosen.destroy else "Rebind" if chosen.rebind else "Apply"
            console.confirm(f"{verb} the stack {plan.stack}?", _NOT_APPLIED)
            if stale := check_staleness(planned.fingerprint, _plan_again(planned).fingerprint):
                raise NodeplanError(*stale)
    with ApplyProgress(Console(stderr=True), plan) as progress:
        left: Sequence[Diagnostic] = ()
        if not is_settled(planned):
            from nodeplan_cli.operations import applying  # Much, which a refusal can spare.

            left = applying.carry_out(planned, progress)
    console.complain(left)
    ending = "" if chosen.destroy else " Ready." if chosen.wait else " Readiness was not awaited."
    if names := [str(each.object) for each in left]:
        ending = f" Left as it is: {', '.join(names)}."
    count = partial(count_stack, planned.review)
    console.show_lines(["", *progress.closing(left, ending, count, awaited=chosen.wait)])
