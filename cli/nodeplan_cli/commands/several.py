"""Runs a command for the stacks that its options name: one in this process, several apart."""

from __future__ import annotations

import gc
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import click

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.plan import Plan
from nodeplan.model.values import Struct
from nodeplan_cli.commands import console
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.project.layout import Project

T = TypeVar("T")
Work = Callable[[StoredStack], T]
"""What is done for one stack. It must be picklable, and so must its result."""

NO_STACKS = error("no-stacks", "The project has no stack")

_AT_ONCE = 4


class Stacks(Struct, frozen=True):
    """The stacks that --stack and --all-stacks name. No name stands for the project's only one."""

    names: Sequence[str]
    are_several: bool
    """Whether the output has the form for several, which --all-stacks gets even for one."""

    @classmethod
    def of(cls, named: Sequence[str], every: bool) -> Stacks:
        if named and every:
            raise click.UsageError("Give --stack or --all-stacks, not both.")
        if not every:
            return cls(list(dict.fromkeys(named)), are_several=len(named) > 1)
        project = Project.find()
        if not project.stacks:
            detail = f"There is no {project.config_file('<stack>')}."
            raise NodeplanError(NO_STACKS(detail, "Add one: `nodeplan init --stack NAME`."))
        return cls(project.stacks, are_several=True)

    def run(self, work: Work[T], form: str, *, drift: bool = False) -> list[T | Plan]:
        """Does the work for each. Among several, one that fails gives a failed plan."""
        if self.are_several:
            return _run_side_by_side(self.names, work)
        name = self.names[0] if self.names else ""
        with console.failing_as(Plan(stack=name), form, drift=drift):
            return [work(StoredStack.enter(name, console.progress))]


def _run_side_by_side(stacks: Sequence[str], work: Work[T]) -> list[T | Plan]:
    """Gives each a process: a program takes over the directory, environment and modules."""
    import multiprocessing  # Here, as the plan of one stack would wait for it too.
    from concurrent.futures import ProcessPoolExecutor

    spawn = multiprocessing.get_context("spawn")

    def run_apart(stack: str) -> T | Plan:
        try:
            with ProcessPoolExecutor(1, spawn, gc.set_threshold, gc.get_threshold()) as process:
                return process.submit(_attempt, work, stack).result()
        except Exception as failure:
            return Plan(stack=stack, diagnostics=console.diagnose(failure))

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        try:
            return list(threads.map(run_apart, stacks))
        except KeyboardInterrupt:
            for child in multiprocessing.active_children():
                child.terminate()
            raise


def _attempt(work: Work[T], stack: str) -> T | Plan:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it stops its engine.
    try:
        return work(
            StoredStack.enter(stack, lambda message: console.progress(f"{stack}: {message}"))
        )
    except Exception as failure:
        return Plan(stack=stack, diagnostics=console.diagnose(failure))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
