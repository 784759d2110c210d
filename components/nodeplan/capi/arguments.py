"""A MachineDeployment's arguments as a manifest of either API version, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.capi import models
from nodeplan.capi.models import NEW, OLD
from nodeplan.kinds import registry
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.layout import (
    DEPLOYMENT,
    MACHINE_SPEC,
    REPLICAS,
    SELECTOR,
    TEMPLATE_LABELS,
)
from nodeplan.kinds.deployments.models import LARGEST_COUNT
from nodeplan.kinds.deployments.selectors import add_selected_labels, drop_selected_labels
from nodeplan.kinds.protocol import ANY
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.durations import normalize_duration, parse_go_seconds
from nodeplan.model.manifest import UNKNOWN, Key, Manifest, Steps, compact, parse_path, peek
from nodeplan.model.objects import Served
from nodeplan.model.schema import from_wire, to_camel_case, to_wire

WRONG_TEMPLATE = error("capi-wrong-template", "This deployment cannot use that template")

ROLES = {"infrastructure": capi.INFRASTRUCTURE_REF, "bootstrap": capi.BOOTSTRAP_REF}
TIMEOUTS = ("node_drain_timeout", "node_volume_detach_timeout", "node_deletion_timeout")

_BOOTSTRAP = capi.BOOTSTRAP_REF[:-1]
_MACHINE = "template.spec"
_SAME = {
    "cluster": "clusterName",
    "paused": "paused",
    "selector": "selector",
    "template_metadata": "template.metadata",
    "bootstrap_secret": f"{_MACHINE}.bootstrap.dataSecretName",
    "version": f"{_MACHINE}.version",
    "failure_domain": f"{_MACHINE}.failureDomain",
    "readiness_gates": f"{_MACHINE}.readinessGates",
    "taints": f"{_MACHINE}.taints",
    "provider_id": f"{_MACHINE}.providerID",
}
_PLACES = {
    OLD: _SAME
    | {name: f"{_MACHINE}.{to_camel_case(name)}" for name in TIMEOUTS}
    | {
        "strategy": "strategy.type",
        "max_surge": "strategy.rollingUpdate.maxSurge",
        "max_unavailable": "strategy.rollingUpdate.maxUnavailable",
        "deletion_order": "strategy.rollingUpdate.deletePolicy",
        "remediation_max_in_flight": "strategy.remediation.maxInFlight",
        "rollout_after": "rolloutAfter",
        "machine_naming_template": "machineNamingStrategy.template",
        "min_ready_seconds": "minReadySeconds",
        "revision_history_limit": "revisionHistoryLimit",
        "progress_deadline_seconds": "progressDeadlineSeconds",
    },
    NEW: _SAME
    | {name: f"{_MACHINE}.deletion.{to_camel_case(name)}Seconds" for name in TIMEOUTS}
    | {
        "strategy": "rollout.strategy.type",
        "max_surge": "rollout.strategy.rollingUpdate.maxSurge",
        "max_unavailable": "rollout.strategy.rollingUpdate.maxUnavailable",
        "deletion_order": "deletion.order",
        "remediation_max_in_flight": "remediation.maxInFlight",
        "rollout_after": "rollout.after",
        "machine_naming_template": "machineNaming.template",
        "min_ready_seconds": f"{_MACHINE}.minReadySeconds",
    },
}


def _list_places(manifest: Manifest) -> Iterator[tuple[str, Steps]]:
    """Gives each argument that has a field in this manifest's version, with that field."""
    return ((name, locate(manifest, name)) for name in _PLACES.get(manifest.version, _PLACES[NEW]))


def locate(manifest: Manifest, argument: str) -> Steps:
    """Finds where an argument lies in this manifest's version."""
    return parse_path(f"spec.{_PLACES.get(manifest.version, _PLACES[NEW])[argument]}")


def list_paths(*arguments: str) -> list[str]:
    """Lists where these arguments lie in either version."""
    return [f"spec.{places[name]}" for places in _PLACES.values() for name in arguments]


def _spell_on_wire(argument: str) -> str:
    return "providerID" if argument == "provider_id" else to_camel_case(argument)


def build_manifest(
    name: str, args: Mapping[str, Any], api_version: str, served: Served
) -> Manifest:
    manifest = Manifest.new(api_version, DEPLOYMENT, args["namespace"], name, spec={})
    given = to_wire(models.MachineDeploymentArgs, args)
    if "maxSurge" in given or "maxUnavailable" in given:
        given.setdefault("strategy", "RollingUpdate")
    for argument, path in _list_places(manifest):
        value = given.get(_spell_on_wire(argument))
        if argument in TIMEOUTS and manifest.version != OLD and isinstance(value, str):
            # Rounded up, since zero means no limit.
            value = min(math.ceil(parse_go_seconds(value) or 0), LARGEST_COUNT)
        # v1beta2 refuses an empty list or block.
        manifest = manifest.set(path, None if value in ([], {}) else value)
    manifest = manifest.set((*MACHINE_SPEC, "clusterName"), args["cluster"])
    manifest = manifest.set(_BOOTSTRAP, peek(manifest.body, _BOOTSTRAP) or {})
    for role, path in ROLES.items():
        if role in args:
            manifest = manifest.set(path, _build_reference(role, args, manifest.version, served))
    return add_defaults(add_selected_labels(_set_size(manifest, args["size"])))


