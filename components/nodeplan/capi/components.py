"""The components for Cluster API."""

from __future__ import annotations

from typing import Any, Unpack

import pulumi

from nodeplan.capi.arguments import ROLES
from nodeplan.capi.kinds import AnyTemplateKind, MachineDeploymentKind
from nodeplan.capi.models import MachineDeploymentArgs, TemplateArgs
from nodeplan.runtime.component import Component


class Template(Component):
    """Any provider's machine template or bootstrap template.

    Its name ends in a hash of its spec. An edit makes a successor, the deployments that use it
    roll, and the old one is deleted once no machine comes from it.
    """

    kind = AnyTemplateKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[TemplateArgs],
    ) -> None:
        given: dict[str, Any] = {**args}
        # They are its identity, so they cannot wait for a value; the checks refuse this text.
        for part in ("kind", "api_version"):
            if isinstance(given.get(part), pulumi.Output):
                given[part] = "an Output"
        super().__init__(name, given, opts)


class MachineDeployment(Component):
    """A pool of a cluster's workers, made from two templates."""

    kind = MachineDeploymentKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[MachineDeploymentArgs],
    ) -> None:
        versions = {f"{role}_api_version": _api_version(args.get(role)) for role in ROLES}
        super().__init__(name, {**versions, **args}, opts)

    @property
    def nodes(self) -> pulumi.Output[int | None]:
        """How many machines it has."""
        return self._output("nodes")

    @property
    def updated_replicas(self) -> pulumi.Output[int | None]:
        """How many of them come from the current templates and version."""
        return self._output("updated_replicas")

    @property
    def available_replicas(self) -> pulumi.Output[int | None]:
        """How many of them are in service."""
        return self._output("available_replicas")


def _api_version(template: object) -> object:
    if not isinstance(template, Component):
        return None
    declared = template._member.template
    return (
        declared.manifests[0].api_version
        if declared.manifests
        else declared.args.get("api_version")
    )
