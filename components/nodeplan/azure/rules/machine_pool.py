"""Checks of the MachinePool: what Cluster API refuses, and what AKS pools ignore."""

from __future__ import annotations

from collections.abc import Callable

from nodeplan.azure.apis import INFRA
from nodeplan.azure.machine_pool import MACHINE
from nodeplan.azure.view import (
    INFRA_REF,
    PAUSED,
    REPLICAS,
    SCALER,
    TOPOLOGY_OWNED,
    AksPool,
    Found,
    find_machine_pools,
    list_sides,
)
from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.manifest import Manifest, dig, format_path
from nodeplan.model.mismatches import INVALID_VALUE, MISSING_FIELD
from nodeplan.model.objects import Scope

NO_MACHINE_POOL = warning("aks-no-machine-pool", "No MachinePool names this object")
CLUSTER_MISMATCH = error("aks-cluster-mismatch", "The MachinePool names two clusters")
MACHINE_TAINTS = error("aks-machine-pool-taints", "A MachinePool cannot have taints")
NO_EFFECT = warning("aks-no-effect", "The field has no effect on an AKS pool")
DEFAULT_REPLICAS = warning("aks-default-replicas", "A new pool without replicas gets one node")
TWO_SCALERS = error("aks-two-scalers", "Two autoscalers claim the node count")
HALF_PAUSED = warning("aks-half-paused", "Pausing the MachinePool does not pause the pool")
GENERATED = warning("aks-generated", "A ClusterClass generates this pool")

_CONFIG_REF = f"{MACHINE}.bootstrap.configRef"
_SCALER_FIELD = ("metadata", "annotations", SCALER)
_ZONES, _DRAIN = "Set the agent pool's availabilityZones.", "Set the agent pool's upgradeSettings."
_IGNORED = {
    "spec.failureDomains": _ZONES,
    f"{MACHINE}.failureDomain": _ZONES,
    "spec.template.metadata.labels": "Set the agent pool's nodeLabels.",
    f"{MACHINE}.nodeDrainTimeout": _DRAIN,
    f"{MACHINE}.deletion.nodeDrainTimeoutSeconds": _DRAIN,
}


def _adapt(check: Callable[[Manifest, AksPool], Found]) -> Callable[[AksPool, Scope], Found]:
    """Runs a check on a pool's MachinePool, if it has one."""
    return lambda pool, scope: check(pool.machine_pool, pool) if pool.machine_pool else iter(())


def check_presence(pool: AksPool, scope: Scope) -> Found:
    if pool.machine_pool is None and not find_machine_pools(pool.infra.key, scope.after):
        detail = "Until one does, the controller creates nothing."
        yield NO_MACHINE_POOL(detail, "Add one, unless it is defined elsewhere.", at=pool.infra)


def check_cluster(manifest: Manifest, pool: AksPool) -> Found:
    field = f"{MACHINE}.clusterName"
    outer, inner = manifest.get("spec.clusterName", str), manifest.get(field, str)
    if outer and inner and outer != inner:
        detail = f"It is {inner}, and spec.clusterName is {outer}."
        yield CLUSTER_MISMATCH(detail, "Make them equal.", at=manifest, field=field)


def check_bootstrap(manifest: Manifest, pool: AksPool) -> Found:
    field = f"{MACHINE}.bootstrap"
    given = manifest.get(field, dict)
    if given is not None and given.get("dataSecretName") is None and not given.get("configRef"):
        detail, fix = "It needs dataSecretName or configRef.", 'Write dataSecretName: "".'
        yield MISSING_FIELD(detail, fix, at=manifest, field=f"{field}.dataSecretName")


