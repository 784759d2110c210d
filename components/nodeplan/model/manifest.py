"""Kubernetes objects as immutable values, with paths into them."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any, Final, TypeVar, overload

from nodeplan.model.values import Struct

T = TypeVar("T")
U = TypeVar("U")
Steps = tuple[str | int, ...]
FieldPath = str | Steps
"""A field, as `spec.resources[0].metadata.labels["example.com/tier"]` or as its steps."""


class Unknown(enum.Enum):
    VALUE = "(known after apply)"

    def __str__(self) -> str:
        return self.value


UNKNOWN: Final = Unknown.VALUE
"""Stands, at any depth, for an Output that has no value yet or for a rejected argument."""
UNDECRYPTED: Final = "nodeplan-undecrypted-secret"
"""Stands for a secret config value where no engine is there to decrypt it."""


class Unreadable(Exception):
    """A field is unknown or has the wrong type, so what depends on it cannot be judged.

    The enclosing `note_unreadable` records each, so catching it cannot hide a skipped check.
    """

    def __init__(self, path: FieldPath) -> None:
        super().__init__(path)
        for noted in _UNREADABLE.get():
            noted.append(path if isinstance(path, str) else format_path(path))


_UNREADABLE: ContextVar[tuple[list[str], ...]] = ContextVar("unreadable", default=())


@contextmanager
def note_unreadable() -> Iterator[list[str]]:
    """Collects the fields that could not be read inside it. One that is not caught ends it."""
    noted: list[str] = []
    token = _UNREADABLE.set((*_UNREADABLE.get(), noted))
    try:
        with suppress(Unreadable):
            yield noted
    finally:
        _UNREADABLE.reset(token)


def or_else(unknown: U, read: Callable[..., T], *args: Any) -> T | U:
    """`read(*args)`, or `unknown` if that needs a field which cannot be read."""
    try:
        return read(*args)
    except Unreadable:
        return unknown


def or_unknown(read: Callable[..., T], *args: Any) -> T | None:
    """`read(*args)`, or None if that needs a field which cannot be read."""
    return or_else(None, read, *args)


def until_unreadable(read: Callable[..., Iterable[T]], *args: Any) -> list[T]:
    """What `read(*args)` yields before it needs a field which cannot be read."""
    found: list[T] = []
    or_unknown(lambda: found.extend(read(*args)))
    return found


_PLAIN_STEP = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_STEP = re.compile(r'\.?([^.\[\]"]+)|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\]')


@lru_cache(maxsize=4096)
def parse_path(path: FieldPath) -> Steps:
    """Splits a path into its steps. Raises ValueError for text that is not a path."""
    if isinstance(path, tuple):
        return path
    found = list(_STEP.finditer(path))
    if not found or "".join(step[0] for step in found) != path:
        raise ValueError(f"{path!r} is not a field path")
    return tuple(step[1] or json.loads(step[2] or step[3]) for step in found)


def format_path(steps: Steps) -> str:
    """Writes a path as a plan shows it."""
    return "".join(
        f".{step}"
        if isinstance(step, str) and _PLAIN_STEP.fullmatch(step)
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in steps
    ).removeprefix(".")


def within(steps: Steps, prefix: FieldPath) -> bool:
    """Whether `steps` is `prefix` or lies below it."""
    start = parse_path(prefix)
    return steps[: len(start)] == start


def peek(value: Any, path: FieldPath) -> Any:
    """The value at a path: None where absent, UNKNOWN at or below an unknown value."""
    # A plan calls this 200 times for each object, and the test for a Mapping is the slow one.
    for step in path if type(path) is tuple else parse_path(path):
        if type(value) is dict:
            value = value.get(step)
        elif value is None:
            return None
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        elif isinstance(value, Mapping):
            value = value.get(step)
        else:
            return UNKNOWN if value is UNKNOWN else None
    return value


@overload
def dig(value: Any, path: FieldPath) -> Any: ...
@overload
def dig(value: Any, path: FieldPath, expected: type[T]) -> T | None: ...
def dig(value: Any, path: FieldPath, expected: type = object) -> Any:
    """The value at a path, or None. Raises Unreadable if it is unknown or of another type."""
    found = peek(value, path)
    if found is None:
        return None
    if found is UNKNOWN or not isinstance(found, expected):
        raise Unreadable(path)
    if expected is int and isinstance(found, bool):
        raise Unreadable(path)
    return found


def leaves(value: Any, at: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """Every scalar and every empty map or list, with its path."""
    if isinstance(value, Mapping) and value:
        for name, item in value.items():
            yield from leaves(item, (*at, name))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*at, index))
    else:
        yield at, value


def is_known(value: Any) -> bool:
    """Whether no part of the value is UNKNOWN."""
    if isinstance(value, str):
        return True
    if isinstance(value, (list, Mapping)):
        return all(map(is_known, value if isinstance(value, list) else value.values()))
    return value is not UNKNOWN


def assoc(value: Any, path: FieldPath, new: Any) -> Any:
    """A copy with `new` at the path, or without the field if `new` is None."""
    steps = parse_path(path)
    if not steps:
        return new
    if value is UNKNOWN or (new is None and peek(value, steps) is None):
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(step, int):
        items = list(value) if isinstance(value, list) else []
        item = assoc(items[step] if step < len(items) else None, rest, new)
        return [*items[:step], *([] if item is None else [item]), *items[step + 1 :]]
    fields = dict(value) if isinstance(value, Mapping) else {}
    fields[step] = assoc(fields.get(step), rest, new) if rest else new
    return compact(fields)


def compact(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are set."""
    return {name: value for name, value in fields.items() if value is not None}


