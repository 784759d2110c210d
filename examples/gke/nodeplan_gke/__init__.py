"""GKE node pools for nodeplan, through Config Connector."""

from typing import TYPE_CHECKING

from nodeplan.extending import lazily
from nodeplan_gke.models import Autoscaling, NodeConfig, ResourceRef

__all__ = ["Autoscaling", "ContainerNodePool", "NodeConfig", "ResourceRef"]

if TYPE_CHECKING:
    from nodeplan_gke.components import ContainerNodePool
else:
    # Every nodeplan command loads this package, and many of them have no need of Pulumi.
    __getattr__ = lazily(__name__, ".components")
