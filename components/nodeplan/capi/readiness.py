"""How far Cluster API has got with a deployment, and what holds it up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nodeplan.capi.arguments import count_of
from nodeplan.capi.models import OLD
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.progress import Counts, is_observed
from nodeplan.kinds.protocol import READY, Readiness
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects


def counts_of(deployment: Manifest) -> Counts | None:
    counts = Counts.of(deployment) if deployment.get("status.observedGeneration") else None
    if counts is None or deployment.version == OLD:
        return counts
    # upToDateReplicas follows the Machines' conditions, so it lags when a rollout starts.
    updated = deployment.get("status.upToDateReplicas", int) or 0
    if (older := deployment.get("status.deprecated.v1beta1", dict)) and "updatedReplicas" in older:
        updated = min(updated, older["updatedReplicas"])
    return replace(counts, updated=updated)


def readiness(deployment: Manifest, live: Objects) -> Readiness:
    counts, wanted = counts_of(deployment), count_of(deployment)
    suspended = capi.suspension(deployment, live)
    if counts is None:
        seen = "no controller has reported on it yet"
    elif not is_observed(deployment):
        seen = "the controller has not seen this change yet"
    else:
        old = _on_older_sets(deployment, live)
        outdated = 0 if capi.is_on_delete(deployment) else max(counts.outdated, old)
        if (counts.total, counts.available, outdated) == (wanted, wanted, 0):
            return READY
        seen = f"{counts.available} of {wanted} machines available"
        if outdated:
            # The deployment's own status also counts a new machine as outdated, for a moment.
            left = old or outdated
            every = max(wanted or 0, left)
            seen = f"{every - left} of {every} replaced, {counts.available} available"
        elif counts.total > wanted:
            seen += f", {counts.total - wanted} still to remove"
        never_started = not counts.total and not capi.sets_of(deployment.key, live)
        if deployment.get("spec.paused") and (outdated or never_started):
            suspended = suspended or "it is paused"
    if suspended:
        return Readiness("failed", f"{seen}; {suspended}, and nothing moves until that ends")
    return Readiness("waiting", "; ".join(dict.fromkeys((seen, *_obstacles(deployment, live)))))


def _on_older_sets(deployment: Manifest, live: Objects) -> int:
    recipe = capi.Recipe.of(deployment)
    older = (s for s in capi.sets_of(deployment.key, live) if capi.Recipe.of(s) != recipe)
    return sum(map(capi.size_of_set, older))


def _obstacles(deployment: Manifest, live: Objects) -> Iterator[str]:
    """The controller's own words. A failed preflight check shows only on the MachineSet."""
    for each in (deployment, *capi.sets_of(deployment.key, live)):
        newer = each.get("status.v1beta2.conditions", list)
        for condition in newer or each.get("status.conditions", list) or ():
            message = " ".join(str(condition.get("message") or "").split())
            state = condition.get("type"), condition.get("status")
            is_blocked = state == ("ScalingUp", "True") and "blocked" in message
            is_unready = each is deployment and state == ("MachinesReady", "False")
            if message and (is_blocked or is_unready):
                yield message.removeprefix("* ")
