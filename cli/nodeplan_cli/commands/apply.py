"""`nodeplan apply`, `destroy` and `rebind`: each shows a plan, asks, and carries it out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import click
from rich.console import Console

from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.consent import refusals
from nodeplan.plan.fingerprint import staleness
from nodeplan.plan.inputs import Options
from nodeplan_cli.commands import console, options
from nodeplan_cli.operations import planning, saved
from nodeplan_cli.operations.planning import Planned
from nodeplan_cli.operations.stored import Stored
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
    plan_file: Path | None,
    stack: str | None,
    yes: bool,
    verbose: bool,
    allow_destroy: bool,
    override_policy: bool,
    no_wait: bool,
    timeout: float | None,
    targets: tuple[str, ...],
    excludes: tuple[str, ...],
) -> None:
    """Plan, ask, apply and wait until ready.

    With a PLAN_FILE from `nodeplan plan --out` it does not ask, and refuses unless it would do
    exactly what that file shows.
    """
    reviewed = saved.load(plan_file) if plan_file else None
    base = Options(targets=targets, excludes=excludes, refreshes=True)
    if reviewed:
        is_its_stack = not stack or Stack(Project.find(), reviewed.stack).is_called(stack)
        if targets or excludes or not is_its_stack:
            raise click.UsageError(
                f"That plan is for the stack {reviewed.stack}, and has its own --target and "
                "--exclude. Leave those options out, or plan again."
            )
        base, stack = reviewed.options, reviewed.stack
    chosen = replace(
        base,
        allow_destroy=base.allow_destroy or allow_destroy,
        override_policy=base.override_policy or override_policy,
        wait=base.wait and not no_wait,
        timeout=timeout,
    )
    planned = planning.plan_stack(Stored.enter(stack, console.progress), chosen, console.progress)
    if reviewed and (stale := reviewed.staleness(planned.fingerprint)):
        errors = [each for each in planned.plan.diagnostics if each.severity == "error"]
        # A plan that failed early has no digests, which proves nothing stale.
        raise NodeplanError(
            *(stale if planned.fingerprint["actions"] or not errors else ()), *errors
        )
    approved, brief = yes or reviewed is not None, reviewed is not None and not verbose
    _carry_out(planned, approved=approved, again=_replan_others, verbose=verbose, brief=brief)


@click.command()
@options.stack
@options.yes
@options.timeout
def destroy(stack: str | None, yes: bool, timeout: float | None) -> None:
    """Remove everything that a stack holds.

    It is its own consent to losing machines. Protected objects stop it, and retained ones stay.
    """
    chosen = Options(destroy=True, timeout=timeout, refreshes=True)

    def plan(stored: Stored) -> Planned:
        return planning.plan_destruction(stored, chosen)

    _carry_out(
        plan(Stored.enter(stack, console.progress)),
        approved=yes,
        again=lambda was: plan(_reopen(was)),
    )


@click.command()
@options.stack
@options.yes
@click.option("--recreate", is_flag=True, help="Create the objects that the new cluster lacks.")
@options.no_wait
@options.timeout
def rebind(
    stack: str | None, yes: bool, recreate: bool, no_wait: bool, timeout: float | None
) -> None:
    """Accept a new cluster that holds the stack's objects.

    Move the objects first, as `clusterctl move` does, and point the stack at the new cluster.
    Nothing is written to the old one.
    """
    chosen = Options(rebind=True, wait=not no_wait, timeout=timeout, refreshes=True)
    planned = planning.plan_stack(Stored.enter(stack, console.progress), chosen, console.progress)
    if not planned.plan.failed:
        planning.check_rebind(planned, recreate=recreate)
    _carry_out(planned, approved=yes, again=_replan_others)


def _reopen(planned: Planned) -> Stored:
    return Stored(planned.stored.stack, console.progress)


def _replan_others(planned: Planned) -> Planned:
    """Plans other resources again: they would have begun before the preflight could object."""
    return (
        planning.plan_with_engine(_reopen(planned), planned.options) if planned.others else planned
    )


def _carry_out(
    planned: Planned,
    *,
    approved: bool,
    again: Callable[[Planned], Planned],
    verbose: bool = False,
    brief: bool = False,
) -> None:
    """Shows the plan, asks unless it is approved, and applies it.

    `again` plans anew once the person has answered. `brief` is for a plan that has been read.
    """
    plan, chosen = planned.plan, planned.options
    if brief and not plan.failed:
        console.show_recap(plan)
    else:
        console.show_plan(plan, verbose=verbose)
    if plan.failed:
        raise SystemExit(1)
    console.lines([""])
    if plan.missing_consent:
        raise NodeplanError(*refusals(plan))
    for each in planned.review.cluster_plans:
        console.progress(f"In {each.inputs.snapshot.description}")
    if not approved:
        console.require_terminal(_NOT_APPLIED)
        if plan.changes or chosen.rebind:
            verb = "Destroy" if chosen.destroy else "Rebind" if chosen.rebind else "Apply"
            console.confirm(f"{verb} the stack {plan.stack}?", _NOT_APPLIED)
            if stale := staleness(planned.fingerprint, again(planned).fingerprint):
                raise NodeplanError(*stale)
    with ApplyProgress(Console(stderr=True), plan) as progress:
        left = () if planned.is_settled() else _update(planned, progress)
    console.complain(left)
    ending = "" if chosen.destroy else " Ready." if chosen.wait else " Readiness was not awaited."
    if names := [str(each.object) for each in left]:
        ending = f" Left as it is: {', '.join(names)}."
    console.lines(["", *progress.closing(left, ending)])


def _update(planned: Planned, progress: ApplyProgress) -> Sequence[Diagnostic]:
    from nodeplan_cli.operations import applying  # It imports much that a refusal can spare.

    return applying.carry_out(planned, progress)
