"""Machine capacity as Pulumi components, with plans that say what happens to the machines.

The components are in `nodeplan.azure`, `.gcp`, `.gardener`, `.capi`, `.capi_legacy`,
`.karpenter` and `.sidero`.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from nodeplan.kinds.exports import lazily, pause_collection

__version__ = "0.3.0"
PLUGIN_VERSION = "4.25.0"
"""Of Pulumi's Kubernetes plugin, which the default provider uses and `nodeplan setup` installs."""

__all__ = [
    "PLUGIN_VERSION",
    "Autoscale",
    "LabelRequirement",
    "LabelSelector",
    "NodeSize",
    "from_yaml",
    "run_stack",
]

if TYPE_CHECKING:
    from nodeplan.model.args import Autoscale, NodeSize
    from nodeplan.model.labels import LabelRequirement, LabelSelector
    from nodeplan.runtime.from_files import from_yaml
    from nodeplan.runtime.run import run_stack
else:
    __getattr__ = lazily(
        __name__, ".model.args", ".model.labels", ".runtime.run", ".runtime.from_files"
    )

if "pulumi" in sys.modules:
    # So that the preflight runs even in a program whose last component has been removed.
    with pause_collection():
        import_module("nodeplan.runtime.run").begin_on_import()
