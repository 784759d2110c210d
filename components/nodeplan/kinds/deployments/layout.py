"""Reads the MachineDeployment of any API into one value, through a table of that API's paths."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from nodeplan.kinds import autoscalers
from nodeplan.kinds.machines import Pace
from nodeplan.model import marks
from nodeplan.model.args import Autoscale
from nodeplan.model.durations import parse_go_seconds
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    Unreadable,
    dig,
    leaves,
    peek,
    within,
)
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct

DEPLOYMENT, SET, MACHINE = "MachineDeployment", "MachineSet", "Machine"

REPLICAS, PAUSED, SELECTOR = "spec.replicas", "spec.paused", "spec.selector"
TEMPLATE: Steps = ("spec", "template")
MACHINE_SPEC: Steps = (*TEMPLATE, "spec")
TEMPLATE_LABELS: Steps = (*TEMPLATE, "metadata", "labels")
HASH_LABEL: Steps = (*TEMPLATE_LABELS, "machine-template-hash")

SAFE_PACE = {"maxSurge": 1, "maxUnavailable": 0}
PACE_BLOCKS = {"RollingUpdate": "rollingUpdate", "InPlaceUpdate": "inPlaceUpdate"}
SHARE = re.compile(r"([0-9]{1,9})%?")


class Layout(Struct, frozen=True, kw_only=True):
    """Where one API keeps what every MachineDeployment has. A MachineSet's template is alike."""

    revision: str
    """The annotation with which the controller numbers a deployment's MachineSets."""
    rolling: Sequence[Steps] = (TEMPLATE,)
    """The fields whose change makes a new MachineSet."""
    in_place: Sequence[Steps] = (HASH_LABEL,)
    """The exceptions among those."""
    respell: Callable[[Manifest], Manifest]
    """Gives the template the form in which equal meanings are equal values."""
    strategy: Steps = ("spec", "strategy")
    rollout_after: Steps | None = None
    default_replicas: int = 1
    range_fields: Sequence[Steps] = (autoscalers.RANGE_FIELD,)
    """Where `size=Autoscale(...)` is written."""
    defaults_to_minimum: bool = False
    """Whether a deployment without a count starts at its autoscaler's minimum."""
    updated: Sequence[str] = ("status.updatedReplicas",)
    """Counts of current machines. The least one holds; only the first is 0 where absent."""
    node_name: Sequence[str] = ("status.nodeRef.name",)
    """Where a Machine may have the name of its Node."""
    drains: bool | None = True
    """None where that is up to each provider."""
    skip_drain: Steps | None = None
    """The label or annotation with which a Machine opts out."""
    skip_drain_values: Sequence[str] = ()
    """The values that count. If none is listed, any does."""
    drain_timeout: Steps | None = None
    default_drain_timeout: str | None = None
    explain_suspension: Callable[[Manifest, Objects], str | None] = lambda manifest, objects: None
    """Says why the controller does not look at a deployment at all. `spec.paused` is less."""

    def rolls_on(self, steps: Steps) -> bool:
        """Whether a change to this field makes a new MachineSet."""
        touches = any(within(steps, path) or within(path, steps) for path in self.rolling)
        return touches and not any(within(steps, path) for path in self.in_place)

    def read_recipe(self, holder: Manifest) -> Mapping[Steps, Any]:
        """The fields in which a MachineSet must equal its deployment, or be rolled away."""
        body = self.respell(holder).body
        found = (leaf for path in self.rolling for leaf in leaves(peek(body, path), path))
        return {
            steps: value for steps, value in found if value is not None and self.rolls_on(steps)
        }

    def is_drained(self, machine: Any) -> bool | None:
        """Whether a Machine, or a template of one, is drained. False if it opts out."""
        value = peek(machine, self.skip_drain) if self.skip_drain else None
        skips = value in self.skip_drain_values if self.skip_drain_values else value is not None
        return False if skips else self.drains


class Counts(NamedTuple):
    """A deployment's machines, as its status sums them up."""

    total: int
    updated: int
    available: int

    @property
    def outdated(self) -> int:
        return max(self.total - self.updated, 0)


