"""Reads Cluster API's deployments, templates and Clusters, in v1beta1 or v1beta2."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nodeplan.kinds import autoscalers
from nodeplan.kinds.deployments import layout
from nodeplan.kinds.deployments.layout import SET, Deployment, Layout
from nodeplan.kinds.protocol import ANY, Read
from nodeplan.model.durations import format_time, parse_time
from nodeplan.model.manifest import Key, Manifest, Steps, compact, dig, peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import replace
from nodeplan.model.versions import add_v_prefix, is_older

GROUP = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{GROUP}"
BOOTSTRAP = f"bootstrap.{GROUP}"

CLUSTER = (GROUP, "Cluster")
CLUSTER_VERSION = ("nodeplan", "ClusterVersion")

CLUSTER_LABEL = f"{GROUP}/cluster-name"
DEPLOYMENT_LABEL = f"{GROUP}/deployment-name"
PAUSE = f"{GROUP}/paused"
CONVERSION_DATA = f"{GROUP}/conversion-data"

MACHINE_SPEC = layout.MACHINE_SPEC
VERSION = (*MACHINE_SPEC, "version")
INFRASTRUCTURE_REF = (*MACHINE_SPEC, "infrastructureRef")
BOOTSTRAP_REF = (*MACHINE_SPEC, "bootstrap", "configRef")
BOOTSTRAP_SECRET = (*MACHINE_SPEC, "bootstrap", "dataSecretName")
REFS = (INFRASTRUCTURE_REF, BOOTSTRAP_REF)

_CONTROL_PLANES = "control planes' versions and templates"
READS = (
    Read(GROUP, SET, "which templates the running machines come from", for_readiness=True),
    Read(*CLUSTER, "whether a deployment's Cluster is paused", for_readiness=True),
    Read(f"controlplane.{GROUP}", ANY, _CONTROL_PLANES),
)
CONTROL_PLANE_TEMPLATES = (
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.machineTemplate.infrastructureRef",
    "spec.infrastructureTemplate",
    "spec.infrastructureRef",
)


def reduce_reference(reference: Any) -> Any:
    """A reference as v1beta2 has it, which is all that the controller compares."""
    if not (isinstance(reference, dict) and isinstance(reference.get("apiVersion"), str)):
        return reference
    group = reference["apiVersion"].rpartition("/")[0]
    return compact({"apiGroup": group, **{name: reference.get(name) for name in ("kind", "name")}})


def prefix_version(manifest: Manifest, path: Steps) -> Manifest:
    """Puts a v before a bare version, as the webhooks do."""
    version = peek(manifest.body, path)
    return manifest.set(path, add_v_prefix(version)) if isinstance(version, str) else manifest


def _explain_suspension(deployment: Manifest, objects: Objects) -> str | None:
    cluster = objects.get(read_cluster_key(deployment))
    if cluster and cluster.get("spec.paused"):
        return f"{cluster} is paused"
    return None if deployment.annotation(PAUSE) is None else f"it has the annotation {PAUSE}"


def _respell(manifest: Manifest) -> Manifest:
    for path in REFS:
        manifest = manifest.set(path, reduce_reference(peek(manifest.body, path)))
    manifest = prefix_version(manifest, VERSION)
    for each in ("spec.rolloutAfter", "spec.rollout.after"):
        if (time := parse_time(peek(manifest.body, each))) and 1 < time.year < 9999:
            manifest = manifest.set(each, format_time(time))
    return manifest


_V1BETA1 = Layout(
    revision="machinedeployment.clusters.x-k8s.io/revision",
    rolling=(*REFS, BOOTSTRAP_SECRET, VERSION, (*MACHINE_SPEC, "failureDomain")),
    respell=_respell,
    rollout_after=("spec", "rolloutAfter"),
    range_fields=[("metadata", "annotations", name) for name in autoscalers.BOUNDS[0]],
    defaults_to_minimum=True,
    skip_drain=("metadata", "annotations", f"machine.{GROUP}/exclude-node-draining"),
    drain_timeout=(*MACHINE_SPEC, "nodeDrainTimeout"),
    explain_suspension=_explain_suspension,
)
LAYOUTS = {
    "v1beta2": replace(
        _V1BETA1,
        strategy=("spec", "rollout", "strategy"),
        rollout_after=("spec", "rollout", "after"),
        # The first follows the Machines' conditions, so it lags when a rollout starts.
        updated=("status.upToDateReplicas", "status.deprecated.v1beta1.updatedReplicas"),
        drain_timeout=(*MACHINE_SPEC, "deletion", "nodeDrainTimeoutSeconds"),
    ),
    "v1beta1": _V1BETA1,
}


def read(deployment: Manifest) -> Deployment:
    return Deployment(LAYOUTS.get(deployment.version, LAYOUTS["v1beta2"]), deployment)


def read_reference(manifest: Manifest, path: Steps | str) -> Key | None:
    """The object that a reference names. Raises Unreadable if that is not known yet."""
    reference = manifest.get(path, dict)
    kind, name = dig(reference, "kind", str), dig(reference, "name", str)
    if not (kind and name):
        return None
    versioned = dig(reference, "apiVersion", str) or ""
    group = dig(reference, "apiGroup", str) or versioned.rpartition("/")[0]
    return Key(group, kind, manifest.key.namespace, name)


def list_templates(manifest: Manifest) -> list[Key]:
    """Lists the templates that a deployment or a MachineSet names."""
    return [key for path in REFS if (key := read_reference(manifest, path))]


def find_template(deployment: Manifest, path: Steps, objects: Objects) -> Manifest | None:
    key = read_reference(deployment, path)
    return objects.get(key) if key else None


def read_settings(deployment: Manifest, path: Steps, objects: Objects) -> Any:
    """What the template that is named at this path says of each machine."""
    template = find_template(deployment, path, objects)
    return template.get(MACHINE_SPEC) if template else None


def read_cluster_key(deployment: Manifest) -> Key:
    name = deployment.get("spec.clusterName", str) or ""
    return Key(*CLUSTER, deployment.key.namespace, name)


def find_control_plane(cluster: Manifest | None, objects: Objects) -> Manifest | None:
    key = read_reference(cluster, "spec.controlPlaneRef") if cluster else None
    return objects.get(key) if key else None


def list_control_plane_reads(objects: Objects) -> Iterator[Read]:
    for cluster in objects.of(*CLUSTER):
        if key := read_reference(cluster, "spec.controlPlaneRef"):
            yield Read(key.group, key.kind, _CONTROL_PLANES)


def list_control_planes_using(template: Key, objects: Objects) -> Iterator[Key]:
    for cluster in objects.of(*CLUSTER):
        plane = find_control_plane(cluster, objects)
        if plane and template in (read_reference(plane, at) for at in CONTROL_PLANE_TEMPLATES):
            yield plane.key


def predict_versions(cluster: Key, plane: Manifest, scope: Scope) -> tuple[str | None, str | None]:
    """Gives the version that a control plane runs when a pool is written, and the one it goes to.

    A pool waits for a ClusterVersion of its own stack. Nothing else is awaited, so the status
    counts. An upgrade channel may have taken that past the spec.
    """
    running, wanted = (plane.get(f"{part}.version", str) for part in ("status", "spec"))
    if declared := scope.declared.get(Key(*CLUSTER_VERSION, cluster.namespace, cluster.name)):
        wanted = declared.get("spec.version", str)
    latest = running if wanted is None or is_older(wanted, running) else wanted
    return latest if declared else running or wanted, latest


def list_conditions(manifest: Manifest) -> Iterator[tuple[Any, Any, str]]:
    """Gives the type, status and one-line message of each condition, in v1beta2's form if any."""
    newer = manifest.get("status.v1beta2.conditions", list)
    for each in newer or manifest.get("status.conditions", list) or ():
        message = " ".join(str(dig(each, "message") or "").split()).removeprefix("* ")
        yield dig(each, "type"), dig(each, "status"), message


def describe_generator(live: Manifest) -> str | None:
    """Where to change an object that a ClusterClass generates."""
    labels = live.labels
    if f"topology.{GROUP}/owned" not in labels:
        return None
    entry = labels.get(f"topology.{GROUP}/deployment-name")
    where = f"the entry {entry} of spec.topology.workers.machineDeployments" if entry else None
    cluster = labels.get(CLUSTER_LABEL) or live.get("spec.clusterName", str)
    owner = f"Cluster {cluster}" if cluster else "its Cluster"
    return f"a ClusterClass generates it from {where or 'spec.topology'} in {owner}"
