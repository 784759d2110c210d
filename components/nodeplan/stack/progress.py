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
from nodeplan.plan.steps import Step, revision_of
from nodeplan.stack.planning import ClusterPlan, StackPlan

UNFINISHED = warning("apply-unfinished", "The apply did not finish")

DONE, UNDER_WAY, FAILED, NOT_STARTED = STATES = "Done", "Still under way", "Failed", "Not started"


def report_progress(review: StackPlan) -> list[Diagnostic]:
    """Read from the cluster, which knows more than a run that was cut short."""
    pools: dict[str, list[str]] = defaultdict(list)
    try:
        for part in review.parts:
            for address, state in pool_states(part):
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


def pool_states(part: ClusterPlan) -> Iterator[tuple[Address, str]]:
    draft, cluster = part.draft, part.target.cluster
    changed = {change.pool_address for change in draft.changes}
    steps = [step for step in draft.steps if step.sends and step.unit]
    work = [
        (step, deletes)
        for each, deletes in ((steps, False), (draft.deletions, True))
        for step in each
        if str(part.inputs.address(step.base)) in changed
    ]
    reached = [(p.address, step) for p in draft.pools for step in steps if step.key in p.reached_by]
    if not (work or reached) or cluster is None:
        return
    read = (*(step for step, _ in work), *(step for _, step in reached))
    live = cluster.for_readiness([write.manifest for step in read for write in step.writes])
    seen: dict[Address, set[str]] = defaultdict(set)
    for address, step in reached:
        seen[address].add(NOT_STARTED if _of_write(step, live) == NOT_STARTED else UNDER_WAY)
    for step, deletes in work:
        drained = step.retires and live.get(step.key) is None
        state = _of_deletion(step, live) if deletes or drained else _of_write(step, live)
        seen[part.inputs.address(step.base)].add(state)
    for address, states in seen.items():
        yield address, FAILED if FAILED in states else UNDER_WAY if len(states) > 1 else min(states)


def _of_deletion(step: Step, live: Objects) -> str:
    found = [each for write in step.writes if (each := live.get(write.manifest.key))]
    if len(found) == len(step.writes) and not any(map(is_terminating, found)):
        return NOT_STARTED
    kind = kind_of(step.key)
    made = (key for write in step.writes if kind for key in kind.deletion.derived(write.manifest))
    return UNDER_WAY if found or any(map(live.get, made)) else DONE


def _of_write(step: Step, live: Objects) -> str:
    written = []
    for write in (write for write in step.writes if not write.frozen):
        found = live.get(write.manifest.key)
        if write.replaces and (found is None or is_terminating(found)):
            return UNDER_WAY
        if found and is_view(found.key):
            written.append(not operations(write.manifest, found))
        else:
            written.append(found is not None and revision_of(found) >= revision_of(write.manifest))
    if not all(written) or step.unit is None:
        return UNDER_WAY if any(written) else NOT_STARTED
    state = readiness(step.unit, live, rotating=step.rotating).state
    return {"ready": DONE, "waiting": UNDER_WAY, "failed": FAILED}[state]
