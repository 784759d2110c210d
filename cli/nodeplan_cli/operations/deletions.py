"""The checks around the engine's deletions that cannot run inside the program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from nodeplan.kinds.registry import find_kind
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import Manifest
from nodeplan.model.values import replace
from nodeplan.plan.writes import WriteSet
from nodeplan.runtime.deletions import gate_destruction
from nodeplan.stack.gate_check import GateCheck, revoke_releases
from nodeplan.stack.handoff import Handoff
from nodeplan.stack.state import has_hook
from nodeplan_cli.operations.planning import PreparedPlan

NOT_DELETED = error("not-deleted", "The object is still in the cluster")


@contextmanager
def gating(planned: PreparedPlan) -> Iterator[Callable[[Handoff], None] | None]:
    """Gates a destroy, which runs none of the user's program and where nothing can wait.

    It judges all deletions first. Where the engine can ask again before each, it gives the program
    that answers.
    """
    cluster_plans = [each for each in planned.review.cluster_plans if each.draft.deletions]
    due: list[tuple[GateCheck, WriteSet]] = []
    for cluster_plan in cluster_plans:
        check = GateCheck(planned.review, cluster_plan, {})
        due += ((check, write_set) for write_set in cluster_plan.draft.deletions)
    verdicts = (check.judge(write_set, deletes=True) for check, write_set in due)
    if reasons := [why for verdict in verdicts for why in verdict.reasons]:
        raise NodeplanError(*(replace(each, severity="error") for each in reasons))
    hooked = {each["urn"] for each in planned.stored.resources if has_hook(each)}
    if hooked and not planned.stored.backend.pulumi.has_hooks:
        planned.stored.backend.drop_hooks()
        hooked.clear()
    try:
        for check, write_set in due:
            if not all(w.recorded and w.recorded.urn in hooked for w in write_set.writes):
                check.release(write_set)
        yield partial(gate_destruction, planned.review) if hooked else None
    except BaseException:
        for cluster_plan in cluster_plans:
            with suppress(NodeplanError):  # The first failure is the one to tell.
                revoke_releases(cluster_plan, cluster_plan.draft.deletions)
        raise


def _report_left_running(live: Manifest) -> Diagnostic:
    detail = "Its pool was deleted without it, so its machines may run on and be billed."
    fix = "Delete it with kubectl, or declare the pool again with adopt=True."
    return NOT_DELETED(detail, fix, at=live)


def confirm(planned: PreparedPlan, left: Sequence[Diagnostic] = ()) -> None:
    """Checks that the deleted objects are gone: to Pulumi, one that it does not find is deleted."""
    # What holds no machines may be staying for a pool that was left.
    spared, problems = {None, *(each.address for each in left)} if left else set(), []
    for cluster_plan in planned.review.cluster_plans:
        going = [
            live
            for change in cluster_plan.draft.changes
            if change.action == "delete" and change.address and change.pool_address not in spared
            if (live := cluster_plan.inputs.live.get(Address.parse(change.address).key))
        ]
        if not going or cluster_plan.target.cluster is None:
            continue
        now = cluster_plan.target.cluster.reread(going)
        for was in going:
            found = now.get(was.key)
            if found and found.get("metadata.uid") == was.get("metadata.uid"):
                detail = (
                    f"The plan deletes it, but {cluster_plan.inputs.snapshot.description} has it."
                )
                problems.append(NOT_DELETED(detail, "Plan again to see why.", at=was))
            elif kind := find_kind(was.key):
                running = filter(None, map(now.get, kind.deletion.derived(was)))
                problems += map(_report_left_running, running)
    if problems:
        raise NodeplanError(*problems)
