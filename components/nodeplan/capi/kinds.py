"""MachineDeployment of cluster.x-k8s.io, and its templates."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from nodeplan.capi import arguments, capacity, changes, models, rollouts, rules, templates
from nodeplan.capi.arguments import REPLICAS, TIMEOUTS, count_of, place
from nodeplan.capi.models import NEW, OLD
from nodeplan.capi.nodes import DeploymentNodes
from nodeplan.capi.readiness import counts_of, readiness
from nodeplan.kinds import autoscalers, registry
from nodeplan.kinds.billing import billed_as
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.cluster_api.template import TemplateKind
from nodeplan.kinds.deployments.deployment import without_blanks
from nodeplan.kinds.deployments.flavour import DEPLOYMENT, MACHINE
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import Machines, MachineSpec, Rollout, Scaling
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import Api, Change, Difference, Read, Readiness, Reference, Unit
from nodeplan.kinds.software import Software, image_in
from nodeplan.model.args import Autoscale, NodeSize
from nodeplan.model.capacity import MachineType
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.durations import canonical_duration
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    compact,
    note_unreadable,
    or_unknown,
    peek,
)
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import Objects, Scope, Served

_REVISION = "machinedeployment.clusters.x-k8s.io/revision"
_BLANKABLE: tuple[FieldPath, ...] = (
    *(
        ("spec", name)
        for name in ("strategy", "rollout", "remediation", "deletion", "machineNaming")
    ),
    *((*capi.MACHINE_SPEC, name) for name in ("deletion", "taints", "readinessGates")),
    "spec.template.metadata",
)


class AnyTemplateKind(TemplateKind):
    name = "Template"
    family = "capi"
    args = models.TemplateArgs
    apis = templates.USUAL
    change_rules = (changes.not_generated,)

    def claims(self, group: str, kind: str) -> Api | None:
        is_template = "." in group and re.fullmatch(models.TEMPLATE_KIND.regex, kind)
        return templates.api_for(group, kind) if is_template else None

    def is_primary(self, kind: str) -> bool:
        return True

    def primary_api(self, args: Mapping[str, Any]) -> Api:
        group, kind = _api_version(args).rpartition("/")[0], str(args.get("kind"))
        return self.claims(group, kind) or templates.api_for(group, "UnknownTemplate")

    def build(self, name: str, args: models.TemplateArgs, served: Served) -> Sequence[Manifest]:
        kind, spec = self.primary_api(args).kind, templates.whole_spec(args["spec"])
        return [Manifest.new(_api_version(args), kind, args["namespace"], name, spec=spec)]

    def check_args(
        self, key: Key, args: models.TemplateArgs, served: Served
    ) -> Iterator[Diagnostic]:
        if (owner := registry.registered(key)[0]) != self:
            fix = f"Use {registry.package_of(owner)}.{owner.name}."
            yield INVALID_VALUE(f"{key.kind} has its own component.", fix, at=key, field="kind")

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return {
            "namespace": unit.key.namespace,
            "kind": unit.key.kind,
            "api_version": unit.primary.api_version,
            "spec": templates.short_spec(unit.primary.get("spec")),
        }

    def secret_fields(self, manifest: Manifest) -> Iterable[Steps]:
        return templates.secret_fields(manifest)

    def node_size(self, template: Manifest, objects: Objects) -> NodeSize | None:
        return templates.size_in(template)


def _api_version(args: Mapping[str, Any]) -> str:
    """A stand-in where the argument is faulty, so that the rest can be checked."""
    given = str(args.get("api_version"))
    return given if re.fullmatch(models.API_VERSION.regex, given) else f"{capi.INFRASTRUCTURE}/v1"


class MachineDeploymentKind(DeploymentNodes, Pool):
    name = DEPLOYMENT
    family = "capi"
    noun = "machine"
    fields = Fields(judged=("**",))
    args = models.MachineDeploymentArgs
    apis = (
        Api(
            group=capi.GROUP,
            kind=DEPLOYMENT,
            plural="machinedeployments",
            versions={NEW: models.MachineDeploymentBody, OLD: models.MachineDeploymentBody},
            controller="Cluster API (`clusterctl init`)",
        ),
    )
    reads = (*capi.READS, Read(capi.GROUP, MACHINE, "which servers and Nodes a deployment has"))
    timeout_seconds = 60 * 60
    # In the foreground, the garbage collector takes each VM before its Node is drained.
    stamps: ClassVar[Mapping[str, str]] = {"pulumi.com/deletionPropagationPolicy": "background"}
    release_advice = "Cluster API lets a deployment go once its Machines have been drained."
    rules = rules.RULES
    change_rules = changes.RULES

    def further_reads(self, objects: Objects) -> Iterator[Read]:
        yield from capi.control_plane_reads(objects)
        for key in objects.index(capi.GROUP, DEPLOYMENT, capi.templates_of):
            assert isinstance(key, Key)
            yield Read(key.group, key.kind, "a deployment's templates")
            if kind := registry.kind_of(key):
                yield from kind.reads

    def build(
        self, name: str, args: models.MachineDeploymentArgs, served: Served
    ) -> Sequence[Manifest]:
        version = self.apis[0].api_version(served, args.get("api_version"))
        return [arguments.manifest_for(name, args, version, served)]

    def check_args(
        self, key: Key, args: models.MachineDeploymentArgs, served: Served
    ) -> Iterable[Diagnostic]:
        return arguments.refusals(key, args)

    def references(self, unit: Unit) -> Iterator[Reference]:
        for path in capi.REFS:
            # One that is not known yet must not keep the other from following its rotation.
            with note_unreadable():
                if target := capi.named_at(unit.primary, path):
                    yield Reference(unit.key, (*path, "name"), target)

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return arguments.arguments_for(unit.primary)

    def by_name(self, unit: Unit, target: Key) -> Any:
        return arguments.spelt_out(unit.primary, target)

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        manifest = manifest.annotated({_REVISION: None, capi.CONVERSION_DATA: None})
        is_whole = isinstance(peek(manifest.body, "spec.template"), dict)
        return arguments.defaulted(
            without_blanks(manifest, _BLANKABLE)
        ) if is_whole else manifest, ()

    def unmanageable(self, unit: Unit) -> str | None:
        return capi.topology_owner(unit.primary)

    def comparable(self, manifest: Manifest) -> Manifest:
        manifest = arguments.defaulted(autoscalers.without_repeats(manifest))
        for path in capi.REFS:
            manifest = manifest.set(path, _essential(peek(manifest.body, path)))
        spellings = dict.fromkeys(TIMEOUTS, canonical_duration) | {"rollout_after": rollouts.utc}
        for argument, respelt in spellings.items():
            path = place(manifest, argument)
            manifest = manifest.set(path, respelt(peek(manifest.body, path)))
        return manifest

    def made_by_admission(
        self, difference: Difference, declared: Manifest, live: Manifest, applied: Manifest | None
    ) -> bool:
        """v1beta1 drops `paused: false`; from Cluster API 1.11 on, two more fields."""
        dropped = (("spec", "revisionHistoryLimit"), ("spec", "progressDeadlineSeconds"))
        is_unpaused = difference.steps == ("spec", "paused") and difference.after is False
        return difference.before is None and (is_unpaused or difference.steps in dropped)

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        new, old = declared.primary, live.primary
        if peek(new.body, REPLICAS) is None:
            new = new.set(REPLICAS, old.get(REPLICAS))
        for path in capi.REFS if new.version == old.version else ():
            # The controller keeps the version in a v1beta1 reference up to date.
            if _essential(peek(new.body, path)) == _essential(old.get(path)):
                new = new.set(path, old.get(path))
        return declared.with_object(new)

    def declared_count(self, unit: Unit) -> int:
        return count_of(unit.primary)

    def live_count(self, unit: Unit, live: Objects) -> int | None:
        return rollouts.count_now(live.get(unit.key) or unit.primary)

    def node_size(self, unit: Unit, objects: Objects) -> NodeSize | None:
        return capacity.node_size(unit.primary, objects)

    def machine_type(self, unit: Unit, objects: Objects) -> MachineType | None:
        return billed_as(capi.settings_of(unit.primary, capi.INFRASTRUCTURE_REF, objects))

    def software(self, unit: Unit, live: Objects) -> Software:
        settings = capi.settings_of(unit.primary, capi.INFRASTRUCTURE_REF, live)
        return Software(unit.primary.get("spec.template.spec.version", str), image_in(settings))

    def autoscale(self, unit: Unit) -> Autoscale | None:
        return arguments.range_of(unit.primary)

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

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if not (rollouts.is_started(change) or rollouts.is_resumed(change)):
            return None
        turnover = rollouts.turnover(change, scope.before)
        if not turnover.outdated:
            return None
        if turnover.pace is None:
            stay = self.counted(min(turnover.outdated, turnover.will))
            return Rollout(impact="new-only", headline=f"leaves {stay} outdated until deleted")
        pace, replaced = turnover.pace, turnover.replaced
        at_a_time = min(pace.surge + pace.unavailable, replaced)
        return Rollout(
            impact="roll",
            headline=f"rolls {self.counted(replaced)}, {at_a_time} at a time",
            lowest_nodes=max(
                turnover.will - pace.unavailable, min(turnover.current, turnover.will)
            ),
            nodes_replaced=replaced,
        )

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        after = scope.after.derive(capacity.with_reported_sizes, scope.before)
        outcome = super().outcome(change, replace(scope, after=after))
        unit = change.after or change.before
        if unit and capacity.is_counted_by_class(unit.primary, scope):
            return replace(outcome, machines_before={}, machines_after={})
        return outcome

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return readiness(live.get(unit.key) or unit.primary, live)

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        counts = counts_of(live.get(unit.key) or unit.primary)
        return {
            "updated_replicas": counts.updated if counts else None,
            "available_replicas": counts.available if counts else None,
        }


def _essential(reference: Any) -> Any:
    """A reference as v1beta2 has it, which is all that the controller compares."""
    if not (isinstance(reference, dict) and isinstance(reference.get("apiVersion"), str)):
        return reference
    group = reference["apiVersion"].rpartition("/")[0]
    return compact({"apiGroup": group, **{name: reference.get(name) for name in ("kind", "name")}})


KINDS = (AnyTemplateKind(), MachineDeploymentKind())
