"""The Python in which Pulumi runs a project's program."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from nodeplan.model.manifest import peek
from nodeplan_cli.project.layout import Project

_STAND_INS = Path(__file__).with_name("standins")


def python_variables(project: Project) -> dict[str, str]:
    """Points Pulumi at our Python, which it ignores where the project has one of its own."""
    variables = {"PULUMI_PYTHON_CMD": str(_STAND_INS / "python"), "NODEPLAN_PYTHON": sys.executable}
    if _own_environment_lacks_pip(project):
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*given, str(_STAND_INS)]))
    return variables


def _own_environment_lacks_pip(project: Project) -> bool:
    options = peek(project.settings, "runtime.options") or {}
    if not options.get("virtualenv") or options.get("toolchain", "pip") != "pip":
        return False
    packages = list((project.root / options["virtualenv"]).glob("lib/*/site-packages"))
    return bool(packages) and not any((each / "pip").is_dir() for each in packages)
