"""Pulumi's Kubernetes plugin: kept once in the cache, and linked into each Pulumi home."""

from __future__ import annotations

import json
import os
import tempfile
import uuid
from pathlib import Path
from typing import Literal

from nodeplan import PLUGIN_VERSION
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan_cli.toolchain import cache, golang, running
from nodeplan_cli.toolchain.cache import Progress

BAD_SOURCE = error("plugin-source-unknown", "NODEPLAN_PLUGIN has an unknown value")
DOWNLOAD_FAILED = error("plugin-download-failed", "The Kubernetes plugin could not be downloaded")
BUILD_FAILED = error("plugin-build-failed", "The Kubernetes plugin could not be built")

Source = Literal["download", "build"]

_PROGRAM = "pulumi-resource-kubernetes"
_FOLDER = f"resource-kubernetes-v{PLUGIN_VERSION}"
_TITLE = "the Kubernetes plugin"
_SDK = "github.com/pulumi/pulumi-kubernetes/sdk/v4"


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
    fix = "Check the network, or set NODEPLAN_PLUGIN=build to build it with Go."
    with tempfile.TemporaryDirectory(dir=entry) as home:
        running.run(
            [pulumi, "plugin", "install", "resource", "kubernetes", PLUGIN_VERSION],
            Path(home),
            {"PULUMI_HOME": home, "PULUMI_SKIP_UPDATE_CHECK": "true"},
            doing=f"downloading {_TITLE}",
            failed=lambda complaint: DOWNLOAD_FAILED(complaint, fix),
            progress=progress,
        )
        Path(home, "plugins", _FOLDER, _PROGRAM).replace(entry / _PROGRAM)


def _build(entry: Path, progress: Progress) -> None:
    with golang.module("provider", entry, _TITLE, BUILD_FAILED, progress) as module:
        progress(
            f"Building Pulumi's Kubernetes plugin {PLUGIN_VERSION} with Go. This happens once, and "
            "takes about 5 minutes on 2 cores"
        )
        _leave_out_typed_resources(module)
        module.build(".", entry / _PROGRAM)


def _leave_out_typed_resources(module: golang.Module) -> None:
    """Puts _untyped.go into a copy of the SDK, as Go allows no overlay on its module cache."""
    sdk = module.folder / "sdk"
    golang.copy(Path(json.loads(module.run("mod", "download", "-json", _SDK))["Dir"]), sdk)
    (module.folder / "_untyped.go").replace(sdk / "go/kubernetes/yaml/v2/kinds.go")
    module.run("mod", "edit", f"-replace={_SDK}=./sdk")
