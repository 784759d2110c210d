"""Writes a new project, or what an existing one lacks."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import peek
from nodeplan.model.values import Struct
from nodeplan.stack.configuration import NO_ORGANIZATION
from nodeplan.stack.documents import read_document
from nodeplan_cli import workflows
from nodeplan_cli.project.environment import write_passphrase
from nodeplan_cli.project.layout import LOCAL_BACKEND, LOCAL_FOLDER, Project, find_lock_file
from nodeplan_cli.project.requirement import make_requirement_files
from nodeplan_cli.project.stack import StackName

CANNOT_INIT = error("cannot-init", "This folder cannot be made that project")

_PROJECT = """\
name: {name}
description: Machine capacity, planned with nodeplan
runtime:
  name: python
  options:
    # Runs the program in nodeplan's own Python, whichever tool installed that.
    toolchain: pip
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
# Pulumi drops a `config:` with nothing under it, and a line added later would be lost.
_CONFIG = """\
# Name the stack's cluster with kubernetes:context. Without it, the stack uses KUBECONFIG if
# that is set, else this project's sandbox if it has one, else ~/.kube/config.
config:
  # kubernetes:context: my-cluster
  # The pools that may lose machines. Each entry covers one loss.
  nodeplan:allowDestroy: []
"""


class Scaffold(Struct, frozen=True):
    is_new: bool
    stacks: list[str]
    """In the order in which the workflows apply them."""
    written: list[str]
    kept: list[str]
    lacks_include: bool
    """The repository's own GitLab pipeline does not reach this project's."""


def scaffold(
    root: Path, stacks: Sequence[str], backend: str | None, ci: workflows.Forge | None
) -> Scaffold:
    root = root.resolve()
    file, repository = root / "Pulumi.yaml", _find_repository(root)
    existing = Project(file, read_document(file)) if file.exists() else None
    given = [name for name in map(StackName.parse, dict.fromkeys(stacks)) if name]
    ordered = _order_stacks(given, existing.stacks if existing else [])
    added = [each.name for each in given if not existing or each.name not in existing.stacks]
    name = existing.name if existing else _choose_project_name(root, repository, given)
    _check(root, existing, name, given, added, backend, ci)
    installer, references = _choose_installer(root), list(map(str, ordered))

    url = backend or _choose_backend(given)
    files = {} if existing else _make_project_files(name, url, installer)
    for stack in added if existing else (each.name for each in ordered):
        files |= {f"stacks/{stack}.py": _PROGRAM, f"stacks/Pulumi.{stack}.yaml": _CONFIG}
    folder = root.relative_to(repository).as_posix()
    for path, text in workflows.files(ci, references, folder, installer).items() if ci else ():
        files[os.path.relpath(repository / path, root)] = text

    root.mkdir(parents=True, exist_ok=True)
    kept = [path for path in files if (root / path).exists()]
    written = [path for path in files if path not in kept]
    for path in written:
        content = files[path]
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    if not existing and not (root / LOCAL_FOLDER / "passphrase").exists():
        write_passphrase(root)
        written.append(f"{LOCAL_FOLDER}/passphrase (not for git; back it up)")
    if not existing and (state := Project(file, read_document(file)).state_folder):
        state.mkdir(parents=True, exist_ok=True)
    lacks_include = (
        ci == "gitlab"
        and root != repository
        and workflows.GITLAB_INCLUDE.encode() not in (repository / ".gitlab-ci.yml").read_bytes()
    )
    return Scaffold(not existing, references, written, kept, lacks_include)


def _order_stacks(given: Sequence[StackName], existing: Sequence[str]) -> list[StackName]:
    """Orders the stacks. Those not named come first, unless they sound like production."""
    organization = next((each.organization for each in given if each.organization), None)
    named = {each.name for each in given}
    rest = [StackName(organization, None, name) for name in existing if name not in named]
    last = [each for each in rest if re.search(r"(?i)(\b|_)(prod|prd|live)", each.name)]
    first = [each for each in rest if each not in last]
    return [*first, *given, *last] or [StackName(None, None, "dev")]


def _check(
    root: Path,
    existing: Project | None,
    name: str,
    given: Sequence[StackName],
    added: Sequence[str],
    backend: str | None,
    ci: str | None,
) -> None:
    if existing is None and (root / "__main__.py").exists():
        detail, fix = f"{root} has a __main__.py of its own.", "Give `init` another folder."
    elif foreign := [each for each in given if each.project not in (None, name)]:
        detail, fix = f"{foreign[0]} is not a stack of {name}.", "Name this project in --stack."
    elif existing and backend not in (None, peek(existing.settings, "backend.url")):
        detail = "It has another backend already, which holds its state."
        fix = "Move the state with `pulumi stack export` and `import`, then edit Pulumi.yaml."
    elif existing and added and existing.settings.get("stackConfigDir") != "stacks":
        detail, fix = "It is a project that `init` did not write.", "Use `pulumi stack init`."
    elif existing and not given and not ci:
        detail, fix = f"{existing.file} exists.", "To add to it, pass --stack or --ci."
    else:
        return
    raise NodeplanError(CANNOT_INIT(detail, fix))


def _choose_project_name(root: Path, repository: Path, given: Sequence[StackName]) -> str:
    def sanitize(text: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[:100]
        # Pulumi takes a config key that starts with the project's name for the project's own.
        return name if name not in ("", "nodeplan", "kubernetes", "pulumi") else "fleet"

    if named := next((each.project for each in given if each.project), None):
        return sanitize(named)
    # Two projects of one name would share their state in a backend.
    is_taken = root != repository and sanitize(root.name) in _list_project_names(repository)
    return sanitize(str(root.relative_to(repository)) if is_taken else root.name)


def _choose_backend(given: Sequence[StackName]) -> str:
    """Chooses the backend for these names: only Pulumi Cloud has organizations."""
    is_plain = all(each.organization in (None, NO_ORGANIZATION) for each in given)
    return LOCAL_BACKEND if is_plain else "https://api.pulumi.com"


def _make_project_files(
    name: str, backend: str, installer: workflows.Installer
) -> dict[str, str | bytes]:
    settings = {"name": json.dumps(name), "backend": json.dumps(backend)}
    return {
        "Pulumi.yaml": _PROJECT.format(identity=uuid.uuid4(), **settings),
        "__main__.py": _MAIN,
        **(make_requirement_files() if installer == "pip" else {}),
        ".gitignore": f"{LOCAL_FOLDER}/\n.venv/\n__pycache__/\n",
    }


def _find_repository(root: Path) -> Path:
    """Finds the git repository that holds the project. Outside git, the project will become one."""
    return next((each for each in (root, *root.parents) if (each / ".git").exists()), root)


def _list_project_names(repository: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(repository):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        if "Pulumi.yaml" in files:
            with suppress(NodeplanError, OSError):
                yield str(read_document(Path(folder, "Pulumi.yaml")).get("name"))


def _choose_installer(root: Path) -> workflows.Installer:
    lock = find_lock_file(root)
    if lock is None or (root / "requirements.txt").exists():
        return "pip"
    if 'name = "nodeplan"' not in lock.read_text("utf-8").splitlines():
        return "pip"
    return "uv" if lock.name == "uv.lock" else "poetry"
