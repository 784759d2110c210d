"""What a stack runs, and whether that is ready, from the state and the cluster alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from nodeplan.cluster import guard
from nodeplan.cluster.survey import AlsoCreated, Cluster
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import assemble
from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.capacity import NOTHING
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import replace
from nodeplan.model.words import format_list
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.drift import list_drifted
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import find_base_key, is_retiring
from nodeplan.plan.machines import plan_at_rest
from nodeplan.plan.policy import sum_totals
from nodeplan.plan.selection import read_hold
from nodeplan.plan.stack import conceal_pool
from nodeplan.plan.writes import is_unrecorded, strip_carried
from nodeplan_cli.operations.machines import add_machines
from nodeplan_cli.operations.observing import survey
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.views.status import StackStatus, UnitStatus

Row = tuple[UnitStatus, PlannedPool | None]


def read_status(
    stored: StoredStack, *, everyones: bool = False, each_machine: bool = False
) -> StackStatus:
    surveyed = survey(stored)
    clusters = [list(list_own_rows(inputs, each_machine)) for _, inputs in surveyed.parts]
    # As in a plan, a pool that only waits to be deleted is no part of the stack's capacity.
    sums = sum_totals([[p for row, p in rows if p and not row.retiring] for rows in clusters])
    others, notes = [], list(surveyed.diagnostics)
    for cluster, inputs in surveyed.parts if everyones else ():
        rows, unread = _list_others(cluster, inputs, each_machine)
        others += rows
        notes += [*unread, *cluster.report_unlisted()]
    guards = {guard.is_installed(cluster) for cluster, _ in surveyed.parts}
    return StackStatus(
        stack=stored.stack.name,
        components=tuple(row for rows in clusters for row, _ in rows),
        capacity=sums.before,
        unknown_pools=sums.unknown_pools,
        diagnostics=tuple(dict.fromkeys(notes)),
        others=tuple(others),
        guard=False if False in guards else True if guards == {True} else None,
        running_apply=stored.backend.find_running_update() if stored.exists else None,
    )


def _sort_units(units: list[Unit]) -> list[Unit]:
    return sorted(units, key=lambda unit: (unit.key.kind, unit.key.label))


def list_own_rows(inputs: PlanInputs, each_machine: bool) -> Iterator[Row]:
    applied = (strip_carried(entry) for entry in inputs.recorded.values() if entry.is_current)
    edited = {
        change.address: [field.path for field in change.fields]
        for change in list_drifted(inputs)
        if change.fields
    }
    units = _sort_units(assemble(applied)[0])
    superseded = _find_superseded(units, inputs)
    for unit in units:
        row, pool = _make_row(unit, inputs, each_machine)
        if newer := superseded.get(unit.key):
            message = f"a rotation to {newer} is not finished; `nodeplan plan` shows what is left"
            state = "rotating" if row.ready else row.state
            message = "\n".join(filter(None, (row.message, message)))
            row = replace(row, state=state, ready=False, message=message)
        addresses = (str(inputs.address(m.key, find_base_key(unit))) for m in unit.objects)
        paths = [path for address in addresses for path in edited.get(address, ())]
        if paths and row.state != "failed":
            message = f"{', '.join(paths)} changed outside nodeplan; `nodeplan drift` says more"
            row = replace(row, state="drifted", ready=False, message=message)
        yield row, pool


def _find_superseded(units: list[Unit], inputs: PlanInputs) -> dict[Key, str]:
    """Finds the pools that have a newer one in their lineage, and gives its name.

    A rotation marks the old pool only once the new one is ready, which may never have happened.
    Until then it serves, and counts as it does in a plan.
    """
    lineages: dict[Key, list[Manifest]] = defaultdict(list)
    for unit in units:
        live = inputs.live.get(unit.key)
        if live and unit.kind.holds_machines and not is_retiring(unit):
            lineages[find_base_key(unit)].append(live)
    found: dict[Key, str] = {}
    for members in lineages.values():
        *older, newest = sorted(members, key=lambda m: m.get("metadata.creationTimestamp") or "")
        found |= {each.key: newest.key.name for each in older}
    return found


def _list_others(
    cluster: Cluster, inputs: PlanInputs, each_machine: bool
) -> tuple[list[UnitStatus], list[Diagnostic]]:
    """Lists the pools that are not the stack's, and what could not be read about them."""

    def list_pools(live: Objects) -> list[Unit]:
        pools = (unit for unit in assemble(live)[0] if unit.kind.holds_machines)
        return _sort_units([unit for unit in pools if not inputs.owns(unit.primary)])

    if not (pools := list_pools(inputs.live)):
        return [], []
    # The stack's own survey read only what its own kinds need, in its own namespaces.
    read = [m for unit in pools for m in unit.objects]
    # Its views say which versions of the others' pools are its secrets.
    read += (entry.manifest for key, entry in inputs.recorded.items() if is_view(key))
    snapshot = cluster.take_snapshot((), read, AlsoCreated())
    live, theirs = snapshot.objects, replace(inputs, snapshot=snapshot)
    rows = []
    for unit in list_pools(live):
        row = _make_row(unit, theirs, each_machine)[0]
        needed = {(read.group, read.kind) for read in unit.kind.reads if read.for_readiness}
        if unread := sorted(kind for _, kind in (needed & live.served.keys()) - live.listed):
            message = f"the identity may not list {format_list(unread)}"
            row = replace(row, state="unknown", ready=False, message=message)
        rows.append(row)
    return rows, [replace(each, severity="warning") for each in snapshot.diagnostics]


def _name_cluster(pool: PlannedPool, live: Objects) -> str | None:
    """Names a pool's cluster. Where a namespace stands for it, no such object is made up."""
    if not (pool.cluster and pool.plan.cluster):
        return None
    key = pool.cluster.key
    if key.name == key.namespace and key.label not in live.derive(_list_clusters):
        return pool.plan.cluster.replace(f"Cluster/{key.name}/", "Namespace ", 1)
    return pool.plan.cluster.replace("/", " ", 1)


def _list_clusters(live: Objects) -> set[str]:
    return {each.key.label for each in live if each.key.kind == "Cluster"}


def _make_row(unit: Unit, inputs: PlanInputs, each_machine: bool) -> Row:
    live, kind = inputs.live, unit.kind
    twin = Unit(kind, tuple(filter(None, (live.get(each.key) for each in unit.objects))))
    for written in (each for each in twin.objects if is_unrecorded(each, inputs)):
        unit = unit.with_object(written)
    seen = judge_readiness(unit, live)
    row = UnitStatus(
        kind=unit.key.kind,
        namespace=unit.key.namespace,
        name=unit.key.name,
        address=str(inputs.address(unit.key, find_base_key(unit))),
        owner=twin.primary.annotation(marks.OWNER) if twin.objects else None,
        state=seen.state,
        ready=seen.state == "ready",
        retiring=is_retiring(unit),
        message=Redactor.of(None, unit).redact(seen.message),
        held=read_hold(twin.objects),
        capacity=NOTHING if kind.holds_machines else None,
    )
    if not (kind.holds_machines and live.get(unit.key)):
        return row, None
    scope = Scope(declared=Objects(), before=live, after=live)
    pool = conceal_pool(plan_at_rest(twin, inputs))
    plan = pool.plan
    row = replace(row, capacity=plan.before, autoscale=plan.autoscale, cluster=plan.cluster)
    row = replace(row, cluster_title=_name_cluster(pool, live))
    row = replace(row, secret_count=plan.secret_count, secret_size=plan.secret_size)
    return add_machines(row, twin, scope, each_machine=each_machine), pool
