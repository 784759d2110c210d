"""Finds the machine type in a provider's settings, whose layout is each provider's own."""

import re
from typing import Any

from nodeplan.kinds.machine_types import Cloud, size_of_type
from nodeplan.model.args import NodeSize
from nodeplan.model.manifest import dig

_CLOUDS: dict[Cloud, str] = {"aws": "aws", "azure": "azure", "gcp": "gcp|gce|google"}
_TYPES = ("machineType", "instanceType", "vmSize", "properties.hardwareProfile.vmSize")
_ACCELERATORS = ("gpu", "guestAccelerators", "gpus")


def named_size(spec: Any, provider: Any = None, machine_type: Any = None) -> NodeSize | None:
    """`provider` and `machine_type` are what the class says beside its settings."""
    hints = (provider, *(dig(spec, name) for name in ("cloudProvider", "kind", "apiVersion")))
    text = " ".join(hint.lower() for hint in hints if isinstance(hint, str))
    cloud = next((c for c, words in _CLOUDS.items() if re.search(rf"\b({words})", text)), None)
    if cloud is None:
        return None
    settings = dig(spec, "cloudProviderSpec") or spec
    names = (*(dig(settings, path) for path in _TYPES), machine_type)
    name = next((name for name in names if isinstance(name, str)), None)
    size = size_of_type(cloud, name) if name else None
    if size and (attached := next(filter(None, (dig(settings, n) for n in _ACCELERATORS)), None)):
        groups = attached if isinstance(attached, list) else [attached]
        size["gpus"] = sum(dig(group, "count", int) or 0 for group in groups)
        if not size["gpus"]:
            del size["gpus"]
    return size
