"""Has the engine carry out a reviewed plan, in as many passes as that takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.values import replace
from nodeplan.plan.allowances import hold_to_drafts
from nodeplan.plan.fingerprint import Fingerprint
from nodeplan.plan.health import collect_pod_counts
from nodeplan.plan.inputs import Options
from nodeplan.plan.selection import HELD
from nodeplan.runtime.waiting import INTERRUPTED
from nodeplan.stack.handoff import Handoff, Request
from nodeplan.stack.progress import report_progress
from nodeplan_cli.engine.locks import LOCKED
from nodeplan_cli.engine.process import QUICK_PYTHON
from nodeplan_cli.engine.updates import Operation, Outcome, run_engine
from nodeplan_cli.operations import deletions, recording, retrying
from nodeplan_cli.operations.planning import PreparedPlan, list_engine_targets
from nodeplan_cli.operations.watching import Watcher
from nodeplan_cli.views.progress import ApplyProgress

NOT_SETTLING = error("not-settling", "The apply does not come to an end")

_MOST_PASSES = 6
"""For each step of the plan. A rotation whose successor has to grow takes three."""


def carry_out(planned: PreparedPlan, reporter: ApplyProgress) -> Sequence[Diagnostic]:
    """Applies or destroys. Gives the pools left as they are against the plan, and why."""
    try:
        left = (destroy if planned.options.destroy else apply)(planned, reporter)
    except NodeplanError as failure:
        codes = {each.code for each in failure.diagnostics}
        if LOCKED.name not in codes:
            ending = "interrupted" if INTERRUPTED.name in codes else "failed"
            recording.close(planned, ending, (), reporter.note)
        raise
    recording.close(planned, "succeeded", left, reporter.note)
    return left


def apply(planned: PreparedPlan, reporter: ApplyProgress) -> Sequence[Diagnostic]:
    if not planned.stored.exists:
        planned.stored.backend.create()
    left = _run_program(planned, reporter)
    deletions.confirm(planned, left)
    return left


def destroy(planned: PreparedPlan, reporter: ApplyProgress) -> Sequence[Diagnostic]:
    # `pulumi destroy` only deletes, so whatever else is needed takes a run of the program.
    if planned.has_writes:
        if left := apply(planned, reporter):
            raise NodeplanError(*(replace(each, severity="error") for each in left))
        _run(planned, "destroy", reporter)
    elif planned.stored.exists:
        _drop_missing(planned, reporter)
        with deletions.gating(planned) as gate:
            _run(planned, "destroy", reporter, program=gate)
    deletions.confirm(planned)
    return ()


def _run_program(planned: PreparedPlan, reporter: ApplyProgress) -> Sequence[Diagnostic]:
    reviewed, options = planned.fingerprint, _bound_options(planned)
    if options.destroy:
        del reviewed["declarations"], reviewed["cluster"]  # That plan was made with no program.
    if _drop_missing(planned, reporter):
        del reviewed["state"]
    targets = list_engine_targets(planned.stored, options, planned.unaffected)
    passes = _MOST_PASSES * max((pool.step or 1 for pool in planned.plan.pools), default=1)
    left: list[Diagnostic] = []
    for number in range(passes):
        request = Request(
            options,
            reviewed,
            has_state=bool(number or planned.stored.resources),
            is_first=not number,
            also_deleted=planned.also_deleted,
        )
        outcome = _run(planned, "up", reporter, request, targets=targets)
        for each in outcome.left:
            if each.code == HELD.name:
                left.append(each)
            elif not options.wait:
                left.append(each)
                options = replace(options, excludes=(*options.excludes, each.address or ""))
            else:
                reporter.note(f"{each.object}: {each.detail}")
        if not outcome.unfinished:
            return left
        reviewed = _keep_lasting(reviewed)
        options = replace(options, pod_counts=collect_pod_counts(planned.review.drafts))
    detail = f"{', '.join(outcome.unfinished)} still needs work after {passes} passes."
    raise NodeplanError(NOT_SETTLING(detail, "Look for another writer with `nodeplan drift`."))


def _keep_lasting(reviewed: Fingerprint) -> Fingerprint:
    """Keeps the digests that outlast a first run, which changes the state and the objects."""
    return {name: reviewed[name] for name in ("cluster", "declarations") if name in reviewed}


def _bound_options(planned: PreparedPlan) -> Options:
    """Holds --allow-destroy to the losses that the plan showed."""
    settings = planned.stored.read_settings(planned.options)[0]
    return hold_to_drafts(settings, planned.review.drafts).options


def _drop_missing(planned: PreparedPlan, reporter: ApplyProgress) -> bool:
    """Refreshes protected entries whose objects are gone, which Pulumi keeps until then."""
    urns = [urn for each in planned.review.cluster_plans for urn in each.draft.to_refresh]
    if urns:
        _run(planned, "refresh", reporter, targets=urns)
    return bool(urns)


def _run(
    planned: PreparedPlan,
    operation: Operation,
    reporter: ApplyProgress,
    request: Request | None = None,
    *,
    targets: Sequence[str] = (),
    program: Callable[[Handoff], None] | None = None,
) -> Outcome:
    """Runs the engine until it succeeds, past a dead run's lock and passing faults, or raises."""
    backend, watcher = planned.stored.backend, Watcher(planned, reporter)
    request = request or Request(planned.options, None)

    def attempt(*, again: bool = False) -> Outcome:
        variables, entry = _choose_variables(planned, again=again), recording.make_entry(planned)
        signed = replace(request.options, signatures=entry.sign_pools())
        asked = replace(request, options=signed)
        if again:
            reviewed = request.reviewed and _keep_lasting(request.reviewed)
            asked = replace(asked, reviewed=reviewed, has_state=True, is_first=False)
        return run_engine(
            backend,
            operation,
            asked,
            listener=watcher,
            targets=targets,
            variables=variables,
            message=str(entry),
            program=program,
        )

    def announce(problem: Diagnostic, pause: float) -> None:
        failed = planned.stored.config.redactor.redact_diagnostic(problem)
        reporter.note(f"Trying again in {pause:g} s, as {failed.object} failed: {failed.detail}")

    outcome = attempt()
    if outcome.lock_holders and all(holder.is_our_dead_run for holder in outcome.lock_holders):
        for holder in outcome.lock_holders:
            reporter.note(f"Clearing the lock of a run that was killed: {holder}")
            holder.forget()
        backend.break_lock()
        recording.record_killed(planned.stored, outcome.lock_holders, reporter.note)
        outcome = attempt()
    outcome = retrying.retry(
        outcome, partial(attempt, again=True), has_given_up=watcher.has_given_up, announce=announce
    )
    if outcome.interrupted:
        detail = "What was done so far stays, and nothing more is written or removed."
        stopped = INTERRUPTED(detail, "Run the command again to go on.")
        raise NodeplanError(stopped, *report_progress(planned.review))
    if not outcome.succeeded:
        problems = watcher.explain(outcome.problems)
        problems += [] if outcome.lock_holders else report_progress(planned.review)
        raise NodeplanError(*map(planned.stored.config.redactor.redact_diagnostic, problems))
    return outcome


