"""Reduces an object from a file or a cluster to what a person would declare."""

from __future__ import annotations

from nodeplan.kinds import registry
from nodeplan.kinds.comparison import strip_stamps
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Manifest, or_unknown

_NOT_DECLARED = frozenset(
    {"uid", "resourceVersion", "generation", "selfLink", "managedFields", "generateName"}
    | {"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"}
    | {"finalizers", "ownerReferences"}
)
_WRITTEN_BY_TOOLS = (marks.BOOKKEEPING - {marks.EXTRA_FIELDS}) | {
    *marks.NOTES,
    marks.PROTECT,
    marks.RETAIN,
    "kubectl.kubernetes.io/last-applied-configuration",
}


def declarable(manifest: Manifest) -> tuple[Manifest, list[Diagnostic]]:
    """Takes off what the server, kubectl, nodeplan and its controllers wrote on it."""
    metadata = {k: v for k, v in manifest.body["metadata"].items() if k not in _NOT_DECLARED}
    manifest = manifest.set("status", None).set("metadata", metadata)
    problems: list[Diagnostic] = []
    # A field of the wrong type stays as it is, for the checks to report.
    manifest = or_unknown(manifest.annotated, dict.fromkeys(_WRITTEN_BY_TOOLS)) or manifest
    kind = registry.find_kind(manifest.key)
    if kind and (tidied := or_unknown(lambda: kind.tidy(strip_stamps(kind, manifest)))):
        manifest = tidied[0]
        problems += tidied[1]
    for section in ("labels", "annotations"):
        if manifest.body["metadata"].get(section) == {}:
            manifest = manifest.set(("metadata", section), None)
    return manifest, problems
