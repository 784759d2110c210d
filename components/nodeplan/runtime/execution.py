"""Carries out a plan's write sets: each write when its turn has come, and then the wait."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import registered
from nodeplan.kinds.views import is_view
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Key
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import replace
from nodeplan.plan.gate import PUT_OFF
from nodeplan.plan.inputs import Options
from nodeplan.plan.lineage import referenced
from nodeplan.plan.selection import HELD
from nodeplan.plan.writes import WriteSet, frozen
from nodeplan.runtime import children, engine, sdk
from nodeplan.runtime.awaiting import Awaiting, outputs_of
from nodeplan.runtime.deletions import DeletionHook, gate_deletion
from nodeplan.runtime.fresh_reads import FreshReads
from nodeplan.runtime.health import Health
from nodeplan.runtime.jobs import Job, deletion_jobs, due_jobs
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.queue import Queue
from nodeplan.runtime.registrar import Registrar
from nodeplan.runtime.tracking import Result, TrackedComponent
from nodeplan.stack.gate_check import GateCheck, revoke_releases
from nodeplan.stack.handoff import Handoff, Replanned, Waiting
from nodeplan.stack.planning import StackPlan

_LANDING_SECONDS = 10
"""A write that takes longer is a replacement, whose deletion the cluster shows by then."""


class Execution:
    """The jobs of one pass, from their start until the engine may delete."""

    def __init__(
        self,
        providers: Mapping[str, pulumi.ProviderResource],
        options: Options,
        report: Callable[[Waiting], None],
        stopped: Callable[[], bool],
        hook: DeletionHook,
        check: TransformationCheck,
    ) -> None:
        self.left: dict[Address, Diagnostic] = {}
        """The pools that stay as they are, although the plan would change them, and why."""
        self._hook, self._options, self._fresh_reads = hook, options, FreshReads()
        self._registrar = Registrar(providers, hook, check, self._fresh_reads)
        self._awaiting = Awaiting(report, stopped, self.left)
        health = Health(self._fresh_reads, report, lambda: stopped() or self._has_failed())
        self._queue = Queue(health, self.left, awaited=options.wait)
        self._started: dict[tuple[str, Key], asyncio.Task[Result]] = {}
        self._has_begun, self._has_stopped = False, False
        self._writing: set[asyncio.Task[None]] = set()
        self._unwritten: list[Key] = []
        """Writes that the engine skipped, or went on from although they failed."""

    @property
    def to_resume(self) -> list[str]:
        """The pools that were left, and that another pass would get further with."""
        resumable = (pool for pool, why in self.left.items() if why.code != HELD.name)
        return [str(pool.key) for pool in resumable if self._options.wait]

    def _has_failed(self) -> bool:
        return any(task.done() and task.exception() for task in self._started.values())

    def start(
        self,
        review: StackPlan,
        planned: Mapping[TrackedComponent, Declaration],
        settled: set[TrackedComponent],
    ) -> list[asyncio.Task[Result]]:
        """Starts the write sets that have not begun, and that rest only on settled components."""
        jobs = due_jobs(review, planned, settled, is_late=self._has_begun)
        due = [each for each in jobs if each.name not in self._started]
        self._has_begun, complete = True, len(settled) == len(planned)
        _settle_the_stepless(review, {id(planned[each]): each for each in settled})
        for each in due:
            self._registrar.provider(each)
        self._queue.extend(review.plan.pools, None if complete else {each.pool for each in due})
        for each in deletion_jobs(review) if complete else ():
            self._queue.ends_in_a_deletion(each.pool)
        for each in due:
            self._started[each.name] = asyncio.ensure_future(self._carry_out(each))
            self._queue.add(each.pool, self._started[each.name])
        return [self._started[each.name] for each in due]

    async def stop_writing(self) -> None:
        """Starts no more writes, and lets those land that the engine has been given."""
        self._has_stopped = True
        if self._writing:
            await asyncio.wait(self._writing, timeout=_LANDING_SECONDS)

    async def clear_deletions(self, review: StackPlan, *, releases: bool) -> None:
        """The last thing before the engine deletes. What must stay is registered after all.

        An engine without hooks needs its way past the guard now, if `releases` allows that.
        """
        every, reads = deletion_jobs(review), self._fresh_reads
        # All waiting comes before the gate's reads.
        obstacles = {
            job.name: self._unwritten_before(job) or await self._queue.obstacle(job, deletes=True)
            for job in every
        }
        for cluster_plan in (
            cluster_plan for cluster_plan in review.cluster_plans if cluster_plan.draft.deletions
        ):
            check, going, staying = await reads.fresh(review, cluster_plan), [], []
            # Pools first, since what they use can go only if they do.
            for holders in (True, False):
                put_off = frozenset(self.left)
                for job in (job for job in every if job.cluster_plan is cluster_plan):
                    write_set, why = job.write_set, obstacles[job.name]
                    if registered(write_set.key)[0].holds_machines != holders:
                        continue
                    reasons = (
                        [why] if why else check.verdict(write_set, put_off, deletes=True).reasons
                    )
                    if reasons:
                        self.left.setdefault(job.pool, reasons[0])
                        staying.append(job)
                    else:
                        going.append(write_set)
                        self._hook.clear(write_set, partial(gate_deletion, job, reads, self.left))
            await self._keep(staying)
            for write_set in going if releases and not self._hook.binding else ():
                await asyncio.to_thread(check.release, write_set)

    async def _keep(self, jobs: Sequence[Job]) -> None:
        """Registers what is not deleted yet, so that a pool still goes before what it uses."""
        made = {name: task.result().children for name, task in self._started.items() if task.done()}
        for job in reversed(jobs):
            kind, (uid, key) = registered(job.write_set.key)[0], job.name
            unit = Unit(kind, tuple(write.manifest for write in job.write_set.writes))
            needs = referenced(unit) if kind.is_primary(key.kind) else ()
            after = [child for each in needs for child in made.get((uid, each), ())]
            kept: list[pulumi.Resource] = []
            await self._registrar.register(job, job.write_set.writes, kept, after)
            made[job.name] = tuple(kept)

    def _unwritten_before(self, job: Job) -> Diagnostic | None:
        """Puts a deletion off if a write, which may be its replacement, did not happen."""
        if not self._unwritten:
            return None
        detail = f"It stays, since Pulumi did not write {self._unwritten[0]}."
        return PUT_OFF(detail, "Apply all of the stack.", at=job.pool)

    async def _carry_out(self, job: Job) -> Result:
        write_set, component, (uid, _) = job.write_set, job.component, job.name
        earlier = [
            await self._started[uid, k] for k in write_set.needs if (uid, k) in self._started
        ]
        earlier += [await other.result for other in (component.upstream if component else ())]
        foreign = (
            list(component.dependencies - {m.resource for m in component.upstream})
            if component
            else []
        )
        after = [*foreign, *(child for result in earlier for child in result.children)]
        made: list[pulumi.Resource] = []
        if pulumi.runtime.is_dry_run() or not write_set.sends:
            await self._registrar.register(job, write_set.writes, made, after)
            result = await self._awaiting.result(job, tuple(made), written=True)
        elif sent := await self._send(job, earlier, foreign, made, after):
            written = set(sent.keys).isdisjoint(self._unwritten)
            result = await self._awaiting.result(
                replace(job, write_set=sent), tuple(made), written=written
            )
            result = replace(result, took_time=True)
        else:
            unsent = [
                frozen(write.recorded) for write in write_set.writes[len(made) :] if write.recorded
            ]
            await self._registrar.register(job, unsent, made, after)
            serving = write_set.before or write_set.unit
            outputs = outputs_of(serving, job.inputs.live) if serving else {}
            put_off = job.pool in self.left and self.left[job.pool].code != HELD.name
            result = Result(
                tuple(made), outputs | {"ready": False}, took_time=True, put_off=put_off
            )
        if component and not write_set.retires and not component.result.done():
            component.result.set_result(result)
        return result

    async def _send(
        self,
        job: Job,
        earlier: Sequence[Result],
        foreign: Sequence[pulumi.Resource],
        made: list[pulumi.Resource],
        after: Sequence[pulumi.Resource],
    ) -> WriteSet | None:
        """Makes a job's writes when its turn has come, and gives those that were sent.

        This is the only way for a planned write to reach the engine. None if the set, or the
        rest of it, is not sent.
        """
        if not await self._has_its_turn(job, earlier):
            return None
        for each in foreign:
            await asyncio.gather(*(r.urn.future() for r in (each, *sdk.descendants(each))))
        if is_view(job.write_set.key):
            return await self._patch(job, made, after)
        # The preflight is a fresh plan too, for a write set that has waited for nothing since.
        waited = job.is_late or foreign or job.write_set.retires or self._queue.has(job.pool)
        waited = waited or any(map(is_view, job.write_set.needs))
        is_fresh = not (waited or any(result.took_time for result in earlier))
        replaces = any(write.replaces for write in job.write_set.writes)
        write_set = job.write_set if is_fresh and not replaces else await self._through_gate(job)
        if is_fresh and not replaces and (pool := job.draft.pool(job.pool)):
            _tell_replanned(pool.plan)
        while write_set and len(made) < len(write_set.writes):
            follows = made and job.write_set.key not in self._unwritten
            if follows and await self._awaiting.waited_for_primary(
                job, write_set.writes[len(made)]
            ):
                write_set = await self._through_gate(job)
            if self._has_stopped:
                return None
            if write_set:
                write = write_set.writes[len(made)]
                sent = asyncio.create_task(self._registrar.register(job, [write], made, after))
                self._writing.add(sent)
                await sent
                if await children.was_written(made[-1], write):
                    self._fresh_reads.wrote(job.cluster_plan, write)
                else:
                    self._unwritten.append(write.manifest.key)
        if write_set and replaces and not set(write_set.keys).isdisjoint(self._unwritten):
            await asyncio.to_thread(revoke_releases, job.cluster_plan, [write_set])
        return write_set

    async def _patch(
        self, job: Job, made: list[pulumi.Resource], after: Sequence[pulumi.Resource]
    ) -> WriteSet | None:
        """Sends a view's write ourselves, so only where the engine would have sent it."""
        if Handoff.current() is None and not engine.is_whole_update():
            detail = "Pulumi does not make this write itself, so only a whole update includes it."
            fix = "Run `pulumi up` with no --target or --exclude, or `nodeplan apply`."
            self.left.setdefault(job.pool, PUT_OFF(detail, fix, at=job.pool))
            return None
        check = await self._fresh_reads.fresh(job.review, job.cluster_plan)
        if write_set := await self._through_gate(job, check):
            # The record comes first: an engine that was cancelled, or has failed, takes none.
            await self._registrar.register(job, write_set.writes, made, after)
            await asyncio.to_thread(check.patch, write_set)
            self._fresh_reads.wrote(job.cluster_plan, write_set.writes[0])
        return write_set

    async def _has_its_turn(self, job: Job, earlier: Sequence[Result]) -> bool:
        if job.write_set.retires and job.component and not (await job.component.result).ready:
            return False  # Its successor was not awaited, so the old pool stays as it is.
        why = await self._queue.obstacle(job)
        if any(result.put_off for result in earlier):
            why = why or PUT_OFF("It depends on what was put off.", "Apply again.", at=job.pool)
        if why:
            self.left.setdefault(job.pool, why)
        return why is None

    async def _through_gate(self, job: Job, check: GateCheck | None = None) -> WriteSet | None:
        """The write set as a fresh plan has it, if that stays within the reviewed one."""
        check = check or await self._fresh_reads.fresh(job.review, job.cluster_plan)
        verdict = await asyncio.to_thread(check.verdict, job.write_set, frozenset(self.left))
        if verdict.pool:
            _tell_replanned(verdict.pool)
        if verdict.reasons:
            self.left.setdefault(job.pool, verdict.reasons[0])
        elif verdict.write_set and any(write.replaces for write in verdict.write_set.writes):
            self._hook.clear(verdict.write_set)
            await asyncio.to_thread(check.release, verdict.write_set)
        return verdict.write_set


def _tell_replanned(pool: PoolPlan) -> None:
    if handoff := Handoff.current():
        handoff.tell(Replanned(pool))


def _settle_the_stepless(review: StackPlan, settled: Mapping[int, TrackedComponent]) -> None:
    """Gives their results to those that do not exist yet and are left out, or under `destroy`."""
    for cluster_plan in review.cluster_plans:
        with_steps = {
            id(write_set.item.declaration)
            for write_set in cluster_plan.draft.write_sets
            if write_set.item
        }
        for item in (item for item in cluster_plan.built if id(item.declaration) not in with_steps):
            if (component := settled.get(id(item.declaration))) and not component.result.done():
                component.result.set_result(
                    Result((), outputs_of(item.unit, cluster_plan.inputs.live))
                )
