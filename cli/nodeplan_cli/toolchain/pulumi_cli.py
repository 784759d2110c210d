"""The Pulumi engine: the user's own if it is new enough, else one in the cache."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct
from nodeplan_cli.toolchain import cache, conda, plugin
from nodeplan_cli.toolchain.cache import Progress

BAD_SOURCE = error("engine-source-unknown", "NODEPLAN_ENGINE has an unknown value")
DOWNLOAD_FAILED = error("engine-download-failed", "Pulumi could not be downloaded")
BUILD_FAILED = error("engine-build-failed", "Pulumi could not be built")

OLDEST_PULUMI = (3, 125)
NEWEST_PULUMI = "3.280.0"
"""pulumi_source/go.mod names it too."""

# Both are static programs. Their one dependency is a Python, which would shadow the user's.
_CONDA = ("pulumi-core ==3.125.0", "pulumi-sdk-python ==3.125.0")
_QUIET = {"PULUMI_SKIP_UPDATE_CHECK": "true"}
_NO_DOWNLOADS = "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"


class Engine(Struct, frozen=True):
    pulumi: Path
    env: dict[str, str]
    """What to add to the environment. PATH, if present, is the whole new value."""


def engine(progress: Progress) -> Engine:
    """Gives a `pulumi` that has the Kubernetes plugin, installing whichever is missing."""
    found = bare_engine(progress)
    return Engine(found.pulumi, found.env | plugin_variables(found.pulumi, progress))


def bare_engine(progress: Progress) -> Engine:
    """Finds or installs `pulumi` without the plugin, which reading state and config spares."""
    only_registries = plugin.read_source() == "build"
    chosen = os.environ.get("NODEPLAN_ENGINE")
    if chosen and chosen not in _SOURCES:
        fix = f"Unset it, or set it to one of: {', '.join(_SOURCES)}."
        raise NodeplanError(BAD_SOURCE(f"It is {chosen!r}.", fix))
    if not chosen and (theirs := _find_on_path()):
        return Engine(theirs, dict(_QUIET))
    prefix = _SOURCES[chosen](progress) if chosen else _install_default(only_registries, progress)
    folder = prefix / "bin"
    path = os.pathsep.join([str(folder), *os.get_exec_path()])
    return Engine(folder / "pulumi", _QUIET | {"PATH": path})


def plugin_variables(pulumi: Path, progress: Progress) -> dict[str, str]:
    """Installs the Kubernetes plugin if it is missing."""
    if plugin.ensure(pulumi, plugin.read_source(), progress) == "download":
        return {}
    # Downloads fail or are unwanted here, and Pulumi would try them again on every run.
    return {_NO_DOWNLOADS: os.environ.get(_NO_DOWNLOADS, "true")}


def _install_default(only_registries: bool, progress: Progress) -> Path:
    if cache.is_complete(_locate_entry("download")):
        return _locate_entry("download")
    first, second = _download, _install_from_conda
    if only_registries or conda.is_installed(_CONDA, dependencies=False):
        first, second = second, first
    try:
        return first(progress)
    except NodeplanError as failure:
        earlier = failure.diagnostics
        if earlier[0].code == cache.NOT_WRITABLE.name:
            raise
        progress(f"{earlier[0].summary}, so nodeplan tries another source")
    try:
        return second(progress)
    except NodeplanError as failure:
        raise NodeplanError(*earlier, *failure.diagnostics) from failure


def _locate_entry(source: str) -> Path:
    return cache.cache_directory() / "tools" / f"pulumi-{NEWEST_PULUMI}-{source}"


def _install_from_conda(progress: Progress) -> Path:
    return conda.tool(*_CONDA, progress=progress, dependencies=False)


def _download(progress: Progress) -> Path:
    def fill(entry: Path) -> None:
        from pulumi import automation
        from semver import VersionInfo

        progress(f"Downloading Pulumi {NEWEST_PULUMI}")
        try:
            automation.PulumiCommand.install(str(entry), VersionInfo.parse(NEWEST_PULUMI))
        except Exception as failure:  # Those of urllib, http, subprocess and the SDK.
            printed = getattr(failure, "output", b"").decode(errors="replace").strip()
            detail = "\n".join(printed.splitlines()[-10:]) or str(failure)
            fix = "Check that get.pulumi.com is reachable, or put a `pulumi` of your own on PATH."
            raise NodeplanError(DOWNLOAD_FAILED(detail, fix)) from failure

    return cache.ensure(_locate_entry("download"), fill, progress)


def _build(progress: Progress) -> Path:
    """Builds the newest Pulumi for the tests: unoptimised, and with conda-forge's Python host."""
    from nodeplan_cli.toolchain import golang  # Few runs build anything.

    hosts = _install_from_conda(progress) / "bin"

    def fill(entry: Path) -> None:
        with golang.module("pulumi_source", entry, "Pulumi", BUILD_FAILED, progress) as module:
            progress(f"Building Pulumi {NEWEST_PULUMI} with Go. This happens once")
            version = "github.com/pulumi/pulumi/sdk/v3/go/common/version.Version"
            module.build(
                "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
                entry / "bin" / "pulumi",
                compiler="-N -l ",
                linker=f"-X {version}=v{NEWEST_PULUMI} ",
            )
        for program in hosts.glob("pulumi-*"):
            shutil.copy(program, entry / "bin")

    return cache.ensure(_locate_entry("build"), fill, progress)


_SOURCES: dict[str, Callable[[Progress], Path]] = {
    "download": _download,
    "conda-forge": _install_from_conda,
    "build": _build,
}


def _find_on_path() -> Path | None:
    found = shutil.which("pulumi")
    if found is None:
        return None
    pulumi = Path(found).absolute()
    return pulumi if version_of(pulumi) >= OLDEST_PULUMI else None


def version_of(pulumi: Path) -> tuple[int, ...]:
    """Finds the major and minor version; empty if the program does not tell."""
    version = re.search(r"^v?(\d+)\.(\d+)", _ask_version(pulumi), re.MULTILINE)
    return tuple(map(int, version.groups())) if version else ()


def _ask_version(pulumi: Path) -> str:
    """Gives what `pulumi version` prints, remembered until the file changes; empty if it fails."""
    stat = pulumi.stat()
    identity = f"{pulumi.resolve()} {stat.st_mtime_ns} {stat.st_size}"
    note = cache.cache_directory() / "versions" / hashlib.sha256(os.fsencode(identity)).hexdigest()
    with suppress(OSError):
        if remembered := note.read_text():
            return remembered
    try:
        printed = subprocess.run(
            [pulumi, "version"],
            env=os.environ | _QUIET,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
            timeout=30,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    with suppress(OSError):  # A read-only cache only costs time.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(printed)
    return printed
