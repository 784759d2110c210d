"""MachineClass and MachineDeployment of machine.sapcloud.io."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from nodeplan.gardener import class_rules, deployment_rules, models
from nodeplan.gardener.layout import (
    BLANKABLE,
    CLASS_REF,
    GROUP,
    LAYOUT,
    NODE_TEMPLATE,
    REFERENCE,
    SECRET_REFS,
    TAINTS,
)
from nodeplan.gardener.readiness import diagnose
from nodeplan.kinds.deployments import rules as shared
from nodeplan.kinds.deployments.class_deployment import ClassDeploymentKind, list_change_rules
from nodeplan.kinds.deployments.classes import CLASS, ClassKind, build_api, check_shared_edit
from nodeplan.kinds.deployments.deployment import HARMLESS, JUDGED
from nodeplan.kinds.deployments.layout import (
    DEPLOYMENT,
    MACHINE,
    MACHINE_SPEC,
    PACE_BLOCKS,
    PAUSED,
    SAFE_PACE,
    SET,
    TEMPLATE,
    Deployment,
    Layout,
    drop_blanks,
)
from nodeplan.kinds.deployments.models import ObjectMeta
from nodeplan.kinds.deployments.quantities import respell_quantity
from nodeplan.kinds.deployments.selectors import drop_selector
from nodeplan.kinds.facts import Links
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.nodes import INSTANCE_TYPE, NewNode, fingerprint, read_labels, read_taints
from nodeplan.kinds.protocol import Deletion, Read, Readiness, Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Manifest,
    assoc,
    compact,
    dig,
    or_unknown,
    peek,
)
from nodeplan.model.objects import Objects, Served
from nodeplan.model.schema import from_wire, to_wire

_CONTROLLER = "Gardener's machine-controller-manager"
_WRITTEN_ANNOTATIONS = (
    "node.machine.sapcloud.io/trigger-deletion-by-mcm",
    "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time",
    "safety.machine.sapcloud.io/unfreeze",
)


class MachineClassKind(ClassKind):
    family = "gardener"
    reference = REFERENCE
    args = models.MachineClassArgs
    apis = (build_api(GROUP, CLASS, models.MachineClassBody, _CONTROLLER),)
    reads = (*REFERENCE.reads, Read("", "Secret", "that a class's Secrets exist", names_only=True))
    deletion = Deletion(advice="The controller lets a class go once no Machine names it.")
    rules = class_rules.RULES
    change_rules = (check_shared_edit, *class_rules.CHANGE_RULES)

    def build(self, name: str, args: models.MachineClassArgs, served: Served) -> Sequence[Manifest]:
        body = to_wire(models.MachineClassBody, args)
        for field in SECRET_REFS:
            if isinstance(body.get(field), dict):
                namespace = body[field].get("namespace", args["namespace"])
                body = assoc(body, (field, "namespace"), namespace or None)
        version = self.apis[0].api_version(served)
        return [Manifest.new(version, CLASS, args["namespace"], name, **body)]

    def to_args(self, unit: Unit) -> dict[str, Any]:
        body, namespace = unit.primary.body, unit.key.namespace
        for field in SECRET_REFS:
            if field in body:
                given = peek(body, (field, "namespace")) or ""
                body = assoc(body, (field, "namespace"), None if given == namespace else given)
        return {"namespace": namespace, **from_wire(models.MachineClassBody, body)}

    def comparable(self, manifest: Manifest) -> Manifest:
        for path in ("nodeTemplate.capacity", "nodeTemplate.virtualCapacity"):
            if isinstance(resources := peek(manifest.body, path), dict):
                amounts = {name: respell_quantity(quantity) for name, quantity in resources.items()}
                manifest = manifest.set(path, amounts or None)
        return manifest

    def read_capacity(self, machine_class: Manifest) -> Mapping[str, Any] | None:
        return machine_class.get("nodeTemplate.capacity", dict)


class MachineDeploymentKind(ClassDeploymentKind):
    family = "gardener"
    args = models.MachineDeploymentArgs
    # If the garbage collector drops `foregroundDeletion` just as the controller drops its own
    # finalizer, the controller tries for ever to put the first one back.
    deletion = Deletion(in_background=True)
    apis = (build_api(GROUP, DEPLOYMENT, models.MachineDeploymentBody, _CONTROLLER),)
    layouts: ClassVar[Mapping[str, Layout]] = {"v1alpha1": LAYOUT}
    fields = Fields(
        orders=("*.sapcloud.io/*",),
        # A Node that has one of these conditions counts as failed, and is replaced.
        unconfirmed=("spec.template.spec.nodeConditions",),
        harmless=(*HARMLESS, "spec.autoPreserveFailedMachineMax"),
        judged=(
            *(*JUDGED, "spec.template.**", "spec.rollbackTo.**"),
            *(f"spec.strategy.inPlaceUpdate.{name}" for name in (*SAFE_PACE, "orchestrationType")),
        ),
    )
    reads = (
        *(
            Read(GROUP, kind, "what the machines were made from", for_readiness=True)
            for kind in (SET, CLASS)
        ),
        Read(GROUP, MACHINE, "which machines a deployment has"),
    )
    rules = (*shared.RULES, *deployment_rules.RULES)
    change_rules = (*list_change_rules(REFERENCE), deployment_rules.check_in_place_update)
    class_kind = MachineClassKind()
    # The controller groups a deployment's machines by this label when it paces their replacement.
    selector_label = "name"
    zero_values: ClassVar[Mapping[str, Any]] = {
        PAUSED: False,
        "spec.minReadySeconds": 0,
        "spec.autoPreserveFailedMachineMax": 0,
    }

    def build(
        self, name: str, args: models.MachineDeploymentArgs, served: Served
    ) -> Sequence[Manifest]:
        machine_class = args["machine_class"]
        reference = {
            "apiGroup": args.get("machine_class_api_group"),
            "kind": args.get("machine_class_kind", CLASS),
            "name": machine_class.name if isinstance(machine_class, Key) else machine_class,
        }
        spec = to_wire(models.SpecFields, args)
        spec["strategy"] = _complete_strategy(spec.get("strategy", {}))
        machine = {"class": compact(reference), **to_wire(models.MachineFields, args)}
        return [self.assemble(name, args, served, spec, machine)]

    def to_args(self, unit: Unit) -> dict[str, Any]:
        manifest = drop_selector(unit.primary, self.selector_label)
        strategy = _abridge_strategy(manifest.get(LAYOUT.strategy, dict) or {})
        manifest = manifest.set(LAYOUT.strategy, strategy)
        kind = manifest.get((*CLASS_REF, "kind"))
        metadata = from_wire(ObjectMeta, manifest.get((*TEMPLATE, "metadata")))
        return compact(
            {
                "namespace": unit.key.namespace,
                "machine_class": REFERENCE.read_key(manifest) or "",
                "machine_class_kind": None if kind == CLASS else kind,
                "machine_class_api_group": manifest.get((*CLASS_REF, "apiGroup")),
                "size": self.read_size(manifest),
                **from_wire(models.SpecFields, manifest.get("spec", dict) or {}),
                "template_metadata": metadata or None,
                **from_wire(models.MachineFields, manifest.get(MACHINE_SPEC, dict) or {}),
            }
        )

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        found = deployment_rules.check_file(manifest)
        manifest = drop_blanks(manifest, BLANKABLE).set((*CLASS_REF, "namespace"), None)
        return super().tidy(or_unknown(_drop_written_marks, manifest) or manifest)[0], found

    def links(self, unit: Unit) -> Links:
        # A controller serves one namespace and one cluster, so the namespace names it.
        references = partial(REFERENCE.list_references, unit.primary)
        return Links(references=references, cluster=unit.key.namespace)

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        deployment, machine_class = unit.primary, REFERENCE.find_class(unit.primary, objects)
        body = machine_class.body if machine_class else {}
        template = dig(body, "nodeTemplate", dict) or {}
        derived = {
            INSTANCE_TYPE: template.get("instanceType"),
            "kubernetes.io/arch": template.get("architecture"),
        }
        declared = deployment.get((*NODE_TEMPLATE, "metadata", "labels"), dict)
        zone = dig(template, "zone", str)
        return NewNode(
            labels=read_labels(derived) | read_labels(declared),
            taints=read_taints(deployment.get(TAINTS, list)),
            zones=[zone] if zone else None,
            machine=fingerprint([body.get("providerSpec"), template]) if body else None,
            capacity=read_labels(template.get("capacity")),
            allocatable=read_labels(template.get("virtualCapacity")),
            relabels=True,
        )

    def explain_wait(self, deployment: Deployment, live: Objects, seen: str) -> Readiness:
        return diagnose(deployment, live, seen)


def _drop_written_marks(manifest: Manifest) -> Manifest:
    labels = {name: value for name, value in manifest.labels.items() if name != "freeze"}
    manifest = manifest.annotated(dict.fromkeys(_WRITTEN_ANNOTATIONS))
    return manifest.set("metadata.labels", labels or None)


def _build_default_pace(strategy_type: str) -> dict[str, Any]:
    in_place = {"orchestrationType": "Auto"} if strategy_type == "InPlaceUpdate" else {}
    return {**SAFE_PACE, **in_place}


def _infer_type(strategy: Mapping[str, Any]) -> str:
    in_place = "inPlaceUpdate" in strategy and "rollingUpdate" not in strategy
    return "InPlaceUpdate" if in_place else "RollingUpdate"


def _complete_strategy(strategy: Any) -> Any:
    """Fills a strategy's gaps. The controller defaults nothing, and ignores one with a gap."""
    if strategy is UNKNOWN:
        return strategy
    strategy = {"type": _infer_type(strategy), **strategy}
    name = PACE_BLOCKS.get(strategy["type"])
    if name and (block := strategy.get(name, {})) is not UNKNOWN:
        strategy[name] = _build_default_pace(strategy["type"]) | block
    return strategy


def _abridge_strategy(strategy: dict[str, Any]) -> dict[str, Any] | None:
    """Drops what `_complete_strategy` would give back, but keeps any chosen pace whole."""
    name = PACE_BLOCKS.get(dig(strategy, "type", str) or "")
    if name and strategy.get(name) == _build_default_pace(strategy["type"]):
        strategy = assoc(strategy, name, None)
    if strategy.get("type") == _infer_type(strategy):
        strategy = assoc(strategy, "type", None)
    return strategy or None


KINDS = (MachineClassKind(), MachineDeploymentKind())
