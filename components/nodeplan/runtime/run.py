"""One program's run: collect the declarations, hold the preflight, then let the writes go.

A component's objects are registered only once the preflight has passed, because their names,
versions and aliases depend on the cluster. A refusal therefore writes nothing.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import pulumi

from nodeplan.cluster.survey import AlsoCreated
from nodeplan.declare.declaration import Declaration
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.plan.consent import refusals
from nodeplan.plan.containers import OtherDeletion
from nodeplan.plan.fingerprint import once_known, staleness
from nodeplan.plan.inputs import Options, Settings
from nodeplan.plan.lineage import base_key
from nodeplan.plan.ownership import unrecorded
from nodeplan.plan.selection import reachable
from nodeplan.runtime import config_reads, constructed, engine, messages, mocked, sdk
from nodeplan.runtime.deletions import WITHOUT_HOOKS, DeletionHook
from nodeplan.runtime.execution import Execution
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.other_resources import OtherResources
from nodeplan.runtime.plain_secrets import PlainSecrets
from nodeplan.runtime.tracking import Result, TrackedComponent
from nodeplan.stack.configuration import default_connection, settings_of
from nodeplan.stack.gate_check import revoke_releases
from nodeplan.stack.handoff import Handoff, Note, Unaffected, Unfinished
from nodeplan.stack.planning import Evaluation, StackPlan, StackPlanner
from nodeplan.stack.progress import report_progress
from nodeplan.stack.renamed import find_renamed
from nodeplan.stack.state import State

DECLARED_LATE = error("declared-late", "A component is created inside `apply`")

COLLECTOR: ContextVar[Callable[[Evaluation], None] | None] = ContextVar("collector", default=None)
"""Set by those who want the declarations alone: nothing is then registered or contacted."""

_RUNS: WeakKeyDictionary[pulumi.Resource, Run] = WeakKeyDictionary()
_GRACE_SECONDS = 1.0


def begin_on_import() -> None:
    """Starts the run of the Pulumi program that is importing nodeplan, if there is one."""
    if pulumi.runtime.get_root_resource() is None:
        return
    constructed.watch()  # A resource that nothing refers to could be collected.
    if not sdk.is_mocked() and not sdk.program_has_ended():
        Run.current()


class Run:
    def __init__(self) -> None:
        self.components: list[TrackedComponent] = []
        self.diagnostics: list[Diagnostic] = []
        self.names: Counter[tuple[str, str]] = Counter()
        self.awaits_components = False
        """Something in the program waits for one of our components."""
        self.is_transformed = False
        """Of a run that only collects: just the engine can tell what would be sent."""
        self._collector = COLLECTOR.get()
        self._handoff = None if sdk.is_mocked() else Handoff.current()
        if self._handoff:
            sdk.drop_overheads()
        self.secrets = PlainSecrets()
        self._ended: asyncio.Future[bool] = asyncio.Future()
        self._began = self._finished = self._has_revoked = False
        self._check = TransformationCheck()
        self._also_deleted = self._handoff.request.also_deleted if self._handoff else ()
        self._seen: constructed.Constructed = {}
        if not sdk.is_mocked():
            self._seen = constructed.watch()
            sdk.fail_unless(lambda: self._finished)
        if sdk.program_has_ended():
            self._ended.set_result(False)
        else:
            sdk.on_program_end(self._ended.set_result, self.secrets.mark)
        pulumi.runtime.register_stack_transformation(self._notice)
        # As an Output, so that Pulumi waits for it and reports its failure.
        sdk.output(self._drive())

    @classmethod
    def current(cls) -> Run:
        run, is_test = _RUNS.get(sdk.root()), sdk.is_mocked() and COLLECTOR.get() is None
        if sdk.program_has_ended() and not is_test:
            raise pulumi.RunError(
                DECLARED_LATE(
                    "A preview would not see it, and would plan to delete its machines.",
                    "Create it at the top level, and pass the Output as an argument.",
                )
            )
        if run is None or run._began:
            run = _RUNS[sdk.root()] = cls()
        return run

    @classmethod
    def has_begun(cls) -> bool:
        return sdk.root() in _RUNS

    @property
    def collects(self) -> bool:
        return self._collector is not None

    def refuse_exposed(self, declaration: Declaration) -> None:
        """Ends the program before a component's name, which may be the secret, is registered."""
        try:
            self.secrets.refuse_exposed(declaration)
        except NodeplanError as failure:
            if sdk.is_mocked():
                raise
            raise messages.announce(failure, self._handoff) from None

    def _has_transformations(self) -> bool:
        """Whether the program may change our objects on their way to the engine."""
        parents = (sdk.root(), *(component.resource for component in self.components))
        found = (each for parent in parents for each in sdk.transformations_of(parent))
        modules = (getattr(each, "__module__", None) or "" for each in found)
        return sdk.has_transforms() or not all(name.startswith("nodeplan.") for name in modules)

    def _notice(self, resource: pulumi.ResourceTransformationArgs) -> None:
        if resource.opts.depends_on and not resource.type_.startswith("nodeplan:"):
            self.awaits_components = True

    async def _drive(self) -> None:
        try:
            raised = await self._ended
            self._began = True
            if raised:
                raise pulumi.RunError("nodeplan: the program failed, so nothing was applied.")
            await self._work()
        except Exception as failure:
            failure = self._check.refusal or failure
            if isinstance(failure, NodeplanError) and not self.collects:
                failure = messages.announce(failure, self._handoff)
            for component in self.components:
                if not component.result.done():
                    component.result.set_exception(failure)
            # The program's own exception is the one worth showing.
            if not self._ended.result():
                raise failure from None
        finally:
            self._finished = True

    def _note(self, text: str) -> None:
        if self._handoff is None:
            pulumi.log.info(text)
        elif self._handoff.request.is_first:
            self._handoff.tell(Note(text))

    def _evaluation(self, others: OtherResources, problems: list[Diagnostic]) -> Evaluation:
        names = others.namespace_names()
        return Evaluation(
            declarations=[component.declaration for component in self.components],
            connections=[default_connection(sdk.all_config()), *others.connections()],
            also_created=AlsoCreated(
                frozenset(name for name in names if isinstance(name, str)),
                others.installs or not all(isinstance(name, str) for name in names),
                others.secret_names(),
            ),
            also_deleted=self._also_deleted,
            diagnostics=[*self.diagnostics, *problems],
        )

    async def _settle(
        self, component: TrackedComponent, others: OtherResources, settings: Settings
    ) -> None:
        await component.arguments.resolve()
        self.secrets.refuse_exposed(component.declaration)
        await component.depends_on.resolve()
        # Following other resources means waiting for their inputs, so only where order matters.
        far = bool(settings.max_pools_at_once or settings.options.excludes)
        far = far or component.template.kind.is_view
        found = await others.upstream(component.dependencies, self._ours, through_others=far)
        component.follow(frozenset(self._ours[each] for each in found) - {component})
        if component.provider:
            await asyncio.shield(self._provider_tasks[component.template.provider])
        for dependency in component.dependencies if others.installs else ():
            # What it depends on may be what installs its CRD.
            for each in (dependency, *sdk.descendants(dependency)):
                await each.urn.future()

    async def _work(self) -> None:
        providers = {component.provider for component in self.components if component.provider}
        others = OtherResources(dict.fromkeys(providers) if sdk.is_mocked() else self._seen)
        self._ours: dict[pulumi.Resource, TrackedComponent] = {
            m.resource: m for m in self.components
        }
        request = self._handoff.request if self._handoff else None
        options = request.options if request else Options()
        settings, problems = settings_of(
            pulumi.get_project(),
            pulumi.get_stack(),
            sdk.all_config(),
            options,
            pulumi.get_organization(),
        )
        problems += config_reads.unread(sdk.all_config())
        self._provider_tasks = {
            name: asyncio.ensure_future(others.resolve_provider(name)) for name in others.providers
        }
        tasks = {
            m: asyncio.ensure_future(self._settle(m, others, settings)) for m in self.components
        }
        context = [*self._provider_tasks.values()]
        context += (
            asyncio.ensure_future(each.resolve()) for each in others.namespaces + others.secrets
        )
        if sdk.is_mocked():
            if self._collector:
                await asyncio.gather(*tasks.values(), *context)
                await asyncio.gather(*(each.resource.urn.future() for each in self.components))
                self.is_transformed = self._has_transformations()
                self._collector(self._evaluation(others, problems))
            else:
                await mocked.register(tasks)
            return

        has_state = await sdk.has_run_before()
        has_state = request.has_state if request else has_state
        state = await sdk.own_state() if has_state else State()
        planner, hook = StackPlanner(state), DeletionHook(self._handoff)
        if self._has_transformations():
            self._check.follow([component.resource for component in self.components])
        await asyncio.gather(
            *(task for component, task in tasks.items() if not component.awaits_components)
        )
        if late := [task for task in (*tasks.values(), *context) if not task.done()]:
            await asyncio.wait(late, timeout=_GRACE_SECONDS if self.awaits_components else None)
        execution = Execution(
            others.providers,
            options,
            self._handoff.tell if self._handoff else messages.waiting,
            lambda: self._handoff is not None and self._handoff.stopped,
            hook,
            self._check,
        )
        running: list[asyncio.Future[Result]] = []
        shown: set[str] = set()
        while True:
            settled = {
                component for component, task in tasks.items() if task.done() and not task.result()
            }
            complete = len(settled) == len(tasks)
            evaluation = self._evaluation(others, problems)
            declarations = {component: component.declaration for component in self.components}
            now = replace(settings, provisional=not complete)
            review = await asyncio.to_thread(planner.plan, evaluation, now)
            if not self._handoff and _may_be_a_namesake(review, settings):
                renamed = await asyncio.to_thread(find_renamed, settings, engine.read)
                settings = replace(settings, options=replace(options, renamed=renamed))
                continue
            if self._handoff and complete and pulumi.runtime.is_dry_run():
                self._handoff.tell(evaluation)
            self._preflight(review, now, shown)
            running += execution.start(review, declarations, settled)
            if complete:
                break
            await _any_progress([task for m, task in tasks.items() if m not in settled], running)
        try:
            await asyncio.gather(*running)
        except NodeplanError as failure:
            # The command line says this itself, after an interruption too.
            said = [] if self._handoff or pulumi.runtime.is_dry_run() else report_progress(review)
            raise NodeplanError(*failure.diagnostics, *said) from None
        if not self._handoff and (going := await self._containers_going(review, state, others)):
            evaluation = replace(evaluation, also_deleted=going)
            review = await asyncio.to_thread(planner.plan, evaluation, settings)
            self._preflight(review, settings, shown)
        if not pulumi.runtime.is_dry_run():
            await self._let_the_engine_delete(review, others, execution, evaluation)
            if self.components and not hook.binding:
                self._note(WITHOUT_HOOKS)
        if self._handoff and options.excludes and pulumi.runtime.is_dry_run():
            await self._hold_back_others(review, others, self._handoff)
        self._conclude(review, others, execution)

    async def _containers_going(
        self, review: StackPlan, state: State, others: OtherResources
    ) -> list[OtherDeletion]:
        """The program's other objects that hold pools, and that the engine is about to delete."""
        holding = {
            urn: other
            for urn, other in state.other_objects.items()
            if any(
                other.may_take_pools(cluster_plan.inputs.live)
                for cluster_plan in review.cluster_plans
            )
        }
        if not holding:
            return []
        await others.come_to_rest()
        return await others.deleted(replace(state, other_objects=holding))

    async def _let_the_engine_delete(
        self,
        review: StackPlan,
        others: OtherResources,
        execution: Execution,
        evaluation: Evaluation,
    ) -> None:
        if not any(cluster_plan.draft.deletions for cluster_plan in review.cluster_plans):
            return
        await others.come_to_rest()
        # Nothing of ours runs after the engine, to guard again what it was told to leave alone.
        releases = bool(self._handoff) or not engine.is_targeted()
        await execution.clear_deletions(review, releases=releases)
        kept = {address.key for address in execution.left}
        for going in evaluation.also_deleted if kept else ():
            within = (unit for p in review.cluster_plans for unit in going.pools(p.inputs.live))
            if any(base_key(unit) in kept for unit in within):
                raise NodeplanError(
                    *(replace(e, severity="error") for e in execution.left.values())
                )

    async def _hold_back_others(
        self, review: StackPlan, others: OtherResources, handoff: Handoff
    ) -> None:
        edges = {
            name: each
            for cluster_plan in review.cluster_plans
            for name, each in cluster_plan.draft.waits_for.items()
        }
        excluded = {
            address
            for cluster_plan in review.cluster_plans
            for address in cluster_plan.draft.excluded
        }
        free: list[str] = []
        for resource in (everything := list(others.everything)):
            found = await others.upstream(
                await constructed.sources(others.everything[resource]),
                self._ours,
                through_others=True,
            )
            awaited = [self._ours[each].address for each in found]
            if excluded.isdisjoint([*awaited, *reachable(awaited, edges)]):
                free.append(await resource.urn.future() or "")
        if len(free) < len(everything):
            handoff.tell(Unaffected(tuple(free)))

    def _preflight(self, review: StackPlan, settings: Settings, shown: set[str]) -> None:
        plan, previews = review.plan, pulumi.runtime.is_dry_run()
        errors = [each for each in plan.diagnostics if each.severity == "error"]
        for cluster_plan in () if previews or self._has_revoked else review.cluster_plans:
            revoke_releases(cluster_plan)
        self._has_revoked = True
        if self._handoff is None:
            messages.show(plan, shown)
        elif (reviewed := self._handoff.request.reviewed) and not errors:
            errors += staleness(*once_known(reviewed, review.fingerprint))
        if errors or (plan.missing_consent and not previews):
            raise NodeplanError(*errors, *refusals(plan))

    def _conclude(self, review: StackPlan, others: OtherResources, execution: Execution) -> None:
        unfinished = tuple(
            str(key)
            for cluster_plan in review.cluster_plans
            for key in cluster_plan.draft.unfinished
        )
        unfinished = tuple(dict.fromkeys((*unfinished, *execution.to_resume)))
        if self._handoff:
            self._handoff.tell(Unfinished(unfinished, tuple(execution.left.values())))
            return
        if execution.left:
            pulumi.log.warn(messages.failure(execution.left.values()))
        if review.plan.missing_consent and others.has_other_resources:
            # `pulumi up` would change the other resources before our preflight could stop it.
            raise NodeplanError(*refusals(review.plan))
        messages.conclude(review.plan, unfinished)


def _may_be_a_namesake(review: StackPlan, settings: Settings) -> bool:
    """Whether only the other stacks' states can tell whose some marked objects are."""
    is_unread = settings.options.renamed is None
    return is_unread and any(
        unrecorded(cluster_plan.inputs) for cluster_plan in review.cluster_plans
    )


async def _any_progress(
    waiting: list[asyncio.Task[None]], running: list[asyncio.Future[Result]]
) -> None:
    """Returns when another component has settled; raises if a write set fails first."""
    while not any(task.done() for task in waiting):
        busy = [task for task in running if not task.done()]
        watched: list[asyncio.Future[Any]] = [*waiting, *busy]
        done, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    await asyncio.sleep(0.05)
