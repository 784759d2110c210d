"""What both kinds of MachineClass do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

from nodeplan.kinds.comparison import compare
from nodeplan.kinds.deployments.flavour import CLASS, Flavour
from nodeplan.kinds.deployments.secrets import secrets_in
from nodeplan.kinds.protocol import READY, Change, Difference, Kind, Readiness, Unit, suffixed
from nodeplan.model.manifest import Key, Manifest, Steps, peek
from nodeplan.model.objects import Objects, Scope

_LONGEST_NAME = 253


class ClassKind(Kind):
    name = CLASS
    timeout_seconds = 600
    flavour: ClassVar[Flavour]

    def secret_fields(self, manifest: Manifest) -> Iterable[Steps]:
        return secrets_in(peek(manifest.body, "providerSpec"), ("providerSpec",))

    def rotates_on(self, difference: Difference, change: Change) -> bool:
        return difference.steps[0] in self.flavour.machine_fields

    def renamed(self, unit: Unit, suffix: str) -> Unit:
        name = suffixed(unit.key.name, suffix, _LONGEST_NAME)
        return unit.with_object(unit.primary.set("metadata.name", name))

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        return self.flavour.users(unit.key, scope)

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return READY

    def is_edited(self, key: Key, scope: Scope) -> bool:
        """Whether an apply changes, under the same name, what machines a class makes."""
        return scope.declared.derive(_is_edited, scope.before, self, key)


def _is_edited(declared: Objects, live: Objects, kind: ClassKind, key: Key) -> bool:
    before, after = live.get(key), declared.get(key)
    if before is None or after is None:
        return False
    # With no record of other writers, every live field counts as ours.
    applied = None if before.get("metadata.managedFields") else before
    found = compare(kind, after, before, applied).differences
    return any(difference.steps[0] in kind.flavour.machine_fields for difference in found)
