"""The components for Cluster API v1alpha1."""

from __future__ import annotations

from typing import Unpack

import pulumi

from nodeplan.capi_legacy.kinds import MachineClassKind, MachineDeploymentKind
from nodeplan.capi_legacy.models import MachineClassArgs, MachineDeploymentArgs
from nodeplan.runtime.component import ClassDeployment, Component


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


class MachineDeployment(ClassDeployment):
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
