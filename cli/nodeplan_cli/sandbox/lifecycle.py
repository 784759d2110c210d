"""Starting, stopping and inspecting a sandbox."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct
from nodeplan_cli.sandbox.commands import ETCD, ETCD_SOCKETS, PROCESSES
from nodeplan_cli.sandbox.processes import Daemon
from nodeplan_cli.sandbox.settings import Settings, locate_settings
from nodeplan_cli.toolchain.cache import Progress, locked

if TYPE_CHECKING:
    from nodeplan_cli.sandbox.client import Object

NOT_WRITABLE = error("sandbox-not-writable", "The sandbox's directory cannot be used")
DAMAGED = error("sandbox-damaged", "The sandbox's settings cannot be read")

# A wipe removes these alone, so that a directory which holds other files loses none of them.
_CONTENTS = ("etcd", "cloud", "sandbox.json", "kubeconfig", "pki", "run", "logs", *ETCD_SOCKETS)


class Status(Struct, frozen=True):
    processes: dict[str, int | None]
    """The id of each process that belongs to the sandbox, or None where it is not running."""
    server: str | None
    """The API server's address, unless the sandbox was never started."""
    logs: Path

    @property
    def running(self) -> bool:
        return all(self.processes.values())

    @property
    def stopped(self) -> bool:
        return not any(self.processes.values())


class Sandbox:
    """A control plane whose whole state is in `directory`. Its processes outlive this object."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.kubeconfig = self.directory / "kubeconfig"
        self._daemons = {name: Daemon(self.directory, name) for name in PROCESSES}

    @property
    def exists(self) -> bool:
        """Whether it has been started and not wiped since. It need not be running."""
        return locate_settings(self.directory).exists()

    def up(
        self, progress: Progress, *, controllers: bool = True, crds: Sequence[Object] | None = None
    ) -> None:
        """Start whatever is not running, and return once the cluster is ready for use.

        `crds` are installed instead of the sandbox's own, or beside them if the simulated
        controllers run. Without those there is no admission, conversion or sample data either.
        """
        from nodeplan_cli import toolchain
        from nodeplan_cli.sandbox.startup import Startup

        programs = toolchain.servers(progress)
        with self._lock(progress):
            startup = Startup(self.directory, self._daemons, programs, self._load_settings())
            startup.bring_up(progress, controllers, crds)

    def down(self, wipe: bool = False) -> None:
        """Stop every process. `wipe` also removes the data and credentials."""
        if not self.directory.is_dir():
            return
        with self._lock():
            for name in reversed(PROCESSES):
                # Only etcd has anything to finish; the API server would wait out its watches.
                self._daemons[name].stop(gently=name == ETCD)
            for path in (self.directory / name for name in _CONTENTS if wipe):
                if path.is_dir():
                    shutil.rmtree(path)
                path.unlink(missing_ok=True)

    def status(self) -> Status:
        settings = self._load_settings()
        names = PROCESSES if settings is None or settings.controllers else PROCESSES[:-1]
        return Status(
            processes={name: self._daemons[name].pid for name in names},
            server=settings.url("api") if settings else None,
            logs=self.directory / "logs",
        )

    def stop(self, process: str) -> None:
        """Kill one process, named as in `Status.processes`. `up` starts it again."""
        with self._lock():
            self._daemons[process].stop()

    @contextmanager
    def _lock(self, progress: Progress = lambda _: None) -> Iterator[None]:
        """Keeps other commands out of the directory, and explains a failure to write to it."""
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(self.directory / "sandbox.lock", progress):
                yield
        except OSError as failure:
            fix = f"Check that {self.directory} is a writable directory with room to spare."
            raise NodeplanError(NOT_WRITABLE(f"{failure}.", fix)) from failure

    def _load_settings(self) -> Settings | None:
        try:
            return Settings.load(self.directory) if self.exists else None
        except (OSError, ValueError) as failure:
            detail = f"{locate_settings(self.directory)}: {failure}."
            fix = "Run `nodeplan sandbox down --wipe`, then `nodeplan sandbox up`."
            raise NodeplanError(DAMAGED(detail, fix)) from failure
