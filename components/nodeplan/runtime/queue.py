"""Takes the pools that lose or replace machines in turn, each after a check of what came before."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable, Iterator

from nodeplan.kinds.pools import machine_count
from nodeplan.kinds.protocol import Unit
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import Struct, field
from nodeplan.plan.order import cluster_positions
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

    def ends_in_a_deletion(self, pool: Address) -> None:
        if pool in self._places:
            self._turns[self._places[pool]].deletes = True

    async def obstacle(self, job: Job, *, deletes: bool = False) -> Diagnostic | None:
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
        earlier = [] if place is None else list(self._earlier(job, place))
        if place is not None:
            # The first step of a later pass follows the last of the pass before.
            soaks = place > 0 or job.inputs.settings.options.pod_counts is not None
            turn = self._turns[place]
            turn.check = turn.check or asyncio.ensure_future(
                self._health.confirm(job, earlier, soaks=soaks)
            )
            await turn.check
        if successor := _successor(job, deletes=deletes):
            await self._health.confirm(job, [*earlier, successor], soaks=True)
        return None

    def _earlier(self, job: Job, place: int) -> Iterator[Job]:
        """The pools of earlier steps, and the unchanged ones of this or an earlier cluster.

        Those may be what an earlier pass has done, or an apply that was stopped.
        """
        pools = {pool.address: pool for draft in job.review.drafts for pool in draft.pools}
        position = cluster_positions(pools.values())
        reached = position[pools[job.pool].cluster]
        for cluster_plan in job.review.cluster_plans:
            for write_set in (
                write_set
                for write_set in cluster_plan.draft.write_sets
                if write_set.unit and not write_set.retires
            ):
                each = Job(job.review, cluster_plan, write_set)
                if each.pool not in pools or each.pool in self._left:
                    continue
                if each.pool in self._places:
                    is_earlier = self._places[each.pool] < place
                else:
                    is_earlier = (
                        not write_set.sends and position[pools[each.pool].cluster] <= reached
                    )
                if is_earlier:
                    yield each


def _successor(job: Job, *, deletes: bool) -> Job | None:
    """That of the pool which takes over, if this job takes a rotated pool's machines away."""
    write_set, live = job.write_set, job.inputs.live
    taking = job.draft.successor(write_set.base)
    if not (taking and taking.unit and (deletes or (write_set.retires and write_set.unit))):
        return None
    old = Unit(taking.unit.kind, tuple(filter(None, map(live.get, write_set.keys))))
    has_machines = old.kind.holds_machines and old.objects and machine_count(old, live) != 0
    return Job(job.review, job.cluster_plan, taking) if has_machines else None
