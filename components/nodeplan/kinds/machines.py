"""The facts that a kind gives about a pool: its machines, its count, and how it rolls.

What cannot be known is None, and is shown as unknown.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from nodeplan.model.args import Autoscale, NodeSize
from nodeplan.model.capacity import UNKNOWN_CAPACITY, Capacity, MachineType
from nodeplan.model.manifest import FieldPath, Key
from nodeplan.model.values import Struct, replace

if TYPE_CHECKING:
    from nodeplan.kinds.protocol import Unit


class MachineSpec(Struct, frozen=True, kw_only=True):
    """What one machine is, or would be if the pool made one now."""

    size: NodeSize | None = None
    type: MachineType | None = None
    """As a price list names it."""
    version: str | None = None
    """Of Kubernetes."""
    image: str | None = None
    drawn_from: Key | None = None
    """The class of servers that it runs on. A stack that holds both counts the server once."""


UNKNOWN_SPEC = MachineSpec()


class Machines(Struct, frozen=True, kw_only=True):
    """One machine of a live pool, or a group of like ones where the controller lists none."""

    spec: MachineSpec = UNKNOWN_SPEC
    """What it was made as, whatever the pool asks for by now."""
    count: int | None = 1
    name: str | None = None
    """None for a group."""
    group: str | None = None
    """What its controller made it under, such as a MachineSet."""
    in_service: bool | None = None
    """False while it starts, after it has failed, and while it is drained or deleted."""
    outdated: bool | None = None
    """Whether it differs from what the live pool would make now."""
    replacing: bool = False
    """Its controller is set on replacing it, with no further write. A stuck rollout counts."""
    drained: bool | None = None
    """Whether its pods are evicted before it goes."""
    created: datetime | None = None
    phase: str | None = None
    """The controller's own word for its state."""
    node: str | None = None
    server: str | None = None
    """The physical server that it runs on, as a class names it. Its size is that server's."""


class Scaling(Struct, frozen=True, kw_only=True):
    """Who sets a pool's count, and where."""

    field: tuple[Key, FieldPath] | None = None
    """The object and field that hold the count, if there is one."""
    range: Autoscale | None = None
    """An autoscaler's bounds. `max` is None where there is none."""
    external: bool = False
    """Something else sets the count, whether or not its `range` is known."""
    mirrored: bool = False
    """The field only reports the count, so writing it changes nothing."""
    if_dropped: Callable[[int], int] | None = None
    """From the count that it had, the one that it gets when another tool takes the field off."""
    pinned: Callable[[int], Unit] | None = None
    """The unit at a count and out of its autoscaler's hands, if that takes more than `field`."""

    @property
    def is_automatic(self) -> bool:
        return self.external or self.range is not None


class Pace(Struct, frozen=True):
    """How many machines a rollout may add above the count, and take out of service below it."""

    surge: int
    unavailable: int


class Rollout(Struct, frozen=True, kw_only=True):
    """What an in-place change does to the machines that a pool has."""

    impact: Literal["roll", "new-only", "recreate"] = "roll"
    """`recreate` stops all at once, which needs consent."""
    spared: Collection[str] = ()
    """The `name` or `group` of the machines that fit the declaration already, and so stay."""
    verb: str = "rolls"
    headline: str = ""
    """In place of the one that is made from the verb, the count and the pace."""
    lowest_nodes: int | None = None
    """The fewest machines in service, where that does not follow from the pool's `pace`."""
    nodes_replaced: int | None = None
    """How many are replaced, where that is not all that are outdated."""
    updated_in_place: int = 0
    """How many of the outdated ones are not made again, and so keep their size."""
    one_for_one: bool = True
    """False where the controller chooses the replacements, so that their capacity is unknown."""
    starts: datetime | None = None
    """A time after `scope.now` at which the controller begins by itself, outside any apply."""
    awaited: bool = True
    """False if the pool is ready before its rollout is over. `Unfinished` then says when."""
    most_percent_out: float | None = None
    """The share that is out of service at once, for a pool whose count is unknown."""
    needs_consent: bool = False
    """Nothing limits it, so it needs consent however few machines there are."""


def count_machines(machines: Iterable[Machines]) -> int | None:
    counts = [each.count for each in machines]
    return None if None in counts else sum(filter(None, counts))


def pick_serving(machines: Iterable[Machines]) -> list[Machines]:
    """Picks the machines that are not known to be out of service."""
    return [each for each in machines if each.in_service is not False]


def sum_capacity(machines: Iterable[Machines]) -> Capacity:
    return Capacity.total(Capacity.of(each.count, each.spec.size) for each in machines)


def take_first(machines: Iterable[Machines], count: int) -> list[Machines]:
    """So many of the machines, in their order. A group of unknown size supplies all the rest."""
    taken = []
    for each in machines:
        if count <= 0:
            break
        share = count if each.count is None else min(each.count, count)
        taken.append(each if share == each.count else replace(each, count=share))
        count -= share
    return taken


def sum_smallest(machines: Sequence[Machines], count: int | None) -> Capacity:
    """The least of each measure that so many of the machines can have between them."""
    if count is None:
        return UNKNOWN_CAPACITY

    def find_least(measure: str) -> Any:
        def rank(each: Machines) -> Any:
            # One of unknown size comes first, and so makes the result unknown.
            known = getattr(Capacity.of(1, each.spec.size), measure)
            return -1 if known is None else known

        return getattr(sum_capacity(take_first(sorted(machines, key=rank), count)), measure)

    return Capacity(*map(find_least, ("nodes", "vcpus", "memory_gib", "gpus")))


def drop_surge(machines: Sequence[Machines], wanted: int | None) -> Sequence[Machines]:
    """A pool's machines less a rollout's spare ones, which go by themselves."""
    if not wanted or count_machines(machines) is None or not is_rolling(machines):
        return machines
    ranked = sorted(machines, key=lambda each: (each.in_service is False, not each.replacing))
    return take_first(ranked, wanted)


def is_rolling(machines: Iterable[Machines]) -> bool:
    return any(each.replacing and each.count != 0 for each in machines)


def describe_availability(machines: Sequence[Machines], wanted: int, noun: str) -> str:
    """How far a pool's machines are from `wanted` current ones in service, for whoever waits."""
    total = count_machines(machines)
    if total is None:
        return f"its {noun}s cannot be counted"
    available = count_machines(pick_serving(machines))
    if left := count_machines(each for each in machines if each.outdated and each.replacing):
        every = max(wanted, left)
        new = count_machines(each for each in pick_serving(machines) if not each.outdated)
        return f"{min(every - left, new or 0)} of {every} replaced, {available} available"
    spare = f", {total - wanted} still to remove" if total > wanted else ""
    return f"{available} of {wanted} {noun}s available{spare}"
