"""What the rest of a program means for a run: its providers, and what it creates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pulumi

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.model.manifest import is_known, peek
from nodeplan.runtime import sdk
from nodeplan.runtime.values import Arguments
from nodeplan.stack.state import PROVIDER_TYPE

_NAMESPACE = "kubernetes:core/v1:Namespace"
_INSTALLERS = (
    ":CustomResourceDefinition",
    "kubernetes:helm.sh/",
    "kubernetes:yaml",
    "kubernetes:kustomize",
)
_SETTINGS = ("kubeconfig", "context", "cluster", "clusterIdentifier")


class Surroundings:
    def __init__(self, everything: Sequence[pulumi.Resource]) -> None:
        self.providers = {
            each.pulumi_resource_name: each
            for each in everything
            if isinstance(each, pulumi.ProviderResource)
            and each.pulumi_resource_type == PROVIDER_TYPE
        }
        self._connections: dict[str, Connection] = {}
        self.namespaces = {
            each: Arguments.of(vars(each).get("metadata"))
            for each in everything
            if each.pulumi_resource_type == _NAMESPACE
        }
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
        return [peek(metadata.value, "name") for metadata in self.namespaces.values()]
