"""The Nodes that a pool has yet to make, from its declaration and from the Nodes that exist."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from nodeplan.kinds.nodes import HOSTNAME, INSTANCE_TYPE, REGION, ZONE, NewNode, Taint
from nodeplan.model.args import NodeSize
from nodeplan.model.values import Struct, replace
from nodeplan.workloads.inventory import Node
from nodeplan.workloads.placing import OTHER_RESOURCES, UNLIMITED
from nodeplan.workloads.resources import (
    CPU,
    GPUS,
    MEMORY,
    PODS,
    STORAGE,
    Amounts,
    convert_size,
    read_amounts,
)
from nodeplan.workloads.selectors import NODE_NAME

_LEFT_TO_PODS = {CPU: 0.9, MEMORY: 0.75, STORAGE: 0.75}
"""A low guess at the share of a machine that is allocatable."""
DEFAULT_POD_LIMIT = 110
OF_THE_MACHINE = re.compile(r"instance|sku-|accelerator|gpu|cpu|memory")
_UNTIL_READY = re.compile(r"not-?ready|uninitiali[sz]ed", re.IGNORECASE)
_ON_EVERY_NODE = ("kubernetes.io/os", "kubernetes.io/arch", ZONE, REGION, INSTANCE_TYPE)
_SYSTEM_DOMAINS = (".kubernetes.io", ".kubernetes.azure.com", ".gardener.cloud")
OWN_LABELS = (HOSTNAME, NODE_NAME)
Unsure = dict[str, tuple[str, ...] | None]


class Arrivals(Struct, frozen=True, kw_only=True):
    declared: NewNode
    size: NodeSize | None = None
    count: int = 0
    headroom: int = 0
    """How many more an autoscaler may add."""
    existing: Sequence[Node] = ()
    """Live Nodes of the pool or of the one that it replaces."""
    existing_declared: NewNode | None = None
    """What those were made from."""
    existing_size: NodeSize | None = None

    def make_expected(
        self, pool: str, most: int, cluster: Collection[Node], first_zone: int
    ) -> Iterator[Node]:
        """Makes up to `most` Nodes, with only the labels and the room that can be counted on."""
        models = self.existing or cluster
        labels = self._inherit_labels(models) | dict(self.declared.labels)
        zones, keys = self._choose_zones(cluster), find_zone_keys(models)
        # With fewer nodes than zones, no zone is sure to get one.
        if zones is None or len(zones) > self.count + self.headroom:
            zones = [f"a zone of {pool}"]
        allocatable = self._expect_room(models)
        for number, node in enumerate(self._make_blank(pool, most, allocatable), first_zone):
            zone = dict.fromkeys(keys, zones[number % len(zones)]) if zones else {}
            yield replace(node, labels={**labels, **zone, **node.labels})

    def make_at_best(self, pool: str, most: int, cluster: Collection[Node]) -> Iterator[Node]:
        """Makes the same Nodes, with whatever is unknown in the pods' favour."""
        labels = dict(self.declared.labels)
        # A label of the live Nodes that no declaration explains may or may not come back.
        seen = {key for node in self.existing for key in node.labels}
        seen |= _keep_system_labels({key for node in cluster for key in node.labels})
        unsure: Unsure = dict.fromkeys({*seen, *_ON_EVERY_NODE} - self._explained)
        if self.declared.zones and (zones := self._choose_zones(cluster)):
            for key in find_zone_keys(self.existing or cluster):
                unsure[key] = tuple(zones)
                labels |= {key: zones[0]} if len(zones) == 1 else {}
        for node in self._make_blank(pool, most, self._bound_room()):
            yield replace(node, labels={**labels, **node.labels}, unsure=unsure)

    def _make_blank(self, pool: str, most: int, allocatable: Amounts) -> Iterator[Node]:
        taints = (*self.declared.taints, *filter(self._stays, self.declared.join_taints))
        for number in range(min(self.count + self.headroom, most)):
            name = f"new node {number} of {pool}"
            yield Node(
                name=name,
                labels=dict.fromkeys(OWN_LABELS, name),
                taints=taints,
                allocatable=allocatable,
                is_new=True,
                on_demand=number >= self.count,
            )

    def _stays(self, taint: Taint) -> bool:
        """Whether a Node keeps a taint that it joins with. The existing ones show that best."""
        if self.existing and self.existing_declared and taint in self.existing_declared.join_taints:
            # One that has only just joined still has it.
            return all(taint in node.taints for node in self.existing)
        return not _UNTIL_READY.search(taint.key)

    @property
    def _same_machine(self) -> bool:
        old = self.existing_declared
        return bool(self.existing and old and old.machine and old.machine == self.declared.machine)

    @property
    def _explained(self) -> set[str]:
        return {
            *self.declared.labels,
            *(self.existing_declared or self.declared).labels,
            *OWN_LABELS,
        }

    def _choose_zones(self, cluster: Collection[Node]) -> Sequence[str] | None:
        """Gives the new Nodes' zones, or None if they are unknown."""
        zones = self.declared.zones
        if not zones:
            unchanged = (
                self.existing and self.existing_declared and not self.existing_declared.zones
            )
            seen = sorted({node.labels[ZONE] for node in self.existing if ZONE in node.labels})
            return seen if unchanged else None
        if not self.declared.zones_follow_region:
            return zones
        regions = (
            n.labels.get(REGION) or n.labels.get(ZONE, "").rpartition("-")[0] for n in cluster
        )
        region = next(filter(None, regions), None)
        return [f"{region}-{zone}" for zone in zones] if region else None

    def _inherit_labels(self, models: Collection[Node]) -> dict[str, str]:
        """Finds what the system has put on all of these Nodes alike."""
        first = next(iter(models), None)
        keys = _keep_system_labels(first.labels) - self._explained if first else set()
        return {
            key: first.labels[key]
            for key in keys
            if first and (self._same_machine or not OF_THE_MACHINE.search(key))
            if all(other.labels.get(key) == first.labels[key] for other in models)
        }

    def _read_capacity(self) -> Amounts:
        capacity = read_amounts(self.declared.capacity)
        gpus = dict.fromkeys(GPUS, capacity.pop("gpu")) if "gpu" in capacity else {}
        return convert_size(self.size) | gpus | capacity

    def _expect_room(self, models: Collection[Node]) -> Amounts:
        names = {name for node in models for name in node.allocatable}
        # A Node that has only just joined reports nothing yet.
        reported = [node.allocatable for node in models if node.allocatable]
        room = {name: min(each.get(name, 0) for each in reported) for name in names}
        if not self._same_machine and not (
            self.existing and self.size and self.size == self.existing_size
        ):
            usual = {PODS: room.get(PODS, DEFAULT_POD_LIMIT), STORAGE: room.get(STORAGE, 0)}
            room = usual | guess_allocatable(self._read_capacity())
        return room | read_amounts(self.declared.allocatable)

    def _bound_room(self) -> Amounts:
        room = {OTHER_RESOURCES: UNLIMITED} | self._read_capacity()
        if self._same_machine:
            names = {name for node in self.existing for name in node.allocatable} - {STORAGE}
            room |= {name: max(n.allocatable.get(name, 0) for n in self.existing) for name in names}
        return room | read_amounts(self.declared.allocatable)


