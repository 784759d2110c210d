"""Reading and comparing plain Kubernetes objects. None of these changes its arguments."""

from __future__ import annotations

import hashlib
import json
import re
import time
import uuid
from typing import Any

from nodeplan_cli.sandbox.client import Object


def dig(value: Any, path: str, default: Any = None) -> Any:
    """Reads the value at a dotted path, or `default` where any step is missing."""
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return default if value is None else value


def nest(path: str, value: Any) -> Object:
    """Makes the merge patch that sets a dotted path."""
    first, _, rest = path.partition(".")
    return {first: nest(rest, value) if rest else value}


def read_name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def make_name(prefix: str, digits: int = 5) -> str:
    """Makes a name with a random ending, as a controller gives to what it creates."""
    return f"{prefix}-{uuid.uuid4().hex[:digits]}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def read_annotations(obj: Object | None) -> dict[str, str]:
    return dict(dig(obj, "metadata.annotations", {}))


def read_labels(obj: Object | None) -> dict[str, str]:
    return dict(dig(obj, "metadata.labels", {}))


def read_finalizers(obj: Object) -> list[str]:
    return list(dig(obj, "metadata.finalizers", []))


def is_deleting(obj: Object | None) -> bool:
    return bool(dig(obj, "metadata.deletionTimestamp"))


def find_owner(obj: Object, kind: str) -> str | None:
    owners = dig(obj, "metadata.ownerReferences", [])
    return next((owner["name"] for owner in owners if owner["kind"] == kind), None)


def find_managers(obj: Object, parent: str, field: str) -> set[str]:
    """Finds the field managers that own `field` of the map at the dotted path `parent`."""
    path = ".".join(("fieldsV1", *(f"f:{step}" for step in parent.split("."))))
    entries = dig(obj, "metadata.managedFields", [])
    return {entry["manager"] for entry in entries if f"f:{field}" in dig(entry, path, {})}


def refer_to(owner: Object, *, controller: bool = True) -> Object:
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": read_name(owner),
        "uid": owner["metadata"]["uid"],
    }
    return reference | ({"controller": True, "blockOwnerDeletion": True} if controller else {})


def add_owner(obj: Object, reference: Object) -> list[Object]:
    """Lists the object's owners, with this one in the place of any other of its kind."""
    owners: list[Object] = dig(obj, "metadata.ownerReferences", [])
    if reference in owners:
        return owners
    return [*(owner for owner in owners if owner["kind"] != reference["kind"]), reference]


def merge(original: Any, patch: Any) -> Any:
    """Applies a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(original) if isinstance(original, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merge(result.get(key), value)
    return result


def make_patch(old: Object, new: Object) -> Object:
    """Makes the merge patch that turns `old` into `new`."""
    patch: Object = {key: None for key in old if key not in new}
    for key, value in new.items():
        if value != old.get(key):
            nested = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = make_patch(old[key], value) if nested else value
    return patch


def drop_zeros(fields: Object) -> Object:
    """Drops zero values, as Go does from a struct whose fields are `omitempty`."""
    return {key: value for key, value in fields.items() if value}


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def find_condition(obj: Object | None, name: str, path: str = "status.conditions") -> Object:
    return next((each for each in dig(obj, path, []) if each.get("type") == name), {})


def has_condition(obj: Object | None, name: str) -> bool:
    """Whether the condition is there, and true."""
    return find_condition(obj, name).get("status") == "True"


def make_condition(
    obj: Object, name: str, holds: bool, *, path: str = "status.conditions", **fields: Any
) -> Object:
    """Makes a condition for `obj`. Its time moves only when its status flips."""
    status = str(holds)
    before = find_condition(obj, name, path)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    fields = drop_zeros(fields)
    return {"type": name, "status": status, "lastTransitionTime": since or now(), **fields}
