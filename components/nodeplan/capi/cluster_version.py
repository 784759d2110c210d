"""ClusterVersion: the version of a Cluster's topology, or else of its control plane."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nodeplan.capi import control_planes, models, topologies, upgrades, versions
from nodeplan.capi.control_planes import AKS, CONTROL_PLANE, MANAGED_CLUSTER, VERSION
from nodeplan.kinds import registry
from nodeplan.kinds.accounts import Account, Accounting, Sides
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployers import DEPLOYERS
from nodeplan.kinds.deployments.layout import DEPLOYMENT, MACHINE, SET
from nodeplan.kinds.facts import Adoption, Links
from nodeplan.kinds.machines import UNKNOWN_SPEC, Machines, MachineSpec
from nodeplan.kinds.nodes import HasNodes, NewNode, Nodes
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import count_declared
from nodeplan.kinds.protocol import ANY, READY, Api, Change, Read, Readiness, Unit
from nodeplan.kinds.views import Followers, ViewKind
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Key, Manifest, or_unknown
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import Objects, Scope, Served
from nodeplan.model.values import replace
from nodeplan.model.versions import has_reached, parse_version
from nodeplan.model.words import suggest_nearest

NO_CONTROL_PLANE = error("no-control-plane", "There is no control plane to give the version to")

_PURPOSE = "a cluster's upgrade"
_COUNT = "status.replicas"
"""What the control plane asks for, which tells a rollout's spare machine from the rest."""


def _find_cluster(key: Key, live: Objects) -> Manifest | None:
    return live.get(Key(*capi.CLUSTER, key.namespace, key.name))


def _find_plane(key: Key, live: Objects) -> Unit | None:
    found = capi.find_control_plane(_find_cluster(key, live), live)
    return Unit(CONTROL_PLANE, (found,)) if found else None


