"""The few requests that do not go through Pulumi: dry runs, notes, and the field of a view."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from nodeplan.cluster import guard
from nodeplan.cluster.client import Refused
from nodeplan.cluster.survey import REJECTED, Cluster
from nodeplan.kinds import views
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Manifest

_MERGE, _PATCH, _APPLY = "merge-patch+json", "json-patch+json", "apply-patch+yaml"


def _find_collection(cluster: Cluster, manifest: Manifest) -> str:
    resource = cluster.resources[manifest.key.group, manifest.key.kind]
    return resource.path(manifest.version, manifest.key.namespace)


def _find_path(cluster: Cluster, manifest: Manifest) -> str:
    return f"{_find_collection(cluster, manifest)}/{manifest.key.name}"


def _send(cluster: Cluster, method: str, path: str, form: str, body: object, **query: str) -> Any:
    content, headers = json.dumps(body), {"Content-Type": f"application/{form}"}
    return cluster.client.request(method, path, content=content, headers=headers, params=query)


def _send_patch(cluster: Cluster, to: Manifest, form: str, body: object, **query: str) -> None:
    query.setdefault("fieldManager", marks.FIELD_MANAGER)
    _send(cluster, "PATCH", _find_path(cluster, to), form, body, **query)


def note(cluster: Cluster, live: Manifest, notes: Mapping[str, str | None]) -> None:
    """Sets or removes annotations on that very object: the server refuses another UID."""
    body = {"metadata": {"uid": live.get("metadata.uid"), "annotations": notes}}
    _send_patch(cluster, views.find_stored(live), _MERGE, body, fieldManager=marks.NOTES_MANAGER)


def patch(cluster: Cluster, declared: Manifest, live: Manifest, *, dry_run: bool = False) -> None:
    """Sets the one field of a view. Unlike an apply, a JSON patch creates and drops nothing."""
    if operations := views.build_patch(declared, live):
        query = {"dryRun": "All"} if dry_run else {}
        _send_patch(cluster, views.find_stored(live), _PATCH, operations, **query)


def try_apply(cluster: Cluster, manifest: Manifest) -> None:
    """Asks admission about a write, and stores nothing."""
    _send_patch(cluster, manifest, _APPLY, manifest.body, dryRun="All", force="true")


def release(cluster: Cluster, live: Manifest) -> None:
    """Lets the object past the guard. A dry run tells whether there is one, with no more rights."""
    try:
        cluster.client.request("DELETE", _find_path(cluster, live), params={"dryRun": "All"})
    except Refused as refusal:
        if guard.is_denial(refusal):
            note(cluster, live, {marks.RELEASED: live.get("metadata.uid")})
        elif refusal.status != 404:
            raise


def try_create(cluster: Cluster, manifest: Manifest) -> None:
    """Raises if the object could not be created once its namesake has gone, as far as shows now."""
    path = _find_collection(cluster, manifest)
    try:
        _send(cluster, "POST", path, "json", manifest.body, dryRun="All", fieldValidation="Strict")
    except Refused as refusal:
        # The name is looked at last, after authorisation, validation and admission. A quota is
        # also late, and counts the namesake.
        if refusal.status != 409 and "exceeded quota" not in str(refusal):
            raise


def may_patch(cluster: Cluster, manifest: Manifest) -> bool:
    """Whether the identity may patch it. Pulumi creates so, which no dry run can try here."""
    key, path = manifest.key, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    plural = cluster.resources[key.group, key.kind].plural
    asked = {"verb": "patch", "group": key.group, "resource": plural, "name": key.name}
    body = {"spec": {"resourceAttributes": asked | {"namespace": key.namespace}}}
    return bool(_send(cluster, "POST", path, "json", body)["status"]["allowed"])


def refuse_recreation(manifest: Manifest, cause: object) -> Diagnostic:
    detail = f"It is not deleted, because it could not be created again: {cause}"
    return REJECTED(detail, "Change the declaration, or grant what is missing.", at=manifest)
