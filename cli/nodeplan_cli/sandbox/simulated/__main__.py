"""The process that runs every simulated controller and webhook."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import httpx2

from nodeplan_cli.sandbox import commands, resources, settings
from nodeplan_cli.sandbox.client import ApiError, Client, Resource
from nodeplan_cli.sandbox.processes import Daemon, Record
from nodeplan_cli.sandbox.simulated import (
    aso,
    autoscaler,
    capi,
    capi_legacy,
    capz,
    config_connector,
    gardener,
    sidero,
    webhooks,
)
from nodeplan_cli.sandbox.simulated.cloud import Cloud
from nodeplan_cli.sandbox.simulated.store import Key, Store
from nodeplan_cli.sandbox.simulated.work import Memory, Work

CONTROLLERS: dict[Resource, tuple[str, Callable[[Work], None]]] = {
    resource: (module.MANAGER, reconcile)
    for module in (aso, autoscaler, capi, capi_legacy, capz, config_connector, gardener, sidero)
    for resource, reconcile in module.CONTROLLERS.items()
}
WATCHED = {*resources.SERVED, *CONTROLLERS}

_WORKERS = 4


class Runner:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._store = Store(CONTROLLERS)
        self._cloud = Cloud(directory, on_change=self._store.wake)
        self._client = Client(directory, settings.SIMULATOR)
        self._memories: dict[Key, Memory] = {}

    def has_listed(self) -> bool:
        return self._store.has_listed(WATCHED)

    def start(self) -> None:
        _in_background(lambda: webhooks.serve(self._directory, self._client, self.has_listed))
        watches = Client(self._directory, settings.SIMULATOR)
        for resource in WATCHED:
            _in_background(self._store.watch, watches, resource)
        for _ in range(_WORKERS):
            _in_background(self._work)

    def _work(self) -> NoReturn:
        while not self.has_listed():
            time.sleep(0.05)
        queue = self._store.queue
        while True:
            key = queue.take()
            try:
                self._reconcile(key)
            except ApiError as refusal:
                # A conflict or a missing object means only that the watch is behind.
                behind = refusal.code in (404, 409)
                if not behind:
                    logging.warning("%s %s/%s: %s", key.resource.kind, *key[1:], refusal)
                queue.add(key, 0.1 if behind else 1)
            except httpx2.HTTPError:
                queue.add(key, 0.5)
            except Exception:
                # A real controller logs an object that it cannot decode, and carries on too.
                logging.exception("%s %s/%s", key.resource.kind, *key[1:])
                queue.add(key, 30)
            finally:
                queue.release(key)

    def _reconcile(self, key: Key) -> None:
        found = self._store.read(key)
        if not found:
            self._memories.pop(key, None)
            if key == sidero.ANY:
                sidero.restore_any(self._client)
            return
        uid = found[0]["metadata"]["uid"]
        if key not in self._memories or self._memories[key].uid != uid:
            self._memories[key] = Memory(uid)
        memory = self._memories[key]
        manager, reconcile = CONTROLLERS[key.resource]
        work = Work(key, found[0], manager, memory, self._store, self._client, self._cloud)
        stalled = work.knobs.selects("stall", key.name, f"{key.resource.kind}/{key.name}")
        if not stalled or key.resource == resources.NAMESPACE:
            reconcile(work)
        memory.timers = work.timers


def _in_background(target: Callable[..., object], *arguments: object) -> None:
    def run() -> None:
        try:
            target(*arguments)
        except Exception:
            # Half a simulator would pass for a whole one; a dead one is restarted by `up`.
            logging.exception("The simulated controllers cannot go on")
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


def _stop_all_when_removed(directory: Path) -> None:
    """Once the directory is gone, `down` could no longer find the processes."""
    names = (commands.CONTROLLER_MANAGER, commands.API_SERVER, commands.ETCD)
    known: dict[str, Record] = {}
    while settings.settings_file(directory).exists():
        known |= {name: record for name in names if (record := Daemon(directory, name).record)}
        time.sleep(1)
    for record in known.values():
        record.stop()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    directory = Path(sys.argv[1])
    Runner(directory).start()
    _stop_all_when_removed(directory)


if __name__ == "__main__":
    main()
