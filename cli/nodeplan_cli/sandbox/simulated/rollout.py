"""The arithmetic of a rolling replacement."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

M = TypeVar("M")


class Budget(NamedTuple):
    surge: int
    unavailable: int

    @classmethod
    def of(cls, surge: int | str, unavailable: int | str, desired: int) -> Budget:
        extra = math.ceil(resolve_amount(surge, desired))
        missing = math.floor(resolve_amount(unavailable, desired))
        return cls(extra, missing if extra or missing else 1)


def resolve_amount(value: int | str, total: int) -> float:
    """Turns a count, or a percentage of `total`, into a number."""
    text = str(value)
    return int(text[:-1]) * total / 100 if text.endswith("%") else int(text)


def count_to_create(current: int, old: int, desired: int, budget: Budget) -> int:
    """Counts the machines to add now. `old` is every outdated machine that still exists."""
    return max(0, min(desired - current, desired + budget.surge - current - old))


def choose_to_remove(
    current: Sequence[M], old: Sequence[M], desired: int, budget: Budget, ready: Callable[[M], bool]
) -> list[M]:
    """Chooses the machines that can go now, those that are not ready first."""
    current = sorted(current, key=ready, reverse=True)
    surplus, kept = current[desired:], current[:desired]
    spare = sum(map(ready, kept)) + len(old) - (desired - budget.unavailable)
    return [*surplus, *sorted(old, key=ready)[: max(0, spare)]]
