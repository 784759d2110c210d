"""Kinds that own one field of an object which something else made.

Such a kind's object is a view: no cluster stores it, and it is derived from the objects that were
read. Pulumi's plugin never sees the real object, so no run of the engine can create it, delete it
or drop the field. The write is one JSON patch, and the state holds only a record of it.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import Change, Kind, Unit
from nodeplan.kinds.registry import find_kind
from nodeplan.model import marks
from nodeplan.model.manifest import Key, Manifest, Steps, assoc, compact
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct


class Followers(Struct, frozen=True):
    """Changes that a controller makes to other pools by itself, in this order."""

    changes: Sequence[Change]
    at_once: int = 1


class ViewKind(Pool):
    """A kind whose object stands for one field of a stored object."""

    is_view = True
    field: ClassVar[Steps]
    """The one field of the view."""
    patched: ClassVar[Sequence[tuple[str, str]]]
    """The group and plural of what may hold the field, for the roles."""

    @abstractmethod
    def views(self, objects: Objects) -> Iterable[Manifest]:
        """Derives a view from each object that has the field. Make them with `make_view`."""

    def make_view(self, name: str, stored: Manifest, path: Steps) -> Manifest:
        """A view, with the stored object's identity and marks, and the managers of its field."""
        api, owned = self.apis[0], tuple(f"f:{step}" for step in self.field)
        managers = find_managers(stored, path).others
        metadata = stored.body["metadata"] | {
            "name": name,
            "ownerReferences": None,
            "managedFields": [{"manager": m, "fieldsV1": assoc({}, owned, {})} for m in managers],
        }
        place = {"apiVersion": stored.api_version, "kind": stored.key.kind, "name": stored.key.name}
        head = {"apiVersion": api.api_version({}), "kind": api.kind, "metadata": compact(metadata)}
        view = Manifest(head | {"spec": {}, "status": {"storedIn": place, "path": list(path)}})
        return view.set(self.field, stored.get(path))

    def awaited_by(self, unit: Unit) -> Key | None:
        """The view that a unit of another kind must wait for, if the stack declares that."""
        return None

    def followers(self, change: Change, scope: Scope) -> Iterable[Followers]:
        """Groups that run side by side, once this unit has changed. Its readiness covers them."""
        return ()


def is_view(key: Key) -> bool:
    return as_view(find_kind(key)) is not None


def as_view(kind: Kind | None) -> ViewKind | None:
    return kind if isinstance(kind, ViewKind) else None


def add_views(objects: Objects, kinds: Iterable[Kind], records: Iterable[Manifest] = ()) -> Objects:
    """Adds the kinds' views. Only a stack's `records` know which of those hold a secret."""
    notes = ((m.key, m.annotation(marks.SECRET_FIELDS)) for m in records if is_view(m.key))
    secret = {key: paths for key, paths in notes if paths}
    views = [
        view.annotated({marks.SECRET_FIELDS: secret.get(view.key)})
        for kind in filter(None, map(as_view, kinds))
        for view in kind.views(objects)
    ]
    return objects.changed(views) if views else objects


def find_stored(live: Manifest) -> Manifest:
    """The identity of the object that a request for this one must name."""
    if not is_view(live.key):
        return live
    place = live.get("status.storedIn")
    return Manifest.new(place["apiVersion"], place["kind"], live.key.namespace, place["name"])


def build_patch(declared: Manifest, live: Manifest) -> list[dict[str, Any]]:
    """The JSON patch that sets a view's field on the stored object.

    It fails on another object, on another value, and with no parent field.
    """
    kind = as_view(find_kind(live.key))
    assert kind is not None
    if kind.comparable(declared).get(kind.field) == kind.comparable(live).get(kind.field):
        return []
    path = "".join(f"/{step}" for step in live.get("status.path"))
    return [
        {"op": "test", "path": "/metadata/uid", "value": live.get("metadata.uid")},
        {"op": "test", "path": path, "value": live.get(kind.field)},
        {"op": "add", "path": path, "value": declared.get(kind.field)},
    ]
