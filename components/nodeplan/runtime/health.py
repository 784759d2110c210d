"""Holds a step back until what came before it is healthy, and has been for `nodeplan:soak`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.kinds.protocol import Readiness
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct, field
from nodeplan.model.words import format_list
from nodeplan.plan.health import collect_pod_counts, count_pods, find_pod_faults, find_pool_faults
from nodeplan.plan.workloads import find_context
from nodeplan.runtime.jobs import FreshReads, Job
from nodeplan.runtime.waiting import describe_outage, pause
from nodeplan.stack.handoff import Waiting

if TYPE_CHECKING:
    from nodeplan.workloads.inventory import Inventory

NOT_HEALTHY = error("not-healthy", "What came before is not healthy, so the apply stops")

_LONGEST_PAUSE = 15


class Health(Struct):
    fresh_reads: FreshReads
    report: Callable[[Waiting], None]
    stopped: Callable[[], bool]
    _unread: set[str] = field(default_factory=set)

    async def confirm(self, job: Job, earlier: Sequence[Job], *, soaks: bool) -> None:
        """Returns when `job` may go on. Any fault starts the soak again, within its time-out."""
        soak = job.inputs.settings.soak_seconds if soaks else 0
        started, since, said = time.monotonic(), None, ""
        while earlier or soaks:
            began = time.monotonic()
            faults = await self._find_faults(job, earlier)
            since = None if faults else since or time.monotonic()
            if since and (not soak or began - since >= soak):
                return
            seen = format_list((each.message for each in faults), separator="; ")
            is_late = time.monotonic() - started >= job.patience
            if any(each.state == "failed" for each in faults) or (faults and is_late):
                fix = "Mend that, and apply again. To leave a pool out of the check, hold it."
                raise NodeplanError(NOT_HEALTHY(f"It stays as it is: {seen}.", fix, at=job.pool))
            message = seen or f"what came before is healthy, and must stay so for {soak:g} s"
            if message != said:
                self._say(job, said := message)
            now = time.monotonic()
            rest = max(min((now - started) / 10, _LONGEST_PAUSE), 0.3, 2 * (now - began))
            await pause(min(rest, since + soak - now) if since else rest, self.stopped)

    def _say(self, job: Job, message: str) -> None:
        self.report(Waiting(str(job.write_set.key), False, message, doing="queued"))

    async def _find_faults(self, job: Job, earlier: Sequence[Job]) -> list[Readiness]:
        plans = {id(each.cluster_plan): each.cluster_plan for each in earlier}
        try:
            reads = {at: await self.fresh_reads.read(job.stack_plan, p) for at, p in plans.items()}
        except NodeplanError as failure:
            return [describe_outage(failure)]
        contexts = {
            each.pool: find_context(each.draft.pool(each.pool), each.inputs.settings)
            for each in (*earlier, job)
        }
        before = job.inputs.settings.options.pod_counts
        before = before or collect_pod_counts(job.stack_plan.drafts)
        clusters, faults = WorkloadClusters(job.stack_plan.kubeconfig), list[Readiness]()
        inventories: dict[str | None, Inventory] = {}
        for context in dict.fromkeys(filter(None, contexts.values())):
            try:
                inventories[context] = await asyncio.to_thread(clusters.read, context)
            except NodeplanError as failure:
                why = f"the context {context} cannot be read: {failure.diagnostics[0].detail}"
                if context in before:
                    faults.append(Readiness("waiting", why))
                elif context not in self._unread:
                    self._unread.add(context)
                    self._say(job, f"Nodes and pods are not checked, as {why}")
        for each in earlier:
            inventory = inventories.get(contexts[each.pool])
            faults += find_pool_faults(
                each.write_set, reads[id(each.cluster_plan)].now.live, inventory
            )
        for context in sorted(before.keys() & inventories.keys()):
            faults += find_pod_faults(before[context], count_pods(inventories[context]))
        return faults
