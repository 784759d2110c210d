"""What can be learnt from the state and the cluster alone: drift, status and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from nodeplan.cluster.survey import AlsoCreated, Cluster
from nodeplan.declare.declaration import Declaration
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, has_errors
from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct, replace
from nodeplan.plan import ownership
from nodeplan.plan.drift import describe_edits, list_drifted
from nodeplan.plan.inputs import Options, PlanInputs
from nodeplan.stack.planning import StackPlanner
from nodeplan.stack.state import conceal
from nodeplan_cli.operations.program import evaluate_nothing, evaluate_offline
from nodeplan_cli.operations.stored import StoredStack


class Survey(Struct, frozen=True):
    parts: list[tuple[Cluster, PlanInputs]]
    diagnostics: tuple[Diagnostic, ...]


def survey(stored: StoredStack) -> Survey:
    planner, (settings, found) = StackPlanner(stored.state), stored.read_settings(Options())
    parts = [
        (target.cluster, planner.read_inputs(target, (), AlsoCreated(), settings))
        for target in planner.find_targets(evaluate_nothing(stored.config))
        if target.cluster
    ]
    # These commands are about the cluster, so one that cannot be read is no small matter.
    found += (replace(note, severity="error") for note in planner.notes)
    for _, inputs in parts:
        found += inputs.snapshot.diagnostics
        found += filter(None, [ownership.check_cluster(inputs)])
        found += ownership.check_state(inputs)
    if has_errors(found):
        raise NodeplanError(*found)
    return Survey(parts, tuple(found))


def find_drift(stored: StoredStack) -> Plan:
    surveyed = survey(stored)
    drifted = [(inputs, list_drifted(inputs)) for _, inputs in surveyed.parts]
    declared = _collect_declarations(stored) if any(changes for _, changes in drifted) else ()
    notes: list[Diagnostic] = []
    for inputs, changes in drifted:
        providers = set(inputs.providers.values())
        built = [each.build(inputs.live.served) for each in declared if each.provider in providers]
        notes += describe_edits(changes, built, inputs)
    return Plan(
        project=stored.stack.project.name,
        stack=stored.stack.name,
        changes=tuple(change for _, changes in drifted for change in changes),
        diagnostics=(*surveyed.diagnostics, *notes),
    )


def _collect_declarations(stored: StoredStack) -> Sequence[Declaration]:
    """Drift does not need the program, so one that fails only leaves the advice less exact."""
    with suppress(NodeplanError):
        return evaluate_offline(stored.stack, stored.config, lambda _: None).declarations
    return ()


def read_outputs(stored: StoredStack) -> dict[str, Any]:
    roots = (each for each in stored.resources if each["type"] == "pulumi:pulumi:Stack")
    return dict(conceal(next(roots, {}).get("outputs") or {}))
