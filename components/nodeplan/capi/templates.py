"""Any provider's template, and what nodeplan can tell of its machines without its schema."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodeplan.capi import models
from nodeplan.kinds import registry
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.cluster_api.template import Stock, TemplateKind
from nodeplan.kinds.deployments.layout import MACHINE_SPEC
from nodeplan.kinds.deployments.provider_spec import read_machine, read_size
from nodeplan.kinds.deployments.quantities import parse_size
from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.kinds.protocol import ANY, Api, Change, Difference, OpenSet, Unit
from nodeplan.model.args import NodeSize
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Key, Manifest, or_unknown, peek
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.values import replace

TOPOLOGY_OWNED = error("capi-topology-owned", "A ClusterClass topology owns this object")

CAPACITY_HINT = "capacity.cluster-autoscaler.kubernetes.io"
CLEANING = (*MACHINE_SPEC, "automatedCleaningMode")

_HINTS = {
    "cpu": f"{CAPACITY_HINT}/cpu",
    "memory": f"{CAPACITY_HINT}/memory",
    "gpu": f"{CAPACITY_HINT}/gpu-count",
}
_MACHINES = "AWS Azure Docker GCP HCloud HetznerBareMetal Kubevirt Metal3 OpenStack Proxmox VSphere"
_CONFIGS = "EKS Kubeadm RKE2 Talos"
_IN_PLACE = {"Metal3MachineTemplate": (CLEANING, ("spec", "nodeReuse"))}
"""Fields that the provider reads from the template for the machines that already run."""


def _build_api(group: str, kind: str) -> Api:
    return Api(
        group=group,
        kind=kind,
        plural=f"{kind.lower()}s",
        versions={ANY: models.TemplateBody},
        controller=f"the Cluster API provider that has {kind}",
    )


def _find_api(group: str, kind: str) -> Api | None:
    is_template = "." in group and re.fullmatch(models.TEMPLATE_KIND.regex, kind)
    return _build_api(group, kind) if is_template else None


def _read_api(args: Mapping[str, Any]) -> Api:
    group, kind = _read_api_version(args).rpartition("/")[0], str(args.get("kind"))
    return _find_api(group, kind) or _build_api(group, "UnknownTemplate")


def check_not_generated(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.before and change.after and (why := capi.describe_generator(change.before.primary)):
        detail = f"Its controller would undo any change here, since {why}."
        fix = "Change it there, and do not declare it."
        yield TOPOLOGY_OWNED(detail, fix, at=change.before.key)


class AnyTemplateKind(TemplateKind):
    name = "Template"
    family = "capi"
    args = models.TemplateArgs
    # Those that `nodeplan rbac` grants. Any other works as well.
    apis = (
        *(_build_api(capi.INFRASTRUCTURE, f"{each}MachineTemplate") for each in _MACHINES.split()),
        *(_build_api(capi.BOOTSTRAP, f"{each}ConfigTemplate") for each in _CONFIGS.split()),
    )
    open_set = OpenSet(_find_api, _read_api)
    change_rules = (check_not_generated,)

    def build(self, name: str, args: models.TemplateArgs, served: Served) -> Sequence[Manifest]:
        kind, spec = _read_api(args).kind, _wrap_spec(args["spec"])
        return [Manifest.new(_read_api_version(args), kind, args["namespace"], name, spec=spec)]

    def check_args(
        self, key: Key, args: models.TemplateArgs, served: Served
    ) -> Iterator[Diagnostic]:
        if (owner := registry.require_api(key)[0]) != self:
            fix = f"Use {registry.find_package(owner)}.{owner.name}."
            yield INVALID_VALUE(f"{key.kind} has its own component.", fix, at=key, field="kind")

    def to_args(self, unit: Unit) -> dict[str, Any]:
        spec = unit.primary.get("spec")
        inner = peek(spec, "template.spec")
        return {
            "namespace": unit.key.namespace,
            "kind": unit.key.kind,
            "api_version": unit.primary.api_version,
            "spec": inner if isinstance(inner, dict) and _wrap_spec(inner) == spec else spec,
        }

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        # A first name hashes these too. A cleaning mode that is removed stays on the machines.
        is_in_place = change.before and difference.steps in _IN_PLACE.get(difference.key.kind, ())
        if is_in_place and (difference.after is not None or difference.steps != CLEANING):
            return False
        return super().forces_replacement(difference, change)

    def node_size(self, template: Manifest, objects: Objects) -> NodeSize | None:
        if template.key.kind != "VSphereMachineTemplate":
            return read_size(template.get(MACHINE_SPEC), template.key.kind)
        # Without them, the machine is as large as the image that it is cloned from.
        cpus, memory = (template.get((*MACHINE_SPEC, n), int) for n in ("numCPUs", "memoryMiB"))
        return NodeSize(vcpus=cpus, memory_gib=memory / 1024) if cpus and memory else None


def _read_api_version(args: Mapping[str, Any]) -> str:
    """Reads the argument, or gives a stand-in for a faulty one so that the rest can be checked."""
    given = str(args.get("api_version"))
    return given if re.fullmatch(models.API_VERSION.regex, given) else f"{capi.INFRASTRUCTURE}/v1"


def _wrap_spec(spec: Any) -> Any:
    # vSphere's machine settings have a `template` too, which is text.
    if not isinstance(spec, Mapping) or isinstance(spec.get("template"), Mapping):
        return spec
    return spec if [*spec] == ["template"] else {"template": {"spec": spec}}


def describe_machine(deployment: Manifest, objects: Objects) -> MachineSpec:
    settings = or_unknown(capi.read_settings, deployment, capi.INFRASTRUCTURE_REF, objects)
    stock = or_unknown(find_stock, deployment, objects)
    return replace(
        read_machine(settings),
        size=or_unknown(_find_node_size, deployment, objects),
        version=or_unknown(deployment.get, capi.VERSION),
        drawn_from=stock.source if stock else None,
    )


def _find_infrastructure(
    deployment: Manifest, objects: Objects
) -> tuple[TemplateKind, Manifest] | None:
    template = capi.find_template(deployment, capi.INFRASTRUCTURE_REF, objects)
    return (kind, template) if template and (kind := _find_template_kind(template.key)) else None


def _find_template_kind(key: Key) -> TemplateKind | None:
    return kind if isinstance(kind := registry.find_kind(key), TemplateKind) else None


def _find_node_size(deployment: Manifest, objects: Objects) -> NodeSize | None:
    if found := _find_infrastructure(deployment, objects):
        kind, template = found
        reported = parse_size(template.get("status.capacity", dict))
        if size := reported or kind.node_size(template, objects):
            return size
    # These come last, since they stay the same when the template changes.
    return parse_size({name: deployment.annotation(key) for name, key in _HINTS.items()})


def find_stock(deployment: Manifest, objects: Objects) -> Stock | None:
    found = _find_infrastructure(deployment, objects)
    return found[0].stock(found[1], objects) if found else None


def find_servers(deployment: Manifest, objects: Objects) -> Mapping[str, Machines] | None:
    """Finds all servers of a deployment's provider, even if its template or class is gone."""
    key = capi.read_reference(deployment, capi.INFRASTRUCTURE_REF)
    return kind.servers(objects) if key and (kind := _find_template_kind(key)) else None


def keep_reported_sizes(after: Objects, before: Objects) -> Objects:
    """Gives each template that stays what its provider reports. Call it through `derive`."""
    return after.changed(
        declared.set("status", live.get("status"))
        for live in before
        if _find_template_kind(live.key) and (declared := after.get(live.key))
    )
