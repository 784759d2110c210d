"""Writes a new project, or what an existing one lacks."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

import nodeplan
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import peek
from nodeplan.stack.documents import read_document
from nodeplan_cli import workflows
from nodeplan_cli.project.environment import write_passphrase
from nodeplan_cli.project.layout import LOCAL_BACKEND, LOCAL_FOLDER, Project

CANNOT_INIT = error("cannot-init", "This folder cannot be made that project")

_PROJECT = """\
name: {name}
description: Machine capacity, planned with nodeplan
runtime: python
stackConfigDir: stacks
backend:
  url: {backend}
config:
  # Marks this project's objects. Never change it, and never copy it to another project.
  nodeplan:projectId:
    value: {identity}
  # Lets the kubeconfig move without Pulumi replacing every object. Never change it.
  kubernetes:clusterIdentifier:
    value: nodeplan
"""
_MAIN = '''\
"""Runs stacks/<stack>.py. Keep the call: it guards the machines even if that file is empty."""

from nodeplan import run_stack

run_stack()
'''
_PROGRAM = """\
# Declare this stack's machines here, or let `nodeplan import --out` write this file.
#
# from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate
#
# n2 = ComputeNodeTemplate(
#     "n2", namespace="fleet", region="us-central1", node_type="n2-node-80-640"
# )
# ComputeNodeGroup("licensed", namespace="fleet", zone="us-central1-a", template=n2, size=2)
"""
_CONFIG = """\
# Name the stack's cluster with kubernetes:context. Without it, the stack uses KUBECONFIG if
# that is set, else this project's sandbox if it has one, else ~/.kube/config.
config: {}
"""


@dataclass(frozen=True)
class Scaffolded:
    is_new: bool
    stacks: list[str]
    written: list[str]
    kept: list[str]


def scaffold(
    root: Path, stacks: Sequence[str], backend: str | None, ci: Literal["github", "gitlab"] | None
) -> Scaffolded:
    file = root / "Pulumi.yaml"
    existing = Project(file, read_document(file)) if file.exists() else None
    _check(root, existing, stacks, backend, ci)
    names = list(dict.fromkeys([*(existing.stacks if existing else ()), *stacks])) or ["dev"]
    files = {} if existing else _project_files(root, backend)
    for name in stacks if existing else names:
        files |= {f"stacks/{name}.py": _PROGRAM, f"stacks/Pulumi.{name}.yaml": _CONFIG}
    files |= workflows.files(ci, names) if ci else {}
    kept = [name for name in files if (root / name).exists()]
    written = [name for name in files if name not in kept]
    for name in written:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(files[name], encoding="utf-8")
    if not existing and not (root / LOCAL_FOLDER / "passphrase").exists():
        write_passphrase(root)
        written.append(f"{LOCAL_FOLDER}/passphrase (not for git; back it up)")
    if not existing and (folder := Project(file, read_document(file)).state_folder):
        folder.mkdir(parents=True, exist_ok=True)
    return Scaffolded(not existing, names, written, kept)


def _check(
    root: Path, existing: Project | None, stacks: Sequence[str], backend: str | None, ci: str | None
) -> None:
    if existing is None and (root / "__main__.py").exists():
        detail, fix = f"{root} has a __main__.py of its own.", "Give `init` another folder."
    elif existing and backend not in (None, peek(existing.settings, "backend.url")):
        detail = "It has another backend already, which holds its state."
        fix = "Move the state with `pulumi stack export` and `import`, then edit Pulumi.yaml."
    elif existing and stacks and existing.settings.get("stackConfigDir") != "stacks":
        detail, fix = "It is a project that `init` did not write.", "Use `pulumi stack init`."
    elif existing and not stacks and not ci:
        detail, fix = f"{existing.file} exists.", "To add to it, pass --stack or --ci."
    else:
        return
    raise NodeplanError(CANNOT_INIT(detail, fix))


def _project_files(root: Path, backend: str | None) -> dict[str, str]:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", root.resolve().name).strip("-.")[:100]
    # Pulumi takes a config key that starts with the project's name for the project's own.
    name = name if name not in ("", "nodeplan", "kubernetes", "pulumi") else "fleet"
    settings = {"name": json.dumps(name), "backend": json.dumps(backend or LOCAL_BACKEND)}
    return {
        "Pulumi.yaml": _PROJECT.format(identity=uuid.uuid4(), **settings),
        "__main__.py": _MAIN,
        "requirements.txt": _requirement(),
        ".gitignore": f"{LOCAL_FOLDER}/\n.venv/\n__pycache__/\n",
    }


def _requirement() -> str:
    """nodeplan from where this copy came, since a package index may give the name to another."""
    origin = json.loads(metadata.distribution("nodeplan").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"nodeplan @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}\n"
    if url := origin.get("url"):
        return f"# For colleagues and CI, point this at a copy they can reach.\nnodeplan @ {url}\n"
    return f"nodeplan=={nodeplan.__version__}\n"
