"""The engine's steps as changes: progress on our objects, and the plan for other resources."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nodeplan.declare.redaction import MASK, masked_change
from nodeplan.declare.secrets import find
from nodeplan.model import marks
from nodeplan.model.manifest import leaves, path_text, peek
from nodeplan.model.plan import CREATED_FIRST, Action, FieldChange, ObjectChange
from nodeplan.stack.state import ENGINE_UNKNOWN, concealed

_ACTIONS: Mapping[str, Action] = {
    "create": "create",
    "update": "update",
    "delete": "delete",
    "replace": "replace",
    "import": "adopt",
}


@dataclass(frozen=True)
class EngineStep:
    """One operation on a resource that is neither a component nor a provider."""

    operation: str
    urn: str
    before: Mapping[str, Any] | None
    after: Mapping[str, Any] | None
    differing: Mapping[str, bool] = field(default_factory=dict)
    """The paths that the provider says differ, and whether each forces a replacement."""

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
        hidden, secrets = dict(self.differing), {*find(self.before), *find(self.after)}
        for steps in before | after:
            old, new, path = before.get(steps), after.get(steps), path_text(steps)
            if old == new or not steps or str(steps[0]).startswith("__"):
                continue
            forces = hidden.pop(path, False)
            if steps == ("metadata", "name") and self.differing and not forces:
                continue  # Pulumi picks a new name because of the replacement.
            is_unknown = new == ENGINE_UNKNOWN
            if token.endswith(":Secret") and steps[0] != "metadata":
                secrets.add(steps)
            old, new = masked_change(old, new, steps, secrets)
            yield FieldChange(
                path=path,
                before=old,
                after=None if is_unknown else new,
                forces_replacement=forces,
                sensitive=MASK in (old, new),
                unknown=is_unknown,
            )
        # The engine masks a secret on both sides, so only the provider can tell that it differs.
        masked = {path_text(steps) for steps, value in (before | after).items() if value == MASK}
        for path, forces in hidden.items():
            if any(re.match(rf"{re.escape(secret)}($|[.\[])", path) for secret in masked):
                yield FieldChange(
                    path=path, before=MASK, after=MASK, forces_replacement=forces, sensitive=True
                )


def changes_of(steps: Sequence[EngineStep]) -> Iterator[ObjectChange]:
    first: dict[str, str] = {}
    for step in steps:
        if step.operation in ("create-replacement", "delete-replaced"):
            first.setdefault(step.urn, step.operation)
    for step in steps:
        if change := step.change:
            overlaps = first.get(step.urn) == "create-replacement"
            yield replace(change, cause=CREATED_FIRST) if overlaps else change


def address_of(urn: str) -> str:
    token, name = _parts(urn)
    return f"{token.rpartition(':')[2]}/{name}"


def differing(event: Mapping[str, Any]) -> dict[str, bool]:
    detailed, forcing = event.get("detailedDiff") or {}, event.get("keys") or ()
    found = {path: diff["diffKind"].endswith("-replace") for path, diff in detailed.items()}
    return found or {path: path in forcing for path in event.get("diffs") or ()}


def _parts(urn: str) -> tuple[str, str]:
    _, _, types, name = urn.split("::", 3)
    return types.rpartition("$")[2], name
