"""What the CRDs admit, and Config Connector or GCP then refuses or misreads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from nodeplan.gcp.hosts import MIGRATE, NODE_TYPE, count_starting, is_autoscaled
from nodeplan.gcp.identity import (
    COMPUTE,
    CONFLICT_POLICY,
    DELETION_POLICY,
    GROUP,
    RECONCILE_INTERVAL,
    RECONCILER,
    STATE_INTO_SPEC,
    TEMPLATE,
    TEMPLATE_PATH,
    derive_region,
    find_template,
    read_gcp_name,
    read_template_key,
)
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, dig, format_path, is_known, peek
from nodeplan.model.objects import Scope

INVALID_NAME = error("gcp-invalid-name", "Name is not valid in GCP")
ODD_LOCATION = warning("gcp-odd-location", "Zone or region looks wrong")
INVALID_ANNOTATION = error("gcp-invalid-annotation", "Config Connector cannot use this annotation")
IGNORED_SETTING = warning("gcp-ignored-setting", "Setting has no effect")
NOT_ABANDONED = warning("gcp-not-abandoned", "Deletion policy does not keep the resource")
STATE_MERGED = warning("gcp-state-merged", "The controller will write into the spec")
INVALID_REFERENCE = error("gcp-invalid-reference", "Reference is not valid")
ODD_TEMPLATE_PATH = warning("gcp-odd-template-path", "Template path may not work")
MISSING_TEMPLATE = error("gcp-missing-template", "Node template does not exist")
UNDECLARED_TEMPLATE = warning("gcp-undeclared-template", "Node template is not declared here")
ZONE_OUTSIDE_REGION = error("gcp-zone-outside-region", "Zone is not in the template's region")
NO_SIZE = warning("gcp-no-size", "Node group has no size")
SIZE_PINNED = warning("gcp-size-pinned", "A fixed size holds the count still")
INVALID_AUTOSCALING = error("gcp-invalid-autoscaling", "Autoscaling policy is not valid")
STARTS_ABOVE_MAXIMUM = warning("gcp-starts-above-maximum", "Group starts above its maximum")
MAINTENANCE_CONFLICT = error("gcp-maintenance-conflict", "Maintenance policy forbids this")
INVALID_START_TIME = error("gcp-invalid-start-time", "Maintenance cannot start at this time")
START_TIME_OFFSET = warning("gcp-start-time-offset", "Start time has an offset")
BINDING_CONFLICT = error("gcp-server-binding-conflict", "The template forbids scaling in")
INVALID_SHARING = error("gcp-invalid-sharing", "Share settings are not valid")
NODE_TYPE_CHOICE = error("gcp-node-type-choice", "Template needs exactly one node type")
ODD_NODE_TYPE = warning("gcp-odd-node-type", "Node type looks wrong")
NO_SOLE_TENANCY = error("gcp-no-sole-tenancy", "Machine series has no sole-tenant nodes")
NO_OVERCOMMIT = error("gcp-no-overcommit", "Machine series cannot overcommit CPUs")
DOUBTFUL_OVERCOMMIT = warning("gcp-doubtful-overcommit", "Machine series may not overcommit CPUs")
ODD_AFFINITY_LABEL = warning("gcp-odd-affinity-label", "GCP may refuse this affinity label")

_NAME = re.compile(r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
_REGION = r"[a-z]+(?:-[a-z]+)+[0-9]+"
_START_TIMES = ("00:00", "04:00", "08:00", "12:00", "16:00", "20:00")
_SHARED_SERIES = ("e2", "t2d", "t2a", "c2d", "a4", "a4x")
_OVERCOMMIT_SERIES = ("n1", "n2", "n2d", "n4")
_MOST_PROJECTS = 100
_REF = "spec.nodeTemplateRef"
_POLICY = "spec.autoscalingPolicy"

Found = Iterator[Diagnostic]


def check_name(unit: Unit, scope: Scope) -> Found:
    manifest = unit.primary
    if not _NAME.fullmatch(name := read_gcp_name(manifest)):
        yield INVALID_NAME(
            f"GCP takes up to 63 lowercase letters, digits and hyphens, starting with a letter "
            f"and not ending in a hyphen; {name!r} is not that.",
            "Choose another name, or give the one for GCP as resourceID.",
            at=manifest,
            field="spec.resourceID" if manifest.get("spec.resourceID") else "metadata.name",
        )


def check_location(unit: Unit, scope: Scope) -> Found:
    sort, pattern, example = ("region", _REGION, "us-central1")
    if unit.key.kind == GROUP:
        sort, pattern, example = ("zone", rf"{_REGION}-[a-z0-9]+", "us-central1-a")
    value = unit.primary.get(f"spec.{sort}", str)
    if value is not None and not re.fullmatch(pattern, value):
        detail, fix = f"{value!r} is not spelled like a {sort}.", f"Write it like {example}."
        yield ODD_LOCATION(detail, fix, at=unit.primary, field=f"spec.{sort}")


def check_annotations(unit: Unit, scope: Scope) -> Found:
    for name, value in (unit.primary.get("metadata.annotations", dict) or {}).items():
        if not isinstance(value, str):
            continue
        if name == DELETION_POLICY and value not in ("abandon", "delete", "none"):
            code, fix = NOT_ABANDONED, "Write abandon, or remove the annotation."
            detail = f"Only abandon keeps the resource; with {value!r}, GCP deletes it."
        elif name == STATE_INTO_SPEC and value == "merge":
            if (live := scope.before.get(unit.key)) and live.annotation(name) == value:
                continue
            code, fix = STATE_MERGED, "Prefer absent for new objects; it cannot change later."
            detail = "Under merge, GCP's defaults and a group's real size are copied into the spec."
        elif name == STATE_INTO_SPEC and value != "absent":
            code, fix = INVALID_ANNOTATION, "Write absent."
            detail = f"It must be absent or merge; with {value!r}, the object is never reconciled."
        elif name == CONFLICT_POLICY and value != "none":
            code, fix = INVALID_ANNOTATION, "Remove the annotation."
            detail = f"A {unit.key.kind} supports only none, not {value!r}."
        elif name == RECONCILE_INTERVAL and not _is_interval(value):
            code, fix = INVALID_ANNOTATION, 'Write, for example, "600".'
            detail = f"It must be a number of seconds below 2^31, not {value!r}."
        elif name == RECONCILER and value == "direct" and unit.key.kind == GROUP:
            code, fix = IGNORED_SETTING, "Remove the annotation."
            detail = "Only templates have a direct reconciler."
        else:
            continue
        yield code(
            detail, fix, at=unit.primary, field=format_path(("metadata", "annotations", name))
        )


def _is_interval(text: str) -> bool:
    return re.fullmatch(r"\+?[0-9]{1,10}", text) is not None and int(text) < 2**31


def _check_reference(manifest: Manifest, path: str) -> Found:
    ref = peek(manifest.body, path)
    if not isinstance(ref, dict):
        return
    # The CRD counts a field that is present, even if it is empty.
    given = {name for name in ("name", "namespace", "external") if ref.get(name) is not None}
    is_blank = "" in (ref.get("name"), ref.get("external"))
    if is_blank or given not in ({"name"}, {"name", "namespace"}, {"external"}):
        spelled = (f"an empty {name}" if ref[name] == "" else name for name in sorted(given))
        detail = f"It gives {' and '.join(spelled) or 'nothing'}."
        fix = "Give name, with a namespace if it differs, or else external alone."
        yield INVALID_REFERENCE(detail, fix, at=manifest, field=path)


def check_template(unit: Unit, scope: Scope) -> Found:
    group = unit.primary
    yield from _check_reference(group, _REF)
    if external := group.get(f"{_REF}.external", str):
        path = TEMPLATE_PATH.fullmatch(external)
        if not path or (path["region"] and not path["project"]):
            detail = f"{external!r} is not the path of a node template."
            if path:
                detail = "With no project in the path, each reconcile is likely to see a change."
            fix = "Write projects/PROJECT/regions/REGION/nodeTemplates/NAME."
            yield ODD_TEMPLATE_PATH(detail, fix, at=group, field=f"{_REF}.external")
    elif (key := read_template_key(group)) and not scope.after.get(key):
        is_listed = (COMPUTE, TEMPLATE) in scope.after.listed
        code = MISSING_TEMPLATE if is_listed else UNDECLARED_TEMPLATE
        detail = f"The group is not created or updated until {key} exists and is ready."
        fix = "Declare it, correct the name, or give the path of a template in GCP."
        yield code(detail, fix, at=group, field=f"{_REF}.name")


def check_zone(unit: Unit, scope: Scope) -> Found:
    group = unit.primary
    template = find_template(group, scope.after)
    path = TEMPLATE_PATH.fullmatch(group.get(f"{_REF}.external", str) or "")
    region = template.get("spec.region", str) if template else path and path["region"]
    zone = group.get("spec.zone", str)
    if zone and region and derive_region(zone) != region:
        detail = f"The zone is {zone}, and the template is in {region}."
        fix = f"Use a zone of {region}, or a template in the zone's region."
        yield ZONE_OUTSIDE_REGION(detail, fix, at=group, field="spec.zone")


def check_size(unit: Unit, scope: Scope) -> Found:
    group = unit.primary
    fixed, initial = group.get("spec.size"), peek(group.body, "spec.initialSize")
    if fixed is None and initial is None:
        detail = "It can acquire a group that exists in GCP, but creating one is likely to fail."
        yield NO_SIZE(detail, "Set size or initialSize.", at=group, field="spec.size")
    elif fixed is not None and initial is not None:
        detail = "size wins over initialSize, and the object fails once the real count differs."
        yield SIZE_PINNED(detail, "Keep one of the two.", at=group, field="spec.size")
    elif fixed is not None and is_autoscaled(group):
        detail = "The object fails as soon as the autoscaler adds or removes a host."
        fix = "Use initialSize or, in Python, size=Autoscale(...)."
        yield SIZE_PINNED(detail, fix, at=group, field="spec.size")


def check_autoscaling(unit: Unit, scope: Scope) -> Found:
    group = unit.primary
    if group.get(_POLICY, dict) is None:
        return
    mode = group.get(f"{_POLICY}.mode", str)
    if mode is None:
        fix = "Set it to ON, ONLY_SCALE_OUT or OFF."
        yield INVALID_AUTOSCALING("The policy has no mode.", fix, at=group, field=f"{_POLICY}.mode")
    most, field = group.get(f"{_POLICY}.maxNodes", int), f"{_POLICY}.maxNodes"
    if most is None:
        if is_autoscaled(group):
            yield INVALID_AUTOSCALING(f"{mode} needs maxNodes.", "Set it.", at=group, field=field)
    elif (fewest := group.get(f"{_POLICY}.minNodes", int) or 0) > most:
        detail = f"The minimum is {fewest}, above the maximum of {most}."
        yield INVALID_AUTOSCALING(detail, "Raise the maximum.", at=group, field=field)
    elif is_autoscaled(group) and (count := count_starting(group) or 0) > most:
        detail = f"It starts with {count} hosts and may have {most}; GCP may refuse that."
        yield STARTS_ABOVE_MAXIMUM(detail, "Start within the range.", at=group, field=field)


def check_migration(unit: Unit, scope: Scope) -> Found:
    group = unit.primary
    if group.get("spec.maintenancePolicy") != MIGRATE:
        return
    if peek(group.body, "spec.maintenanceWindow") is not None:
        detail, fix = f"{MIGRATE} allows no maintenance window.", "Remove the window."
        yield MAINTENANCE_CONFLICT(detail, fix, at=group, field="spec.maintenanceWindow")
    if peek(group.body, f"{_POLICY}.mode") == "ON":
        detail, fix = f"{MIGRATE} does not allow the autoscaling mode ON.", "Use ONLY_SCALE_OUT."
        yield MAINTENANCE_CONFLICT(detail, fix, at=group, field=f"{_POLICY}.mode")
    if (count := count_starting(group)) is not None and count < 2:
        detail = f"{MIGRATE} keeps a host spare, so it needs at least 2, not {count}."
        field = "spec.initialSize" if group.get("spec.size") is None else "spec.size"
        yield MAINTENANCE_CONFLICT(detail, "Use 2 hosts or more.", at=group, field=field)


def check_start_time(unit: Unit, scope: Scope) -> Found:
    field = "spec.maintenanceWindow.startTime"
    time = unit.primary.get(field, str)
    if time is None or time in _START_TIMES:
        return
    fix = f"Use one of {', '.join(_START_TIMES)}, in UTC."
    if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}[-+][0-9]{1,2}(?::?[0-9]{2})?", time):
        detail = (
            f"{time!r} is sent as it is. How GCP reads the offset is unconfirmed, and the object "
            "is likely to fail if GCP stores another spelling."
        )
        yield START_TIME_OFFSET(detail, fix, at=unit.primary, field=field)
    else:
        yield INVALID_START_TIME(f"No window opens at {time!r}.", fix, at=unit.primary, field=field)


def check_server_binding(unit: Unit, scope: Scope) -> Found:
    group, binding = unit.primary, "RESTART_NODE_ON_MINIMAL_SERVERS"
    template = find_template(group, scope.after) if group.get(f"{_POLICY}.mode") == "ON" else None
    if template and template.get("spec.serverBinding.type") == binding:
        detail = f"{template} has {binding}, so its groups cannot use the mode ON."
        fix = "Set the autoscaling policy's mode to ONLY_SCALE_OUT."
        yield BINDING_CONFLICT(detail, fix, at=group, field=f"{_POLICY}.mode")


def check_sharing(unit: Unit, scope: Scope) -> Found:
    group, field = unit.primary, "spec.shareSettings.projectMap"
    projects = group.get(field, list) or []
    for index, project in enumerate(projects):
        yield from _check_shared_project(group, project, f"{field}[{index}]")
    share_type = group.get("spec.shareSettings.shareType", str)
    if share_type == "SPECIFIC_PROJECTS" and not projects:
        detail, fix = "SPECIFIC_PROJECTS needs projects.", "List at least one."
    elif share_type in ("LOCAL", "ORGANIZATION") and projects:
        detail, fix = f"{share_type} takes no projects.", "Use SPECIFIC_PROJECTS, or remove them."
    elif len(projects) > _MOST_PROJECTS:
        detail = f"It lists {len(projects)} projects, and GCP takes {_MOST_PROJECTS}."
        fix = "List fewer, or share with the ORGANIZATION."
    else:
        return
    yield INVALID_SHARING(detail, fix, at=group, field=field)


def _check_shared_project(group: Manifest, project: Any, path: str) -> Found:
    for side in ("idRef", "projectIdRef"):
        yield from _check_reference(group, f"{path}.{side}")
    for way in ("external", "name") if is_known(project) else ():
        key, value = dig(project, ("idRef", way)), dig(project, ("projectIdRef", way))
        if key and value and key != value:
            detail = f"idRef names {key}, and projectIdRef names {value}."
            yield INVALID_SHARING(detail, "Name the same project in both.", at=group, field=path)


def check_type_choice(unit: Unit, scope: Scope) -> Found:
    template, field = unit.primary, "spec.nodeTypeFlexibility"
    fixed, flexible = template.get("spec.nodeType"), template.get(field, dict)
    if bool(fixed) == (flexible is not None):
        detail = f"It has {'both nodeType and' if fixed else 'neither nodeType nor'} "
        detail += "nodeTypeFlexibility."
        yield NODE_TYPE_CHOICE(detail, "Set nodeType alone.", at=template, field="spec.nodeType")
    elif flexible is not None and flexible.get("cpus") is None and flexible.get("memory") is None:
        detail = "nodeTypeFlexibility needs cpus or memory."
        yield NODE_TYPE_CHOICE(detail, "Set one of them.", at=template, field=field)
    if dig(flexible, "localSsd") is not None:
        detail, fix = "localSsd is never sent to GCP.", "Choose a node type that has local SSDs."
        yield IGNORED_SETTING(detail, fix, at=template, field=f"{field}.localSsd")


def check_node_type(unit: Unit, scope: Scope) -> Found:
    template, field = unit.primary, "spec.nodeType"
    if not (name := template.get(field, str)):
        return
    if not (found := NODE_TYPE.fullmatch(name)):
        detail = f"{name!r} is not spelled SERIES-node-VCPUS-GB, so its capacity is unknown."
        fix = "Use a node type, such as n2-node-80-640, and not a VM's machine type."
        yield ODD_NODE_TYPE(detail, fix, at=template, field=field)
    elif (series := found["series"].partition("-")[0]) in _SHARED_SERIES:
        detail, fix = f"{series} runs only on shared hosts.", "Choose another series."
        yield NO_SOLE_TENANCY(detail, fix, at=template, field=field)
    elif template.get("spec.cpuOvercommitType") == "ENABLED" and series not in _OVERCOMMIT_SERIES:
        code, detail = NO_OVERCOMMIT, f"GCP does not overcommit {series} hosts."
        if series == "n4a":
            code, detail = DOUBTFUL_OVERCOMMIT, "Google's pages disagree about n4a."
        fix = f"Use one of {', '.join(_OVERCOMMIT_SERIES)}, or turn overcommit off."
        yield code(detail, fix, at=template, field="spec.cpuOvercommitType")


def check_labels(unit: Unit, scope: Scope) -> Found:
    template = unit.primary
    for key, value in template.labels.items():
        if "/" in str(key) or not isinstance(value, str):
            continue
        field = format_path(("metadata", "labels", key))
        if template.annotation(RECONCILER) == "direct":
            detail = "The direct reconciler sends no labels, so VMs cannot select hosts by it."
            yield IGNORED_SETTING(detail, f"Remove {RECONCILER}.", at=template, field=field)
        elif not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}"):
            detail = f"With no prefix, {key}={value} becomes an affinity label of the hosts."
            fix = "Use lowercase letters, digits, '-' and '_', or a prefix such as example.com/."
            yield ODD_AFFINITY_LABEL(detail, fix, at=template, field=field)


_SHARED = (check_name, check_location, check_annotations)
TEMPLATE_RULES = (*_SHARED, check_type_choice, check_node_type, check_labels)
GROUP_RULES = (
    *_SHARED,
    check_template,
    check_zone,
    check_size,
    check_autoscaling,
    check_migration,
    check_start_time,
    check_server_binding,
    check_sharing,
)
