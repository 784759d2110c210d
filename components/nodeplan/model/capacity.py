"""Amounts of machines. Unknown is None, never zero."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from nodeplan.model.args import NodeSize
from nodeplan.model.values import Struct, astuple


class MachineType(Struct, frozen=True):
    """What a machine is billed as."""

    name: str
    region: str | None = None
    spot: bool = False


class Capacity(Struct, frozen=True):
    nodes: int | None
    vcpus: float | None
    memory_gib: float | None
    gpus: float | None = None
    monthly_cost: float | None = None
    """In the currency of the stack's price list."""

    @classmethod
    def of(cls, nodes: int | None, size: NodeSize | None) -> Capacity:
        """The capacity of so many machines of one size."""
        if nodes == 0:
            return NOTHING
        if nodes is None or size is None:
            return cls(nodes, None, None)
        amounts = size["vcpus"], size.get("memory_gib"), size.get("gpus")
        return cls(nodes, *(None if each is None else nodes * each for each in amounts))

    def less(self, other: Capacity) -> Capacity:
        """The difference in each measure, which may be negative."""
        return _combine(lambda pair: pair[0] - pair[1], (self, other))

    @classmethod
    def total(cls, parts: Iterable[Capacity]) -> Capacity:
        """Adds up the parts. A measure that one lacks is unknown for the whole."""
        return _combine(sum, (NOTHING, *parts))

    @classmethod
    def least(cls, *candidates: Capacity) -> Capacity:
        """The lowest of each measure."""
        return NOTHING if NOTHING in candidates else _combine(min, candidates)

    @classmethod
    def most(cls, *candidates: Capacity) -> Capacity:
        """The highest of each measure."""
        return _combine(max, candidates)


NOTHING = Capacity(0, 0, 0, 0)
UNKNOWN_CAPACITY = Capacity(None, None, None, None)


def _combine(combine: Callable[..., int], parts: Iterable[Capacity]) -> Capacity:
    columns = zip(*map(astuple, parts), strict=True)
    return Capacity(*(None if None in column else combine(column) for column in columns))
