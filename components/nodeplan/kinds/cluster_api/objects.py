"""Reads Cluster API's deployments, MachineSets, Machines and Clusters, in v1beta1 or v1beta2."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from nodeplan.kinds.deployments.flavour import DEPLOYMENT, MACHINE, SET, owner_of
from nodeplan.kinds.protocol import ANY, Read
from nodeplan.model.manifest import Key, Manifest, Steps, dig
from nodeplan.model.objects import Objects

GROUP = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{GROUP}"
BOOTSTRAP = f"bootstrap.{GROUP}"

CLUSTER_LABEL = f"{GROUP}/cluster-name"
DEPLOYMENT_LABEL = f"{GROUP}/deployment-name"
PAUSE = f"{GROUP}/paused"
CONVERSION_DATA = f"{GROUP}/conversion-data"

MACHINE_SPEC: Steps = ("spec", "template", "spec")
INFRASTRUCTURE_REF = (*MACHINE_SPEC, "infrastructureRef")
BOOTSTRAP_REF = (*MACHINE_SPEC, "bootstrap", "configRef")
BOOTSTRAP_SECRET = (*MACHINE_SPEC, "bootstrap", "dataSecretName")
REFS = (INFRASTRUCTURE_REF, BOOTSTRAP_REF)

_CONTROL_PLANES = "control planes' versions and templates"
READS = (
    Read(GROUP, SET, "which templates the running machines come from", for_readiness=True),
    Read(GROUP, "Cluster", "whether a deployment's Cluster is paused", for_readiness=True),
    Read(f"controlplane.{GROUP}", ANY, _CONTROL_PLANES),
)
_CONTROL_PLANE_TEMPLATES = (
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.machineTemplate.infrastructureRef",
    "spec.infrastructureTemplate",
    "spec.infrastructureRef",
)


def named_at(manifest: Manifest, path: Steps | str) -> Key | None:
    """The object that a reference names. Raises Unreadable if that is not known yet."""
    reference = manifest.get(path, dict)
    kind, name = dig(reference, "kind", str), dig(reference, "name", str)
    if not (kind and name):
        return None
    versioned = dig(reference, "apiVersion", str) or ""
    group = dig(reference, "apiGroup", str) or versioned.rpartition("/")[0]
    return Key(group, kind, manifest.key.namespace, name)


def templates_of(manifest: Manifest) -> list[Key]:
    """Those of a deployment or a MachineSet."""
    return [key for path in REFS if (key := named_at(manifest, path))]


def settings_of(deployment: Manifest, path: Steps, objects: Objects) -> Any:
    """What the template that is named at this path says of each machine."""
    key = named_at(deployment, path)
    template = objects.get(key) if key else None
    return template.get(MACHINE_SPEC) if template else None


class Recipe(NamedTuple):
    """The fields in which a MachineSet must equal its deployment, or be rolled away."""

    version: str
    failure_domain: str
    infrastructure: Key | None
    bootstrap: Key | None
    bootstrap_secret: str | None

    @classmethod
    def of(cls, manifest: Manifest) -> Recipe:
        return cls(
            (manifest.get((*MACHINE_SPEC, "version"), str) or "").removeprefix("v"),
            manifest.get((*MACHINE_SPEC, "failureDomain"), str) or "",
            named_at(manifest, INFRASTRUCTURE_REF),
            named_at(manifest, BOOTSTRAP_REF),
            manifest.get(BOOTSTRAP_SECRET, str),
        )


def strategy_path(deployment: Manifest) -> Steps:
    is_old = deployment.version == "v1beta1"
    return ("spec", "strategy") if is_old else ("spec", "rollout", "strategy")


def is_on_delete(deployment: Manifest) -> bool:
    return deployment.get((*strategy_path(deployment), "type"), str) == "OnDelete"


def _owner(machine_set: Manifest) -> list[Hashable]:
    return [owner_of(machine_set, DEPLOYMENT)]


def sets_of(deployment: Key, objects: Objects) -> Sequence[Manifest]:
    return objects.index(GROUP, SET, _owner).get(deployment, ())


def _labelled(machine: Manifest) -> list[Hashable]:
    return [(machine.key.namespace, machine.labels.get(DEPLOYMENT_LABEL))]


def machines_of(deployment: Key, objects: Objects) -> Sequence[Manifest]:
    return objects.index(GROUP, MACHINE, _labelled).get((deployment.namespace, deployment.name), ())


def size_of_set(machine_set: Manifest) -> int:
    """The machines that it has, or is about to make."""
    return max(machine_set.get(f"{part}.replicas", int) or 0 for part in ("spec", "status"))


def cluster_key(deployment: Manifest) -> Key:
    name = deployment.get("spec.clusterName", str) or ""
    return Key(GROUP, "Cluster", deployment.key.namespace, name)


def control_plane_of(cluster: Manifest | None, objects: Objects) -> Manifest | None:
    key = named_at(cluster, "spec.controlPlaneRef") if cluster else None
    return objects.get(key) if key else None


def control_plane_reads(objects: Objects) -> Iterator[Read]:
    for cluster in objects.of(GROUP, "Cluster"):
        if key := named_at(cluster, "spec.controlPlaneRef"):
            yield Read(key.group, key.kind, _CONTROL_PLANES)


def control_planes_using(template: Key, objects: Objects) -> Iterator[Key]:
    for cluster in objects.of(GROUP, "Cluster"):
        plane = control_plane_of(cluster, objects)
        if plane and any(named_at(plane, path) == template for path in _CONTROL_PLANE_TEMPLATES):
            yield plane.key


def suspension(deployment: Manifest, objects: Objects) -> str | None:
    """Why the controller does not look at a deployment at all. `spec.paused` is less than that."""
    cluster = objects.get(cluster_key(deployment))
    if cluster and cluster.get("spec.paused"):
        return f"{cluster} is paused"
    if deployment.annotation(PAUSE) is not None:
        return f"it has the annotation {PAUSE}"
    return None


def topology_owner(live: Manifest) -> str | None:
    """Where to change an object that a ClusterClass generates."""
    labels = live.labels
    if f"topology.{GROUP}/owned" not in labels:
        return None
    entry = labels.get(f"topology.{GROUP}/deployment-name")
    where = f"the entry {entry} of spec.topology.workers.machineDeployments" if entry else None
    cluster = labels.get(CLUSTER_LABEL) or live.get("spec.clusterName", str)
    owner = f"Cluster {cluster}" if cluster else "its Cluster"
    return f"a ClusterClass generates it from {where or 'spec.topology'} in {owner}"