def _choose_variables(planned: PreparedPlan, *, again: bool) -> dict[str, str]:
    stored = planned.stored
    defaults: dict[str, str] = {}
    is_only_ours = not planned.others and not stored.state.others
    if is_only_ours and stored.read_settings(planned.options)[0].project_id:
        # Each checkpoint rewrites the whole state, and the owner annotations can replace them.
        defaults |= {"PULUMI_EXPERIMENTAL": "true", "PULUMI_SKIP_CHECKPOINTS": "true"}
    may_exist = again and is_only_ours  # A write may have gone through although it failed.
    if may_exist or _needs_upserts(planned):
        defaults["PULUMI_K8S_UPSERT_EXISTING_OBJECTS"] = "true"
    variables = {name: os.environ.get(name, value) for name, value in defaults.items()}
    is_our_python = not stored.stack.project.has_own_python
    return variables | QUICK_PYTHON if is_only_ours and is_our_python else variables


def _needs_upserts(planned: PreparedPlan) -> bool:
    """Whether the plugin must write over an object that it is asked to create, to adopt it.

    From 4.29 on it refuses to, which protects a renamed resource from being created and then
    deleted. The switch is for the whole provider, so it is on only while no other resource relies
    on that. The default provider is our own plugin, which is older and needs no switch.
    """
    adopts = any(
        write.recorded is None and cluster_plan.inputs.live.get(write.manifest.key) is not None
        for cluster_plan in planned.review.cluster_plans
        for write_set in cluster_plan.draft.write_sets
        if write_set.item and write_set.item.declaration.provider
        for write in write_set.writes
    )
    return adopts and not any(
        event.operation.startswith(("create", "replace")) and event.is_kubernetes
        for event in planned.others or ()
    )
