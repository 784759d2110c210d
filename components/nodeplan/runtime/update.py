"""A run under the engine, as a preview or an update: the preflight, the writes, the deletions."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.consent import refusals
from nodeplan.plan.containers import OtherDeletion
from nodeplan.plan.fingerprint import once_known, staleness
from nodeplan.plan.lineage import base_key
from nodeplan.plan.selection import reachable
from nodeplan.runtime import constructed, engine, messages
from nodeplan.runtime.deletions import WITHOUT_HOOKS, DeletionHook
from nodeplan.runtime.execution import Execution
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.settling import Settling
from nodeplan.runtime.tracking import Result
from nodeplan.stack.gate_check import revoke_releases
from nodeplan.stack.handoff import Handoff, Note, Unaffected, Unfinished
from nodeplan.stack.planning import Evaluation, StackPlan, StackPlanner
from nodeplan.stack.progress import report_progress
from nodeplan.stack.state import State

_GRACE_SECONDS = 1.0


class Update:
    """Takes a settling program through the engine. `handoff` is None under plain `pulumi`."""

    def __init__(
        self, program: Settling, state: State, handoff: Handoff | None, check: TransformationCheck
    ) -> None:
        self._program, self._others, self._settings = program, program.others, program.settings
        self._state, self._handoff = state, handoff
        self._planner = StackPlanner(state, None if handoff else engine.read)
        self._also_deleted: Sequence[OtherDeletion] = (
            handoff.request.also_deleted if handoff else ()
        )
        self._hook = DeletionHook(handoff)
        self._execution = Execution(
            self._others.providers,
            self._settings.options,
            handoff.tell if handoff else messages.waiting,
            lambda: handoff is not None and handoff.stopped,
            self._hook,
            check,
        )
        self._shown: set[str] = set()
        self._has_revoked = False

    async def carry_out(self, *, awaits_components: bool) -> None:
        """Does it all. With `awaits_components`, some Outputs wait for our own writes."""
        program, previews = self._program, pulumi.runtime.is_dry_run()
        await asyncio.gather(
            *(t for each, t in program.tasks.items() if not each.awaits_components)
        )
        if late := [task for task in program.all_tasks if not task.done()]:
            await asyncio.wait(late, timeout=_GRACE_SECONDS if awaits_components else None)
        review = await self._write_in_rounds()
        if not self._handoff and (going := await self._find_containers_going(review)):
            self._also_deleted = going
            review = await self._hold_preflight(program.evaluation(), is_complete=True)
        if not previews:
            await self._let_the_engine_delete(review)
            if program.tasks and not self._hook.binding:
                self._note(WITHOUT_HOOKS)
        elif self._handoff and self._settings.options.excludes:
            await self._hold_back_others(review, self._handoff)
        self._conclude(review)

    async def _write_in_rounds(self) -> StackPlan:
        """Plans and starts what has settled, until all has. Gives the last plan."""
        tasks = self._program.tasks
        running: list[asyncio.Future[Result]] = []
        while True:
            settled, declarations = self._program.settled(), {c: c.declaration for c in tasks}
            is_complete = len(settled) == len(tasks)
            review = await self._hold_preflight(self._program.evaluation(), is_complete=is_complete)
            running += self._execution.start(review, declarations, settled)
            if is_complete:
                break
            await _any_progress([task for c, task in tasks.items() if c not in settled], running)
        try:
            await asyncio.gather(*running)
        except NodeplanError as failure:
            # The command line says this itself, after an interruption too.
            if self._handoff or pulumi.runtime.is_dry_run():
                raise
            await self._execution.stop_writing()
            raise NodeplanError(*failure.diagnostics, *report_progress(review)) from None
        return review

    async def _hold_preflight(self, evaluation: Evaluation, *, is_complete: bool) -> StackPlan:
        """Plans, and raises unless the run may go on."""
        evaluation = replace(evaluation, also_deleted=self._also_deleted)
        settings = replace(self._settings, provisional=not is_complete)
        review = await asyncio.to_thread(self._planner.plan, evaluation, settings)
        plan, previews = review.plan, pulumi.runtime.is_dry_run()
        if self._handoff and is_complete and previews:
            self._handoff.tell(evaluation)
        errors = [each for each in plan.diagnostics if each.severity == "error"]
        for cluster_plan in () if previews or self._has_revoked else review.cluster_plans:
            revoke_releases(cluster_plan)
        self._has_revoked = True
        if self._handoff is None:
            messages.show(plan, self._shown)
        elif (reviewed := self._handoff.request.reviewed) and not errors:
            errors += staleness(*once_known(reviewed, review.fingerprint))
        if errors or (plan.missing_consent and not previews):
            raise NodeplanError(*errors, *refusals(plan))
        return review

    async def _find_containers_going(self, review: StackPlan) -> list[OtherDeletion]:
        """The program's other objects that hold pools, and that the engine is about to delete."""
        holding = {
            urn: other
            for urn, other in self._state.other_objects.items()
            if any(other.may_take_pools(each.inputs.live) for each in review.cluster_plans)
        }
        if not holding:
            return []
        await self._others.come_to_rest()
        return await self._others.deleted(replace(self._state, other_objects=holding))

    async def _let_the_engine_delete(self, review: StackPlan) -> None:
        if not any(draft.deletions for draft in review.drafts):
            return
        await self._others.come_to_rest()
        # Nothing of ours runs after the engine, to guard again what it was told to leave alone.
        releases = bool(self._handoff) or not engine.is_targeted()
        await self._execution.clear_deletions(review, releases=releases)
        # Under --parallel=1 the SDK's wait for the engine would hold the hook's only thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        left = self._execution.left
        kept = {address.key for address in left}
        for going in self._also_deleted if kept else ():
            within = (unit for p in review.cluster_plans for unit in going.pools(p.inputs.live))
            if any(base_key(unit) in kept for unit in within):
                raise NodeplanError(*(replace(each, severity="error") for each in left.values()))

    async def _hold_back_others(self, review: StackPlan, handoff: Handoff) -> None:
        """Tells the command line which of the other resources depend on no excluded pool."""
        edges = {name: each for draft in review.drafts for name, each in draft.waits_for.items()}
        excluded = {address for draft in review.drafts for address in draft.excluded}
        ours, everything, free = self._program.ours, dict(self._others.everything), list[str]()
        for resource, inputs in everything.items():
            sources = await constructed.sources(inputs)
            found = await self._others.upstream(sources, ours, through_others=True)
            awaited = [ours[each].address for each in found]
            if excluded.isdisjoint([*awaited, *reachable(awaited, edges)]):
                free.append(await resource.urn.future() or "")
        if len(free) < len(everything):
            handoff.tell(Unaffected(tuple(free)))

    def _note(self, text: str) -> None:
        if self._handoff is None:
            pulumi.log.info(text)
        elif self._handoff.request.is_first:
            self._handoff.tell(Note(text))

    def _conclude(self, review: StackPlan) -> None:
        left = self._execution.left
        planned = (str(key) for draft in review.drafts for key in draft.unfinished)
        unfinished = tuple(dict.fromkeys((*planned, *self._execution.to_resume)))
        if self._handoff:
            self._handoff.tell(Unfinished(unfinished, tuple(left.values())))
            return
        if left:
            pulumi.log.warn(messages.failure(left.values()))
        if review.plan.missing_consent and self._others.has_other_resources:
            # `pulumi up` would change the other resources before our preflight could stop it.
            raise NodeplanError(*refusals(review.plan))
        messages.conclude(review.plan, unfinished)


async def _any_progress(
    waiting: list[asyncio.Task[None]], running: list[asyncio.Future[Result]]
) -> None:
    """Returns when another component has settled; raises if a job fails first."""
    while not any(task.done() for task in waiting):
        busy = [task for task in running if not task.done()]
        watched: list[asyncio.Future[Any]] = [*waiting, *busy]
        done, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    await asyncio.sleep(0.05)
