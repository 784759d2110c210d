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

_JSON = {"Content-Type": "application/json"}


def _collection(cluster: Cluster, manifest: Manifest) -> str:
    resource = cluster.resources[manifest.key.group, manifest.key.kind]
    return resource.path(manifest.version, manifest.key.namespace)


def _path(cluster: Cluster, manifest: Manifest) -> str:
    return f"{_collection(cluster, manifest)}/{manifest.key.name}"


def note(cluster: Cluster, live: Manifest, notes: Mapping[str, str | None]) -> None:
    """Sets or removes annotations on that very object: the server refuses another UID."""
    cluster.client.request(
        "PATCH",
        _path(cluster, views.behind(live)),
        content=json.dumps({"metadata": {"uid": live.get("metadata.uid"), "annotations": notes}}),
        headers={"Content-Type": "application/merge-patch+json"},
        params={"fieldManager": marks.NOTES_MANAGER},
    )


def patch(cluster: Cluster, declared: Manifest, live: Manifest, *, dry_run: bool = False) -> None:
    """Sets the one field of a view. Unlike an apply, a JSON patch creates and drops nothing."""
    if operations := views.operations(declared, live):
        cluster.client.request(
            "PATCH",
            _path(cluster, views.behind(live)),
            content=json.dumps(operations),
            headers={"Content-Type": "application/json-patch+json"},
            params={"fieldManager": marks.FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {}),
        )


def release(cluster: Cluster, live: Manifest) -> None:
    """Lets the object past the guard. A dry run tells whether there is one, with no more rights."""
    try:
        cluster.client.request("DELETE", _path(cluster, live), params={"dryRun": "All"})
    except Refused as refusal:
        if guard.is_denial(refusal):
            note(cluster, live, {marks.RELEASED: live.get("metadata.uid")})
        elif refusal.status != 404:
            raise


def creation_problem(cluster: Cluster, manifest: Manifest) -> Refused | None:
    """Why the object could not be created once its namesake has gone, as far as that shows now."""
    try:
        cluster.client.request(
            "POST",
            _collection(cluster, manifest),
            content=json.dumps(manifest.body),
            headers=_JSON,
            params={"dryRun": "All", "fieldValidation": "Strict"},
        )
    except Refused as refusal:
        # The name is looked at last, after authorisation, validation and admission. A quota is
        # also late, and counts the namesake.
        if refusal.status != 409 and "exceeded quota" not in str(refusal):
            return refusal
    return None


def may_patch(cluster: Cluster, manifest: Manifest) -> bool:
    """Whether the identity may patch it. Pulumi creates so, which no dry run can try here."""
    key = manifest.key
    plural = cluster.resources[key.group, key.kind].plural
    asked = {"verb": "patch", "group": key.group, "resource": plural, "name": key.name}
    review: Any = cluster.client.request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        content=json.dumps({"spec": {"resourceAttributes": asked | {"namespace": key.namespace}}}),
        headers=_JSON,
    )
    return bool(review["status"]["allowed"])


def not_recreated(manifest: Manifest, cause: object) -> Diagnostic:
    detail = f"It is not deleted, because it could not be created again: {cause}"
    return REJECTED(detail, "Change the declaration, or grant what is missing.", at=manifest)
