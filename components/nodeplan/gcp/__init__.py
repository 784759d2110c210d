"""Sole-tenant hosts on Google Cloud, through Config Connector."""

from typing import TYPE_CHECKING

from nodeplan.gcp.models import (
    AutoscalingPolicy,
    MaintenanceWindow,
    NodeTypeFlexibility,
    ResourceRef,
    ServerBinding,
    SharedProject,
    ShareSettings,
)
from nodeplan.kinds.exports import lazily

__all__ = [
    "AutoscalingPolicy",
    "ComputeNodeGroup",
    "ComputeNodeTemplate",
    "MaintenanceWindow",
    "NodeTypeFlexibility",
    "ResourceRef",
    "ServerBinding",
    "ShareSettings",
    "SharedProject",
]

if TYPE_CHECKING:
    from nodeplan.gcp.components import ComputeNodeGroup, ComputeNodeTemplate
else:
    __getattr__ = lazily(__name__, ".components")
