"""Fresh reads of the clusters, each shared by the write sets that reach the gate together."""

from __future__ import annotations

import asyncio
from collections import defaultdict

from nodeplan.model.manifest import Key, Manifest
from nodeplan.plan.writes import Write
from nodeplan.stack.gate_check import GateCheck
from nodeplan.stack.planning import ClusterPlan, StackPlan


class FreshReads:
    def __init__(self) -> None:
        self._written: dict[str, dict[Key, Manifest]] = defaultdict(dict)
        self._next: dict[int, asyncio.Task[GateCheck]] = {}
        self._reading = asyncio.Lock()

    def wrote(self, cluster_plan: ClusterPlan, write: Write) -> None:
        if not write.frozen:
            self._written[cluster_plan.inputs.snapshot.uid][write.manifest.key] = write.manifest

    async def fresh(self, review: StackPlan, cluster_plan: ClusterPlan) -> GateCheck:
        """Gives the gate, on a read of the cluster that begins after this call."""

        async def read() -> GateCheck:
            await asyncio.sleep(0.01)
            async with self._reading:
                del self._next[id(cluster_plan)]
                written = dict(self._written[cluster_plan.inputs.snapshot.uid])
                return await asyncio.to_thread(GateCheck, review, cluster_plan, written)

        if id(cluster_plan) not in self._next:
            self._next[id(cluster_plan)] = asyncio.ensure_future(read())
        return await self._next[id(cluster_plan)]
