"""The size of an Azure VM, from its name."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nodeplan.model.args import NodeSize

_NAME = re.compile(r"standard_([a-z]+)(\d{1,4})(?:-(\d{1,4}))?([a-z]*)(?:_(.+))?", re.ASCII)

# In these old series the number is a rank: rank -> (vCPUs, GiB).
_OLD_D = {1: (1, 3.5), 2: (2, 7), 3: (4, 14), 4: (8, 28), 5: (16, 56)}
_OLD_D |= {11: (2, 14), 12: (4, 28), 13: (8, 56), 14: (16, 112), 15: (20, 140)}
_OLD_G = {1: (2, 28), 2: (4, 56), 3: (8, 112), 4: (16, 224), 5: (32, 448)}


@dataclass(frozen=True)
class _Name:
    family: str
    number: int
    usable: int | None
    """For a constrained size, the vCPUs that are left on."""
    features: str
    series: str


def node_size(vm_size: str) -> NodeSize | None:
    """vCPUs for nearly every size; memory and GPUs only where the series follows a rule."""
    found = _NAME.fullmatch(vm_size.lower())
    if found is None:
        return None
    usable = int(found[3]) if found[3] else None
    series = (found[5] or "").removesuffix("promo").rstrip("_")
    name = _Name(found[1], int(found[2]), usable, found[4], series)
    if (base := _vcpus_and_memory(name)) is None:
        return None
    size = NodeSize(vcpus=usable or base[0])
    if base[1] is not None:
        size["memory_gib"] = base[1]
    if not name.family.startswith("n"):
        size["gpus"] = 0
    return size


def _vcpus_and_memory(name: _Name) -> tuple[int, float | None] | None:
    if name.family in ("d", "ds") and name.series in ("", "v2"):
        return None if name.features else _OLD_D.get(name.number)
    if name.family in ("g", "gs"):
        return _OLD_G.get(name.number)
    if name.family == "a" and not name.series:
        return None
    each = _gib_per_vcpu(name)
    return name.number, each and each * name.number


def _gib_per_vcpu(name: _Name) -> int | None:
    low_memory = "l" in name.features
    if "p" in name.features and name.number > 48:
        return None
    if name.family == "d" and name.series in ("v3", "v4", "v5", "v6") and name.number <= 64:
        return 2 if low_memory else 4
    if name.family == "e" and name.series in ("v3", "v4", "v5", "v6") and name.number <= 20:
        return 8
    if name.family == "f" and name.series == "v2":
        return 2
    return None
