"""The `__main__.py` of a project with one program for each stack."""

from __future__ import annotations

import runpy
from pathlib import Path

import pulumi

from nodeplan.runtime.run import Run


def run_stack(folder: str | Path = "stacks") -> None:
    """Runs `<folder>/<stack>.py`, with the preflight on guard even if that declares nothing."""
    Run.current()
    program = Path(folder, f"{pulumi.get_stack()}.py")
    if not program.is_file():
        raise pulumi.RunError(f"The stack {pulumi.get_stack()} has no program: create {program}.")
    runpy.run_path(str(program), run_name="__main__")
