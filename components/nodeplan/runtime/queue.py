"""Takes the pools that lose or replace machines in turn, each after a check of what came before."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable, Iterator

from nodeplan.kinds.pools import count_held
from nodeplan.kinds.protocol import Unit
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import Struct, field
from nodeplan.plan.order import number_clusters
from nodeplan.runtime.health import Health
from nodeplan.runtime.jobs import Job
from nodeplan.runtime.tracking import Result

NOT_STARTED = warning("not-started", "A pool's turn has not come")


class _Turn(Struct, eq=False):
    work: list[asyncio.Task[Result]] = field(default_factory=list)
    deletes: bool = False
    """Pulumi deletes when the program has ended, so nothing in this pass can follow it."""
    check: asyncio.Task[None] | None = None
    """Of what came before, which its pools share."""

    async def is_over(self, *, awaited: bool) -> bool:
        results = [await each for each in self.work]
        return awaited and not self.deletes and not any(each.put_off for each in results)


class Queue:
    """Starts each step when the whole of the one before is ready, which `lowest` counts on."""

    def __init__(self, health: Health, left: Collection[Address], *, awaited: bool) -> None:
        self._health, self._left, self._awaited = health, left, awaited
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

    def note_deletion(self, pool: Address) -> None:
        if pool in self._places:
            self._turns[self._places[pool]].deletes = True

    async def wait_for_turn(self, job: Job, *, deletes: bool = False) -> Diagnostic | None:
        """Returns when it is the job's turn, or with why that will not be in this pass.

        Raises if what came before does not become healthy.
        """
        place = self._places.get(job.pool)
        for turn in self._turns[: place or 0]:
            if not await turn.is_over(awaited=self._awaited):
                state = "is not over" if self._awaited else "was not awaited"
                detail = f"Under nodeplan:maxPoolsAtOnce it follows a step that {state}."
                return NOT_STARTED(detail, "Apply again when that is done.", at=job.pool)
        if not self._awaited or job.pool in self._left:
            return None
        earlier: list[Job] = []
        if place is not None:
            earlier += self._list_earlier(job, place)
            # The first step of a later pass follows the last of the pass before.
            soaks = place > 0 or job.inputs.settings.options.pod_counts is not None
            turn = self._turns[place]
            turn.check = turn.check or asyncio.ensure_future(
                self._health.confirm(job, earlier, soaks=soaks)
            )
            await turn.check
        if successor := _find_successor(job, deletes=deletes):
            await self._health.confirm(job, [*earlier, successor], soaks=True)
        return None

    def _list_earlier(self, job: Job, place: int) -> Iterator[Job]:
        """Lists the pools of earlier steps, and the unchanged ones of this or an earlier cluster.

        Those may be what an earlier pass has done, or an apply that was stopped.
        """
        pools = {pool.address: pool for draft in job.stack_plan.drafts for pool in draft.pools}
        position = number_clusters(pools.values())
        reached = position[pools[job.pool].cluster]
        for plan in job.stack_plan.cluster_plans:
            for write_set in (it for it in plan.draft.write_sets if it.unit and not it.retires):
                each = Job(job.stack_plan, plan, write_set)
                if each.pool not in pools or each.pool in self._left:
                    continue
                if each.pool in self._places:
                    if self._places[each.pool] < place:
                        yield each
                elif not write_set.sends and position[pools[each.pool].cluster] <= reached:
                    yield each


def _find_successor(job: Job, *, deletes: bool) -> Job | None:
    """Finds the job of the pool that takes over, if this one empties a rotated pool."""
    write_set, live = job.write_set, job.inputs.live
    taking = job.draft.successor(write_set.base)
    if not (taking and taking.unit and (deletes or (write_set.retires and write_set.unit))):
        return None
    old = Unit(taking.unit.kind, tuple(filter(None, map(live.get, write_set.keys))))
    has_machines = old.kind.holds_machines and old.objects and count_held(old, live) != 0
    return Job(job.stack_plan, job.cluster_plan, taking) if has_machines else None
