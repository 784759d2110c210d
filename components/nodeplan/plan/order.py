"""The order in which pools lose or replace machines."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import takewhile

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.plan import PoolPlan
from nodeplan.model.values import replace
from nodeplan.model.words import format_list
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.selection import find_reachable

NO_FREE_STEP = error("no-free-step", "Pools that are still rolling leave no room for another")
GOES_TOO_SOON = error("goes-too-soon", "Deleting another resource would take a pool out of turn")

Clusters = Sequence[Sequence[PlannedPool]]
Graph = Mapping[Address, Set[Address]]


def order_pools(
    clusters: Clusters, waits_for: Graph, at_once: int | None
) -> list[list[PlannedPool]]:
    """The pools, each with its track and phase and, under a limit, its step."""
    every = [pool for pools in clusters for pool in pools]
    queue = [p for p in every if _starts(p) or (at_once and _is_busy(p) and not p.left_out)]
    position = number_clusters(every)
    # Pulumi deletes at the end of a run, so what is no longer declared comes last.
    queue.sort(key=lambda p: (not _is_busy(p), not p.rank, position[p.cluster], p.rank or ()))
    queued = {pool.address: pool for pool in queue}
    earlier = {
        address: set()
        if _is_reached(pool)
        else queued.keys() & find_reachable([address], waits_for)
        for address, pool in queued.items()
    }
    earlier = {address: others - {address} for address, others in earlier.items()}
    if at_once:
        places = _place_in_steps(queued, earlier, max(at_once - len(_list_unattended(every)), 1))
    else:
        places = dict(_place_in_chains(earlier))

    def placed(pool: PlannedPool) -> PlannedPool:
        if pool.address not in places:
            return pool
        track, phase = places[pool.address]
        plan = replace(pool.plan, step=phase) if at_once else pool.plan
        return replace(pool, plan=plan, track=track, phase=phase)

    return [[placed(pool) for pool in pools] for pools in clusters]


def number_clusters(pools: Iterable[PlannedPool]) -> dict[Address | None, int]:
    """Numbers the clusters by their first declared pool. The pools of no cluster count as one."""
    declared = sorted(pools, key=lambda pool: pool.rank[1] if pool.rank else math.inf)
    return {name: at for at, name in enumerate(dict.fromkeys(p.cluster for p in declared))}


def _starts(pool: PlannedPool) -> bool:
    """Whether the apply disrupts it. A rollout that begins later by itself gets no turn."""
    return pool.disrupts and not pool.outcome.deferred


def _is_reached(pool: PlannedPool) -> bool:
    """Whether an edit to its class starts it at once. A deletion comes last in a run even so."""
    is_deleted = pool.change is None or (pool.change.mode == "rotate" and not pool.plan.retiring)
    return bool(pool.reached_by) and _starts(pool) and not is_deleted


def _is_busy(pool: PlannedPool) -> bool:
    """Whether it occupies a step already: it is rolling, or has not come back from a rollout."""
    is_growing = pool.plan.autoscale and any(each.in_service for each in pool.machines)
    return _is_reached(pool) or pool.rolling or bool(pool.out_of_service and not is_growing)


def _list_unattended(pools: Iterable[PlannedPool]) -> list[str]:
    """The busy pools that nothing waits for, each of which takes a place in every step."""
    return [pool.plan.label for pool in pools if pool.left_out and _is_busy(pool)]


def check_crowding(pools: Sequence[PlannedPool], at_once: int | None) -> Iterator[Diagnostic]:
    """Refuses to start a pool while rolling ones that nothing waits for fill every step."""
    left, busy = _list_unattended(pools), [pool.plan.label for pool in pools if _is_busy(pool)]
    for pool in pools if at_once and len(busy) > at_once else ():
        if _is_reached(pool):
            yield NO_FREE_STEP(
                f"nodeplan:maxPoolsAtOnce is {at_once}, but the edit to {pool.reached_by[0]} "
                f"cannot wait for a turn, so these would roll together: {format_list(busy)}.",
                "Declare the edited class under a new name and point the pools at that, or raise "
                "the limit.",
                at=pool.address,
            )
    for pool in pools if at_once and len(left) >= at_once else ():
        if _starts(pool) and not _is_busy(pool):
            yield NO_FREE_STEP(
                f"nodeplan:maxPoolsAtOnce is {at_once}, and what is held or left out is still "
                f"rolling: {format_list(left)}.",
                "Let that rollout finish, or undo it. To go on beside it, raise the limit.",
                at=pool.address,
            )


def check_containers(pools: Sequence[PlannedPool]) -> Iterator[Diagnostic]:
    """Refuses to delete what holds a pool while that pool waits for an earlier deletion.

    Each step that deletes takes a run of the engine, and the first would delete the container.
    """
    ending = [p for p in pools if p.change is None and p.plan.step and not p.plan.outside]
    first = min((pool.plan.step or 0 for pool in ending), default=0)
    for pool in ending:
        if pool.goes_with and pool.plan.step != first:
            yield GOES_TOO_SOON(
                f"Under nodeplan:maxPoolsAtOnce it is deleted in step {pool.plan.step}, but Pulumi "
                f"would delete {pool.goes_with} with step {first}.",
                "Keep that resource for this apply, and remove it in the next.",
                at=pool.address,
            )


def is_followed(address: Address, pools: Sequence[PoolPlan], drafts: Sequence[DraftPlan]) -> bool:
    """Whether a pool that loses machines comes after this one, by its step or by a dependency."""
    step = next((pool.step for pool in pools if pool.address == str(address)), None)
    if step and any(pool.step and pool.step > step for pool in pools):
        return True
    waits_for = {name: each for draft in drafts for name, each in draft.waits_for.items()}
    starting = (pool.address for draft in drafts for pool in draft.pools if _starts(pool))
    return address in find_reachable(starting, waits_for)


def _place_in_steps(
    queued: Mapping[Address, PlannedPool], earlier: Graph, at_once: int
) -> dict[Address, tuple[int, int]]:
    places: dict[Address, tuple[int, int]] = {}
    waiting, step = list(earlier), 0
    while waiting:
        step += 1
        free = [queued[each] for each in waiting if earlier[each] <= places.keys()]
        free = free or [queued[waiting[0]]]
        places |= {pool.address: (0, step) for pool in _pick_for_step(free)[:at_once]}
        waiting = [address for address in waiting if address not in places]
    return places


def _pick_for_step(free: Sequence[PlannedPool]) -> list[PlannedPool]:
    """Those that may share a step: of one cluster only, and none beside another's busy pool."""
    busy = list(filter(_is_busy, free))
    begun = {pool.cluster for pool in busy or free[:1]}
    return [*busy, *takewhile(lambda pool: {pool.cluster} == begun, free[len(busy) :])]


def _place_in_chains(earlier: Graph) -> Iterator[tuple[Address, tuple[int, int]]]:
    """Gives each pool its track and phase.

    With no limit, a phase ends only where all that follows waits for all that went before.
    """
    links = {address: set(before) for address, before in earlier.items()}
    for address, before in earlier.items():
        for each in before:
            links[each].add(address)
    seen: set[Address] = set()
    for track, first in enumerate(earlier):
        if first in seen or not links[first]:
            continue
        chain = sorted(find_reachable([first], links), key=lambda address: len(earlier[address]))
        phase, done = 0, set[Address]()
        for index, address in enumerate(chain):
            phase += all(done <= earlier[later] for later in chain[index:])
            done.add(address)
            yield address, (track, phase)
        seen |= done


def count_most_at_once(clusters: Clusters) -> int:
    pools = [pool for pools in clusters for pool in pools if pool.disrupts]
    widest: Counter[int | None] = Counter()
    for (track, _), count in Counter((p.track, p.phase) for p in pools).items():
        widest[track] = max(widest[track], count)
    return widest.total()
