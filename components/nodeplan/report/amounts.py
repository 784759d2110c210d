"""Capacities in words."""

from __future__ import annotations

from collections.abc import Callable

from nodeplan.declare.redaction import MASK
from nodeplan.model.capacity import Capacity
from nodeplan.model.plan import PoolPlan, Totals
from nodeplan.model.values import Struct


def spell_number(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:.2f}".rstrip("0").rstrip(".")


def spell_memory(gib: float | None) -> str:
    if not gib:
        return spell_number(gib)
    return f"{gib / 1024:.1f} TiB" if gib >= 1024 else f"{spell_number(round(gib, 1))} GiB"


class Measure(Struct, frozen=True):
    name: str
    amount: Callable[[Capacity], float | None]
    spell: Callable[[float | None], str] = spell_number

    def read(self, of: PoolPlan | Totals) -> list[float | None]:
        return [self.amount(moment) for moment in (of.before, of.lowest, of.after)]

    def is_hidden(self, *, count: bool, size: bool) -> bool:
        """Whether it would give away a pool's secret count, or its machines' secret size."""
        return count or (size and self is not NODES)

    def spell_course(self, of: PoolPlan | Totals, *, in_full: bool = False) -> str:
        """Spells before, lowest and after, or one figure if they are the same."""
        if isinstance(of, PoolPlan) and self.is_hidden(count=of.secret_count, size=of.secret_size):
            return MASK
        cells = [self.spell(amount) for amount in self.read(of)]
        return cells[0] if len(set(cells)) == 1 and not in_full else " -> ".join(cells)

    def measure_dip(self, of: PoolPlan | Totals) -> float:
        """Measures how far it falls below what there is now, as far as that is known."""
        before, lowest, _ = self.read(of)
        return 0 if before is None or lowest is None else max(before - lowest, 0)


NODES = Measure("nodes", lambda capacity: capacity.nodes)
VCPUS = Measure("vCPUs", lambda capacity: capacity.vcpus)
MEMORY = Measure("memory", lambda capacity: capacity.memory_gib, spell_memory)
GPUS = Measure("GPUs", lambda capacity: capacity.gpus)


def choose_measures(*holders: PoolPlan | Totals) -> list[Measure]:
    """Chooses what to show of them: GPUs only where some exist."""
    has_gpus = any(any(GPUS.read(holder)) for holder in holders)
    return [NODES, VCPUS, MEMORY, *([GPUS] if has_gpus else [])]
