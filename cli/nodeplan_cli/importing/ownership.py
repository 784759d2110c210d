"""Who else has a claim on an object."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.manifest import Manifest, Unreadable, peek

ALREADY_MANAGED = warning("import-already-managed", "Skipped: this stack manages it already")
OTHER_STACK = warning("import-other-stack", "Skipped: a stack owns it")
CONTROLLED = warning("import-controlled", "Skipped: a controller owns it")
BEING_DELETED = warning("import-being-deleted", "Skipped: it is being deleted")
OTHER_TOOL = warning("import-other-tool", "Another tool deploys this object")


def refusal(unit: Unit, owner: str | None) -> Diagnostic | None:
    """Why a unit of raw objects must not be adopted. `owner` is the importing stack."""
    for manifest in unit.objects:
        if found := _section(manifest, "annotations").get(marks.OWNER):
            if found == owner:
                detail = "The stack's program declares it, or did at the last apply."
                return ALREADY_MANAGED(detail, "Edit that declaration.", at=unit.key)
            fix = "To move it, have that stack forget it (retain_on_delete), then import again."
            return OTHER_STACK(f"It belongs to the stack {found}.", fix, at=unit.key)
        if when := peek(manifest.body, "metadata.deletionTimestamp"):
            detail = f"The deletion of {manifest} began at {when}."
            return BEING_DELETED(detail, "Declare it anew once it is gone.", at=unit.key)
    if reason := next(_controllers(unit), None):
        detail = f"nodeplan cannot take it over: {reason.removesuffix('.')}."
        return CONTROLLED(detail, "Change it through its owner.", at=unit.key)
    return None


def _controllers(unit: Unit) -> Iterator[str]:
    with suppress(Unreadable):
        if reason := unit.kind.unmanageable(unit) or unit.kind.built_in(unit):
            yield reason
    own = [(manifest.key.kind, manifest.key.name) for manifest in unit.objects]
    for manifest in unit.objects:
        for reference in _entries(manifest, "ownerReferences"):
            kind, name = reference.get("kind"), reference.get("name")
            if reference.get("controller") is True and (kind, name) not in own:
                yield f"{kind} {name} controls {manifest}"


def _section(manifest: Manifest, name: str) -> dict[str, Any]:
    found = manifest.body["metadata"].get(name)
    return found if isinstance(found, dict) else {}


def _entries(manifest: Manifest, name: str) -> list[dict[str, Any]]:
    found = manifest.body["metadata"].get(name)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


@dataclass(frozen=True, kw_only=True)
class _Tool:
    name: str
    managers: tuple[str, ...]
    marks: tuple[str, ...]
    """Labels and annotations that only this tool writes."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Labels that are its marks when they have this value."""
    shared_marks: tuple[str, ...] = ()
    """Its marks too, but people also write them, so they prove nothing."""
    release: str
    """How to make the tool leave the object in place when it lets go."""

    def marks_on(self, manifest: Manifest) -> list[str]:
        found = _section(manifest, "labels") | _section(manifest, "annotations")
        valued = (name for name, value in self.values.items() if found.get(name) == value)
        return [*(name for name in self.marks if name in found), *valued]

    def deploys(self, manifest: Manifest) -> bool:
        managers = (entry.get("manager") for entry in _entries(manifest, "managedFields"))
        return bool(self.marks_on(manifest)) or any(name in self.managers for name in managers)


_TOOLS = (
    _Tool(
        name="Argo CD",
        managers=("argocd-controller", "argocd-application-controller"),
        marks=tuple(
            f"argocd.argoproj.io/{name}" for name in ("tracking-id", "instance", "installation-id")
        ),
        shared_marks=("app.kubernetes.io/instance",),
        release="argocd.argoproj.io/sync-options: Prune=false,Delete=false",
    ),
    _Tool(
        name="Flux",
        managers=("kustomize-controller",),
        marks=("kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"),
        release="kustomize.toolkit.fluxcd.io/prune: disabled",
    ),
    _Tool(
        name="Flux, through Helm,",
        managers=("helm-controller",),
        marks=("helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"),
        release="helm.sh/resource-policy: keep",
    ),
    _Tool(
        name="Helm",
        managers=("helm",),
        marks=("meta.helm.sh/release-name", "meta.helm.sh/release-namespace"),
        values={"app.kubernetes.io/managed-by": "Helm"},
        shared_marks=("helm.sh/chart",),
        release="helm.sh/resource-policy: keep",
    ),
)


def other_tool(unit: Unit) -> Diagnostic | None:
    """The first of the tools counts: Argo CD and Flux also deploy Helm's charts."""
    for tool in _TOOLS:
        if any(tool.deploys(manifest) for manifest in unit.objects):
            return OTHER_TOOL(
                f"{tool.name} will undo nodeplan's changes, and may delete the object, with its "
                "machines, once it is gone from that tool's source.",
                f"In that source, add the annotation `{tool.release}` and deploy it. Only then "
                "remove the object there, and apply here.",
                at=unit.key,
            )
    return None


def untracked(manifest: Manifest) -> Manifest:
    """The object without the labels and annotations by which those tools know their own."""
    for tool in [tool for tool in _TOOLS if tool.deploys(manifest)]:
        for name in (*tool.marks_on(manifest), *tool.shared_marks):
            manifest = manifest.set(("metadata", "labels", name), None)
            manifest = manifest.set(("metadata", "annotations", name), None)
    return manifest
