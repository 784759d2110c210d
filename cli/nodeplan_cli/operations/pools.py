"""What is done to one live pool, with no program and no run of the engine: hold and forget."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from nodeplan.cluster import direct
from nodeplan.cluster.client import Refused
from nodeplan.cluster.survey import REJECTED, Cluster
from nodeplan.kinds.registry import assemble
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.manifest import Manifest
from nodeplan.model.plan import Hold
from nodeplan.model.values import Struct, asdict
from nodeplan.model.words import suggest_nearest
from nodeplan.plan.consent import report_ambiguous
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, find_lineages, list_referenced
from nodeplan.plan.selection import find_lineage_hold, list_spellings, report_hold, resolve_name
from nodeplan.plan.stack import UNKNOWN_POOL
from nodeplan_cli.engine.locks import report_lock
from nodeplan_cli.operations.journal import find_operator, format_time
from nodeplan_cli.operations.observing import survey
from nodeplan_cli.operations.stored import StoredStack


class LivePool(Struct, frozen=True):
    cluster: Cluster
    inputs: PlanInputs
    lineage: Lineage

    @property
    def address(self) -> Address:
        return self.inputs.address(self.lineage.base)

    @property
    def hold(self) -> Hold | None:
        return find_lineage_hold(self.lineage, self.inputs)

    @property
    def objects(self) -> list[Manifest]:
        return _list_owned(self.lineage, self.inputs)

    def note(self, objects: Sequence[Manifest], notes: Mapping[str, str | None]) -> None:
        for live in objects:
            try:
                direct.note(self.cluster, live, notes)
            except Refused as refusal:
                fix = "It needs the role nodeplan-apply. Run the command again."
                raise NodeplanError(REJECTED(str(refusal), fix, at=live)) from None


def _list_owned(lineage: Lineage, inputs: PlanInputs) -> list[Manifest]:
    return [m for unit in lineage.members for m in unit.objects if inputs.owns(m)]


def find(stored: StoredStack, name: str) -> list[LivePool]:
    """Finds the pool of this name, or all pools of the cluster."""
    pools = [
        LivePool(cluster, inputs, lineage)
        for cluster, inputs in survey(stored).parts
        for lineage in find_lineages((), inputs)
        if lineage.kind.holds_machines
    ]
    readings = [resolve_name(name, pool.lineage, pool.inputs) for pool in pools]
    if len(meant := set[Address]().union(*readings)) > 1:
        raise NodeplanError(report_ambiguous(name, "the command", meant))
    if not meant:
        known = (each for p in pools for each in (p.address, p.lineage.cluster(p.inputs)) if each)
        fix = suggest_nearest(name, (a.key.label for a in known), "`nodeplan status` lists them.")
        raise NodeplanError(UNKNOWN_POOL(f"The stack has no live pool or cluster {name}.", fix))
    return [pool for pool, reading in zip(pools, readings, strict=True) if reading]


def find_one(stored: StoredStack, name: str) -> LivePool:
    named = [p for p in find(stored, name) if name in list_spellings(p.lineage, p.inputs)]
    if not named:
        raise NodeplanError(UNKNOWN_POOL(f"{name} is a cluster.", "Name one of its pools."))
    return named[0]


def hold(pool: LivePool, reason: str) -> Hold:
    made = Hold(by=find_operator(), since=format_time(), reason=reason)
    pool.note(pool.objects, {marks.HELD: json.dumps(asdict(made))})
    return made


def lift(pool: LivePool) -> None:
    marked = [each for each in pool.objects if each.annotation(marks.HELD) is not None]
    pool.note(marked, {marks.HELD: None})


def list_to_forget(pool: LivePool) -> list[Manifest]:
    inputs = pool.inputs
    if found := pool.hold:
        raise NodeplanError(report_hold(found, pool.address, deleted=False))
    own = {unit.key for unit in pool.lineage.members}
    used = {key for unit in pool.lineage.members for key in list_referenced(unit)}
    others = (unit for unit in assemble(inputs.live)[0] if unit.key not in own)
    shared = {key for unit in others for key in list_referenced(unit)}
    going = pool.objects
    for lineage in find_lineages((), inputs):
        keys = {unit.key for unit in lineage.members}
        if keys & used and not keys & shared:
            going += _list_owned(lineage, inputs)
    return going


def forget(stored: StoredStack, pool: LivePool, objects: Sequence[Manifest]) -> None:
    """Gives up a pool: the state first, so that if cut short the objects still show their owner."""
    if stored.exists and (holders := stored.backend.list_lock_holders()):
        raise NodeplanError(report_lock(holders))
    entries = (pool.inputs.recorded.get(each.key) for each in objects)
    if urns := {entry.urn for entry in entries if entry}:
        stored.backend.drop(urns)
    pool.note(objects, dict.fromkeys((marks.OWNER, marks.ORGANIZATION)))
