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
from nodeplan.sidero.dialects import ARGES, CLASS, SERVER, SIDERO, Dialect, convert_cpu

T = TypeVar("T")
Mask = int
"""A set of servers: bit i stands for the i-th in order of name."""

HARDWARE = ("spec", "hardware")
_BITS = bytes.maketrans(b"01", b"\0\1")
_GIB = re.compile(r"([0-9]{1,12}) GB")


def index_servers(objects: Objects, dialect: Dialect) -> Fleet | None:
    """An index of the Servers; None if they were not read. Call it through `Objects.derive`."""
    group = ARGES if dialect == "first" else SIDERO
    servers = sorted(objects.of(group, SERVER), key=lambda server: server.key.name)
    if not servers and (group, SERVER) not in objects.listed:
        return None
    bodies = [_convert_server(each) if dialect == "current" else each.body for each in servers]
    return Fleet([server.key.name for server in servers], bodies, dialect)


def _convert_server(server: Manifest) -> Any:
    if server.version == "v1alpha2":
        return server.body
    cpu, system = server.get("spec.cpu", dict), server.get("spec.system", dict)
    hardware = compact({"system": system, "compute": None if cpu is None else convert_cpu(cpu)})
    return assoc(server.body, HARDWARE, hardware or None)


def _describe_server(product: str | None, threads: int, gib: int) -> MachineSpec:
    size = NodeSize(vcpus=threads, memory_gib=gib) if gib else NodeSize(vcpus=threads)
    model = MachineType(product) if product else None
    return MachineSpec(size=size if threads else None, type=model)


class Fleet:
    """The Servers in order of name, with an index of each field that has been asked for."""

    def __init__(self, names: Sequence[str], bodies: list[Any], dialect: Dialect) -> None:
        self.names = names
        self.dialect = dialect
        self.everyone: Mask = (1 << len(names)) - 1
        self._columns: dict[Steps, list[Any]] = {(): bodies}
        self._indexes: dict[Steps, dict[Any, Mask]] = {}

    def read_column(self, steps: Steps) -> list[Any]:
        """Each server's value of a field, or None."""
        if steps not in self._columns:
            parents, step = self.read_column(steps[:-1]), steps[-1]
            if isinstance(step, int):
                found = [p[step] if type(p) is list and step < len(p) else None for p in parents]
            else:
                found = [p.get(step) if type(p) is dict else None for p in parents]
            self._columns[steps] = found
        return self._columns[steps]

    def find_equal(self, steps: Steps, value: Any) -> Mask:
        """The servers with this scalar in a field; None finds those without the field."""
        if steps not in self._indexes:
            index = self._indexes[steps] = defaultdict(int)
            for position, found in enumerate(self.read_column(steps)):
                index[... if isinstance(found, dict | list) else found] |= 1 << position
        return 0 if isinstance(value, dict | list) else self._indexes[steps].get(value, 0)

    def find_having(self, steps: Steps) -> Mask:
        return self.everyone & ~self.find_equal(steps, None)

    def find_named(self, names: Iterable[Any]) -> Mask:
        return sum(self.find_equal(("metadata", "name"), name) for name in set(map(str, names)))

    @property
    def in_use(self) -> Mask:
        return self.find_equal(("status", "inUse"), True)

    @property
    def allocatable(self) -> Mask:
        """The servers that are free and wiped. The first dialect wipes none."""
        is_first = self.dialect == "first"
        clean = self.everyone if is_first else self.find_equal(("status", "isClean"), True)
        return clean & ~self.in_use

    def select(self, mask: Mask, values: Iterable[T]) -> Iterable[T]:
        """Of one value for each server, those of the servers in the mask."""
        return compress(values, f"{mask:b}"[::-1].encode().translate(_BITS))

    def list_names(self, mask: Mask) -> tuple[str, ...]:
        return tuple(self.select(mask, self.names))

    def measure_each(self, mask: Mask) -> dict[str, Capacity]:
        return dict(self.select(mask, self._machines))

    def measure(self, mask: Mask) -> Capacity:
        """Adds up some servers. A measure that one lacks is unknown for all."""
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
        threads = self.read_column((*HARDWARE, "compute", "totalThreadCount"))
        memory = self.read_column((*HARDWARE, "memory", "totalSize"))
        sizes = (_GIB.fullmatch(str(text)) for text in memory)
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
        phases = dict.fromkeys(self.list_names(self.in_use), "in use")
        phases |= dict.fromkeys(self.list_names(self.allocatable), "free")
        products = self.read_column((*HARDWARE, "system", "productName"))
        specs = map(_describe_server, products, *self._measures)
        return [
            Machines(name=name, spec=spec, phase=phases.get(name, "not wiped"))
            for name, spec in zip(self.names, specs, strict=True)
        ]

    @cached_property
    def owned(self) -> dict[str, list[str]]:
        """By class, the Servers that it owns, as it did in Sidero's first releases."""
        found = defaultdict(list)
        owners = self.read_column(("metadata", "ownerReferences"))
        for name, references in zip(self.names, owners, strict=True):
            for reference in references or ():
                if peek(reference, "kind") == CLASS:
                    found[peek(reference, "name")].append(name)
        return dict(found)
