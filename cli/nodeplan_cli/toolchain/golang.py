"""Builds a Go module that ships with nodeplan, for networks that reach only package registries."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.values import Struct
from nodeplan_cli.toolchain import conda, running
from nodeplan_cli.toolchain.cache import Progress

OLDEST_GO = (1, 24, 7)
GO = "go-nocgo ==1.26.3"

_PLAIN = {"CGO_ENABLED": "0", "GOWORK": "off", "GOROOT": "", "GOOS": "", "GOARCH": ""}
# The compiler collects garbage less often, for as long as it has the room.
_ROOMY = {"GOGC": "400", "GOMEMLIMIT": "2GiB"}
_FIX = (
    "Check that the Go module proxy is reachable and that there is enough memory and disk, then "
    "run the command again: Go keeps what it has compiled."
)


class Module(Struct, frozen=True):
    go: Path
    folder: Path
    title: str
    failed: Callable[[str, str], Diagnostic]
    progress: Progress

    def run(self, *arguments: str) -> str:
        return running.run(
            [self.go, *arguments],
            self.folder,
            _ROOMY | dict(os.environ) | _PLAIN,
            doing=f"building {self.title}",
            failed=lambda complaint: self.failed(complaint, _FIX),
            progress=self.progress,
        )

    def build(self, package: str, program: Path, *, compiler: str = "", linker: str = "") -> None:
        flags = f"-gcflags=all={compiler}-dwarf=false", f"-ldflags={linker}-s -w"
        plain = "-mod=mod", "-trimpath", "-buildvcs=false"
        self.run("build", "-o", str(program), *plain, *flags, package)


@contextmanager
def module(
    name: str, entry: Path, title: str, failed: Callable[[str, str], Diagnostic], progress: Progress
) -> Iterator[Module]:
    """Makes a scratch copy, inside `entry`, of the folder `name` beside this file."""
    go = _find_on_path() or conda.tool(GO, progress=progress) / "bin" / "go"
    with tempfile.TemporaryDirectory(dir=entry) as scratch:
        copy(Path(__file__).with_name(name), Path(scratch))
        yield Module(go, Path(scratch), title, failed, progress)


def copy(source: Path, target: Path) -> None:
    """Makes a writable copy, as Go's module cache and some installed packages are read-only."""
    for file in filter(Path.is_file, source.rglob("*")):
        copied = target / file.relative_to(source)
        copied.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copied)


def _find_on_path() -> Path | None:
    found = shutil.which("go")
    if found is None:
        return None
    printed = subprocess.run([found, "version"], cwd="/", capture_output=True, text=True).stdout
    version = re.search(r"\bgo(\d+)\.(\d+)(?:\.(\d+))?", printed)
    if version and tuple(map(int, version.groups("0"))) >= OLDEST_GO:
        return Path(found).absolute()
    return None
