"""What both kinds of MachineClass do: who uses one, and what an edit in place leaves behind."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from nodeplan.kinds.comparison import compare
from nodeplan.kinds.deployments.layout import (
    DEPLOYMENT,
    MACHINE,
    SET,
    TEMPLATE,
    count_members,
    find_owner,
)
from nodeplan.kinds.deployments.provider_spec import read_machine
from nodeplan.kinds.deployments.quantities import parse_size
from nodeplan.kinds.facts import Reference, Unfinished, Verdict
from nodeplan.kinds.machines import UNKNOWN_SPEC, MachineSpec
from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.protocol import READY, Api, Change, Difference, Kind, Read, Readiness, Unit
from nodeplan.model import marks
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.durations import parse_time
from nodeplan.model.manifest import Key, Manifest, Steps, compact, is_known, or_else, or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, replace, to_builtins
from nodeplan.model.words import format_list

SHARED_EDIT = warning("machine-class-shared-edit", "Edited class has users declared elsewhere")

CLASS = "MachineClass"
_MOST_EDITS = 10


def build_api(group: str, kind: str, model: Any, controller: str) -> Api:
    """Describes a class or a deployment. Both groups that have classes are at v1alpha1."""
    plural = "machineclasses" if kind == CLASS else "machinedeployments"
    versions = {"v1alpha1": model}
    return Api(group=group, kind=kind, plural=plural, versions=versions, controller=controller)


class ClassReference(Struct, frozen=True, kw_only=True):
    """How one API group's objects name their class, and what they take from it."""

    group: str
    path: Steps
    """Where a Machine has the reference."""
    crosses_namespaces: bool
    """Whether it has a namespace of its own."""
    own_copy: Steps | None = None
    """Where a Machine that no longer needs its class keeps the settings."""
    machine_fields: tuple[str, ...]
    """The fields of a class that go into the machines made from it."""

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
        return (*TEMPLATE, *self.path, "name")

    def read_key(self, manifest: Manifest) -> Key | None:
        """The class that a deployment, a MachineSet or a Machine names."""
        path = self.path if manifest.key.kind == MACHINE else (*TEMPLATE, *self.path)
        name = manifest.get((*path, "name"), str)
        namespace = manifest.get((*path, "namespace"), str) if self.crosses_namespaces else None
        return Key(self.group, CLASS, namespace or manifest.key.namespace, name) if name else None

    def list_references(self, deployment: Manifest) -> Iterator[Reference]:
        if target := self.read_key(deployment):
            yield Reference(deployment.key, self.name_path, target)

    def find_class(self, manifest: Manifest, objects: Objects) -> Manifest | None:
        key = self.read_key(manifest)
        return objects.get(key) if key else None

    def find_edited(self, deployment: Manifest, scope: Scope) -> Key | None:
        """Finds a deployment's class, if the apply changes in place what machines that makes."""
        key = or_unknown(self.read_key, deployment)
        edits = scope.edited.get(key, ()) if key else ()
        return key if any(steps[0] in self.machine_fields for steps in edits) else None

    def list_naming(self, target: Key, kind: str, objects: Objects) -> Sequence[Manifest]:
        """The objects of one kind that name a class."""
        return objects.derive(_index_by_class, self, kind).get(target, ())

    def list_users(self, target: Key, scope: Scope) -> list[Key]:
        """What still needs a class after an apply: each deployment, and what belongs to none."""
        found = [deployment.key for deployment in self.list_naming(target, DEPLOYMENT, scope.after)]
        for kind in (SET, MACHINE):
            for manifest in self.list_naming(target, kind, scope.after):
                needs = or_else(True, self._needs_class, manifest)
                if needs and (user := self._find_user(manifest, scope)):
                    found.append(user)
        return list(dict.fromkeys(found))

    def _needs_class(self, manifest: Manifest) -> bool:
        if manifest.key.kind == MACHINE:
            return not (self.own_copy and manifest.get(self.own_copy))
        # An emptied MachineSet is only its deployment's history.
        return bool(count_members(manifest)) or find_owner(manifest, DEPLOYMENT) is None

    def _find_user(self, manifest: Manifest, scope: Scope) -> Key | None:
        """The outermost owner that is known; None if this apply takes the object off its class."""
        parent = find_owner(manifest, SET)
        outermost = (parent and scope.after.get(parent)) or manifest
        owner = find_owner(outermost, DEPLOYMENT)
        before = scope.before.get(owner) if owner else None
        if before is None:
            return outermost.key
        if scope.after.get(before.key) is None:
            return None
        declared = scope.declared.get(before.key)
        moves = declared and or_unknown(lambda: self.read_key(declared) != self.read_key(before))
        return None if moves else before.key


def _index_by_class(
    objects: Objects, reference: ClassReference, kind: str
) -> Mapping[Key | None, list[Manifest]]:
    found: dict[Key | None, list[Manifest]] = defaultdict(list)
    for manifest in objects.of(reference.group, kind):
        found[or_unknown(reference.read_key, manifest)].append(manifest)
    return found


