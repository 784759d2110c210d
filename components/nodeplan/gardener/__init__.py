"""Gardener's machine-controller-manager: MachineClass and MachineDeployment."""

from typing import TYPE_CHECKING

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
from nodeplan.kinds.exports import lazily
from nodeplan.model.labels import LabelRequirement, LabelSelector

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
else:
    __getattr__ = lazily(__name__, ".components")
