"""MachineClass and MachineDeployment of cluster.k8s.io."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from nodeplan.capi_legacy import models, resources
from nodeplan.capi_legacy.flavour import (
    CAPI,
    CLASS_REF,
    CLUSTER_LABEL,
    GROUP,
    INLINE,
    MACHINE_SPEC,
    NODE_METADATA,
    TAINTS,
)
from nodeplan.capi_legacy.nodes import LegacyNodes
from nodeplan.capi_legacy.rules import RULES, argument_problems
from nodeplan.kinds.billing import billed_as
from nodeplan.kinds.deployments import rules as shared
from nodeplan.kinds.deployments.deployment import STRATEGY, DeploymentKind, without_blanks
from nodeplan.kinds.deployments.flavour import CLASS, DEPLOYMENT, TEMPLATE
from nodeplan.kinds.deployments.machine_class import ClassKind
from nodeplan.kinds.deployments.models import DeploymentArgs, ObjectMeta
from nodeplan.kinds.deployments.provider_spec import named_size
from nodeplan.kinds.deployments.secrets import secrets_in
from nodeplan.kinds.deployments.selectors import SELECTOR, with_selector, without_selector
from nodeplan.kinds.deployments.size import size_argument, sized
from nodeplan.kinds.deployments.surge import SAFE_STRATEGY
from nodeplan.kinds.deployments.taints import with_plain_taints
from nodeplan.kinds.protocol import Api, Read, Unit
from nodeplan.model.args import NodeSize
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import UNKNOWN, Key, Manifest, Steps, compact, peek
from nodeplan.model.objects import Objects, Served
from nodeplan.model.schema import from_wire, to_wire

_CONTROLLER = "Cluster API v0.1 with a provider"
_SELECTOR_LABEL = "nodeplan/deployment"
_TEMPLATE_METADATA = (*TEMPLATE, "metadata")
_BLANKABLE = (_TEMPLATE_METADATA, NODE_METADATA)
_WRITTEN_BACK = {
    "spec.minReadySeconds": 0,
    "spec.revisionHistoryLimit": 1,
    "spec.progressDeadlineSeconds": 600,
    "spec.template.spec.versions": {"kubelet": ""},
}


class MachineClassKind(ClassKind):
    family = "capi_legacy"
    flavour = CAPI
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
    reads = CAPI.reads
    rules = (resources.resources_valid, resources.within_capacity)
    change_rules = (shared.edit_reaches_others,)

    def build(self, name: str, args: models.MachineClassArgs, served: Served) -> Sequence[Manifest]:
        version, body = self.apis[0].api_version(served), to_wire(models.MachineClassBody, args)
        manifest = Manifest.new(version, CLASS, args["namespace"], name, **body)
        for argument in resources.ANNOTATIONS:
            manifest = resources.stating(manifest, argument, args.get(argument))
        return [manifest]

    def to_args(self, unit: Unit) -> dict[str, Any]:
        stated = {name: resources.stated(unit.primary, name) for name in resources.ANNOTATIONS}
        body = from_wire(models.MachineClassBody, unit.primary.body)
        return compact({"namespace": unit.key.namespace, **body, **stated})

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        return resources.moved_to_annotations(manifest)


class MachineDeploymentKind(LegacyNodes, DeploymentKind):
    family = "capi_legacy"
    flavour = CAPI
    args = models.MachineDeploymentArgs
    apis = (
        Api(
            group=GROUP,
            kind=DEPLOYMENT,
            plural="machinedeployments",
            versions={"v1alpha1": models.MachineDeploymentBody},
            controller=_CONTROLLER,
        ),
    )
    reads = (Read(GROUP, "Cluster", "that a deployment's Cluster exists", names_only=True),)
    rules = (*shared.DEPLOYMENT_RULES, *RULES)
    change_rules = shared.DEPLOYMENT_CHANGE_RULES
    class_kind = MachineClassKind()
    default_replicas = 1

    def build(
        self, name: str, args: models.MachineDeploymentArgs, served: Served
    ) -> Sequence[Manifest]:
        spec = {"replicas": UNKNOWN, "selector": None, **to_wire(models.SpecFields, args)}
        # The controller completes a partial strategy with the same safe values.
        spec["strategy"] = spec.get("strategy", SAFE_STRATEGY) or None
        spec["template"] = {
            "metadata": to_wire(ObjectMeta, args.get("template_metadata", {})),
            "spec": {"providerSpec": _provider_spec(args), **to_wire(models.MachineFields, args)},
        }
        version = self.apis[0].api_version(served)
        manifest = Manifest.new(version, DEPLOYMENT, args["namespace"], name, spec=spec)
        manifest = with_selector(manifest, _SELECTOR_LABEL)
        manifest = manifest.set(NODE_METADATA, to_wire(ObjectMeta, args.get("node_metadata")))
        if "cluster" in args:
            manifest = manifest.set(CLUSTER_LABEL, args["cluster"])
        return [sized(manifest, args["size"])]

    def check_args(self, key: Key, args: DeploymentArgs, served: Served) -> Iterator[Diagnostic]:
        yield from super().check_args(key, args, served)
        yield from argument_problems(key, cast(models.MachineDeploymentArgs, args))

    def to_args(self, unit: Unit) -> dict[str, Any]:
        manifest = without_selector(unit.primary, _SELECTOR_LABEL)
        cluster, strategy = manifest.get(CLUSTER_LABEL), manifest.get(STRATEGY, dict) or {}
        manifest = manifest.set(STRATEGY, None if strategy == SAFE_STRATEGY else strategy)
        manifest = without_blanks(manifest.set(CLUSTER_LABEL, None), _BLANKABLE)
        machine_class, reference = (
            self.flavour.class_of(manifest),
            manifest.get(CLASS_REF, dict) or {},
        )
        elsewhere = machine_class and reference.get("namespace") != unit.key.namespace
        return compact(
            {
                "namespace": unit.key.namespace,
                "cluster": cluster,
                "machine_class": machine_class,
                "machine_class_namespace": reference.get("namespace", "") if elsewhere else None,
                "machine_class_provider": reference.get("provider") if machine_class else None,
                "provider_spec": manifest.get(INLINE),
                "size": size_argument(manifest, self.declared_count(unit)),
                **from_wire(models.SpecFields, manifest.get("spec", dict) or {}),
                "template_metadata": from_wire(ObjectMeta, manifest.get(_TEMPLATE_METADATA)),
                "node_metadata": from_wire(ObjectMeta, manifest.get(NODE_METADATA)),
                **from_wire(models.MachineFields, manifest.get(MACHINE_SPEC, dict) or {}),
            }
        )

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        if peek(manifest.body, ("metadata", "annotations", self.flavour.revision)):
            for path, default in _WRITTEN_BACK.items():
                if peek(manifest.body, path) == default:
                    manifest = manifest.set(path, None)
        return super().tidy(without_blanks(manifest, _BLANKABLE))

    def comparable(self, manifest: Manifest) -> Manifest:
        manifest = with_plain_taints(super().comparable(manifest), TAINTS)
        return without_blanks(manifest, (*_BLANKABLE, SELECTOR, TAINTS))

    def secret_fields(self, manifest: Manifest) -> Iterable[Steps]:
        return secrets_in(peek(manifest.body, INLINE), INLINE)

    def capacity(self, machine_class: Manifest) -> Mapping[str, Any] | None:
        return resources.stated(machine_class, "capacity")

    def node_size(self, unit: Unit, objects: Objects) -> NodeSize | None:
        inline = unit.primary.get(INLINE)
        return named_size(inline) if inline else super().node_size(unit, objects)

    def machine_type(self, unit: Unit, objects: Objects) -> MachineType | None:
        inline = unit.primary.get(INLINE)
        return billed_as(inline) if inline else super().machine_type(unit, objects)


def _provider_spec(args: models.MachineDeploymentArgs) -> Any:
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
