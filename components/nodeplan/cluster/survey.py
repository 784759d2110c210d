"""Lists what a plan needs: one paged LIST for each kind and namespace."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from nodeplan.cluster.client import Client, Refused, Resource
from nodeplan.cluster.kubeconfig import Connection, refuse_relative_paths
from nodeplan.kinds.protocol import ANY, Api, Kind, Read
from nodeplan.kinds.registry import find_api, index_apis, list_kinds, require_api
from nodeplan.kinds.views import add_views, is_view
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, NodeplanError, error
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import GroupKind, Objects, Served
from nodeplan.model.values import Struct
from nodeplan.plan.inputs import Snapshot

FORBIDDEN = error("cluster-forbidden", "The identity may not read what a plan needs")
LIST_FAILED = error("cluster-list-failed", "The cluster cannot list a kind")
MISSING_CRD = error("missing-crd", "The cluster does not serve this kind")
MISSING_NAMESPACE = error("missing-namespace", "The namespace does not exist")
REJECTED = error("rejected", "The cluster refuses the object")

_GRANT = (
    "Grant it; `nodeplan rbac` prints the roles. A RoleBinding gives one only in its own "
    "namespace, and a ClusterRoleBinding everywhere."
)
_GRANT_IDENTITY = (
    "A RoleBinding in another namespace does not allow this. Run `kubectl create role "
    "nodeplan-identify --namespace kube-system --verb get --resource namespaces`, and bind that "
    "there too. Or bind the role of `nodeplan rbac` with a ClusterRoleBinding."
)


class AlsoCreated(Struct, frozen=True):
    """What the program makes besides our objects, which may therefore be missing for now."""

    namespaces: frozenset[str] = frozenset()
    installs: bool = False
    """It holds charts, manifests or CRDs, which may bring any kind or namespace."""
    secrets: frozenset[tuple[str | None, str]] = frozenset()
    """The namespace, if it is stated and known, and the name of each."""


class _Listing(Struct, frozen=True):
    resource: Resource
    version: str
    namespaces: tuple[str | None, ...]
    everywhere: bool
    names_only: bool = False


def _list_further_reads(kinds: Iterable[Kind], manifests: Iterable[Manifest]) -> list[Read]:
    objects = Objects(manifests)
    return [read for kind in kinds for read in kind.further_reads(objects)]


class Cluster:
    """Reads one management cluster."""

    def __init__(self, connection: Connection) -> None:
        self.client = Client(connection)
        refuse_relative_paths(connection)
        self._refused: set[GroupKind] = set()
        self._groups = {group for group, _ in index_apis()}
        self._groups |= {read.group for kind in list_kinds() for read in kind.reads}

    @cached_property
    def uid(self) -> str:
        try:
            found = self.client.request("GET", "/api/v1/namespaces/kube-system", exists=True)
        except Refused as refusal:
            detail = f"A cluster is known by its kube-system namespace, but: {refusal}"
            raise NodeplanError(FORBIDDEN(detail, _GRANT_IDENTITY)) from None
        return str(found["metadata"]["uid"])

    @cached_property
    def resources(self) -> dict[GroupKind, Resource]:
        return self.client.discover(self._groups)

    def _discover(self, groups: Iterable[str]) -> None:
        """Adds groups that only objects name."""
        if new := {*groups} - self._groups - {group for group, _ in self.resources}:
            self.resources = self.resources | self.client.discover(new)

    @property
    def served(self) -> Served:
        return {name: resource.versions for name, resource in self.resources.items()}

    def take_snapshot(
        self,
        declared: Sequence[Manifest],
        recorded: Sequence[Manifest],
        also_created: AlsoCreated,
        also_read: Sequence[Read] = (),
    ) -> Snapshot:
        """Lists the objects of all our kinds in all namespaces, and what the kinds in use read."""
        used = [*declared, *recorded]
        namespaces = tuple(sorted({m.key.namespace for m in used if m.key.namespace}))
        needed = {(m.key.group, m.key.kind) for m in used}
        own = [require_api(manifest.key) for manifest in used]
        kinds = list(dict.fromkeys(kind for kind, _ in own))
        apis = [api for kind, api in (*index_apis().values(), *own) if not kind.is_view]
        reads = [*(read for kind in kinds for read in kind.reads), *also_read]
        listings = self._choose_listings(apis, reads, used, namespaces, True)
        objects, refused = self._read(listings, used)
        near = (m for m in objects if m.key.namespace in (None, *namespaces))
        reads += _list_further_reads(kinds, [*near, *declared])
        objects = add_views(self._read_more(objects, refused, reads, namespaces), kinds, used)
        problems = [*self._check_kinds(declared, also_created)]
        problems += self._check_namespaces(declared, also_created)
        purposes = {(read.group, read.kind): read.purpose for read in reads}
        for name, refusal in refused.items():
            if name in needed and refusal:
                problems.append(FORBIDDEN(str(refusal), _GRANT))
            elif name in needed:
                detail = f"{name[1]} objects outside the stack's namespaces could not be listed."
                problems.append(UNCHECKED(detail, _GRANT))
            elif name in purposes and refusal:
                detail = f"Could not check {purposes[name]}: listing {name[1]} is forbidden."
                problems.append(UNCHECKED(detail, _GRANT))
        promised = [
            Manifest.new("v1", "Secret", each, name)
            for namespace, name in also_created.secrets
            for each in ([namespace] if namespace else namespaces)
        ]
        return Snapshot(
            uid=self.uid,
            description=self.client.description,
            objects=objects.changed(promised) if promised else objects,
            diagnostics=tuple(problems),
        )

    def reread(self, manifests: Sequence[Manifest]) -> Objects:
        """Reads these objects afresh, and what shows whether they are ready."""
        namespaces = tuple(sorted({m.key.namespace for m in manifests if m.key.namespace}))
        own = [require_api(manifest.key) for manifest in manifests]
        kinds = {kind for kind, _ in own}
        reads = [read for kind in kinds for read in kind.reads if read.for_readiness]
        apis = [api for kind, api in own if not kind.is_view]
        listings = self._choose_listings(apis, reads, manifests, namespaces, False)
        objects, refused = self._read(listings, manifests)
        named = (read for read in _list_further_reads(kinds, objects) if read.for_readiness)
        objects = self._read_more(objects, refused, named, namespaces)
        if denials := [refusal for refusal in refused.values() if refusal]:
            raise NodeplanError(*(FORBIDDEN(str(refusal), _GRANT) for refusal in denials))
        return add_views(objects, kinds, manifests)

    def list_everything(
        self, namespaces: Collection[str], kinds: Collection[Kind] | None = None
    ) -> Objects:
        """Lists the objects of these kinds or of all ours, in these namespaces or in all.

        It fails only if none of the kinds may be listed; `report_unlisted` names the missing.
        """
        kinds = list_kinds() if kinds is None else kinds
        apis = [api for kind, api in index_apis().values() if kind in kinds]
        where = tuple(namespaces) or (None,)
        objects, refused = self._read(self._choose_listings(apis, (), (), where, False), ())
        if refused and not objects.listed:
            raise NodeplanError(*(FORBIDDEN(str(each), _GRANT) for each in refused.values()))
        viewed = [read for kind in kinds if kind.is_view for read in kind.reads]
        objects = self._read_more(objects, refused, viewed, where)
        named = [r for r in _list_further_reads(kinds, objects) if find_api(r.group, r.kind)]
        named += _list_further_reads((kind for kind in kinds if kind.is_view), objects)
        return add_views(self._read_more(objects, refused, named, where), kinds)

    def report_unlisted(self) -> list[Diagnostic]:
        """Names the kinds of ours that the identity was not allowed to list in full."""
        names = sorted(f"{kind}.{group}" for group, kind in self._refused if find_api(group, kind))
        detail = f"The identity may not list {', '.join(names)}, so those may be missing here."
        return [UNCHECKED(detail, _GRANT)] if names else []

    def _read_more(
        self,
        objects: Objects,
        refused: dict[GroupKind, Refused | None],
        reads: Iterable[Read],
        namespaces: tuple[str | None, ...],
    ) -> Objects:
        """Reads those of the kinds that have not been tried, and adds to `refused`."""
        tried = {*objects.listed, *refused}
        left = [read for read in reads if (read.group, read.kind) not in tried]
        if not (listings := self._choose_listings((), left, (), namespaces, True)):
            return objects
        more, denied = self._read(listings, ())
        refused |= denied
        return Objects((*objects, *more), served=self.served, listed=objects.listed | more.listed)

    def _choose_listings(
        self,
        apis: Iterable[Api],
        reads: Sequence[Read],
        wanted: Iterable[Manifest],
        namespaces: tuple[str | None, ...],
        everywhere: bool,
    ) -> list[_Listing]:
        found = []
        pinned = {(m.key.group, m.key.kind, m.version) for m in wanted}
        written = {api.group_kind: api for api in apis}
        self._discover([*(g for g, _ in written), *(r.group for r in reads if r.kind != ANY)])
        for name, api in written.items():
            if resource := self.resources.get(name):
                versions = api.pick_known(resource.versions)
                # In the versions that the objects are declared in, or else the preferred one.
                for version in [v for v in versions if (*name, v) in pinned] or versions[:1]:
                    found.append(_Listing(resource, version, namespaces, everywhere))
        for read in reads:
            resource = self.resources.get((read.group, read.kind))
            if resource and (read.group, read.kind) not in written:
                version = min(resource.versions, key=lambda each: each.endswith("storage"))
                wide = everywhere and read.everywhere
                found.append(_Listing(resource, version, namespaces, wide, read.names_only))
        return list(dict.fromkeys(found))

    def _read(
        self, listings: Sequence[_Listing], wanted: Sequence[Manifest]
    ) -> tuple[Objects, dict[GroupKind, Refused | None]]:
        """Lists the objects, and each refused kind: with the refusal, or None if only in part."""
        refused: dict[GroupKind, Refused | None] = {}

        def read(listing: _Listing) -> list[Manifest]:
            resource, name = listing.resource, (listing.resource.group, listing.resource.kind)
            narrow = listing.namespaces if resource.namespaced else (None,)
            for scopes in [(None,), narrow] if listing.everywhere else [narrow]:
                try:
                    return [
                        manifest
                        for scope in scopes
                        for manifest in self.client.list(
                            resource, listing.version, scope, names_only=listing.names_only
                        )
                    ]
                except Refused as refusal:
                    if refusal.status != 403:
                        detail = f"Listing {resource.kind} gave HTTP {refusal.status}: {refusal}"
                        fix = "Check that kubectl can list them, and any proxy in between."
                        raise NodeplanError(LIST_FAILED(detail, fix)) from None
                    refused[name] = refusal if scopes is narrow else None
                    self._refused.add(name)
            return []

        with ThreadPoolExecutor(6) as pool:
            found = [manifest for page in pool.map(read, listings) for manifest in page]
        versions = {manifest.key: manifest.version for manifest in reversed(wanted)}
        found.sort(key=lambda manifest: versions.get(manifest.key) == manifest.version)
        names = {(each.resource.group, each.resource.kind) for each in listings}
        listed = (name for name in names if not refused.get(name))
        return Objects(found, served=self.served, listed=listed), refused

    def _check_kinds(
        self, declared: Iterable[Manifest], also_created: AlsoCreated
    ) -> Iterator[Diagnostic]:
        for manifest in {(m.api_version, m.key.kind): m for m in reversed(list(declared))}.values():
            api = require_api(manifest.key)[1]
            served = self.served.get(api.group_kind, ())
            version = manifest.version
            if version in served or is_view(manifest.key) or not api.model(version):
                continue
            detail = f"{self.client.description} has no {api.kind} in {manifest.api_version}."
            if served:
                yield MISSING_CRD(detail, f"Use one of: {', '.join(served)}.", at=manifest)
            elif also_created.installs:
                yield UNCHECKED(f"{detail} The program may install it.", "Make sure of depends_on.")
            else:
                yield MISSING_CRD(detail, f"Install {api.controller}.", at=manifest)

    def _check_namespaces(
        self, declared: Iterable[Manifest], also_created: AlsoCreated
    ) -> Iterator[Diagnostic]:
        for name, manifest in {m.key.namespace: m for m in reversed(list(declared))}.items():
            if name is None or name in also_created.namespaces:
                continue
            try:
                self.client.request("GET", f"/api/v1/namespaces/{name}")
            except Refused as refusal:
                if refusal.status == 404 and not also_created.installs:
                    detail = f"{self.client.description} has no namespace {name}."
                    fix = f"Correct the name, or run `kubectl create namespace {name}`."
                    yield MISSING_NAMESPACE(detail, fix, at=manifest, field="metadata.namespace")
                else:
                    yield UNCHECKED(f"Could not check the namespace {name}: {refusal}", _GRANT)