def check_upgrade(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    live, unit = scope.before, change.after
    if unit is None or not (live.served or capi.CLUSTER in live.listed):
        return  # No cluster was read.
    cluster, plane = _find_cluster(unit.key, live), _find_plane(unit.key, live)
    if cluster is None:
        names = (each.key.name for each in live.of(*capi.CLUSTER))
        fix = suggest_nearest(unit.key.name, names, "Create it first: a ClusterVersion never does.")
        yield NO_CONTROL_PLANE(f"No Cluster {unit.key.label} could be read.", fix, at=unit.key)
    elif plane is None or change.before is None:
        named = capi.read_reference(cluster, "spec.controlPlaneRef") or "control plane"
        detail = f"{cluster} has no {named} that could be read, or is being deleted."
        fix = "Wait until there is one, and let the identity list its kind."
        yield NO_CONTROL_PLANE(detail, fix, at=unit.key)
    elif change.mode == "update" and (new := unit.primary.get(VERSION, str)):
        old = change.before.primary.get(VERSION, str)
        is_secret = any(u.primary.annotation(marks.SECRET_FIELDS) for u in (change.before, unit))
        upgrade = upgrades.Upgrade(
            unit.key, old, new, plane.primary, cluster, live, is_secret=is_secret
        )
        yield from upgrades.check_version(upgrade)
        yield from _check_plane(upgrade, plane.primary)


def _check_plane(upgrade: upgrades.Upgrade, plane: Manifest) -> Iterator[Diagnostic]:
    """Checks that an apply could write the version, and then tell when the upgrade is over."""
    new, live = upgrade.new, upgrade.live
    if paused := upgrades.explain_pause(upgrade.cluster, plane, live):
        yield upgrade.report(upgrades.NOT_TAKEN, f"{paused}.", "Unpause it first.")
    if upgrade.running is None:
        detail = f"{plane} reports no status.version, so nothing would show an upgrade's end."
        fix = f"Apply {upgrade.old} until it has come up."
        yield upgrade.report(upgrades.UNDER_WAY, detail, fix)
    needs_patch = upgrade.topology or not control_planes.is_hosted(plane, live)
    if needs_patch and len(parse_version(new)) < 3:
        yield upgrade.report(INVALID_VALUE, "It must have a patch.", f"Write {new}.0 or later.")
    if not upgrade.topology and plane.key.kind == control_planes.KUBEADM:
        made = control_planes.mimic_deployment(plane.set(VERSION, new))
        yield from versions.check_kubelet_version(made, live, upgrade.at, upgrade.field)


class ClusterVersionKind(HasNodes, Accounting, ViewKind):
    name = capi.CLUSTER_VERSION[1]
    family = "capi"
    args = models.ClusterVersionArgs
    apis = (
        Api(
            group=capi.CLUSTER_VERSION[0],
            kind=name,
            plural="clusterversions",
            versions={"v1": models.ClusterVersionBody},
            controller="Cluster API",
        ),
    )
    field = VERSION
    patched = (
        (capi.GROUP, "clusters"),
        (control_planes.GROUP, ANY),
        (capi.INFRASTRUCTURE, f"{AKS.lower()}s"),
    )
    reads = (
        *capi.READS,
        *(Read(capi.GROUP, kind, _PURPOSE, for_readiness=True) for kind in topologies.LISTS),
        Read(capi.GROUP, MACHINE, _PURPOSE),
        Read(capi.INFRASTRUCTURE, AKS, _PURPOSE),
    )
    review_reads = tuple(
        Read(group, kind, "control planes and topologies", everywhere=True)
        for group, kind in (
            *((capi.GROUP, kind) for kind in ("Cluster", "ClusterClass", SET, MACHINE)),
            (control_planes.GROUP, control_planes.KUBEADM),
            (capi.INFRASTRUCTURE, AKS),
        )
    )
    change_rules = (check_upgrade,)
    timeout_seconds = 3 * 60 * 60

    def further_reads(self, objects: Objects) -> Iterator[Read]:
        for read in capi.list_control_plane_reads(objects):
            yield replace(read, for_readiness=True)
            if read.kind == AKS:
                yield Read(*MANAGED_CLUSTER, "what Azure says of an upgrade", for_readiness=True)
        for kind in topologies.LISTS:
            for pool in objects.of(capi.GROUP, kind):
                key = or_unknown(capi.read_reference, pool, capi.INFRASTRUCTURE_REF)
                if key and (owner := registry.find_kind(key)):
                    is_awaited = kind != DEPLOYMENT and bool(capi.describe_generator(pool))
                    yield Read(key.group, key.kind, _PURPOSE, for_readiness=is_awaited)
                    needed = (read for read in owner.reads if read.for_readiness)
                    yield from (replace(read, for_readiness=is_awaited) for read in needed)

    def views(self, objects: Objects) -> Iterator[Manifest]:
        for cluster in objects.of(*capi.CLUSTER):
            plane = or_unknown(capi.find_control_plane, cluster, objects)
            if any(each and each.get("metadata.deletionTimestamp") for each in (cluster, plane)):
                continue
            if cluster.get("spec.topology"):
                view = self.make_view(cluster.key.name, cluster, topologies.VERSION)
            elif plane:
                view = self.make_view(cluster.key.name, plane, VERSION)
            else:
                continue
            yield view.set(_COUNT, count_declared(Unit(CONTROL_PLANE, (plane,))) if plane else None)

    def build(self, name: str, args: Any, served: Served) -> Sequence[Manifest]:
        return [self.comparable(super().build(name, args, served)[0])]

    def comparable(self, manifest: Manifest) -> Manifest:
        bare = manifest.set("metadata.labels", None).set("metadata.annotations", None)
        return capi.prefix_version(bare, VERSION)

    def tidy(self, manifest: Manifest) -> tuple[Manifest, Sequence[Diagnostic]]:
        return self.comparable(manifest), ()

    def adoption(self, unit: Unit, objects: Objects) -> Adoption:
        return Adoption(left_out=lambda: self._explain_left_out(unit.primary, objects))

    def _explain_left_out(self, manifest: Manifest, objects: Objects) -> str | None:
        """Says why an import skips it: it takes a version only with all of the cluster's pools."""
        if (cluster := _find_cluster(manifest.key, objects)) is None or not manifest.get("status"):
            return None
        if not re.fullmatch(models.PLANE_VERSION.regex, str(manifest.get(VERSION))):
            return "it asks for no version"
        if any(tool.deploys(manifest) for tool in DEPLOYERS):
            return "another tool deploys it"
        pools = [pool for pool, _ in topologies.list_pools(cluster, objects)]
        if not pools or any(pool.annotation(marks.OWNER) for pool in pools):
            return "its pools are not imported"
        return None

    def awaited_by(self, unit: Unit) -> Key | None:
        name = None if unit.kind == self else unit.links.cluster
        return Key(*capi.CLUSTER_VERSION, unit.key.namespace, name) if name else None

    def followers(self, change: Change, scope: Scope) -> Iterable[Followers]:
        if not (change.after and change.mode == "update"):
            return ()
        cluster, version = (
            _find_cluster(change.after.key, scope.before),
            change.after.primary.get(VERSION),
        )
        return topologies.plan_upgrades(cluster, version, scope.before) if cluster else ()

    def accounts(self, sides: Sides) -> Iterable[Account]:
        from nodeplan.capi import reviews  # No plan of a stack need wait for it.

        return reviews.list_accounts(sides)

    def declared_count(self, unit: Unit) -> int | None:
        return unit.primary.get(_COUNT, int)

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        plane = _find_plane(unit.key, live)
        return CONTROL_PLANE.machines(plane, live) if plane else ()

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        plane = _find_plane(unit.key, objects)
        made = CONTROL_PLANE.new_machine(plane, objects) if plane else UNKNOWN_SPEC
        return replace(made, version=or_unknown(unit.primary.get, VERSION))

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        """Gives the control plane's outcome. A topology hands the version on to that."""
        unit = change.unit
        before = _find_plane(unit.key, scope.before) or Unit(CONTROL_PLANE, (unit.primary,))
        after, differences = before, [replace(each, key=before.key) for each in change.differences]
        if differences:
            after = before.with_object(before.primary.set(VERSION, differences[0].after))
        mode = change.mode if change.mode == "update" else "none"
        edit = Change(mode=mode, before=before, after=after, differences=differences)
        return CONTROL_PLANE.outcome(edit, scope)

    def links(self, unit: Unit) -> Links:
        return Links(cluster=unit.key.name, goes_first=True)

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        plane = _find_plane(unit.key, live)
        return CONTROL_PLANE.nodes(plane, live) if plane else Nodes()

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        plane = _find_plane(unit.key, objects)
        return CONTROL_PLANE.new_node(plane, objects) if plane else NewNode()

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        cluster, plane = _find_cluster(unit.key, live), _find_plane(unit.key, live)
        if cluster is None or plane is None:
            return Readiness("failed", "the Cluster has no control plane")
        wanted, view = unit.primary.get(VERSION, str), live.get(unit.key) or unit.primary
        if (asked := self.comparable(view).get(VERSION)) != wanted:
            return Readiness("failed", f"the cluster asks for {asked}, and not {wanted}")
        if plane.primary.get("status.version") is None:
            # AKS makes a cluster only once it has pools, so those must not wait for it.
            return Readiness("ready", "the control plane has not come up yet")
        if has_reached(plane.primary.get(VERSION, str), wanted):
            seen = CONTROL_PLANE.readiness(plane, live, rotating=False)
        else:
            said = topologies.quote_controller(cluster)
            seen = Readiness("waiting", f"the topology has not begun{said}")
        seen = topologies.judge_readiness(cluster, live) if seen is READY else seen
        paused = seen.state == "waiting" and upgrades.explain_pause(cluster, plane.primary, live)
        return Readiness("failed", f"{seen.message}; {paused}") if paused else seen

    def outputs(self, unit: Unit, live: Objects) -> Mapping[str, Any]:
        return {"version": unit.primary.get(VERSION)}
