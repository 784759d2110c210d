"""How far an apply that failed or was stopped has got, pool by pool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from nodeplan.kinds.registry import find_kind
from nodeplan.kinds.views import build_patch, is_view
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, warning
from nodeplan.model.objects import Objects
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.inputs import is_terminating
from nodeplan.plan.lineage import list_referenced
from nodeplan.plan.writes import WriteSet, read_revision
from nodeplan.stack.planning import ClusterPlan, StackPlan

UNFINISHED = warning("apply-unfinished", "The apply did not finish")

DONE, UNDER_WAY, FAILED, NOT_STARTED = STATES = "Done", "Still under way", "Failed", "Not started"


def report_progress(stack_plan: StackPlan) -> list[Diagnostic]:
    """Says how far each pool has got, from the cluster: a run that was cut short knows less."""
    pools: dict[str, list[str]] = defaultdict(list)
    try:
        for address, state in chain.from_iterable(map(read_pool_states, stack_plan.cluster_plans)):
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


def read_pool_states(plan: ClusterPlan) -> Iterator[tuple[Address, str]]:
    """Reads how far each pool has got that the plan changes, itself or through another object."""
    draft, cluster, address_of = plan.draft, plan.target.cluster, plan.inputs.address
    changed = {change.pool_address for change in draft.changes}
    sending = [each for each in draft.write_sets if each.sends and each.unit]
    writing = [each for each in sending if str(address_of(each.base)) in changed]
    deleting = [each for each in draft.deletions if str(address_of(each.base)) in changed]
    reached = [
        (pool.address, each)
        for pool in draft.pools
        for each in sending
        if each.key in pool.reached_by
    ]
    # All that such a pool gets is the edit to its class.
    edited = [
        (pool.address, each)
        for pool in draft.pools
        if pool.plan.impact == "new-only" and pool.plan.address not in changed and pool.change
        for each in sending
        if each.key in list_referenced(pool.change.unit)
    ]
    read = (*writing, *deleting, *(each for _, each in (*reached, *edited)))
    if not read or cluster is None:
        return
    live = cluster.reread([write.manifest for each in read for write in each.writes])
    seen: dict[Address, set[str]] = defaultdict(set)
    for address, each in reached:
        seen[address].add(NOT_STARTED if _judge_write(each, live) == NOT_STARTED else UNDER_WAY)
    for address, each in edited:
        seen[address].add(_judge_write(each, live))
    for each in writing:
        judge = _judge_deletion if each.retires and live.get(each.key) is None else _judge_write
        seen[address_of(each.base)].add(judge(each, live))
    for each in deleting:
        seen[address_of(each.base)].add(_judge_deletion(each, live))
    for address, states in seen.items():
        yield address, FAILED if FAILED in states else UNDER_WAY if len(states) > 1 else min(states)


def _judge_deletion(write_set: WriteSet, live: Objects) -> str:
    found = [each for write in write_set.writes if (each := live.get(write.manifest.key))]
    if len(found) == len(write_set.writes) and not any(map(is_terminating, found)):
        return NOT_STARTED
    kind = find_kind(write_set.key)
    manifests = (write.manifest for write in write_set.writes)
    made = (key for each in manifests if kind for key in kind.deletion.derived(each))
    return UNDER_WAY if found or any(map(live.get, made)) else DONE


def _judge_write(write_set: WriteSet, live: Objects) -> str:
    written = []
    for write in (write for write in write_set.writes if not write.frozen):
        found = live.get(write.manifest.key)
        if write.replaces and (found is None or is_terminating(found)):
            return UNDER_WAY
        if found and is_view(found.key):
            written.append(not build_patch(write.manifest, found))
        else:
            written.append(
                found is not None and read_revision(found) >= read_revision(write.manifest)
            )
    if not all(written) or write_set.unit is None:
        return UNDER_WAY if any(written) else NOT_STARTED
    state = judge_readiness(write_set.unit, live, rotating=write_set.rotating).state
    return {"ready": DONE, "waiting": UNDER_WAY, "failed": FAILED}[state]
