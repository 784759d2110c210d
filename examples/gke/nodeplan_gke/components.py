from typing import Unpack

import pulumi

from nodeplan.extending import Component
from nodeplan_gke.kinds import NodePoolKind
from nodeplan_gke.models import ContainerNodePoolArgs


class ContainerNodePool(Component):
    """A node pool of a GKE cluster."""

    kind = NodePoolKind()

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **args: Unpack[ContainerNodePoolArgs],
    ) -> None:
        super().__init__(name, args, opts)
