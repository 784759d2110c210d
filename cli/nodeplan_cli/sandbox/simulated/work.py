"""One pass of one controller over one object."""

from __future__ import annotations

import logging
import time
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    is_deleting,
    make_condition,
    make_patch,
    merge,
    read_finalizers,
)
from nodeplan_cli.sandbox.simulated.store import Key

if TYPE_CHECKING:
    from nodeplan_cli.sandbox.simulated.runner import Runner


class Stuck(Exception):
    """Ends a pass, for a reason that the real controller also shows only in its log."""


class Memory(Struct):
    """What a controller remembers of an object between passes. A restart forgets it."""

    uid: str
    notes: dict[Hashable, Any] = field(default_factory=dict)
    timers: dict[Hashable, float] = field(default_factory=dict)
    complaint: str = ""


class Work:
    """One pass over `obj`, which follows its own writes. A write fails if its object has moved."""

    def __init__(self, runner: Runner, key: Key, obj: Object, manager: str, memory: Memory) -> None:
        self.obj = obj
        self.name = key.name
        self.namespace = key.namespace
        self.notes = memory.notes
        self.knobs = runner.store.read_knobs(key, follow=True)
        self.cloud = runner.cloud
        self.client = runner.client
        """For kinds that are not watched."""
        self.timers: dict[Hashable, float] = {}
        """The timers that this pass asked about. The others are dropped after it."""
        self._key = key
        self._manager = manager
        self._memory = memory
        self._store = runner.store

    @property
    def spec(self) -> Object:
        return self.obj.get("spec") or {}

    @property
    def generation(self) -> int:
        return int(self.obj["metadata"]["generation"])

    @property
    def deleting(self) -> bool:
        return is_deleting(self.obj)

    # Reading. A change to what was read brings another pass.

    def get(
        self, resource: Resource, name: str | None, namespace: str | None = None
    ) -> Object | None:
        where = self.namespace if namespace is None else namespace
        key = Key(resource, where if resource.namespaced else "", name or "")
        return next(iter(self._store.read(key, self._key)), None)

    def list_all(self, resource: Resource, namespace: str | None = None) -> list[Object]:
        return self._store.read(resource if namespace is None else (resource, namespace), self._key)

    def list_owned(self, resource: Resource, owner: Object | None = None) -> list[Object]:
        return self._store.read((resource, (owner or self.obj)["metadata"]["uid"]), self._key)

    def follow(self, cloud_id: str) -> None:
        self._store.read(cloud_id, self._key)

    # Time

    def retry(self, after: float) -> None:
        self._store.queue.add(self._key, after)

    def has_waited(self, token: Hashable, seconds: float) -> bool:
        """Whether passes have been asking about `token` for this long without a break."""
        started = self._memory.timers.setdefault(token, time.monotonic())
        self.timers[token] = started
        left = started + seconds - time.monotonic()
        if left > 0:
            self.retry(left)
        return left <= 0

    def has_finished(self, operation: Hashable, *names: str) -> bool:
        """Whether a cloud operation has had the time that it takes."""
        return self.has_waited(operation, self.knobs.find_delay(self.name, *names))

    # Writing

    def complain(self, message: str) -> None:
        """Log a problem that the real controller also shows nowhere else."""
        if message != self._memory.complaint:
            self._memory.complaint = message
            logging.warning("%s %s/%s: %s", self.obj["kind"], self.namespace, self.name, message)

    def edit(self, patch: Object, target: Object | None = None, *, manager: str = "") -> Object:
        """Send a merge patch, unless it would change nothing."""
        target = target or self.obj
        changes = make_patch(target, merge(target, patch))
        return self._patch(target, changes, None, manager) if changes else target

    def report(self, status: Object, target: Object | None = None) -> None:
        """Replace the status. A key whose value is None is left out."""
        target = target or self.obj
        if changes := make_patch(target.get("status") or {}, merge({}, status)):
            self._patch(target, {"status": changes}, "status", "")

    def observe(self, name: str, holds: bool, **fields: Any) -> Object:
        """Makes a condition that says which generation it is about."""
        return make_condition(self.obj, name, holds, observedGeneration=self.generation, **fields)

    def amend(self, changes: Object, target: Object | None = None) -> None:
        """Replace these keys of the status, and keep the others."""
        self.report(dig(target or self.obj, "status", {}) | changes, target)

    def hold(self, *names: str, also: Object | None = None) -> None:
        """Add finalizers, and make the edit `also` in the same write."""
        held = list(dict.fromkeys([*read_finalizers(self.obj), *names]))
        patch = also or {}
        self.edit(patch | {"metadata": patch.get("metadata", {}) | {"finalizers": held}})

    def release(self, name: str) -> None:
        if name in (held := read_finalizers(self.obj)):
            self.edit({"metadata": {"finalizers": [each for each in held if each != name] or None}})

    def apply(self, resource: Resource, obj: Object, manager: str) -> Object:
        return self._remember(resource, self.client.ensure(obj, manager))

    def create(self, obj: Object) -> Object:
        # An apply, because the API server delays a POST by 2 s while its CRD is new.
        return self.apply(self._store.find_resource(obj), obj, self._manager)

    def delete(self, target: Object) -> None:
        if not is_deleting(target):
            resource = self._store.find_resource(target)
            options = {"preconditions": {"uid": target["metadata"]["uid"]}}
            answer = self.client.request("DELETE", resource.path_of(target), options)
            if answer["kind"] == resource.kind:
                self._remember(resource, answer)

    def _patch(
        self, target: Object, changes: Object, subresource: str | None, manager: str
    ) -> Object:
        resource = self._store.find_resource(target)
        guard = {"resourceVersion": target["metadata"]["resourceVersion"]}
        patch = changes | {"metadata": changes.get("metadata", {}) | guard}
        path = resource.path_of(target, subresource)
        return self._remember(resource, self.client.merge(path, patch, manager or self._manager))

    def _remember(self, resource: Resource, written: Object) -> Object:
        written["apiVersion"] = resource.api_version
        if written["metadata"]["uid"] == self.obj["metadata"]["uid"]:
            self.obj = written
        return self._store.remember(resource, written)
