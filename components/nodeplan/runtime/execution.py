"""Carries out a plan's write sets: each write when its turn has come, and then the wait."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import pulumi

from nodeplan.kinds.views import is_view
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import replace
from nodeplan.plan.gate import PUT_OFF
from nodeplan.plan.inputs import Options
from nodeplan.plan.lineage import list_referenced
from nodeplan.plan.selection import HELD
from nodeplan.plan.writes import Write, WriteSet, freeze
from nodeplan.runtime import engine, messages, sdk
from nodeplan.runtime.deletions import DeletionHook, gate_deletion
from nodeplan.runtime.health import Health
from nodeplan.runtime.jobs import FreshReads, Job, list_deletion_jobs, list_due_jobs
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.queue import Queue
from nodeplan.runtime.registrar import Registrar, was_written
from nodeplan.runtime.tracking import Result, TrackedComponent
from nodeplan.runtime.waiting import Waiter, read_outputs
from nodeplan.stack.gate_check import GateCheck, revoke_releases
from nodeplan.stack.handoff import Handoff, Replanned
from nodeplan.stack.planning import StackPlan

_LANDING_SECONDS = 10
"""A write that takes longer is a replacement, whose deletion the cluster shows by then."""


class Execution:
    """The jobs of one pass, from their start until the engine may delete."""

    def __init__(
        self,
        providers: Mapping[str, pulumi.ProviderResource],
        options: Options,
        handoff: Handoff | None,
        check: TransformationCheck,
    ) -> None:
        self.left: dict[Address, Diagnostic] = {}
        """The pools that stay as they are, although the plan would change them, and why."""
        self.hook = DeletionHook(handoff)
        self._handoff, self._options, self._reads = handoff, options, FreshReads()
        self._registrar = Registrar(providers, self.hook, check, self._reads)
        report = handoff.tell if handoff else messages.show_waiting
        self._waiter = Waiter(report, self._is_stopped, self.left)
        health = Health(self._reads, report, lambda: self._is_stopped() or self._has_failed())
        self._queue = Queue(health, self.left, awaited=options.wait)
        self._started: dict[tuple[str, Key], asyncio.Task[Result]] = {}
        self._has_begun, self._writes_no_more = False, False
        self._writing: set[asyncio.Task[None]] = set()
        self._unwritten: list[Key] = []
        """Writes that the engine skipped, or went on from although they failed."""

    @property
    def to_resume(self) -> list[str]:
        """The pools that were left, and that another pass would get further with."""
        resumable = filter(self._is_put_off, self.left)
        return [str(pool.key) for pool in resumable if self._options.wait]

    def _is_put_off(self, pool: Address) -> bool:
        return pool in self.left and self.left[pool].code != HELD.name

    def _is_stopped(self) -> bool:
        return self._handoff is not None and self._handoff.stopped

    def _has_failed(self) -> bool:
        return any(task.done() and task.exception() for task in self._started.values())

    def start(
        self,
        stack_plan: StackPlan,
        owners: Mapping[int, TrackedComponent],
        settled: set[TrackedComponent],
    ) -> list[asyncio.Task[Result]]:
        """Starts the write sets that have not begun, and that rest only on settled components."""
        jobs = list_due_jobs(stack_plan, owners, settled, is_late=self._has_begun)
        due = [job for job in jobs if job.name not in self._started]
        self._has_begun, complete = True, len(settled) == len(owners)
        _conclude_jobless(stack_plan, {at: it for at, it in owners.items() if it in settled})
        for job in due:
            self._registrar.find_provider(job)  # If one has gone, nothing starts.
        self._queue.extend(stack_plan.plan.pools, None if complete else {job.pool for job in due})
        for job in list_deletion_jobs(stack_plan) if complete else ():
            self._queue.note_deletion(job.pool)
        for job in due:
            self._started[job.name] = asyncio.ensure_future(self._carry_out(job))
            self._queue.add(job.pool, self._started[job.name])
        return [self._started[job.name] for job in due]

    async def stop_writing(self) -> None:
        """Starts no more writes, and lets those land that the engine has been given."""
        self._writes_no_more = True
        if self._writing:
            await asyncio.wait(self._writing, timeout=_LANDING_SECONDS)

    async def clear_deletions(self, stack_plan: StackPlan, *, releases: bool) -> None:
        """Judges each deletion just before the engine deletes, and registers what must stay.

        An engine without hooks needs its way past the guard now, if `releases` allows that.
        """
        every = list_deletion_jobs(stack_plan)
        # All waiting comes before the gate's reads.
        obstacles = {job: await self._wait_to_delete(job) for job in every}
        for plan in (plan for plan in stack_plan.cluster_plans if plan.draft.deletions):
            check, going, staying = await self._reads.read(stack_plan, plan), [], []
            jobs = [job for job in every if job.cluster_plan is plan]
            # Pools first, since what they use can go only if they do.
            for holders in (True, False):
                judge = partial(check.judge, put_off=frozenset(self.left), deletes=True)
                for job in (job for job in jobs if job.kind.holds_machines == holders):
                    if why := obstacles[job] or next(iter(judge(job.write_set).reasons), None):
                        self.left.setdefault(job.pool, why)
                        staying.append(job)
                    else:
                        going.append(job.write_set)
                        last_check = partial(gate_deletion, job, self._reads, self.left)
                        self.hook.clear(job.write_set, last_check)
            await self._keep(staying)
            for write_set in going if releases and not self.hook.binding else ():
                await asyncio.to_thread(check.release, write_set)

    async def _wait_to_delete(self, job: Job) -> Diagnostic | None:
        """Waits for a deletion's turn. A write that did not happen may be its replacement."""
        if not self._unwritten:
            return await self._queue.wait_for_turn(job, deletes=True)
        detail = f"It stays, since Pulumi did not write {self._unwritten[0]}."
        return PUT_OFF(detail, "Apply all of the stack.", at=job.pool)

    async def _keep(self, jobs: Sequence[Job]) -> None:
        """Registers what is not deleted yet, so that a pool still goes before what it uses."""
        made = {name: task.result().children for name, task in self._started.items() if task.done()}
        for job in reversed(jobs):
            uid, key = job.name
            needs = list_referenced(job.as_written) if job.kind.is_primary(key.kind) else ()
            job.depends_on = [child for each in needs for child in made.get((uid, each), ())]
            await self._registrar.register(job, job.write_set.writes)
            made[job.name] = tuple(job.children)

    async def _carry_out(self, job: Job) -> Result:
        write_set, component, (uid, _) = job.write_set, job.component, job.name
        needed = (self._started.get((uid, key)) for key in write_set.needs)
        earlier, foreign = [await task for task in needed if task], set[pulumi.Resource]()
        if component:
            earlier += [await other.result for other in component.upstream]
            foreign = component.dependencies - {other.resource for other in component.upstream}
        job.depends_on = [*foreign, *(child for result in earlier for child in result.children)]
        if pulumi.runtime.is_dry_run() or not write_set.sends:
            await self._registrar.register(job, write_set.writes)
            result = await self._waiter.conclude(job)
        elif sent := await self._send(job, earlier, foreign):
            written = set(sent.keys).isdisjoint(self._unwritten)
            result = await self._waiter.conclude(replace(job, write_set=sent), written=written)
            result = replace(result, took_time=True)
        else:
            result = await self._leave(job)
        if component and not write_set.retires and not component.result.done():
            component.result.set_result(result)
        return result

    async def _leave(self, job: Job) -> Result:
        """Keeps in the state what a job has not sent."""
        unsent = (write.recorded for write in job.write_set.writes[len(job.children) :])
        await self._registrar.register(job, [freeze(each) for each in unsent if each])
        serving = job.write_set.before or job.write_set.unit
        outputs = (read_outputs(serving, job.inputs.live) if serving else {}) | {"ready": False}
        put_off = self._is_put_off(job.pool)
        return Result(tuple(job.children), outputs, took_time=True, put_off=put_off)

    async def _send(
        self, job: Job, earlier: Sequence[Result], foreign: Collection[pulumi.Resource]
    ) -> WriteSet | None:
        """Makes a job's writes when its turn has come, and gives those that were sent.

        This is the only way for a planned write to reach the engine. None if the set, or the
        rest of it, is not sent.
        """
        if not await self._has_its_turn(job, earlier):
            return None
        for each in foreign:
            await asyncio.gather(*(r.urn.future() for r in (each, *sdk.list_descendants(each))))
        if is_view(job.write_set.key):
            return await self._patch(job)
        # The preflight is a fresh plan too, for a write set that has waited for nothing since.
        waited = job.is_late or foreign or job.write_set.retires or self._queue.has(job.pool)
        waited = waited or any(map(is_view, job.write_set.needs))
        is_fresh = not (waited or any(result.took_time for result in earlier))
        replaces = any(write.replaces for write in job.write_set.writes)
        write_set = job.write_set if is_fresh and not replaces else await self._pass_gate(job)
        if is_fresh and not replaces and (pool := job.draft.pool(job.pool)):
            self._tell_replanned(pool.plan)
        while write_set and (done := len(job.children)) < len(write_set.writes):
            follows = done and job.write_set.key not in self._unwritten
            if follows and await self._waiter.wait_for_primary(job, write_set.writes[done]):
                write_set = await self._pass_gate(job)
            if self._writes_no_more:
                return None
            if write_set:
                await self._write(job, write_set.writes[done])
        if write_set and replaces and not set(write_set.keys).isdisjoint(self._unwritten):
            await asyncio.to_thread(revoke_releases, job.cluster_plan, [write_set])
        return write_set

    async def _write(self, job: Job, write: Write) -> None:
        self._writing.add(sending := asyncio.create_task(self._registrar.register(job, [write])))
        sending.add_done_callback(self._writing.discard)
        await sending
        if await was_written(job.children[-1], write):
            self._reads.note_write(job, write)
        else:
            self._unwritten.append(write.manifest.key)

    async def _patch(self, job: Job) -> WriteSet | None:
        """Sends a view's write ourselves, so only where the engine would have sent it."""
        if self._handoff is None and not engine.is_whole_update():
            detail = "Pulumi does not make this write itself, so only a whole update includes it."
            fix = "Run `pulumi up` with no --target or --exclude, or `nodeplan apply`."
            self.left.setdefault(job.pool, PUT_OFF(detail, fix, at=job.pool))
            return None
        check = await self._reads.read_for(job)
        if write_set := await self._pass_gate(job, check):
            # The record comes first: an engine that was cancelled, or has failed, takes none.
            await self._registrar.register(job, write_set.writes)
            await asyncio.to_thread(check.patch, write_set)
            self._reads.note_write(job, write_set.writes[0])
        return write_set

    async def _has_its_turn(self, job: Job, earlier: Sequence[Result]) -> bool:
        if job.write_set.retires and job.component and not (await job.component.result).ready:
            return False  # Its successor was not awaited, so the old pool stays as it is.
        why = await self._queue.wait_for_turn(job)
        if any(result.put_off for result in earlier):
            why = why or PUT_OFF("It depends on what was put off.", "Apply again.", at=job.pool)
        if why:
            self.left.setdefault(job.pool, why)
        return why is None

    async def _pass_gate(self, job: Job, check: GateCheck | None = None) -> WriteSet | None:
        """Gives the write set as a fresh plan has it, if that stays within the reviewed one."""
        check = check or await self._reads.read_for(job)
        verdict = await asyncio.to_thread(check.judge, job.write_set, frozenset(self.left))
        if verdict.pool:
            self._tell_replanned(verdict.pool)
        if verdict.reasons:
            self.left.setdefault(job.pool, verdict.reasons[0])
        elif verdict.write_set and any(write.replaces for write in verdict.write_set.writes):
            self.hook.clear(verdict.write_set)
            await asyncio.to_thread(check.release, verdict.write_set)
        return verdict.write_set

    def _tell_replanned(self, pool: PoolPlan) -> None:
        if self._handoff:
            self._handoff.tell(Replanned(pool))


def _conclude_jobless(stack_plan: StackPlan, settled: Mapping[int, TrackedComponent]) -> None:
    """Gives their results to those that do not exist yet and are left out, or under `destroy`."""
    for plan in stack_plan.cluster_plans:
        with_jobs = {id(each.item.declaration) for each in plan.draft.write_sets if each.item}
        for item in (item for item in plan.built if id(item.declaration) not in with_jobs):
            if (component := settled.get(id(item.declaration))) and not component.result.done():
                component.result.set_result(Result((), read_outputs(item.unit, plan.inputs.live)))
