"""Reads a Cluster's control plane, of any kind that keeps Cluster API's contract."""

from __future__ import annotations

from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Scope
from nodeplan.model.versions import is_older

GROUP, CLUSTER_VERSION = "nodeplan", "ClusterVersion"


def version_key(cluster: Key) -> Key:
    return Key(GROUP, CLUSTER_VERSION, cluster.namespace, cluster.name)


def versions_met(cluster: Key, plane: Manifest, scope: Scope) -> tuple[str | None, str | None]:
    """The version that a control plane runs when a pool is written, and the one that it goes to.

    A pool waits for a ClusterVersion of its own stack. Nothing else is awaited, so the status
    counts. An upgrade channel may have taken that past the spec.
    """
    running, wanted = (plane.get(f"{part}.version", str) for part in ("status", "spec"))
    if declared := scope.declared.get(version_key(cluster)):
        wanted = declared.get("spec.version", str)
    latest = running if wanted is None or is_older(wanted, running) else wanted
    return latest if declared else running or wanted, latest
