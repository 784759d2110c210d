"""Whether machines can be made at a deployment's version, and whether they would then run it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.provider_spec import read_machine
from nodeplan.kinds.deployments.rules import on_update
from nodeplan.kinds.deployments.updates import Update
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Code, Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, format_path, leaves
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.versions import count_minors_between, parse_version

VERSION_SKEW = error("capi-version-skew", "The version does not suit the control plane")
VERSION_BEHIND = warning("capi-version-behind", "The pool cannot make machines at its version")
VERSION_UNREACHED = warning("capi-version-unreached", "The machines would run another version")

SKIP_CHECKS = f"machineset.{capi.GROUP}/skip-preflight-checks"
CHECKS = (
    "All",
    "KubeadmVersionSkew",
    "KubernetesVersionSkew",
    "ControlPlaneIsStable",
    "ControlPlaneVersionSkew",
)
_FIELD = format_path(capi.VERSION)
# Minors from 20 on, so that the versions of Talos, containerd and the like are not mistaken.
_KUBERNETES = re.compile(r"(?<![\d.])1[.-]([2-9]\d)(?:[.-](\d{1,2}))?(?!\d)")
_PINNING_FIELDS = ("version", "kubernetesVersion", "kubeletVersion")
_KUBELET_FROM_IMAGE = ("KubeadmConfigTemplate", "EKSConfigTemplate", "NodeadmConfigTemplate")


def list_skipped_checks(manifest: Manifest | None) -> set[str]:
    text = manifest.annotation(SKIP_CHECKS) if manifest else None
    return {name.strip() for name in text.split(",")} if text else set()


def check_new_pool(unit: Unit, scope: Scope) -> Iterator[Diagnostic]:
    if scope.before.get(unit.key) is None:
        yield from _check_skew(unit.primary, scope, VERSION_SKEW)
        yield from check_kubelet_version(unit.primary, scope.after, unit.key)


@on_update
def check_live_pool(update: Update) -> Iterator[Diagnostic]:
    """Holds a rollout to as much as growth, since it deletes machines where none can be made."""
    old, new, scope = update.old, update.new, update.scope
    rolls = update.is_started or update.replaced > 0
    code = VERSION_SKEW if rolls or new.replicas > old.replicas else VERSION_BEHIND
    yield from _check_skew(new.manifest, scope, code)
    if rolls:
        yield from check_kubelet_version(new.manifest, scope.after, new.key)


def _check_skew(deployment: Manifest, scope: Scope, code: Code) -> Iterator[Diagnostic]:
    """Finds a version that the webhook accepts, and the MachineSet's preflight checks refuse."""
    objects = scope.after
    cluster = objects.get(capi.read_cluster_key(deployment))
    plane = capi.find_control_plane(cluster, objects)
    if not (cluster and plane and (ours := deployment.get(capi.VERSION, str))):
        return
    running, wanted = capi.predict_versions(cluster.key, plane, scope)
    is_raised = running != (plane.get("status.version", str) or running)
    # No machine is made during an upgrade, so the version that it goes to must suit as well.
    for theirs, verb in (
        (running, "will be at" if is_raised else "is at"),
        (wanted, "is being upgraded to"),
    ):
        if theirs and (skew := _explain_skew(ours, theirs, deployment, cluster, objects)):
            yield code(
                f"{plane} {verb} {theirs}, and {skew}. Cluster API makes no machine at {ours}.",
                f"Use {theirs}, or raise the control plane with a ClusterVersion."
                if count_minors_between(running, wanted) == 0
                else f"Wait until the control plane's upgrade is over, and then use {wanted}.",
                at=deployment,
                field=_FIELD,
            )
            return


def _explain_skew(
    ours: str, theirs: str, deployment: Manifest, cluster: Manifest, objects: Objects
) -> str:
    if not (parse_version(ours) and parse_version(theirs)):
        return ""
    behind = count_minors_between(ours, theirs)
    bootstrap = capi.read_reference(deployment, capi.BOOTSTRAP_REF)
    boot = objects.get(bootstrap) if bootstrap else None
    skipped = list_skipped_checks(deployment) or list_skipped_checks(boot)
    is_kubeadm = bootstrap and bootstrap.kind == "KubeadmConfigTemplate"
    is_same = ours.removeprefix("v") == theirs.removeprefix("v")
    failures = (
        ("KubernetesVersionSkew", behind < 0, "a node may not be of a later minor version"),
        ("KubernetesVersionSkew", behind > 3, "a node may be at most 3 minor versions older"),
        ("KubeadmVersionSkew", is_kubeadm and behind, "kubeadm joins only that minor version"),
        (
            "ControlPlaneVersionSkew",
            cluster.get("spec.topology") and not is_same,
            "a Cluster with a topology admits only that version",
        ),
    )
    return next((why for name, fails, why in failures if fails and not {name, "All"} & skipped), "")


def check_kubelet_version(
    deployment: Manifest, objects: Objects, at: Key, field: str = _FIELD
) -> Iterator[Diagnostic]:
    version = deployment.get(capi.VERSION, str)
    if not (version and (ours := _KUBERNETES.search(version))):
        return
    for text, source in _list_kubelet_sources(deployment, objects):
        named = [found.groups() for found in _KUBERNETES.finditer(text)]
        if named and not {ours.groups(), (ours[1], None)} & {*named}:
            other = ".".join(filter(None, ("1", *named[-1])))
            yield VERSION_UNREACHED(
                f"It asks for {version}, but {source} {other}. New machines would run "
                "that, while Cluster API counts them as up to date.",
                "Change both together.",
                at=at,
                field=field,
            )


def _list_kubelet_sources(deployment: Manifest, objects: Objects) -> Iterator[tuple[str, str]]:
    """Each text that may decide the kubelet's version, with the words that say where it is."""
    boot = capi.read_reference(deployment, capi.BOOTSTRAP_REF)
    for steps, value in leaves(capi.read_settings(deployment, capi.BOOTSTRAP_REF, objects)):
        if isinstance(value, str) and steps and steps[-1] in _PINNING_FIELDS:
            # kubeadm reads its cluster configuration only on a control plane.
            if steps[0] != "clusterConfiguration":
                yield value, f"{format_path(steps)} in {boot} pins"
        elif isinstance(value, str) and (image := re.search(r"/kubelet:(\S+)", value)):
            yield image[1], f"the kubelet's container in {boot} pins"
    if boot is None or boot.kind in _KUBELET_FROM_IMAGE:
        settings = capi.read_settings(deployment, capi.INFRASTRUCTURE_REF, objects)
        if name := read_machine(settings).image:
            yield name.rpartition("/")[2], "the kubelet comes from the image, which is named for"
