"""The engine's steps as changes: progress on our objects, and the plan for other resources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nodeplan.declare.redaction import MASK
from nodeplan.model import marks
from nodeplan.model.manifest import leaves, path_text, peek
from nodeplan.model.plan import Action, FieldChange, ObjectChange
from nodeplan.stack.state import concealed

_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_ACTIONS: Mapping[str, Action] = {
    "create": "create",
    "update": "update",
    "delete": "delete",
    "replace": "replace",
    "import": "adopt",
}


@dataclass(frozen=True)
class Step:
    """One operation on a resource that is neither a component nor a provider."""

    operation: str
    urn: str
    before: Mapping[str, Any] | None
    after: Mapping[str, Any] | None

    @property
    def is_ours(self) -> bool:
        mark = ("metadata", "annotations", marks.CLUSTER)
        return any(peek(inputs, mark) is not None for inputs in (self.before, self.after))

    @property
    def is_kubernetes(self) -> bool:
        return _parts(self.urn)[0].startswith("kubernetes:")

    @property
    def name(self) -> str:
        return _parts(self.urn)[1]

    @property
    def address(self) -> str:
        return address_of(self.urn)

    @property
    def change(self) -> ObjectChange | None:
        if self.operation not in _ACTIONS:
            return None
        token, name = _parts(self.urn)
        return ObjectChange(
            api_version=None,
            kind=token,
            namespace=None,
            name=name,
            action=_ACTIONS[self.operation],
            fields=tuple(self._fields(token)),
        )

    def _fields(self, token: str) -> Iterator[FieldChange]:
        if self.before is None or self.after is None:
            return
        before, after = (dict(leaves(concealed(each))) for each in (self.before, self.after))
        for steps in before | after:
            old, new = before.get(steps), after.get(steps)
            if old != new and steps and not str(steps[0]).startswith("__"):
                if token.endswith(":Secret"):
                    old, new = old and MASK, new and MASK
                yield FieldChange(
                    path=path_text(steps),
                    before=old,
                    after=None if new == _UNKNOWN else new,
                    sensitive=MASK in (old, new),
                    unknown=new == _UNKNOWN,
                )


def address_of(urn: str) -> str:
    token, name = _parts(urn)
    return f"{token.rpartition(':')[2]}/{name}"


def _parts(urn: str) -> tuple[str, str]:
    _, _, types, name = urn.split("::", 3)
    return types.rpartition("$")[2], name
