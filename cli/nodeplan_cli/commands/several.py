"""Runs a command for several stacks side by side, and shows their results together."""

from __future__ import annotations

import gc
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import click
from rich.console import Console

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.plan import Plan
from nodeplan.model.values import replace
from nodeplan.plan.document import to_json
from nodeplan.report.contents import report
from nodeplan.report.text import write_document
from nodeplan_cli.commands import console
from nodeplan_cli.project.layout import Project
from nodeplan_cli.toolchain import Progress
from nodeplan_cli.views.text import page_on

T = TypeVar("T")
Work = Callable[[str | None, Progress], T]
"""What is done for one stack. It must be picklable, and so must its result."""

NO_STACKS = error("no-stacks", "The project has no stack")

_AT_ONCE = 4


def choose(named: Sequence[str], every: bool) -> list[str] | None:
    """The stacks that the options name; None where the command is about only one."""
    if named and every:
        raise click.UsageError("Give --stack or --all-stacks, not both.")
    if not every:
        return list(dict.fromkeys(named)) if len(named) > 1 else None
    project = Project.find()
    if not project.stacks:
        detail = f"There is no {project.config_file('<stack>')}."
        raise NodeplanError(NO_STACKS(detail, "Add one: `nodeplan init --stack NAME`."))
    return project.stacks


def run_each(stacks: Sequence[str], work: Work[T]) -> list[T | Plan]:
    """Does the work for each stack. One that fails gives a failed plan.

    Each has a process of its own, as a program takes over the directory, the environment and
    the imported modules.
    """
    import multiprocessing  # Here, as the plan of one stack would wait for it too.
    from concurrent.futures import ProcessPoolExecutor

    spawn = multiprocessing.get_context("spawn")

    def apart(stack: str) -> T | Plan:
        try:
            with ProcessPoolExecutor(1, spawn, gc.set_threshold, gc.get_threshold()) as process:
                return process.submit(_attempt, work, stack).result()
        except Exception as failure:
            return _failed(stack, failure)

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        try:
            return list(threads.map(apart, stacks))
        except KeyboardInterrupt:
            for child in multiprocessing.active_children():
                child.terminate()
            raise


def _attempt(work: Work[T], stack: str) -> T | Plan:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it stops its engine.
    try:
        return work(stack, lambda message: console.progress(f"{stack}: {message}"))
    except Exception as failure:
        return _failed(stack, failure)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _failed(stack: str, failure: Exception) -> Plan:
    return Plan(stack=stack, diagnostics=tuple(console.diagnostics_of(failure)))


def worst_code(codes: Iterable[int]) -> int:
    """The worst of the exit codes: an error is worse than a difference."""
    return max(codes, key=(0, 2, 1).index)


def make_and_show(
    work: Work[Plan],
    named: Sequence[str],
    every: bool,
    form: str,
    *,
    drift: bool = False,
    verbose: bool = False,
) -> list[Plan]:
    """Makes and shows the plan of each stack that the options name, be that one or several."""
    if names := choose(named, every):
        show_plans(plans := run_each(names, work), form, drift=drift, verbose=verbose)
        return plans
    stack = named[0] if named else None
    with console.failing_as_a_plan(form, stack, drift=drift):
        plan = work(stack, console.progress)
    console.show_plan(plan, form, drift=drift, verbose=verbose)
    return [plan]


def show_plans(
    plans: Sequence[Plan], form: str, *, drift: bool = False, verbose: bool = False
) -> None:
    from nodeplan_cli.views import overview
    from nodeplan_cli.views.comment import render_comment

    if form == "json":
        console.show_json(stacks=[to_json(plan) for plan in plans])
    elif form == "markdown":
        click.echo(render_comment(plans, limit=sys.maxsize, drift=drift, verbose=verbose), nl=False)
    else:
        documents = [report(plan, drift=drift, verbose=verbose) for plan in plans]
        with page_on(Console()) as page:
            for document in documents:
                write_document(page, document)
            rows = list(map(overview.of_plan, plans, documents))
            overview.write(page, rows, "All paths" if plans[0].review else "All stacks")
    if form != "text":
        complain_of(plans)


def complain_of(plans: Iterable[Plan]) -> None:
    console.complain(
        [
            replace(each, summary=f"{plan.stack}: {each.summary}")
            for plan in plans
            for each in plan.diagnostics
            if each.severity == "error"
        ]
    )
