"""Finds the changed objects that look as if they declare machines, in kinds that we do not know."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Key, Manifest, leaves, path_text
from nodeplan.model.plan import UNJUDGED, Action, ObjectChange
from nodeplan.review.sides import Side

NOT_JUDGED = warning("not-judged", "A changed object may declare machines, and was not judged")

_KINDS = re.compile(
    r"(?<!Virtual)Machine(Deployment|Pool|Set|Config|Template|Class)?$|ControlPlane(Template)?$"
    r"|(Node|Agent|Worker)(Pool|[gG]roup|Class|Template)$|ScaleSet$|Auto[sS]calingGroup$"
    r"|Instance(Group|Template)|LaunchTemplate$|^(Provisioner|Shoot|ClusterClass)$"
    r"|(Managed|Kubernetes|Container)Cluster$|^(MachineHealthCheck|BareMetalHost)$"
)
_FIELDS = re.compile(
    r"(instance|machine)_?(type|flavor)s?|vm_?size|machine_?deployments"
    r"|(node|agent|worker|machine)_?(pool|group)(s|_?profiles)",
    re.IGNORECASE,
)
_NAMES = re.compile(
    r"machine|node-?(pool|group|class)|karpenter|cluster-?api|\b(capi|cluster|nodes|pools?)\b"
)
_CLUSTER_API = "cluster.x-k8s.io"
_RENDERERS = {
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
}


def unjudged(
    old: Side, new: Side, accounted: set[Key]
) -> Iterator[tuple[ObjectChange, Diagnostic]]:
    judged = accounted | {
        m.key for side in (old, new) for item in side.built for m in item.unit.objects
    }
    for manifest in (*new.objects, *(m for m in old.objects if not new.objects.get(m.key))):
        key = manifest.key
        was, will = old.objects.get(key), new.objects.get(key)
        if key in judged or was == will or not (why := _sign_of_machines(manifest, was, will)):
            continue
        action: Action = "update" if was and will else "create" if will else "delete"
        yield (
            ObjectChange(
                api_version=manifest.api_version,
                kind=key.kind,
                namespace=key.namespace,
                name=key.name,
                action=action,
                address=str(Address(key)),
                cause=UNJUDGED,
            ),
            NOT_JUDGED(
                f"{why}, and nodeplan does not know what its controller makes of this change.",
                "Judge it yourself. If it renders manifests, review those.",
                at=key,
            ),
        )


def _sign_of_machines(manifest: Manifest, was: Manifest | None, will: Manifest | None) -> str:
    key = manifest.key
    if "." not in key.group or key.kind == "CustomResourceDefinition":
        return ""
    before, after = (
        dict(leaves(each.body | {"metadata": None, "status": None})) if each else {}
        for each in (was, will)
    )
    changed = [steps for steps in before | after if before.get(steps) != after.get(steps)]
    is_cluster = (key.group, key.kind) == (_CLUSTER_API, "Cluster")
    is_beneath = was and key.group == f"infrastructure.{_CLUSTER_API}"
    if changed and (is_cluster or is_beneath or _KINDS.search(key.kind)):
        return f"A {key.kind} may stand for machines"
    if changed and was and (key.group, key.kind) in _RENDERERS:
        sources = (text for steps, text in before.items() if steps[-1] in ("path", "chart"))
        names = [key.name, *(str(text).rstrip("/").rpartition("/")[2] for text in sources)]
        if will is None or any(map(_NAMES.search, names)):
            return f"What this {key.kind} deploys may include machines"
    for steps in changed:
        for depth, step in enumerate(steps, 1):
            if _FIELDS.fullmatch(str(step)):
                return f"{path_text(steps[:depth])} may stand for machines"
    return ""
