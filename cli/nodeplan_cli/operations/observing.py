"""What can be learnt from the state and the cluster alone: drift, status and outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nodeplan.cluster.survey import Promises
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.pools import Holder
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.kinds.registry import assemble
from nodeplan.model.capacity import Capacity
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, has_errors
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import Plan
from nodeplan.plan import ownership
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.drift import drift
from nodeplan.plan.inputs import Options, Situation
from nodeplan.plan.lineage import Lineage, base_key, is_retiring
from nodeplan.plan.machines import planned_pool
from nodeplan.plan.policy import totals
from nodeplan.plan.readiness import readiness
from nodeplan.plan.steps import declared_part
from nodeplan.stack.review import Reviewer
from nodeplan.stack.state import concealed
from nodeplan_cli.operations.stored import Stored
from nodeplan_cli.views.status import StackStatus, UnitStatus


@dataclass(frozen=True)
class _Survey:
    situations: list[Situation]
    diagnostics: tuple[Diagnostic, ...]


def _survey(stored: Stored) -> _Survey:
    reviewer, (settings, found) = Reviewer(stored.state), stored.settings(Options())
    situations = [
        reviewer.situation(site, (), Promises(), settings)
        for site in reviewer.sites(stored.without_program)
    ]
    # These commands are about the cluster, so one that cannot be read is no small matter.
    found += (replace(note, severity="error") for note in reviewer.notes)
    for situation in situations:
        found += situation.snapshot.diagnostics
        found += filter(None, [ownership.wrong_cluster(situation)])
        found += ownership.missing_from_state(situation)
    if has_errors(found):
        raise NodeplanError(*found)
    return _Survey(situations, tuple(found))


def stack_drift(stored: Stored) -> Plan:
    survey = _survey(stored)
    return Plan(
        project=stored.stack.project.name,
        stack=stored.stack.name,
        changes=tuple(change for situation in survey.situations for change in drift(situation)),
        diagnostics=survey.diagnostics,
    )


def stack_status(stored: Stored) -> StackStatus:
    survey = _survey(stored)
    clusters = [list(_statuses(situation)) for situation in survey.situations]
    sums = totals([[pool for _, pool in cluster if pool] for cluster in clusters])
    return StackStatus(
        stack=stored.stack.name,
        components=tuple(status for cluster in clusters for status, _ in cluster),
        capacity=sums.before,
        unknown_pools=sums.unknown_pools,
        diagnostics=survey.diagnostics,
    )


def _statuses(situation: Situation) -> Iterator[tuple[UnitStatus, PlannedPool | None]]:
    live = situation.live
    scope = Scope(declared=Objects(), before=live, after=live)
    applied = (declared_part(entry) for entry in situation.recorded.values() if entry.is_current)
    for unit in sorted(assemble(applied)[0], key=lambda unit: (unit.key.kind, unit.key.label)):
        seen, pool, capacity = readiness(unit, live), None, None
        found = tuple(filter(None, (live.get(manifest.key) for manifest in unit.objects)))
        if isinstance(unit.kind, Holder) and live.get(unit.key):
            twin = Unit(unit.kind, found)
            change = Change(mode="none", before=twin, after=twin)
            pool = planned_pool(unit.kind, Lineage(base_key(unit)), change, (), situation, scope)
            capacity = pool.plan.before
        elif isinstance(unit.kind, Holder):
            capacity = Capacity.of(0, None)
        status = UnitStatus(
            kind=unit.key.kind,
            namespace=unit.key.namespace,
            name=unit.key.name,
            state=seen.state,
            ready=seen.state == "ready",
            message=Redactor.of(None, unit).text(seen.message),
            capacity=capacity,
        )
        yield replace(status, retiring=is_retiring(unit)), pool


def stack_outputs(stored: Stored) -> dict[str, Any]:
    roots = (each for each in stored.resources if each["type"] == "pulumi:pulumi:Stack")
    return dict(concealed(next(roots, {}).get("outputs") or {}))
