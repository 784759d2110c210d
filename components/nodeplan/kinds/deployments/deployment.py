"""What both kinds of MachineDeployment do."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from nodeplan.kinds import autoscalers
from nodeplan.kinds.billing import billed_as
from nodeplan.kinds.deployments.flavour import CLASS, DEPLOYMENT, TEMPLATE, Flavour
from nodeplan.kinds.deployments.machine_class import ClassKind
from nodeplan.kinds.deployments.models import DeploymentArgs
from nodeplan.kinds.deployments.progress import Counts, progress
from nodeplan.kinds.deployments.provider_spec import named_size
from nodeplan.kinds.deployments.quantities import size_of
from nodeplan.kinds.deployments.revisions import Extent, Revision, in_service, revisions
from nodeplan.kinds.deployments.selectors import TEMPLATE_LABELS
from nodeplan.kinds.deployments.size import REPLICAS, range_of
from nodeplan.kinds.deployments.surge import Pace
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import Machines, MachineSpec, Rollout, Scaling
from nodeplan.kinds.pools import Pool, machine_count
from nodeplan.kinds.protocol import Change, Readiness, Reference, Unit
from nodeplan.kinds.software import Software, image_in
from nodeplan.model.args import Autoscale, NodeSize
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    Unreadable,
    leaves,
    or_unknown,
    peek,
    steps_of,
    within,
)
from nodeplan.model.objects import Objects, Scope, Served

WRONG_CLASS = error("deployment-wrong-class", "This deployment cannot use that class")

PAUSED, STRATEGY = "spec.paused", "spec.strategy"
_HASH_LABEL = (*TEMPLATE_LABELS, "machine-template-hash")


class DeploymentKind(Pool):
    name = DEPLOYMENT
    noun = "machine"
    fields = Fields(judged=("**",))
    timeout_seconds = 3600
    flavour: ClassVar[Flavour]
    class_kind: ClassVar[ClassKind]
    default_replicas: ClassVar[int]
    applied_live: ClassVar[Sequence[FieldPath]] = ()
    """The parts of the template that change without a rollout."""
    zero_values: ClassVar[Mapping[str, Any]] = {PAUSED: False}
    """Values that vanish when the controller writes the object back."""

    @abstractmethod
    def capacity(self, machine_class: Manifest) -> Mapping[str, Any] | None:
        """The resources of one machine of a class."""

    def check_args(self, key: Key, args: DeploymentArgs, served: Served) -> Iterator[Diagnostic]:
        given = args.get("machine_class")
        if not isinstance(given, Key):
            return
        if (given.group, given.kind) != (key.group, CLASS):
            detail = f"{given} is a {given.kind} of {given.group}."
            fix = f"Pass a MachineClass from nodeplan.{self.family}."
        elif given.namespace != key.namespace and not self.flavour.crosses_namespaces:
            detail = f"The controller looks for it in {key.namespace}, not in {given.namespace}."
            fix = "Put the class and the deployment in one namespace."
        else:
            return
        yield WRONG_CLASS(detail, fix, at=key, field="machine_class")

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        # The controller leaves a count of zero out when it writes the object back.
        is_stored = peek(manifest.body, ("metadata", "annotations", self.flavour.revision))
        with suppress(Unreadable):
            manifest = manifest.annotated({self.flavour.revision: None})
        if not isinstance(manifest.body.get("spec"), dict):
            return manifest, ()
        # A count is always sent, since the server would drop one that is left out.
        with suppress(Unreadable):
            if manifest.get(REPLICAS) is None and not is_stored:
                if limits := range_of(manifest):
                    return manifest.set(REPLICAS, limits["min"]), ()
                if not autoscalers.is_scaled(manifest):
                    manifest = manifest.set(autoscalers.RANGE_FIELD, autoscalers.EXTERNAL)
        return self._with_replicas(manifest), ()

    def comparable(self, manifest: Manifest) -> Manifest:
        manifest = self._with_replicas(manifest)
        # Only a stored object gets them back: a declaration without one leaves it to other writers.
        if "status" in manifest.body or "generation" in manifest.body["metadata"]:
            for path, zero in self.zero_values.items():
                if peek(manifest.body, path) is None:
                    manifest = manifest.set(path, zero)
        return manifest

    def _with_replicas(self, manifest: Manifest) -> Manifest:
        is_set = peek(manifest.body, REPLICAS) is not None
        return manifest if is_set else manifest.set(REPLICAS, self.default_replicas)

    def references(self, unit: Unit) -> Iterator[Reference]:
        with suppress(Unreadable):
            if target := self.flavour.class_of(unit.primary):
                yield Reference(unit.key, self.flavour.name_path, target)

    def declared_count(self, unit: Unit) -> int:
        return self._wanted(unit.primary)

    def _wanted(self, deployment: Manifest) -> int:
        replicas = deployment.get(REPLICAS, int)
        return self.default_replicas if replicas is None else replicas

    def live_count(self, unit: Unit, live: Objects) -> int | None:
        deployment = live.get(unit.key) or unit.primary
        if (counts := Counts.of(deployment)) is None:
            return None
        # Surge machines go by themselves; counting them would make a plan look like a shrink.
        return min(counts.total, self._wanted(deployment)) if counts.outdated else counts.total

    def node_size(self, unit: Unit, objects: Objects) -> NodeSize | None:
        key = self.flavour.class_of(in_service(unit.primary, objects))
        machine_class = objects.get(key) if key else None
        if machine_class is None:
            return None
        return size_of(self.capacity(machine_class)) or named_size(
            *map(machine_class.get, ("providerSpec", "provider", "nodeTemplate.instanceType"))
        )

    def machine_type(self, unit: Unit, objects: Objects) -> MachineType | None:
        key = self.flavour.class_of(in_service(unit.primary, objects))
        paths = ("providerSpec", "nodeTemplate.instanceType", "nodeTemplate.region")
        found = objects.get(key) if key else None
        return billed_as(*map(found.get, paths)) if found else None

    def software(self, unit: Unit, live: Objects) -> Software:
        key = self.flavour.class_of(in_service(unit.primary, live))
        found, machine = live.get(key) if key else None, unit.primary.get((*TEMPLATE, "spec"))
        spec = found.get("providerSpec") if found else peek(machine, "providerSpec.value")
        return Software(peek(machine, "versions.kubelet"), image_in(spec))

    def autoscale(self, unit: Unit) -> Autoscale | None:
        return range_of(unit.primary)

    def scaling(self, unit: Unit) -> Scaling:
        return Scaling(
            field=(unit.key, REPLICAS),
            range=or_unknown(self.autoscale, unit),
            external=autoscalers.is_scaled(unit.primary),
        )

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        version, image = or_unknown(self.software, unit, objects) or (None, None)
        return MachineSpec(
            size=or_unknown(self.node_size, unit, objects),
            type=or_unknown(self.machine_type, unit, objects),
            version=version,
            image=image,
        )

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        count = self.live_count(unit, live)
        count = self.declared_count(unit) if count is None else count
        return [Machines(spec=self.new_machine(unit, live), count=count)]

    def rolls_on(self, steps: Steps) -> bool:
        """Whether a change to this field makes a new MachineSet."""
        exempt = any(within(steps, path) for path in (_HASH_LABEL, *self.applied_live))
        return (within(steps, TEMPLATE) or within(TEMPLATE, steps)) and not exempt

    def starts_rollout(self, change: Change) -> bool:
        """A new template starts one; unpausing or a new strategy sets an unfinished one going."""
        if any(self.rolls_on(difference.steps) for difference in change.differences):
            return True
        counts = Counts.of(change.before.primary) if change.before else None
        resumed = differs(change, PAUSED) or differs(change, STRATEGY)
        return bool(resumed and counts and counts.outdated and not settled(change, PAUSED))

    def class_is_edited(self, unit: Unit, scope: Scope) -> bool:
        with suppress(Unreadable):
            key = self.flavour.class_of(unit.primary)
            return key is not None and self.class_kind.is_edited(key, scope)
        return False

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if change.before is None or change.after is None:
            return None
        if self.starts_rollout(change):
            was, strategy = machine_count(change.before, scope.before), settled(change, STRATEGY)
            try:
                will = was if self.autoscale(change.after) else self.declared_count(change.after)
                if was is None or will is None:
                    return self.unpaced(strategy, was)
                extent = self._extent(change, scope, was, will)
                if extent.outdated:
                    return self.paced(strategy, extent)
            except Unreadable:
                return self.unpaced(strategy, was)
        if self.class_is_edited(change.after, scope):
            return Rollout(impact="new-only", headline="only new machines get the edited class")
        return None

    def _extent(self, change: Change, scope: Scope, was: int, will: int) -> Extent:
        """The controller reuses a MachineSet that has the template, and keeps its machines."""
        found = revisions(change.before.key, scope.before) if change.before else ()
        reused = next((each for each in found if self._has_template(each, change)), None)
        if reused is None or not reused.machines:
            return Extent(was=was, will=will, outdated=min(was, will))
        going = sum(each.machines for each in found) - min(reused.machines, will)
        outdated = min(was, will, going - max(was - will, 0))
        return Extent(was=was, will=will, outdated=max(outdated, 0), spared=reused.available)

    def _has_template(self, revision: Revision, change: Change) -> bool:
        manifests = [revision.machine_set, *(u.primary for u in (change.before, change.after) if u)]
        paths = {
            steps for each in manifests for steps, _ in leaves(each.body.get("spec"), ("spec",))
        }
        return all(
            _pruned(peek(revision.machine_set.body, steps)) == _pruned(settled(change, steps))
            for steps in paths
            if self.rolls_on(steps)
        )

    def paced(self, strategy: Any, extent: Extent) -> Rollout:
        pace = Pace.of(peek(strategy, "rollingUpdate"), extent.will)
        at_a_time = min(pace.surge + pace.unavailable, extent.outdated)
        headline = f"rolls {self.counted(extent.outdated)}, {at_a_time} at a time"
        return Rollout(
            impact="roll",
            headline=headline,
            lowest_nodes=max(extent.will - pace.unavailable, min(extent.spared, extent.will)),
            nodes_replaced=extent.outdated,
        )

    def unpaced(self, strategy: Any, was: int | None) -> Rollout:
        """The same when the size or the pace is not known yet."""
        return Rollout(impact="roll", headline=f"rolls {self.counted(was)}")

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        deployment = live.get(unit.key) or unit.primary
        return progress(deployment, self._wanted(deployment), self.flavour.revision)

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        deployment = live.get(unit.key) or unit.primary
        counts = Counts.of(deployment)
        return {
            "machine_class": deployment.get(self.flavour.name_path, str),
            "updated_replicas": counts.updated if counts else None,
            "available_replicas": counts.available if counts else None,
        }


def differs(change: Change, path: FieldPath) -> bool:
    return any(
        within(difference.steps, path) or within(steps_of(path), difference.steps)
        for difference in change.differences
    )


def settled(change: Change, path: FieldPath) -> Any:
    """A field as the apply leaves it. What is not declared stays as another writer set it."""
    unit = change.after if differs(change, path) else change.before or change.after
    return peek(unit.primary.body, path) if unit else None


def without_blanks(manifest: Manifest, paths: Iterable[FieldPath]) -> Manifest:
    """Drops the nulls and empty blocks that come and go when a controller writes these fields."""
    for path in paths:
        manifest = manifest.set(path, _pruned(peek(manifest.body, path)))
    return manifest


def _pruned(value: Any) -> Any:
    if isinstance(value, dict):
        pruned = {name: _pruned(item) for name, item in value.items()}
        return {name: item for name, item in pruned.items() if item is not None} or None
    if isinstance(value, list):
        return [_pruned(item) or item for item in value] or None
    return value
