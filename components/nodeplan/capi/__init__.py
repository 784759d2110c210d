"""Cluster API: MachineDeployments, and the templates of any provider."""

from typing import TYPE_CHECKING

from nodeplan.capi.models import MachineMetadata, ReadinessGate, Taint, TemplateRef
from nodeplan.kinds.exports import lazily
from nodeplan.model.labels import LabelRequirement, LabelSelector

__all__ = [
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
    from nodeplan.capi.components import MachineDeployment, Template
else:
    __getattr__ = lazily(__name__, ".components")
