"""Runs a program with no engine, for its declarations alone."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any

import pulumi
from google.protobuf import json_format
from pulumi.runtime import mocks, settings, stack

from nodeplan.model.manifest import UNDECRYPTED
from nodeplan.runtime.config_reads import was_read_plainly
from nodeplan.runtime.run import COLLECTOR, Run
from nodeplan.stack.configuration import NO_ORGANIZATION
from nodeplan.stack.planning import Evaluation
from nodeplan.stack.registrations import Registered, Registrations
from nodeplan.stack.state import PROVIDER_TYPE

_STACK_TYPE = "pulumi:pulumi:Stack"


@dataclass
class Collected(pulumi.runtime.Mocks):
    evaluation: Evaluation = field(default_factory=Evaluation)
    failure: BaseException | None = None
    needs_engine: bool = False
    """The program has other resources or calls functions, which only the engine can answer."""
    guarded: bool = False
    """The program uses nodeplan at all, so that the preflight runs in it."""
    registrations: Registrations = field(default_factory=Registrations)

    def new_resource(
        self, args: pulumi.runtime.MockResourceArgs
    ) -> tuple[str | None, dict[str, Any]]:
        return None, args.inputs if args.typ == PROVIDER_TYPE else {}

    def call(self, args: pulumi.runtime.MockCallArgs) -> tuple[dict[str, Any], None]:
        self.needs_engine = True
        return {}, None


class _Monitor(mocks.MockMonitor):
    """Keeps each resource as the engine would store it."""

    def __init__(self, answers: Collected) -> None:
        super().__init__(answers)
        self._collected = answers
        self.stored: dict[str, dict[str, Any]] = {}

    def make_urn(self, parent: str, type_: str, name: str) -> str:
        above = parent.split("::")[2] if parent else _STACK_TYPE
        path = type_ if above == _STACK_TYPE else f"{above}${type_}"
        return f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::{path}::{name}"

    def RegisterResource(self, request: Any) -> Any:
        response = super().RegisterResource(request)  # type: ignore[no-untyped-call]
        # A remote component, such as a chart, gets its children from a plugin.
        is_foreign = request.remote or (request.custom and request.type != PROVIDER_TYPE)
        self._collected.needs_engine |= is_foreign
        self.stored[response.urn] = {
            "type": request.type,
            "parent": request.parent,
            "protect": request.protect,
            "inputs": json_format.MessageToDict(request.object),
        }
        return response

    def ReadResource(self, request: Any) -> Any:
        self._collected.needs_engine = True
        return super().ReadResource(request)  # type: ignore[no-untyped-call]

    def RegisterResourceOutputs(self, request: Any) -> Any:
        self.stored[request.urn]["outputs"] = json_format.MessageToDict(request.outputs)
        return super().RegisterResourceOutputs(request)  # type: ignore[no-untyped-call]


class _Origins:
    """Where each exception was first seen. On its way through Outputs, the SDK loses that."""

    def __init__(self) -> None:
        self._seen: list[tuple[BaseException, TracebackType | None, BaseException | None]] = []

    def restore(self, failure: BaseException) -> None:
        for each, traceback, cause in reversed(self._seen):
            if each is failure:
                failure.__traceback__, failure.__cause__ = traceback, cause

    def task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        made = asyncio.Task(work, loop=loop, **options)
        made.add_done_callback(self._note)
        return made

    def _note(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (failure := task.exception()):
            self._seen.append((failure, failure.__traceback__, failure.__cause__))


def collect(
    program: Callable[[], object],
    *,
    project: str,
    stack_name: str,
    config: Mapping[str, str],
    secret_keys: Sequence[str] = (),
    organization: str | None = None,
) -> Collected:
    collected = Collected()
    monitor, runs, origins = _Monitor(collected), [], _Origins()

    def main() -> None:
        try:
            program()
        except Exception:
            # It may have taken apart the text that stands for a secret.
            sealed = (key for key, value in config.items() if UNDECRYPTED in value)
            collected.needs_engine |= any(map(was_read_plainly, sealed))
            raise
        collected.guarded = Run.has_begun()
        runs.append(Run.current())

    async def run() -> None:
        asyncio.get_running_loop().set_task_factory(origins.task)
        settings.reset_options(project=project, stack=stack_name, preview=True)
        mocks_settings = mocks.MockSettings(  # type: ignore[no-untyped-call]
            monitor=monitor,
            engine=mocks.MockEngine(logging.getLogger("nodeplan.program")),
            project=project,
            stack=stack_name,
            dry_run=True,
            organization=organization or NO_ORGANIZATION,
        )
        settings.configure(mocks_settings)
        pulumi.runtime.set_all_config(dict(config), list(secret_keys))
        COLLECTOR.set(lambda evaluation: setattr(collected, "evaluation", evaluation))
        await stack.run_in_stack(main)
        collected.needs_engine |= runs[0].is_transformed
        resources = {urn: Registered.of(each) for urn, each in monitor.stored.items()}
        collected.registrations = Registrations(resources, is_partial=runs[0].awaits_components)

    try:
        # Pulumi keeps its settings in context variables, so an empty context leaves no trace.
        contextvars.Context().run(asyncio.run, run())
    except (Exception, SystemExit) as failure:
        origins.restore(failure)
        collected.failure = failure
    return collected
