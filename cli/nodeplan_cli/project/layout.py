"""What the command line adds to a project: its backend and its local files."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import peek
from nodeplan.stack.project import ProjectFiles
from nodeplan_cli import sandbox

WHICH_STACK = error("which-stack", "No stack was chosen")

LOCAL_FOLDER = ".nodeplan"
LOCAL_BACKEND = f"file://./{LOCAL_FOLDER}/state"


class Project(ProjectFiles, frozen=True):
    @property
    def has_own_python(self) -> bool:
        """Whether Pulumi may run the program in an environment that is not nodeplan's."""
        options = peek(self.settings, "runtime.options") or {}
        if options.get("virtualenv") or "toolchain" in options:
            return bool(options.get("virtualenv")) or options["toolchain"] != "pip"
        # Where none is named, recent engines take the toolchain from a lock file.
        lock = find_lock_file(self.main.parent)
        return lock is not None and not Path(sys.prefix).is_relative_to(lock.parent)

    @property
    def backend(self) -> str | None:
        """The backend's URL; None for wherever `pulumi login` points."""
        return os.environ.get("PULUMI_BACKEND_URL") or peek(self.settings, "backend.url")

    @property
    def may_use_cloud(self) -> bool:
        """Whether the backend may be Pulumi Cloud, which has organizations and shows no lock."""
        return not self.backend or self.backend.startswith("http")

    @property
    def state_folder(self) -> Path | None:
        """Where a backend on this machine keeps its files."""
        if not self.backend or not self.backend.startswith("file://"):
            return None
        return self.root / Path(self.backend.removeprefix("file://").partition("?")[0]).expanduser()

    def lacks_local_state(self, stack: str) -> bool:
        """Whether a local backend has no state of the stack. `.attrs` and `.bak` do not count."""
        folder, file = self.state_folder, f".pulumi/stacks/{self.name}/{stack}.json"
        return bool(folder and not any((folder / f"{file}{end}").exists() for end in ("", ".gz")))

    def find_only_stack(self) -> str:
        if len(self.stacks) == 1:
            return self.stacks[0]
        detail = f"{self.name} has these stacks: {', '.join(self.stacks) or 'none'}."
        raise NodeplanError(WHICH_STACK(detail, "Name one with --stack."))


def find_lock_file(folder: Path) -> Path | None:
    """Finds the lock file of the uv or Poetry project in which the folder lies."""
    names = ("uv.lock", "poetry.lock")
    files = (each / name for name in names for each in (folder, *folder.parents))
    return next(filter(Path.is_file, files), None)


def make_local_folder(root: Path) -> Path:
    """Makes the folder for what must stay out of git, which it sees to itself."""
    folder = root / LOCAL_FOLDER
    if not (folder / ".gitignore").exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def open_sandbox(project: Project | None) -> sandbox.Sandbox:
    """Gives the project's sandbox, or this folder's, whether or not it was ever started."""
    return sandbox.Sandbox(_locate_sandbox(project))


def find_sandbox(project: Project | None) -> sandbox.Sandbox | None:
    """Gives that sandbox if it exists. With no folder of it, none of its code is loaded."""
    if _locate_sandbox(project).exists() and (found := open_sandbox(project)).exists:
        return found
    return None


def _locate_sandbox(project: Project | None) -> Path:
    return (project.root if project else Path.cwd()) / LOCAL_FOLDER / "sandbox"
