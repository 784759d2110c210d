"""What a change to a group or template does that its fields do not show."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from nodeplan.gcp.hosts import MIGRATE, count_starting
from nodeplan.gcp.identity import (
    GROUP,
    GROUP_AFFINITY,
    PROJECT,
    find_default_project,
    find_groups,
    find_template,
    identify,
    identify_external,
    is_acquired_again,
    is_kept,
    read_gcp_name,
    read_template_key,
)
from nodeplan.gcp.readiness import has_never_existed, is_ready
from nodeplan.gcp.writebacks import DEFAULTS
from nodeplan.kinds.protocol import Change, ChangeRule, Difference, Mode
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import UNKNOWN, Manifest, format_path, or_else, peek, within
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

_CHANGEABLE_IN_GCP = ("size", "initialSize", "autoscalingPolicy", "shareSettings")

Found = Iterator[Diagnostic]
_Check = Callable[[Manifest, Manifest, Change, Scope], Found]


def acquires_again(change: Change, scope: Scope) -> bool:
    """Whether the object is replaced while its resource stays in GCP under the same identity."""
    old, new = _list_sides(change)
    return change.mode == "replace" and is_acquired_again(old, new, scope)


def _list_sides(change: Change) -> tuple[Manifest, Manifest]:
    """The object before and after a change. A creation or deletion has one for both."""
    return (change.before or change.unit).primary, change.unit.primary


def switches_template(change: Change, scope: Scope) -> bool:
    """Whether a group that stays gets another template, and not another spelling of its own."""
    return change.mode == "update" and names_another_template(change, scope)


def names_another_template(change: Change, scope: Scope) -> bool:
    return or_else(True, _names_another, *_list_sides(change), scope)


def _names_another(old: Manifest, new: Manifest, scope: Scope) -> bool:
    if read_template_key(old) and read_template_key(old) == read_template_key(new):
        return False
    return _identify_template(old, scope.before) != _identify_template(new, scope.after)


def _identify_template(group: Manifest, objects: Objects) -> object:
    if template := find_template(group, objects):
        return identify(template, objects)
    return read_template_key(group) or identify_external(group, objects)


def _list_forcing(change: Change) -> list[Difference]:
    return list(filter(change.forces_replacement, change.differences))


def _can_change_in_gcp(difference: Difference) -> bool:
    return any(within(difference.steps, ("spec", name)) for name in _CHANGEABLE_IN_GCP)


def check_ending(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    if has_never_existed(old) or acquires_again(change, scope):
        return
    if is_kept(old):
        detail = f"Nothing will manage the node group {read_gcp_name(old)}."
        if (template := find_template(old, scope.after)) and not is_kept(template):
            detail += f" Until it has gone, a deletion of {template.key.name} would never finish."
        yield LEFT_IN_GCP(detail, "Delete it in GCP once it is not needed.", at=old)
    else:
        detail = (
            "GCP does not delete a group that hosts VMs. The controller keeps trying, so the hosts "
            "go as soon as the last VM has left."
        )
        yield MOVE_VMS(detail, f"Move or delete the VMs on {read_gcp_name(old)}.", at=old)


def check_return(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    """Refuses to delete a group for one that GCP is not known to create."""
    if count_starting(new) is None and not acquires_again(change, scope):
        detail = "The old group would be deleted, and creating one with no size is likely to fail."
        yield NOT_CREATED(detail, "Set size or initialSize.", at=new)


def check_template_held(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    """Reports groups that keep GCP from deleting a template, even ones that have no object."""
    for term in () if is_kept(old) else (old.key, read_gcp_name(old)):
        for group in find_groups(term, scope.before):
            ours, successor = find_template(group, scope.before), scope.after.get(group.key)
            if not (is_kept(group) and ours and ours.key == old.key) or has_never_existed(group):
                continue
            if not successor or identify(successor, scope.after) != identify(group, scope.before):
                name = read_gcp_name(group)
                detail = f"{name} is kept, so GCP would refuse this deletion for ever."
                fix = "First apply keep_cloud_resource=True on the template too, and nothing else."
                yield TEMPLATE_HELD(detail, fix, at=old)


def check_new_name(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    was, will = read_gcp_name(old), read_gcp_name(new)
    if was != will and not has_never_existed(old):
        detail = f"VMs and node pools that select {was} by {GROUP_AFFINITY} cannot run on {will}."
        fix = "Repoint them, or select hosts by the template's labels, which outlast a group."
        yield STRANDS_VMS(detail, fix, at=new)


def check_resize(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    forcing = _list_forcing(change)
    if forcing and all(map(_can_change_in_gcp, forcing)) and not is_kept(old):
        yield RESIZE_IN_GCP(
            "Config Connector cannot change a group's size, autoscaling or sharing, but GCP can.",
            "Apply keep_cloud_resource=True alone, which abandons the group when its object goes. "
            "Resize or change the group in GCP, then apply the same values here to acquire it "
            "again.",
            at=new,
            field=format_path(forcing[0].steps),
        )


def check_kept_too_late(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    if is_kept(new) and not is_kept(old):
        detail = "Only the live object's policy counts, so this apply deletes the resource in GCP."
        yield NOT_YET_KEPT(detail, "Apply keep_cloud_resource=True by itself first.", at=new)


def check_acquisition(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    if not acquires_again(change, scope):
        return
    # A ready object's values are GCP's, so another value is sure not to be.
    stuck = [
        difference
        for difference in (_list_forcing(change) if is_ready(old) else ())
        if within(difference.steps, "spec")
        and not (old.key.kind == GROUP and _can_change_in_gcp(difference))
        and difference.before is not None
        and difference.after not in (None, UNKNOWN)
    ]
    stays = f"{read_gcp_name(old)} stays in GCP"
    for difference in stuck:
        yield CANNOT_ACQUIRE(
            f"{stays}, where this field cannot change, and the new object would acquire it and "
            "fail.",
            "Use rotate=True or another name, or apply without keep_cloud_resource first.",
            at=new,
            field=format_path(difference.steps),
        )
    if not stuck:
        detail = f"{stays} as it is, and the new object fails while they differ."
        yield ACQUIRES_OLD(detail, "Make sure that GCP already has the declared values.", at=new)


def check_defaults(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    changed = [difference.steps for difference in _list_forcing(change)]
    for path, default in {**DEFAULTS[new.key.kind], "spec.autoscalingPolicy.minNodes": 0}.items():
        values = (peek(old.body, path), peek(new.body, path))
        if values in ((None, default), (default, None)) and any(within(s, path) for s in changed):
            detail = "GCP assumes this value anyway, but admission compares the fields literally."
            fix = "Leave the field out." if values[0] is None else "Put the field back."
            yield ONLY_A_DEFAULT(detail, fix, at=new, field=path)


def check_project(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    was = old.annotation(PROJECT)
    if was and not new.annotation(PROJECT) and ("", "Namespace") in scope.after.listed:
        project = find_default_project(new.key.namespace, scope.after)
        if project != was:
            detail = f"The old one is in {was}; with no project given, the new one is in {project}."
            yield PROJECT_MOVES(detail, f"Set project={was!r} to stay there.", at=new)


def check_template_switch(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    if switches_template(change, scope):
        yield TEMPLATE_SWITCH(
            "No host is replaced. Whether GCP allows this for another node type, or with VMs "
            "running, is unconfirmed.",
            "To get new hosts, declare a new group.",
            at=new,
            field="spec.nodeTemplateRef",
        )


def check_spare_hosts(old: Manifest, new: Manifest, change: Change, scope: Scope) -> Found:
    field = "spec.maintenancePolicy"
    if new.get(field) == MIGRATE and (count := count_starting(new)):
        detail = f"{MIGRATE} holds back {math.ceil(count / 20)} of these {count} hosts."
        yield SPARE_HOSTS(detail, "Allow one spare host for every 20.", at=new, field=field)


def _run_on(check: _Check, *modes: Mode) -> ChangeRule:
    """Makes a rule that gives a check the two sides of each change in these modes."""
    return lambda change, scope: (
        check(*_list_sides(change), change, scope) if change.mode in modes else ()
    )


_SHARED_RULES = (
    _run_on(check_kept_too_late, "replace"),
    _run_on(check_acquisition, "replace"),
    _run_on(check_defaults, "replace", "rotate"),
    _run_on(check_project, "replace", "rotate"),
)
TEMPLATE_RULES = (_run_on(check_template_held, "replace", "delete"), *_SHARED_RULES)
GROUP_RULES = (
    _run_on(check_ending, "replace", "delete"),
    _run_on(check_return, "replace"),
    _run_on(check_new_name, "replace", "rotate"),
    _run_on(check_resize, "replace"),
    _run_on(check_template_switch, "update"),
    _run_on(check_spare_hosts, "create", "replace", "rotate"),
    *_SHARED_RULES,
)
