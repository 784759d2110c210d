"""Where a project lies in its git repository, and how it installs its packages."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.stack.documents import read_document
from nodeplan_cli.project.layout import lock_file
from nodeplan_cli.workflows import Installer


def repository_of(root: Path) -> Path:
    """Outside git, the project is taken to become a repository of its own."""
    return next((each for each in (root, *root.parents) if (each / ".git").exists()), root)


def project_names(repository: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(repository):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        if "Pulumi.yaml" in files:
            with suppress(NodeplanError, OSError):
                yield str(read_document(Path(folder, "Pulumi.yaml")).get("name"))


def installer_of(root: Path) -> Installer:
    lock = lock_file(root)
    if lock is None or (root / "requirements.txt").exists():
        return "pip"
    if 'name = "nodeplan"' not in lock.read_text("utf-8").splitlines():
        return "pip"
    return "uv" if lock.name == "uv.lock" else "poetry"
