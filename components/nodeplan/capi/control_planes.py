"""A control plane as a pool. No stack declares one: a ClusterVersion or a review speaks for it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import Any

from nodeplan.capi import servers, templates
from nodeplan.capi.models import NEW
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments import machines as listing
from nodeplan.kinds.deployments.layout import DEPLOYMENT, MACHINE
from nodeplan.kinds.deployments.updates import differs
from nodeplan.kinds.facts import Links
from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import Machines, MachineSpec, Pace, Rollout, Scaling
from nodeplan.kinds.nodes import HasNodes, NewNode, Nodes, fingerprint
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import READY, Change, Readiness, Unit
from nodeplan.model.capacity import NOTHING, UNKNOWN_CAPACITY
from nodeplan.model.durations import parse_time
from nodeplan.model.manifest import Key, Manifest, dig, peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import replace
from nodeplan.model.versions import has_reached, is_older

GROUP = f"controlplane.{capi.GROUP}"
KUBEADM, AKS = "KubeadmControlPlane", "AzureASOManagedControlPlane"
MANAGED_CLUSTER = ("containerservice.azure.com", "ManagedCluster")
VERSION = ("spec", "version")

SURGE = tuple(f"spec.{at}.rollingUpdate.maxSurge" for at in ("rollout.strategy", "rolloutStrategy"))
_UP_TO_DATE = ("upToDateReplicas", "v1beta2.upToDateReplicas", "updatedReplicas")
_AVAILABLE = ("availableReplicas", "v1beta2.availableReplicas", "readyReplicas")
_TROUBLE = ("EtcdClusterHealthy", "ControlPlaneComponentsHealthy", "MachinesReady")


def read_first(manifest: Manifest, *paths: str) -> Any:
    """Reads a field that has moved between API versions."""
    return next((found for path in paths if (found := manifest.get(path)) is not None), None)


def read_template(plane: Manifest) -> Any:
    """Reads the reference to its machine template, as far as the controller compares it."""
    return capi.reduce_reference(read_first(plane, *capi.CONTROL_PLANE_TEMPLATES))


def is_hosted(plane: Manifest, live: Objects) -> bool:
    """Whether its provider runs it, so that Cluster API has no Machines for it."""
    is_self_run = read_template(plane) is not None or plane.key.kind == KUBEADM
    return not (is_self_run or list_machine_objects(plane, live))


def list_machine_objects(plane: Manifest, live: Objects) -> Sequence[Manifest]:
    term = plane.key.kind, plane.key.namespace, plane.key.name
    return live.index(capi.GROUP, MACHINE, _list_owners).get(term, ())


def _list_owners(machine: Manifest) -> list[Hashable]:
    owners = machine.get("metadata.ownerReferences", list) or ()
    return [(dig(each, "kind"), machine.key.namespace, dig(each, "name")) for each in owners]


def read_pace(plane: Manifest) -> Pace | None:
    surge = read_first(plane, *SURGE)
    surge = 1 if surge is None and plane.key.kind == KUBEADM else surge
    return Pace(int(surge), 1 - int(surge)) if str(surge) in ("0", "1") else None


def force_rollout(was: Any, will: Any, now: datetime) -> Rollout | None:
    """Gives the rollout that a new `rolloutAfter` causes, at once or from that time."""
    if was == will or (after := parse_time(will)) is None:
        return None
    return Rollout(starts=after if after.timestamp() > now.timestamp() else None)


def mimic_deployment(plane: Manifest) -> Manifest:
    """A deployment that would make the same machines, for the code that reads templates."""
    made = Manifest.new(f"{capi.GROUP}/{NEW}", DEPLOYMENT, plane.key.namespace, plane.key.name)
    made = made.set(capi.INFRASTRUCTURE_REF, read_template(plane))
    return made.set(capi.VERSION, peek(plane.body, VERSION))


def find_managed_cluster(plane: Manifest) -> Any:
    """The ManagedCluster that an AKS control plane embeds."""
    entries = plane.get("spec.resources", list) if plane.key.kind == AKS else None
    return next((each for each in entries or () if dig(each, "kind") == MANAGED_CLUSTER[1]), None)


def find_azure_refusal(plane: Manifest, live: Objects) -> str | None:
    """Finds Azure's refusal of the version that is asked for now, in the operator's object."""
    name = dig(find_managed_cluster(plane), "metadata.name", str) or plane.key.name
    found = live.get(Key(*MANAGED_CLUSTER, plane.key.namespace, name))
    wanted = (plane.get(VERSION, str) or "").removeprefix("v")
    if found is None or plane.key.kind != AKS or found.get("spec.kubernetesVersion") != wanted:
        return None
    for each in found.get("status.conditions", list) or ():
        is_current = dig(each, "observedGeneration") == found.get("metadata.generation")
        if (dig(each, "type"), dig(each, "severity")) == ("Ready", "Error") and is_current:
            return f"Azure refused it: {dig(each, 'message')}"
    return None


class ControlPlaneKind(HasNodes, Pool):
    """What Cluster API's contract says of any control plane."""

    name = "ControlPlane"
    fields = Fields(judged=("spec.version",))

    def declared_count(self, unit: Unit) -> int | None:
        count = unit.primary.get("spec.replicas", int)
        return 1 if count is None and unit.key.kind == KUBEADM else count

    def links(self, unit: Unit) -> Links:
        return Links(cluster=lambda: unit.primary.labels.get(capi.CLUSTER_LABEL))

    def scaling(self, unit: Unit) -> Scaling:
        return Scaling(field=(unit.key, "spec.replicas"))

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        return templates.describe_machine(mimic_deployment(unit.primary), objects)

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        if is_hosted(unit.primary, live):
            return ()
        made, found = self.new_machine(unit, live), []
        for machine in list_machine_objects(unit.primary, live):
            version = machine.get(VERSION, str)
            is_stale = any(c[:2] == ("UpToDate", "False") for c in capi.list_conditions(machine))
            is_old = is_stale or not has_reached(version, made.version)
            like = Machines(spec=replace(made, version=version), outdated=is_old, replacing=is_old)
            found.append(listing.describe_machine(machine, like, capi.LAYOUTS[NEW]))
        running = unit.primary.get("status.version", str) or made.version
        group = Machines(spec=replace(made, version=running), count=self.declared_count(unit))
        found = found or [replace(group, replacing=is_older(running, made.version))]
        return servers.size_by_server(found, mimic_deployment(unit.primary), live)

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        if not (change.before and change.after and differs(change, VERSION)):
            return None
        wanted = peek(change.after.primary.body, VERSION)
        running = self.machines(change.before, scope.before)
        return Rollout(spared=[m.name for m in running if m.name and m.spec.version == wanted])

    def pace(self, change: Change, scope: Scope, count: int) -> Pace | None:
        return read_pace(change.after.primary) if change.after else None

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        unit = change.unit
        if not is_hosted(unit.primary, scope.before):
            outcome, deployment = super().outcome(change, scope), mimic_deployment(unit.primary)
            return servers.spread_over_servers(outcome, change, deployment, scope)
        nothing = Outcome(
            impact="none", before=NOTHING, lowest=NOTHING, after=NOTHING, needs_consent=False
        )
        if change.mode == "delete":
            return replace(
                nothing, impact="destroy", headline="DESTROYS the cluster", needs_consent=True
            )
        if change.mode != "update" or not differs(change, VERSION):
            return nothing
        raised = replace(nothing, impact="roll", headline="its provider upgrades the control plane")
        if dig(find_managed_cluster(unit.primary), "spec.nodeProvisioningProfile.mode") != "Auto":
            return raised
        # Those nodes drift at any new version. Their pools and budgets are in the other cluster.
        return replace(
            raised,
            headline=f"{raised.headline}, and replaces every auto-provisioned node",
            before=UNKNOWN_CAPACITY,
            lowest=UNKNOWN_CAPACITY,
            after=UNKNOWN_CAPACITY,
            nodes_replaced=None,
        )

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        return listing.list_nodes(list_machine_objects(unit.primary, live), capi.LAYOUTS[NEW])

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        return NewNode(machine=fingerprint(read_template(unit.primary)))

    def readiness(self, unit: Unit, live: Objects, *, rotating: bool) -> Readiness:
        """Ready when the status has the version. `Available` stays true through a rollout."""
        plane = unit.primary
        running, wanted = plane.get("status.version", str), plane.get(VERSION, str)
        if not has_reached(running, wanted):
            state = f"the control plane is at {running}"
            if refusal := find_azure_refusal(plane, live):
                return Readiness("failed", f"{state}; {refusal}")
            return _explain_wait(plane, f"{state}, on its way to {wanted}")
        seen = plane.get("status.observedGeneration", int)
        if seen is not None and seen < (plane.get("metadata.generation", int) or 0):
            return Readiness("waiting", "the controller has not seen this change yet")
        if is_hosted(plane, live):
            is_ready = plane.key.kind != AKS or plane.get("status.ready")
            return READY if is_ready else _explain_wait(plane, "the control plane is not ready")
        # Not every provider reports every count.
        total, updated, available = (
            read_first(plane, *(f"status.{name}" for name in names))
            for names in (("replicas",), _UP_TO_DATE, _AVAILABLE)
        )
        count = self.declared_count(unit)
        if count is None or {total, updated, available} <= {count, None}:
            return READY
        progress = listing.describe_progress(total or 0, updated, available or 0, count)
        return _explain_wait(plane, f"the control plane has {progress}")


def _explain_wait(plane: Manifest, seen: str) -> Readiness:
    conditions = capi.list_conditions(plane)
    said = (
        message for name, status, message in conditions if name in _TROUBLE and status != "True"
    )
    return Readiness("waiting", "; ".join(filter(None, (seen, *said))))


CONTROL_PLANE = ControlPlaneKind()
