"""How one API group's objects name their class, and who therefore uses a class."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nodeplan.kinds.protocol import Read
from nodeplan.model.manifest import Key, Manifest, Steps, Unreadable
from nodeplan.model.objects import Objects, Scope

CLASS, DEPLOYMENT, SET, MACHINE = "MachineClass", "MachineDeployment", "MachineSet", "Machine"
TEMPLATE = ("spec", "template")


@dataclass(frozen=True, kw_only=True)
class Flavour:
    group: str
    reference: Steps
    """Where a Machine names its class."""
    crosses_namespaces: bool
    """Whether that reference has a namespace of its own."""
    own_copy: Steps | None = None
    """Where a Machine that no longer needs its class keeps the settings."""
    machine_fields: tuple[str, ...]
    """The fields of a class that go into the machines made from it."""
    revision: str
    """The annotation with which the controller numbers a deployment's MachineSets."""

    @property
    def reads(self) -> tuple[Read, ...]:
        purpose = "which machines use a class"
        return tuple(
            Read(self.group, kind, purpose, everywhere=self.crosses_namespaces)
            for kind in (SET, MACHINE)
        )

    @property
    def name_path(self) -> Steps:
        """Where a deployment has its class's name."""
        return (*TEMPLATE, *self.reference, "name")

    def class_of(self, manifest: Manifest) -> Key | None:
        """The class that a deployment, a MachineSet or a Machine names."""
        path = self.reference if manifest.key.kind == MACHINE else (*TEMPLATE, *self.reference)
        name = manifest.get((*path, "name"), str)
        namespace = manifest.get((*path, "namespace"), str) if self.crosses_namespaces else None
        return Key(self.group, CLASS, namespace or manifest.key.namespace, name) if name else None

    def naming(self, target: Key, kind: str, objects: Objects) -> Sequence[Manifest]:
        """The objects of one kind that name a class."""
        return objects.derive(_by_class, self, kind).get(target, ())

    def users(self, target: Key, scope: Scope) -> list[Key]:
        """What still needs a class after an apply: each deployment, and what belongs to none."""
        found = [deployment.key for deployment in self.naming(target, DEPLOYMENT, scope.after)]
        for kind in (SET, MACHINE):
            for manifest in self.naming(target, kind, scope.after):
                if self._needs_class(manifest) and (user := self._user(manifest, scope)):
                    found.append(user)
        return list(dict.fromkeys(found))

    def _needs_class(self, manifest: Manifest) -> bool:
        with suppress(Unreadable):
            if manifest.key.kind == MACHINE:
                return not (self.own_copy and manifest.get(self.own_copy))
            # An emptied MachineSet is only its deployment's history.
            counts = manifest.get("spec.replicas"), manifest.get("status.replicas")
            return any(counts) or owner_of(manifest, DEPLOYMENT) is None
        return True

    def _user(self, manifest: Manifest, scope: Scope) -> Key | None:
        """The outermost owner that is known; None if this apply takes the object off its class."""
        parent = owner_of(manifest, SET)
        outermost = (parent and scope.after.get(parent)) or manifest
        owner = owner_of(outermost, DEPLOYMENT)
        before = scope.before.get(owner) if owner else None
        if before is None:
            return outermost.key
        after = scope.after.get(before.key)
        with suppress(Unreadable):
            if after is None or self.class_of(after) != self.class_of(before):
                return None
        return before.key


def owner_of(manifest: Manifest, kind: str) -> Key | None:
    owners: list[Any] = manifest.get("metadata.ownerReferences", list) or []
    name = next((owner.get("name") for owner in owners if owner.get("kind") == kind), None)
    return Key(manifest.key.group, kind, manifest.key.namespace, name) if name else None


def _by_class(objects: Objects, flavour: Flavour, kind: str) -> Mapping[Key | None, list[Manifest]]:
    found: dict[Key | None, list[Manifest]] = defaultdict(list)
    for manifest in objects.of(flavour.group, kind):
        with suppress(Unreadable):
            found[flavour.class_of(manifest)].append(manifest)
    return found
