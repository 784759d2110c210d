"""How far an apply that failed or was stopped has got, pool by pool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from nodeplan.kinds.registry import kind_of
from nodeplan.kinds.views import is_view, operations
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, warning
from nodeplan.model.objects import Objects
from nodeplan.plan.inputs import is_terminating
from nodeplan.plan.readiness import readiness
from nodeplan.plan.writes import WriteSet, revision_of
from nodeplan.stack.planning import ClusterPlan, StackPlan

UNFINISHED = warning("apply-unfinished", "The apply did not finish")

DONE, UNDER_WAY, FAILED, NOT_STARTED = STATES = "Done", "Still under way", "Failed", "Not started"


def report_progress(review: StackPlan) -> list[Diagnostic]:
    """Says how far each pool has got, from the cluster: a run that was cut short knows less."""
    pools: dict[str, list[str]] = defaultdict(list)
    try:
        for cluster_plan in review.cluster_plans:
            for address, state in pool_states(cluster_plan):
                pools[state].append(str(address.key))
    except NodeplanError:
        detail = "How far it got cannot be told, as the cluster cannot be read."
        return [UNFINISHED(detail, "Run `nodeplan status`.")]
    if not pools:
        return []
    detail = "\n".join(f"{state}: {', '.join(pools[state])}" for state in STATES if state in pools)
    fix = "To go on, mend the cause and apply again."
    if pools.keys() & {FAILED, NOT_STARTED}:
        fix += " To go back, undo the change to the pools that failed or were not started."
    if pools.keys() & {DONE, UNDER_WAY}:
        fix += (
            " What is done or under way stays so. Taking that back is a change of its own, and "
            "some, such as a lower AKS version, need a rotation: plan it first."
        )
    return [UNFINISHED(detail, fix)]


def pool_states(cluster_plan: ClusterPlan) -> Iterator[tuple[Address, str]]:
    draft, cluster = cluster_plan.draft, cluster_plan.target.cluster
    changed = {change.pool_address for change in draft.changes}
    write_sets = [write_set for write_set in draft.write_sets if write_set.sends and write_set.unit]
    work = [
        (write_set, deletes)
        for each, deletes in ((write_sets, False), (draft.deletions, True))
        for write_set in each
        if str(cluster_plan.inputs.address(write_set.base)) in changed
    ]
    reached = [
        (p.address, w)
        for p in draft.pools
        for w in write_sets
        if w.key in (*p.reached_by, p.replaced_first_by)
    ]
    if not (work or reached) or cluster is None:
        return
    read = (*(each for each, _ in work), *(each for _, each in reached))
    live = cluster.for_readiness([write.manifest for each in read for write in each.writes])
    seen: dict[Address, set[str]] = defaultdict(set)
    for address, write_set in reached:
        seen[address].add(NOT_STARTED if _of_write(write_set, live) == NOT_STARTED else UNDER_WAY)
    for write_set, deletes in work:
        drained = write_set.retires and live.get(write_set.key) is None
        state = _of_deletion(write_set, live) if deletes or drained else _of_write(write_set, live)
        seen[cluster_plan.inputs.address(write_set.base)].add(state)
    for address, states in seen.items():
        yield address, FAILED if FAILED in states else UNDER_WAY if len(states) > 1 else min(states)


def _of_deletion(write_set: WriteSet, live: Objects) -> str:
    found = [each for write in write_set.writes if (each := live.get(write.manifest.key))]
    if len(found) == len(write_set.writes) and not any(map(is_terminating, found)):
        return NOT_STARTED
    kind = kind_of(write_set.key)
    made = (
        key for write in write_set.writes if kind for key in kind.deletion.derived(write.manifest)
    )
    return UNDER_WAY if found or any(map(live.get, made)) else DONE


def _of_write(write_set: WriteSet, live: Objects) -> str:
    written = []
    for write in (write for write in write_set.writes if not write.frozen):
        found = live.get(write.manifest.key)
        if write.replaces and (found is None or is_terminating(found)):
            return UNDER_WAY
        if found and is_view(found.key):
            written.append(not operations(write.manifest, found))
        else:
            written.append(found is not None and revision_of(found) >= revision_of(write.manifest))
    if not all(written) or write_set.unit is None:
        return UNDER_WAY if any(written) else NOT_STARTED
    state = readiness(write_set.unit, live, rotating=write_set.rotating).state
    return {"ready": DONE, "waiting": UNDER_WAY, "failed": FAILED}[state]
