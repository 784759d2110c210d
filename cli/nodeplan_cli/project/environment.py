"""The environment variables with which Pulumi and kubectl work on a project."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import peek
from nodeplan.stack.config_files import read_config, read_stack_document
from nodeplan_cli.project.layout import (
    LOCAL_BACKEND,
    LOCAL_FOLDER,
    Project,
    find_sandbox,
    make_local_folder,
)
from nodeplan_cli.sandbox import CONTEXT

EMPTY_PASSPHRASE = error("empty-passphrase", "The stored passphrase is empty")

_PASSPHRASE_FILE = f"{LOCAL_FOLDER}/passphrase"
_STAND_INS = Path(__file__).with_name("standins")


def make_engine_variables(project: Project) -> dict[str, str]:
    variables = _make_python_variables(project)
    is_self_contained = peek(project.settings, "backend.url") == LOCAL_BACKEND
    if is_self_contained:
        (make_local_folder(project.root) / "state").mkdir(exist_ok=True)
    given = os.environ.get("PULUMI_CONFIG_PASSPHRASE_FILE", _PASSPHRASE_FILE)
    # A file of that name is some project's own, left in the shell by `nodeplan env`.
    if "PULUMI_CONFIG_PASSPHRASE" not in os.environ and given.endswith(_PASSPHRASE_FILE):
        file = project.root / _PASSPHRASE_FILE
        # A salt that came with the checkout belongs to someone's passphrase, and fits no new one.
        salts = (
            "encryptionsalt" in read_stack_document(project, stack) for stack in project.stacks
        )
        if is_self_contained and not file.exists() and not any(salts):
            write_passphrase(project.root)
        if file.exists():
            if not file.read_bytes().strip():
                raise NodeplanError(_report_empty(file))
            variables["PULUMI_CONFIG_PASSPHRASE_FILE"] = str(file)
    return variables


def write_passphrase(root: Path) -> None:
    file = make_local_folder(root) / "passphrase"
    file.touch(mode=0o600)
    file.write_text(secrets.token_urlsafe(32) + "\n")


def _report_empty(file: Path) -> Diagnostic:
    return EMPTY_PASSPHRASE(
        "Anyone with the repository can read the secrets of the stacks that were made with it.",
        "Put the project's passphrase in this file. Move each stack that was made here to it: "
        '`export PULUMI_CONFIG_PASSPHRASE=; eval "$(nodeplan env --stack NAME)"`, then '
        f"`pulumi stack change-secrets-provider passphrase --stack NAME < {_PASSPHRASE_FILE}`, "
        "then `unset PULUMI_CONFIG_PASSPHRASE`. Replace the secrets that it held.",
        file=str(file),
    )


def make_cluster_variables(project: Project | None, stacks: Iterable[str]) -> dict[str, str]:
    """Points at the project's sandbox for the stacks that use it, and leaves the rest alone."""
    if not (sandbox := find_sandbox(project)):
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


def _make_python_variables(project: Project) -> dict[str, str]:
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
