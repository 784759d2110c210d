"""The simulated clouds: their resources, their machines, and a ledger of what became of each.

It is one SQLite file, so it outlives the controllers and another process can read it.
"""

from __future__ import annotations

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.objects import make_name

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS resources (id PRIMARY KEY, kind, namespace, pool, cloud_name, settings);
CREATE TABLE IF NOT EXISTS machines (resource, name, size, image, ready, UNIQUE (resource, name));
CREATE TABLE IF NOT EXISTS ledger (
    sequence INTEGER PRIMARY KEY, event, kind, namespace, pool, cloud_name,
    machine, size, image, drained, ready_change
);
"""


class CloudResource(NamedTuple):
    """Something that exists in a cloud. `pool` names the object that last managed it."""

    id: str
    kind: str
    namespace: str
    pool: str
    cloud_name: str
    settings: Object

    @classmethod
    def of_pool(cls, identity: str, kind: str, namespace: str, name: str) -> CloudResource:
        """A pool that the cloud knows only by its machines."""
        return cls(identity, kind, namespace, name, name, {})


class Machine(NamedTuple):
    name: str
    size: str
    image: str
    """What it was made from: a Kubernetes version and OS, a node template or a machine class."""
    ready: bool


class Entry(NamedTuple):
    """A machine was `created` or `lost`, became `ready` or `unready`, or changed its pool."""

    sequence: int
    event: str
    kind: str
    namespace: str
    pool: str
    cloud_name: str
    machine: str
    size: str
    image: str
    drained: bool
    ready_change: int


class Cloud:
    def __init__(self, directory: Path, on_change: Callable[[str], None] = lambda _: None) -> None:
        """`directory` is the sandbox's. `on_change` is told the id of each changed resource."""
        (directory / "cloud").mkdir(exist_ok=True)
        self._db = sqlite3.connect(directory / "cloud" / "cloud.db", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._lock = threading.RLock()
        self._on_change = on_change

    # What a test asks

    def mark(self) -> int:
        """The present moment, to pass as `since` later."""
        return int(self._query("SELECT coalesce(max(sequence), 0) FROM ledger")[0][0])

    def history(self, namespace: str, *, since: int = 0) -> list[Entry]:
        query = "SELECT * FROM ledger WHERE namespace = ? AND sequence > ? ORDER BY sequence"
        rows = self._query(query, namespace, since)
        return [Entry._make((*row[:9], bool(row[9]), row[10])) for row in rows]

    def ledger(self, namespace: str, *, since: int = 0, event: str | None = None) -> list[Entry]:
        """The part of the history in which machines were `created` or `lost`."""
        wanted = (event,) if event else ("created", "lost")
        return [each for each in self.history(namespace, since=since) if each.event in wanted]

    def ready(self, namespace: str) -> Counter[str]:
        """How many ready machines each pool has now."""
        query = """SELECT pool, count(*) FROM machines JOIN resources ON resource = id
                   WHERE namespace = ? AND ready GROUP BY pool"""
        return Counter(dict(self._query(query, namespace)))

    def ready_history(self, namespace: str, *, since: int = 0) -> list[Counter[str]]:
        """What `ready` gave at `since`, and after every change from then on."""
        query = """SELECT sequence, pool, ready_change FROM ledger
                   WHERE namespace = ? AND ready_change ORDER BY sequence"""
        history: list[Counter[str]] = [Counter()]
        for sequence, pool, change in self._query(query, namespace):
            if sequence > since:
                history.append(history[-1])
            history[-1] = history[-1] + Counter({pool: change})
        return history

    def resources(self, namespace: str) -> list[CloudResource]:
        return self._select_resources("namespace = ?", namespace)

    # What a controller does

    def exclusively(self) -> AbstractContextManager[object]:
        """Keeps other controllers out between a look at the cloud and a change to it."""
        return self._lock

    def find_resource(self, identity: str) -> CloudResource | None:
        return next(iter(self._select_resources("id = ?", identity)), None)

    def find_resources(self, setting: str, value: str) -> list[CloudResource]:
        return self._select_resources("json_extract(settings, ?) = ?", f"$.{setting}", value)

    def list_machines(self, identity: str) -> list[Machine]:
        query = "SELECT name, size, image, ready FROM machines WHERE resource = ? ORDER BY rowid"
        return [Machine._make((*row[:3], bool(row[3]))) for row in self._query(query, identity)]

    def find_machine(self, identity: str, name: str) -> Machine | None:
        return next((each for each in self.list_machines(identity) if each.name == name), None)

    def save(self, resource: CloudResource) -> None:
        with self._lock, self._db:
            before = self.find_resource(resource.id)
            if before == resource:
                return
            # Machines that pass to another object leave one pool's count for the other's.
            owner = resource.namespace, resource.pool
            stays = not before or (before.namespace, before.pool) == owner
            moved = (
                [] if stays else [each for each in self.list_machines(resource.id) if each.ready]
            )
            for machine in moved:
                self._note("released", resource.id, machine, -1)
            row = (*resource[:-1], json.dumps(resource.settings))
            self._db.execute("REPLACE INTO resources VALUES (?, ?, ?, ?, ?, ?)", row)
            for machine in moved:
                self._note("acquired", resource.id, machine, +1)
        self._on_change(resource.id)

    def destroy(self, identity: str) -> None:
        """Delete a resource with its machines, none of which is drained."""
        for machine in self.list_machines(identity):
            self.lose(identity, machine, drained=False)
        with self._lock, self._db:
            self._db.execute("DELETE FROM resources WHERE id = ?", (identity,))
        self._on_change(identity)

    def launch(
        self, identity: str, size: str, image: str, *, ready: bool, name: str | None = None
    ) -> Machine:
        name = name or make_name(identity.rpartition("/")[2], 8)
        machine = Machine(name, size, image, ready)
        with self._lock, self._db:
            self._db.execute("INSERT INTO machines VALUES (?, ?, ?, ?, ?)", (identity, *machine))
            self._note("created", identity, machine, int(ready))
        self._on_change(identity)
        return machine

    def set_ready(self, identity: str, machine: Machine, ready: bool) -> None:
        if machine.ready == ready:
            return
        with self._lock, self._db:
            update = "UPDATE machines SET ready = ? WHERE resource = ? AND name = ?"
            if self._db.execute(update, (ready, identity, machine.name)).rowcount:
                self._note("ready" if ready else "unready", identity, machine, 1 if ready else -1)
        self._on_change(identity)

    def lose(self, identity: str, machine: Machine, *, drained: bool) -> None:
        with self._lock, self._db:
            delete = "DELETE FROM machines WHERE resource = ? AND name = ?"
            if self._db.execute(delete, (identity, machine.name)).rowcount:
                self._note("lost", identity, machine, -int(machine.ready), drained)
        self._on_change(identity)

    def _note(
        self, event: str, identity: str, machine: Machine, ready_change: int, drained: bool = False
    ) -> None:
        self._db.execute(
            """INSERT INTO ledger SELECT NULL, ?, kind, namespace, pool, cloud_name, ?, ?, ?, ?, ?
               FROM resources WHERE id = ?""",
            (event, machine.name, machine.size, machine.image, drained, ready_change, identity),
        )

    def _select_resources(self, where: str, *values: str) -> list[CloudResource]:
        rows = self._query(f"SELECT * FROM resources WHERE {where} ORDER BY id", *values)
        return [CloudResource._make((*row[:-1], json.loads(row[-1]))) for row in rows]

    def _query(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()
