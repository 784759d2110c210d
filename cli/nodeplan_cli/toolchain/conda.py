"""Programs from conda-forge, without conda."""

from __future__ import annotations

import hashlib
import re
import sys
from pathlib import Path

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan_cli.toolchain import cache
from nodeplan_cli.toolchain.cache import Progress

INSTALL_FAILED = error("toolchain-install-failed", "A program could not be installed")
NEEDS_LINUX = error("sandbox-needs-linux", "The sandbox runs only on Linux")

CHANNEL = "conda-forge"
SERVERS = ("kubernetes-server ==1.34.3", "kubernetes-client ==1.34.3", "etcd ==3.4.16")


def servers(progress: Progress) -> Path:
    """Installs etcd, kube-apiserver, kube-controller-manager and kubectl. Gives their folder."""
    if sys.platform != "linux":
        detail = f"Its servers are Linux programs, and this is {sys.platform}."
        fix = "Run it in a Linux container or VM, or set kubernetes:context to a real cluster."
        raise NodeplanError(NEEDS_LINUX(detail, fix))
    return tool(*SERVERS, progress=progress) / "bin"


def installed_servers() -> Path | None:
    """Gives what `servers` would, if it has nothing to install."""
    prefix = _locate_prefix(SERVERS, dependencies=True)
    return prefix / "bin" if cache.is_complete(prefix) else None


def is_installed(specs: tuple[str, ...], *, dependencies: bool) -> bool:
    return cache.is_complete(_locate_prefix(specs, dependencies))


def tool(*specs: str, progress: Progress, dependencies: bool = True) -> Path:
    """Installs the packages `specs`, such as `actionlint ==1.7.7`, and gives their prefix."""

    def fill(prefix: Path) -> None:
        progress(f"Installing {', '.join(specs).replace(' ==', ' ')} from {CHANNEL}")
        _install(specs, prefix, dependencies, progress)

    return cache.ensure(_locate_prefix(specs, dependencies), fill, progress)


def _parse_name(spec: str) -> str:
    return re.split(r"[^\w.-]", spec, maxsplit=1)[0]


def _locate_prefix(specs: tuple[str, ...], dependencies: bool) -> Path:
    digest = hashlib.sha256(repr((specs, dependencies)).encode()).hexdigest()[:8]
    return cache.cache_directory() / "tools" / f"{_parse_name(specs[0])}-{digest}"


def _install(specs: tuple[str, ...], prefix: Path, dependencies: bool, progress: Progress) -> None:
    import asyncio

    import rattler

    downloads = cache.cache_directory() / "downloads"
    named = {_parse_name(spec) for spec in specs}

    async def solve_and_link() -> None:
        solved = await rattler.solve(
            [CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        records = [each for each in solved if dependencies or each.name.normalized in named]
        megabytes = sum(record.size or 0 for record in records) / 1e6
        progress(f"Downloading and unpacking {megabytes:.0f} MB")
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=False
        )

    try:
        asyncio.run(solve_and_link())
    except Exception as failure:  # rattler's errors have no base class of their own.
        raise NodeplanError(
            INSTALL_FAILED(
                f"{CHANNEL} did not provide {', '.join(specs)}: {str(failure).strip()}",
                "Check that conda.anaconda.org is reachable (HTTPS_PROXY is honoured) and that "
                f"{cache.cache_directory()} has room, then run the command again.",
            )
        ) from failure
