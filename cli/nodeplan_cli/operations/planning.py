"""Makes a stack's plan: in this process where that gives the same result, else with the engine."""

from __future__ import annotations

import hmac
import json
import os
import re
from collections.abc import Sequence
from importlib import import_module

from nodeplan.kinds.registry import index_apis
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import is_known
from nodeplan.model.plan import DELETED_OUTSIDE, Plan
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan.containers import OtherDeletion
from nodeplan.plan.fingerprint import Fingerprint
from nodeplan.plan.inputs import Options
from nodeplan.plan.removal import PROTECTED
from nodeplan.plan.selection import HELD_BACK
from nodeplan.stack.planning import Evaluation, StackPlan, StackPlanner, check_admission
from nodeplan.stack.registrations import Registered, Registrations
from nodeplan.stack.state import HOOK_NAME, PROVIDER_TYPE
from nodeplan_cli.engine.events import ResourceEvent, list_changes, shorten_urn
from nodeplan_cli.operations.program import evaluate_nothing, explain_failure, run_program
from nodeplan_cli.operations.stored import StoredStack

UNGUARDED = error("program-unguarded", "The program no longer uses nodeplan")
NOT_MOVED = error("not-moved", "The new cluster lacks an object of the stack")
NOT_ONLY_A_MOVE = error("rebind-with-changes", "A rebind does not apply changes in the code")


class PreparedPlan(Struct, frozen=True):
    """A stack's plan, with all that an apply needs to carry it out."""

    stored: StoredStack
    options: Options
    review: StackPlan
    others: Sequence[ResourceEvent] | None = None
    """What the engine would do to the program's other resources; None if it was not asked."""
    unaffected: Sequence[str] = ()
    """If other resources depend on what is excluded: the URNs of all the rest."""
    registrations: Registrations = field(default_factory=Registrations)
    also_deleted: tuple[OtherDeletion, ...] = ()

    @property
    def plan(self) -> Plan:
        changes = map(self.stored.config.redactor.redact_change, list_changes(self.others or ()))
        return replace(self.review.plan, changes=(*self.review.plan.changes, *changes))

    @property
    def fingerprint(self) -> Fingerprint:
        key = "".join(each.inputs.snapshot.uid for each in self.review.cluster_plans).encode()
        # Pulumi ends the name of a new resource with digits that differ in every preview.
        new = {event.name for event in self.others or () if event.operation.startswith("create")}
        chosen = re.compile(
            rf"(?:{'|'.join(map(re.escape, new))})-?[0-9a-f]{{7,8}}" if new else "^$"
        )

        def digest(event: ResourceEvent) -> str:
            text = chosen.sub("", json.dumps([event.before, event.after], sort_keys=True))
            return hmac.new(key, text.encode(), "sha256").hexdigest()[:32]

        resources = {
            f"{event.urn} ({event.operation})": digest(event) for event in self.others or ()
        }
        return self.review.fingerprint | {"resources": resources}

    @property
    def has_writes(self) -> bool:
        """Whether more than deletions is needed, which only our preflight can ask for."""
        return any(each.draft.write_sets for each in self.review.cluster_plans)


def list_engine_targets(
    stored: StoredStack, options: Options, unaffected: Sequence[str] = ()
) -> Sequence[str]:
    """Lists the URNs that keep the engine off other resources under --target; else none."""
    if not options.targets and not unaffected:
        return ()
    held = (entry.manifest.key for entry in stored.state.objects if entry.cluster)
    kinds = dict.fromkeys((*index_apis(), *((key.group, key.kind) for key in held)))
    objects = (f"**kubernetes:{group}/*:{kind}::**" for group, kind in kinds)
    return "**nodeplan:**", "**pulumi:providers:**", *objects, *unaffected


def plan_stack(stored: StoredStack, options: Options) -> PreparedPlan:
    """Plans in this process, unless the program needs what only the engine can give."""
    if stored.stack.project.has_own_python or os.environ.get("NODEPLAN_PLAN") == "engine":
        return plan_with_engine(stored, options)
    import_module("nodeplan.runtime.collection")  # Before a secret config waits for the export.
    run = run_program(stored.stack, stored.config, stored.progress)
    # With no component, only a process of its own shows whether the program imports nodeplan.
    if stored.state.others or run.needs_engine or not (run.guarded or run.failure):
        return plan_with_engine(stored, options)
    if run.failure:
        raise NodeplanError(*explain_failure(run.failure, stored.stack, stored.config))
    evaluation = _add_provider_ids(run.evaluation, run.registrations, stored)
    if not evaluation or not all(is_known(each.args) for each in evaluation.declarations):
        return plan_with_engine(stored, options)
    planned = _plan_evaluation(stored, options, evaluation, None)
    return replace(planned, registrations=run.registrations)


def _add_provider_ids(
    evaluation: Evaluation, registrations: Registrations, stored: StoredStack
) -> Evaluation | None:
    """Gives each explicit provider its stored ID. None if one's settings are not as stored."""
    known = {each["urn"]: each for each in stored.resources if each["type"] == PROVIDER_TYPE}
    instances = {}
    for urn, provider in registrations.providers.items():
        if urn not in known or Registered.of(known[urn]) != provider:
            return None
        instances[urn.split("::", 3)[3]] = known[urn]["id"]
    connections = [replace(c, instance=instances.get(c.provider)) for c in evaluation.connections]
    return replace(evaluation, connections=connections)


