"""Gardener's machine-controller-manager: MachineClass and MachineDeployment."""

from typing import TYPE_CHECKING

from nodeplan.kinds.exports import lazily

__all__ = [
    "ClassNodeTemplate",
    "ConfigMapSource",
    "ConfigSource",
    "InPlaceUpdate",
    "LabelRequirement",
    "LabelSelector",
    "MachineClass",
    "MachineDeployment",
    "NodeSpec",
    "NodeTemplate",
    "ObjectMeta",
    "Rollback",
    "RollingUpdate",
    "SecretReference",
    "Strategy",
    "Taint",
]

if TYPE_CHECKING:
    from nodeplan.gardener.components import MachineClass, MachineDeployment
    from nodeplan.gardener.models import (
        ClassNodeTemplate,
        InPlaceUpdate,
        NodeSpec,
        NodeTemplate,
        Rollback,
        SecretReference,
        Strategy,
    )
    from nodeplan.kinds.deployments.models import (
        ConfigMapSource,
        ConfigSource,
        ObjectMeta,
        RollingUpdate,
        Taint,
    )
    from nodeplan.model.labels import LabelRequirement, LabelSelector
else:
    __getattr__ = lazily(
        __name__,
        ".models",
        "nodeplan.kinds.deployments.models",
        "nodeplan.model.labels",
        ".components",
    )
