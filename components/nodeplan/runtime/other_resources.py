"""What the rest of a program means for a run: its providers, and what it creates."""

from __future__ import annotations

import asyncio
from collections.abc import Container, Iterable
from typing import Any

import pulumi

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.manifest import is_known, peek
from nodeplan.model.values import replace
from nodeplan.plan.containers import OtherDeletion
from nodeplan.runtime import sdk
from nodeplan.runtime.constructed import Constructed, sources
from nodeplan.runtime.values import Arguments
from nodeplan.stack.state import PROVIDER_TYPE, State

_NAMESPACE = "kubernetes:core/v1:Namespace"
_SECRET = "kubernetes:core/v1:Secret"
_INSTALLERS = (
    ":CustomResourceDefinition",
    "kubernetes:helm.sh/",
    "kubernetes:yaml",
    "kubernetes:kustomize",
)
_SETTINGS = ("kubeconfig", "context", "cluster", "clusterIdentifier")


class OtherResources:
    def __init__(self, everything: Constructed) -> None:
        self.everything = everything
        self.providers = {
            each.pulumi_resource_name: each
            for each in everything
            if isinstance(each, pulumi.ProviderResource)
            and each.pulumi_resource_type == PROVIDER_TYPE
        }
        self._connections: dict[str, Connection] = {}
        self.namespaces, self.secrets = (
            [
                Arguments.of(vars(each).get("metadata"))
                for each in everything
                if each.pulumi_resource_type == token
            ]
            for token in (_NAMESPACE, _SECRET)
        )
        self.installs = any(
            part in each.pulumi_resource_type for each in everything for part in _INSTALLERS
        )
        self.has_other_resources = any(
            isinstance(each, pulumi.CustomResource)
            and not isinstance(each, pulumi.ProviderResource)
            for each in everything
        )

    async def resolve_provider(self, name: str) -> None:
        provider = self.providers[name]
        settings = await sdk.provider_settings(provider)
        if is_known([settings.get(key) for key in _SETTINGS]):
            instance = await provider.id.future()
            self._connections[name] = replace(Connection.of(name, settings), instance=instance)

    def connections(self) -> list[Connection]:
        return [
            self._connections.get(name) or Connection(provider=name, known=False)
            for name in self.providers
        ]

    def namespace_names(self) -> list[Any]:
        """Text, or UNKNOWN for a namespace whose name is not known yet."""
        return [peek(metadata.value, "name") for metadata in self.namespaces]

    def secret_names(self) -> frozenset[tuple[str | None, str]]:
        found = ((peek(m.value, "namespace"), peek(m.value, "name")) for m in self.secrets)
        return frozenset(
            (namespace if isinstance(namespace, str) else None, name)
            for namespace, name in found
            if isinstance(name, str)
        )

    async def upstream(
        self, start: Iterable[pulumi.Resource], ours: Container[object], *, through_others: bool
    ) -> set[pulumi.Resource]:
        """Those of our components that these resources are, hold or wait for."""
        seen: set[pulumi.Resource] = set()
        pending = list(start)
        while pending:
            if (each := pending.pop()) in seen:
                continue
            seen.add(each)
            if each not in ours:
                pending += sdk.descendants(each)
                pending += await sources(self.everything.get(each)) if through_others else ()
        return {each for each in seen if each in ours}

    async def deleted(self, state: State) -> list[OtherDeletion]:
        """The Kubernetes objects that the engine will delete. Ask once it has come to rest."""
        kept = {
            (each.pulumi_resource_type.rpartition(":")[2], await each.id.future())
            for each in self.everything
            if isinstance(each, pulumi.CustomResource)
        }
        # A new resource has no ID in a preview. In an update it may have that of the old one, but
        # only an alias takes the old URN out of the state.
        previews = pulumi.runtime.is_dry_run()
        still = state if previews else await sdk.own_state()

        async def goes(other: OtherDeletion) -> bool:
            if (registered := await sdk.id_in_this_run(other.urn)) is not None:
                return registered != other.key.label
            has_heir = (other.key.kind, other.key.label) in kept
            return not (has_heir and (previews or other.urn not in still.other_objects))

        return [other for other in state.other_objects.values() if await goes(other)]

    async def come_to_rest(self) -> None:
        """Returns when the engine has nothing left to do but delete."""
        count = None
        while count != len(self.everything):
            count = len(self.everything)
            await asyncio.gather(*(each.urn.future() for each in list(self.everything)))
