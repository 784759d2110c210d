"""The environment variables with which Pulumi and kubectl work on a project."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from nodeplan.model.manifest import peek
from nodeplan.stack.config_files import read_config, stack_document
from nodeplan_cli.project.layout import (
    LOCAL_BACKEND,
    LOCAL_FOLDER,
    Project,
    local_folder,
    sandbox_of,
)
from nodeplan_cli.project.python import python_variables
from nodeplan_cli.sandbox import CONTEXT

_PASSPHRASE_FILE = f"{LOCAL_FOLDER}/passphrase"


def engine_variables(project: Project) -> dict[str, str]:
    variables = python_variables(project)
    is_self_contained = peek(project.settings, "backend.url") == LOCAL_BACKEND
    if is_self_contained:
        (local_folder(project.root) / "state").mkdir(exist_ok=True)
    given = os.environ.get("PULUMI_CONFIG_PASSPHRASE_FILE", _PASSPHRASE_FILE)
    # A file of that name is some project's own, left in the shell by `nodeplan env`.
    if "PULUMI_CONFIG_PASSPHRASE" not in os.environ and given.endswith(_PASSPHRASE_FILE):
        file = project.root / _PASSPHRASE_FILE
        if is_self_contained and not file.exists():
            # A salt that came with the checkout cannot fit a new passphrase, only the empty one.
            salted = any("encryptionsalt" in stack_document(project, s) for s in project.stacks)
            write_passphrase(project.root, "" if salted else None)
        if file.exists():
            variables["PULUMI_CONFIG_PASSPHRASE_FILE"] = str(file)
    return variables


def write_passphrase(root: Path, passphrase: str | None = None) -> None:
    file = local_folder(root) / "passphrase"
    file.touch(mode=0o600)
    file.write_text(secrets.token_urlsafe(32) + "\n" if passphrase is None else passphrase)


def cluster_variables(project: Project | None, stacks: Iterable[str]) -> dict[str, str]:
    """Points at the project's sandbox for the stacks that use it, and leaves the rest alone."""
    sandbox = sandbox_of(project)
    if not sandbox.exists:
        return {}
    ours, given = str(sandbox.kubeconfig), os.environ.get("KUBECONFIG")
    configs = [read_config(project, stack).values for stack in stacks] if project else []
    uses = [_uses_sandbox(config, given in (None, "", ours)) for config in configs or [{}]]
    if not any(uses):
        return {}
    if all(uses):
        return {"KUBECONFIG": ours}
    # The user's files come first, so their current context stays current.
    theirs = (given or str(Path.home() / ".kube" / "config")).split(os.pathsep)
    return {"KUBECONFIG": os.pathsep.join(dict.fromkeys([*theirs, ours]))}


def _uses_sandbox(config: dict[str, str], is_default: bool) -> bool:
    if config.get("kubernetes:kubeconfig"):
        return False
    context = config.get("kubernetes:context")
    return context == CONTEXT if context else is_default
