"""One program's run: collect the declarations, hold the preflight, then let the writes go.

A component's objects are registered only once the preflight has passed, because their names,
versions and aliases depend on the cluster. A refusal therefore writes nothing.
"""

from __future__ import annotations

import asyncio
import runpy
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from weakref import WeakKeyDictionary

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.plan.inputs import Options
from nodeplan.runtime import messages, sdk
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.other_resources import Constructed, OtherResources, watch_constructions
from nodeplan.runtime.plain_secrets import PlainSecrets
from nodeplan.runtime.settling import Settling
from nodeplan.runtime.tracking import TrackedComponent
from nodeplan.stack.handoff import Handoff
from nodeplan.stack.planning import Evaluation
from nodeplan.stack.state import State

DECLARED_LATE = error("declared-late", "A component is created inside `apply`")

COLLECTOR: ContextVar[Callable[[Evaluation], None] | None] = ContextVar("collector", default=None)
"""Set by those who want the declarations alone: nothing is then registered or contacted."""

_RUNS: WeakKeyDictionary[pulumi.Resource, Run] = WeakKeyDictionary()


def begin_on_import() -> None:
    """Starts the run of the Pulumi program that is importing nodeplan, if there is one."""
    if pulumi.runtime.get_root_resource() is None:
        return
    watch_constructions()  # A resource that nothing refers to could be collected.
    if not sdk.is_mocked() and not sdk.has_program_ended():
        Run.current()


class Run:
    """All that nodeplan does in one program. It starts its work when the top level has ended."""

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
        self._began = self._finished = False
        self._check = TransformationCheck()
        self._seen: Constructed = {}
        if not sdk.is_mocked():
            self._seen = watch_constructions()
            sdk.fail_unless(lambda: self._finished)
        if sdk.has_program_ended():
            self._ended.set_result(False)
        else:
            sdk.call_at_program_end(self._ended.set_result, self.secrets.mark)
        pulumi.runtime.register_stack_transformation(self._notice)
        # As an Output, so that Pulumi waits for it and reports its failure.
        sdk.make_output(self._drive())

    @classmethod
    def current(cls) -> Run:
        """Gives the program's run, begun if need be. Raises once it takes no more components."""
        run, is_test = _RUNS.get(sdk.find_root()), sdk.is_mocked() and COLLECTOR.get() is None
        if sdk.has_program_ended() and not is_test:
            detail = "A preview would not see it, and would plan to delete its machines."
            fix = "Create it at the top level, and pass the Output as an argument."
            raise pulumi.RunError(DECLARED_LATE(detail, fix))
        if run is None or run._began:
            run = _RUNS[sdk.find_root()] = cls()
        return run

    @classmethod
    def has_begun(cls) -> bool:
        return sdk.find_root() in _RUNS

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
        parents = (sdk.find_root(), *(component.resource for component in self.components))
        found = (each for parent in parents for each in sdk.list_transformations(parent))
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

    async def _work(self) -> None:
        providers = {component.provider for component in self.components if component.provider}
        others = OtherResources(dict.fromkeys(providers) if sdk.is_mocked() else self._seen)
        request = self._handoff.request if self._handoff else None
        options = request.options if request else Options()
        program = Settling(self.components, others, self.secrets, options, self.diagnostics)
        if not sdk.is_mocked():
            from nodeplan.runtime.update import Update  # A plan in the CLI's process needs none.

            has_state = await sdk.has_run_before()
            has_state = request.has_state if request else has_state
            state = await sdk.read_own_state() if has_state else State()
            update = Update(program, state, self._handoff, self._check)
            if self._has_transformations():
                self._check.follow([component.resource for component in self.components])
            await program.wait(awaits_components=self.awaits_components)
            await update.carry_out()
        elif self._collector:
            await asyncio.gather(*program.all_tasks)
            await asyncio.gather(*(each.resource.urn.future() for each in self.components))
            self.is_transformed = self._has_transformations()
            self._collector(program.evaluate())
        else:
            from nodeplan.runtime.registrar import register_under_mocks

            await register_under_mocks(program.tasks)


def run_stack(folder: str | Path = "stacks") -> None:
    """Runs `<folder>/<stack>.py`, with the preflight on guard even if that declares nothing."""
    Run.current()
    program = Path(folder, f"{pulumi.get_stack()}.py")
    if not program.is_file():
        raise pulumi.RunError(f"The stack {pulumi.get_stack()} has no program: create {program}.")
    runpy.run_path(str(program), run_name="__main__")
