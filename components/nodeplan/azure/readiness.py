"""Whether a pool has caught up with what was sent.

The infra object's `ready` has no generation and is stale after every update, so the proof comes
from the agent pool that the controller derives from it.
"""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.azure.agent_pool_models import V2025
from nodeplan.azure.apis import AGENT_POOL, find_schema, has_field
from nodeplan.azure.changes import normalize_value
from nodeplan.azure.view import (
    AKS_SCALER,
    POLICY,
    REPLICAS,
    SCALER,
    AksPool,
    find_paused,
    find_ready_condition,
    has_failed,
)
from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.protocol import READY, Readiness
from nodeplan.model.manifest import Manifest, Steps, dig, format_path, leaves, peek
from nodeplan.model.objects import Objects

_CONTROLLER = "capz-manager"
_SEE_LOG = "if this lasts, the reason is in the log of capz-controller-manager"
_FILLED_IN = ("azureName", "orchestratorVersion")


def judge_readiness(pool: AksPool, live: Objects, *, rotating: bool) -> Readiness:
    infra = live.get(pool.infra.key) or pool.infra
    if paused := find_paused(AksPool(infra, pool.machine_pool), live):
        return Readiness("failed", f"{paused} is paused, so nothing reaches Azure")
    if pool.machine_pool is None:
        return Readiness("waiting", "no MachinePool names this object, so nothing acts on it")
    agent_pool = live.get(pool.agent_pool_key)
    if agent_pool is None:
        name = pool.agent_pool_key.name
        return Readiness("waiting", f"there is no {AGENT_POOL[1]} {name} yet; {_SEE_LOG}")
    if stale := next(_find_stale_fields(pool, agent_pool), None):
        return Readiness("waiting", f"the agent pool's {stale} is not yet as declared; {_SEE_LOG}")
    if (verdict := _judge_condition(agent_pool)) is not READY:
        return verdict
    if not infra.get("status.ready", bool):
        return Readiness("waiting", f"Azure is done, but {infra.key.kind} is not ready yet")
    if pool.is_stopped:
        return READY
    nodes = infra.get("status.replicas", int) or 0
    if pool.is_fixed and pool.count not in (None, nodes):
        return Readiness("waiting", f"the pool has {nodes} nodes, and should have {pool.count}")
    if rotating and (ready := _count_ready_nodes(live.get(pool.machine_pool.key))) < nodes:
        return Readiness("waiting", f"{ready} of {nodes} Nodes are Ready")
    return READY


def _judge_condition(agent_pool: Manifest) -> Readiness:
    if not (condition := find_ready_condition(agent_pool)):
        return Readiness("waiting", "Azure Service Operator has not seen the change yet")
    if condition.get("status") == "True":
        return READY
    words = ": ".join(filter(None, (condition.get("reason"), condition.get("message"))))
    return Readiness("failed" if has_failed(agent_pool) else "waiting", words)


def _find_stale_fields(pool: AksPool, agent_pool: Manifest) -> Iterator[str]:
    wanted = dict(pool.get((), dict) or {})
    if pool.pinned_version:
        wanted["orchestratorVersion"] = pool.pinned_version
    if pool.is_fixed:
        wanted["count"] = pool.replicas
    actual = agent_pool.get("spec", dict) or {}
    if pool.is_scaled_outside and not pool.is_autoscaled:
        wanted["count"] = actual.get("count")
    # The agent pool may be read in another version than it was declared in.
    versions = {find_schema(v) or V2025 for v in (pool.agent_pool_version, agent_pool.version)}
    for steps in dict.fromkeys(steps for spec in (wanted, actual) for steps, _ in leaves(spec)):
        if not steps or not all(has_field(version, steps) for version in versions):
            continue
        field = steps[:1] if steps[0] == "availabilityZones" else steps
        declared = peek(wanted, field)
        if normalize_value(field, declared) == normalize_value(field, peek(actual, field)):
            continue
        if declared is not None or _is_left_over(field, agent_pool):
            yield format_path(field)
    annotations = dig(pool.embedded, "metadata.annotations", dict) or {}
    for name, value in annotations.items():
        if agent_pool.annotation(name) != value:
            yield f"annotation {name}"
    dropped = POLICY not in annotations and agent_pool.annotation(POLICY) is not None
    if dropped and _is_written_by_controller(("metadata", "annotations", POLICY), agent_pool):
        yield f"annotation {POLICY}"


def _is_left_over(field: Steps, agent_pool: Manifest) -> bool:
    # An autoscaled pool's seed is dropped once Azure reports a count, which is one more update.
    if field == ("count",) and agent_pool.get("status.count") is None:
        return False
    return field[0] not in _FILLED_IN and _is_written_by_controller(("spec", *field), agent_pool)


def _is_written_by_controller(steps: Steps, agent_pool: Manifest) -> bool:
    """Whether CAPZ may have set a field. It never removes one that only others wrote."""
    is_tracked = agent_pool.get("metadata.managedFields", list)
    return not is_tracked or _CONTROLLER in find_managers(agent_pool, steps).others


def _count_ready_nodes(machine_pool: Manifest | None) -> int:
    if machine_pool is None:
        return 0
    # In v1beta2, status.readyReplicas only repeats status.replicas.
    status = "status" if machine_pool.version == "v1beta1" else "status.deprecated.v1beta1"
    return machine_pool.get(f"{status}.readyReplicas", int) or 0


def explain_handover(wanted: AksPool, live: Objects) -> str | None:
    """Why `spec.replicas` cannot be written yet, when autoscaling goes on or off."""
    current = live.get(wanted.machine_pool.key) if wanted.machine_pool else None
    infra = live.get(wanted.infra.key)
    if current is None or infra is None:
        return None
    aks_scales = current.annotation(SCALER) == AKS_SCALER
    if aks_scales and not wanted.is_autoscaled:
        return "the controller has yet to take the node count back from the autoscaler"
    # With no status there is no controller, and nothing that a new count could resize.
    resizes = wanted.replicas != current.get(REPLICAS) and infra.get("status")
    if wanted.is_autoscaled and not aks_scales and resizes:
        return "the controller has yet to hand the node count to the autoscaler"
    return None
