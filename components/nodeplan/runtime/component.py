"""The bases of every component."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pulumi

from nodeplan.declare.declaration import DEFAULT_NAMESPACE, Declaration
from nodeplan.declare.sources import find_call_site
from nodeplan.kinds import registry
from nodeplan.kinds.protocol import Kind
from nodeplan.model.address import Address
from nodeplan.model.manifest import UNKNOWN, Key
from nodeplan.model.mismatches import WRONG_TYPE
from nodeplan.model.values import replace
from nodeplan.runtime import options, other_resources, sdk
from nodeplan.runtime.run import Run
from nodeplan.runtime.tracking import Arguments, TrackedComponent
from nodeplan.stack.state import name_resource

# On import, since a provider is constructed before the first component that uses it.
other_resources.leave_kubeconfig_lists_to_the_plugin()


class Component(pulumi.ComponentResource):
    """Records a declaration. The run registers its objects once the preflight has passed."""

    kind: ClassVar[Kind]

    def __init__(
        self, name: str, args: Mapping[str, Any], opts: pulumi.ResourceOptions | None
    ) -> None:
        declaration = Declaration(kind=self.kind, name=name, args=args, sources=(find_call_site(),))
        self._declare(declaration, opts)

    @classmethod
    def _from(cls, declaration: Declaration, opts: pulumi.ResourceOptions | None) -> Self:
        component = cls.__new__(cls)
        component._declare(declaration, opts)
        return component

    def _declare(self, declaration: Declaration, opts: pulumi.ResourceOptions | None) -> None:
        registry.require(self.kind)
        self._run = run = Run.current()
        opts = copy.copy(opts) if opts else pulumi.ResourceOptions()
        provider = _find_provider(opts)
        provider_name = provider.pulumi_resource_name if provider else ""
        declaration = self._with_plain_identity(declaration)
        self._key = self._identify(declaration)
        arguments = Arguments.of(declaration.args, run.secrets.texts)
        run.refuse_exposed(
            replace(declaration, args=arguments.value, secrets=tuple(arguments.secrets))
        )

        run.diagnostics += map(
            declaration.sources[0].locate, options.check_options(opts, self._key)
        )
        token = f"nodeplan:{self.kind.family}:{self._key.kind}"
        name = name_resource(self._key, provider_name)
        run.names[token, name] += 1
        # A second one gets another URN, so that our error about it comes before Pulumi's.
        name += f"#{run.names[token, name]}" if run.names[token, name] > 1 else ""
        parent_protects = opts.parent is not None and sdk.is_protected(opts.parent)
        protect = parent_protects if opts.protect is None else opts.protect
        depends_on = Arguments.of(opts.depends_on or [])
        # These are for the objects; on the component they would only get in the way of a move.
        opts.protect, opts.depends_on = False, None
        super().__init__(token, name, None, opts)

        self._tracked = TrackedComponent(
            resource=self,
            address=Address(self._key, provider_name),
            template=replace(
                declaration,
                protect=bool(protect),
                retain=bool(opts.retain_on_delete),
                provider=provider_name,
                position=len(run.components),
            ),
            arguments=arguments,
            depends_on=depends_on,
            provider=provider,
            awaits_components=run.awaits_components,
        )
        run.components.append(self._tracked)
        if not run.collects:
            sdk.stand_in_for_children(self, self._await_last_urn)

    def _with_plain_identity(self, declaration: Declaration) -> Declaration:
        namespace = declaration.args.get("namespace")
        if isinstance(declaration.name, str) and not isinstance(namespace, pulumi.Output):
            return declaration
        problem = WRONG_TYPE(
            "A component's name and namespace are its identity, so they must be plain text.",
            "Pass strings, not Outputs; use depends_on for a namespace that the program creates.",
        )
        self._run.diagnostics.append(declaration.sources[0].locate(problem))
        args = {name: value for name, value in declaration.args.items() if name != "namespace"}
        return replace(declaration, name=f"unnamed-{len(self._run.components)}", args=args)

    def _identify(self, declaration: Declaration) -> Key:
        if declaration.manifests:
            return declaration.manifests[0].key
        api = self.kind.primary_api(declaration.args)
        namespace = str(declaration.args.get("namespace") or DEFAULT_NAMESPACE)
        return Key(api.group, api.kind, namespace if api.namespaced else None, declaration.name)

    def _reference(self) -> Key:
        return self._key

    async def _await_last_urn(self) -> str | None:
        children = (await self._tracked.result).children
        return await children[-1].urn.future() if children else None

    def _output(self, name: str) -> pulumi.Output[Any]:
        self._run.awaits_components = True

        async def value() -> Any:
            if self._run.collects:
                return UNKNOWN
            outputs = (await self._tracked.result).outputs
            return outputs.get(name, UNKNOWN if pulumi.runtime.is_dry_run() else None)

        return sdk.make_output(value(), {self})

    @property
    def name(self) -> pulumi.Output[str]:
        """The object's name, which under `rotate=True` ends in a hash."""
        return self._output("name")

    @property
    def ready(self) -> pulumi.Output[bool]:
        """Whether the controllers have caught up; false only where nothing was awaited."""
        return self._output("ready")


def _find_provider(opts: pulumi.ResourceOptions) -> pulumi.ProviderResource | None:
    listed = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers
    inherited = opts.parent.get_provider("kubernetes:core/v1:Namespace") if opts.parent else None
    candidates = (opts.provider, *(listed or ()), inherited)
    return next((each for each in candidates if each and each.package == "kubernetes"), None)


class Deployment(Component):
    """The outputs that the MachineDeployments of several families share."""

    @property
    def nodes(self) -> pulumi.Output[int | None]:
        """How many machines it has."""
        return self._output("nodes")

    @property
    def updated_replicas(self) -> pulumi.Output[int | None]:
        """How many of them come from the current template."""
        return self._output("updated_replicas")

    @property
    def available_replicas(self) -> pulumi.Output[int | None]:
        """How many of them are in service."""
        return self._output("available_replicas")


class ClassDeployment(Deployment):
    @property
    def machine_class(self) -> pulumi.Output[str | None]:
        """The name of its class, with the suffix that rotation gave it."""
        return self._output("machine_class")
