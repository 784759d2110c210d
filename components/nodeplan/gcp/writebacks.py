"""Fields that Config Connector writes, and that admission then lets nobody add or remove."""

from __future__ import annotations

import json
from typing import Any

from nodeplan.gcp.identity import CONFLICT_POLICY, GROUP, PROJECT, STATE_INTO_SPEC, TEMPLATE
from nodeplan.kinds.managers import find_managers
from nodeplan.model.manifest import Manifest, peek

CONTROLLER = "cnrm-controller-manager"
DEFAULTS: dict[str, dict[str, Any]] = {
    GROUP: {
        "spec.maintenancePolicy": "DEFAULT",
        "spec.autoscalingPolicy": {"mode": "OFF"},
        "spec.shareSettings": {"shareType": "LOCAL"},
    },
    TEMPLATE: {
        "spec.cpuOvercommitType": "NONE",
        "spec.serverBinding": {"type": "RESTART_NODE_ON_ANY_SERVER"},
    },
}
"""What GCP assumes, which `state-into-spec: merge` copies into the spec."""

_PROJECT_MAP = "spec.shareSettings.projectMap"
_NOTES = (
    "cnrm.cloud.google.com/mutable-but-unreadable-fields",
    "cnrm.cloud.google.com/observed-secret-versions",
)


def _peek_annotation(manifest: Manifest, name: str) -> Any:
    return peek(manifest.body, ("metadata", "annotations", name))


def drop_writebacks(manifest: Manifest) -> Manifest:
    """An object that has been in a cluster, as its author wrote it."""
    manifest = manifest.drop_defaults({"spec.resourceID": manifest.key.name})
    # Admission gives every new object this annotation; without it, the rest is the author's.
    if _peek_annotation(manifest, CONFLICT_POLICY) != "none":
        return manifest
    mode = _peek_annotation(manifest, STATE_INTO_SPEC)
    written = [*_NOTES, CONFLICT_POLICY, *[STATE_INTO_SPEC] * (mode == "absent")]
    manifest = manifest.annotated(dict.fromkeys(written))
    if mode == "merge":
        manifest = manifest.drop_defaults(DEFAULTS[manifest.key.kind])
        if peek(manifest.body, "spec.initialSize") is not None:
            manifest = manifest.set("spec.size", None)
    return manifest


def respell_as_live(declared: Manifest, live: Manifest) -> Manifest:
    """The declared object, spelled as the stored one wherever both mean the same.

    An apply removes what it stops sending, and admission refuses that for these fields.
    """
    kept: dict[Any, Any] = {
        ("metadata", "annotations", name): _peek_annotation(live, name)
        for name in (PROJECT, STATE_INTO_SPEC)
    }
    if _peek_annotation(live, CONFLICT_POLICY) == "none":
        kept["metadata", "annotations", CONFLICT_POLICY] = "none"
    if _peek_annotation(live, STATE_INTO_SPEC) == "merge":
        defaults = DEFAULTS[live.key.kind].items()
        kept |= {path: value for path, value in defaults if peek(live.body, path) == value}
        if _is_size_pinned(live):
            kept["spec.size"] = peek(live.body, "spec.size")
    for path, value in kept.items():
        if peek(declared.body, path) is None:
            declared = declared.set(path, value)
    stored, same_name = peek(live.body, "spec.resourceID"), (None, declared.key.name)
    if stored in same_name and peek(declared.body, "spec.resourceID") in same_name:
        declared = declared.set("spec.resourceID", stored)
    if _list_projects(declared) == _list_projects(live):
        declared = declared.set(_PROJECT_MAP, peek(live.body, _PROJECT_MAP))
    return declared


def _is_size_pinned(live: Manifest) -> bool:
    """Whether someone has applied the count. Sending one that only the controller holds pins it."""
    held = find_managers(live, ("spec", "size"))
    return held.at == ("spec", "size") and (held.ours or bool({*held.others} - {CONTROLLER}))


def _list_projects(manifest: Manifest) -> Any:
    projects = peek(manifest.body, _PROJECT_MAP)
    if not isinstance(projects, list):
        return projects
    return sorted(projects, key=lambda item: json.dumps(item, sort_keys=True, default=str))


def sort_projects(manifest: Manifest) -> Manifest:
    """Sorts the shared projects, whose order means nothing to the controller."""
    return manifest.set(_PROJECT_MAP, _list_projects(manifest))