def _build_reference(role: str, args: Mapping[str, Any], version: str, served: Served) -> Any:
    given = args[role]
    if isinstance(given, Key):
        known = args.get(f"{role}_api_version") or _choose_version(given, served)
        full = f"{given.group}/{known.rpartition('/')[2]}"
        given = {"api_version": full, "kind": given.kind, "name": given.name}
    if given is UNKNOWN:
        return given
    full, named = given["api_version"], {"kind": given["kind"], "name": given["name"]}
    if version == OLD:
        return {"apiVersion": full, **named}
    return {"apiGroup": full if full is UNKNOWN else full.rpartition("/")[0], **named}


def _choose_version(template: Key, served: Served) -> str:
    found = registry.find_api(template.group, template.kind)
    if found and ANY not in found[1].versions:
        return found[1].api_version(served)
    return next(iter(served.get((template.group, template.kind), ())), OLD)


def _set_size(manifest: Manifest, size: Any) -> Manifest:
    if not isinstance(size, Mapping):
        return manifest.set(REPLICAS, size)
    fields = capi.read(manifest).layout.range_fields
    for path, bound in zip(fields, (size["min"], size["max"]), strict=True):
        manifest = manifest.set(path, bound if bound is UNKNOWN else str(bound))
    return manifest.set(REPLICAS, size["min"])


def add_defaults(manifest: Manifest) -> Manifest:
    """Adds the labels, selector and version that the webhook gives every write."""
    selector, cluster = peek(manifest.body, SELECTOR), peek(manifest.body, "spec.clusterName")
    added = compact({capi.CLUSTER_LABEL: cluster})
    manifest = _add_labels(manifest, ("metadata", "labels"), added)
    if selector is None or (isinstance(selector, dict) and not any(selector.values())):
        added[capi.DEPLOYMENT_LABEL] = manifest.key.name
    if isinstance(selector, dict | None):
        manifest = manifest.set(SELECTOR, {k: v for k, v in (selector or {}).items() if v})
        manifest = _add_labels(manifest, ("spec", "selector", "matchLabels"), added)
    return capi.prefix_version(_add_labels(manifest, TEMPLATE_LABELS, added), capi.VERSION)


def _add_labels(manifest: Manifest, path: Steps, added: Mapping[str, Any]) -> Manifest:
    labels = peek(manifest.body, path) or {}
    return manifest.set(path, {**labels, **added} or None) if isinstance(labels, dict) else manifest


def read_arguments(manifest: Manifest) -> dict[str, Any]:
    manifest, found = _drop_defaults(manifest), {}
    for argument, path in _list_places(manifest):
        value = manifest.get(path)
        if argument in TIMEOUTS and value is not None:
            value = normalize_duration(value if manifest.version == OLD else f"{value}s")
        found[_spell_on_wire(argument)] = value
    chosen = from_wire(models.MachineDeploymentArgs, found)
    is_paced = "max_surge" in chosen or "max_unavailable" in chosen
    if is_paced and chosen.get("strategy") == "RollingUpdate":
        del chosen["strategy"]
    return compact(
        {
            "namespace": manifest.key.namespace,
            "cluster": chosen.get("cluster"),
            "version": chosen.get("version"),
            "size": capi.read(manifest).range or capi.read(manifest).replicas,
            **{role: capi.read_reference(manifest, path) for role, path in ROLES.items()},
            **chosen,
        }
    )


def _drop_defaults(manifest: Manifest) -> Manifest:
    manifest, metadata = drop_selected_labels(manifest), TEMPLATE_LABELS[:-1]
    manifest = manifest.set(metadata, manifest.get(metadata, dict) or None)
    bare = manifest.set(SELECTOR, None)
    return bare if add_defaults(bare).get(SELECTOR) == manifest.get(SELECTOR) else manifest


def spell_out(manifest: Manifest, template: Key) -> models.TemplateRef:
    """Writes a reference out as an argument. v1beta2 keeps no version, so any will do there."""
    path = next(path for path in capi.REFS if capi.read_reference(manifest, path) == template)
    full = manifest.get((*path, "apiVersion"), str) or f"{template.group}/{OLD}"
    return models.TemplateRef(api_version=full, kind=template.kind, name=template.name)


def check_namespaces(key: Key, args: Mapping[str, Any]) -> Iterator[Diagnostic]:
    for role in ROLES:
        if isinstance(given := args.get(role), Key) and given.namespace != key.namespace:
            yield WRONG_TEMPLATE(
                f"{given} is not in {key.namespace}, the only place where the controller looks.",
                "Pass a template, in the deployment's namespace.",
                at=key,
                field=role,
            )
