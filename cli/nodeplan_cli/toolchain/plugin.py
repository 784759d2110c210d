"""Pulumi's Kubernetes plugin: kept once in the cache, and linked into each Pulumi home."""

from __future__ import annotations

import json
import os
import tempfile
import uuid
from functools import partial
from pathlib import Path
from typing import Literal, cast, get_args

from nodeplan import PLUGIN_VERSION
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan_cli.toolchain import cache, running
from nodeplan_cli.toolchain.cache import Progress

BAD_SOURCE = error("plugin-source-unknown", "NODEPLAN_PLUGIN has an unknown value")
DOWNLOAD_FAILED = error("plugin-download-failed", "The Kubernetes plugin could not be downloaded")
BUILD_FAILED = error("plugin-build-failed", "The Kubernetes plugin could not be built")

Source = Literal["download", "build"]

_PROGRAM = "pulumi-resource-kubernetes"
_FOLDER = f"resource-kubernetes-v{PLUGIN_VERSION}"
_TITLE = "the Kubernetes plugin"
_SDK = "github.com/pulumi/pulumi-kubernetes/sdk/v4"


def read_source() -> Source | None:
    chosen = os.environ.get("NODEPLAN_PLUGIN") or None
    if chosen not in (None, *get_args(Source)):
        fix = "Set it to download or build, or unset it to try both in that order."
        raise NodeplanError(BAD_SOURCE(f"It is {chosen!r}.", fix))
    return cast(Source | None, chosen)


def ensure(pulumi: Path, source: Source | None, progress: Progress) -> Source:
    """Puts the plugin where Pulumi looks, and says how this machine gets its plugins."""
    home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    program = home / "plugins" / _FOLDER / _PROGRAM
    # Pulumi ignores a plugin while the marker of an unfinished download lies beside it.
    unfinished = home / "plugins" / f"{_FOLDER}.partial"
    if program.is_file() and not program.is_symlink() and not unfinished.exists():
        return source or "download"

    source = _obtain(pulumi, source, progress)
    cached = _locate_entry(source) / _PROGRAM
    with cache.writing("PULUMI_HOME"):
        if program.resolve() != cached.resolve():
            program.parent.mkdir(parents=True, exist_ok=True)
            link = program.with_name(f".{uuid.uuid4().hex}")
            link.symlink_to(cached)
            link.replace(program)
        unfinished.unlink(missing_ok=True)
    return source


def _locate_entry(source: Source) -> Path:
    return cache.cache_directory() / "plugins" / f"kubernetes-{PLUGIN_VERSION}-{source}"


def _obtain(pulumi: Path, source: Source | None, progress: Progress) -> Source:
    if source is None and not cache.is_complete(_locate_entry("download")):
        if cache.is_complete(_locate_entry("build")):
            return "build"
        try:
            return _obtain(pulumi, "download", progress)
        except NodeplanError as failure:
            progress(f"The download failed: {failure.diagnostics[0].detail.splitlines()[-1]}")
            source = "build"
    source = source or "download"
    fill = _build if source == "build" else partial(_download, pulumi)
    cache.ensure(_locate_entry(source), lambda entry: fill(entry, progress), progress)
    return source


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
    from nodeplan_cli.toolchain import golang  # Few runs build anything.

    with golang.module("provider", entry, _TITLE, BUILD_FAILED, progress) as module:
        progress(
            f"Building Pulumi's Kubernetes plugin {PLUGIN_VERSION} with Go. This happens once, and "
            "takes about 5 minutes on 2 cores"
        )
        # _untyped.go goes into a copy of the SDK, as Go allows no overlay on its module cache.
        sdk = module.folder / "sdk"
        golang.copy(Path(json.loads(module.run("mod", "download", "-json", _SDK))["Dir"]), sdk)
        (module.folder / "_untyped.go").replace(sdk / "go/kubernetes/yaml/v2/kinds.go")
        module.run("mod", "edit", f"-replace={_SDK}=./sdk")
        module.build(".", entry / _PROGRAM)
