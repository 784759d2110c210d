"""Who holds a stack's lock, and whether they are still there."""

from __future__ import annotations

import json
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.values import Struct
from nodeplan_cli.toolchain import cache_directory

LOCKED = error("stack-locked", "The stack is locked")

_HOLDER = re.compile(r"created by (.*)@(\S+) \(pid (\d+)\) at (\S+)")


class LockOwner(Struct, frozen=True):
    user: str
    host: str
    pid: int
    since: str

    def __str__(self) -> str:
        return f"{self.user}@{self.host} (pid {self.pid}) since {self.since}"

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    @property
    def is_alive(self) -> bool:
        """Whether it still runs on this machine. A process born after the lock is another."""
        import psutil  # Few runs meet a lock.

        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            is_older = process.create_time() < datetime.fromisoformat(self.since).timestamp() + 3
            return self.is_local and is_older and process.status() != psutil.STATUS_ZOMBIE
        return False

    @property
    def is_our_dead_run(self) -> bool:
        """Whether we started it here and it has died. Containers share host names."""
        return self.is_local and not self.is_alive and _locate_note(self.pid).exists()

    def forget(self) -> None:
        _locate_note(self.pid).unlink(missing_ok=True)


def parse_holders(complaint: str) -> list[LockOwner]:
    found = dict.fromkeys(_HOLDER.findall(complaint))
    return [LockOwner(user, host, int(pid), since) for user, host, pid, since in found]


def read_holders(folder: Path) -> Iterator[LockOwner]:
    """Reads the locks of a backend on this machine."""
    for file in folder.glob("*.json"):
        with suppress(OSError, ValueError):  # Its run may just be writing or removing it.
            lock = json.loads(file.read_bytes())
            since = datetime.fromisoformat(lock["timestamp"]).isoformat(timespec="seconds")
            yield LockOwner(lock["username"], lock["hostname"], lock["pid"], since)


def report_lock(found: list[LockOwner]) -> Diagnostic:
    running = any(holder.is_alive for holder in found)
    return LOCKED(
        f"It is held by {' and '.join(map(str, found))}.",
        "That run is still going: wait for it, or stop it."
        if running
        else "Wait for that run. If it is dead, run `nodeplan unlock`.",
    )


@contextmanager
def remembering(process: subprocess.Popen[str]) -> Iterator[None]:
    """Keeps a note of an engine until it has ended by itself, and so released its lock."""
    note = _locate_note(process.pid)
    with suppress(OSError):  # Without the note, a dead run's lock only needs `unlock`.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
    yield
    if process.returncode in (0, 1, 255):  # Not a signal, and not a crash.
        with suppress(OSError):
            note.unlink()


def _locate_note(pid: int) -> Path:
    return cache_directory() / "runs" / f"{socket.gethostname()}-{pid}"
