"""Carries out a plan's steps: each write when its turn has come, and then the wait."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.pools import as_pool, machine_count
from nodeplan.kinds.protocol import READY, Readiness, Unit
from nodeplan.kinds.registry import registered
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import Key, or_unknown
from nodeplan.model.objects import Objects
from nodeplan.model.plan import Hold
from nodeplan.plan.gate import PUT_OFF
from nodeplan.plan.inputs import Options, Recorded
from nodeplan.plan.readiness import readiness
from nodeplan.plan.selection import HELD, held, hold_on, reachable
from nodeplan.plan.steps import Step, Write, frozen, left_as_it_is
from nodeplan.runtime import children, sdk
from nodeplan.runtime.deletions import DeletionHook, unplanned
from nodeplan.runtime.fresh_reads import FreshReads
from nodeplan.runtime.member import Member, Result
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.queue import Queue
from nodeplan.runtime.waiting import Waiter
from nodeplan.stack.gate_check import revoke_releases
from nodeplan.stack.handoff import Waiting
from nodeplan.stack.review import ClusterPlan, Review
from nodeplan.stack.state import provider_of

PROVIDER_GONE = error("provider-gone", "The provider of these objects left the program")


def outputs_of(unit: Unit, live: Objects) -> dict[str, Any]:
    """A component's outputs, from the live twin of its unit."""
    outputs: dict[str, Any] = {"name": unit.key.name}
    found = tuple(filter(None, (live.get(manifest.key) for manifest in unit.objects)))
    if len(found) == len(unit.objects):
        twin = Unit(unit.kind, found)
        outputs |= or_unknown(unit.kind.outputs, twin, live) or {}
        if as_pool(unit):
            outputs["nodes"] = machine_count(twin, live)
        outputs["ready"] = readiness(unit, live).state == "ready"
    return outputs


@dataclass(frozen=True)
class _Job:
    review: Review
    part: ClusterPlan
    step: Step
    member: Member | None
    is_late: bool
    """It starts after the first round, when the cluster may have moved on."""

    @property
    def name(self) -> tuple[str, Key]:
        return self.part.inputs.snapshot.uid or self.part.target.provider, self.step.key

    @property
    def pool(self) -> Address:
        return self.part.inputs.address(self.step.base)

    @property
    def timeout(self) -> float:
        item = self.step.item
        return item.timeout_seconds if item else registered(self.step.key)[0].timeout_seconds


