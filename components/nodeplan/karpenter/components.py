"""The Pulumi components for Karpenter."""

from __future__ import annotations

from typing import Unpack

import pulumi

from nodeplan.karpenter.aws_models import EC2NodeClassArgs
from nodeplan.karpenter.azure_models import AKSNodeClassArgs
from nodeplan.karpenter.kinds import AksClassKind, Ec2ClassKind, NodePoolKind
from nodeplan.karpenter.models import ClassComponent, NodePoolArgs
from nodeplan.runtime.component import Component

_Options = pulumi.ResourceOptions | None


class NodePool(Component):
    """Which nodes Karpenter may launch. Most edits replace them all, at its budgets' pace."""

    kind = NodePoolKind()

    def __init__(self, name: str, *, opts: _Options = None, **args: Unpack[NodePoolArgs]) -> None:
        super().__init__(name, args, opts)


class EC2NodeClass(Component, ClassComponent):
    """What nodes are made from on AWS. Most edits replace every node of its pools."""

    kind = Ec2ClassKind()

    def __init__(
        self, name: str, *, opts: _Options = None, **args: Unpack[EC2NodeClassArgs]
    ) -> None:
        super().__init__(name, args, opts)


class AKSNodeClass(Component, ClassComponent):
    """What nodes are made from on Azure. Any edit but of `tags` replaces its pools' nodes."""

    kind = AksClassKind()

    def __init__(
        self, name: str, *, opts: _Options = None, **args: Unpack[AKSNodeClassArgs]
    ) -> None:
        super().__init__(name, args, opts)
