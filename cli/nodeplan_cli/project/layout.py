"""Finds the project, its stacks and its local files."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodeplan.model.diagnostics import NodeplanError, error, nearest
from nodeplan.model.manifest import peek
from nodeplan_cli.project.documents import INVALID_PROJECT, read_document
from nodeplan_cli.sandbox import Sandbox

NO_PROJECT = error("no-project", "This is not a project")
UNKNOWN_STACK = error("unknown-stack", "No such stack")
WHICH_STACK = error("which-stack", "No stack was chosen")

LOCAL_FOLDER = ".nodeplan"
LOCAL_BACKEND = f"file://./{LOCAL_FOLDER}/state"
STACK_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")

_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")


@dataclass(frozen=True)
class Project:
    file: Path
    settings: dict[str, Any]

    @classmethod
    def around(cls) -> Project | None:
        """The project that the working directory lies in."""
        folders = (Path.cwd(), *Path.cwd().parents)
        files = (folder / name for folder in folders for name in _PROJECT_FILES)
        file = next((each for each in files if each.is_file()), None)
        if file is None:
            return None
        settings = read_document(file)
        runtime = peek(settings, "runtime.name") or settings.get("runtime")
        if not settings.get("name") or runtime != "python":
            fix = "Give it a name, and `runtime: python`."
            detail = "It does not describe a Python project."
            raise NodeplanError(INVALID_PROJECT(detail, fix, file=str(file)))
        return cls(file, settings)

    @classmethod
    def find(cls) -> Project:
        if project := cls.around():
            return project
        detail = f"There is no Pulumi.yaml in {Path.cwd()} or above it."
        raise NodeplanError(NO_PROJECT(detail, "Go to a project, or run `nodeplan init`."))

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def name(self) -> str:
        return str(self.settings["name"])

    @property
    def program(self) -> Path:
        """The file, or the folder with `__main__.py`, that Pulumi runs."""
        return self.root / str(self.settings.get("main") or ".")

    @property
    def has_own_python(self) -> bool:
        """Pulumi runs the program in an environment that is not nodeplan's."""
        options = peek(self.settings, "runtime.options") or {}
        return bool(options.get("virtualenv")) or options.get("toolchain", "pip") != "pip"

    @property
    def backend(self) -> str | None:
        """None for wherever `pulumi login` points."""
        return os.environ.get("PULUMI_BACKEND_URL") or peek(self.settings, "backend.url")

    @property
    def state_folder(self) -> Path | None:
        """Where a backend on this machine keeps its files."""
        if not self.backend or not self.backend.startswith("file://"):
            return None
        return self.root / Path(self.backend.removeprefix("file://").partition("?")[0]).expanduser()

    def lacks_local_state(self, stack: str) -> bool:
        folder = self.state_folder
        return bool(folder and not any(folder.glob(f".pulumi/stacks/{self.name}/{stack}.json*")))

    def config_file(self, stack: str) -> Path:
        folder = self.root / str(self.settings.get("stackConfigDir") or ".")
        return folder / f"Pulumi.{stack}{self.file.suffix}"

    @property
    def stacks(self) -> list[str]:
        """Those that have a config file."""
        pattern = self.config_file("*")
        return sorted(
            file.stem.removeprefix("Pulumi.") for file in pattern.parent.glob(pattern.name)
        )

    def defines(self, stack: str) -> bool:
        return stack in self.stacks or (self.root / "stacks" / f"{stack}.py").is_file()

    def unknown_stack(self, stack: str) -> NodeplanError:
        guess = nearest(stack, self.stacks)
        detail = f"{self.name} has no stack {stack}; it has: {', '.join(self.stacks) or 'none'}."
        fix = f"Did you mean {guess}?" if guess else f"Add it: `nodeplan init --stack {stack}`."
        return NodeplanError(UNKNOWN_STACK(detail, fix))

    def only_stack(self) -> str:
        if len(self.stacks) == 1:
            return self.stacks[0]
        detail = f"{self.name} has these stacks: {', '.join(self.stacks) or 'none'}."
        raise NodeplanError(WHICH_STACK(detail, "Name one with --stack."))


def local_folder(root: Path) -> Path:
    """The folder for what must stay out of git, which it sees to itself."""
    folder = root / LOCAL_FOLDER
    if not (folder / ".gitignore").exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def sandbox_of(project: Project | None) -> Sandbox:
    return Sandbox((project.root if project else Path.cwd()) / LOCAL_FOLDER / "sandbox")
