"""The Pulumi components for sole-tenant hosts."""

from __future__ import annotations

from typing import Unpack

import pulumi

from nodeplan.gcp.kinds import NodeGroupKind, NodeTemplateKind
from nodeplan.gcp.models import ComputeNodeGroupArgs, ComputeNodeTemplateArgs, TemplateComponent
from nodeplan.runtime.component import Component


class ComputeNodeTemplate(Component, TemplateComponent):
    """What sole-tenant hosts are made from. Labels with no prefix become their affinity labels."""

    kind = NodeTemplateKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[ComputeNodeTemplateArgs],
    ) -> None:
        super().__init__(name, args, opts)

    @property
    def self_link(self) -> pulumi.Output[str | None]:
        """Its URL in GCP."""
        return self._output("self_link")

    @property
    def resource_id(self) -> pulumi.Output[str]:
        """Its name in GCP."""
        return self._output("resource_id")


class ComputeNodeGroup(Component):
    """Physical hosts in one zone, reserved for your VMs. Only the template changes in place."""

    kind = NodeGroupKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[ComputeNodeGroupArgs],
    ) -> None:
        super().__init__(name, args, opts)

    @property
    def self_link(self) -> pulumi.Output[str | None]:
        """Its URL in GCP."""
        return self._output("self_link")

    @property
    def resource_id(self) -> pulumi.Output[str]:
        """Its name in GCP, by which VMs select it. A rotation changes it."""
        return self._output("resource_id")

    @property
    def nodes(self) -> pulumi.Output[int | None]:
        """The declared number of hosts; Config Connector does not report the real one."""
        return self._output("nodes")