class Key(Struct, frozen=True):
    """An object's identity. The API version is not part of it."""

    group: str
    kind: str
    namespace: str | None
    name: str

    @property
    def label(self) -> str:
        """`namespace/name`, as consent and `--target` spell a pool."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind}/{self.label}"


class Manifest(Struct, frozen=True, dict=True):
    """One object, declared or live. Never edit `body`; `set` returns a changed copy."""

    body: dict[str, Any]

    @classmethod
    def new(
        cls, api_version: str, kind: str, namespace: str | None, name: str, **fields: Any
    ) -> Manifest:
        metadata = compact({"name": name, "namespace": namespace})
        head = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
        return cls(head | compact(fields))

    @cached_property
    def key(self) -> Key:
        metadata = self.body["metadata"]
        group = self.api_version.rpartition("/")[0]
        return Key(group, self.body["kind"], metadata.get("namespace"), metadata["name"])

    @property
    def api_version(self) -> str:
        return str(self.body["apiVersion"])

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def labels(self) -> dict[str, Any]:
        return self.get("metadata.labels", dict) or {}

    def annotation(self, name: str) -> str | None:
        """An annotation's text, or None. Raises Unreadable if it is unknown or is no text."""
        notes = self.body["metadata"].get("annotations")
        # The usual case comes first, as a plan asks this 75 times for each object.
        if type(notes) is dict and ((text := notes.get(name)) is None or type(text) is str):
            return text
        return dig(self.body, ("metadata", "annotations", name), str)

    def annotated(self, annotations: Mapping[str, Any]) -> Manifest:
        """A copy with these annotations added; None removes one.

        Annotations that are unknown as a whole, or are no map, stay so for the checks to report.
        """
        notes = peek(self.body, "metadata.annotations") or {}
        if not isinstance(notes, dict):
            return self
        return self.set("metadata.annotations", compact({**notes, **annotations}) or None)

    @overload
    def get(self, path: FieldPath) -> Any: ...
    @overload
    def get(self, path: FieldPath, expected: type[T]) -> T | None: ...
    def get(self, path: FieldPath, expected: type = object) -> Any:
        """The value at a path, or None. Raises Unreadable if it is unknown or of another type."""
        return dig(self.body, path, expected)

    def set(self, path: FieldPath, value: Any) -> Manifest:
        """A copy with this value at the path; None removes the field."""
        return Manifest(assoc(self.body, path, value))

    def drop_defaults(self, defaults: Mapping[Any, Any]) -> Manifest:
        """A copy without the fields that hold the value given for their path, taken in order."""
        manifest = self
        for path, default in defaults.items():
            if peek(manifest.body, path) == default:
                manifest = manifest.set(path, None)
        return manifest

    def __str__(self) -> str:
        return str(self.key)
