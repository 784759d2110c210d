"""The tools that apply files as they are written, and what each does with one object."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal

from nodeplan.kinds.deployers import DEPLOYERS, read_tags
from nodeplan.kinds.protocol import Read
from nodeplan.model.manifest import Key, Manifest, peek
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, replace

_FLUX, _ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"
_PURPOSE = "whether the applier prunes and forces"


class Handling(Struct, frozen=True, kw_only=True):
    """What an applier does with one object. Each text is a reason, and empty where it is not so."""

    kept: str = ""
    """Why it is not pruned when it leaves the files."""
    ignored: str = ""
    """Why it is not written once it exists."""
    force: Literal["never", "if-refused", "always"] = "never"
    """When an update is made by deleting and creating it."""
    foreground: bool | None = False
    """Whether its dependents are deleted before it. None if that is not known."""


class Applier:
    """One of which nothing is known but that it prunes, and does not force."""

    name: ClassVar[str] = "unknown"
    title: ClassVar[str] = "the applier"
    prefixes: ClassVar[tuple[str, ...]] = ()
    """Of the labels and annotations that are meant for it."""
    managers: ClassVar[tuple[str, ...]] = ()
    server_side: ClassVar[bool] = False
    """It leaves a field that another writer holds too, and undoes what kubectl has added."""
    can_force: ClassVar[bool] = True
    after_refusal: ClassVar[str] = "The sync fails on it, though other changes may be applied."
    parent: ClassVar[Read | None] = None
    """The kind of object that has its settings."""
    keeping: ClassVar[str] = "the applier's mark against pruning"

    def handling(self, old: Manifest, new: Manifest | None, parent: Manifest | None) -> Handling:
        """`old` is the object as the cluster has it."""
        return Handling(foreground=None)

    def tracks(self, live: Manifest) -> bool:
        """Whether a live object has the marks without which it is never pruned."""
        tools = [tool for tool in DEPLOYERS if set(tool.managers) & set(self.managers)]
        return not tools or any(tool.deploys(live) for tool in tools)

    def parent_of(self, manifest: Manifest, objects: Objects) -> Manifest | None:
        return None


def _read_hooks(manifest: Manifest | None, tool: str) -> set[str]:
    """When an object is run as a hook, which by default deletes its namesake first."""
    text = read_tags(manifest).get(f"{tool}/hook") if manifest else None
    return set(map(str.strip, str(text).split(","))) if text else set()


class Flux(Applier):
    name, title = "flux", "Flux"
    prefixes = (f"{_FLUX}/",)
    managers = ("kustomize-controller",)
    server_side = True
    after_refusal = "Flux's dry run fails, so none of what is shown here is applied or pruned."
    parent = Read(_FLUX, "Kustomization", _PURPOSE, everywhere=True)
    keeping = f"the annotation {_FLUX}/prune: disabled"

    def handling(self, old: Manifest, new: Manifest | None, parent: Manifest | None) -> Handling:
        def mark(name: str, value: str, *among: Manifest | None) -> str:
            found = (str(read_tags(each).get(f"{_FLUX}/{name}")) for each in among if each)
            has_it = value.lower() in map(str.lower, found)
            return f"it is marked {_FLUX}/{name}: {value}" if has_it else ""

        spec = peek(parent.body, "spec") if parent else None
        off = mark("reconcile", "disabled", old) or mark("ssa", "Ignore", old)
        unpruned = f"{parent} has prune: false" if peek(spec, "prune") is False else ""
        skipped = mark("reconcile", "disabled", new) or mark("ssa", "Ignore", new)
        forces = mark("force", "enabled", old, new) or peek(spec, "force") is True
        return Handling(
            kept=mark("prune", "disabled", old) or off or unpruned,
            ignored=off or skipped or mark("ssa", "IfNotPresent", new),
            force="if-refused" if forces else "never",
        )

    def parent_of(self, manifest: Manifest, objects: Objects) -> Manifest | None:
        name, namespace = (
            read_tags(manifest).get(f"{_FLUX}/{part}") for part in ("name", "namespace")
        )
        return objects.get(Key(_FLUX, "Kustomization", str(namespace), str(name)))


class ArgoCd(Applier):
    name, title = "argocd", "Argo CD"
    prefixes = (f"{_ARGO}/",)
    managers = ("argocd-controller", "argocd-application-controller")
    parent = Read("argoproj.io", "Application", _PURPOSE, everywhere=True)
    keeping = f"the annotation {_ARGO}/sync-options: Prune=false"

    def handling(self, old: Manifest, new: Manifest | None, parent: Manifest | None) -> Handling:
        def options(manifest: Manifest) -> set[str]:
            return set(
                map(str.strip, str(read_tags(manifest).get(f"{_ARGO}/sync-options")).split(","))
            )

        policy = peek(parent.body, "spec.syncPolicy") if parent else None
        shared = set(map(str, peek(policy, "syncOptions") or ()))
        automated, kept = peek(policy, "automated"), ""
        if "Prune=false" in options(old):
            kept = f"it is marked {_ARGO}/sync-options: Prune=false"
        elif automated is not None and not peek(automated, "prune"):
            kept = f"{parent} does not prune by itself, though a sync by hand may"
        chosen = shared | options(old) | options(new or old)
        gentle = {f"PrunePropagationPolicy={each}" for each in ("background", "orphan")}
        forced = "always" if "Replace=true" in chosen else "if-refused"
        forced = forced if "Force=true" in chosen else "never"
        is_hook = _read_hooks(new, _ARGO) - {"Skip"} or _read_hooks(new, "helm.sh")
        return Handling(
            kept=kept,
            force="always" if is_hook else forced,  # type: ignore[arg-type]
            foreground=not shared & gentle,
        )

    def tracks(self, live: Manifest) -> bool:
        return super().tracks(live) or "app.kubernetes.io/instance" in read_tags(live)

    def parent_of(self, manifest: Manifest, objects: Objects) -> Manifest | None:
        found = read_tags(manifest)
        tracking = found.get(f"{_ARGO}/tracking-id") or found.get("app.kubernetes.io/instance")
        # An Application outside Argo CD's own namespace is written namespace_name.
        namespace, _, name = str(tracking).partition(":")[0].rpartition("_")
        named = [
            each
            for each in objects.of("argoproj.io", "Application")
            if each.key.name == name and namespace in ("", each.key.namespace)
        ]
        return named[0] if len(named) == 1 else None


class Helm(Applier):
    name, title = "helm", "Helm"
    prefixes = ("helm.sh/", "meta.helm.sh/", "helm.toolkit.fluxcd.io/")
    managers = ("helm", "helm-controller")
    after_refusal = "The upgrade fails on it, though other changes may be applied."
    can_force = False  # Its --force is a PUT, which a webhook refuses as it does a patch.
    keeping = "the annotation helm.sh/resource-policy: keep"

    def handling(self, old: Manifest, new: Manifest | None, parent: Manifest | None) -> Handling:
        is_kept = peek(old.body, ("metadata", "annotations", "helm.sh/resource-policy")) == "keep"
        why = "it is marked helm.sh/resource-policy: keep, which Helm obeys and Argo CD does not"
        hooks = _read_hooks(new, "helm.sh")
        # What becomes a hook leaves the release, and an upgrade's hooks are made anew each time.
        is_remade = hooks & {"pre-upgrade", "post-upgrade"} or (
            hooks and not _read_hooks(old, "helm.sh")
        )
        return Handling(kept=why if is_kept else "", force="always" if is_remade else "never")


class Kubectl(Applier):
    name, title = "kubectl", "kubectl"
    managers = ("kubectl-client-side-apply", "kubectl")
    keeping = "labels that the selector of --prune does not match"

    def handling(self, old: Manifest, new: Manifest | None, parent: Manifest | None) -> Handling:
        return Handling()


# Argo CD and Flux come first, since they also deploy Helm's charts.
APPLIERS = {each.name: each for each in (ArgoCd(), Flux(), Helm(), Kubectl())}


def infer_applier(manifests: Iterable[Manifest]) -> Applier:
    """The applier whose marks or field managers the objects have."""
    names, managers = set[str](), set[object]()
    for manifest in manifests:
        found = read_tags(manifest)
        names.update(found)
        entries = peek(manifest.body, "metadata.managedFields")
        managers.update(peek(e, "manager") for e in (entries if isinstance(entries, list) else ()))
        if found.get("app.kubernetes.io/managed-by") == "Helm":
            managers.add("helm")
    for each in APPLIERS.values():
        if managers & set(each.managers) or any(name.startswith(each.prefixes) for name in names):
            return each
    return Applier()


class Sync(Struct, frozen=True, kw_only=True):
    """An apply by another tool, which renames nothing, waits for nothing and asks nobody."""

    applier: Applier
    prune: bool = True
    force: bool = False
    is_live: bool = False
    """The cluster was read. Otherwise it is taken to hold the old files."""
    runs: bool = False
    """The files differ, so there is a sync, which also meets the objects that are the same."""
    written: Sequence[Manifest] = ()
    """The objects of other kinds that the new files add or change."""
    removed: Sequence[Key] = ()
    """Those that they lose, and that are pruned."""

    def handling(self, old: Manifest, new: Manifest | None, objects: Objects) -> Handling:
        applier = self.applier
        found = applier.handling(old, new, applier.parent_of(old, objects))
        if not self.prune:
            found = replace(found, kept="pruning is off")
        elif self.is_live and not applier.tracks(old):
            found = replace(found, kept=f"the live object has no mark of {applier.title}")
        is_forced = self.force and applier.can_force and found.force == "never"
        return replace(found, force="if-refused") if is_forced else found
