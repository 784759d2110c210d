"""Why a deployment is not ready, told apart from what went wrong before the last change."""

from collections.abc import Iterator
from typing import Any

from nodeplan.gardener.layout import GROUP, LAYOUT, REFERENCE
from nodeplan.kinds.deployments.classes import find_last_write
from nodeplan.kinds.deployments.layout import SET, Deployment
from nodeplan.kinds.protocol import Readiness
from nodeplan.model.durations import parse_time
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects
from nodeplan.model.words import format_list


def diagnose(deployment: Deployment, live: Objects, counted: str) -> Readiness:
    """Adds the controller's words to the counts that fall short, if its status is current."""
    if not deployment.is_observed:
        return Readiness("waiting", counted)
    manifest = deployment.manifest
    # An edit of the class may be the cure as well.
    edited = filter(None, (manifest, REFERENCE.find_class(manifest, live)))
    since = max(filter(None, map(find_last_write, edited)), default=None)
    troubles = [
        *_judge_failed_machines(manifest, live, since),
        *_judge_conditions(manifest, since),
        *_list_holds(deployment),
    ]
    final = [trouble for trouble in troubles if trouble.state == "failed"]
    said = format_list((trouble.message for trouble in final or troubles), separator="; ")
    return Readiness("failed" if final else "waiting", f"{counted}; {said}" if said else counted)


def _predates(timestamp: Any, since: str | None) -> bool:
    time, limit = parse_time(timestamp), parse_time(since)
    return bool(time and limit and time < limit)


def _judge_failed_machines(
    deployment: Manifest, live: Objects, since: str | None
) -> Iterator[Readiness]:
    for machine in deployment.get("status.failedMachines", list) or ():
        operation = machine.get("lastOperation") or {}
        words = f"{machine.get('name')}: {operation.get('description') or 'no reason given'}"
        is_earlier = _predates(operation.get("lastUpdateTime"), since)
        if is_earlier or _is_outgoing(machine.get("ownerRef"), deployment, live):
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
    revisions = {m.annotation(LAYOUT.revision) for m in (machine_set, deployment)} - {None}
    return len(revisions) > 1 or REFERENCE.read_key(machine_set) != REFERENCE.read_key(deployment)


def _judge_conditions(deployment: Manifest, since: str | None) -> Iterator[Readiness]:
    for condition in deployment.get("status.conditions", list) or ():
        name, status, reason = (condition.get(part) for part in ("type", "status", "reason"))
        words = ": ".join(filter(None, (reason or name, condition.get("message"))))
        if (name, status) == ("Frozen", "True"):
            yield Readiness("waiting", f"frozen by the safety controller, {words}")
        elif (name, status) in (("ReplicaFailure", "True"), ("Progressing", "False")):
            is_final = name == "ReplicaFailure" or reason == "ProgressDeadlineExceeded"
            updated = condition.get("lastUpdateTime") or condition.get("lastTransitionTime")
            has_failed = is_final and not _predates(updated, since)
            yield Readiness("failed" if has_failed else "waiting", words)


def _list_holds(deployment: Deployment) -> Iterator[Readiness]:
    if preserved := deployment.manifest.get("status.preservedFailedReplicas", int):
        yield Readiness("waiting", f"{preserved} failed and preserved for inspection")
    if deployment.is_manual:
        yield Readiness("waiting", "under Manual orchestration a person picks the nodes to update")
