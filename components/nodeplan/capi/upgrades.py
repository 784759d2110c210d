"""Whether a cluster may go to a version. Without a topology, no webhook checks most of this."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.capi import control_planes, topologies
from nodeplan.capi.control_planes import VERSION
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.model.diagnostics import Code, Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, dig, format_path
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct
from nodeplan.model.versions import (
    count_minors_between,
    find_allowed_skew,
    has_reached,
    is_earlier_build,
    is_older,
    parse_version,
)
from nodeplan.model.words import format_list

DOWNGRADE = error("control-plane-downgrade", "A control plane cannot go back")
SKIPS_MINOR = error("control-plane-skips-minor", "An upgrade cannot skip a minor version")
UNDER_WAY = error("upgrade-under-way", "The last upgrade has not finished")
LEAVES_BEHIND = error("upgrade-leaves-pools-behind", "Pools would be too far behind")
NOT_TAKEN = error("control-plane-held-back", "The control plane would not take the version")
DEFERRED = warning("upgrade-deferred", "Some of a topology's pools stay at their version")


class Upgrade(Struct, frozen=True):
    """A new version for a control plane, and the objects as they are before it."""

    at: Key
    old: str | None
    """What is asked for now."""
    new: str
    plane: Manifest | None
    cluster: Manifest
    live: Objects
    field: str = format_path(VERSION)
    is_secret: bool = False
    """Either version is a secret. Versions are masked later, but no count may tell of them."""

    @property
    def running(self) -> str | None:
        return self.plane.get("status.version", str) if self.plane else None

    @property
    def topology(self) -> Manifest | None:
        return self.cluster if self.cluster.get("spec.topology") else None

    @property
    def latest(self) -> str | None:
        return max((self.old, self.running), key=parse_version)

    def report(self, code: Code, detail: str, fix: str) -> Diagnostic:
        return code(detail, fix, at=self.at, field=self.field)


def check_version(upgrade: Upgrade) -> Iterator[Diagnostic]:
    """Reports the first fault of the version itself, then what else stands in its way."""
    if not _is_withdrawal(upgrade):
        checks = _check_downgrade, _check_under_way, _check_skipped_minor
        faults = [fault for check in checks for fault in check(upgrade)]
        yield from faults[:1] or _check_left_behind(upgrade)
    yield from _check_held_back(upgrade)
    if deferred := [w.name for w in topologies.list_workers(upgrade.cluster) if w.is_deferred]:
        detail = f"An annotation holds back {format_list(deferred)}, and with it the next upgrade."
        yield upgrade.report(DEFERRED, detail, "Removing it starts the roll, outside any apply.")


def _is_withdrawal(upgrade: Upgrade) -> bool:
    """Whether it goes back to what still runs, while nothing has run the newer version."""
    plane, live = upgrade.plane, upgrade.live
    if plane is None or upgrade.topology or upgrade.running != upgrade.new:
        return False
    if machines := control_planes.list_machine_objects(plane, live):
        newer = (each for each in machines if is_older(upgrade.new, each.get(VERSION, str)))
        return not any(each.get("spec.providerID") or each.get("status.nodeRef") for each in newer)
    return control_planes.find_azure_refusal(plane, live) is not None


def _check_downgrade(upgrade: Upgrade) -> Iterator[Diagnostic]:
    if is_older(upgrade.new, upgrade.latest) or is_earlier_build(upgrade.new, upgrade.latest):
        detail = f"It has {upgrade.latest}, and Kubernetes supports no way back to {upgrade.new}."
        fix = f"Use {upgrade.latest} or later. An older version needs a new cluster."
        yield upgrade.report(DOWNGRADE, detail, fix)


def _check_under_way(upgrade: Upgrade) -> Iterator[Diagnostic]:
    old, behind = upgrade.old, []
    if upgrade.running and not has_reached(upgrade.running, old):
        behind.append(f"the control plane is at {upgrade.running}")
    for worker, pool, unit in topologies.list_generated(upgrade.cluster, upgrade.live):
        if is_older(oldest := topologies.find_oldest_version(pool, unit, upgrade.live), old):
            behind.append(f"{worker.name} is at {oldest}")
    if behind:
        detail = f"It is on its way to {old}, and {format_list(behind)}."
        fix = f"Apply {old} to the end. Then {_describe_route(upgrade)}."
        yield upgrade.report(UNDER_WAY, detail, fix)


def _describe_route(upgrade: Upgrade) -> str:
    """The applies that lead to the new version."""
    if upgrade.is_secret:
        return "apply each minor version in turn, with the cluster's pools"
    first, last = parse_version(upgrade.latest), parse_version(upgrade.new)
    minors = range(first[1] + 1, last[1]) if first[:1] == last[:1] else ()
    if not (between := [f"v{last[0]}.{minor}.x" for minor in minors]):
        return f"apply {upgrade.new}"
    steps = format_list(between, 5, ", then ")
    return f"apply {steps}, then {upgrade.new}, each with the cluster's pools"


def _check_skipped_minor(upgrade: Upgrade) -> Iterator[Diagnostic]:
    if count_minors_between(upgrade.latest, upgrade.new) > 1:
        detail = f"It has {upgrade.latest}, and an upgrade goes one minor version at a time."
        route = _describe_route(upgrade)
        yield upgrade.report(SKIPS_MINOR, detail, f"{route[0].upper()}{route[1:]}.")


def _check_left_behind(upgrade: Upgrade) -> Iterator[Diagnostic]:
    """Finds pools that would be too far behind. They follow later, so today's version counts."""
    most, behind = find_allowed_skew(upgrade.new), []
    for pool, unit in topologies.list_pools(upgrade.cluster, upgrade.live):
        oldest = topologies.find_oldest_version(pool, unit, upgrade.live)
        if count_minors_between(oldest, upgrade.new) > most:
            behind.append(f"{unit.key.name} ({oldest})")
    if behind:
        names = format_list(behind)
        far = "that far" if upgrade.is_secret else f"over {most} minor versions"
        detail = f"No node may be {far} behind {upgrade.new}: {names}."
        fix = f"First take those to {upgrade.latest}, in an apply of its own. Then raise this."
        yield upgrade.report(LEAVES_BEHIND, detail, fix)


def _check_held_back(upgrade: Upgrade) -> Iterator[Diagnostic]:
    if upgrade.plane is None:
        return
    managed = control_planes.find_managed_cluster(upgrade.plane)
    pinned = dig(managed, "spec.kubernetesVersion", str)
    if pinned not in (None, upgrade.new.removeprefix("v")):
        detail = f"Its ManagedCluster pins {pinned}, and the controller stops where the two differ."
        yield upgrade.report(NOT_TAKEN, detail, "Remove kubernetesVersion there first.")
    channel = dig(managed, "spec.autoUpgradeProfile.upgradeChannel", str)
    if channel not in (None, "none", "node-image") and is_older(upgrade.running, upgrade.new):
        detail = f"Under the channel {channel}, Azure refuses to upgrade a control plane alone."
        yield upgrade.report(NOT_TAKEN, detail, "Leave it to the channel, or switch that off.")


def explain_pause(cluster: Manifest, plane: Manifest | None, live: Objects) -> str | None:
    """Says what is paused. A generated pool counts: it holds up its topology's upgrade halfway."""
    generated = topologies.list_generated(cluster, live)
    pools = (pool for worker, pool, _ in generated if not worker.is_deferred)
    for each in filter(None, (cluster, plane, *pools)):
        if each.get("spec.paused") or each.annotation(capi.PAUSE) is not None:
            return f"{each} is paused"
    return None
