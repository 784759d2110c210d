"""Config Connector's controllers for node groups and node templates, simulated."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated import gce
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import (
    annotations_of,
    condition,
    dig,
    finalizers,
    find_condition,
    is_deleting,
    merged,
    name_of,
    now,
)
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "cnrm-controller-manager"

PROJECT = "cnrm.cloud.google.com/project-id"
STATE_INTO_SPEC = "cnrm.cloud.google.com/state-into-spec"
CONFLICT_POLICY = "cnrm.cloud.google.com/management-conflict-prevention-policy"

_DELETION_POLICY = "cnrm.cloud.google.com/deletion-policy"
_FINALIZER = "cnrm.cloud.google.com/finalizer"
_DEFENDER = "cnrm.cloud.google.com/deletion-defender"
_API = "https://www.googleapis.com/compute/v1/"
_NOT_SETTINGS = ("resourceID", "nodeTemplateRef", "initialSize", "size")


def reconcile_template(work: Work) -> None:
    if work.deleting:
        _delete(work, lambda identity: _users_of_template(work, identity))
        return
    if not _check_annotations(work):
        return
    labels = dig(work.obj, "metadata.labels", {})
    affinity = {key: value for key, value in labels.items() if "/" not in key}
    declared = merged(_enforced(work), {"nodeTypeFlexibility": {"localSsd": None}})
    declared = {key: value for key, value in declared.items() if value != {}}
    if not _is_direct(work):
        declared["nodeAffinityLabels"] = sorted(f"{k}={v}" for k, v in affinity.items())
    size = work.spec.get("nodeType", "flexible")
    existing = work.cloud.resource(_identity(work.obj))
    if existing is None:
        fault = next(gce.template_faults(_cloud_name(work.obj), work.spec), None)
        if _call_gcp(work, fault, size):
            settings = {"spec": gce.TEMPLATE_DEFAULTS | declared, "size": size, "created": now()}
            _succeed(work, settings)
    elif _check_immutable(work, declared, existing.settings["spec"]) and _check_still_works(
        work, size
    ):
        _succeed(work, existing.settings)


def reconcile_group(work: Work) -> None:
    if work.deleting:
        _delete(work, lambda identity: _guests_of_group(work, identity))
        return
    if not _check_annotations(work) or not (template_id := _resolve_template(work)):
        return
    # A template that another tool made is taken on trust.
    template = work.cloud.resource(template_id)
    size = template.settings["size"] if template else "unknown"
    source = {"template": template_id, "size": size, "image": template_id.rpartition("/")[2]}
    identity, declared = _identity(work.obj), _enforced(work)
    work.follow(identity)
    existing = work.cloud.resource(identity)
    if existing is None:
        template_spec = template.settings["spec"] if template else {}
        faults = gce.group_faults(_cloud_name(work.obj), work.spec, template_id, template_spec)
        if _call_gcp(work, next(faults, None), size):
            count = gce.first_count(work.spec) or 0
            settings = {"spec": gce.GROUP_DEFAULTS | declared, "count": count, "created": now()}
            _succeed(work, settings | source)
        return
    if _owned_by_others(work, "size"):
        declared["size"] = work.spec["size"]
    if not _check_immutable(
        work, declared, existing.settings["spec"] | {"size": existing.settings["count"]}
    ):
        return
    if existing.settings["template"] == template_id:
        if _check_still_works(work, size):
            _succeed(work, existing.settings)
    elif _call_gcp(work, next(gce.placement_faults(work.spec, template_id), None), size):
        _succeed(work, existing.settings | source)


def _cloud_name(obj: Object) -> str:
    return str(dig(obj, "spec.resourceID", name_of(obj)))


def _identity(obj: Object) -> str:
    spec = obj["spec"]
    is_group = obj["kind"] == resources.NODE_GROUP.kind
    place = (
        f"zones/{spec['zone']}/nodeGroups"
        if is_group
        else f"regions/{spec['region']}/nodeTemplates"
    )
    return f"projects/{annotations_of(obj).get(PROJECT)}/{place}/{_cloud_name(obj)}"


def _is_direct(work: Work) -> bool:
    chosen = annotations_of(work.obj).get("alpha.cnrm.cloud.google.com/reconciler")
    return chosen == "direct" and work.obj["kind"] == resources.NODE_TEMPLATE.kind


def _mode(work: Work) -> str:
    return annotations_of(work.obj).get(STATE_INTO_SPEC) or "absent"


def _mode_patch(work: Work) -> Object:
    return {} if _is_direct(work) else {"metadata": {"annotations": {STATE_INTO_SPEC: _mode(work)}}}


def _check_annotations(work: Work) -> bool:
    """Whether the controller takes the object on. If not, the object gets no status."""
    policy = annotations_of(work.obj).get(CONFLICT_POLICY, "none")
    if not (usable := _mode(work) in ("absent", "merge") and policy == "none"):
        work.complain(f"{STATE_INTO_SPEC} or {CONFLICT_POLICY} has a value that it cannot use")
    return usable


def _owned_by_others(work: Work, field: str) -> bool:
    return field in work.spec and any(
        f"f:{field}" in dig(entry, "fieldsV1.f:spec", {})
        for entry in dig(work.obj, "metadata.managedFields", [])
        if entry["manager"] != MANAGER
    )


def _enforced(work: Work) -> Object:
    """The settings that someone declared, as opposed to those written back."""
    fields = (field for field in work.spec if field not in _NOT_SETTINGS)
    return {field: work.spec[field] for field in fields if _owned_by_others(work, field)}


def _resolve_template(work: Work) -> str | None:
    reference = work.spec["nodeTemplateRef"]
    if external := reference.get("external"):
        project = f"projects/{annotations_of(work.obj).get(PROJECT)}"
        if "/" not in external:
            external = f"regions/{work.spec['zone'].rpartition('-')[0]}/nodeTemplates/{external}"
        _, full, rest = external.partition("projects/")
        return f"{full}{rest}" if full else f"{project}/{external}"
    namespace = reference.get("namespace", work.namespace)
    template = work.get(resources.NODE_TEMPLATE, reference.get("name"), namespace)
    if template and find_condition(template, "Ready").get("status") == "True":
        return _identity(template)
    reason, state = ("DependencyNotReady", "ready") if template else ("DependencyNotFound", "found")
    message = f"reference ComputeNodeTemplate {namespace}/{reference.get('name')} is not {state}"
    if find_condition(work.obj, "Ready").get("message") != message:
        _say(work, reason, message)
    return None


def _say(work: Work, reason: str, message: str, **status: object) -> None:
    work.edit(_mode_patch(work))
    ready = condition(work.obj, "Ready", reason == "UpToDate", reason=reason, message=message)
    work.amend({**status, "conditions": [ready], "observedGeneration": work.generation})


def _differences(declared: Any, actual: Any, path: str = "") -> Iterator[str]:
    if isinstance(declared, dict):
        for key, value in declared.items():
            found = actual.get(key) if isinstance(actual, dict) else None
            yield from _differences(value, found, f"{path}.{key}".lstrip("."))
    elif _meaning(declared) != _meaning(actual):
        yield f"Field Name: {path}, Got: {declared}, Wanted: {actual}"


def _meaning(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(json.dumps(item, sort_keys=True) for item in value) or None
    return value or None


def _check_immutable(work: Work, declared: Object, actual: Object) -> bool:
    if changed := " ".join(_differences(declared, actual)):
        _say(
            work,
            "UpdateFailed",
            f"Update call failed: cannot make changes to immutable field(s): [{changed}]; "
            "please refer to our troubleshooting doc: "
            "https://cloud.google.com/config-connector/docs/troubleshooting",
        )
    return not changed


def _check_still_works(work: Work, size: str) -> bool:
    """Whether a resource that needs no call is well. Only the knob `fail` makes it unwell."""
    if work.knobs.failure(work.name, _cloud_name(work.obj), size):
        return _call_gcp(work, None, size)
    return True


def _call_gcp(work: Work, fault: str | None, size: str) -> bool:
    """Whether a write to GCP has succeeded. One that fails is tried again, ever more slowly."""
    names = (work.name, _cloud_name(work.obj), size)
    error = fault and f"Error 400: {fault}, invalid"
    if not error and (message := work.knobs.failure(*names)):
        error = f"Error {503 if work.knobs.retrying else 400}: {message}"
    attempt = (work.generation, error)
    failures = work.notes.get(attempt, 0)
    if failures and not work.waited((attempt, failures, "pause"), min(2**failures, 120)):
        return False
    # A quick success skips the steps on the way, which would double the cost of a large stack.
    if error or work.knobs.is_slow(*names):
        work.hold(_FINALIZER, _DEFENDER, also=_mode_patch(work))
        _say(work, "Updating", "Update in progress")
    if not work.finished((attempt, failures), *names):
        return False
    if error:
        work.notes[attempt] = failures + 1
        text = f"Update call failed: error applying desired state: summary: googleapi: {error}"
        _say(work, "UpdateFailed", text)
        work.again(0)
    else:
        work.notes.clear()
    return not error


def _write_back(work: Work, settings: Object) -> Object:
    written: Object = {} if _is_direct(work) else {"resourceID": _cloud_name(work.obj)}
    if _mode(work) == "merge":
        defaults, actual = gce.GROUP_DEFAULTS | gce.TEMPLATE_DEFAULTS, settings["spec"]
        written |= {key: actual[key] for key in defaults if key in actual and key not in work.spec}
        if "count" in settings and not _owned_by_others(work, "size"):
            written["size"] = settings["count"] or None
    return {"spec": written}


def _succeed(work: Work, settings: Object) -> None:
    """Create, repoint or acquire the resource, once the finalizers are in place."""
    work.hold(_FINALIZER, _DEFENDER, also=_mode_patch(work) | _write_back(work, settings))
    identity, name = _identity(work.obj), _cloud_name(work.obj)
    record = CloudResource(identity, work.obj["kind"], work.namespace, work.name, name, settings)
    with work.cloud.exclusively():
        known = work.cloud.resource(identity)
        if known is None:
            work.cloud.save(record)
            for _ in range(settings.get("count", 0)):
                work.cloud.launch(identity, settings["size"], settings["image"], ready=True)
        elif known.settings.get("template") != settings.get("template"):
            work.cloud.save(record)
        elif not dig(work.obj, "status.selfLink"):
            # Only once, or two objects with one identity would take turns for ever.
            work.cloud.save(record._replace(settings=known.settings))
    _say(
        work,
        "UpToDate",
        "The resource is up to date",
        selfLink=_API + record.id,
        creationTimestamp=settings["created"],
        externalRef=record.id if _is_direct(work) else None,
    )


def _delete(work: Work, users: Callable[[str], Iterator[str]]) -> None:
    work.release(_DEFENDER)
    if _FINALIZER not in finalizers(work.obj):
        return
    existing = work.cloud.resource(_identity(work.obj))
    if existing and annotations_of(work.obj).get(_DELETION_POLICY) != "abandon":
        names = (work.name, existing.cloud_name, existing.settings["size"])
        if blocker := work.knobs.delete_failure(*names) or next(users(existing.id), None):
            _say(work, "DeleteFailed", f"Delete call failed: googleapi: Error 400: {blocker}")
            return
        if not work.finished("delete", *names):
            if work.knobs.is_slow(*names):
                _say(work, "Deleting", "Deletion in progress")
            return
        work.cloud.destroy(existing.id)
    work.release(_FINALIZER)


def _users_of_template(work: Work, identity: str) -> Iterator[str]:
    for group in work.cloud.resources_with("template", identity):
        work.follow(group.id)
        work.again(1)  # In case the group went between the two lines above.
        yield f"The node_template resource '{identity}' is already being used by '{group.id}'"


def _guests_of_group(work: Work, identity: str) -> Iterator[str]:
    """What runs on the group: the instances and GKE nodes in the namespace that name it."""
    name = identity.rpartition("/")[2]
    for resource in (
        resources.INSTANCE,
        resources.CONTAINER_NODE_POOL,
        resources.CONTAINER_CLUSTER,
    ):
        for guest in work.all(resource, work.namespace):
            reference = dig(guest, "spec.nodeConfig.nodeGroupRef", {})
            affinities = [
                *dig(guest, "spec.nodeConfig.soleTenantConfig.nodeAffinity", []),
                *(each.get("value") for each in dig(guest, "spec.scheduling.nodeAffinities", [])),
            ]
            selects = any(
                dig(each, "key") == "compute.googleapis.com/node-group-name"
                and dig(each, "operator") == "IN"
                and name in dig(each, "values", [])
                for each in affinities
            )
            refers = reference.get("name") == work.name or reference.get("external") == name
            if (selects or refers) and not is_deleting(guest):
                yield f"The node group '{identity}' still hosts {resource.kind} {name_of(guest)}"


CONTROLLERS = {resources.NODE_TEMPLATE: reconcile_template, resources.NODE_GROUP: reconcile_group}
