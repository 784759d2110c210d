"""What the two kinds of MachineDeployment that are made from a MachineClass share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from nodeplan.kinds import autoscalers
from nodeplan.kinds.deployments import rules, selectors
from nodeplan.kinds.deployments.classes import CLASS, ClassKind, ClassReference
from nodeplan.kinds.deployments.deployment import DeploymentKind
from nodeplan.kinds.deployments.layout import PAUSED, REPLICAS, SELECTOR, SET, TEMPLATE, list_owned
from nodeplan.kinds.deployments.models import DeploymentArgs, ObjectMeta
from nodeplan.kinds.deployments.updates import Update, differs
from nodeplan.kinds.machines import (
    UNKNOWN_SPEC,
    Machines,
    MachineSpec,
    Rollout,
    count_machines,
    drop_surge,
)
from nodeplan.kinds.pools import count_held, list_machines
from nodeplan.kinds.protocol import Change, ChangeRule, Unit
from nodeplan.model import marks
from nodeplan.model.args import Autoscale
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.labels import find_failed_requirement
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Manifest,
    Steps,
    assoc,
    format_path,
    is_known,
    or_unknown,
    peek,
)
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.schema import to_wire
from nodeplan.model.values import replace

WRONG_CLASS = error("deployment-wrong-class", "This deployment cannot use that class")
CLASS_MISSING = error("deployment-class-missing", "Machine class does not exist")
CLASS_UNDECLARED = warning("deployment-class-undeclared", "Machine class is not declared here")
STRANDED = error("deployment-selector-change", "New selector would strand running machines")
MIXED_POOL = warning("deployment-mixed-pool", "Edited class replaces no machine")


class ClassDeploymentKind(DeploymentKind):
    class_kind: ClassVar[ClassKind]
    selector_label: ClassVar[str]
    """The label by which a deployment selects its machines, unless it is given a selector."""
    restart_field = (*TEMPLATE, "metadata", "annotations", marks.ROLLOUT_AFTER)
    zero_values: ClassVar[Mapping[str, Any]] = {PAUSED: False}
    """Values that vanish when the controller writes the object back."""

    def assemble(
        self, name: str, args: DeploymentArgs, served: Served, spec: Any, machine: Any
    ) -> Manifest:
        """Builds a deployment from its family's own fields, of its spec and of each Machine's."""
        metadata = to_wire(ObjectMeta, args.get("template_metadata", {}))
        template = {"metadata": metadata, "spec": machine}
        spec = {"replicas": UNKNOWN, "selector": None, **spec, "template": template}
        version = self.apis[0].api_version(served)
        manifest = Manifest.new(version, self.name, args["namespace"], name, spec=spec)
        manifest, size = selectors.add_selector(manifest, self.selector_label), args["size"]
        if not isinstance(size, Mapping):
            return manifest.set(REPLICAS, size)
        text = f"{size['min']}-{size['max']}" if is_known(size) else UNKNOWN
        return manifest.set(REPLICAS, size["min"]).set(autoscalers.RANGE_FIELD, text)

    def check_args(self, key: Key, args: DeploymentArgs, served: Served) -> Iterator[Diagnostic]:
        given = args.get("machine_class")
        if not isinstance(given, Key):
            return
        if (given.group, given.kind) != (key.group, CLASS):
            detail = f"{given} is a {given.kind} of {given.group}."
            fix = f"Pass a MachineClass from nodeplan.{self.family}."
        elif given.namespace != key.namespace and not self.class_kind.reference.crosses_namespaces:
            detail = f"The controller looks for it in {key.namespace}, not in {given.namespace}."
            fix = "Put the class and the deployment in one namespace."
        else:
            return
        yield WRONG_CLASS(detail, fix, at=key, field="machine_class")

    def read_size(self, manifest: Manifest) -> Autoscale | int:
        """Reads `size` back. Without known bounds, a range says where a pool starts."""
        deployment, is_scaled = self.read(manifest), autoscalers.is_scaled(manifest)
        count = deployment.replicas
        return deployment.range or (Autoscale(min=count, max=count) if is_scaled else count)

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        found = self.read(manifest)
        manifest = or_unknown(manifest.annotated, {found.layout.revision: None}) or manifest
        if not isinstance(manifest.body.get("spec"), dict):
            return manifest, ()
        # The controller leaves a count of zero out when it writes the object back.
        if not found.revision:
            manifest = or_unknown(self._set_first_count, manifest) or manifest
        # A count is always sent, since the server would drop one that is left out.
        return self._fill_replicas(manifest), ()

    def _set_first_count(self, manifest: Manifest) -> Manifest:
        """Starts a file with no count at its range's minimum, or else leaves it to another."""
        if manifest.get(REPLICAS) is not None:
            return manifest
        if limits := self.read(manifest).range:
            return manifest.set(REPLICAS, limits["min"])
        if autoscalers.is_scaled(manifest):
            return manifest
        return manifest.set(autoscalers.RANGE_FIELD, autoscalers.EXTERNAL)

    def comparable(self, manifest: Manifest) -> Manifest:
        manifest = self._fill_replicas(manifest)
        # Only a stored object gets them back: a declaration without one leaves it to other writers.
        if "status" in manifest.body or "generation" in manifest.body["metadata"]:
            for path, zero in self.zero_values.items():
                if peek(manifest.body, path) is None:
                    manifest = manifest.set(path, zero)
        return self.read(manifest).layout.respell(manifest)

    def _fill_replicas(self, manifest: Manifest) -> Manifest:
        if peek(manifest.body, REPLICAS) is not None:
            return manifest
        return manifest.set(REPLICAS, self.read(manifest).layout.default_replicas)

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        found = or_unknown(self.class_kind.reference.find_class, unit.primary, objects)
        return (found and or_unknown(self.class_kind.new_machine, found)) or UNKNOWN_SPEC

    def list_machines(self, deployment: Manifest, live: Objects) -> list[Machines]:
        """Its machines; one from before an edit of its class is outdated, whatever is reported."""
        sets = list_owned(deployment.key, SET, live)
        makers = {each.key.name: each for each in (deployment, *sets)}
        found = []
        for each in super().list_machines(deployment, live):
            maker = makers.get(each.group or "")
            machine_class = maker and self.class_kind.reference.find_class(maker, live)
            spec = machine_class and self.class_kind.find_earlier_spec(machine_class, each.created)
            if spec:
                each = replace(each, spec=replace(spec, version=each.spec.version), outdated=True)
            found.append(each)
        return found

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        rollout = super().rollout(change, scope)
        if rollout or not self.class_kind.reference.find_edited(change.unit.primary, scope):
            return rollout
        restored = self.list_restored(change, scope)
        headline = "only new machines get the edited class"
        if change.before and restored:
            every = count_machines(self.machines(change.before, scope.before))
            if len(restored) == every:
                headline = "its class goes back to the settings that its machines have"
        return Rollout(impact="new-only", spared=restored, headline=headline)

    def list_restored(self, change: Change, scope: Scope) -> list[str]:
        """Names the machines that an edit of their class makes current again."""
        if change.before is None:
            return []
        deployment, reference = change.before.primary, self.class_kind.reference
        live = reference.find_class(deployment, scope.before)
        edited = reference.find_class(change.unit.primary, scope.after)
        if not (live and edited and live.key == edited.key):
            return []
        # As the controller sees them: one of an older MachineSet stays outdated.
        return [
            each.name
            for each in super().list_machines(deployment, scope.before)
            if each.name
            and not each.outdated
            and self.class_kind.is_restored(live, edited, each.created)
        ]

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        deployment = live.get(unit.key) or unit.primary
        name = deployment.get(self.class_kind.reference.name_path, str)
        return {"machine_class": name, **super().outputs(unit, live)}


