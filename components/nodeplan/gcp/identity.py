"""What groups and templates are called in GCP, and who names whom."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from nodeplan.model.manifest import Key, Manifest, dig, or_else
from nodeplan.model.objects import Objects, Scope

COMPUTE = "compute.cnrm.cloud.google.com"
CONTAINER = "container.cnrm.cloud.google.com"
GROUP = "ComputeNodeGroup"
TEMPLATE = "ComputeNodeTemplate"

PROJECT = "cnrm.cloud.google.com/project-id"
DELETION_POLICY = "cnrm.cloud.google.com/deletion-policy"
STATE_INTO_SPEC = "cnrm.cloud.google.com/state-into-spec"
CONFLICT_POLICY = "cnrm.cloud.google.com/management-conflict-prevention-policy"
RECONCILE_INTERVAL = "cnrm.cloud.google.com/reconcile-interval-in-seconds"
RECONCILER = "alpha.cnrm.cloud.google.com/reconciler"
KNOWN_ORDERS = (
    *(PROJECT, STATE_INTO_SPEC, DELETION_POLICY),
    *(CONFLICT_POLICY, RECONCILE_INTERVAL, RECONCILER),
)

GROUP_AFFINITY = "compute.googleapis.com/node-group-name"
GROUP_USERS = (
    (COMPUTE, "ComputeInstance"),
    (COMPUTE, "ComputeInstanceTemplate"),
    (CONTAINER, "ContainerCluster"),
    (CONTAINER, "ContainerNodePool"),
)

TEMPLATE_PATH = re.compile(
    r"(?:(?:(?:https://[^/]+/compute/[^/]+/)?projects/(?P<project>[^/]+)/)?"
    r"regions/(?P<region>[^/]+)/nodeTemplates/)?(?P<name>[^/]+)"
)


class Identity(NamedTuple):
    """What tells a resource apart in GCP."""

    project: str
    location: str
    name: str


def read_gcp_name(manifest: Manifest) -> str:
    return manifest.get("spec.resourceID", str) or manifest.key.name


def find_default_project(namespace: str | None, objects: Objects) -> str:
    """The project that admission gives a new object that names none."""
    found = objects.get(Key("", "Namespace", None, namespace or ""))
    return (found and found.annotation(PROJECT)) or namespace or ""


def _find_project(manifest: Manifest, objects: Objects) -> str:
    return manifest.annotation(PROJECT) or find_default_project(manifest.key.namespace, objects)


def identify(manifest: Manifest, objects: Objects) -> Identity:
    location = manifest.get("spec.zone" if manifest.key.kind == GROUP else "spec.region", str)
    return Identity(_find_project(manifest, objects), location or "", read_gcp_name(manifest))


def is_kept(manifest: Manifest) -> bool:
    """Whether deleting this object leaves its resource in GCP."""
    return manifest.annotation(DELETION_POLICY) == "abandon"


def is_acquired_again(old: Manifest, new: Manifest, scope: Scope) -> bool:
    """Whether an old object's resource is known to stay in GCP, under the new one's identity."""
    return or_else(
        False, lambda: is_kept(old) and identify(old, scope.before) == identify(new, scope.after)
    )


def derive_region(zone: str) -> str:
    return zone.rpartition("-")[0]


def _resolve_ref(ref: Any, holder: Manifest, kind: str) -> Key | None:
    name, namespace = dig(ref, "name", str), dig(ref, "namespace", str)
    return Key(COMPUTE, kind, namespace or holder.key.namespace, name) if name else None


def read_template_key(group: Manifest) -> Key | None:
    return _resolve_ref(group.get("spec.nodeTemplateRef"), group, TEMPLATE)


def identify_external(group: Manifest, objects: Objects) -> Identity | None:
    """The template that a group names in GCP; what its path leaves out is the group's own."""
    path = TEMPLATE_PATH.fullmatch(group.get("spec.nodeTemplateRef.external", str) or "")
    if not path:
        return None
    return Identity(
        path["project"] or _find_project(group, objects),
        path["region"] or derive_region(group.get("spec.zone", str) or ""),
        path["name"],
    )


def find_template(group: Manifest, objects: Objects) -> Manifest | None:
    if key := read_template_key(group):
        return objects.get(key)
    wanted = identify_external(group, objects)
    named = objects.index(COMPUTE, TEMPLATE, _list_gcp_names).get(wanted.name, ()) if wanted else ()
    return next((found for found in named if identify(found, objects) == wanted), None)


def _list_gcp_names(manifest: Manifest) -> list[str]:
    return [read_gcp_name(manifest)]


def find_groups(term: Key | str, objects: Objects) -> Sequence[Manifest]:
    """The groups that refer to a template by its object or, given text, by its name in GCP."""
    return objects.index(COMPUTE, GROUP, _list_templates_named).get(term, ())


def _list_templates_named(group: Manifest) -> Iterator[Hashable]:
    external = group.get("spec.nodeTemplateRef.external", str) or ""
    yield read_template_key(group) or external.rpartition("/")[2]


def find_users(term: Key | str, objects: Objects) -> list[Manifest]:
    """The VMs and node pools that name a group by its object or, given text, its name in GCP."""
    indexes = (objects.index(group, kind, _list_groups_named) for group, kind in GROUP_USERS)
    return [user for index in indexes for user in index.get(term, ())]


def _list_groups_named(user: Manifest) -> Iterator[Hashable]:
    ref = user.get("spec.nodeConfig.nodeGroupRef")
    external = dig(ref, "external", str) or ""
    if named := _resolve_ref(ref, user, GROUP) or external.rpartition("/")[2]:
        yield named
    affinities = [
        *(user.get("spec.nodeConfig.soleTenantConfig.nodeAffinity", list) or ()),
        *(dig(item, "value") for item in user.get("spec.scheduling.nodeAffinities", list) or ()),
    ]
    for affinity in affinities:
        if dig(affinity, "key") == GROUP_AFFINITY and dig(affinity, "operator") == "IN":
            yield from map(str, dig(affinity, "values", list) or ())


def can_reach(user: Manifest, group: Manifest) -> bool:
    """Whether a user may mean this group: its zone and project do not point at a namesake."""
    zone = group.get("spec.zone", str) or ""
    place = user.get("spec.zone", str) or user.get("spec.location", str)
    if place and place.rpartition("/")[2] not in (zone, derive_region(zone)):
        return False
    shared = group.get("spec.shareSettings.shareType") not in (None, "LOCAL")
    theirs, ours = user.annotation(PROJECT), group.annotation(PROJECT)
    return shared or not (theirs and ours) or theirs == ours
