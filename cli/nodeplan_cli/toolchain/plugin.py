"""Pulumi's Kubernetes plugin: kept once in the cache, and linked into each Pulumi home."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from nodeplan import PLUGIN_VERSION
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan_cli.toolchain import cache, conda
from nodeplan_cli.toolchain.cache import Progress

BAD_SOURCE = error("plugin-source-unknown", "NODEPLAN_PLUGIN has an unknown value")
DOWNLOAD_FAILED = error("plugin-download-failed", "The Kubernetes plugin could not be downloaded")
BUILD_FAILED = error("plugin-build-failed", "The Kubernetes plugin could not be built")

OLDEST_GO = (1, 24, 7)
GO = "go-nocgo ==1.26.3"

Source = Literal["download", "build"]

_PROGRAM = "pulumi-resource-kubernetes"
_FOLDER = f"resource-kubernetes-v{PLUGIN_VERSION}"
_MODULE = Path(__file__).with_name("provider")
_REPORT_EVERY_SECONDS = 20


def chosen_source() -> Source | None:
    match os.environ.get("NODEPLAN_PLUGIN", ""):
        case "":
            return None
        case "download":
            return "download"
        case "build":
            return "build"
        case other:
            raise NodeplanError(
                BAD_SOURCE(
                    f"It is {other!r}.",
                    "Set it to download or build, or unset it to try both in that order.",
                )
            )


def ensure(pulumi: Path, source: Source | None, progress: Progress) -> Source:
    """Put the plugin where Pulumi looks, and say how this machine gets its plugins."""
    home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    program = home / "plugins" / _FOLDER / _PROGRAM
    # Pulumi ignores a plugin while the marker of an unfinished download lies beside it.
    unfinished = home / "plugins" / f"{_FOLDER}.partial"
    if program.is_file() and not program.is_symlink() and not unfinished.exists():
        return source or "download"

    source = _obtain(pulumi, source, progress)
    cached = _entry(source) / _PROGRAM
    with cache.writing("PULUMI_HOME"):
        if program.resolve() != cached.resolve():
            program.parent.mkdir(parents=True, exist_ok=True)
            link = program.with_name(f".{uuid.uuid4().hex}")
            link.symlink_to(cached)
            link.replace(program)
        unfinished.unlink(missing_ok=True)
    return source


def _entry(source: Source) -> Path:
    return cache.cache_directory() / "plugins" / f"kubernetes-{PLUGIN_VERSION}-{source}"


def _obtain(pulumi: Path, source: Source | None, progress: Progress) -> Source:
    if source is None and not cache.is_complete(_entry("download")):
        if cache.is_complete(_entry("build")):
            return "build"
        try:
            return _obtain(pulumi, "download", progress)
        except NodeplanError as failure:
            progress(f"The download failed: {failure.diagnostics[0].detail.splitlines()[-1]}")
            source = "build"
    if source == "build":
        cache.ensure(_entry("build"), lambda entry: _build(entry, progress), progress)
        return "build"
    cache.ensure(_entry("download"), lambda entry: _download(pulumi, entry, progress), progress)
    return "download"


def _download(pulumi: Path, entry: Path, progress: Progress) -> None:
    progress(f"Downloading Pulumi's Kubernetes plugin {PLUGIN_VERSION}")
    with tempfile.TemporaryDirectory(dir=entry) as home:
        command = [str(pulumi), "plugin", "install", "resource", "kubernetes", PLUGIN_VERSION]
        env = {"PULUMI_HOME": home, "PULUMI_SKIP_UPDATE_CHECK": "true"}
        if complaint := _run(command, Path(home), env, "downloading", progress):
            fix = "Check the network, or set NODEPLAN_PLUGIN=build to build it with Go."
            raise NodeplanError(DOWNLOAD_FAILED(complaint, fix))
        Path(home, "plugins", _FOLDER, _PROGRAM).replace(entry / _PROGRAM)


def _build(entry: Path, progress: Progress) -> None:
    go = _go_on_path() or conda.tool(GO, progress=progress) / "bin" / "go"
    progress(
        f"Building Pulumi's Kubernetes plugin {PLUGIN_VERSION} with Go. This happens once, and "
        "takes 7 to 11 minutes on 2 cores, 5 GB of memory and 6 GB in Go's caches"
    )
    with tempfile.TemporaryDirectory(dir=entry) as scratch:
        module = Path(shutil.copytree(_MODULE, scratch, dirs_exist_ok=True))
        command = [str(go), "build", "-mod=mod", "-trimpath", "-ldflags=-s -w", "-o", _PROGRAM]
        env = {"CGO_ENABLED": "0", "GOWORK": "off", "GOROOT": "", "GOOS": "", "GOARCH": ""}
        if complaint := _run([*command, "-buildvcs=false", "."], module, env, "building", progress):
            fix = (
                "Check that the Go module proxy is reachable and that there is enough memory and "
                "disk, then run the command again: Go keeps what it has compiled."
            )
            raise NodeplanError(BUILD_FAILED(complaint, fix))
        (module / _PROGRAM).replace(entry / _PROGRAM)


def _go_on_path() -> Path | None:
    found = shutil.which("go")
    if found is None:
        return None
    printed = subprocess.run([found, "version"], cwd="/", capture_output=True, text=True).stdout
    version = re.search(r"\bgo(\d+)\.(\d+)(?:\.(\d+))?", printed)
    if version and tuple(map(int, version.groups("0"))) >= OLDEST_GO:
        return Path(found).absolute()
    return None


def _run(
    command: Sequence[str], directory: Path, env: Mapping[str, str], doing: str, progress: Progress
) -> str | None:
    """Run a long command with signs of life. If it fails, return the end of what it printed."""
    started = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=directory,
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            while True:
                try:
                    printed, _ = process.communicate(timeout=_REPORT_EVERY_SECONDS)
                    break
                except subprocess.TimeoutExpired:
                    minutes, seconds = divmod(int(time.monotonic() - started), 60)
                    progress(f"Still {doing} the Kubernetes plugin ({minutes}:{seconds:02})")
        finally:
            process.terminate()
    if process.returncode == 0:
        return None
    ending = "\n".join(printed.strip().splitlines()[-10:])
    return ending or f"{command[0]} ended with status {process.returncode}."
