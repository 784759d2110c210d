"""Runs a stack's program in this process, for its declarations."""

from __future__ import annotations

import contextlib
import io
import logging
import runpy
import sys
import traceback

from nodeplan.declare.redaction import Redactor
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, warning
from nodeplan.model.manifest import UNDECRYPTED
from nodeplan.model.values import Struct, replace
from nodeplan.stack.config_files import Config
from nodeplan.stack.planning import Evaluation
from nodeplan.stack.registrations import Registrations
from nodeplan_cli.engine.failures import PROGRAM_FAILED, program_failure
from nodeplan_cli.project.stack import Stack
from nodeplan_cli.toolchain import Progress

NEEDS_ENGINE = warning("needs-engine", "The program cannot be checked in full without the engine")


class ProgramRun(Struct, frozen=True):
    evaluation: Evaluation
    failure: tuple[Diagnostic, ...]
    needs_engine: bool
    guarded: bool
    registrations: Registrations


def run_program(stack: Stack, config: Config, progress: Progress) -> ProgramRun:
    """Runs the program under mocks. Only once in a process: its imports would not run again."""
    # Importing Pulumi takes half a second, in which the engine can export the state.
    from nodeplan.runtime import sdk
    from nodeplan.runtime.collection import collect

    sdk.drop_overheads()
    main = stack.project.main
    if not main.is_file():
        raise NodeplanError(PROGRAM_FAILED(f"There is no {main}.", "`nodeplan init` writes one."))
    sys.path.insert(0, str(main.parent))
    logging.getLogger("asyncio").disabled = True  # It would repeat the program's failure.
    printed, redactor = io.StringIO(), config.redactor
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        collected = collect(
            lambda: runpy.run_path(str(main), run_name="__main__"),
            project=stack.project.name,
            stack_name=stack.name,
            organization=stack.organization,
            config=config.values,
            secret_keys=config.secret_keys,
        )
    for line in redactor.text(printed.getvalue()).splitlines():
        progress(line)
    failure = _explained(collected.failure, stack, redactor) if collected.failure else ()
    return ProgramRun(
        collected.evaluation,
        failure,
        collected.needs_engine,
        collected.guarded,
        collected.registrations,
    )


def _explained(failure: BaseException, stack: Stack, redactor: Redactor) -> tuple[Diagnostic, ...]:
    if isinstance(failure, NodeplanError):
        return failure.diagnostics
    text = "".join(traceback.format_exception(failure))
    found = program_failure(text, stack.project.root)
    assert found is not None
    return (redactor.diagnostic(found),)


def offline_evaluation(stack: Stack, config: Config, progress: Progress) -> Evaluation:
    """As much as the program shows with no engine: secrets and other resources stay unknown."""
    if not stack.project.defines(stack.name):
        raise stack.project.unknown_stack(stack.name)
    run = run_program(stack, config, progress)
    if not run.failure:
        if not run.evaluation.declarations and stack.name not in stack.project.stacks:
            raise stack.project.unknown_stack(stack.name)  # It is a module that stacks share.
        return run.evaluation
    if not run.needs_engine and not any(UNDECRYPTED in each.detail for each in run.failure):
        raise NodeplanError(*run.failure)
    detail = "It stopped at a value that only Pulumi can give, such as a secret or a look-up."
    note = NEEDS_ENGINE(detail, "Run `nodeplan plan`.")
    return Evaluation(
        diagnostics=[replace(note, file=run.failure[0].file, line=run.failure[0].line)]
    )
