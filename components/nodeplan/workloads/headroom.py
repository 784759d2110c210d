"""The Nodes that a pool would make for pods that fit nowhere else, choosing each to suit them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from nodeplan.kinds.nodes import ZONE, Room
from nodeplan.model.labels import Requirement
from nodeplan.model.values import Struct
from nodeplan.workloads.arrivals import (
    DEFAULT_POD_LIMIT,
    OF_THE_MACHINE,
    OWN_LABELS,
    Unsure,
    find_zone_keys,
    guess_allocatable,
)
from nodeplan.workloads.inventory import Node
from nodeplan.workloads.placing import OTHER_RESOURCES, UNLIMITED
from nodeplan.workloads.resources import CPU, MEMORY, PODS, STORAGE, Amounts, convert_size

_MOST_IN_A_ZONE = 300


class Headroom(Struct, frozen=True, dict=True):
    room: Room
    cluster: Collection[Node]
    gone: Collection[str]
    """The Nodes that the plan removes. The pool's own give back their share of its limits."""

    def make_expected(self, pods: int) -> Iterator[Node]:
        """Makes Nodes with only the labels that the requirements list, or that a live Node has."""
        if not self.room.is_ready:
            return
        seen: dict[str, set[str]] = defaultdict(set)
        for node in self.cluster:
            for key, value in node.labels.items():
                # Another pool's Node says nothing about the machines of this one.
                is_general = self._is_chosen(key) and not OF_THE_MACHINE.search(key)
                if is_general or node in self._own_nodes:
                    seen[key].add(value)
        unsure = {key: self._list_values(key, seen.get(key, ())) for key in {*seen, *self._tests}}
        unsure = {key: values for key, values in unsure.items() if values and self._is_open(key)}
        zones = unsure.get(ZONE) or (f"a zone of {self.room.own[1]}",)
        keys = find_zone_keys(self.cluster)
        unsure = {key: values for key, values in unsure.items() if key not in keys}
        room = {name: n for node in self._own_nodes for name, n in node.allocatable.items()}
        room |= dict.fromkeys((CPU, MEMORY, STORAGE), UNLIMITED) | {
            PODS: room.get(PODS, DEFAULT_POD_LIMIT)
        }
        room |= guess_allocatable(convert_size(self.room.largest))
        for number in range(self._count(min(pods, _MOST_IN_A_ZONE) * len(zones))):
            zone = dict.fromkeys(keys, zones[number % len(zones)])
            yield self._make_node(number, zone, dict(unsure), room)

    def make_at_best(self, pods: int, asked: Collection[str]) -> Iterator[Node]:
        """Makes Nodes with each unknown in the pods' favour. `asked` are the labels they test."""
        keys = {*self._tests, *filter(self._is_chosen, asked)}
        keys |= {key for node in self._own_nodes for key in node.labels}
        unsure: Unsure = {}
        for key in filter(self._is_open, keys):
            operators = {test.operator for test in self._tests.get(key, ())}
            if "DoesNotExist" not in operators:
                unsure[key] = self._list_values(key, ()) if "In" in operators else None
        room = {OTHER_RESOURCES: UNLIMITED} | convert_size(self.room.largest)
        return (self._make_node(number, {}, unsure, room) for number in range(self._count(pods)))

    def _make_node(
        self, number: int, labels: dict[str, str], unsure: Unsure, allocatable: Amounts
    ) -> Node:
        name, (key, pool) = f"new node {number} of {self.room.own[1]}", self.room.own
        return Node(
            name=name,
            labels={**labels, **self.room.labels, key: pool, **dict.fromkeys(OWN_LABELS, name)},
            taints=tuple(self.room.taints),
            allocatable=allocatable,
            unsure=unsure,
            is_new=True,
            on_demand=True,
            quota=self._quota,
        )

    @cached_property
    def _own_nodes(self) -> set[Node]:
        return {node for node in self.cluster if self.room.own in node.labels.items()}

    @cached_property
    def _freed(self) -> list[Node]:
        return [node for node in self._own_nodes if node.name in self.gone]

    @cached_property
    def _quota(self) -> Amounts:
        """What the pool's limits leave, as one object that all its new nodes share."""
        return {
            name: int(left * (1000 if name == CPU else 1))
            + sum(node.capacity.get(name, 0) for node in self._freed)
            for name, left in self.room.left.items()
            if name != "nodes"
        }

    def _count(self, wanted: int) -> int:
        if any(self._quota.get(name, 1) <= 0 for name in (CPU, MEMORY)):
            return 0
        return min(wanted, int(self.room.left.get("nodes", wanted)) + len(self._freed))

    @cached_property
    def _tests(self) -> dict[str, list[Requirement]]:
        found = defaultdict(list)
        for test in self.room.requirements:
            found[test[0]].append(Requirement(*test))
        return dict(found)

    def _list_values(self, key: str, seen: Collection[str]) -> tuple[str, ...]:
        tests: Sequence[Requirement] = self._tests.get(key, ())
        listed = {value for test in tests if test.operator == "In" for value in test.values}
        return tuple(v for v in sorted({*seen, *listed}) if all(t.passes(v) for t in tests))

    def _is_chosen(self, key: str) -> bool:
        return key.startswith(self.room.chosen)

    def _is_open(self, key: str) -> bool:
        """Whether the pool's own declaration leaves the label's value to a choice."""
        return key not in (*self.room.labels, self.room.own[0], *OWN_LABELS)
