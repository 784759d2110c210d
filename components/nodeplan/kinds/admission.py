"""Tells an edit of a template from what the provider's webhooks made of it.

A webhook fills in, respells, moves and drops fields, so a template is never stored as it was sent.
Taken for an edit, that would give it a successor, and roll its pools, on every apply.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.protocol import Difference
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest, Steps, format_path, leaves, parse_path, peek, within
from nodeplan.model.values import Struct

_ZERO_VALUES: tuple[object, ...] = (False, "", [])


def read_declared_values(live: Manifest) -> dict[Steps, Any]:
    """What was declared for the fields that the last write sent as they were stored instead."""
    with suppress(ValueError, AttributeError):
        noted = json.loads(live.annotation(marks.DECLARED_AS) or "{}")
        return {parse_path(path): value for path, value in noted.items()}
    return {}


def format_declared_values(values: Mapping[Steps, Any]) -> str | None:
    """Writes the annotation that keeps what was declared for these fields."""
    by_path = {format_path(steps): value for steps, value in values.items()}
    return json.dumps(by_path, sort_keys=True, default=str) if by_path else None


class AdmittedTemplate(Struct, frozen=True, dict=True):
    """One template as it is declared, as it is stored, and as it was last sent."""

    declared: Manifest
    live: Manifest
    applied: Manifest | None

    @cached_property
    def _noted(self) -> dict[Steps, Any]:
        return read_declared_values(self.live)

    @cached_property
    def _sent(self) -> Manifest | None:
        """The last write; None if the state is older than the object, and so lacks it."""
        revisions = {m.annotation(marks.REVISION) for m in (self.applied, self.live) if m}
        return self.applied if len(revisions) == 1 else None

    def was_rewritten(self, difference: Difference) -> bool:
        """Whether neither the declaration nor another writer accounts for this difference."""
        steps, stored, wanted = difference.steps, difference.before, difference.after
        if steps[0] != "spec":
            return False
        if noted := next((at for at in self._noted if within(steps, at)), None):
            return self._is_as_noted(noted)
        # The server notes who wrote a field before the webhooks run, and ends that claim when
        # someone else changes or removes the field.
        held = find_managers(self.live, steps)
        is_blank = stored is None and wanted in _ZERO_VALUES
        if self._sent:
            if peek(self._sent.body, steps) != wanted:
                return False
            return self._is_filled_in(steps) if wanted is None else is_blank or held.is_ours_alone
        has_moved = stored is None and None in self._peek_moved(steps, wanted)
        if self.live.annotation(marks.OWNER) is not None:
            return held.is_ours_alone and held.at == steps and (is_blank or has_moved)
        # Nothing shows what the template's first writer sent, so only its shape can tell.
        if wanted is None:
            return self._is_filled_in(steps)
        return is_blank or has_moved or wanted == ""

    def find_removals(self) -> list[Difference]:
        """Fields that left the declaration, and that a webhook had put somewhere else."""
        sent = self._sent
        if sent is None or sent.api_version != self.live.api_version:
            return []
        last = dict(leaves(sent.body.get("spec"), ("spec",)))
        taken = {
            steps: last[steps] for steps in last if find_managers(self.live, steps).is_ours_alone
        }
        return [
            Difference(self.declared.key, steps, value, None)
            for steps, value in (taken | self._noted).items()
            if value not in (None, {}, *_ZERO_VALUES)
            if peek(self.declared.body, steps) is None and peek(self.live.body, steps) is None
            if value not in self._peek_moved(steps, value)
        ]

    def _is_as_noted(self, steps: Steps) -> bool:
        """Whether the field is declared as it was then, and nobody has changed it since."""
        was, stored = self._noted[steps], peek(self.live.body, steps)
        if self._sent and peek(self._sent.body, steps) not in (stored, was):
            return False
        is_declared = peek(self.declared.body, steps[:-1]) is not None
        return is_declared and peek(self.declared.body, steps) == was

    def _is_filled_in(self, steps: Steps) -> bool:
        """Whether a webhook added it inside a list or an atomic map, which is ours as a whole."""
        items = [steps[: at + 1] for at, step in enumerate(steps) if isinstance(step, int)]
        around = items or [find_managers(self.live, steps).at]
        return all(peek(self.declared.body, at) is not None for at in around)

    def _peek_moved(self, steps: Steps, value: Any) -> list[Any]:
        """What is declared wherever the stored template has this value under the same name."""
        stored = leaves(self.live.body.get("spec"), ("spec",))
        places = (at for at, found in stored if at[-1] == steps[-1] and found == value)
        return [peek(self.declared.body, at) for at in places]
