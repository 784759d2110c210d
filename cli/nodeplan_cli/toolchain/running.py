"""Runs the long commands of an install, with signs of life."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan_cli.toolchain.cache import Progress

_REPORT_EVERY_SECONDS = 20


def run(
    command: Sequence[str | Path],
    directory: Path,
    env: Mapping[str, str],
    *,
    doing: str,
    failed: Callable[[str], Diagnostic],
    progress: Progress,
) -> str:
    """Runs the command, and gives its output. `failed` is given the end of its complaints."""
    started = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=directory,
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            while True:
                try:
                    printed, complaints = process.communicate(timeout=_REPORT_EVERY_SECONDS)
                    break
                except subprocess.TimeoutExpired:
                    minutes, seconds = divmod(int(time.monotonic() - started), 60)
                    progress(f"Still {doing} ({minutes}:{seconds:02})")
        finally:
            process.terminate()
    if process.returncode == 0:
        return printed
    ending = "\n".join((complaints.strip() or printed.strip()).splitlines()[-10:])
    raise NodeplanError(failed(ending or f"{command[0]} ended with status {process.returncode}."))
