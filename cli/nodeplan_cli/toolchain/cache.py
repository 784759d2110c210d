"""The user's cache, in which an entry is either complete or absent."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from nodeplan.model.diagnostics import NodeplanError, error

Progress = Callable[[str], None]

NOT_WRITABLE = error("toolchain-not-writable", "The toolchain cannot be written to disk")

_COMPLETE = ".complete"


def cache_directory() -> Path:
    if chosen := os.environ.get("NODEPLAN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("nodeplan")


def is_complete(entry: Path) -> bool:
    return (entry / _COMPLETE).exists()


def ensure(entry: Path, fill: Callable[[Path], None], progress: Progress) -> Path:
    """Fills the directory `entry` unless it is complete. Whatever a dead run left there goes."""
    if is_complete(entry):
        return entry
    with writing("NODEPLAN_CACHE_DIR"), locked(entry.with_name(f"{entry.name}.lock"), progress):
        if not is_complete(entry):
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir(exist_ok=True)
            fill(entry)
            (entry / _COMPLETE).touch()
    return entry


@contextmanager
def locked(path: Path, progress: Progress) -> Iterator[None]:
    """Holds a lock that the system releases when its holder dies."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        progress(f"Waiting for another nodeplan, which holds {path}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(variable: str) -> Iterator[None]:
    """Explains a failure to write under the directory that the environment `variable` moves."""
    try:
        yield
    except OSError as failure:
        raise NodeplanError(
            NOT_WRITABLE(f"{failure}.", f"Make room, or set {variable} to a writable directory.")
        ) from failure
