"""How the CLI and the program that the engine runs talk: files in a folder of the CLI's own."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import Struct, field
from nodeplan.plan.containers import OtherDeletion
from nodeplan.plan.fingerprint import Fingerprint
from nodeplan.plan.inputs import Options

VARIABLE = "NODEPLAN_HANDOFF"


class Request(Struct, frozen=True):
    """What the command line asks of the program's run."""

    options: Options
    reviewed: Fingerprint | None
    """What the preflight must find again, or else refuse."""
    has_state: bool = True
    """False before the stack's first update."""
    is_first: bool = True
    """False for a later pass or a retry."""
    also_deleted: tuple[OtherDeletion, ...] = ()
    """What the engine's preview showed it to delete, which a program can only work out later."""
    caller: int = field(default_factory=os.getpid)


class Waiting(Struct, frozen=True):
    """How an awaited unit stands."""

    address: str
    ready: bool
    message: str
    doing: str = "waiting"
    """`queued` while it is what came before the unit that is awaited."""


class Replanned(Struct, frozen=True):
    """A pool's plan at the moment of its write. An autoscaler may have moved it since."""

    pool: PoolPlan


class Note(Struct, frozen=True):
    """Something for the user to know."""

    text: str


class Failed(Struct, frozen=True):
    diagnostics: tuple[Diagnostic, ...]


class Unfinished(Struct, frozen=True):
    """What a pass has left undone. With any addresses, another pass is needed."""

    addresses: tuple[str, ...]
    left: tuple[Diagnostic, ...] = ()
    """Why each pool that the run left as it is, against the plan, was left."""


class Unaffected(Struct, frozen=True):
    """Under --exclude, if other resources depend on what is excluded: the URNs of all the rest."""

    urns: tuple[str, ...]


class Handoff:
    """The folder that the CLI and the program share. Keep it private: its pickles hold secrets."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offset = 0

    @classmethod
    def current(cls) -> Handoff | None:
        return cls(Path(os.environ[VARIABLE])) if os.environ.get(VARIABLE) else None

    def ask(self, request: Request) -> None:
        (self.folder / "request").write_bytes(pickle.dumps(request))
        (self.folder / "messages").touch()

    @cached_property
    def request(self) -> Request:
        request: Request = pickle.loads((self.folder / "request").read_bytes())
        return request

    def tell(self, message: object) -> None:
        data = pickle.dumps(message)
        with (self.folder / "messages").open("ab") as file:
            file.write(len(data).to_bytes(8) + data)

    def read_news(self) -> Iterator[Any]:
        """Reads the messages that have been written in full since the last call."""
        with (self.folder / "messages").open("rb") as file:
            file.seek(self._offset)
            while len(head := file.read(8)) == 8:
                if len(data := file.read(size := int.from_bytes(head))) < size:
                    return
                self._offset = file.tell()
                yield pickle.loads(data)

    def stop(self) -> None:
        (self.folder / "stop").touch()

    @property
    def stopped(self) -> bool:
        if (self.folder / "stop").exists() or not self.folder.exists():
            return True
        return not psutil.pid_exists(self.request.caller)
