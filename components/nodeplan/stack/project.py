"""A Pulumi project's files: its name, its program and its stacks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import peek
from nodeplan.model.values import Struct
from nodeplan.model.words import suggest_nearest
from nodeplan.stack.documents import INVALID_PROJECT, read_document

NO_PROJECT = error("no-project", "This is not a project")
UNKNOWN_STACK = error("unknown-stack", "No such stack")

_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")
_SETS_OURS = re.compile(r"""(?m)(?:^|[{,])[ \t"']*(?:nodeplan|kubernetes):[a-z]""")
_STACK_FILE = re.compile(r"(?i)pulumi\.([\w.-]+)\.(?:yaml|yml)")


class ProjectFiles(Struct, frozen=True):
    file: Path
    settings: dict[str, Any]

    @classmethod
    def containing(cls, folder: Path = Path()) -> Self | None:
        """Finds the project that a folder lies in."""
        if (file := _find_project_file(folder)) is None:
            return None
        settings = read_document(file)
        runtime = peek(settings, "runtime.name") or settings.get("runtime")
        if not settings.get("name") or runtime != "python":
            fix = "Give it a name, and `runtime: python`."
            detail = "It does not describe a Python project."
            raise NodeplanError(INVALID_PROJECT(detail, fix, file=str(file)))
        return cls(file, settings)

    @classmethod
    def of_program(cls, name: str) -> Self | None:
        """Finds the running program's project. An inline one may have none, or lie in another."""
        file = _find_project_file(Path())
        settings = read_document(file) if file else {}
        return cls(file, settings) if file and str(settings.get("name")) == name else None

    @classmethod
    def find(cls, folder: Path = Path()) -> Self:
        if project := cls.containing(folder):
            return project
        detail = f"There is no Pulumi.yaml in {folder.resolve()} or above it."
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
    def main(self) -> Path:
        return self.program / "__main__.py" if self.program.is_dir() else self.program

    def config_file(self, stack: str) -> Path:
        folder = self.root / str(self.settings.get("stackConfigDir") or ".")
        return folder / f"Pulumi.{stack}{self.file.suffix}"

    @property
    def stacks(self) -> list[str]:
        """The stacks with a config file, even a misplaced one, which `--all-stacks` must see."""
        folders = (self.config_file("any").parent, self.root, self.root / "stacks")
        return sorted({stack for folder in folders for stack, _ in _list_stack_files(folder)})

    def find_stray_files(self, stack: str) -> list[Path]:
        """Finds the files that look like a stack's config, and that Pulumi does not read."""
        proper = self.config_file(stack)
        others = (each for each in self.root.glob("[!.]*") if not _is_project(each))
        found = {
            file.resolve()
            for folder in (proper.parent, self.root, *others)
            for name, file in _list_stack_files(folder)
            if name == stack and not (proper.exists() and file.samefile(proper))
        }
        return sorted({*found, *self._find_misnamed_files(stack)})

    def _find_misnamed_files(self, stack: str) -> Iterator[Path]:
        """Finds those whose name is nearly right, if they set a key of ours or the provider's."""
        proper, name = self.config_file(stack), re.escape(stack)
        pattern = rf"(?i)(pulumi|(pulumi[._ -])?{name})(\.(ya?ml|json)){{0,2}}(\.txt)?"
        read = [file for file in (proper, self.file) if file.exists()]
        for file in (*self.root.glob("*"), *proper.parent.glob("*")):
            if re.fullmatch(pattern, file.name) and file.is_file():
                text = file.read_text(errors="replace")
                is_others = file.parent != self.root and re.search("(?m)^runtime:", text)
                if _SETS_OURS.search(text) and not (is_others or any(map(file.samefile, read))):
                    yield file.resolve()

    def defines(self, stack: str) -> bool:
        return stack in self.stacks or (self.root / "stacks" / f"{stack}.py").is_file()

    def refuse_stack(self, stack: str) -> NodeplanError:
        detail = f"{self.name} has no stack {stack}; it has: {', '.join(self.stacks) or 'none'}."
        fix = suggest_nearest(stack, self.stacks, f"Add it: `nodeplan init --stack {stack}`.")
        return NodeplanError(UNKNOWN_STACK(detail, fix))


def _find_project_file(folder: Path) -> Path | None:
    folders = (folder.resolve(), *folder.resolve().parents)
    files = (each / name for each in folders for name in _PROJECT_FILES)
    return next(filter(Path.is_file, files), None)


def _list_stack_files(folder: Path) -> Iterator[tuple[str, Path]]:
    with suppress(OSError):  # It is no folder, or not ours to read.
        for file in folder.iterdir():
            if (found := _STACK_FILE.fullmatch(file.name)) and file.is_file():
                yield found[1], file


def _is_project(folder: Path) -> bool:
    with suppress(OSError):
        return any((folder / name).is_file() for name in _PROJECT_FILES)
    return False
