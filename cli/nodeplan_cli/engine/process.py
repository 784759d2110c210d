"""Starts the `pulumi` program so that no signal reaches it but ours, and nothing outlives us."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nodeplan_cli import toolchain
from nodeplan_cli.engine import janitor, locks
from nodeplan_cli.project.environment import make_engine_variables
from nodeplan_cli.project.layout import Project

QUICK_PYTHON = {"NODEPLAN_NO_PLUGINS": "true"}
"""For a program with only nodeplan's resources: see project/standins/python."""


class Pulumi:
    """The `pulumi` program, with a project's folder and variables."""

    config_file: Path | None = None
    """A file to read in place of the stack's own."""

    def __init__(self, project: Project, progress: toolchain.Progress) -> None:
        engine = toolchain.bare_engine(progress)
        self.project, self.program = project, engine.pulumi
        self.variables = engine.env | make_engine_variables(project)
        self._progress = progress
        self._update: subprocess.Popen[str] | None = None

    @property
    def has_hooks(self) -> bool:
        """Whether the engine can ask the program before it deletes."""
        return toolchain.version_of(self.program) >= (3, 182)

    def install_plugin(self) -> dict[str, str]:
        """Installs the plugin if need be, and gives the variables for a run that uses it."""
        return toolchain.plugin_variables(self.program, self._progress)

    def run(
        self,
        *arguments: str,
        variables: Mapping[str, str] | None = None,
        text: str = "",
        scratch: Path | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs `pulumi` to its end.

        `scratch` marks an update, which has plugins to end, and is removed if we are killed.
        """
        if self.config_file and arguments[0] in ("config", "preview"):
            arguments = (arguments[0], f"--config-file={self.config_file}", *arguments[1:])
        with ExitStack() as stack:
            process = stack.enter_context(self._start(arguments, variables or {}))
            stack.callback(janitor.end_session if scratch else _end_group, process.pid)
            if scratch:
                self._update = process
                stack.enter_context(_watching(process.pid, scratch))
            with locks.remembering(process):
                stdout, stderr = process.communicate(text)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def interrupt(self) -> bool:
        """Asks the update to save the state and release the lock. False if none is running."""
        if self._update is None or self._update.returncode is not None:
            return False
        self._update.send_signal(signal.SIGINT)
        return True

    def kill(self) -> None:
        if self._update and self._update.returncode is None:
            janitor.end_session(self._update.pid)

    def _start(
        self, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [str(self.program), "--non-interactive", "--color=never", *arguments],
            cwd=self.project.root,
            # A third of the engine's start-up is garbage collection otherwise.
            env={"GOGC": "200", **_inherit_environment(), **self.variables, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            pipesize=2**20,  # So that an export need not wait while this process runs the program.
            start_new_session=True,
        )


def _end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _inherit_environment() -> dict[str, str]:
    """Copies the environment, less what would give the engine flags that no plan has taken in."""
    flags = ("PULUMI_OPTION_", "PULUMI_CONTINUE_ON_ERROR", "PULUMI_RUN_PROGRAM")
    return {name: value for name, value in os.environ.items() if not name.startswith(flags)}


@contextmanager
def _watching(session: int, scratch: Path) -> Iterator[None]:
    """Has the janitor run if this process dies, which closes the pipe that a shell waits on."""
    cleaning = [sys.executable, "-P", janitor.__file__, str(session), str(scratch)]
    command = ["/bin/sh", "-c", 'read -r _; exec "$@"', "nodeplan-janitor", *cleaning]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()
