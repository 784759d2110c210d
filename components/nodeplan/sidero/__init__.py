"""Classes of bare-metal servers in Sidero Metal, and the machine templates that use them."""

from typing import TYPE_CHECKING

from nodeplan.kinds.exports import lazily
from nodeplan.model.labels import LabelRequirement, LabelSelector
from nodeplan.sidero.models import (
    Compute,
    ConfigPatch,
    Cpu,
    EnvironmentRef,
    Hardware,
    Memory,
    MemoryModule,
    Network,
    NetworkInterface,
    Processor,
    Qualifiers,
    Storage,
    StorageDevice,
    System,
    SystemInformation,
)

__all__ = [
    "Compute",
    "ConfigPatch",
    "Cpu",
    "EnvironmentRef",
    "Hardware",
    "LabelRequirement",
    "LabelSelector",
    "Memory",
    "MemoryModule",
    "MetalMachineTemplate",
    "Network",
    "NetworkInterface",
    "Processor",
    "Qualifiers",
    "ServerClass",
    "Storage",
    "StorageDevice",
    "System",
    "SystemInformation",
]

if TYPE_CHECKING:
    from nodeplan.sidero.components import MetalMachineTemplate, ServerClass
else:
    __getattr__ = lazily(__name__, ".components")
