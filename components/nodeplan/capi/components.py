"""The components for Cluster API."""

from __future__ import annotations

from typing import Any, Unpack

import pulumi

from nodeplan.capi.arguments import ROLES
from nodeplan.capi.cluster_version import ClusterVersionKind
from nodeplan.capi.kinds import MachineDeploymentKind
from nodeplan.capi.models import ClusterVersionArgs, MachineDeploymentArgs, TemplateArgs
from nodeplan.capi.templates import AnyTemplateKind
from nodeplan.runtime.component import Component, Deployment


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


class MachineDeployment(Deployment):
    """A pool of a cluster's workers, made from two templates."""

    kind = MachineDeploymentKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[MachineDeploymentArgs],
    ) -> None:
        versions = {f"{role}_api_version": _read_api_version(args.get(role)) for role in ROLES}
        super().__init__(name, {**versions, **args}, opts)


class ClusterVersion(Component):
    """The Kubernetes version of the Cluster of this name. That cluster's pools wait for it.

    It owns one field, and never creates or deletes the Cluster or its control plane.
    """

    kind = ClusterVersionKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[ClusterVersionArgs],
    ) -> None:
        super().__init__(name, args, opts)

    @property
    def version(self) -> pulumi.Output[str]:
        """The version, once the control plane has it."""
        return self._output("version")


def _read_api_version(template: object) -> object:
    if not isinstance(template, Component):
        return None
    declared = template._tracked.template
    return (
        declared.manifests[0].api_version
        if declared.manifests
        else declared.args.get("api_version")
    )