def check_references(manifest: Manifest, pool: AksPool) -> Found:
    part = "apiVersion" if manifest.version == "v1beta1" else "apiGroup"
    for path in (INFRA_REF, _CONFIG_REF):
        if (reference := manifest.get(path, dict)) is None:
            continue
        field, value = f"{path}.{part}", dig(reference, part, str)
        if not value:
            yield MISSING_FIELD(f"{part} is required.", "Set it.", at=manifest, field=field)
        elif path == INFRA_REF and value.partition("/")[0] != INFRA.group:
            detail = f"{INFRA.kind} is in the group {INFRA.group}."
            yield INVALID_VALUE(detail, "Correct the group.", at=manifest, field=field)
        if dig(reference, "namespace", str) not in (None, "", manifest.key.namespace):
            detail = f"It must be the MachinePool's own, {manifest.key.namespace}."
            yield INVALID_VALUE(detail, "Remove it.", at=manifest, field=f"{path}.namespace")


def check_lists(manifest: Manifest, pool: AksPool) -> Found:
    gates = f"{MACHINE}.readinessGates"
    for field, limit in (("spec.failureDomains", 100), (gates, 32)):
        if len(manifest.get(field, list) or ()) > limit:
            detail = f"It may have at most {limit} entries."
            yield INVALID_VALUE(detail, "Remove some.", at=manifest, field=field)
    types = [dig(gate, "conditionType", str) for gate in manifest.get(gates, list) or ()]
    for index, name in enumerate(types):
        if name and name in types[:index]:
            detail = f"{name} is listed twice."
            yield INVALID_VALUE(detail, "Remove one.", at=manifest, field=f"{gates}[{index}]")


def check_misplaced(manifest: Manifest, pool: AksPool) -> Found:
    if manifest.get(field := f"{MACHINE}.taints") is not None:
        fix = "Set the agent pool's nodeTaints."
        yield MACHINE_TAINTS("Cluster API refuses them.", fix, at=manifest, field=field)
    for field, fix in _IGNORED.items():
        if manifest.get(field):
            detail = "The Azure controller takes only the size and the version from a MachinePool."
            yield NO_EFFECT(detail, fix, at=manifest, field=field)


def check_replicas(manifest: Manifest, pool: AksPool) -> Found:
    if pool.is_fixed and manifest.get(REPLICAS) is None and pool.replicas == 1:
        detail = "Cluster API fills in 1. A pool that already runs keeps its count."
        yield DEFAULT_REPLICAS(detail, "Set replicas.", at=manifest, field=REPLICAS)


def check_scaler(manifest: Manifest, pool: AksPool) -> Found:
    if pool.is_autoscaled and pool.outside_scaler is not None:
        yield TWO_SCALERS(
            f"AKS autoscaling is on, and this gives the count to {pool.outside_scaler!r}. "
            "The controller fails for as long as both hold.",
            "Remove the annotation, or switch autoscaling off.",
            at=manifest,
            field=format_path(_SCALER_FIELD),
        )


def check_live_scaler(change: Change, scope: Scope) -> Found:
    """Reports a second autoscaler that only the live MachinePool names."""
    old, new = list_sides(change)
    if change.mode != "update" or not (old and new):
        return
    removed = any(each.steps == _SCALER_FIELD for each in change.differences)
    if old.machine_pool and new.outside_scaler is None and not removed:
        yield from check_scaler(old.machine_pool, AksPool(new.infra, old.machine_pool))


def check_marks(manifest: Manifest, pool: AksPool) -> Found:
    if TOPOLOGY_OWNED in manifest.labels:
        detail = "Cluster API will undo changes that are made here."
        field = format_path(("metadata", "labels", TOPOLOGY_OWNED))
        yield GENERATED(detail, "Change the Cluster's topology.", at=manifest, field=field)
    if manifest.annotation(PAUSED) is not None and pool.infra.annotation(PAUSED) is None:
        detail = "Cluster API stops, but the Azure controller still scales and upgrades the pool."
        field = format_path(("metadata", "annotations", PAUSED))
        yield HALF_PAUSED(detail, f"Annotate the {INFRA.kind} too.", at=manifest, field=field)


CHECKS = (
    check_presence,
    *map(_adapt, (check_cluster, check_bootstrap, check_references, check_lists)),
    *map(_adapt, (check_misplaced, check_replicas, check_scaler, check_marks)),
)
