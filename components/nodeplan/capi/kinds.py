"""MachineDeployment of cluster.x-k8s.io."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nodeplan.capi import arguments, models, nodes, servers, templates
from nodeplan.capi import rules as checks
from nodeplan.capi.arguments import TIMEOUTS, list_paths, locate
from nodeplan.capi.cluster_version import ClusterVersionKind
from nodeplan.capi.models import NEW, OLD
from nodeplan.kinds import autoscalers, registry
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.deployment import HARMLESS, JUDGED, DeploymentKind
from nodeplan.kinds.deployments.layout import (
    DEPLOYMENT,
    MACHINE,
    MACHINE_SPEC,
    REPLICAS,
    SET,
    Deployment,
    drop_blanks,
    list_owned,
)
from nodeplan.kinds.facts import Adoption, Links, Reference
from nodeplan.kinds.fields import CLUSTER_API_ORDERS, KNOWN_CLUSTER_API_ORDERS, Fields
from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.kinds.nodes import Drain, NewNode
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.protocol import ANY, Api, Change, Deletion, Read, Readiness, Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.durations import normalize_duration
from nodeplan.model.manifest import FieldPath, Key, Manifest, or_unknown, peek
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.values import replace

_BLANKABLE: tuple[FieldPath, ...] = (
    *("spec.strategy", "spec.rollout", "spec.remediation", "spec.deletion", "spec.machineNaming"),
    *((*MACHINE_SPEC, name) for name in ("deletion", "taints", "readinessGates")),
    "spec.template.metadata",
)
_MACHINE = "spec.template.spec"
_FIELDS = Fields(
    orders=CLUSTER_API_ORDERS,
    known_orders=KNOWN_CLUSTER_API_ORDERS,
    harmless=(
        *HARMLESS,
        *list_paths("deletion_order", "remediation_max_in_flight", "machine_naming_template"),
        *list_paths("min_ready_seconds", "provider_id", *TIMEOUTS),
        *("spec.template.metadata.labels.**", "spec.template.metadata.annotations.**"),
        *(f"{_MACHINE}.readinessGates.{name}" for name in ("conditionType", "polarity")),
        *(f"{_MACHINE}.taints.{name}" for name in ("key", "value", "effect", "propagation")),
    ),
    judged=(
        *JUDGED,
        *list_paths("rollout_after", "strategy", "max_surge", "max_unavailable"),
        *list_paths("cluster", "version", "failure_domain", "bootstrap_secret"),
        f"{_MACHINE}.clusterName",
        *(f"{_MACHINE}.infrastructureRef.**", f"{_MACHINE}.bootstrap.configRef.**"),
    ),
)


class MachineDeploymentKind(DeploymentKind):
    family = "capi"
    args = models.MachineDeploymentArgs
    apis = (
        Api(
            group=capi.GROUP,
            kind=DEPLOYMENT,
            plural="machinedeployments",
            versions={NEW: models.MachineDeploymentBody, OLD: models.MachineDeploymentBody},
            controller="Cluster API (`clusterctl init`)",
            # v1beta1 drops `paused: false`; from Cluster API 1.11 on, the other two as well.
            dropped={
                ("spec", "paused"): False,
                ("spec", "revisionHistoryLimit"): ANY,
                ("spec", "progressDeadlineSeconds"): ANY,
            },
        ),
    )
    layouts = capi.LAYOUTS
    fields = _FIELDS
    reads = (*capi.READS, Read(capi.GROUP, MACHINE, "which machines a deployment has"))
    # In the foreground, the garbage collector takes each VM before its Node is drained.
    deletion = Deletion(
        in_background=True,
        harm_in_foreground="its machines go undrained",
        advice="Cluster API lets a deployment go once its Machines have been drained.",
    )
    rules = checks.RULES
    change_rules = checks.CHANGE_RULES

    def further_reads(self, objects: Objects) -> Iterator[Read]:
        yield from capi.list_control_plane_reads(objects)
        for key in objects.index(capi.GROUP, DEPLOYMENT, capi.list_templates):
            assert isinstance(key, Key)
            yield Read(key.group, key.kind, "a deployment's templates")
            if kind := registry.find_kind(key):
                yield from kind.reads

    def build(
        self, name: str, args: models.MachineDeploymentArgs, served: Served
    ) -> Sequence[Manifest]:
        version = self.apis[0].api_version(served, args.get("api_version"))
        return [arguments.build_manifest(name, args, version, served)]

    def check_args(
        self, key: Key, args: models.MachineDeploymentArgs, served: Served
    ) -> Iterable[Diagnostic]:
        return arguments.check_namespaces(key, args)

    def links(self, unit: Unit) -> Links:
        return Links(
            references=lambda: _list_references(unit.primary),
            cluster=lambda: unit.primary.get("spec.clusterName", str),
        )

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return arguments.read_arguments(unit.primary)

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        written = (self.read(manifest).layout.revision, capi.CONVERSION_DATA)
        manifest = manifest.annotated(dict.fromkeys(written))
        if isinstance(peek(manifest.body, "spec.template"), dict):
            manifest = arguments.add_defaults(drop_blanks(manifest, _BLANKABLE))
        return manifest, ()

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        deployment = unit.primary
        return Adoption(
            refusal=lambda: capi.describe_generator(deployment),
            spellings=lambda: {
                each.target: arguments.spell_out(deployment, each.target)
                for each in _list_references(deployment)
            },
        )

    def comparable(self, manifest: Manifest) -> Manifest:
        manifest = arguments.add_defaults(autoscalers.drop_redundant_range(manifest))
        for argument in TIMEOUTS:
            path = locate(manifest, argument)
            manifest = manifest.set(path, normalize_duration(peek(manifest.body, path)))
        return self.read(manifest).layout.respell(manifest)

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        new, old = declared.primary, live.primary
        if peek(new.body, REPLICAS) is None:
            new = new.set(REPLICAS, old.get(REPLICAS))
        for path in capi.REFS if new.version == old.version else ():
            # The controller keeps the version in a v1beta1 reference up to date.
            if capi.reduce_reference(peek(new.body, path)) == capi.reduce_reference(old.get(path)):
                new = new.set(path, old.get(path))
        return declared.with_object(new)

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        return templates.describe_machine(unit.primary, objects)

    def list_machines(self, deployment: Manifest, live: Objects) -> list[Machines]:
        return servers.size_by_server(super().list_machines(deployment, live), deployment, live)

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        after = scope.after.derive(templates.keep_reported_sizes, scope.before)
        scope = replace(scope, after=after)
        outcome = super().outcome(change, scope)
        return servers.spread_over_servers(outcome, change, change.unit.primary, scope)

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        return nodes.describe_node(unit.primary, objects)

    def drain(self, change: Change, scope: Scope) -> Drain:
        return replace(super().drain(change, scope), skipped_pods={f"{capi.GROUP}/drain": "skip"})

    def explain_wait(self, deployment: Deployment, live: Objects, seen: str) -> Readiness:
        """Says why it waits, from its MachineSets too: only they show a failed preflight check."""
        said = [seen]
        for each in (deployment.manifest, *list_owned(deployment.key, SET, live)):
            for name, status, message in capi.list_conditions(each):
                is_blocked = (name, status) == ("ScalingUp", "True") and "blocked" in message
                is_unready = (name, status) == ("MachinesReady", "False")
                if message and (is_blocked or (is_unready and each is deployment.manifest)):
                    said.append(message)
        return Readiness("waiting", "; ".join(dict.fromkeys(said)))


def _list_references(deployment: Manifest) -> Iterator[Reference]:
    for path in capi.REFS:
        # One that is not known yet must not keep the other from following its rotation.
        if target := or_unknown(capi.read_reference, deployment, path):
            yield Reference(deployment.key, (*path, "name"), target)


KINDS = (templates.AnyTemplateKind(), MachineDeploymentKind(), ClusterVersionKind())
