"""Who else has a claim on an object."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.kinds.deployers import DEPLOYERS
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Manifest, peek
from nodeplan.model.objects import Objects

ALREADY_MANAGED = warning("import-already-managed", "Skipped: this stack manages it already")
OTHER_STACK = warning("import-other-stack", "Skipped: a stack owns it")
CONTROLLED = warning("import-controlled", "Skipped: a controller owns it")
BEING_DELETED = warning("import-being-deleted", "Skipped: it is being deleted")
OTHER_TOOL = warning("import-other-tool", "Another tool deploys this object")


def check_claims(unit: Unit, owner: str | None) -> Diagnostic | None:
    """Says why a unit of raw objects must not be adopted. `owner` is the importing stack."""
    for manifest in unit.objects:
        if found := peek(manifest.body, ("metadata", "annotations", marks.OWNER)):
            if found == owner:
                detail = "The stack's program declares it, or did at the last apply."
                return ALREADY_MANAGED(detail, "Edit that declaration.", at=unit.key)
            fix = "To move it, run `nodeplan forget` for its pool in that stack, and import again."
            return OTHER_STACK(f"It belongs to the stack {found}.", fix, at=unit.key)
        if when := peek(manifest.body, "metadata.deletionTimestamp"):
            detail = f"The deletion of {manifest} began at {when}."
            return BEING_DELETED(detail, "Declare it anew once it is gone.", at=unit.key)
    if reason := next(_find_controllers(unit), None):
        detail = f"nodeplan cannot take it over: {reason.removesuffix('.')}."
        return CONTROLLED(detail, "Change it through its owner.", at=unit.key)
    return None


def _find_controllers(unit: Unit) -> Iterator[str]:
    adoption = unit.adoption(Objects())
    if reason := adoption.refusal or adoption.built_in:
        yield reason
    own = [(manifest.key.kind, manifest.key.name) for manifest in unit.objects]
    for manifest in unit.objects:
        references = peek(manifest.body, "metadata.ownerReferences")
        for reference in references if isinstance(references, list) else ():
            kind, name = peek(reference, "kind"), peek(reference, "name")
            if peek(reference, "controller") is True and (kind, name) not in own:
                yield f"{kind} {name} controls {manifest}"


def check_other_tools(unit: Unit) -> Diagnostic | None:
    for tool in DEPLOYERS:
        if any(tool.deploys(manifest) for manifest in unit.objects):
            return OTHER_TOOL(
                f"{tool.name} will undo nodeplan's changes, and may delete the object, with its "
                "machines, once it is gone from that tool's source.",
                f"{tool.handover}, and apply here.",
                at=unit.key,
            )
    return None


def drop_tracking_marks(manifest: Manifest) -> Manifest:
    """Drops the labels and annotations by which those tools know their own."""
    for tool in [tool for tool in DEPLOYERS if tool.deploys(manifest)]:
        for name in (*tool.find_marks(manifest), *tool.shared_marks):
            manifest = manifest.set(("metadata", "labels", name), None)
            manifest = manifest.set(("metadata", "annotations", name), None)
    return manifest
