"""Finds the changes that may cost machines which the plan does not show. None passes a limit."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.kinds.registry import find_kind
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Key, Manifest, format_path, leaves, peek
from nodeplan.model.objects import Objects
from nodeplan.model.plan import UNJUDGED, Action, ObjectChange
from nodeplan.plan.appliers import APPLIERS, Applier, Sync
from nodeplan.plan.containers import INSTALLERS, find_pools_within
from nodeplan.plan.lineage import list_referenced
from nodeplan.review.sides import Pair, Side, is_pool

NOT_JUDGED = warning("not-judged", "A changed object may declare machines, and was not judged")
MOVED = warning("moved", "A pool moves to another path")

CONTAINERS = {
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("cluster.x-k8s.io", "Cluster"),
    ("cluster.k8s.io", "Cluster"),
}
"""The kinds whose deletion takes pools along."""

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


def judge_moves(
    pair: Pair, old: Side, sync: Sync, live: Objects, *, is_named: bool
) -> Iterator[Diagnostic]:
    """Reports what stays the same, but moves to where the applier may take it for removed."""
    # A chart has Helm's marks whoever deploys it.
    is_anyone = not is_named and sync.applier.name in (Applier.name, "helm")
    for key in (*pair.out_of_sight, *pair.moved_from):
        if not ((was := old.objects.get(key)) and _may_hold_machines(was)):
            continue
        for name, why in pair.out_of_sight.get(key, {}).items():
            if is_anyone or name == sync.applier.name:
                detail = f"{APPLIERS[name].title} {why}. It would then take this for removed."
                fix = "List the file in a kustomization, or undo the move."
                hint = "" if is_named else " If another tool applies it, say so with --applier."
                yield NOT_JUDGED(detail, fix + hint, at=key)
                break
        if (path := pair.moved_from.get(key)) is None:
            continue
        kept = sync.handling(live.get(key) or was, None, live).kept
        if kept and (is_named or not sync.prune):
            detail = f"It was in {path}, and is not pruned there: {kept}."
            yield MOVED(detail, "If that is another cluster, both pools will run.", at=key)
        else:
            yield NOT_JUDGED(
                f"It was in {path}. If that is another cluster, or is pruned before this path is "
                "applied, its machines are destroyed.",
                "Mark it against pruning in an earlier change, and name your tool with --applier.",
                at=key,
            )


def _may_hold_machines(manifest: Manifest) -> bool:
    key = manifest.key
    if find_kind(key):
        return is_pool(key) or key.kind.endswith("NodeClass")
    return (key.group, key.kind) in CONTAINERS or bool(
        _find_sign_of_machines(manifest, manifest, None)
    )


def judge_effects_beyond_files(old: Side, new: Side, sync: Sync) -> Iterator[Diagnostic]:
    """Reports the changes to objects that we know, of which only the cluster shows the effect."""
    for key in (key for key in sync.removed if key.kind == "Namespace"):
        if not any(find_pools_within(key, old.objects)):
            detail = "It takes along all that is in it, and other files may put pools there."
            yield NOT_JUDGED(detail, "Review it with the files of those.", at=key)
    used = {key for side in (old, new) for item in side.built for key in list_referenced(item.unit)}
    for unit in (item.unit for item in old.built):
        key, now = unit.key, new.objects.get(unit.key)
        was, will = (peek(each.body, "spec") if each else None for each in (unit.primary, now))
        if unit.kind.holds_machines and now and peek(was, "paused") and not peek(will, "paused"):
            detail = "The end of its pause starts any rollout that has been held back."
            yield NOT_JUDGED(detail, "Review it with --context.", at=key)
        is_edited = (written := old.objects.get(key)) and peek(written.body, "spec") != will
        if key.kind.endswith("NodeClass") and is_edited and key not in used:
            detail = "The change reaches every pool that uses it, and these files hold none."
            yield NOT_JUDGED(detail, "Review it with its pools, or with --context.", at=key)


def find_unknown_changes(
    old: Side, new: Side, accounted: set[Key]
) -> Iterator[tuple[ObjectChange, Diagnostic]]:
    """Gives each changed object of a kind that we do not know, if it looks like machines."""
    judged = {*accounted, *old.declared, *new.declared}
    for manifest in (*new.objects, *(m for m in old.objects if not new.objects.get(m.key))):
        key = manifest.key
        was, will = old.objects.get(key), new.objects.get(key)
        if key in judged or was == will or not (why := _find_sign_of_machines(manifest, was, will)):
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


def judge_unlisted(pair: Pair) -> Iterator[Diagnostic]:
    """Reports each changed object that looks like machines, and has no name or another's."""
    for side, other in ((pair.new, pair.old), (pair.old, pair.new)):
        unchanged = {repr(body) for body, _ in other.unlisted}
        for body, source in (each for each in side.unlisted if repr(each[0]) not in unchanged):
            stand_in = Manifest(body | {"metadata": {"name": body["kind"]}})
            if why := _find_sign_of_machines(stand_in, stand_in, None):
                yield NOT_JUDGED(
                    f"{why}, and this one has no name, or that of an earlier object.",
                    "Give it a name of its own, or judge it yourself.",
                    at=body["kind"],
                    file=source.file,
                    line=source.line if side is pair.new else None,
                )


def _find_sign_of_machines(manifest: Manifest, was: Manifest | None, will: Manifest | None) -> str:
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
    if changed and was and (key.group, key.kind) in INSTALLERS:
        sources = (text for steps, text in before.items() if steps[-1] in ("path", "chart"))
        names = [key.name, *(str(text).rstrip("/").rpartition("/")[2] for text in sources)]
        if will is None or any(map(_NAMES.search, names)):
            return f"What this {key.kind} deploys may include machines"
    for steps in changed:
        for depth, step in enumerate(steps, 1):
            if _FIELDS.fullmatch(str(step)):
                return f"{format_path(steps[:depth])} may stand for machines"
    return ""
