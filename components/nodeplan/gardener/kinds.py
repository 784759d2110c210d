"""MachineClass and MachineDeployment of machine.sapcloud.io."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from nodeplan.gardener import class_rules, deployment_rules, models
from nodeplan.gardener.flavour import (
    CLASS_REF,
    GARDENER,
    GROUP,
    MACHINE_SPEC,
    NODE_TEMPLATE,
    PACE_BLOCKS,
    SECRET_REFS,
    TAINTS,
)
from nodeplan.gardener.nodes import GardenerNodes
from nodeplan.gardener.readiness import diagnosed, is_manual
from nodeplan.kinds.deployments import rules as shared
from nodeplan.kinds.deployments.deployment import PAUSED, STRATEGY, DeploymentKind, without_blanks
from nodeplan.kinds.deployments.flavour import CLASS, DEPLOYMENT, SET, TEMPLATE
from nodeplan.kinds.deployments.machine_class import ClassKind
from nodeplan.kinds.deployments.models import ObjectMeta
from nodeplan.kinds.deployments.progress import is_observed
from nodeplan.kinds.deployments.quantities import canonical
from nodeplan.kinds.deployments.revisions import Extent
from nodeplan.kinds.deployments.selectors import SELECTOR, with_selector, without_selector
from nodeplan.kinds.deployments.size import size_argument, sized
from nodeplan.kinds.deployments.surge import SAFE_PACE, Pace
from nodeplan.kinds.deployments.taints import with_plain_taints
from nodeplan.kinds.machines import Rollout
from nodeplan.kinds.protocol import Api, Read, Readiness, Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.durations import canonical_duration
from nodeplan.model.manifest import (
    UNKNOWN,
    Key,
    Manifest,
    Steps,
    Unreadable,
    assoc,
    compact,
    dig,
    peek,
)
from nodeplan.model.objects import Objects, Served
from nodeplan.model.schema import from_wire, shape_of, to_wire

_CONTROLLER = "Gardener's machine-controller-manager"
# The controller groups a deployment's machines by this label when it paces their replacement.
_SELECTOR_LABEL = "name"
_WRITTEN_ANNOTATIONS = (
    "node.machine.sapcloud.io/trigger-deletion-by-mcm",
    "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time",
    "safety.machine.sapcloud.io/unfreeze",
)
_MACHINE_FIELDS = shape_of(models.MachineFields).named(wire=True)
_BLANKABLE = ((*TEMPLATE, "metadata"), NODE_TEMPLATE)
_DROPPED_WHEN_FALSY = (
    (*CLASS_REF, "apiGroup"),
    (*MACHINE_SPEC, "providerID"),
    (*NODE_TEMPLATE, "spec", "unschedulable"),
)


class MachineClassKind(ClassKind):
    family = "gardener"
    flavour = GARDENER
    args = models.MachineClassArgs
    apis = (
        Api(
            group=GROUP,
            kind=CLASS,
            plural="machineclasses",
            versions={"v1alpha1": models.MachineClassBody},
            controller=_CONTROLLER,
        ),
    )
    reads = (*GARDENER.reads, Read("", "Secret", "that a class's Secrets exist", names_only=True))
    release_advice = "The controller lets a class go once no Machine names it."
    rules = class_rules.RULES
    change_rules = (shared.edit_reaches_others, *class_rules.CHANGE_RULES)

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
                amounts = {name: canonical(quantity) for name, quantity in resources.items()}
                manifest = manifest.set(path, amounts or None)
        return manifest


class MachineDeploymentKind(GardenerNodes, DeploymentKind):
    family = "gardener"
    flavour = GARDENER
    args = models.MachineDeploymentArgs
    # If the garbage collector drops `foregroundDeletion` just as the controller drops its own
    # finalizer, the controller tries for ever to put the first one back.
    stamps: ClassVar[Mapping[str, str]] = {"pulumi.com/deletionPropagationPolicy": "background"}
    apis = (
        Api(
            group=GROUP,
            kind=DEPLOYMENT,
            plural="machinedeployments",
            versions={"v1alpha1": models.MachineDeploymentBody},
            controller=_CONTROLLER,
        ),
    )
    reads = tuple(
        Read(GROUP, kind, "whether a failed machine belongs to this rollout", for_readiness=True)
        for kind in (SET, CLASS)
    )
    rules = (*shared.DEPLOYMENT_RULES, *deployment_rules.RULES)
    change_rules = (*shared.DEPLOYMENT_CHANGE_RULES, *deployment_rules.CHANGE_RULES)
    class_kind = MachineClassKind()
    default_replicas = 0
    applied_live = (
        (*CLASS_REF, "kind"),
        *((*MACHINE_SPEC, name) for name in _MACHINE_FIELDS if name != "providerID"),
    )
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
        spec = {"replicas": UNKNOWN, "selector": None, **to_wire(models.SpecFields, args)}
        spec["strategy"] = _completed(spec.get("strategy", {}))
        spec["template"] = {
            "metadata": to_wire(ObjectMeta, args.get("template_metadata", {})),
            "spec": {"class": compact(reference), **to_wire(models.MachineFields, args)},
        }
        version = self.apis[0].api_version(served)
        manifest = Manifest.new(version, DEPLOYMENT, args["namespace"], name, spec=spec)
        return [sized(with_selector(manifest, _SELECTOR_LABEL), args["size"])]

    def to_args(self, unit: Unit) -> dict[str, Any]:
        manifest = without_selector(unit.primary, _SELECTOR_LABEL)
        manifest = manifest.set(STRATEGY, _abridged(manifest.get(STRATEGY, dict) or {}))
        kind = manifest.get((*CLASS_REF, "kind"))
        metadata = from_wire(ObjectMeta, manifest.get((*TEMPLATE, "metadata")))
        return compact(
            {
                "namespace": unit.key.namespace,
                "machine_class": self.flavour.class_of(manifest) or "",
                "machine_class_kind": None if kind == CLASS else kind,
                "machine_class_api_group": manifest.get((*CLASS_REF, "apiGroup")),
                "size": size_argument(manifest, self.declared_count(unit)),
                **from_wire(models.SpecFields, manifest.get("spec", dict) or {}),
                "template_metadata": metadata or None,
                **from_wire(models.MachineFields, manifest.get(MACHINE_SPEC, dict) or {}),
            }
        )

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        found = deployment_rules.tidying_notes(manifest)
        manifest = without_blanks(manifest, _BLANKABLE).set((*CLASS_REF, "namespace"), None)
        with suppress(Unreadable):
            manifest = manifest.annotated(dict.fromkeys(_WRITTEN_ANNOTATIONS))
            labels = {name: value for name, value in manifest.labels.items() if name != "freeze"}
            manifest = manifest.set("metadata.labels", labels or None)
        return super().tidy(manifest)[0], found

    def comparable(self, manifest: Manifest) -> Manifest:
        manifest = with_plain_taints(super().comparable(manifest), TAINTS)
        for name in _MACHINE_FIELDS:
            if name.endswith("Timeout"):
                field = (*MACHINE_SPEC, name)
                manifest = manifest.set(field, canonical_duration(peek(manifest.body, field)))
        for path in _DROPPED_WHEN_FALSY:
            manifest = manifest.set(path, peek(manifest.body, path) or None)
        return without_blanks(manifest, (*_BLANKABLE, SELECTOR))

    def capacity(self, machine_class: Manifest) -> Mapping[str, Any] | None:
        return machine_class.get("nodeTemplate.capacity", dict)

    def rolls_on(self, steps: Steps) -> bool:
        return super().rolls_on(steps) or steps[:2] == ("spec", "rollbackTo")

    def paced(self, strategy: Any, extent: Extent) -> Rollout:
        if peek(strategy, "type") == "RollingUpdate":
            return super().paced(strategy, extent)
        block = peek(strategy, "inPlaceUpdate")
        if peek(strategy, "type") != "InPlaceUpdate" or peek(block, "orchestrationType") != "Auto":
            return self.unpaced(strategy, extent.was)
        # Each surge machine takes an old one's place, which goes whether or not the new one is up.
        pace = Pace.of(block, extent.will)
        replaced = min(pace.surge, extent.outdated)
        updated = extent.outdated - replaced
        at_a_time = min(pace.surge + pace.unavailable, updated)
        parts = (
            updated and f"updates {self.counted(updated)} in place, {at_a_time} at a time",
            replaced and f"replaces {self.counted(replaced)}",
        )
        return Rollout(
            impact="roll",
            headline="; ".join(part for part in parts if part),
            lowest_nodes=extent.will - max(pace.unavailable, replaced),
            nodes_replaced=replaced,
        )

    def unpaced(self, strategy: Any, was: int | None) -> Rollout:
        if peek(strategy, "type") == "Recreate":
            headline = f"DESTROYS {self.counted(was)}, then creates new ones"
            return Rollout(impact="recreate", headline=headline)
        if peek(strategy, "type") == "InPlaceUpdate":
            headline = f"updates {self.counted(was)} in place"
            replaced = 0 if is_manual(strategy) else None
            return Rollout(impact="roll", headline=headline, nodes_replaced=replaced)
        return super().unpaced(strategy, was)

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        counted = super().readiness(unit, live, rotating=rotating)
        deployment = live.get(unit.key) or unit.primary
        if counted.state != "waiting" or not is_observed(deployment):
            return counted
        return diagnosed(deployment, live, counted.message)


def _defaults(strategy_type: str) -> dict[str, Any]:
    in_place = {"orchestrationType": "Auto"} if strategy_type == "InPlaceUpdate" else {}
    return {**SAFE_PACE, **in_place}


def _implied_type(strategy: Mapping[str, Any]) -> str:
    in_place = "inPlaceUpdate" in strategy and "rollingUpdate" not in strategy
    return "InPlaceUpdate" if in_place else "RollingUpdate"


def _completed(strategy: Any) -> Any:
    """The controller defaults nothing, and ignores a deployment whose strategy has a gap."""
    if strategy is UNKNOWN:
        return strategy
    strategy = {"type": _implied_type(strategy), **strategy}
    name = PACE_BLOCKS.get(strategy["type"])
    if name and (block := strategy.get(name, {})) is not UNKNOWN:
        strategy[name] = _defaults(strategy["type"]) | block
    return strategy


def _abridged(strategy: dict[str, Any]) -> dict[str, Any] | None:
    """What `_completed` needs to give this strategy back, with any chosen pace kept whole."""
    name = PACE_BLOCKS.get(dig(strategy, "type", str) or "")
    if name and strategy.get(name) == _defaults(strategy["type"]):
        strategy = assoc(strategy, name, None)
    if strategy.get("type") == _implied_type(strategy):
        strategy = assoc(strategy, "type", None)
    return strategy or None


KINDS = (MachineClassKind(), MachineDeploymentKind())
