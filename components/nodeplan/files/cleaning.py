"""Reduces an object from a file or a cluster to what a person would declare."""

from __future__ import annotations

from contextlib import suppress

from nodeplan.kinds import registry
from nodeplan.kinds.comparison import unstamped
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import Manifest, Unreadable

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
    """The object without what the server, kubectl, nodeplan and its controllers wrote on it."""
    metadata = {k: v for k, v in manifest.body["metadata"].items() if k not in _NOT_DECLARED}
    manifest = manifest.set("status", None).set("metadata", metadata)
    problems: list[Diagnostic] = []
    # A field of the wrong type stays as it is, for the checks to report.
    with suppress(Unreadable):
        manifest = manifest.annotated(dict.fromkeys(_WRITTEN_BY_TOOLS))
    if kind := registry.kind_of(manifest.key):
        with suppress(Unreadable):
            manifest, found = kind.tidy(unstamped(kind, manifest))
            problems.extend(found)
    for section in ("labels", "annotations"):
        if manifest.body["metadata"].get(section) == {}:
            manifest = manifest.set(("metadata", section), None)
    return manifest, problems
