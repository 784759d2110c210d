"""Puts an apply into the stack's history: its plan first, and its end where that differs."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from nodeplan.kinds.machines import MachineSpec
from nodeplan.kinds.pools import new_machine_of
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options
from nodeplan.plan.selection import HELD
from nodeplan.stack.handoff import Request
from nodeplan.stack.progress import pool_states
from nodeplan_cli.engine.locks import LockOwner
from nodeplan_cli.engine.updates import Listener, run_engine
from nodeplan_cli.operations.history import unlisted
from nodeplan_cli.operations.journal import Entry, PoolEvent, stamp
from nodeplan_cli.operations.machines import redacting
from nodeplan_cli.operations.observing import survey
from nodeplan_cli.operations.planning import Planned
from nodeplan_cli.operations.stored import Stored

_NOTHING = "**::nodeplan:history::**"
"""A target that no resource matches."""


def opening(planned: Planned) -> Entry:
    """What the plan says of each pool that it changes, those that need consent first."""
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
                before = _software(old or next(iter(pool.outgoing), None), live, specs)
                events[pool.plan.address] = before, _software(new, asked)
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


def _software(
    unit: Unit | None, objects: Objects, specs: Sequence[MachineSpec] = ()
) -> dict[str, str]:
    """What these machines run or, with none, what the unit would make."""
    if unit is None:
        return {}
    made, found = new_machine_of(unit, objects), defaultdict[str, set[str]](set)
    for software in map(redacting(unit, made, objects), specs or [made]):
        for name, text in software.items():
            found[name] |= {text} if text else set()
    return {name: ", ".join(sorted(texts)) for name, texts in found.items() if texts}


def close(
    planned: Planned, ending: str, left: Sequence[Diagnostic], note: Callable[[str], None]
) -> None:
    """Adds each pool's result and any image that its cloud chose, if the plan does not tell all."""
    entry = opening(planned)
    results = {why.address: "held" if why.code == HELD.name else "not started" for why in left}
    reimaged = {
        pool.address
        for pool in entry.pools
        if pool.impact in ("roll", "rotate", "recreate")
        and "image" in pool.before.keys() - pool.after.keys()
    }
    runs: dict[str, dict[str, str]] = {}
    with suppress(NodeplanError):  # Then the pools stay as planned, with no result.
        for cluster_plan in planned.review.cluster_plans if ending != "succeeded" else ():
            results = {
                str(pool): state.lower() for pool, state in pool_states(cluster_plan)
            } | results
        usual = "done" if ending == "succeeded" and planned.options.wait else None
        runs = dict(_running(planned, {a for a in reimaged if results.get(a, usual) == "done"}))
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


def _running(planned: Planned, addresses: set[str]) -> Iterator[tuple[str, dict[str, str]]]:
    for cluster_plan in planned.review.cluster_plans:
        pools = (pool for pool in cluster_plan.draft.pools if pool.plan.address in addresses)
        units = {p.plan.address: p.change.after for p in pools if p.change and p.change.after}
        if units:
            live = cluster_plan.cluster.for_readiness(
                [m for unit in units.values() for m in unit.objects]
            )
            yield from ((address, _software(unit, live)) for address, unit in units.items())


def record_killed(
    stored: Stored, holders: Sequence[LockOwner], note: Callable[[str], None]
) -> None:
    """Once a dead run's lock is broken, and before another run writes over its marks."""
    found: list[Entry] = []
    with suppress(NodeplanError):
        found = unlisted((inputs for _, inputs in survey(stored).parts), stored.backend.history())
    for holder in () if found else holders:
        by, at = f"{holder.user}@{holder.host}", stamp(datetime.fromisoformat(holder.since))
        found.append(Entry(command="nodeplan run", by=by, run=secrets.token_hex(4), at=at))
    for entry in found:
        _add(stored, replace(entry, ending="killed"), note)


def _add(stored: Stored, entry: Entry, note: Callable[[str], None]) -> None:
    request, message = Request(Options(), None), str(entry)
    outcome = run_engine(
        stored.backend, "refresh", request, Listener(), targets=[_NOTHING], message=message
    )
    if not outcome.succeeded:
        why = stored.config.redactor.diagnostic(outcome.problems[0]).detail
        note(f"The history lacks how the run ended: {why}")
