"""Cluster API v1alpha1, the group cluster.k8s.io: MachineClass and MachineDeployment."""

from typing import TYPE_CHECKING

from nodeplan.capi_legacy.models import Strategy, Versions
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
    "ConfigMapSource",
    "ConfigSource",
    "LabelRequirement",
    "LabelSelector",
    "MachineClass",
    "MachineDeployment",
    "ObjectMeta",
    "RollingUpdate",
    "Strategy",
    "Taint",
    "Versions",
]

if TYPE_CHECKING:
    from nodeplan.capi_legacy.components import MachineClass, MachineDeployment
else:
    __getattr__ = lazily(__name__, ".components")