class Deployment(Struct, frozen=True, dict=True):
    """A declared or live MachineDeployment."""

    layout: Layout
    manifest: Manifest

    @property
    def key(self) -> Key:
        return self.manifest.key

    @property
    def replicas(self) -> int:
        if (stated := self.manifest.get(REPLICAS, int)) is not None:
            return stated
        limits = self.layout.defaults_to_minimum and autoscalers.read_annotated_range(self.manifest)
        return limits[0] if limits else self.layout.default_replicas

    def choose_default_count(self, had: int) -> int:
        """Gives the count that it gets when an update takes `replicas` away."""
        if self.layout.defaults_to_minimum:
            return autoscalers.predict_default_count(self.manifest, had)
        return self.layout.default_replicas

    @property
    def revision(self) -> Any:
        """The number that its controller has given it; None if none has written it."""
        return peek(self.manifest.body, ("metadata", "annotations", self.layout.revision))

    @property
    def bounds(self) -> tuple[int, int] | None:
        """An autoscaler's bounds: from nodeplan's annotation, or else from the autoscaler's."""
        for path in self.layout.range_fields:
            self.manifest.get(path, str)  # Raises for a bound that is not known yet.
        own = self.manifest.annotation(marks.AUTOSCALE)
        if own in (None, autoscalers.EXTERNAL):
            return autoscalers.read_annotated_range(self.manifest)
        return autoscalers.parse_range(own)

    @property
    def range(self) -> Autoscale | None:
        limits = self.bounds
        return Autoscale(min=limits[0], max=limits[1]) if limits else None

    @property
    def is_paused(self) -> bool:
        return bool(self.manifest.get(PAUSED))

    def explain_suspension(self, objects: Objects) -> str | None:
        return self.layout.explain_suspension(self.manifest, objects)

    @property
    def drain_limit(self) -> str | None:
        """How long a drain may take. A time-out of zero is the same as none."""
        path = self.layout.drain_timeout
        limit = self.manifest.get(path) if path else None
        text = f"{limit}s" if isinstance(limit, int) else limit
        return text if parse_go_seconds(text) else self.layout.default_drain_timeout

    @property
    def strategy(self) -> str:
        return self.manifest.get((*self.layout.strategy, "type"), str) or "RollingUpdate"

    @property
    def pace_path(self) -> Steps:
        return *self.layout.strategy, PACE_BLOCKS.get(self.strategy, "rollingUpdate")

    @property
    def is_manual(self) -> bool:
        """Whether outdated machines stay until a person deletes or selects them."""
        orchestration = self.manifest.get((*self.pace_path, "orchestrationType"))
        return self.strategy == "OnDelete" or orchestration == "Manual"

    def compute_pace(self, count: int) -> Pace | None:
        """How it would roll `count` machines; None where a person sets the pace."""
        if self.strategy == "Recreate":
            return Pace(0, count)
        return None if self.is_manual else resolve_pace(self.manifest.get(self.pace_path), count)

    @property
    def rollout_after(self) -> str | None:
        """When a forced rollout is due, in UTC, so that it compares as text with other times."""
        path = self.layout.rollout_after
        return self.layout.respell(self.manifest).get(path, str) if path else None

    @cached_property
    def recipe(self) -> Mapping[Steps, Any]:
        return self.layout.read_recipe(self.manifest)

    @property
    def counts(self) -> Counts | None:
        """The counts in its status, which leaves out zeros; None until there is a status."""
        read = self.manifest.get
        if read("status.observedGeneration") is None and read("status.replicas") is None:
            return None
        first, *others = (read(path, int) for path in self.layout.updated)
        updated = min([first or 0, *(each for each in others if each is not None)])
        available = read("status.availableReplicas", int) or 0
        return Counts(read("status.replicas", int) or 0, updated, available)

    @property
    def is_observed(self) -> bool:
        """Whether the status describes the spec as it is now."""
        observed = self.manifest.get("status.observedGeneration", int)
        generation = self.manifest.get("metadata.generation", int) or 0
        return observed is not None and observed >= generation

    def list_fitting_sets(self, live: Objects) -> list[Manifest]:
        """Its MachineSets that have its template."""
        sets = list_owned(self.key, SET, live)
        return [each for each in sets if self.layout.read_recipe(each) == self.recipe]

    def find_kept_set(self, live: Objects, since: str = "") -> Manifest | None:
        """Finds the MachineSet that the controller keeps, of those that fit and are so new."""
        sets = self.list_fitting_sets(live)
        newer = (s for s in sets if (s.get("metadata.creationTimestamp", str) or "") >= since)
        return max(newer, key=count_members, default=None)


def resolve_pace(block: Any, replicas: int) -> Pace:
    """Resolves a `rollingUpdate` block as the controllers do."""

    def machines(name: str, *, round_up: bool) -> int:
        limit = SAFE_PACE[name] if dig(block, name) is None else block[name]
        if isinstance(limit, int) and limit >= 0:
            return limit
        if not (share := SHARE.fullmatch(str(limit))):
            raise Unreadable(name)
        return (int(share[1]) * replicas + (99 if round_up else 0)) // 100

    surge = machines("maxSurge", round_up=True)
    unavailable = machines("maxUnavailable", round_up=False)
    return Pace(surge, min(unavailable if surge or unavailable else 1, replicas))


def find_owner(manifest: Manifest, kind: str) -> Key | None:
    owners: list[Any] = manifest.get("metadata.ownerReferences", list) or []
    name = next((owner.get("name") for owner in owners if owner.get("kind") == kind), None)
    return Key(manifest.key.group, kind, manifest.key.namespace, name) if name else None


def list_owned(owner: Key, kind: str, objects: Objects) -> Sequence[Manifest]:
    """A deployment's MachineSets, or a MachineSet's Machines."""
    return objects.index(owner.group, kind, _list_owners).get(owner, ())


def _list_owners(manifest: Manifest) -> list[Hashable]:
    return [find_owner(manifest, SET if manifest.key.kind == MACHINE else DEPLOYMENT)]


def count_members(machine_set: Manifest) -> int:
    """The machines that it has, or is about to make."""
    return max(machine_set.get(f"{part}.replicas", int) or 0 for part in ("spec", "status"))


def drop_blanks(manifest: Manifest, paths: Iterable[FieldPath]) -> Manifest:
    """Drops the nulls and empty blocks that come and go when a controller writes these fields."""
    for path in paths:
        manifest = manifest.set(path, _prune(peek(manifest.body, path)))
    return manifest


def _prune(value: Any) -> Any:
    if isinstance(value, dict):
        pruned = {name: _prune(item) for name, item in value.items()}
        return {name: item for name, item in pruned.items() if item is not None} or None
    if isinstance(value, list):
        return [_prune(item) or item for item in value] or None
    return value
