"""Why a deployment is not ready, told apart from what went wrong before the last change."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from nodeplan.gardener.flavour import GARDENER, GROUP
from nodeplan.kinds.deployments.flavour import SET
from nodeplan.kinds.protocol import Readiness
from nodeplan.model import marks
from nodeplan.model.manifest import Key, Manifest, peek
from nodeplan.model.objects import Objects

_MOST_QUOTED = 3


def diagnosed(deployment: Manifest, live: Objects, counted: str) -> Readiness:
    """For a deployment whose status is current, and whose counts fall short."""
    since = _last_change(deployment, live)
    troubles = [
        *_failed_machines(deployment, live, since),
        *_conditions(deployment, since),
        *_holds(deployment),
    ]
    final = [trouble for trouble in troubles if trouble.state == "failed"]
    messages = [trouble.message for trouble in final or troubles]
    if len(messages) > _MOST_QUOTED:
        messages[_MOST_QUOTED:] = [f"and {len(messages) - _MOST_QUOTED} more"]
    return Readiness("failed" if final else "waiting", "; ".join([counted, *messages]))


def _seconds(timestamp: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(timestamp).timestamp()
    return None


def _last_change(deployment: Manifest, live: Objects) -> float:
    """When nodeplan last wrote the deployment or its class, whose edit may be the cure."""
    key = GARDENER.class_of(deployment)
    times = [
        _seconds(entry.get("time")) or 0
        for manifest in (deployment, live.get(key) if key else None)
        if manifest
        for entry in manifest.get("metadata.managedFields", list) or ()
        if entry.get("manager") == marks.FIELD_MANAGER
    ]
    return max(times, default=0)


def _predates(timestamp: Any, since: float) -> bool:
    seconds = _seconds(timestamp)
    return seconds is not None and seconds < since


def _failed_machines(deployment: Manifest, live: Objects, since: float) -> Iterator[Readiness]:
    for machine in deployment.get("status.failedMachines", list) or ():
        operation = machine.get("lastOperation") or {}
        words = f"{machine.get('name')}: {operation.get('description') or 'no reason given'}"
        if _predates(operation.get("lastUpdateTime"), since) or _is_outgoing(
            machine.get("ownerRef"), deployment, live
        ):
            yield Readiness("waiting", f"from before this change, machine {words}")
        else:
            # A drain that a disruption budget blocks shows as a failed deletion, and is retried.
            retried = operation.get("type") == "Delete"
            yield Readiness("waiting" if retried else "failed", f"machine {words}")


def _is_outgoing(set_name: str | None, deployment: Manifest, live: Objects) -> bool:
    """Whether a MachineSet has an earlier template, so that the rollout removes its machines."""
    machine_set = live.get(Key(GROUP, SET, deployment.key.namespace, set_name or ""))
    if machine_set is None:
        return False
    revisions = {m.annotation(GARDENER.revision) for m in (machine_set, deployment)} - {None}
    return len(revisions) > 1 or GARDENER.class_of(machine_set) != GARDENER.class_of(deployment)


def _conditions(deployment: Manifest, since: float) -> Iterator[Readiness]:
    for condition in deployment.get("status.conditions", list) or ():
        name, status, reason = (condition.get(part) for part in ("type", "status", "reason"))
        words = ": ".join(filter(None, (reason or name, condition.get("message"))))
        if (name, status) == ("Frozen", "True"):
            yield Readiness("waiting", f"frozen by the safety controller, {words}")
        elif (name, status) in (("ReplicaFailure", "True"), ("Progressing", "False")):
            is_final = name == "ReplicaFailure" or reason == "ProgressDeadlineExceeded"
            updated = condition.get("lastUpdateTime") or condition.get("lastTransitionTime")
            yield Readiness(
                "failed" if is_final and not _predates(updated, since) else "waiting", words
            )


def _holds(deployment: Manifest) -> Iterator[Readiness]:
    if preserved := deployment.get("status.preservedFailedReplicas", int):
        yield Readiness("waiting", f"{preserved} failed and preserved for inspection")
    if is_manual(deployment.get("spec.strategy")):
        yield Readiness("waiting", "under Manual orchestration a person picks the nodes to update")


def is_manual(strategy: Any) -> bool:
    orchestration = peek(strategy, "inPlaceUpdate.orchestrationType")
    return bool(peek(strategy, "type") == "InPlaceUpdate" and orchestration == "Manual")