class ClassKind(Kind):
    """A MachineClass. No running machine notices an edit of it, and no controller records one.

    So each such edit notes the settings that it ends in the annotation `nodeplan/earlier-settings`.
    """

    name = CLASS
    timeout_seconds = 10 * 60
    longest_name = 253
    reference: ClassVar[ClassReference]

    @abstractmethod
    def read_capacity(self, machine_class: Manifest) -> Mapping[str, Any] | None:
        """The resources that it states for one machine."""

    def new_machine(self, machine_class: Manifest) -> MachineSpec:
        beside = ("provider", "nodeTemplate.instanceType", "nodeTemplate.region")
        spec = read_machine(*(machine_class.get(path) for path in ("providerSpec", *beside)))
        # A capacity that is stated for another machine type says nothing about this one.
        described = machine_class.get("nodeTemplate.instanceType", str)
        if spec.size and spec.type and described and described.lower() != spec.type.name.lower():
            return spec
        return replace(spec, size=parse_size(self.read_capacity(machine_class)) or spec.size)

    def judge(self, difference: Difference, change: Change) -> Verdict:
        return Verdict(rotates=difference.steps[0] in self.reference.machine_fields)

    def in_use(self, unit: Unit, scope: Scope) -> Sequence[Key]:
        return self.reference.list_users(unit.key, scope)

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return READY

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        old, history = live.primary, _read_history(live.primary)
        # With no record of other writers, every live field counts as ours.
        applied = None if old.get("metadata.managedFields") else old
        edits = compare(self, declared.primary, old, applied).differences
        if edits:
            # The time of an edit is known only afterwards, so the next write fills it in.
            history = [compact({"until": find_last_write(old)} | entry) for entry in history]
        if changed := [d.steps for d in edits if d.steps[0] in self.reference.machine_fields]:
            # Someone else's edit hides what came before it, and a secret must not be repeated.
            is_drift = any(find_managers(old, steps).others for steps in changed)
            is_hidden = is_drift or old.annotation(marks.SECRET_FIELDS)
            spec = UNKNOWN_SPEC if is_hidden else self.new_machine(old)
            history.append({"settings": self._hash_settings(old), **compact(to_builtins(spec))})
        text = json.dumps(history[-_MOST_EDITS:], sort_keys=True) if history else None
        path = ("metadata", "annotations", marks.EARLIER_SETTINGS)
        return declared.with_object(declared.primary.set(path, text))

    def find_earlier_spec(self, machine_class: Manifest, created: Any) -> MachineSpec | None:
        """What a machine from this time was made as, if the class has said otherwise since."""
        entry = _find_entry(machine_class, created)
        if entry is None or entry.get("settings") == self._hash_settings(machine_class):
            return None
        with suppress(TypeError):
            billed = MachineType(**entry["type"]) if "type" in entry else None
            return MachineSpec(size=entry.get("size"), type=billed, image=entry.get("image"))
        return UNKNOWN_SPEC

    def is_restored(self, live: Manifest, edited: Manifest, created: Any) -> bool:
        """Whether an edit goes back to the settings that a machine from this time was made with."""
        entry = _find_entry(live, created) if created and is_known(edited.body) else None
        return entry is not None and entry.get("settings") == self._hash_settings(edited)

    def unfinished(self, unit: Unit, live: Objects) -> Unfinished:
        return Unfinished(needs_successor=lambda: self._has_older_machines(unit, live))

    def _has_older_machines(self, unit: Unit, live: Objects) -> bool:
        is_edited = bool(_read_history(unit.primary))
        machines = self.reference.list_naming(unit.key, MACHINE, live) if is_edited else ()
        times = (parse_time(each.get("metadata.creationTimestamp")) for each in machines)
        return any(self.find_earlier_spec(unit.primary, created) for created in times)

    def _hash_settings(self, machine_class: Manifest) -> str:
        settings = [machine_class.body.get(name) for name in self.reference.machine_fields]
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


def _read_history(machine_class: Manifest) -> list[dict[str, Any]]:
    """A live class's earlier settings, the oldest first."""
    with suppress(ValueError, TypeError):
        entries = json.loads(machine_class.annotation(marks.EARLIER_SETTINGS) or "[]")
        return [entry for entry in entries if isinstance(entry, dict)]
    return []


def _find_entry(machine_class: Manifest, created: Any) -> dict[str, Any] | None:
    """The earlier settings that were in force at a time; None if no edit has come since."""
    for entry in _read_history(machine_class):
        until = parse_time(entry.get("until") or find_last_write(machine_class))
        if created is None or until is None or created < until:
            return entry
    return None


def find_last_write(live: Manifest) -> str | None:
    """When nodeplan last changed an object."""
    entries = live.get("metadata.managedFields", list) or ()
    times = (each.get("time") for each in entries if each.get("manager") == marks.FIELD_MANAGER)
    return max(filter(None, times), default=None)


def check_shared_edit(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.mode != "update" or change.after is None:
        return
    kind, key = change.after.kind, change.after.key
    if not any(map(change.rotates_on, change.differences)):
        return
    users = kind.in_use(change.after, scope)
    if others := [u for u in users if u.kind != DEPLOYMENT or not scope.declared.get(u)]:
        yield SHARED_EDIT(
            f"It is used by {format_list(others)}. Running machines keep the old settings, and "
            "later ones get the new.",
            "Tell their owners, or declare the new settings as a class of another name.",
            at=key,
        )
