"""The Pulumi component."""

from __future__ import annotations

from typing import Unpack

import pulumi

from nodeplan.azure.kinds import MachinePoolKind
from nodeplan.azure.models import AzureASOManagedMachinePoolArgs
from nodeplan.runtime.component import Component


class AzureASOManagedMachinePool(Component):
    """An AKS node pool: this object, the agent pool that it embeds, and its MachinePool."""

    kind = MachinePoolKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[AzureASOManagedMachinePoolArgs],
    ) -> None:
        super().__init__(name, args, opts)

    @property
    def nodes(self) -> pulumi.Output[int | None]:
        """How many nodes the pool has."""
        return self._output("nodes")

    @property
    def azure_name(self) -> pulumi.Output[str]:
        """Its name in AKS, which a rotation changes."""
        return self._output("azure_name")

    @property
    def azure_id(self) -> pulumi.Output[str | None]:
        """Its resource ID in Azure."""
        return self._output("azure_id")

    @property
    def kubernetes_version(self) -> pulumi.Output[str | None]:
        """The version that Azure reports for the nodes, such as "1.33.2"."""
        return self._output("kubernetes_version")

    @property
    def machine_pool_name(self) -> pulumi.Output[str | None]:
        """The name of its MachinePool."""
        return self._output("machine_pool_name")
