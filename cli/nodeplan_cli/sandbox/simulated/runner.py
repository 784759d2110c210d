"""Runs a set of controllers against a sandbox, in threads."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import httpx2

from nodeplan_cli.sandbox import resources, settings
from nodeplan_cli.sandbox.client import ApiError, Client, Resource
from nodeplan_cli.sandbox.simulated import sidero, webhooks
from nodeplan_cli.sandbox.simulated.cloud import Cloud
from nodeplan_cli.sandbox.simulated.store import Key, Store
from nodeplan_cli.sandbox.simulated.work import Memory, Stuck, Work

_WORKERS = 4


class Runner:
    """Runs the `CONTROLLERS` of each module, by kind, as the field manager `MANAGER`."""

    def __init__(
        self,
        directory: Path,
        modules: Collection[ModuleType],
        also_read: Collection[Resource],
        connect: Callable[[Path, str], Client] = Client,
    ) -> None:
        self._directory = directory
        self._controllers = {
            resource: (module.MANAGER, reconcile)
            for module in modules
            for resource, reconcile in module.CONTROLLERS.items()
        }
        self._connect = connect
        self.client = connect(directory, settings.SIMULATOR)
        self._memories: dict[Key, Memory] = {}
        self.store = Store(self._controllers, also_read)
        self.cloud = Cloud(directory, on_change=self.store.wake)

    def start(self) -> None:
        logging.basicConfig(format="%(asctime)s %(message)s")
        _start_thread(webhooks.serve, self._directory, self.client, self.store.has_listed)
        watches = self._connect(self._directory, settings.SIMULATOR)
        for resource in self.store.watched.values():
            _start_thread(self.store.watch, watches, resource)
        for _ in range(_WORKERS):
            _start_thread(self._work)

    def _work(self) -> NoReturn:
        while not self.store.has_listed():
            time.sleep(0.05)
        queue = self.store.queue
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
        found = self.store.read(key)
        if not found:
            self._memories.pop(key, None)
            if key == sidero.ANY:
                sidero.restore_any(self.client)
            return
        uid = found[0]["metadata"]["uid"]
        if key not in self._memories or self._memories[key].uid != uid:
            self._memories[key] = Memory(uid)
        memory = self._memories[key]
        manager, reconcile = self._controllers[key.resource]
        work = Work(self, key, found[0], manager, memory)
        stalled = work.knobs.selects("stall", key.name, f"{key.resource.kind}/{key.name}")
        try:
            if not stalled or key.resource == resources.NAMESPACE:
                reconcile(work)
        except Stuck as problem:
            work.complain(str(problem))
        memory.timers = work.timers


def _start_thread(target: Callable[..., object], *arguments: object) -> None:
    def run() -> None:
        try:
            target(*arguments)
        except Exception:
            # Half a simulator would pass for a whole one; a dead one is restarted by `up`.
            logging.exception("The simulated controllers cannot go on")
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()