def find_zone_keys(models: Collection[Node]) -> set[str]:
    """Finds the zone label, and those with which storage drivers and older clouds repeat it."""
    return {ZONE} | {
        key
        for node in models
        for key, value in node.labels.items()
        if key.endswith("/zone") and value in (node.labels.get(ZONE), "")
    }


def guess_allocatable(capacity: Amounts) -> Amounts:
    return {name: int(n * _LEFT_TO_PODS.get(name, 1)) for name, n in capacity.items()}


def _keep_system_labels(keys: Collection[str]) -> set[str]:
    """Keeps the labels that the kubelet, the cloud or a storage driver sets, and not a person."""
    return {
        key
        for key in keys
        if f".{key.rpartition('/')[0]}".endswith(_SYSTEM_DOMAINS) or key.startswith("topology.")
        if not key.startswith("node-role.")
    }


def relabel(node: Node, old: NewNode, new: NewNode) -> Node:
    """Applies a change of its pool's labels and taints to a live Node."""
    labels = {k: v for k, v in node.labels.items() if k in new.labels or k not in old.labels}
    labels |= {key: value for key, value in new.labels.items() if old.labels.get(key) != value}
    kept = (taint for taint in node.taints if taint in new.taints or taint not in old.taints)
    added = (taint for taint in new.taints if taint not in old.taints)
    return replace(node, labels=labels, taints=(*kept, *added))
