"""What the rest of a program means for a run: its providers, and what it creates."""

from __future__ import annotations

import asyncio
import gc
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import psutil
import pulumi

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import AlsoCreated
from nodeplan.model.manifest import is_known, peek
from nodeplan.model.values import replace
from nodeplan.plan.containers import OtherDeletion
from nodeplan.runtime import sdk
from nodeplan.runtime.tracking import Arguments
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

Constructed = dict[pulumi.Resource, Any]
"""Each resource, with its properties and `depends_on` where those were seen."""

_PROGRAMS: WeakKeyDictionary[pulumi.Resource, Constructed] = WeakKeyDictionary()


class OtherResources:
    """The resources that a program has constructed, and what a plan needs to know of them."""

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
        settings = await sdk.read_provider_settings(provider)
        if is_known([settings.get(key) for key in _SETTINGS]):
            instance = await provider.id.future()
            self._connections[name] = replace(Connection.of(name, settings), instance=instance)

    def list_connections(self) -> list[Connection]:
        return [
            self._connections.get(name) or Connection(provider=name, known=False)
            for name in self.providers
        ]

    @property
    def also_created(self) -> AlsoCreated:
        names = [peek(metadata.value, "name") for metadata in self.namespaces]
        known = [name for name in names if isinstance(name, str)]
        labels = ((peek(m.value, "namespace"), peek(m.value, "name")) for m in self.secrets)
        secrets = frozenset(
            (namespace if isinstance(namespace, str) else None, name)
            for namespace, name in labels
            if isinstance(name, str)
        )
        return AlsoCreated(frozenset(known), self.installs or known != names, secrets)

    async def find_upstream(
        self, start: Iterable[pulumi.Resource], ours: Container[object], *, through_others: bool
    ) -> set[pulumi.Resource]:
        """Finds those of our components that these resources are, hold or wait for."""
        seen: set[pulumi.Resource] = set()
        pending = list(start)
        while pending:
            if (each := pending.pop()) in seen:
                continue
            seen.add(each)
            if each not in ours:
                pending += sdk.list_descendants(each)
                pending += await find_sources(self.everything.get(each)) if through_others else ()
        return {each for each in seen if each in ours}

    async def find_deleted(self, state: State) -> list[OtherDeletion]:
        """Finds the Kubernetes objects that the engine will delete, once it has come to rest."""
        kept = {
            (each.pulumi_resource_type.rpartition(":")[2], await each.id.future())
            for each in self.everything
            if isinstance(each, pulumi.CustomResource)
        }
        # A new resource has no ID in a preview. In an update it may have that of the old one, but
        # only an alias takes the old URN out of the state.
        previews = pulumi.runtime.is_dry_run()
        still = state if previews else await sdk.read_own_state()

        async def goes(other: OtherDeletion) -> bool:
            if (registered := await sdk.find_id_in_this_run(other.urn)) is not None:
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


def watch_constructions() -> Constructed:
    """Notes each resource that the program constructs. The notes that it gives go on filling."""
    root = pulumi.runtime.get_root_resource()
    if root is None:
        return {}
    if root not in _PROGRAMS:
        seen = _PROGRAMS[root] = dict.fromkeys(_find_made_earlier(root))

        def notice(made: pulumi.ResourceTransformationArgs) -> None:
            seen[made.resource] = [made.props, made.opts.depends_on]

        pulumi.runtime.register_stack_transformation(notice)
    return _PROGRAMS[root]


def _find_made_earlier(root: pulumi.Resource) -> Iterator[pulumi.Resource]:
    """Finds the resources made before nodeplan was imported, which the SDK does not list."""
    found = (each for each in gc.get_objects() if issubclass(type(each), pulumi.Resource))
    loop = sdk.find_loop(root)
    return (each for each in found if each is not root and sdk.find_loop(each) is loop)


async def find_sources(value: Any) -> set[pulumi.Resource]:
    """Finds the resources that a property waits for."""
    if isinstance(value, pulumi.Resource):
        return {value}
    if isinstance(value, pulumi.Output):
        return await value.resources()
    if type(value).__name__.endswith("Args"):  # As all of a provider's input classes do.
        value = getattr(value, "__dict__", None)
    parts = value.values() if isinstance(value, Mapping) else value
    if isinstance(value, Mapping | list | tuple | set):
        return {source for part in parts for source in await find_sources(part)}
    return set()


def leave_kubeconfig_lists_to_the_plugin() -> None:
    """Lets each explicit provider from now on work when KUBECONFIG lists several files.

    Pulumi's SDK copies the variable into the provider's `kubeconfig`, which the plugin takes for
    the name of one file. With that left unset, the plugin merges the files as kubectl does.
    """
    if pulumi.runtime.get_root_resource() is None:
        return
    # The plugin shares the environment that the program began with, and not its edits.
    listed = psutil.Process().environ().get("KUBECONFIG", "")
    if os.pathsep not in listed or "\n" in listed or listed.startswith("{"):
        return

    def unset(
        made: pulumi.ResourceTransformationArgs,
    ) -> pulumi.ResourceTransformationResult | None:
        if made.type_ != PROVIDER_TYPE or made.props.get("kubeconfig") != listed:
            return None
        return pulumi.ResourceTransformationResult({**made.props, "kubeconfig": None}, made.opts)

    pulumi.runtime.register_stack_transformation(unset)
