"""Takes the pools that lose or replace machines step by step, as the plan numbers them."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.plan import PoolPlan
from nodeplan.runtime.member import Result

NOT_STARTED = warning("not-started", "A pool's turn has not come")


@dataclass(eq=False)
class _Turn:
    work: list[asyncio.Task[Result]] = field(default_factory=list)
    deletes: bool = False
    """Pulumi deletes when the program has ended, so nothing in this pass can follow it."""

    async def is_over(self, *, awaited: bool) -> bool:
        results = [await each for each in self.work]
        return awaited and not self.deletes and not any(each.put_off for each in results)


class Queue:
    """A step starts when the whole of the one before is ready, which `lowest` counts on."""

    def __init__(self, *, awaited: bool) -> None:
        self._awaited = awaited
        self._turns: list[_Turn] = []
        self._places: dict[Address, int] = {}

    def extend(self, pools: Iterable[PoolPlan], only: Collection[Address] | None) -> None:
        """Queues what a round starts behind all that the earlier rounds started."""
        steps: dict[int, list[Address]] = {}
        for pool in pools:
            address = Address.parse(pool.address)
            if pool.step and address not in self._places and (only is None or address in only):
                steps.setdefault(pool.step, []).append(address)
        for _, addresses in sorted(steps.items()):
            self._places |= dict.fromkeys(addresses, len(self._turns))
            self._turns.append(_Turn())

    def has(self, pool: Address) -> bool:
        return pool in self._places

    def add(self, pool: Address, work: asyncio.Task[Result]) -> None:
        if pool in self._places:
            self._turns[self._places[pool]].work.append(work)

    def ends_in_a_deletion(self, pool: Address) -> None:
        if pool in self._places:
            self._turns[self._places[pool]].deletes = True

    async def obstacle(self, pool: Address) -> Diagnostic | None:
        """Returns when it is the pool's turn, or with why that will not be in this pass."""
        for turn in self._turns[: self._places.get(pool, 0)]:
            if not await turn.is_over(awaited=self._awaited):
                state = "is not over" if self._awaited else "was not awaited"
                detail = f"Under nodeplan:maxPoolsAtOnce it follows a step that {state}."
                return NOT_STARTED(detail, "Apply again when that is done.", at=pool)
        return None
