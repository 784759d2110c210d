"""Gives this process the variables and files that Pulumi ESC gives to a stack's program.

Otherwise a plan would read the cluster of the shell's KUBECONFIG, and the engine write to another.
"""

from __future__ import annotations

import atexit
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import peek

INLINE_ENVIRONMENT = error("inline-environment", "The stack's environment cannot be opened")

_SECTIONS = ("environmentVariables", "files")


def enter(environment: Any, pulumi: Callable[..., str]) -> None:
    """`environment` is that key of the stack's config file; `pulumi` runs the engine."""
    if any(peek(environment, ("values", section)) for section in _SECTIONS):
        detail = "It sets variables or files in the stack's config, which only the engine can open."
        fix = "Move them to a named environment, and list that under `environment`."
        raise NodeplanError(INLINE_ENVIRONMENT(detail, fix))
    imports = environment.get("imports") if isinstance(environment, dict) else environment
    variables: dict[str, Any] = {}
    files: dict[str, Any] = {}
    for entry in imports or ():
        name, how = next(iter(entry.items())) if isinstance(entry, dict) else (entry, None)
        if peek(how, "merge") is not False:
            values = json.loads(pulumi("env", "open", str(name), "--format=json")) or {}
            variables |= values.get("environmentVariables") or {}
            files |= values.get("files") or {}
    if files:
        folder = tempfile.mkdtemp(prefix="nodeplan-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for number, (name, content) in enumerate(files.items()):
            (file := Path(folder, str(number))).write_text(_text(content), encoding="utf-8")
            variables[name] = str(file)
    os.environ.update({name: _text(value) for name, value in variables.items()})


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
