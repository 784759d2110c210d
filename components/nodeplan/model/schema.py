"""Models: one TypedDict types a constructor, checks a manifest and yields a CRD's schema.

    class Window(TypedDict, total=False):
        start_time: Required[Input[Literal["00:00", "04:00"]]]
        '''When the window opens, in UTC.'''
        size_gb: Annotated[Input[int], Wire("sizeGB"), Range(0, 2048), Only("v2")]

Keys are snake_case in Python and camelCase on the wire. A field is a str, int, float, bool,
Literal, Any, Sequence, Mapping with str keys, model, or a union of these.
"""

from __future__ import annotations

import types
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, Required, TypeAlias, TypeVar

from nodeplan.model.manifest import Key, Unknown
from nodeplan.model.values import Struct, field, replace

T = TypeVar("T")

if TYPE_CHECKING:
    import pulumi

    Input: TypeAlias = pulumi.Input[T] | Unknown
else:
    # Importing pulumi takes half a second, which checking a file should not pay.
    Input = Annotated[T, "input"]


class Wire(Struct, frozen=True):
    """The field's name in a manifest, where that is not its camelCase."""

    name: str


class Range(Struct, frozen=True):
    low: float | None = None
    high: float | None = None


class Pattern(Struct, frozen=True):
    regex: str
    meaning: str
    """Completes "must be ..."."""


class Only:
    """The API versions that have the field."""

    def __init__(self, *versions: str) -> None:
        self.versions = versions


class Shape(Struct, frozen=True):
    """A type, reduced to what a manifest can hold."""

    type: type
    """str, int, float, bool, list, dict or Key; `object` for anything, and for a union."""
    choices: tuple[Any, ...] = ()
    range: Range | None = None
    pattern: Pattern | None = None
    item: Shape | None = None
    options: tuple[Shape, ...] = ()
    model: Any = None
    fields: Mapping[str, Field] = field(default_factory=dict)

    def accepts(self, value: object) -> bool:
        """Whether the value is of the right sort; its contents are not looked at."""
        if self.options:
            return any(option.accepts(value) for option in self.options)
        if isinstance(value, bool):
            return self.type in (bool, object)
        return isinstance(value, (int, float) if self.type is float else self.type)

    def narrow(self, value: object) -> Shape:
        """Picks the option of a union that accepts the value. Any other shape stays as it is."""
        return next((option for option in self.options if option.accepts(value)), self)

    def index_fields(self, *, wire: bool, version: str | None = None) -> dict[str, Field]:
        """The fields that this version has, by their wire or Python names."""
        return {
            item.wire if wire else item.name: item
            for item in self.fields.values()
            if not (version and item.versions) or version in item.versions
        }


class Field(Struct, frozen=True):
    """One key of a model, by its Python name and its name on the wire."""

    name: str
    wire: str
    shape: Shape
    required: bool
    versions: tuple[str, ...]


def to_camel_case(name: str) -> str:
    first, *rest = name.rstrip("_").split("_")
    return first + "".join(word.capitalize() for word in rest)


def _unwrap(hint: Any) -> tuple[Any, list[Any]]:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin not in (Annotated, Required, NotRequired):
        return hint, []
    inner, marks = _unwrap(args[0])
    return inner, [*marks, origin, *args[1:]]


def _find_mark(marks: list[Any], sort: type) -> Any:
    return next((mark for mark in marks if isinstance(mark, sort)), None)


def _read_field(model: Any, name: str, hint: Any) -> Field:
    marks = _unwrap(hint)[1]
    wire, only = _find_mark(marks, Wire), _find_mark(marks, Only)
    return Field(
        name=name,
        wire=wire.name if wire else to_camel_case(name),
        shape=read_shape(hint),
        required=Required in marks
        or (name in model.__required_keys__ and NotRequired not in marks),
        versions=only.versions if only else (),
    )


@cache
def read_shape(hint: Any) -> Shape:
    """Reads a type hint. Raises TypeError for one that no manifest can hold."""
    hint, marks = _unwrap(hint)
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if typing.is_typeddict(hint):
        hints = typing.get_type_hints(hint, include_extras=True)
        shape = Shape(
            dict, model=hint, fields={n: _read_field(hint, n, h) for n, h in hints.items()}
        )
    elif origin in (typing.Union, types.UnionType):
        options = tuple(read_shape(arg) for arg in args if arg is not types.NoneType)
        shape = options[0] if len(options) == 1 else Shape(object, options=options)
    elif origin is Literal:
        shape = Shape(type(args[0]), choices=args)
    elif origin in (Sequence, list):
        shape = Shape(list, item=read_shape(args[0]))
    elif origin in (Mapping, dict):
        shape = Shape(dict, item=read_shape(args[1]))
    elif hint in (str, int, float, bool, Key, Any):
        shape = Shape(object if hint is Any else hint)
    else:
        raise TypeError(f"A model cannot hold {hint!r}.")
    return replace(
        shape,
        range=_find_mark(marks, Range) or shape.range,
        pattern=_find_mark(marks, Pattern) or shape.pattern,
    )


def to_wire(model: Any, value: Any) -> Any:
    """Respells a value from Python for the wire. Keys that the model lacks are left out."""
    return _respell(read_shape(model), value, to_wire=True)


def from_wire(model: Any, value: Any) -> Any:
    """Respells a value from the wire for Python. Keys that the model lacks are left out."""
    return _respell(read_shape(model), value, to_wire=False)


def _respell(shape: Shape, value: Any, *, to_wire: bool) -> Any:
    shape = shape.narrow(value)
    if shape.model and isinstance(value, Mapping):
        return {
            item.wire if to_wire else item.name: _respell(item.shape, value[name], to_wire=to_wire)
            for name, item in shape.index_fields(wire=not to_wire).items()
            if value.get(name) is not None
        }
    if shape.item and isinstance(value, Mapping):
        return {name: _respell(shape.item, item, to_wire=to_wire) for name, item in value.items()}
    if shape.item and isinstance(value, list):
        return [_respell(shape.item, item, to_wire=to_wire) for item in value]
    return value


_OPENAPI_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def to_openapi(model: Any, version: str | None = None) -> dict[str, Any]:
    """A structural CRD schema: types and required keys, without enums or ranges."""
    return _build_schema(read_shape(model), version)


def _build_schema(shape: Shape, version: str | None) -> dict[str, Any]:
    if shape.model:
        fields = shape.index_fields(wire=True, version=version)
        properties = {name: _build_schema(item.shape, version) for name, item in fields.items()}
        required = [name for name, item in fields.items() if item.required]
        schema = {"type": "object", "properties": properties}
        return schema | {"required": required} if required else schema
    if shape.item and shape.type is list:
        return {"type": "array", "items": _build_schema(shape.item, version)}
    if shape.item and (shape.item.type is not object or shape.item.options):
        return {"type": "object", "additionalProperties": _build_schema(shape.item, version)}
    if shape.item:
        return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    if {option.type for option in shape.options} == {int, str}:
        return {"x-kubernetes-int-or-string": True}
    if shape.type is object:
        return {"x-kubernetes-preserve-unknown-fields": True}
    return {"type": _OPENAPI_TYPES[shape.type]}
