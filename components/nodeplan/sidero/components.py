"""The Pulumi components for Sidero Metal."""

from __future__ import annotations

from typing import Unpack

import pulumi

from nodeplan.runtime.component import Component
from nodeplan.sidero.kinds import ServerClassKind
from nodeplan.sidero.models import ClassComponent, MetalMachineTemplateArgs, ServerClassArgs
from nodeplan.sidero.templates import MetalMachineTemplateKind


class ServerClass(Component, ClassComponent):
    """A query over physical servers, and the boot and Talos settings of those taken through it."""

    kind = ServerClassKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[ServerClassArgs],
    ) -> None:
        super().__init__(name, args, opts)

    @property
    def servers_available(self) -> pulumi.Output[list[str] | None]:
        """The members that are not in use, including those that are not yet wiped."""
        return self._output("servers_available")

    @property
    def servers_in_use(self) -> pulumi.Output[list[str] | None]:
        """The members that are in use, through this class or any other."""
        return self._output("servers_in_use")


class MetalMachineTemplate(Component):
    """Gives the servers of a class to a `nodeplan.capi.MachineDeployment`.

    Its name ends in a hash of its spec, so another class makes a successor and rolls the pool.
    """

    kind = MetalMachineTemplateKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[MetalMachineTemplateArgs],
    ) -> None:
        super().__init__(name, args, opts)
