"""Runs a stack's program in this process, for its declarations."""

from __future__ import annotations

import contextlib
import io
import logging
import runpy
import sys
import traceback
from typing import TYPE_CHECKING

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, warning
from nodeplan.model.manifest import UNDECRYPTED
from nodeplan.model.values import replace
from nodeplan.stack.config_files import Config
from nodeplan.stack.configuration import read_default_connection
from nodeplan.stack.planning import Evaluation
from nodeplan_cli.engine.failures import PROGRAM_FAILED, explain_traceback
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.toolchain import Progress

if TYPE_CHECKING:
    from nodeplan.runtime.collection import Collected

NEEDS_ENGINE = warning("needs-engine", "The program cannot be checked in full without the engine")


def run_program(stack: Stack, config: Config, progress: Progress) -> Collected:
    """Runs the program under mocks. Only once in a process: its imports would not run again."""
    # Importing Pulumi takes half a second, which the commands that run no program are spared.
    from nodeplan.runtime import sdk
    from nodeplan.runtime.collection import collect

    sdk.drop_overheads()
    main = stack.project.main
    if not main.is_file():
        raise NodeplanError(PROGRAM_FAILED(f"There is no {main}.", "`nodeplan init` writes one."))
    sys.path.insert(0, str(main.parent))
    logging.getLogger("asyncio").disabled = True  # It would repeat the program's failure.
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        collected = collect(
            lambda: runpy.run_path(str(main), run_name="__main__"),
            project=stack.project.name,
            stack_name=stack.name,
            organization=stack.organization,
            config=config.values,
            secret_keys=config.secret_keys,
        )
    for line in config.redactor.redact(printed.getvalue()).splitlines():
        progress(line)
    return collected


def explain_failure(failure: BaseException, stack: Stack, config: Config) -> tuple[Diagnostic, ...]:
    """Turns what the program raised into diagnostics, with no secret in them."""
    if isinstance(failure, NodeplanError):
        return failure.diagnostics
    found = explain_traceback("".join(traceback.format_exception(failure)), stack.project.root)
    assert found is not None
    return (config.redactor.redact_diagnostic(found),)


def evaluate_offline(stack: Stack, config: Config, progress: Progress) -> Evaluation:
    """Runs the program with no engine, so that secrets and other resources stay unknown."""
    stack.require_defined()
    run = run_program(stack, config, progress)
    if not run.failure:
        if not run.evaluation.declarations and stack.name not in stack.project.stacks:
            raise stack.project.refuse_stack(stack.name)  # It is a module that stacks share.
        return run.evaluation
    problems = explain_failure(run.failure, stack, config)
    if not run.needs_engine and not any(UNDECRYPTED in each.detail for each in problems):
        raise NodeplanError(*problems)
    detail = "It stopped at a value that only Pulumi can give, such as a secret or a look-up."
    note = NEEDS_ENGINE(detail, "Run `nodeplan plan`.")
    return Evaluation(diagnostics=[replace(note, file=problems[0].file, line=problems[0].line)])


def evaluate_nothing(config: Config) -> Evaluation:
    """Stands in for the program where only the state and the cluster matter."""
    return Evaluation(connections=[read_default_connection(config.values)])
