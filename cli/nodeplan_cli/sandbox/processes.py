"""Detached processes, which a later command can find again and stop."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

_GRACE_SECONDS = 10

# Our own children, kept so that they are reaped rather than left as zombies.
_children: dict[int, subprocess.Popen[bytes]] = {}


class Record(msgspec.Struct, frozen=True):
    """A process that was started.

    The arguments name the sandbox's directory, so they tell it from a stranger with the same
    id. A start time would not: it shifts when the clock is set.
    """

    pid: int
    arguments: list[str]

    def find(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.cmdline()[1:] == self.arguments:
                return process
        return None

    def stop(self, *, gently: bool = False) -> None:
        if process := self.find():
            with suppress(psutil.NoSuchProcess):
                if gently:
                    process.terminate()
                if not (gently and _await_end(process)):
                    process.kill()
                    _await_end(process)
        if (child := _children.get(self.pid)) and child.poll() is not None:
            del _children[self.pid]


def _await_end(process: psutil.Process) -> bool:
    """Waits a while for the process to end, and says whether it did."""
    # Not `process.wait`: in a container with no init, nothing ever reaps an orphan.
    deadline = time.monotonic() + _GRACE_SECONDS
    while process.is_running() and time.monotonic() < deadline:
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            return True
        time.sleep(0.01)
    return not process.is_running()


class Daemon(msgspec.Struct, frozen=True):
    """One of the sandbox's processes, running or not."""

    directory: Path
    name: str

    @property
    def log(self) -> Path:
        return self.directory / "logs" / f"{self.name}.log"

    @property
    def _record_file(self) -> Path:
        return self.directory / "run" / f"{self.name}.json"

    @property
    def record(self) -> Record | None:
        try:
            return msgspec.json.decode(self._record_file.read_bytes(), type=Record)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return None

    @property
    def pid(self) -> int | None:
        """The process's id, if it is running."""
        record = self.record
        return record.pid if record and record.find() else None

    def start(self, command: Sequence[str], env: dict[str, str]) -> None:
        self.stop()
        for file in (self.log, self._record_file):
            file.parent.mkdir(exist_ok=True)
        # etcd takes settings from the environment, and refuses those that flags repeat.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ETCD_")}
        with self.log.open("wb") as log:
            child = subprocess.Popen(
                command,
                cwd=self.directory,
                env=inherited | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,  # Whoever can open etcd's socket owns the cluster.
            )
        record = Record(child.pid, list(command[1:]))
        try:
            self._record_file.write_bytes(msgspec.json.encode(record))
        except BaseException:
            child.kill()
            raise
        _children[child.pid] = child
        # The system shows a new program's arguments a moment after it starts.
        while child.poll() is None and not record.find():
            time.sleep(0.002)

    def stop(self, *, gently: bool = False) -> None:
        if record := self.record:
            record.stop(gently=gently)
            self._record_file.unlink(missing_ok=True)

    def read_last_lines(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return "\n".join(line[:300] for line in lines[-5:])
