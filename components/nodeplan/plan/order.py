"""The order in which pools lose or replace machines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.words import listed
from nodeplan.plan.draft import Draft, PlannedPool
from nodeplan.plan.selection import reachable

NO_FREE_STEP = error("no-free-step", "Pools that are still rolling leave no room for another")

Clusters = Sequence[Sequence[PlannedPool]]
Graph = Mapping[Address, Set[Address]]


def ordered(clusters: Clusters, waits_for: Graph, at_once: int | None) -> list[list[PlannedPool]]:
    """The pools, each with its track and phase and, under a limit, its step."""
    queue = [p for pools in clusters for p in pools if _starts(p) or (at_once and _is_busy(p))]
    queue.sort(key=lambda pool: (not _is_busy(pool), pool.rank))
    queued = dict.fromkeys(pool.address for pool in queue)
    earlier = {
        address: {each for each in reachable([address], waits_for) if each in queued} - {address}
        for address in queued
    }
    places = _in_steps(earlier, at_once) if at_once else dict(_in_chains(earlier))

    def placed(pool: PlannedPool) -> PlannedPool:
        if pool.address not in places:
            return pool
        track, phase = places[pool.address]
        plan = replace(pool.plan, step=phase) if at_once else pool.plan
        return replace(pool, plan=plan, track=track, phase=phase)

    return [[placed(pool) for pool in pools] for pools in clusters]


def _starts(pool: PlannedPool) -> bool:
    """A rollout that its controller begins later, by itself, can be given no turn."""
    return pool.disrupts and not pool.outcome.deferred


def _is_busy(pool: PlannedPool) -> bool:
    """Whether it occupies a step already: it is rolling, or has not come back from a rollout."""
    is_growing = pool.plan.autoscale and any(each.in_service for each in pool.machines)
    return pool.rolling or bool(pool.out_of_service and not is_growing)


def crowding(drafts: Sequence[Draft], at_once: int | None) -> Iterator[Diagnostic]:
    """Refuses to start a pool while rolling ones that nothing waits for fill every step."""
    pools = [(pool, draft) for draft in drafts for pool in draft.pools]
    left = [
        pool.plan.label
        for pool, draft in pools
        if _is_busy(pool) and not pool.disrupts and not draft.successor(pool.address.key)
    ]
    for pool, _ in pools if at_once and len(left) >= at_once else ():
        if _starts(pool) and not _is_busy(pool):
            yield NO_FREE_STEP(
                f"nodeplan:maxPoolsAtOnce is {at_once}, and what is held or left out is still "
                f"rolling: {listed(left)}.",
                "Let that rollout finish, or undo it. To go on beside it, raise the limit.",
                at=pool.address,
            )


def _in_steps(earlier: Graph, at_once: int) -> dict[Address, tuple[int, int]]:
    places: dict[Address, tuple[int, int]] = {}
    waiting, step = list(earlier), 0
    while waiting:
        step += 1
        free = [address for address in waiting if earlier[address] <= places.keys()]
        places |= dict.fromkeys((free or waiting)[:at_once], (0, step))
        waiting = [address for address in waiting if address not in places]
    return places


def _in_chains(earlier: Graph) -> Iterator[tuple[Address, tuple[int, int]]]:
    """With no limit, a phase ends only where all that follows waits for all that went before."""
    links = {address: set(before) for address, before in earlier.items()}
    for address, before in earlier.items():
        for each in before:
            links[each].add(address)
    seen: set[Address] = set()
    for track, first in enumerate(earlier):
        if first in seen or not links[first]:
            continue
        chain = sorted(reachable([first], links), key=lambda address: len(earlier[address]))
        phase, done = 0, set[Address]()
        for index, address in enumerate(chain):
            phase += all(done <= earlier[later] for later in chain[index:])
            done.add(address)
            yield address, (track, phase)
        seen |= done


def most_at_once(clusters: Clusters) -> int:
    pools = [pool for pools in clusters for pool in pools if pool.disrupts]
    widest: Counter[int | None] = Counter()
    for (track, _), count in Counter((p.track, p.phase) for p in pools).items():
        widest[track] = max(widest[track], count)
    return widest.total()
