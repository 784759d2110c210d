"""The arithmetic of a rolling replacement."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

M = TypeVar("M")


@dataclass(frozen=True)
class Budget:
    surge: int
    unavailable: int

    @classmethod
    def of(cls, surge: int | str, unavailable: int | str, desired: int) -> Budget:
        extra = math.ceil(_amount(surge, desired))
        missing = math.floor(_amount(unavailable, desired))
        return cls(extra, missing if extra or missing else 1)


def _amount(value: int | str, total: int) -> float:
    text = str(value)
    return int(text[:-1]) * total / 100 if text.endswith("%") else int(text)


def to_create(current: int, old: int, desired: int, budget: Budget) -> int:
    """How many machines to add now. `old` counts every outdated machine that still exists."""
    return max(0, min(desired - current, desired + budget.surge - current - old))


def to_remove(
    current: Sequence[M], old: Sequence[M], desired: int, budget: Budget, ready: Callable[[M], bool]
) -> list[M]:
    """The machines that can go now, those that are not ready first."""
    current = sorted(current, key=ready, reverse=True)
    surplus, kept = current[desired:], current[:desired]
    spare = sum(map(ready, kept)) + len(old) - (desired - budget.unavailable)
    return [*surplus, *sorted(old, key=ready)[: max(0, spare)]]
