"""What a change to a group or template does that its fields do not show."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nodeplan.gcp.hosts import MIGRATE, starting_count
from nodeplan.gcp.identity import (
    GROUP,
    GROUP_AFFINITY,
    PROJECT,
    default_project,
    external_template,
    gcp_name,
    groups_naming,
    identity,
    is_kept,
    template_key,
    template_of,
)
from nodeplan.gcp.readiness import is_ready, never_existed
from nodeplan.gcp.writebacks import DEFAULTS
from nodeplan.kinds.protocol import Change, Difference
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import UNKNOWN, Manifest, or_else, path_text, peek, within
from nodeplan.model.objects import Objects, Scope

MOVE_VMS = warning("gcp-move-vms-first", "VMs on these hosts must be moved first")
STRANDS_VMS = warning("gcp-strands-vms", "A new group name strands the VMs that select the old one")
RESIZE_IN_GCP = warning("gcp-resize-keeps-hosts", "There is a way to keep the hosts")
NOT_YET_KEPT = warning("gcp-not-yet-kept", "keep_cloud_resource comes too late for this change")
ACQUIRES_OLD = warning("gcp-acquires-old", "The new object acquires the old resource")
CANNOT_ACQUIRE = error("gcp-cannot-acquire", "The kept resource can never match the new object")
NOT_CREATED = error("gcp-not-created", "The group may not come back")
LEFT_IN_GCP = warning("gcp-left-in-gcp", "The hosts stay in GCP, and are still billed")
TEMPLATE_HELD = error("gcp-template-held", "A group that stays in GCP still uses the template")
ONLY_A_DEFAULT = warning("gcp-only-a-default", "Adding or removing a default counts as a change")
PROJECT_MOVES = warning("gcp-project-moves", "The new object goes into another project")
TEMPLATE_SWITCH = warning("gcp-template-switch", "Existing hosts keep their old template")
SPARE_HOSTS = warning("gcp-spare-hosts", "Some hosts will run no VMs")

_CHANGEABLE_IN_GCP = (
    "spec.size",
    "spec.initialSize",
    "spec.autoscalingPolicy",
    "spec.shareSettings",
)

Found = Iterator[Diagnostic]


def acquires_again(change: Change, scope: Scope) -> bool:
    """Whether the object is replaced while its resource stays in GCP under the same identity."""
    if not (change.mode == "replace" and change.before and change.after):
        return False
    old, new = change.before.primary, change.after.primary
    return or_else(
        False, lambda: is_kept(old) and identity(old, scope.before) == identity(new, scope.after)
    )


def switches_template(change: Change, scope: Scope) -> bool:
    """Whether a group that stays gets another template, and not another spelling of its own."""
    if change.mode != "update" or not change.before or not change.after:
        return False
    return or_else(True, _names_another, change.before.primary, change.after.primary, scope)


def _names_another(old: Manifest, new: Manifest, scope: Scope) -> bool:
    if template_key(old) and template_key(old) == template_key(new):
        return False
    return _template(old, scope.before) != _template(new, scope.after)


def _template(group: Manifest, objects: Objects) -> object:
    if template := template_of(group, objects):
        return identity(template, objects)
    return template_key(group) or external_template(group, objects)


def _forcing(change: Change) -> list[Difference]:
    unit = change.after
    return [d for d in change.differences if unit and unit.kind.forces_replacement(d, change)]


def _changeable_in_gcp(difference: Difference) -> bool:
    return any(within(difference.steps, path) for path in _CHANGEABLE_IN_GCP)


def hosts_go(change: Change, scope: Scope) -> Found:
    if change.mode not in ("replace", "delete") or not change.before:
        return
    group = change.before.primary
    if never_existed(group) or acquires_again(change, scope):
        return
    if is_kept(group):
        detail = f"Nothing will manage the node group {gcp_name(group)}."
        if (template := template_of(group, scope.after)) and not is_kept(template):
            detail += f" Until it has gone, a deletion of {template.key.name} would never finish."
        yield LEFT_IN_GCP(detail, "Delete it in GCP once it is not needed.", at=group)
    else:
        detail = (
            "GCP does not delete a group that hosts VMs. The controller keeps trying, so the hosts "
            "go as soon as the last VM has left."
        )
        yield MOVE_VMS(detail, f"Move or delete the VMs on {gcp_name(group)}.", at=group)


def comes_back(change: Change, scope: Scope) -> Found:
    """Refuses to delete a group for one that GCP is not known to create."""
    if change.mode != "replace" or not change.after:
        return
    if starting_count(change.after.primary) is None and not acquires_again(change, scope):
        detail = "The old group would be deleted, and creating one with no size is likely to fail."
        yield NOT_CREATED(detail, "Set size or initialSize.", at=change.after.primary)


def template_held(change: Change, scope: Scope) -> Found:
    """Reports groups that keep GCP from deleting a template, even ones that have no object."""
    if change.mode not in ("replace", "delete") or not change.before:
        return
    if is_kept(template := change.before.primary):
        return
    for term in (template.key, gcp_name(template)):
        for group in groups_naming(term, scope.before):
            ours, successor = template_of(group, scope.before), scope.after.get(group.key)
            if not (is_kept(group) and ours and ours.key == template.key) or never_existed(group):
                continue
            if not successor or identity(successor, scope.after) != identity(group, scope.before):
                yield TEMPLATE_HELD(
                    f"{gcp_name(group)} is kept, so GCP would refuse this deletion for ever.",
                    "First apply keep_cloud_resource=True on the template too, and nothing else.",
                    at=template,
                )


def new_group_name(change: Change, scope: Scope) -> Found:
    if change.mode not in ("replace", "rotate") or not change.before or not change.after:
        return
    old, new = gcp_name(change.before.primary), gcp_name(change.after.primary)
    if old != new and not never_existed(change.before.primary):
        yield STRANDS_VMS(
            f"VMs and node pools that select {old} by {GROUP_AFFINITY} cannot run on {new}.",
            "Repoint them, or select hosts by the template's labels, which outlast a group.",
            at=change.after.primary,
        )


def resize(change: Change, scope: Scope) -> Found:
    if change.mode != "replace" or not change.before or not change.after:
        return
    old, forcing = change.before.primary, _forcing(change)
    if forcing and all(map(_changeable_in_gcp, forcing)) and not is_kept(old):
        yield RESIZE_IN_GCP(
            "Config Connector cannot change a group's size, autoscaling or sharing, but GCP can.",
            "Apply keep_cloud_resource=True alone, which abandons the group when its object goes. "
            "Resize or change the group in GCP, then apply the same values here to acquire it "
            "again.",
            at=change.after.primary,
            field=path_text(forcing[0].steps),
        )


def kept_too_late(change: Change, scope: Scope) -> Found:
    if change.mode != "replace" or not change.before or not change.after:
        return
    if is_kept(change.after.primary) and not is_kept(change.before.primary):
        detail = "Only the live object's policy counts, so this apply deletes the resource in GCP."
        fix = "Apply keep_cloud_resource=True by itself first."
        yield NOT_YET_KEPT(detail, fix, at=change.after.primary)


def acquisition(change: Change, scope: Scope) -> Found:
    if not (change.before and change.after and acquires_again(change, scope)):
        return
    old, new = change.before.primary, change.after.primary
    # A ready object's values are GCP's, so another value is sure not to be.
    stuck = [
        difference
        for difference in (_forcing(change) if is_ready(old) else ())
        if within(difference.steps, "spec")
        and not (old.key.kind == GROUP and _changeable_in_gcp(difference))
        and difference.before is not None
        and difference.after not in (None, UNKNOWN)
    ]
    for difference in stuck:
        yield CANNOT_ACQUIRE(
            f"{gcp_name(old)} stays in GCP, where this field cannot change, and the new object "
            "would acquire it and fail.",
            "Use rotate=True or another name, or apply without keep_cloud_resource first.",
            at=new,
            field=path_text(difference.steps),
        )
    if not stuck:
        yield ACQUIRES_OLD(
            f"{gcp_name(old)} stays in GCP as it is, and the new object fails while they differ.",
            "Make sure that GCP already has the declared values.",
            at=new,
        )


def only_a_default(change: Change, scope: Scope) -> Found:
    if change.mode not in ("replace", "rotate") or not change.before or not change.after:
        return
    old, new = change.before.primary, change.after.primary
    changed = [difference.steps for difference in _forcing(change)]
    for path, default in {**DEFAULTS[new.key.kind], "spec.autoscalingPolicy.minNodes": 0}.items():
        values = (peek(old.body, path), peek(new.body, path))
        if values in ((None, default), (default, None)) and any(within(s, path) for s in changed):
            detail = "GCP assumes this value anyway, but admission compares the fields literally."
            fix = "Leave the field out." if values[0] is None else "Put the field back."
            yield ONLY_A_DEFAULT(detail, fix, at=new, field=path)


def project_moves(change: Change, scope: Scope) -> Found:
    if change.mode not in ("replace", "rotate") or not change.before or not change.after:
        return
    old, new = change.before.primary.annotation(PROJECT), change.after.primary
    if old and not new.annotation(PROJECT) and ("", "Namespace") in scope.after.listed:
        project = default_project(new.key.namespace, scope.after)
        if project != old:
            detail = f"The old one is in {old}; with no project given, the new one is in {project}."
            yield PROJECT_MOVES(detail, f"Set project={old!r} to stay there.", at=new)


def template_switch(change: Change, scope: Scope) -> Found:
    if change.after and switches_template(change, scope):
        yield TEMPLATE_SWITCH(
            "No host is replaced, and later plans count all hosts at the new template's size. "
            "Whether GCP allows this for another node type, or with VMs running, is unconfirmed.",
            "To get new hosts, declare a new group.",
            at=change.after.primary,
            field="spec.nodeTemplateRef",
        )


def spare_hosts(change: Change, scope: Scope) -> Found:
    if change.mode not in ("create", "replace", "rotate") or not change.after:
        return
    group, field = change.after.primary, "spec.maintenancePolicy"
    if group.get(field) == MIGRATE and (count := starting_count(group)):
        detail = f"{MIGRATE} holds back {math.ceil(count / 20)} of these {count} hosts."
        yield SPARE_HOSTS(detail, "Allow one spare host for every 20.", at=group, field=field)


_SHARED_RULES = (kept_too_late, acquisition, only_a_default, project_moves)
TEMPLATE_RULES = (template_held, *_SHARED_RULES)
GROUP_RULES = (
    hosts_go,
    comes_back,
    new_group_name,
    resize,
    template_switch,
    spare_hosts,
    *_SHARED_RULES,
)
