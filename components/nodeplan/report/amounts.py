"""Counts and capacities in words."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nodeplan.model.capacity import Capacity
from nodeplan.model.plan import PoolPlan, Totals

MOMENTS = ("before", "lowest", "after")


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count} {noun}{ending}"


def number(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:.2f}".rstrip("0").rstrip(".")


def memory(gib: float | None) -> str:
    if not gib:
        return number(gib)
    return f"{gib / 1024:.1f} TiB" if gib >= 1024 else f"{number(round(gib, 1))} GiB"


@dataclass(frozen=True)
class Measure:
    name: str
    amount: Callable[[Capacity], float | None]
    spell: Callable[[float | None], str] = number

    def amounts(self, of: PoolPlan | Totals) -> list[float | None]:
        return [self.amount(moment) for moment in (of.before, of.lowest, of.after)]

    def cells(self, of: PoolPlan | Totals) -> list[str]:
        return [self.spell(amount) for amount in self.amounts(of)]


NODES = Measure("nodes", lambda capacity: capacity.nodes)
VCPUS = Measure("vCPUs", lambda capacity: capacity.vcpus)
MEMORY = Measure("memory", lambda capacity: capacity.memory_gib, memory)
GPUS = Measure("GPUs", lambda capacity: capacity.gpus)


def measures(*holders: PoolPlan | Totals) -> list[Measure]:
    """GPUs are shown only where some exist."""
    has_gpus = any(any(GPUS.amounts(holder)) for holder in holders)
    return [NODES, VCPUS, MEMORY, *([GPUS] if has_gpus else [])]


def remarks(totals: Totals) -> Iterator[str]:
    """What the stack's table does not say by itself."""
    measure = NODES if totals.unknown_pools else VCPUS
    before, lowest, _ = measure.amounts(totals)
    if before and lowest is not None and lowest < before:
        known = "known " if totals.unknown_pools else ""
        share = int(100 * lowest // before)
        yield f"At its lowest, the stack has {share}% of its {known}{measure.name}."
    for pools, what in (
        (totals.unknown_pools, "nodes or vCPUs"),
        (totals.unknown_memory_pools, "memory"),
    ):
        if pools:
            yield f"The totals leave out the unknown {what} of {counted(pools, 'pool')}."
