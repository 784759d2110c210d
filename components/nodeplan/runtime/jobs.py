"""A plan's write sets as the jobs of a run, and the reads of the cluster that they share."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import pulumi

from nodeplan.kinds.protocol import Kind, Unit
from nodeplan.kinds.registry import require_api
from nodeplan.model.address import Address
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.values import Struct, field
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.selection import find_reachable
from nodeplan.plan.writes import Write, WriteSet
from nodeplan.runtime.tracking import TrackedComponent
from nodeplan.stack.gate_check import GateCheck
from nodeplan.stack.planning import ClusterPlan, StackPlan


class Job(Struct, eq=False):
    """A write set, with the plan that it comes from."""

    stack_plan: StackPlan
    cluster_plan: ClusterPlan
    write_set: WriteSet
    component: TrackedComponent | None = None
    is_late: bool = True
    """It starts after the first round, when the cluster may have moved on."""
    depends_on: list[pulumi.Resource] = field(default_factory=list)
    children: list[pulumi.Resource] = field(default_factory=list)
    """One for each write that has been registered so far."""

    @property
    def inputs(self) -> PlanInputs:
        return self.cluster_plan.inputs

    @property
    def draft(self) -> DraftPlan:
        return self.cluster_plan.draft

    @property
    def name(self) -> tuple[str, Key]:
        return (self.inputs.snapshot.uid or self.cluster_plan.target.provider, self.write_set.key)

    @property
    def pool(self) -> Address:
        return self.inputs.address(self.write_set.base)

    @property
    def kind(self) -> Kind:
        return require_api(self.write_set.key)[0]

    @property
    def as_written(self) -> Unit:
        return Unit(self.kind, tuple(write.manifest for write in self.write_set.writes))

    @property
    def timeout(self) -> float:
        """Its own time-out, which Pulumi's wait for a deletion always has."""
        return (self.write_set.item or self.kind).timeout_seconds

    @property
    def patience(self) -> float:
        """The time-out of our own waits."""
        return self.inputs.settings.options.timeout or self.timeout


def list_deletion_jobs(stack_plan: StackPlan) -> list[Job]:
    plans = stack_plan.cluster_plans
    return [Job(stack_plan, plan, each) for plan in plans for each in plan.draft.deletions]


def list_due_jobs(
    stack_plan: StackPlan,
    owners: Mapping[int, TrackedComponent],
    settled: set[TrackedComponent],
    *,
    is_late: bool,
) -> list[Job]:
    """Lists the jobs that rest only on settled components, whose arguments have their values.

    `owners` has every component, by the `id` of the declaration that was planned.
    """
    edges = {component: component.upstream for component in owners.values()}

    def make_job(plan: ClusterPlan, write_set: WriteSet) -> Job:
        component = owners.get(id(write_set.item.declaration)) if write_set.item else None
        return Job(stack_plan, plan, write_set, component, is_late)

    def is_due(job: Job) -> bool:
        needed = filter(None, map(job.draft.write_set, job.write_set.needs))
        return (
            job.component is not None
            and settled.issuperset([job.component, *find_reachable([job.component], edges)])
            and all(is_due(make_job(job.cluster_plan, write_set)) for write_set in needed)
        )

    plans = stack_plan.cluster_plans
    jobs = [make_job(plan, each) for plan in plans for each in plan.draft.write_sets]
    return jobs if len(settled) == len(owners) else list(filter(is_due, jobs))


class FreshReads:
    """Reads of the clusters, each shared by the jobs that reach the gate together."""

    def __init__(self) -> None:
        self._written: dict[str, dict[Key, Manifest]] = defaultdict(dict)
        self._next: dict[int, asyncio.Task[GateCheck]] = {}
        self._reading = asyncio.Lock()

    def note_write(self, job: Job, write: Write) -> None:
        if not write.frozen:
            self._written[job.inputs.snapshot.uid][write.manifest.key] = write.manifest

    async def read(self, stack_plan: StackPlan, plan: ClusterPlan) -> GateCheck:
        """Gives the gate, on a read of the cluster that begins after this call."""

        async def read_soon() -> GateCheck:
            await asyncio.sleep(0.01)
            async with self._reading:
                del self._next[id(plan)]
                written = dict(self._written[plan.inputs.snapshot.uid])
                return await asyncio.to_thread(GateCheck, stack_plan, plan, written)

        if id(plan) not in self._next:
            self._next[id(plan)] = asyncio.ensure_future(read_soon())
        return await self._next[id(plan)]

    async def read_for(self, job: Job) -> GateCheck:
        return await self.read(job.stack_plan, job.cluster_plan)
