"""Amounts of resources as the scheduler counts them: CPU in thousandths, the rest in units."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from nodeplan.kinds.deployments.quantities import parse_quantity
from nodeplan.model.args import NodeSize
from nodeplan.model.words import format_count

CPU, MEMORY, PODS, STORAGE = "cpu", "memory", "pods", "ephemeral-storage"
GPUS = ("nvidia.com/gpu", "amd.com/gpu")
Amounts = dict[str, int]


@lru_cache(maxsize=4096)
def _convert(resource: str, quantity: object) -> int:
    if (value := parse_quantity(quantity)) is None:
        raise ValueError(f"{quantity!r} is not a quantity of {resource}")
    return math.ceil(value * 1000 if resource == CPU else value)


def read_amounts(quantities: Mapping[str, Any] | None) -> Amounts:
    return {name: _convert(name, quantity) for name, quantity in (quantities or {}).items()}


def convert_size(size: NodeSize | None) -> Amounts:
    """Gives what a machine has. A GPU counts under each vendor's name."""
    scales = {"vcpus": {CPU: 1000}, "memory_gib": {MEMORY: 1 << 30}, "gpus": dict.fromkeys(GPUS, 1)}
    given: Mapping[str, object] = size or {}
    return {
        name: int(value * scale)
        for field, names in scales.items()
        if isinstance(value := given.get(field), int | float)
        for name, scale in names.items()
    }


def _read_asked(container: Mapping[str, Any]) -> Amounts:
    # In a pod the API server has copied each lone limit to the requests, but not in a template.
    resources = container.get("resources") or {}
    return read_amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _add(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: first.get(name, 0) + value for name, value in second.items()}


def is_sidecar(init_container: Mapping[str, Any]) -> bool:
    return init_container.get("restartPolicy") == "Always"


def sum_requests(spec: Mapping[str, Any]) -> Amounts:
    """Sums what a pod takes of its node: the most that runs at one time, and a pod slot."""
    running: Amounts = {}
    stages = []
    for container in spec.get("initContainers") or ():
        stages.append(_add(running, _read_asked(container)))
        if is_sidecar(container):
            running = stages[-1]
    for container in spec.get("containers") or ():
        running = _add(running, _read_asked(container))
    for stage in stages:
        running = running | {name: max(n, running.get(name, 0)) for name, n in stage.items()}
    if whole := spec.get("resources"):
        running = running | read_amounts(whole.get("requests"))
    if overhead := spec.get("overhead"):
        running = _add(running, read_amounts(overhead))
    return {name: value for name, value in running.items() if value} | {PODS: 1}


def spell_amount(resource: str, value: int) -> str:
    if resource == CPU:
        return f"{value / 1000:g} CPU"
    if resource == PODS:
        return format_count(value, "pod slot")
    if resource in (MEMORY, STORAGE) or resource.startswith("hugepages-"):
        unit, size = ("Gi", 1 << 30) if value >= 1 << 30 else ("Mi", 1 << 20)
        return f"{round(value / size, 2):g}{unit} of {resource}"
    return f"{value} {resource}"
