"""The order in which pools lose or replace machines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from nodeplan.model.address import Address
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.selection import reachable

Clusters = Sequence[Sequence[PlannedPool]]
Graph = Mapping[Address, Set[Address]]


def ordered(clusters: Clusters, waits_for: Graph, at_once: int | None) -> list[list[PlannedPool]]:
    """The pools, each with its track and phase and, under a limit, its step."""
    queue = sorted((p for pools in clusters for p in pools if p.disrupts), key=lambda p: p.rank)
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
