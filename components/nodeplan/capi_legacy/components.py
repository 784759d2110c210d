"""The components for Cluster API v1alpha1."""

from __future__ import annotations

from typing import Unpack

import pulumi

from nodeplan.capi_legacy.kinds import MachineClassKind, MachineDeploymentKind
from nodeplan.capi_legacy.models import MachineClassArgs, MachineDeploymentArgs
from nodeplan.runtime.component import Component


class MachineClass(Component):
    """Describes one machine, for any number of deployments.

    Editing it replaces no machine. With `rotate=True` an edit gets a new name instead, and the
    deployments that use the class roll.
    """

    kind = MachineClassKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[MachineClassArgs],
    ) -> None:
        super().__init__(name, args, opts)


class MachineDeployment(Component):
    """A pool of machines, made from a class or from settings of its own."""

    kind = MachineDeploymentKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[MachineDeploymentArgs],
    ) -> None:
        super().__init__(name, args, opts)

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

    @property
    def machine_class(self) -> pulumi.Output[str | None]:
        """The name of its class, with the suffix that rotation gave it."""
        return self._output("machine_class")
