"""A run under the engine, as a preview or an update: the preflight, the writes, the deletions."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.consent import refuse_unconsented
from nodeplan.plan.containers import OtherDeletion
from nodeplan.plan.fingerprint import check_staleness, drop_unknown
from nodeplan.plan.lineage import find_base_key
from nodeplan.plan.selection import find_reachable
from nodeplan.runtime import engine, messages
from nodeplan.runtime.deletions import WITHOUT_HOOKS
from nodeplan.runtime.execution import Execution
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.other_resources import find_sources
from nodeplan.runtime.settling import Settling
from nodeplan.runtime.tracking import Result
from nodeplan.stack.gate_check import revoke_releases
from nodeplan.stack.handoff import Handoff, Note, Unaffected, Unfinished
from nodeplan.stack.planning import StackPlan, StackPlanner
from nodeplan.stack.progress import report_progress
from nodeplan.stack.state import State


class Update:
    """Takes a settling program through the engine. `handoff` is None under plain `pulumi`."""

    def __init__(
        self, program: Settling, state: State, handoff: Handoff | None, check: TransformationCheck
    ) -> None:
        self._program, self._others, self._settings = program, program.others, program.settings
        self._state, self._handoff = state, handoff
        self._planner = StackPlanner(state, None if handoff else engine.read)
        self._also_deleted = handoff.request.also_deleted if handoff else ()
        self._execution = Execution(self._others.providers, self._settings.options, handoff, check)
        self._shown: set[str] = set()
        self._guarded: set[str] = set()
        """The clusters in which what an earlier run had released is guarded again."""

    async def carry_out(self) -> None:
        program, previews = self._program, pulumi.runtime.is_dry_run()
        stack_plan = await self._write_in_rounds()
        if not self._handoff and (going := await self._find_containers_going(stack_plan)):
            self._also_deleted = tuple(going)
            stack_plan = await self._hold_preflight(is_complete=True)
        if not previews:
            await self._let_the_engine_delete(stack_plan)
            if program.tasks and not self._execution.hook.binding:
                self._note(WITHOUT_HOOKS)
        elif self._handoff and self._settings.options.excludes:
            await self._hold_back_others(stack_plan, self._handoff)
        self._conclude(stack_plan)

    async def _write_in_rounds(self) -> StackPlan:
        """Plans and starts what has settled, until all has. Gives the last plan."""
        tasks = self._program.tasks
        running: list[asyncio.Future[Result]] = []
        while True:
            settled, owners = self._program.find_settled(), {id(c.declaration): c for c in tasks}
            is_complete = len(settled) == len(tasks)
            stack_plan = await self._hold_preflight(is_complete=is_complete)
            running += self._execution.start(stack_plan, owners, settled)
            if is_complete:
                break
            await _wait_for_progress(
                [task for c, task in tasks.items() if c not in settled], running
            )
        try:
            await asyncio.gather(*running)
        except NodeplanError as failure:
            # The command line says this itself, after an interruption too.
            if self._handoff or pulumi.runtime.is_dry_run():
                raise
            await self._execution.stop_writing()
            raise NodeplanError(*failure.diagnostics, *report_progress(stack_plan)) from None
        return stack_plan

    async def _hold_preflight(self, *, is_complete: bool) -> StackPlan:
        """Plans, and raises unless the run may go on."""
        evaluation = replace(self._program.evaluate(), also_deleted=self._also_deleted)
        settings = replace(self._settings, provisional=not is_complete)
        stack_plan = await asyncio.to_thread(self._planner.plan, evaluation, settings)
        plan, previews = stack_plan.plan, pulumi.runtime.is_dry_run()
        if self._handoff and is_complete and previews:
            self._handoff.tell(evaluation)
        errors = [each for each in plan.diagnostics if each.severity == "error"]
        if not previews:
            self._guard_again(stack_plan)
        if self._handoff is None:
            messages.show(plan, self._shown)
        elif (reviewed := self._handoff.request.reviewed) and not errors:
            errors += check_staleness(*drop_unknown(reviewed, stack_plan.fingerprint))
        if errors or (plan.missing_consent and not previews):
            raise NodeplanError(*errors, *refuse_unconsented(plan))
        return stack_plan

    def _guard_again(self, stack_plan: StackPlan) -> None:
        """Revokes old releases, once in each cluster. One may come into reach in a later round."""
        for plan in (plan for plan in stack_plan.cluster_plans if plan.target.cluster):
            if plan.cluster.uid not in self._guarded:
                self._guarded.add(plan.cluster.uid)
                revoke_releases(plan)

    async def _find_containers_going(self, stack_plan: StackPlan) -> list[OtherDeletion]:
        """Finds the program's other objects that hold pools, and that the engine will delete."""
        holding = {
            urn: other
            for urn, other in self._state.other_objects.items()
            if any(other.may_take_pools(each.inputs.live) for each in stack_plan.cluster_plans)
        }
        if not holding:
            return []
        await self._others.come_to_rest()
        return await self._others.find_deleted(replace(self._state, other_objects=holding))

    async def _let_the_engine_delete(self, stack_plan: StackPlan) -> None:
        if not any(draft.deletions for draft in stack_plan.drafts):
            return
        await self._others.come_to_rest()
        # Nothing of ours runs after the engine, to guard again what it was told to leave alone.
        releases = bool(self._handoff) or not engine.is_targeted()
        await self._execution.clear_deletions(stack_plan, releases=releases)
        # Under --parallel=1 the SDK's wait for the engine would hold the hook's only thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        left = self._execution.left
        kept = {address.key for address in left}
        for going in self._also_deleted if kept else ():
            within = (unit for p in stack_plan.cluster_plans for unit in going.pools(p.inputs.live))
            if any(find_base_key(unit) in kept for unit in within):
                fix = f"Keep {going.key} in the program until its pools have gone."
                errors = (replace(d, severity="error", fix=f"{d.fix} {fix}") for d in left.values())
                raise NodeplanError(*errors)

    async def _hold_back_others(self, stack_plan: StackPlan, handoff: Handoff) -> None:
        """Tells the command line which of the other resources depend on no excluded pool."""
        drafts = stack_plan.drafts
        edges = {name: each for draft in drafts for name, each in draft.waits_for.items()}
        excluded = {address for draft in drafts for address in draft.excluded}
        ours, everything, free = self._program.ours, dict(self._others.everything), list[str]()
        for resource, inputs in everything.items():
            sources = await find_sources(inputs)
            found = await self._others.find_upstream(sources, ours, through_others=True)
            awaited = [ours[each].address for each in found]
            if excluded.isdisjoint([*awaited, *find_reachable(awaited, edges)]):
                free.append(await resource.urn.future() or "")
        if len(free) < len(everything):
            handoff.tell(Unaffected(tuple(free)))

    def _note(self, text: str) -> None:
        if self._handoff is None:
            pulumi.log.info(text)
        elif self._handoff.request.is_first:
            self._handoff.tell(Note(text))

    def _conclude(self, stack_plan: StackPlan) -> None:
        left = self._execution.left
        planned = (str(key) for draft in stack_plan.drafts for key in draft.unfinished)
        unfinished = tuple(dict.fromkeys((*planned, *self._execution.to_resume)))
        if self._handoff:
            self._handoff.tell(Unfinished(unfinished, tuple(left.values())))
            return
        if left:
            pulumi.log.warn(messages.describe(left.values()))
        if stack_plan.plan.missing_consent and self._others.has_other_resources:
            # `pulumi up` would change the other resources before our preflight could stop it.
            raise NodeplanError(*refuse_unconsented(stack_plan.plan))
        messages.conclude(stack_plan.plan, unfinished)


async def _wait_for_progress(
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
