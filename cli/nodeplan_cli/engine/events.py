"""Reads the engine's events: what it does to each resource, and what a plugin asks of the user."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodeplan.declare.redaction import MASK, mask_change
from nodeplan.declare.secrets import find
from nodeplan.model import marks
from nodeplan.model.manifest import format_path, leaves, peek
from nodeplan.model.plan import CREATED_FIRST, Action, FieldChange, ObjectChange
from nodeplan.model.values import Struct, field, replace
from nodeplan.report.plain import printable
from nodeplan.stack.state import ENGINE_UNKNOWN, conceal

_ACTIONS: Mapping[str, Action] = {
    "create": "create",
    "update": "update",
    "delete": "delete",
    "replace": "replace",
    "import": "adopt",
}
_PROMPT_DELAY_SECONDS = 2
_LOG_LINE = re.compile(r"[IWE]\d{4} ")


class ResourceEvent(Struct, frozen=True):
    """One operation on a resource that is neither a component nor a provider."""

    operation: str
    urn: str
    before: Mapping[str, Any] | None
    after: Mapping[str, Any] | None
    differing: Mapping[str, bool] = field(default_factory=dict)
    """The paths that the provider says differ, and whether each forces a replacement."""

    @classmethod
    def read(cls, metadata: Mapping[str, Any] | None) -> ResourceEvent | None:
        """Reads an event's metadata. None if it is about anything else."""
        if not metadata or metadata["type"].startswith("pulumi:"):
            return None
        if not (peek(metadata, "new.custom") or peek(metadata, "old.custom")):
            return None
        before, after = peek(metadata, "old.inputs"), peek(metadata, "new.inputs")
        return cls(metadata["op"], metadata["urn"], before, after, _find_differing(metadata))

    @property
    def is_ours(self) -> bool:
        mark = ("metadata", "annotations", marks.CLUSTER)
        return any(peek(inputs, mark) is not None for inputs in (self.before, self.after))

    @property
    def is_kubernetes(self) -> bool:
        return _split_urn(self.urn)[0].startswith("kubernetes:")

    @property
    def name(self) -> str:
        return _split_urn(self.urn)[1]

    @property
    def address(self) -> str:
        return shorten_urn(self.urn)

    @property
    def change(self) -> ObjectChange | None:
        if self.operation not in _ACTIONS:
            return None
        token, name = _split_urn(self.urn)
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
        before, after = (dict(leaves(conceal(each))) for each in (self.before, self.after))
        hidden, secrets = dict(self.differing), {*find(self.before), *find(self.after)}
        for steps in before | after:
            old, new, path = before.get(steps), after.get(steps), format_path(steps)
            if old == new or not steps or str(steps[0]).startswith("__"):
                continue
            forces = hidden.pop(path, False)
            if steps == ("metadata", "name") and self.differing and not forces:
                continue  # Pulumi picks a new name because of the replacement.
            is_unknown = new == ENGINE_UNKNOWN
            if token.endswith(":Secret") and steps[0] != "metadata":
                secrets.add(steps)
            old, new = mask_change(old, new, steps, secrets)
            yield FieldChange(
                path=path,
                before=old,
                after=None if is_unknown else new,
                forces_replacement=forces,
                sensitive=MASK in (old, new),
                unknown=is_unknown,
            )
        # The engine masks a secret on both sides, so only the provider can tell that it differs.
        masked = {format_path(steps) for steps, value in (before | after).items() if value == MASK}
        for path, forces in hidden.items():
            if any(re.match(rf"{re.escape(secret)}($|[.\[])", path) for secret in masked):
                yield FieldChange(
                    path=path, before=MASK, after=MASK, forces_replacement=forces, sensitive=True
                )


def list_changes(events: Sequence[ResourceEvent]) -> Iterator[ObjectChange]:
    first: dict[str, str] = {}
    for event in events:
        if event.operation in ("create-replacement", "delete-replaced"):
            first.setdefault(event.urn, event.operation)
    for event in events:
        if change := event.change:
            overlaps = first.get(event.urn) == "create-replacement"
            yield replace(change, cause=CREATED_FIRST) if overlaps else change


def shorten_urn(urn: str) -> str:
    token, name = _split_urn(urn)
    return f"{token.rpartition(':')[2]}/{name}"


def _find_differing(event: Mapping[str, Any]) -> dict[str, bool]:
    detailed, forcing = event.get("detailedDiff") or {}, event.get("keys") or ()
    found = {path: diff["diffKind"].endswith("-replace") for path, diff in detailed.items()}
    return found or {path: path in forcing for path in event.get("diffs") or ()}


def _split_urn(urn: str) -> tuple[str, str]:
    _, _, types, name = urn.split("::", 3)
    return types.rpartition("$")[2], name


class Prompts:
    """Shows what a credential plugin says inside the engine, where nobody would see a device code.

    That is standard error after which the engine still runs for a while, as during a login.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._since = 0.0

    def hear(self, event: Mapping[str, Any]) -> None:
        said = peek(event, "diagnosticEvent") or {}
        if said.get("severity") == "info#err" and not _LOG_LINE.match(said["message"]):
            self._lines += said["message"].splitlines()
            self._since = time.monotonic()

    def show(self) -> None:
        if self._lines and time.monotonic() - self._since > _PROMPT_DELAY_SECONDS:
            print(*map(printable, self._lines), sep="\n", file=sys.stderr, flush=True)
            self._lines = []
