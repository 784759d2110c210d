"""What a change to a live deployment may not do, and what it would wait for in vain."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.capi import rollouts, servers
from nodeplan.capi.arguments import RANGE, bounds, count_of, place
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.deployment import differs
from nodeplan.kinds.deployments.selectors import SELECTOR
from nodeplan.kinds.protocol import Change, ChangeRule
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import path_text
from nodeplan.model.objects import Scope

IDENTITY_CHANGED = error("capi-identity-changed", "A deployment's cluster and selector are fixed")
TOPOLOGY_OWNED = error("capi-topology-owned", "A ClusterClass topology owns this object")
PAUSED = error("capi-paused", "The change would not take effect while paused")
FULL_OUTAGE = warning("capi-full-outage", "Rollout may stop every machine at once")
OUT_OF_RANGE = warning("capi-out-of-range", "Count is outside the autoscaling range")

Found = Iterator[Diagnostic]


def keeps_identity(change: Change, scope: Scope) -> Found:
    if not (change.before and change.after):
        return
    old, new = change.before.primary, change.after.primary
    other = "or declare a deployment of another name and then remove this one."
    if (cluster := old.get("spec.clusterName")) != new.get("spec.clusterName"):
        detail = f"Its machines are in {cluster}, and the webhook refuses another Cluster."
        yield IDENTITY_CHANGED(detail, f"Keep it, {other}", at=new, field="spec.clusterName")
    elif differs(change, SELECTOR):
        detail = "The controller finds its machines by it, and may lose or duplicate them."
        yield IDENTITY_CHANGED(detail, f"Keep the live selector, {other}", at=new, field=SELECTOR)


def not_generated(change: Change, scope: Scope) -> Found:
    if change.before and change.after and (why := capi.topology_owner(change.before.primary)):
        detail = f"Its controller would undo any change here, since {why}."
        fix = "Change it there, and do not declare it."
        yield TOPOLOGY_OWNED(detail, fix, at=change.before.key)


def not_paused(change: Change, scope: Scope) -> Found:
    if change.after is None:
        if change.before and (why := capi.suspension(change.before.primary, scope.after)):
            detail = f"The controller would not release it, because {why}."
            yield PAUSED(detail, "End the pause first.", at=change.before.key)
        return
    new, live = change.after.primary, change.before.primary if change.before else None
    fix = "End the pause with this change or before it, or leave the pool out with --exclude."
    lifted = differs(change, ("metadata", "annotations", capi.PAUSE))
    why = capi.suspension(new, scope.after)
    why = why or (capi.suspension(live, scope.after) if live and not lifted else None)
    if why and (live is None or any(each.steps[0] == "spec" for each in change.differences)):
        yield PAUSED(f"The controller does not look at it, because {why}.", fix, at=new)
    elif rollouts.setting(change, "paused") and (
        rollouts.is_started(change) or (live is None and count_of(new))
    ):
        detail = "A paused deployment makes no new MachineSet, so the apply could not finish."
        yield PAUSED(detail, fix, at=new, field="spec.paused")


def full_outage(change: Change, scope: Scope) -> Found:
    if change.mode != "update" or change.after is None:
        return
    turnover = rollouts.turnover(change, scope.before)
    if turnover.pace and turnover.replaced and turnover.pace.unavailable >= turnover.will:
        yield FULL_OUTAGE(
            "The strategy lets all of the pool's machines be unavailable together.",
            "Set max_unavailable below the pool's size, and allow a surge.",
            at=change.after.key,
            field=path_text(place(change.after.primary, "max_unavailable")),
        )


def within_range(change: Change, scope: Scope) -> Found:
    if not (change.before and change.after and (limits := bounds(change.after.primary))):
        return
    count, (low, high) = count_of(change.before.primary), limits
    if not low <= count <= high:
        yield OUT_OF_RANGE(
            f"The count is {count}, and the range is {low} to {high}. nodeplan leaves the count "
            "to the autoscaler, which does not hurry to bring it inside.",
            "Apply a fixed size within the range first, or widen the range.",
            at=change.after.key,
            field=path_text(RANGE[0]),
        )


RULES: tuple[ChangeRule, ...] = (
    keeps_identity,
    not_generated,
    not_paused,
    full_outage,
    within_range,
    servers.enough_servers,
    servers.no_rivals,
)
