"""A watched copy of the cluster, and a queue of the objects that need another look.

Whoever reads a topic is queued again when it changes, so no controller lists its watches.
"""

from __future__ import annotations

import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple, NoReturn

import httpx2

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import ApiError, Client, Object, Resource
from nodeplan_cli.sandbox.simulated.knobs import Knobs
from nodeplan_cli.sandbox.simulated.objects import dig, read_annotations

_RECONNECT_SECONDS = 0.25


class Key(NamedTuple):
    resource: Resource
    namespace: str
    name: str


class Queue:
    """Keys by the time at which they are due. No two workers hold the same key."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._heap: list[tuple[float, Key]] = []
        self._due: dict[Key, float] = {}
        self._held: set[Key] = set()

    def add(self, key: Key, after: float) -> None:
        due = time.monotonic() + after
        with self._changed:
            if due < self._due.get(key, due + 1):
                self._due[key] = due
                heapq.heappush(self._heap, (due, key))
                self._changed.notify()

    def take(self) -> Key:
        with self._changed:
            while True:
                wait = self._heap[0][0] - time.monotonic() if self._heap else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                due, key = heapq.heappop(self._heap)
                if self._due.get(key) == due and key not in self._held:
                    del self._due[key]
                    self._held.add(key)
                    self._changed.notify()
                    return key

    def release(self, key: Key) -> None:
        with self._changed:
            self._held.discard(key)
            if key in self._due:
                heapq.heappush(self._heap, (self._due[key], key))
                self._changed.notify()


class Store:
    """A cache of the watched objects. Threads share them, so none is changed in place."""

    def __init__(self, controlled: Collection[Resource], also_read: Iterable[Resource]) -> None:
        self.queue = Queue()
        self.watched = {(each.api_version, each.kind): each for each in (*also_read, *controlled)}
        self._controlled = controlled
        self._lock = threading.RLock()
        self._topics: dict[Hashable, dict[Key, Object]] = {}
        self._readers: dict[Hashable, set[Key]] = defaultdict(set)
        self._watched_to: dict[Resource, int] = {}

    def has_listed(self) -> bool:
        return all(resource in self._watched_to for resource in self.watched.values())

    def find_resource(self, obj: Object) -> Resource:
        return self.watched[obj["apiVersion"], obj["kind"]]

    def read(self, topic: Hashable, reader: Key | None = None) -> list[Object]:
        """Lists the objects of a Key, a Resource, or one with a namespace or an owner's UID."""
        with self._lock:
            if reader:
                self._readers[topic].add(reader)
            return list(self._topics.get(topic, {}).values())

    def read_knobs(self, key: Key, *, follow: bool = False) -> Knobs:
        namespace = Key(resources.NAMESPACE, "", key.namespace or "default")
        found = self.read(namespace, key if follow else None)
        return Knobs(read_annotations(found[0]) if found else {})

    def wake(self, topic: Hashable) -> None:
        with self._lock:
            for reader in self._readers.pop(topic, ()):
                self._notice(reader)

    def remember(self, resource: Resource, written: Object) -> Object:
        """Take in the result of a write, which the watch may not have delivered yet."""
        with self._lock:
            if _read_version(written) > self._watched_to[resource]:
                self._put(resource, written)
        return written

    def watch(self, client: Client, resource: Resource) -> NoReturn:
        while True:
            try:
                listing = client.request("GET", resource.path())
                self._replace(resource, listing)
                for event, obj in client.watch(resource.path(), str(_read_version(listing))):
                    with self._lock:
                        if event != "BOOKMARK":
                            self._put(resource, obj, gone=event == "DELETED")
                        self._watched_to[resource] = _read_version(obj)
            except (ApiError, httpx2.HTTPError):
                pass  # The API server is starting, or has no such CRD yet.
            time.sleep(_RECONNECT_SECONDS)

    def _replace(self, resource: Resource, listing: Object) -> None:
        with self._lock:
            listed = {_make_key(resource, obj) for obj in listing["items"]}
            for obj in self.read(resource):
                if _make_key(resource, obj) not in listed and _read_version(obj) <= _read_version(
                    listing
                ):
                    self._put(resource, obj, gone=True)
            for obj in listing["items"]:
                self._put(resource, obj)
            self._watched_to[resource] = _read_version(listing)

    def _put(self, resource: Resource, obj: Object, *, gone: bool = False) -> None:
        key = _make_key(resource, obj)
        old = self._topics.get(key, {}).get(key)
        if old and _read_version(old) > _read_version(obj) - (not gone):
            return
        obj = obj | {"apiVersion": resource.api_version, "kind": resource.kind}
        before = _list_topics(key, old) if old else set()
        after = set() if gone else _list_topics(key, obj)
        for topic in before - after:
            del self._topics[topic][key]
            if not self._topics[topic]:
                del self._topics[topic]
        for topic in after:
            self._topics.setdefault(topic, {})[key] = obj
        for topic in before | after:
            self.wake(topic)
        if resource in self._controlled:
            self._notice(key)

    def _notice(self, key: Key) -> None:
        lag = 0 if key.resource == resources.NAMESPACE else self.read_knobs(key).lag
        self.queue.add(key, lag)


def _make_key(resource: Resource, obj: Object) -> Key:
    return Key(resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def _read_version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _list_topics(key: Key, obj: Object) -> set[Hashable]:
    owners = ((key.resource, owner["uid"]) for owner in dig(obj, "metadata.ownerReferences", []))
    return {key, key.resource, (key.resource, key.namespace), *owners}
