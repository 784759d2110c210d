"""Opens a stack's Pulumi ESC environments, and gives this process their variables and files.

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
from nodeplan.model.manifest import leaves, peek
from nodeplan.stack.config_files import qualify_key, spell_config_value
from nodeplan_cli.project.stack import Stack

INLINE_ENVIRONMENT = error("inline-environment", "The stack's environment cannot be opened")

_SECTIONS = ("environmentVariables", "files")


def enter(environment: Any, pulumi: Callable[..., str]) -> list[tuple[str, Any, bool]]:
    """Opens them, and gives each config key that they set, its value, and whether it is secret.

    `environment` is that key of the stack's config file; `pulumi` runs the engine.
    """
    if any(peek(environment, ("values", section)) for section in _SECTIONS):
        detail = "It sets variables or files in the stack's config, which only the engine can open."
        fix = "Move them to a named environment, and list that under `environment`."
        raise NodeplanError(INLINE_ENVIRONMENT(detail, fix))
    imports = environment.get("imports") if isinstance(environment, dict) else environment
    variables: dict[str, Any] = {}
    files: dict[str, Any] = {}
    config: list[tuple[str, Any, bool]] = []
    for entry in imports or ():
        name, how = next(iter(entry.items())) if isinstance(entry, dict) else (entry, None)
        if peek(how, "merge") is not False:
            opened = json.loads(pulumi("env", "open", str(name), "--format=detailed") or "{}")
            values = _unwrap(opened) or {}
            for key, value in (peek(opened, "value.pulumiConfig.value") or {}).items():
                is_secret = any(steps[-1:] == ("secret",) for steps, on in leaves(value) if on)
                config.append((key, _unwrap(value), is_secret))
            variables |= values.get("environmentVariables") or {}
            files |= values.get("files") or {}
    if files:
        folder = tempfile.mkdtemp(prefix="nodeplan-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for number, (name, content) in enumerate(files.items()):
            (file := Path(folder, str(number))).write_text(
                spell_config_value(content), encoding="utf-8"
            )
            variables[name] = str(file)
    os.environ.update({name: spell_config_value(value) for name, value in variables.items()})
    return config


def merge_config(
    inherited: list[tuple[str, Any, bool]], document: dict[str, Any], stack: Stack
) -> dict[str, tuple[str, bool]]:
    """Gives what the environments add to a stack yet to be made, and whether it is secret."""
    project = stack.project.name
    own = {qualify_key(k, project): v for k, v in (document.get("config") or {}).items()}
    merged: dict[str, tuple[Any, bool]] = {}
    needs_engine = bool(peek(document, "environment.values.pulumiConfig"))
    for name, value, is_secret in inherited:
        key = qualify_key(name, project)
        others = own.get(key), merged.get(key, (None,))[0]
        needs_engine |= isinstance(value, dict) and any(isinstance(o, dict) for o in others)
        if key not in own:
            merged[key] = value, is_secret
    if needs_engine:
        detail = "Only Pulumi Cloud can merge its maps or inline values, and the stack is new."
        fix = f"First run `pulumi stack init {stack.reference}`."
        raise NodeplanError(INLINE_ENVIRONMENT(detail, fix))
    return {
        key: (spell_config_value(value), is_secret) for key, (value, is_secret) in merged.items()
    }


def _unwrap(detailed: dict[str, Any]) -> Any:
    """Gives the plain value, without the origins and secret marks of the detailed format."""
    value = detailed.get("value")
    if isinstance(value, dict):
        return {key: _unwrap(item) for key, item in value.items()}
    return [_unwrap(item) for item in value] if isinstance(value, list) else value
