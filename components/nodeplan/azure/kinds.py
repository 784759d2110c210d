"""AzureASOManagedMachinePool: an AKS node pool, through Cluster API."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from nodeplan.azure import arguments, changes, machine_pool, machines, outcomes, readiness, takeover
from nodeplan.azure.apis import AGENT_POOL, INFRA, MACHINE_POOL, READS
from nodeplan.azure.fields import FIELDS
from nodeplan.azure.models import AzureASOManagedMachinePoolArgs
from nodeplan.azure.nodes import AksNodes
from nodeplan.azure.rules import CHANGE_RULES, RULES
from nodeplan.azure.view import (
    INFRA_REF,
    REPLICAS,
    TOPOLOGY_OWNED,
    AksPool,
    embedded_index,
    embedded_keys,
    infra_keys,
)
from nodeplan.kinds import autoscalers
from nodeplan.kinds.facts import Adoption, Links, Unfinished, Verdict
from nodeplan.kinds.machines import Machines, MachineSpec, Pace, Rollout, Scaling
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Pool, with_count
from nodeplan.kinds.protocol import Change, Deletion, Difference, Readiness, Unit, suffixed
from nodeplan.model import marks
from nodeplan.model.args import Autoscale
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import (
    FieldPath,
    Key,
    Manifest,
    Steps,
    or_else,
    or_unknown,
    peek,
)
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.values import replace

_WRITTEN_BY_CONTROLLERS: Sequence[FieldPath] = (
    "spec.providerIDList",
    ("metadata", "labels", "cluster.x-k8s.io/cluster-name"),
    ("metadata", "annotations", "cluster.x-k8s.io/conversion-data"),
    ("metadata", "annotations", "clusterctl.cluster.x-k8s.io/block-move"),
    ("metadata", "annotations", "sigs.k8s.io/cluster-api-provider-azure-owned-aso-kinds"),
)
# Azure may read a field that is left out as "no change", so switching these off is spelled out.
_SWITCHES = {"enableAutoScaling": False, "powerState.code": "Running"}


def _primary_of(companion: Manifest) -> Key | None:
    return next(iter(infra_keys(companion)), None)


def _agent_pools(manifest: Manifest) -> list[Key]:
    keys = embedded_keys(manifest) if manifest.key.kind == INFRA.kind else ()
    return [key for key in keys if (key.group, key.kind) == AGENT_POOL]


class MachinePoolKind(AksNodes, Pool):
    name = INFRA.kind
    family = "azure"
    noun = "node"
    fields = FIELDS
    args = AzureASOManagedMachinePoolArgs
    apis = (INFRA, replace(MACHINE_POOL, primary_of=_primary_of))
    reads = READS
    timeout_seconds = 60 * 60
    # In the foreground, the collector takes CAPZ's reference off the agent pool, which has a second
    # owner and so stays. CAPZ then finds nothing to delete.
    deletion = Deletion(
        in_background=True,
        harm_in_foreground="the agent pool may be left running in Azure",
        advice="A PodDisruptionBudget may be what blocks it: see `kubectl get pdb -A` in the "
        "workload cluster. A paused pool, or the last System pool of a cluster, is never deleted.",
        derived=_agent_pools,
    )
    rules = RULES
    change_rules = CHANGE_RULES

    # Declaring

    def build(
        self, name: str, args: AzureASOManagedMachinePoolArgs, served: Served
    ) -> Sequence[Manifest]:
        return arguments.build(name, args, served)

    def check_args(
        self, key: Key, args: AzureASOManagedMachinePoolArgs, served: Served
    ) -> Iterable[Diagnostic]:
        if args.get("rotate_on_version") is True and not args.get("rotate"):
            detail = "Only a rotating pool can rotate for a version."
            yield INVALID_VALUE(detail, "Add rotate=True.", at=key, field="rotate_on_version")
        for name, value in arguments.own_annotations(args).items():
            given = peek(args, ("agent_pool", "annotations", name))
            if isinstance(given, str) and isinstance(value, str) and given != value:
                detail = f"It sets {name} to {given}, and another argument sets it to {value}."
                yield INVALID_VALUE(detail, "Remove one.", at=key, field="agent_pool.annotations")

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return arguments.to_args(AksPool.of(unit))

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        for path in _WRITTEN_BY_CONTROLLERS:
            manifest = manifest.set(path, None)
        manifest = _without_empty(manifest, ("metadata", "labels"), ("metadata", "annotations"))
        is_infra = manifest.key.kind == INFRA.kind
        return manifest if is_infra else machine_pool.normalized(manifest), ()

    def links(self, unit: Unit) -> Links:
        pool = AksPool.of(unit)
        return Links(
            cluster=lambda: key.name if (key := pool.cluster_key) else None,
            goes_first=lambda: pool.system,
        )

    def cloud_name(self, unit: Unit, objects: Objects) -> tuple[Hashable, ...] | None:
        return AksPool.of(unit).cloud_name

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        return Adoption(refusal=lambda: _refusal(unit), running=lambda: _running(unit, objects))

    # Comparing

    def comparable(self, manifest: Manifest) -> Manifest:
        if manifest.key.kind == MACHINE_POOL.kind:
            # Cluster API rewrites this to whichever version the provider prefers.
            return machine_pool.normalized(manifest).set(f"{INFRA_REF}.apiVersion", None)
        plain = or_unknown(_without_switches, manifest) or manifest
        return or_unknown(_with_sorted_zones, plain) or plain

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        old = AksPool.of(live)
        declared = or_unknown(_with_live_count, declared, old) or declared
        for field in _SWITCHES:
            declared = or_unknown(_switched_off, declared, old, field) or declared
        is_handing_over = or_unknown(outcomes.is_handing_over, old, AksPool.of(declared))
        return (is_handing_over and or_unknown(outcomes.held_at_count, declared)) or declared

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        return changes.needs_new_pool(difference, change)

    def judge(self, difference: Difference, change: Change) -> Verdict:
        return Verdict(
            rotates=lambda: (
                changes.needs_new_pool(difference, change, to_be_safe=True)
                or changes.rotates_for_version(difference, change)
            ),
            if_written="stuck",  # No webhook looks into an embedded object.
            effect=lambda: changes.effect_of(difference, change),
        )

    # Counting

    def declared_count(self, unit: Unit) -> int | None:
        return AksPool.of(unit).count

    def scaling(self, unit: Unit) -> Scaling:
        pool = AksPool.of(unit)
        limits = or_unknown(lambda: pool.limits or pool.outside_limits)
        return Scaling(
            field=(pool.machine_pool.key, REPLICAS) if pool.machine_pool else None,
            range=Autoscale(min=limits[0], max=limits[1]) if limits else None,
            external=bool(pool.machine_pool and or_unknown(lambda: not pool.fixed)),
            mirrored=bool(or_unknown(lambda: pool.autoscaled)),
            if_dropped=lambda had: autoscalers.defaulted_count(unit.objects[-1], had),
            pinned=lambda count: _pinned(unit, count),
        )

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        return machines.new_machine(AksPool.of(unit, objects), objects)

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        return machines.machines(AksPool.of(unit, live), live)

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if not (change.before and change.after and change.mode == "update"):
            return None
        old, new = AksPool.of(change.before), AksPool.of(change.after, scope.after)
        return changes.rollout(old, new, scope.before)

    def pace(self, change: Change, scope: Scope, count: int) -> Pace | None:
        return changes.pace(AksPool.of(change.after), count) if change.after else None

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        return outcomes.outcome(super().outcome, change, scope)

    # Rotating

    def renamed(self, unit: Unit, suffix: str) -> Unit:
        pool, name = AksPool.of(unit), suffixed(unit.key.name, suffix)
        infra = pool.infra.set("metadata.name", name)
        infra = or_unknown(_with_suffixed_agent_pool, infra, pool, suffix) or infra
        companions = (
            manifest.set("metadata.name", suffixed(manifest.key.name, suffix)).set(
                f"{INFRA_REF}.name", name
            )
            for manifest in unit.objects[1:]
        )
        return replace(unit, objects=(infra, *companions))

    def emptied(self, unit: Unit) -> Unit | None:
        pool = AksPool.of(unit)
        if pool.stopped:
            return unit
        if (
            pool.machine_pool is None
            or pool.get("mode") not in ("User", None)
            or pool.has_profile
            or pool.outside_scaler is not None
            or pool.machine_pool.annotation(marks.AUTOSCALE) is not None
        ):
            return None
        return _pinned(unit, 0)

    def retirement_steps(self, unit: Unit) -> Sequence[str]:
        nodes = f"-l kubernetes.azure.com/agentpool={AksPool.of(unit).azure_name}"
        return (
            f"In the AKS cluster, run: kubectl cordon {nodes}",
            f"Then run: kubectl drain {nodes} --ignore-daemonsets --delete-emptydir-data",
        )

    # Applying

    def unfinished(self, unit: Unit, live: Objects) -> Unfinished:
        pool = AksPool.of(unit)
        return Unfinished(before_companions=lambda: readiness.scaler_handover(pool, live))

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return or_else(
            Readiness("failed", "spec.resources holds no valid agent pool"),
            lambda: readiness.readiness(AksPool.of(unit, live), live, rotating=rotating),
        )

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        pool = AksPool.of(unit, live)
        return {
            "azure_name": pool.azure_name,
            "azure_id": pool.reported(live, "id", str),
            "kubernetes_version": pool.running_version(live),
            "machine_pool_name": pool.machine_pool and pool.machine_pool.key.name,
        }


def _refusal(unit: Unit) -> str | None:
    if any(TOPOLOGY_OWNED in manifest.labels for manifest in unit.objects):
        return "a ClusterClass generates it"
    if embedded_index(unit.primary, AGENT_POOL) is None:
        return "it embeds no agent pool"
    return None if unit.find(MACHINE_POOL.kind) else "no MachinePool names it"


def _running(unit: Unit, live: Objects) -> Machines | None:
    pool = AksPool.of(unit)
    running = takeover.running_pool(pool, live)
    return Machines(count=running.count, group=pool.azure_name) if running else None


def _pinned(unit: Unit, count: int) -> Unit:
    # While AKS autoscales a pool, the controller overwrites `replicas` with Azure's count.
    pool = AksPool.of(unit)
    infra = pool.infra.set(pool.path("enableAutoScaling"), False) if pool.autoscaled else pool.infra
    for field in ("minCount", "maxCount", "count"):
        infra = infra.set(pool.path(field), None)
    if pool.machine_pool:
        bounds = dict.fromkeys(autoscalers.claims(pool.machine_pool))
        unit = unit.with_object(pool.machine_pool.annotated(bounds))
    unit = with_count(unit.with_object(infra), count)
    is_held = pool.autoscaled or pool.get("count") == count
    return outcomes.held_at_count(unit) if is_held else unit


def _without_switches(infra: Manifest) -> Manifest:
    pool = AksPool(infra)
    for field, off in _SWITCHES.items():
        if peek(infra.body, pool.path(field)) == off:
            infra = infra.set(pool.path(field), None)
    return _without_empty(infra, pool.path("powerState"))


def _with_sorted_zones(infra: Manifest) -> Manifest:
    pool = AksPool(infra)
    zones = pool.get("availabilityZones", list)
    return infra.set(pool.path("availabilityZones"), sorted(zones, key=str)) if zones else infra


def _with_live_count(declared: Unit, old: AksPool) -> Unit:
    new = AksPool.of(declared)
    if not (new.machine_pool and old.machine_pool):
        return declared
    if new.machine_pool.get(REPLICAS) is not None and new.outside_scaler is None:
        return declared
    return declared.with_object(new.machine_pool.set(REPLICAS, old.replicas))


def _switched_off(declared: Unit, old: AksPool, field: str) -> Unit:
    new = AksPool.of(declared)
    if new.get(field) is not None or old.get(field) is None:
        return declared
    return declared.with_object(new.infra.set(new.path(field), _SWITCHES[field]))


def _with_suffixed_agent_pool(infra: Manifest, pool: AksPool, suffix: str) -> Manifest:
    stem = pool.azure_name[: arguments.name_limit(windows=pool.windows) - len(suffix)]
    infra = infra.set(pool.path("azureName"), stem + suffix)
    return infra.set((*pool.root, "metadata", "name"), suffixed(pool.agent_pool_key.name, suffix))


def _without_empty(manifest: Manifest, *paths: Steps) -> Manifest:
    for path in paths:
        if peek(manifest.body, path) == {}:
            manifest = manifest.set(path, None)
    return manifest


KINDS = (MachinePoolKind(),)
