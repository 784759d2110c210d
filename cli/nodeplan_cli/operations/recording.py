"""Puts an apply into the stack's history: its plan first, and its end where that differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from datetime import datetime
from secrets import token_hex

from nodeplan.kinds.machines import MachineSpec
from nodeplan.kinds.pools import find_new_machine
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.objects import Objects
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options
from nodeplan.plan.secret_facts import SecretFact
from nodeplan.plan.selection import HELD
from nodeplan.stack.handoff import Request
from nodeplan.stack.progress import read_pool_states
from nodeplan_cli.engine.locks import LockOwner
from nodeplan_cli.engine.updates import run_engine
from nodeplan_cli.operations.history import find_unlisted
from nodeplan_cli.operations.journal import SOFTWARE, Entry, PoolEvent, format_time
from nodeplan_cli.operations.machines import make_speller
from nodeplan_cli.operations.planning import PreparedPlan
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.toolchain import Progress

_NOTHING = "**::nodeplan:history::**"
"""A target that no resource matches."""


def make_entry(planned: PreparedPlan) -> Entry:
    """Notes what the plan says of each pool that it changes, those that need consent first."""
    plan, events = planned.plan, {}
    changed = {change.pool_address for change in plan.changes}
    for cluster_plan in planned.review.cluster_plans:
        live, scope = cluster_plan.inputs.live, cluster_plan.draft.scope
        # What a cloud reports of the old machines says nothing of the new ones.
        asked = Objects(each.set("status", None) for each in (scope.after if scope else ()))
        for pool in cluster_plan.draft.pools:
            if pool.plan.address in changed or pool.plan.impact != "none":
                old, new = (pool.change.before, pool.change.after) if pool.change else (None, None)
                specs = [each.spec for each in pool.machines if each.count != 0]
                before = _spell_software(
                    old or next(iter(pool.outgoing), None), live, pool.secret_facts, specs
                )
                events[pool.plan.address] = before, _spell_software(new, asked, pool.secret_facts)
    result = None if planned.options.wait else "not awaited"
    pools = [
        PoolEvent(p.address, p.impact, headline or "changes settings", result, *events[p.address])
        for p in sorted(plan.pools, key=lambda pool: not pool.needs_consent)
        if p.address in events
        for headline in [" ".join(p.headline.split())]
    ]
    return Entry(
        command=f"nodeplan {'destroy' if planned.options.destroy else 'apply'}", pools=pools
    )


def _qualify_done(pool: PoolPlan) -> str | None:
    """How a pool stands once its change is made, if that is anything less than done."""
    if pool.outlasts_apply:
        return "still under way"
    if pool.starts_later:
        return "scheduled"
    return "new machines only" if pool.impact == "new-only" and pool.nodes_outdated != 0 else None


def _spell_software(
    unit: Unit | None, objects: Objects, secrets: Set[SecretFact], specs: Sequence[MachineSpec] = ()
) -> dict[str, str]:
    """Spells what these machines run or, with none, what the unit would make."""
    if unit is None:
        return {}
    made = find_new_machine(unit, objects)
    shown = list(map(make_speller(secrets), specs or [made]))
    found = {name: {getattr(each, name) for each in shown} - {None, ""} for name in SOFTWARE}
    return {name: ", ".join(sorted(texts)) for name, texts in found.items() if texts}


def close(planned: PreparedPlan, ending: str, left: Sequence[Diagnostic], note: Progress) -> None:
    """Adds each pool's result and any image that its cloud chose, if the plan does not tell all."""
    entry = make_entry(planned)
    results = {why.address: "held" if why.code == HELD.name else "not started" for why in left}
    reimaged = {
        pool.address
        for pool in entry.pools
        if pool.impact in ("roll", "rotate", "recreate")
        and "image" in pool.before.keys() - pool.after.keys()
    }
    runs: dict[str, dict[str, str]] = {}
    usual = "done" if ending == "succeeded" and planned.options.wait else None
    with suppress(NodeplanError):  # Then the pools stay as planned, with no result.
        for cluster_plan in planned.review.cluster_plans if ending != "succeeded" else ():
            states = {str(pool): state.lower() for pool, state in read_pool_states(cluster_plan)}
            results = states | results
        done = {address for address in reimaged if results.get(address, usual) == "done"}
        runs = dict(_read_running(planned, done))
    for each in planned.plan.pools:
        if results.get(each.address, usual) == "done" and (less := _qualify_done(each)):
            results[each.address] = less
    pools = [
        replace(
            pool,
            result=results.get(pool.address, pool.result),
            after={**runs.get(pool.address, {}), **pool.after},
        )
        for pool in entry.pools
    ]
    if pools != entry.pools:
        _add(planned.stored, replace(entry, ending=ending, pools=pools), note)


def _read_running(
    planned: PreparedPlan, addresses: set[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    for cluster_plan in planned.review.cluster_plans:
        pools = (pool for pool in cluster_plan.draft.pools if pool.plan.address in addresses)
        units = [(p, p.change.after) for p in pools if p.change and p.change.after]
        if units:
            live = cluster_plan.cluster.reread([m for _, unit in units for m in unit.objects])
            for pool, unit in units:
                yield pool.plan.address, _spell_software(unit, live, pool.secret_facts)


def record_killed(stored: StoredStack, holders: Sequence[LockOwner], note: Progress) -> None:
    """Records a dead run, once its lock is broken and before another writes over its marks."""
    found: list[Entry] = []
    with suppress(NodeplanError):
        found = find_unlisted(stored, stored.backend.read_history())
    for holder in () if found else holders:
        by, at = f"{holder.user}@{holder.host}", format_time(datetime.fromisoformat(holder.since))
        found.append(Entry(command="nodeplan run", by=by, run=token_hex(4), at=at))
    for entry in found:
        _add(stored, replace(entry, ending="killed"), note)


def _add(stored: StoredStack, entry: Entry, note: Progress) -> None:
    request, message = Request(Options(), None), str(entry)
    outcome = run_engine(stored.backend, "refresh", request, targets=[_NOTHING], message=message)
    if not outcome.succeeded:
        why = stored.config.redactor.redact_diagnostic(outcome.problems[0]).detail
        note(f"The history lacks how the run ended: {why}")
