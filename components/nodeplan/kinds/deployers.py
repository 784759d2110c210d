"""Recognises the tools that deploy manifests from a source of their own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nodeplan.model.manifest import Manifest, peek
from nodeplan.model.values import Struct, field


def read_tags(manifest: Manifest) -> dict[str, Any]:
    """An object's labels and annotations together."""
    sections = (peek(manifest.body, ("metadata", name)) for name in ("labels", "annotations"))
    return {k: v for section in sections if isinstance(section, dict) for k, v in section.items()}


class Deployer(Struct, frozen=True, kw_only=True):
    """A tool such as Flux, and the marks that it leaves on what it deploys."""

    name: str
    unit: str
    """What the tool calls one source; the first of its marks on an object names it."""
    managers: tuple[str, ...]
    marks: tuple[str, ...]
    """Labels and annotations that only this tool writes."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Labels that are its marks when they have this value."""
    shared_marks: tuple[str, ...] = ()
    """Its marks too, but people also write them, so they prove nothing."""
    release: str
    """How to make the tool leave the object in place when it lets go."""
    switches: Mapping[str, str] = field(default_factory=dict)
    """Annotations that, with this value, make it leave an object alone."""
    reconciles: bool = True

    def find_marks(self, manifest: Manifest) -> list[str]:
        found = read_tags(manifest)
        valued = (name for name, value in self.values.items() if found.get(name) == value)
        return [*(name for name in self.marks if name in found), *valued]

    def deploys(self, manifest: Manifest) -> bool:
        entries = peek(manifest.body, "metadata.managedFields")
        managers = [peek(each, "manager") for each in entries] if isinstance(entries, list) else []
        return bool(self.find_marks(manifest)) or any(name in self.managers for name in managers)

    def find_tracking_marks(self, manifest: Manifest) -> list[str]:
        """The marks by which it still acts on the object. Its field manager outlives those."""
        found = read_tags(manifest)
        is_off = any(found.get(name) == value for name, value in self.switches.items())
        if is_off or not self.reconciles:
            return []
        shared = [name for name in self.shared_marks if name in found]
        return self.find_marks(manifest) or (shared if shared and self.deploys(manifest) else [])

    def name_source(self, manifest: Manifest) -> str:
        """Names the source of an object that it tracks, as in "Kustomization fleet"."""
        # Argo CD's tracking ID starts with the Application's name.
        name = read_tags(manifest)[self.find_tracking_marks(manifest)[0]]
        return f"{self.unit} {str(name).partition(':')[0]}"

    @property
    def handover(self) -> str:
        return (
            f"In that source, add the annotation `{self.release}` and deploy it. Only then "
            "remove the object there"
        )


# Argo CD and Flux come first, since they also deploy Helm's charts.
DEPLOYERS = (
    Deployer(
        name="Argo CD",
        unit="Application",
        managers=("argocd-controller", "argocd-application-controller"),
        marks=tuple(
            f"argocd.argoproj.io/{name}" for name in ("tracking-id", "instance", "installation-id")
        ),
        shared_marks=("app.kubernetes.io/instance",),
        release="argocd.argoproj.io/sync-options: Prune=false,Delete=false",
    ),
    Deployer(
        name="Flux",
        unit="Kustomization",
        managers=("kustomize-controller",),
        marks=("kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"),
        release="kustomize.toolkit.fluxcd.io/prune: disabled",
        switches={"kustomize.toolkit.fluxcd.io/reconcile": "disabled"},
    ),
    Deployer(
        name="Flux, through Helm,",
        unit="HelmRelease",
        managers=("helm-controller",),
        marks=("helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"),
        release="helm.sh/resource-policy: keep",
    ),
    Deployer(
        name="Helm",
        unit="release",
        managers=("helm",),
        marks=("meta.helm.sh/release-name", "meta.helm.sh/release-namespace"),
        values={"app.kubernetes.io/managed-by": "Helm"},
        shared_marks=("helm.sh/chart",),
        release="helm.sh/resource-policy: keep",
        reconciles=False,
    ),
)
