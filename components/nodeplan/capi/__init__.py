"""Cluster API: MachineDeployments, the templates of any provider, and a cluster's version."""

from typing import TYPE_CHECKING

from nodeplan.capi.models import MachineMetadata, ReadinessGate, Taint, TemplateRef
from nodeplan.kinds.exports import lazily
from nodeplan.model.labels import LabelRequirement, LabelSelector

__all__ = [
    "ClusterVersion",
    "LabelRequirement",
    "LabelSelector",
    "MachineDeployment",
    "MachineMetadata",
    "ReadinessGate",
    "Taint",
    "Template",
    "TemplateRef",
]

if TYPE_CHECKING:
    from nodeplan.capi.components import ClusterVersion, MachineDeployment, Template
else:
    __getattr__ = lazily(__name__, ".components")