def plan_with_engine(stored: StoredStack, options: Options) -> PreparedPlan:
    """Plans from the engine's preview, which also covers the program's other resources."""
    from nodeplan.stack.handoff import Request  # Most plans need not wait for these.
    from nodeplan_cli.engine.updates import run_engine

    request = Request(options, None, has_state=bool(stored.resources))
    targets = list_engine_targets(stored, options)
    with stored.backend.standing_in(unless=stored.exists):
        outcome = run_engine(stored.backend, "preview", request, targets=targets)
    if outcome.interrupted:
        raise KeyboardInterrupt
    problems = [stored.config.redactor.redact_diagnostic(each) for each in outcome.problems]
    if not stored.exists:
        # The preview ran in a backend of its own, where a StackReference finds nothing.
        fix = f"If that stack exists, first run `pulumi stack init {stored.stack.reference}`."
        problems = [replace(p, fix=fix) if "unknown stack" in p.detail else p for p in problems]
    if outcome.evaluation is None:
        # The engine's complaint about our hook is said better below.
        problems = [each for each in problems if HOOK_NAME not in each.detail]
        if problems:
            raise NodeplanError(*problems)
    evaluation = outcome.evaluation or evaluate_nothing(stored.config)
    others = [event for event in outcome.events if not event.is_ours]
    unaffected: Sequence[str] = ()
    if outcome.unaffected and not options.targets:
        unaffected = (*outcome.unaffected, *(s.urn for s in others if s.operation == "delete"))
        fix = "Apply it together with that, or after it."
        problems += (
            HELD_BACK("It depends on an excluded pool.", fix, at=event.address)
            for event in others
            if event.change and event.urn not in unaffected
        )
        others = [event for event in others if event.urn in unaffected]
    planned = _plan_evaluation(stored, options, evaluation, others)
    if outcome.evaluation is None and (planned.review.plan.changes or planned.has_writes):
        detail = "None of its checks would run, and Pulumi would delete the stack's objects unseen."
        problems.append(UNGUARDED(detail, "Keep `import nodeplan` in it until they are gone."))
    planned = replace(planned, unaffected=unaffected)
    return planned if planned.plan.failed else _add_diagnostics(planned, problems)


def plan_destruction(stored: StoredStack, options: Options) -> PreparedPlan:
    """Plans a destroy from the state alone, so that a broken program is no obstacle."""
    others = [ResourceEvent("delete", urn, {}, None) for urn in reversed(stored.state.others)]
    planned = _plan_evaluation(stored, options, evaluate_nothing(stored.config), others)
    protected = {each["urn"] for each in stored.resources if each.get("protect")}
    fix = "Apply it with protect=False first."
    refusals = [
        PROTECTED("It was applied with protect=True.", fix, at=shorten_urn(event.urn))
        for event in others
        if event.urn in protected
    ]
    return _add_diagnostics(planned, refusals)


def check_rebind(planned: PreparedPlan, *, recreate: bool) -> None:
    """Refuses a plan that would do more than move the stack to another cluster."""
    problems = []
    for change in planned.review.plan.changes:
        address = f"{change.kind}/{change.label}"
        repairs = change.action == "update" and all(field.drifted for field in change.fields)
        if change.cause == DELETED_OUTSIDE and not recreate:
            detail = "Creating it here could make a second pool, or take over the old cluster's."
            fix = "Move it first. If the old cluster is lost, pass --recreate."
            problems.append(NOT_MOVED(detail, fix, at=address))
        elif not repairs and not (recreate and change.action == "create"):
            detail = f"Apart from the move, the plan would {change.action} it."
            fix = "Rebind with the program that was last applied, and apply the rest afterwards."
            problems.append(NOT_ONLY_A_MOVE(detail, fix, at=address))
    if problems:
        raise NodeplanError(*problems)


def _plan_evaluation(
    stored: StoredStack,
    options: Options,
    evaluation: Evaluation,
    others: Sequence[ResourceEvent] | None,
) -> PreparedPlan:
    retained = {each["urn"] for each in stored.resources if each.get("retainOnDelete")}
    going = {
        event.urn for event in others or () if event.operation.startswith(("delete", "replace"))
    }
    objects = stored.state.other_objects
    also_deleted = tuple(objects[urn] for urn in sorted(going - retained) if urn in objects)
    evaluation = replace(evaluation, also_deleted=also_deleted)
    planner = StackPlanner(stored.state, stored.backend.read)
    review = check_admission(planner.plan(evaluation, stored.read_settings(options)[0]))
    options = replace(options, renamed=planner.renamed)
    return PreparedPlan(stored, options, review, others, also_deleted=also_deleted)


def _add_diagnostics(planned: PreparedPlan, diagnostics: Sequence[Diagnostic]) -> PreparedPlan:
    plan = planned.review.plan
    plan = replace(plan, diagnostics=(*plan.diagnostics, *diagnostics))
    return replace(planned, review=replace(planned.review, plan=plan))
