"""Stands between the engine and each deletion.

Pulumi deletes what a program did not register, once the program has ended. So the gate judges
those first, and what must stay is registered after all. An engine that has hooks then asks again
before each single deletion, and refuses all of them if nodeplan is not there to answer.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import cache, partial

import pulumi

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.values import replace
from nodeplan.plan.writes import WriteSet
from nodeplan.runtime import messages, sdk
from nodeplan.runtime.jobs import FreshReads, Job, list_deletion_jobs
from nodeplan.stack.handoff import Handoff
from nodeplan.stack.planning import StackPlan
from nodeplan.stack.state import HOOK_NAME

UNPLANNED_DELETION = error("unplanned-deletion", "Pulumi would delete what no plan deletes")

WITHOUT_HOOKS = (
    "This engine is older than Pulumi 3.182 and has no hooks, so only the guard can stop `pulumi "
    "destroy`, `pulumi up --replace`, or a program that no longer imports nodeplan."
)


def refuse_unplanned(detail: str, at: str) -> Diagnostic:
    fix = (
        "Leave out --replace, and give each provider a constant clusterIdentifier. To delete it, "
        "remove its component and apply, or run `nodeplan destroy`."
    )
    return UNPLANNED_DELETION(detail, fix, at=at)


class DeletionHook:
    """Lets the engine delete only what the gate has cleared."""

    def __init__(self, handoff: Handoff | None) -> None:
        self._handoff = handoff
        self._cleared: dict[str, Callable[[], Awaitable[None]] | None] = {}
        hook = pulumi.ResourceHook(HOOK_NAME, self._before_delete) if sdk.has_hooks() else None
        self.binding = pulumi.ResourceHookBinding(before_delete=[hook]) if hook else None
        """None on an engine without hooks."""

    def clear(
        self, write_set: WriteSet, last_check: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Lets these objects go. `last_check` runs once, before the first, and may raise."""
        once = cache(lambda: asyncio.ensure_future(last_check())) if last_check else None
        for write in write_set.writes:
            if write.recorded:
                self._cleared[write.recorded.urn] = once

    async def _before_delete(self, deleting: pulumi.ResourceHookArgs) -> None:
        try:
            if deleting.urn not in self._cleared:
                at = f"{deleting.type.rpartition(':')[2]}/{deleting.name}"
                raise NodeplanError(refuse_unplanned("It is not deleted.", at))
            if check := self._cleared[deleting.urn]:
                await check()
        except NodeplanError as refusal:
            raise messages.announce(refusal, self._handoff) from None


async def gate_deletion(job: Job, reads: FreshReads, left: Collection[Address] = ()) -> None:
    """Judges a deletion directly before it, as earlier ones may have taken an hour."""
    check = await reads.read_for(job)
    verdict = await asyncio.to_thread(check.judge, job.write_set, frozenset(left), deletes=True)
    if verdict.reasons:
        raise NodeplanError(*(replace(each, severity="error") for each in verdict.reasons))
    await asyncio.to_thread(check.release, job.write_set)


def gate_destruction(stack_plan: StackPlan, handoff: Handoff) -> None:
    """Answers the hook for `nodeplan destroy`, whose whole program this is."""
    hook, reads = DeletionHook(handoff), FreshReads()
    for job in list_deletion_jobs(stack_plan):
        hook.clear(job.write_set, partial(gate_deletion, job, reads))
