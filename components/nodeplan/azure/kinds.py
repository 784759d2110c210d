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
    index_agent_pools,
    list_embedded_keys,
    list_infra_keys,
)
from nodeplan.kinds import autoscalers
from nodeplan.kinds.facts import Adoption, Links, Unfinished, Verdict
from nodeplan.kinds.machines import Machines, MachineSpec, Pace, Rollout, Scaling
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Pool, set_count
from nodeplan.kinds.protocol import Change, Deletion, Difference, Readiness, Unit, suffixed
from nodeplan.model import marks
from nodeplan.model.args import Autoscale
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import FieldPath, Key, Manifest, or_else, or_unknown, peek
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


def _list_agent_pools(manifest: Manifest) -> list[Key]:
    keys = list_embedded_keys(manifest) if manifest.key.kind == INFRA.kind else ()
    return [key for key in keys if (key.group, key.kind) == AGENT_POOL]


class MachinePoolKind(AksNodes, Pool):
    name = INFRA.kind
    family = "azure"
    noun = "node"
    fields = FIELDS
    args = AzureASOManagedMachinePoolArgs
    apis = (INFRA, replace(MACHINE_POOL, primary_of=lambda m: next(iter(list_infra_keys(m)), None)))
    reads = READS
    timeout_seconds = 60 * 60
    # In the foreground, the collector takes CAPZ's reference off the agent pool, which has a second
    # owner and so stays. CAPZ then finds nothing to delete.
    deletion = Deletion(
        in_background=True,
        harm_in_foreground="the agent pool may be left running in Azure",
        advice="A PodDisruptionBudget may be what blocks it: see `kubectl get pdb -A` in the "
        "workload cluster. A paused pool, or the last System pool of a cluster, is never deleted.",
        derived=_list_agent_pools,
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
        for name, value in arguments.derive_annotations(args).items():
            given = peek(args, ("agent_pool", "annotations", name))
            if isinstance(given, str) and isinstance(value, str) and given != value:
                detail = f"It sets {name} to {given}, and another argument sets it to {value}."
                yield INVALID_VALUE(detail, "Remove one.", at=key, field="agent_pool.annotations")

    def to_args(self, unit: Unit) -> dict[str, Any]:
        return arguments.to_args(AksPool.of(unit))

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        for path in _WRITTEN_BY_CONTROLLERS:
            manifest = manifest.set(path, None)
        manifest = manifest.drop_defaults({"metadata.labels": {}, "metadata.annotations": {}})
        is_infra = manifest.key.kind == INFRA.kind
        return manifest if is_infra else machine_pool.normalize(manifest), ()

    def links(self, unit: Unit) -> Links:
        pool = AksPool.of(unit)
        return Links(
            cluster=lambda: key.name if (key := pool.cluster_key) else None,
            goes_first=lambda: pool.is_system,
        )

    def cloud_name(self, unit: Unit, objects: Objects) -> tuple[Hashable, ...] | None:
        return AksPool.of(unit).cloud_name

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        return Adoption(
            refusal=lambda: _explain_refusal(unit), running=lambda: _find_running(unit, objects)
        )

    # Comparing

    def comparable(self, manifest: Manifest) -> Manifest:
        if manifest.key.kind == MACHINE_POOL.kind:
            # Cluster API rewrites this to whichever version the provider prefers.
            return machine_pool.normalize(manifest).set(f"{INFRA_REF}.apiVersion", None)
        return or_unknown(_normalize_agent_pool, AksPool(manifest)) or manifest

    def carry_over(self, declared: Unit, live: Unit) -> Unit:
        old = AksPool.of(live)
        declared = or_unknown(_keep_live_count, declared, old) or declared
        for field in _SWITCHES:
            declared = or_unknown(_switch_off, declared, old, field) or declared
        is_handing_over = or_unknown(outcomes.is_handing_over, old, AksPool.of(declared))
        return (is_handing_over and or_unknown(outcomes.embed_count, declared)) or declared

    def forces_replacement(self, difference: Difference, change: Change) -> bool:
        return changes.needs_new_pool(difference, change)

    def judge(self, difference: Difference, change: Change) -> Verdict:
        return Verdict(
            rotates=lambda: (
                changes.needs_new_pool(difference, change, to_be_safe=True)
                or changes.rotates_for_version(difference, change)
            ),
            if_written="stuck",  # No webhook looks into an embedded object.
            effect=lambda: changes.judge_effect(difference, change),
        )

    # Counting

    def declared_count(self, unit: Unit) -> int | None:
        return AksPool.of(unit).count

    def scaling(self, unit: Unit) -> Scaling:
        pool = AksPool.of(unit)
        limits = or_unknown(lambda: pool.any_limits)
        return Scaling(
            field=(pool.machine_pool.key, REPLICAS) if pool.machine_pool else None,
            range=Autoscale(min=limits[0], max=limits[1]) if limits else None,
            external=bool(pool.machine_pool and or_unknown(lambda: not pool.is_fixed)),
            mirrored=bool(or_unknown(lambda: pool.is_autoscaled)),
            if_dropped=lambda had: autoscalers.predict_default_count(unit.objects[-1], had),
            pinned=lambda count: _pin_count(unit, count),
        )

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        return machines.describe_new_node(AksPool.of(unit, objects), objects)

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        return machines.list_nodes(AksPool.of(unit, live), live)

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if not (change.before and change.after and change.mode == "update"):
            return None
        old, new = AksPool.of(change.before), AksPool.of(change.after, scope.after)
        return changes.describe_rollout(old, new, scope.before)

    def pace(self, change: Change, scope: Scope, count: int) -> Pace | None:
        return changes.read_pace(AksPool.of(change.unit), count)

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        return outcomes.work_out(super().outcome, change, scope)

    # Rotating

    def renamed(self, unit: Unit, suffix: str) -> Unit:
        pool, name = AksPool.of(unit), suffixed(unit.key.name, suffix)
        infra, reference = pool.infra.set("metadata.name", name), f"{INFRA_REF}.name"
        infra = or_unknown(_rename_agent_pool, infra, pool, suffix) or infra
        companions = (
            each.set("metadata.name", suffixed(each.key.name, suffix)).set(reference, name)
            for each in unit.objects[1:]
        )
        return replace(unit, objects=(infra, *companions))

    def emptied(self, unit: Unit) -> Unit | None:
        pool = AksPool.of(unit)
        if pool.is_stopped:
            return unit
        if (
            pool.machine_pool is None
            or pool.get("mode") not in ("User", None)
            or pool.has_profile
            or pool.outside_scaler is not None
            or pool.machine_pool.annotation(marks.AUTOSCALE) is not None
        ):
            return None
        return _pin_count(unit, 0)

    def retirement_steps(self, unit: Unit) -> Sequence[str]:
        nodes = f"-l kubernetes.azure.com/agentpool={AksPool.of(unit).azure_name}"
        return (
            f"In the AKS cluster, run `kubectl cordon {nodes}`.",
            f"Then run `kubectl drain {nodes} --ignore-daemonsets --delete-emptydir-data`.",
        )

    # Applying

    def unfinished(self, unit: Unit, live: Objects) -> Unfinished:
        pool = AksPool.of(unit)
        return Unfinished(before_companions=lambda: readiness.explain_handover(pool, live))

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        return or_else(
            Readiness("failed", "spec.resources holds no valid agent pool"),
            lambda: readiness.judge_readiness(AksPool.of(unit, live), live, rotating=rotating),
        )

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        pool = AksPool.of(unit, live)
        return {
            "azure_name": pool.azure_name,
            "azure_id": pool.read_status(live, "id", str),
            "kubernetes_version": pool.read_version(live),
            "machine_pool_name": pool.machine_pool and pool.machine_pool.key.name,
        }


def _explain_refusal(unit: Unit) -> str | None:
    if any(TOPOLOGY_OWNED in manifest.labels for manifest in unit.objects):
        return "a ClusterClass generates it"
    if next(index_agent_pools(unit.primary), None) is None:
        return "it embeds no agent pool"
    return None if unit.find(MACHINE_POOL.kind) else "no MachinePool names it"


def _find_running(unit: Unit, live: Objects) -> Machines | None:
    pool = AksPool.of(unit)
    running = takeover.find_running_pool(pool, live)
    return Machines(count=running.count, group=pool.azure_name) if running else None


def _pin_count(unit: Unit, count: int) -> Unit:
    """The unit at this count, and out of every autoscaler's hands."""
    # While AKS autoscales a pool, the controller overwrites `replicas` with Azure's count.
    pool = AksPool.of(unit)
    infra = pool.infra
    if pool.is_autoscaled:
        infra = infra.set(pool.locate("enableAutoScaling"), False)
    for field in ("minCount", "maxCount", "count"):
        infra = infra.set(pool.locate(field), None)
    if pool.machine_pool:
        bounds = dict.fromkeys(autoscalers.find_claims(pool.machine_pool))
        unit = unit.with_object(pool.machine_pool.annotated(bounds))
    unit = set_count(unit.with_object(infra), count)
    is_held = pool.is_autoscaled or pool.get("count") == count
    return outcomes.embed_count(unit) if is_held else unit


def _normalize_agent_pool(pool: AksPool) -> Manifest:
    """The infra object without the switches that are off, and with its zones in order."""
    defaults = {**_SWITCHES, "powerState": {}}
    infra = pool.infra.drop_defaults({pool.locate(field): off for field, off in defaults.items()})
    zones = peek(infra.body, path := pool.locate("availabilityZones"))
    return infra.set(path, sorted(zones, key=str)) if isinstance(zones, list) else infra


def _keep_live_count(declared: Unit, old: AksPool) -> Unit:
    new = AksPool.of(declared)
    if not (new.machine_pool and old.machine_pool):
        return declared
    if new.machine_pool.get(REPLICAS) is not None and new.outside_scaler is None:
        return declared
    return declared.with_object(new.machine_pool.set(REPLICAS, old.replicas))


def _switch_off(declared: Unit, old: AksPool, field: str) -> Unit:
    new = AksPool.of(declared)
    if new.get(field) is not None or old.get(field) is None:
        return declared
    return declared.with_object(new.infra.set(new.locate(field), _SWITCHES[field]))


def _rename_agent_pool(infra: Manifest, pool: AksPool, suffix: str) -> Manifest:
    stem = pool.azure_name[: arguments.find_name_limit(windows=pool.is_windows) - len(suffix)]
    infra = infra.set(pool.locate("azureName"), stem + suffix)
    return infra.set((*pool.root, "metadata", "name"), suffixed(pool.agent_pool_key.name, suffix))


KINDS = (MachinePoolKind(),)
