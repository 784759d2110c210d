"""Config Connector's controllers for node groups and node templates, simulated.

A template that asks for the `direct` reconciler is treated like any other.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated import gce
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    find_condition,
    find_managers,
    has_condition,
    is_deleting,
    make_condition,
    merge,
    now,
    read_annotations,
    read_finalizers,
    read_labels,
    read_name,
)
from nodeplan_cli.sandbox.simulated.work import Stuck, Work

MANAGER = "cnrm-controller-manager"

PROJECT = "cnrm.cloud.google.com/project-id"
STATE_INTO_SPEC = "cnrm.cloud.google.com/state-into-spec"
CONFLICT_POLICY = "cnrm.cloud.google.com/management-conflict-prevention-policy"

_DELETION_POLICY = "cnrm.cloud.google.com/deletion-policy"
_FINALIZER = "cnrm.cloud.google.com/finalizer"
_DEFENDER = "cnrm.cloud.google.com/deletion-defender"
_API = "https://www.googleapis.com/compute/v1/"
_NOT_SETTINGS = ("resourceID", "nodeTemplateRef", "initialSize", "size")
_GUESTS = (resources.INSTANCE, resources.CONTAINER_NODE_POOL, resources.CONTAINER_CLUSTER)


def reconcile_template(work: Work) -> None:
    if work.deleting:
        _delete(work, _find_users)
        return
    _check_annotations(work)
    declared = merge(_read_declared(work), {"nodeTypeFlexibility": {"localSsd": None}})
    declared = {key: value for key, value in declared.items() if value != {}}
    labels = read_labels(work.obj).items()
    declared["nodeAffinityLabels"] = sorted(f"{k}={v}" for k, v in labels if "/" not in k)
    size = work.spec.get("nodeType", "flexible")
    existing = work.cloud.find_resource(_identify(work.obj))
    if existing is None:
        fault = next(gce.find_template_faults(_read_cloud_name(work.obj), work.spec), None)
        if _call_gcp(work, fault, size):
            settings = {"spec": gce.TEMPLATE_DEFAULTS | declared, "size": size, "created": now()}
            _succeed(work, settings)
    elif _check_immutable(work, declared, existing.settings["spec"]):
        _confirm(work, existing, size)


def reconcile_group(work: Work) -> None:
    if work.deleting:
        _delete(work, _find_guests)
        return
    _check_annotations(work)
    if not (template_id := _resolve_template(work)):
        return
    # A template that another tool made is taken on trust.
    template = work.cloud.find_resource(template_id)
    size = template.settings["size"] if template else "unknown"
    source = {"template": template_id, "size": size, "image": template_id.rpartition("/")[2]}
    identity, declared = _identify(work.obj), _read_declared(work)
    work.follow(identity)
    existing = work.cloud.find_resource(identity)
    if existing is None:
        template_spec = template.settings["spec"] if template else {}
        faults = gce.find_group_faults(
            _read_cloud_name(work.obj), work.spec, template_id, template_spec
        )
        if _call_gcp(work, next(faults, None), size):
            count = gce.count_first_nodes(work.spec) or 0
            settings = {"spec": gce.GROUP_DEFAULTS | declared, "count": count, "created": now()}
            _succeed(work, settings | source)
        return
    if _is_owned_by_others(work, "size"):
        declared["size"] = work.spec["size"]
    actual = existing.settings["spec"] | {"size": existing.settings["count"]}
    if not _check_immutable(work, declared, actual):
        return
    if existing.settings["template"] == template_id:
        _confirm(work, existing, size)
    elif _call_gcp(work, next(gce.find_placement_faults(work.spec, template_id), None), size):
        _succeed(work, existing.settings | source)


def _read_cloud_name(obj: Object) -> str:
    return str(dig(obj, "spec.resourceID", read_name(obj)))


def _identify(obj: Object) -> str:
    spec = obj["spec"]
    is_group = obj["kind"] == resources.NODE_GROUP.kind
    place = (
        f"zones/{spec['zone']}/nodeGroups"
        if is_group
        else f"regions/{spec['region']}/nodeTemplates"
    )
    return f"projects/{read_annotations(obj).get(PROJECT)}/{place}/{_read_cloud_name(obj)}"


def _read_mode(work: Work) -> str:
    return read_annotations(work.obj).get(STATE_INTO_SPEC) or "absent"


def _make_mode_patch(work: Work) -> Object:
    return {"metadata": {"annotations": {STATE_INTO_SPEC: _read_mode(work)}}}


def _check_annotations(work: Work) -> None:
    """Refuses an object that the controller would not take on. It then gets no status."""
    policy = read_annotations(work.obj).get(CONFLICT_POLICY, "none")
    if _read_mode(work) not in ("absent", "merge") or policy != "none":
        raise Stuck(f"{STATE_INTO_SPEC} or {CONFLICT_POLICY} has a value that it cannot use")


def _is_owned_by_others(work: Work, field: str) -> bool:
    return field in work.spec and bool(find_managers(work.obj, "spec", field) - {MANAGER})


def _read_declared(work: Work) -> Object:
    """Reads the settings that someone declared, as opposed to those written back."""
    fields = (field for field in work.spec if field not in _NOT_SETTINGS)
    return {field: work.spec[field] for field in fields if _is_owned_by_others(work, field)}


def _resolve_template(work: Work) -> str | None:
    reference = work.spec["nodeTemplateRef"]
    if external := reference.get("external"):
        project = f"projects/{read_annotations(work.obj).get(PROJECT)}"
        if "/" not in external:
            external = f"regions/{work.spec['zone'].rpartition('-')[0]}/nodeTemplates/{external}"
        _, full, rest = external.partition("projects/")
        return f"{full}{rest}" if full else f"{project}/{external}"
    namespace = reference.get("namespace", work.namespace)
    template = work.get(resources.NODE_TEMPLATE, reference.get("name"), namespace)
    if template and has_condition(template, "Ready"):
        return _identify(template)
    reason, state = ("DependencyNotReady", "ready") if template else ("DependencyNotFound", "found")
    message = f"reference ComputeNodeTemplate {namespace}/{reference.get('name')} is not {state}"
    if find_condition(work.obj, "Ready").get("message") != message:
        _report(work, reason, message)
    return None


def _report(work: Work, reason: str, message: str, **status: object) -> None:
    work.edit(_make_mode_patch(work))
    ready = make_condition(work.obj, "Ready", reason == "UpToDate", reason=reason, message=message)
    work.amend({**status, "conditions": [ready], "observedGeneration": work.generation})


def _find_differences(declared: Any, actual: Any, path: str = "") -> Iterator[str]:
    if isinstance(declared, dict):
        for key, value in declared.items():
            found = actual.get(key) if isinstance(actual, dict) else None
            yield from _find_differences(value, found, f"{path}.{key}".lstrip("."))
    elif _normalize(declared) != _normalize(actual):
        yield f"Field Name: {path}, Got: {declared}, Wanted: {actual}"


def _normalize(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(json.dumps(item, sort_keys=True) for item in value) or None
    return value or None


def describe_immutable(changes: list[str]) -> str:
    return (
        f"cannot make changes to immutable field(s): [{' '.join(changes)}]; please refer to our "
        "troubleshooting doc: https://cloud.google.com/config-connector/docs/troubleshooting"
    )


def _check_immutable(work: Work, declared: Object, actual: Object) -> bool:
    if changed := list(_find_differences(declared, actual)):
        _report(work, "UpdateFailed", f"Update call failed: {describe_immutable(changed)}")
    return not changed


def _confirm(work: Work, existing: CloudResource, size: str) -> None:
    """Reports on a resource that needs no call. Only the knob `fail` makes it unwell."""
    is_well = not work.knobs.find_failure(work.name, _read_cloud_name(work.obj), size)
    if is_well or _call_gcp(work, None, size):
        _succeed(work, existing.settings)


def _call_gcp(work: Work, fault: str | None, size: str) -> bool:
    """Writes to GCP, and says whether that is done. A failure is retried, ever more slowly."""
    names = (work.name, _read_cloud_name(work.obj), size)
    error = fault and f"Error 400: {fault}, invalid"
    if not error and (message := work.knobs.find_failure(*names)):
        error = f"Error {503 if work.knobs.retrying else 400}: {message}"
    attempt = (work.generation, error)
    failures = work.notes.get(attempt, 0)
    if failures and not work.has_waited((attempt, failures, "pause"), min(2**failures, 120)):
        return False
    # A quick success skips the steps on the way, which would double the cost of a large stack.
    if error or work.knobs.is_slow(*names):
        work.hold(_FINALIZER, _DEFENDER, also=_make_mode_patch(work))
        _report(work, "Updating", "Update in progress")
    if not work.has_finished((attempt, failures), *names):
        return False
    if error:
        work.notes[attempt] = failures + 1
        text = f"Update call failed: error applying desired state: summary: googleapi: {error}"
        _report(work, "UpdateFailed", text)
        work.retry(0)
    else:
        work.notes.clear()
    return not error


def _write_back(work: Work, settings: Object) -> Object:
    written: Object = {"resourceID": _read_cloud_name(work.obj)}
    if _read_mode(work) == "merge":
        defaults, actual = gce.GROUP_DEFAULTS | gce.TEMPLATE_DEFAULTS, settings["spec"]
        written |= {key: actual[key] for key in defaults if key in actual and key not in work.spec}
        if "count" in settings and not _is_owned_by_others(work, "size"):
            written["size"] = settings["count"] or None
    return {"spec": written}


def _succeed(work: Work, settings: Object) -> None:
    """Create, repoint or acquire the resource, once the finalizers are in place."""
    work.hold(_FINALIZER, _DEFENDER, also=_make_mode_patch(work) | _write_back(work, settings))
    identity, name = _identify(work.obj), _read_cloud_name(work.obj)
    record = CloudResource(identity, work.obj["kind"], work.namespace, work.name, name, settings)
    with work.cloud.exclusively():
        known = work.cloud.find_resource(identity)
        if known is None:
            work.cloud.save(record)
            for _ in range(settings.get("count", 0)):
                work.cloud.launch(identity, settings["size"], settings["image"], ready=True)
        elif known.settings.get("template") != settings.get("template"):
            work.cloud.save(record)
        elif not dig(work.obj, "status.selfLink"):
            # Only once, or two objects with one identity would take turns for ever.
            work.cloud.save(record._replace(settings=known.settings))
    status = {"selfLink": _API + record.id, "creationTimestamp": settings["created"]}
    _report(work, "UpToDate", "The resource is up to date", **status)


def _delete(work: Work, users: Callable[[Work, str], Iterator[str]]) -> None:
    work.release(_DEFENDER)
    if _FINALIZER not in read_finalizers(work.obj):
        return
    existing = work.cloud.find_resource(_identify(work.obj))
    if existing and read_annotations(work.obj).get(_DELETION_POLICY) != "abandon":
        names = (work.name, existing.cloud_name, existing.settings["size"])
        failure = work.knobs.find_failure(*names, knob="fail-delete")
        if blocker := failure or next(users(work, existing.id), None):
            _report(work, "DeleteFailed", f"Delete call failed: googleapi: Error 400: {blocker}")
            return
        if not work.has_finished("delete", *names):
            if work.knobs.is_slow(*names):
                _report(work, "Deleting", "Deletion in progress")
            return
        work.cloud.destroy(existing.id)
    work.release(_FINALIZER)


def _find_users(work: Work, identity: str) -> Iterator[str]:
    for group in work.cloud.find_resources("template", identity):
        work.follow(group.id)
        work.retry(1)  # In case the group went between the two lines above.
        yield f"The node_template resource '{identity}' is already being used by '{group.id}'"


def _find_guests(work: Work, identity: str) -> Iterator[str]:
    """Describes the instances and GKE nodes in the namespace that run on the group."""
    name = identity.rpartition("/")[2]
    for resource in _GUESTS:
        for guest in work.list_all(resource, work.namespace):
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
                yield f"The node group '{identity}' still hosts {resource.kind} {read_name(guest)}"


CONTROLLERS = {resources.NODE_TEMPLATE: reconcile_template, resources.NODE_GROUP: reconcile_group}
