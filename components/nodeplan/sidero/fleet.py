"""A cluster's Servers, indexed so that one test costs one look-up however many there are."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

from nodeplan.kinds.machines import Machines, MachineSpec
from nodeplan.model.args import NodeSize
from nodeplan.model.capacity import Capacity, MachineType
from nodeplan.model.manifest import Manifest, Steps, assoc, compact, peek
from nodeplan.model.objects import Objects
from nodeplan.sidero.dialects import ARGES, SERVER, SIDERO, Dialect, as_compute

T = TypeVar("T")
Mask = int
"""A set of servers: bit i stands for the i-th in order of name."""

HARDWARE = ("spec", "hardware")
_BITS = bytes.maketrans(b"01", b"\0\1")
_GIB = re.compile(r"([0-9]{1,12}) GB")


def fleet_of(objects: Objects, dialect: Dialect) -> Fleet | None:
    """An index of the Servers; None if they were not read. Call it through `Objects.derive`."""
    group = ARGES if dialect == "first" else SIDERO
    servers = sorted(objects.of(group, SERVER), key=lambda server: server.key.name)
    if not servers and (group, SERVER) not in objects.listed:
        return None
    bodies = [_converted(server) if dialect == "current" else server.body for server in servers]
    return Fleet([server.key.name for server in servers], bodies, dialect)


def _converted(server: Manifest) -> Any:
    if server.version == "v1alpha2":
        return server.body
    cpu, system = server.get("spec.cpu", dict), server.get("spec.system", dict)
    hardware = compact({"system": system, "compute": None if cpu is None else as_compute(cpu)})
    return assoc(server.body, HARDWARE, hardware or None)


def _size(threads: int, gib: int) -> NodeSize | None:
    if not threads:
        return None
    return NodeSize(vcpus=threads, memory_gib=gib) if gib else NodeSize(vcpus=threads)


class Fleet:
    def __init__(self, names: Sequence[str], bodies: list[Any], dialect: Dialect) -> None:
        self.names = names
        self.dialect = dialect
        self.everyone: Mask = (1 << len(names)) - 1
        self._columns: dict[Steps, list[Any]] = {(): bodies}
        self._indexes: dict[Steps, dict[Any, Mask]] = {}

    def column(self, steps: Steps) -> list[Any]:
        """Each server's value of a field, or None."""
        if steps not in self._columns:
            parents, step = self.column(steps[:-1]), steps[-1]
            if isinstance(step, int):
                found = [p[step] if type(p) is list and step < len(p) else None for p in parents]
            else:
                found = [p.get(step) if type(p) is dict else None for p in parents]
            self._columns[steps] = found
        return self._columns[steps]

    def equal(self, steps: Steps, value: Any) -> Mask:
        """The servers with this scalar in a field; None finds those without the field."""
        if steps not in self._indexes:
            index = self._indexes[steps] = defaultdict(int)
            for position, found in enumerate(self.column(steps)):
                index[... if isinstance(found, dict | list) else found] |= 1 << position
        return 0 if isinstance(value, dict | list) else self._indexes[steps].get(value, 0)

    def having(self, steps: Steps) -> Mask:
        return self.everyone & ~self.equal(steps, None)

    def named(self, names: Iterable[Any]) -> Mask:
        return sum(self.equal(("metadata", "name"), name) for name in set(map(str, names)))

    @property
    def in_use(self) -> Mask:
        return self.equal(("status", "inUse"), True)

    @property
    def allocatable(self) -> Mask:
        """Free and wiped. The first dialect does not wipe servers."""
        free = self.everyone & ~self.in_use
        return free if self.dialect == "first" else free & self.equal(("status", "isClean"), True)

    def select(self, mask: Mask, values: Iterable[T]) -> Iterable[T]:
        """Of one value for each server, those of the servers in the mask."""
        return compress(values, f"{mask:b}"[::-1].encode().translate(_BITS))

    def names_in(self, mask: Mask) -> tuple[str, ...]:
        return tuple(self.select(mask, self.names))

    def machines(self, mask: Mask) -> dict[str, Capacity]:
        return dict(self.select(mask, self._machines))

    def capacity(self, mask: Mask) -> Capacity:
        """A measure that one server lacks is unknown for all."""
        threads, memory = (list(self.select(mask, measure)) for measure in self._measures)
        return Capacity(
            mask.bit_count(),
            sum(threads) if all(threads) else None,
            sum(memory) if all(memory) else None,
            None if mask else 0,
        )

    @cached_property
    def _measures(self) -> tuple[list[int], list[int]]:
        """Threads and GiB of memory; 0 where the server's record does not say."""
        threads = self.column((*HARDWARE, "compute", "totalThreadCount"))
        sizes = (_GIB.fullmatch(str(s)) for s in self.column((*HARDWARE, "memory", "totalSize")))
        return (
            [count if type(count) is int else 0 for count in threads],
            [int(size[1]) if size else 0 for size in sizes],
        )

    @cached_property
    def _machines(self) -> list[tuple[str, Capacity]]:
        rows = zip(self.names, *self._measures, strict=True)
        return [(name, Capacity(1, threads or None, gib or None)) for name, threads, gib in rows]

    @cached_property
    def servers(self) -> list[Machines]:
        free, clean = set(self.names_in(~self.in_use & self.everyone)), self.allocatable
        phases = dict.fromkeys(free, "not wiped") | dict.fromkeys(self.names_in(clean), "free")
        products = self.column((*HARDWARE, "system", "productName"))
        return [
            Machines(
                name=name,
                spec=MachineSpec(
                    size=_size(threads, gib), type=MachineType(product) if product else None
                ),
                phase=phases.get(name, "in use"),
            )
            for name, product, threads, gib in zip(
                self.names, products, *self._measures, strict=True
            )
        ]

    @cached_property
    def owned(self) -> dict[str, list[str]]:
        """By class, the Servers that it owns, as it did in Sidero's first releases."""
        found = defaultdict(list)
        owners = self.column(("metadata", "ownerReferences"))
        for name, references in zip(self.names, owners, strict=True):
            for reference in references or ():
                if peek(reference, "kind") == "ServerClass":
                    found[peek(reference, "name")].append(name)
        return dict(found)