def drop_empty_taint_values(manifest: Manifest, path: Steps) -> Manifest:
    """Drops the empty values of taints, as a controller's write does."""
    taints = peek(manifest.body, path)
    if not isinstance(taints, list):
        return manifest
    return manifest.set(path, [assoc(t, "value", peek(t, "value") or None) for t in taints])


def check_class_exists(reference: ClassReference, unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    if target := reference.read_key(unit.primary):
        field = format_path(reference.name_path)
        yield from rules.check_exists(target, unit, field, scope, CLASS_MISSING, CLASS_UNDECLARED)


@rules.on_update
def _check_stranded(update: Update) -> Iterator[Diagnostic]:
    if not differs(update.change, SELECTOR):
        return
    labels = selectors.read_template_labels(update.old.manifest)
    count = count_held(update.before, update.scope.before)
    failed = find_failed_requirement(update.after.primary.get(SELECTOR), labels)
    if failed and count != 0:
        yield STRANDED(
            f"The running machines fail the test {failed}. The deployment would let go of "
            f"{update.kind.counted(count)} without deleting any, and start a second set.",
            "Keep the live selector. To change it, add the new labels to the template, apply, "
            "and change the selector once that rollout is over.",
            at=update.new.key,
            field=SELECTOR,
        )


def _check_mixed_pool(reference: ClassReference, update: Update) -> Iterator[Diagnostic]:
    edited = reference.find_edited(update.after.primary, update.scope)
    if edited is None or update.is_started:
        return
    assert isinstance(update.kind, ClassDeploymentKind)
    restored = update.kind.list_restored(update.change, update.scope)
    held = drop_surge(list_machines(update.before, update.scope.before), update.old.replicas)
    if (count := count_machines(each for each in held if each.name not in restored)) != 0:
        yield MIXED_POOL(
            f"{edited} changes in place, which leaves {update.kind.counted(count)} with the old "
            "settings. Later machines get the new ones, so the pool becomes mixed.",
            "Give the class rotate=True, or a new name, to replace the machines.",
            at=update.new.key,
        )


def list_change_rules(reference: ClassReference) -> Sequence[ChangeRule]:
    mixed_pool = rules.on_update(partial(_check_mixed_pool, reference))
    return *rules.CHANGE_RULES, _check_stranded, mixed_pool