class Execution:
    def __init__(
        self,
        providers: Mapping[str, pulumi.ProviderResource],
        options: Options,
        report: Callable[[Waiting], None],
        stopped: Callable[[], bool],
        hook: DeletionHook,
        check: TransformationCheck,
    ) -> None:
        self._hook, self._check = hook, check
        self._providers, self._options = providers, options
        self._report, self._stopped = report, stopped
        self._waiters: dict[str, Waiter] = {}
        self._started: dict[tuple[str, Key], asyncio.Task[Result]] = {}
        self._queue, self._fresh_reads = Queue(awaited=options.wait), FreshReads()
        self._has_begun = False
        self._unwritten: list[Key] = []
        """Writes that the engine skipped, or went on from although they failed."""
        self.left: dict[Address, Diagnostic] = {}
        """The pools that stay as they are, although the plan would change them, and why."""

    @property
    def to_resume(self) -> list[str]:
        """Those of them that another pass would get further with."""
        resumable = (pool for pool, why in self.left.items() if why.code != HELD.name)
        return [str(pool.key) for pool in resumable if self._options.wait]

    def start(
        self, review: Review, planned: Mapping[Member, Declaration], settled: set[Member]
    ) -> list[asyncio.Task[Result]]:
        """Starts the steps that have not begun, and that rest only on settled members."""
        owners = {id(declaration): member for member, declaration in planned.items()}
        edges = {member: member.upstream for member in planned}
        is_late, self._has_begun = self._has_begun, True
        complete = len(settled) == len(planned)
        due: list[_Job] = []
        for part in review.parts:

            def job(step: Step, part: ClusterPlan = part) -> _Job:
                member = owners.get(id(step.item.declaration)) if step.item else None
                return _Job(review, part, step, member, is_late)

            def is_due(each: _Job) -> bool:
                needed = filter(None, map(each.part.draft.step, each.step.needs))
                return complete or (
                    each.member is not None
                    and each.member in settled
                    and all(other in settled for other in reachable([each.member], edges))
                    and all(is_due(job(step, each.part)) for step in needed)
                )

            jobs = list(map(job, part.draft.steps))
            due += (each for each in jobs if each.name not in self._started and is_due(each))
            _settle_the_stepless(part, jobs, owners, settled)
        for each in due:
            self._provider(each.step, each.member, each.part)
        self._queue.extend(review.plan.pools, None if complete else {each.pool for each in due})
        for part in review.parts if complete else ():
            for step in part.draft.deletions:
                self._queue.ends_in_a_deletion(part.inputs.address(step.base))
        for each in due:
            self._started[each.name] = asyncio.ensure_future(self._carry_out(each))
            self._queue.add(each.pool, self._started[each.name])
        return [self._started[each.name] for each in due]

    async def clear_deletions(self, review: Review, *, releases: bool) -> None:
        """The last thing before the engine deletes. What must stay is registered after all.

        An engine without hooks needs its way past the guard now, if `releases` allows that.
        """
        for part in (part for part in review.parts if part.draft.deletions):
            check, going = await self._fresh_reads.fresh(review, part), []
            # Pools first, since what they use can go only if they do.
            for holders in (True, False):
                put_off = frozenset(self.left)
                for step in part.draft.deletions:
                    if registered(step.key)[0].holds_machines != holders:
                        continue
                    job = _Job(review, part, step, None, True)
                    why = self._unwritten_before(job) or await self._queue.obstacle(job.pool)
                    reasons = [why] if why else check.verdict(step, put_off, deletes=True).reasons
                    if reasons:
                        self.left.setdefault(job.pool, reasons[0])
                        await self._register(job, step.writes, [], ())
                    else:
                        going.append(step)
                        self._hook.clear(step, partial(self._last_check, job))
            for step in going if releases and not self._hook.binding else ():
                await asyncio.to_thread(check.release, step)

    def _unwritten_before(self, job: _Job) -> Diagnostic | None:
        """The plan deletes only after all of its writes, any of which may be the replacement."""
        if not self._unwritten:
            return None
        detail = f"It stays, since Pulumi did not write {self._unwritten[0]}."
        return PUT_OFF(detail, "Apply all of the stack.", at=job.pool)

    async def _last_check(self, job: _Job) -> None:
        """The gate once more, as earlier deletions may have taken an hour."""
        check = await self._fresh_reads.fresh(job.review, job.part)
        judge = partial(check.verdict, job.step, frozenset(self.left), deletes=True)
        if reasons := (await asyncio.to_thread(judge)).reasons:
            raise NodeplanError(*(replace(each, severity="error") for each in reasons))
        await asyncio.to_thread(check.release, job.step)

    def _provider(
        self, step: Step, member: Member | None, part: ClusterPlan
    ) -> pulumi.ProviderResource | None:
        if member:
            return member.provider
        recorded = step.writes[0].recorded
        name = provider_of(recorded) if recorded and recorded.cluster else part.target.provider
        name = name if name in self._providers or not name else part.target.provider
        if name and name not in self._providers:
            detail = f"It must be kept or released, which needs the provider {name}."
            fix = "Put the provider back, and remove it once its objects are gone."
            raise NodeplanError(PROVIDER_GONE(detail, fix, at=step.key))
        return self._providers.get(name)

    async def _carry_out(self, job: _Job) -> Result:
        step, member, (uid, _) = job.step, job.member, job.name
        earlier = [await self._started[uid, k] for k in step.needs if (uid, k) in self._started]
        earlier += [await other.result for other in (member.upstream if member else ())]
        foreign = (
            list(member.dependencies - {m.component for m in member.upstream}) if member else []
        )
        after = [*foreign, *(child for result in earlier for child in result.children)]
        made: list[pulumi.CustomResource] = []
        if pulumi.runtime.is_dry_run() or not step.sends:
            await self._register(job, step.writes, made, after)
            result = await self._awaited(job, tuple(made), written=True)
        elif sent := await self._send(job, earlier, foreign, made, after):
            written = set(sent.keys).isdisjoint(self._unwritten)
            result = await self._awaited(replace(job, step=sent), tuple(made), written=written)
            result = replace(result, took_time=True)
        else:
            unsent = [
                frozen(write.recorded) for write in step.writes[len(made) :] if write.recorded
            ]
            await self._register(job, unsent, made, after)
            serving = step.before or step.unit
            outputs = outputs_of(serving, job.part.inputs.live) if serving else {}
            put_off = job.pool in self.left and self.left[job.pool].code != HELD.name
            result = Result(
                tuple(made), outputs | {"ready": False}, took_time=True, put_off=put_off
            )
        if member and not step.retires and not member.result.done():
            member.result.set_result(result)
        return result

    async def _send(
        self,
        job: _Job,
        earlier: Sequence[Result],
        foreign: Sequence[pulumi.Resource],
        made: list[pulumi.CustomResource],
        after: Sequence[pulumi.Resource],
    ) -> Step | None:
        """Makes a step's writes when its turn has come, and gives the step that was taken.

        This is the only way for a planned write to reach the engine. None if the step, or the
        rest of it, is not taken.
        """
        if not await self._has_its_turn(job, earlier):
            return None
        for each in foreign:
            await asyncio.gather(*(r.urn.future() for r in (each, *sdk.descendants(each))))
        # The preflight is a fresh plan too, for a step that has waited for nothing since.
        waited = job.is_late or foreign or job.step.retires or self._queue.has(job.pool)
        is_fresh = not (waited or any(result.took_time for result in earlier))
        replaces = any(write.replaces for write in job.step.writes)
        step = job.step if is_fresh and not replaces else await self._through_gate(job)
        while step and len(made) < len(step.writes):
            if made and await self._waited_for_primary(job, step.writes[len(made)]):
                step = await self._through_gate(job)
            if step:
                write = step.writes[len(made)]
                await self._register(job, [write], made, after)
                if await children.was_written(made[-1], write):
                    self._fresh_reads.wrote(job.part, write)
                else:
                    self._unwritten.append(write.manifest.key)
        if step and replaces and not set(step.keys).isdisjoint(self._unwritten):
            await asyncio.to_thread(revoke_releases, job.part, [step])
        return step

    async def _has_its_turn(self, job: _Job, earlier: Sequence[Result]) -> bool:
        if job.step.retires and job.member and not (await job.member.result).ready:
            return False  # Its successor was not awaited, so the old pool stays as it is.
        why = await self._queue.obstacle(job.pool)
        if any(result.put_off for result in earlier):
            why = why or PUT_OFF("It depends on what was put off.", "Apply again.", at=job.pool)
        if why:
            self.left.setdefault(job.pool, why)
        return why is None

    async def _through_gate(self, job: _Job) -> Step | None:
        """The step as a fresh plan has it, if that stays within the reviewed one."""
        check = await self._fresh_reads.fresh(job.review, job.part)
        verdict = await asyncio.to_thread(check.verdict, job.step, frozenset(self.left))
        if verdict.reasons:
            self.left.setdefault(job.pool, verdict.reasons[0])
        elif verdict.step and any(write.replaces for write in verdict.step.writes):
            self._hook.clear(verdict.step)
            await asyncio.to_thread(check.release, verdict.step)
        return verdict.step

    async def _register(
        self,
        job: _Job,
        writes: Sequence[Write],
        made: list[pulumi.CustomResource],
        after: Sequence[pulumi.Resource],
    ) -> None:
        """Registers writes with the engine one after the other, and adds them to `made`."""
        member, provider = job.member, self._provider(job.step, job.member, job.part)
        instance = await provider.id.future() if provider else None
        if member:
            await member.component.urn.future()
        for write in writes:
            if write.frozen and write.recorded and not write.disowned:
                write = await self._left_as_it_is(job, write.recorded)
            child = children.register(
                write.through(instance),
                parent=member.component if member else None,
                provider=provider,
                depends_on=after,
                primary=made[0] if made else None,
                delete_timeout=job.timeout,
                hooks=self._hook.binding,
                check=self._check,
            )
            await child.urn.future()
            made.append(child)
            exists = write.recorded and job.part.inputs.live.get(write.manifest.key)
            stays = exists and not write.replaces
            if stays and pulumi.runtime.is_dry_run() and await sdk.is_being_created(child):
                detail = "The preview replaces it, because of a flag or of its provider."
                raise NodeplanError(unplanned(detail, str(write.manifest.key)))

    async def _left_as_it_is(self, job: _Job, recorded: Recorded) -> Write:
        write = left_as_it_is(recorded, job.part.inputs)
        if write.frozen or pulumi.runtime.is_dry_run():
            return write
        # It sends the live values, so those must be of this moment.
        return left_as_it_is(recorded, (await self._fresh_reads.fresh(job.review, job.part)).now)

    def _waiter(self, part: ClusterPlan) -> Waiter:
        cluster = part.cluster
        return self._waiters.setdefault(cluster.uid, Waiter(cluster, self._report, self._stopped))

    async def _waited_for_primary(self, job: _Job, write: Write) -> bool:
        """Waits until a companion may be written, and tells whether there was any need to."""
        unit = job.step.unit
        if unit is None or write.frozen or job.step.key in self._unwritten:
            return False

        def probe(live: Objects) -> Readiness:
            blocker = or_unknown(unit.kind.write_blocker, write.manifest, unit, live)
            return Readiness("waiting", blocker) if blocker else READY

        if probe(job.part.inputs.live) is READY:
            return False
        timeout = self._options.timeout or job.timeout
        await self._waiter(job.part).until(unit, probe, timeout, quiet=True)
        return True

    async def _awaited(
        self, job: _Job, made: tuple[pulumi.CustomResource, ...], *, written: bool
    ) -> Result:
        step, part = job.step, job.part
        unit, live = step.unit, part.inputs.live
        if unit is None:
            # Left out by --target, --exclude or a hold, or on its way back into the state.
            kept = Unit(registered(step.key)[0], tuple(write.manifest for write in step.writes))
            return Result(made, outputs_of(kept, live) if job.member else {})
        unchanged = all(write.frozen for write in step.writes)
        if pulumi.runtime.is_dry_run():
            outputs = outputs_of(unit, live)
            if any(write.replaces for write in step.writes):
                return Result(made, {"name": unit.key.name})
            # Names and links outlast an update; counts and lists may not.
            return Result(
                made, {k: v for k, v in outputs.items() if unchanged or isinstance(v, str)}
            )
        if not self._options.wait or not written:
            return Result(made, outputs_of(unit, live) | {"ready": False})

        def hold(objects: Objects) -> Hold | None:
            return hold_on(filter(None, (objects.get(each.key) for each in unit.objects)))

        def probe(objects: Objects) -> Readiness:
            return READY if hold(objects) else readiness(unit, objects, rotating=step.rotating)

        # What an untouched unit looked like moments ago will do, if it was ready then.
        waits = not (unchanged and not step.rotating and probe(live).state == "ready")
        if waits:
            live = await self._waiter(part).until(unit, probe, self._options.timeout or job.timeout)
        if found := hold(live):
            self.left.setdefault(job.pool, held(found, job.pool, deleted=False))
        return Result(made, outputs_of(unit, live), ready=not found, took_time=waits)


def _settle_the_stepless(
    part: ClusterPlan, jobs: Sequence[_Job], owners: Mapping[int, Member], settled: set[Member]
) -> None:
    """Those that do not exist yet and are left out, and all under `destroy`."""
    with_steps = {each.member for each in jobs}
    for item in part.built:
        member = owners[id(item.declaration)]
        if member in settled and member not in with_steps and not member.result.done():
            member.result.set_result(Result((), outputs_of(item.unit, part.inputs.live)))
