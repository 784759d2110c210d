"""MachineClass and MachineDeployment of cluster.k8s.io."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from nodeplan.capi_legacy import models, resources
from nodeplan.capi_legacy.layout import (
    BLANKABLE,
    CLASS_REF,
    CLUSTER_LABEL,
    GROUP,
    INLINE,
    KUBELET,
    LAYOUT,
    NODE_METADATA,
    REFERENCE,
    TAINTS,
)
from nodeplan.capi_legacy.resources import ANNOTATIONS, read_resources
from nodeplan.capi_legacy.rules import RULES, check_arguments, is_for_aws
from nodeplan.kinds.deployments import rules as shared
from nodeplan.kinds.deployments.class_deployment import ClassDeploymentKind, list_change_rules
from nodeplan.kinds.deployments.classes import CLASS, ClassKind, build_api, check_shared_edit
from nodeplan.kinds.deployments.deployment import HARMLESS, JUDGED
from nodeplan.kinds.deployments.layout import (
    DEPLOYMENT,
    MACHINE_SPEC,
    SAFE_PACE,
    TEMPLATE,
    Layout,
    drop_blanks,
)
from nodeplan.kinds.deployments.models import DeploymentArgs, ObjectMeta
from nodeplan.kinds.deployments.provider_spec import read_machine
from nodeplan.kinds.deployments.selectors import drop_selector
from nodeplan.kinds.facts import Links
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import MachineSpec
from nodeplan.kinds.nodes import Drain, NewNode, fingerprint, read_labels, read_taints
from nodeplan.kinds.protocol import Change, Read, Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import UNKNOWN, Key, Manifest, compact, or_unknown, peek
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.schema import from_wire, to_wire
from nodeplan.model.values import replace

_CONTROLLER = "Cluster API v0.1 with a provider"
_TEMPLATE_METADATA = (*TEMPLATE, "metadata")
_SAFE_STRATEGY = {"type": "RollingUpdate", "rollingUpdate": SAFE_PACE}
_WRITTEN_BACK = {
    "spec.minReadySeconds": 0,
    "spec.revisionHistoryLimit": 1,
    "spec.progressDeadlineSeconds": 600,
    "spec.template.spec.versions": {"kubelet": ""},
}


class MachineClassKind(ClassKind):
    family = "capi_legacy"
    reference = REFERENCE
    args = models.MachineClassArgs
    apis = (build_api(GROUP, CLASS, models.MachineClassBody, _CONTROLLER),)
    reads = REFERENCE.reads
    rules = (resources.check_resources, resources.check_allocatable)
    change_rules = (check_shared_edit,)

    def build(self, name: str, args: models.MachineClassArgs, served: Served) -> Sequence[Manifest]:
        version, body = self.apis[0].api_version(served), to_wire(models.MachineClassBody, args)
        manifest = Manifest.new(version, CLASS, args["namespace"], name, **body)
        for argument in ANNOTATIONS:
            manifest = resources.write_resources(manifest, argument, args.get(argument))
        return [manifest]

    def to_args(self, unit: Unit) -> dict[str, Any]:
        stated = {name: read_resources(unit.primary, name) for name in ANNOTATIONS}
        body = from_wire(models.MachineClassBody, unit.primary.body)
        return compact({"namespace": unit.key.namespace, **body, **stated})

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        return resources.move_to_annotations(manifest)

    def read_capacity(self, machine_class: Manifest) -> Mapping[str, Any] | None:
        return read_resources(machine_class, "capacity")


class MachineDeploymentKind(ClassDeploymentKind):
    """cluster.k8s.io's. With no finalizer, only a foreground deletion waits for its machines."""

    family = "capi_legacy"
    args = models.MachineDeploymentArgs
    apis = (build_api(GROUP, DEPLOYMENT, models.MachineDeploymentBody, _CONTROLLER),)
    layouts: ClassVar[Mapping[str, Layout]] = {"v1alpha1": LAYOUT}
    fields = Fields(harmless=HARMLESS, judged=(*JUDGED, "spec.template.**"))
    reads = (
        *REFERENCE.reads,
        Read(GROUP, "Cluster", "that a deployment's Cluster exists", names_only=True),
    )
    rules = (*shared.RULES, *RULES)
    change_rules = list_change_rules(REFERENCE)
    class_kind = MachineClassKind()
    selector_label = "nodeplan/deployment"

    def build(
        self, name: str, args: models.MachineDeploymentArgs, served: Served
    ) -> Sequence[Manifest]:
        spec = to_wire(models.SpecFields, args)
        # The controller completes a partial strategy with the same safe values.
        spec["strategy"] = spec.get("strategy", _SAFE_STRATEGY) or None
        machine = {"providerSpec": _build_source(args), **to_wire(models.MachineFields, args)}
        manifest = self.assemble(name, args, served, spec, machine)
        manifest = manifest.set(NODE_METADATA, to_wire(ObjectMeta, args.get("node_metadata")))
        return [manifest.set(CLUSTER_LABEL, args["cluster"]) if "cluster" in args else manifest]

    def check_args(self, key: Key, args: DeploymentArgs, served: Served) -> Iterator[Diagnostic]:
        yield from super().check_args(key, args, served)
        yield from check_arguments(key, args)

    def to_args(self, unit: Unit) -> dict[str, Any]:
        manifest = drop_selector(unit.primary, self.selector_label)
        cluster, strategy = manifest.get(CLUSTER_LABEL), manifest.get(LAYOUT.strategy, dict) or {}
        manifest = manifest.set(LAYOUT.strategy, None if strategy == _SAFE_STRATEGY else strategy)
        manifest = drop_blanks(manifest.set(CLUSTER_LABEL, None), BLANKABLE)
        machine_class, reference = REFERENCE.read_key(manifest), manifest.get(CLASS_REF, dict) or {}
        elsewhere = machine_class and reference.get("namespace") != unit.key.namespace
        return compact(
            {
                "namespace": unit.key.namespace,
                "cluster": cluster,
                "machine_class": machine_class,
                "machine_class_namespace": reference.get("namespace", "") if elsewhere else None,
                "machine_class_provider": reference.get("provider") if machine_class else None,
                "provider_spec": manifest.get(INLINE),
                "size": self.read_size(manifest),
                **from_wire(models.SpecFields, manifest.get("spec", dict) or {}),
                "template_metadata": from_wire(ObjectMeta, manifest.get(_TEMPLATE_METADATA)),
                "node_metadata": from_wire(ObjectMeta, manifest.get(NODE_METADATA)),
                **from_wire(models.MachineFields, manifest.get(MACHINE_SPEC, dict) or {}),
            }
        )

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        if self.read(manifest).revision:
            manifest = manifest.drop_defaults(_WRITTEN_BACK)
        return super().tidy(drop_blanks(manifest, BLANKABLE))

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        inline = peek(unit.primary.body, INLINE)
        spec = read_machine(inline) if inline else super().new_machine(unit, objects)
        return replace(spec, version=or_unknown(unit.primary.get, KUBELET) or None)

    def drain(self, change: Change, scope: Scope) -> Drain:
        """The core controllers drain nothing. Some providers do, and that for AWS does not."""
        is_abrupt = change.before and is_for_aws(change.before, scope.before)
        return Drain(happens=False) if is_abrupt else super().drain(change, scope)

    def links(self, unit: Unit) -> Links:
        return Links(
            references=lambda: REFERENCE.list_references(unit.primary),
            cluster=lambda: unit.primary.get(CLUSTER_LABEL, str),
        )

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        deployment, inline = unit.primary, unit.primary.get(INLINE)
        machine_class = None if inline else REFERENCE.find_class(deployment, objects)
        spec = machine_class.get("providerSpec") if machine_class else inline
        capacity, allocatable = (
            (machine_class and read_resources(machine_class, name)) or {}
            for name in ("capacity", "allocatable")
        )
        return NewNode(
            labels=read_labels(deployment.get((*NODE_METADATA, "labels"), dict)),
            join_taints=read_taints(deployment.get(TAINTS, list)),
            machine=spec and fingerprint([spec, capacity]),
            capacity=capacity,
            allocatable=allocatable,
        )


def _build_source(args: models.MachineDeploymentArgs) -> Any:
    machine_class, namespace = args.get("machine_class"), args["namespace"]
    if isinstance(machine_class, Key):
        namespace, machine_class = machine_class.namespace, machine_class.name
    reference = {
        "name": machine_class,
        "namespace": args.get("machine_class_namespace", namespace) or None,
        "provider": args.get("machine_class_provider"),
    }
    source = None if machine_class is None else {"machineClass": compact(reference)}
    # With neither, `check_args` has said so and the rules should keep quiet.
    return compact({"value": args.get("provider_spec"), "valueFrom": source}) or UNKNOWN


KINDS = (MachineClassKind(), MachineDeploymentKind())
