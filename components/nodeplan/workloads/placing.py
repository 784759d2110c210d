"""Places pods one at a time, with the scheduler's filters and its liking for empty nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random

from nodeplan.workloads.neighbours import Neighbours, Resident
from nodeplan.workloads.node_index import NodeIndex, list_members
from nodeplan.workloads.pod_index import Group, PodIndex
from nodeplan.workloads.pods import ANY_ADDRESS, Port
from nodeplan.workloads.resources import CPU, MEMORY, spell_amount

UNLIMITED = 1 << 62
"""A node's allocatable where nothing limits it."""
OTHER_RESOURCES = "*"
"""In a node's allocatable, stands for every resource that is not named."""


class Occupancy:
    """The nodes, with the pods that stay on them."""

    def __init__(
        self, node_index: NodeIndex, pod_index: PodIndex, residents: Iterable[Resident]
    ) -> None:
        self.node_index, self.pod_index = node_index, pod_index
        self.residents: dict[int, list[Resident]] = defaultdict(list)
        self.ports: dict[tuple[int, str], dict[str, int]] = defaultdict(dict)
        self._used: dict[str, list[int]] = defaultdict(lambda: [0] * len(node_index.nodes))
        self._free: dict[str, list[int]] = {}
        for pod, index in residents:
            self.residents[pod_index.profile[pod]].append((pod, index))
            for resource, amount in pod.needs.requests:
                self._used[resource][index] += amount
            for port in pod.needs.ports:
                _occupy(self.ports[port[:2]], port, index)

    def list_free(self, resource: str) -> list[int]:
        if resource not in self._free:
            self._free[resource] = [
                node.allocatable.get(resource, node.allocatable.get(OTHER_RESOURCES, 0)) - used
                for node, used in zip(self.node_index.nodes, self._used[resource], strict=True)
            ]
        return self._free[resource]


def _occupy(by_address: dict[str, int], port: Port, index: int) -> None:
    by_address[port.address] = by_address.get(port.address, 0) | 1 << index


class Trial:
    """One way that the pods of `groups` could be placed on the `present` nodes."""

    def __init__(
        self,
        occupancy: Occupancy,
        groups: Sequence[Group],
        present: int,
        *,
        scaled_up: bool = False,
    ) -> None:
        """With `scaled_up`, autoscalers' nodes are there at once, and small pods may fill them."""
        node_index = self._node_index = occupancy.node_index
        self._present = present
        self._existing = present if scaled_up else present & ~node_index.on_demand
        self._neighbours = Neighbours(
            node_index, occupancy.pod_index, groups, occupancy.residents, present
        )
        self._ports = defaultdict(dict, {key: dict(each) for key, each in occupancy.ports.items()})
        asked = {request for group in groups for request in group.needs.requests}
        resources = {CPU, MEMORY, *(resource for resource, _ in asked)}
        self._free = {resource: list(occupancy.list_free(resource)) for resource in resources}
        self._quotas = {id(node.quota): dict(node.quota) for node in node_index.nodes if node.quota}
        self._too_full = dict.fromkeys(asked, 0)
        """For each request, the nodes found to lack it. Room only shrinks, so they stay here."""
        self._weights = [
            (1 / (node.allocatable.get(CPU) or 1), 1 / (node.allocatable.get(MEMORY) or 1))
            for node in node_index.nodes
        ]

    def _apply_rules(self, group: Group) -> Iterator[tuple[int, str, str]]:
        for port in group.needs.ports:
            for address, nodes in self._ports[port[:2]].items():
                if ANY_ADDRESS in (address, port.address) or address == port.address:
                    yield ~nodes, "", f"{port.number}/{port.protocol}"
        yield from self._neighbours.apply_rules(group, self._existing)

    def _find_candidates(self, group: Group) -> int:
        nodes = self._node_index.find_suitable(group) & self._present
        for request in group.needs.requests:
            nodes &= ~self._too_full[request]
        for allowed, _, _ in self._apply_rules(group):
            nodes &= allowed
        return nodes

    def _has_room(self, group: Group, index: int) -> bool:
        for request in group.needs.requests:
            if self._measure_room(request[0], index) < request[1]:
                self._too_full[request] |= 1 << index
                return False
        return True

    def _measure_room(self, resource: str, index: int) -> int:
        free = self._free[resource][index]
        quota = self._quotas and self._quotas.get(id(self._node_index.nodes[index].quota))
        return min(free, quota.get(resource, free)) if quota else free

    def find_feasible(self, group: Group) -> Iterator[int]:
        """Finds the nodes that pass all of the scheduler's filters now."""
        return (i for i in list_members(self._find_candidates(group)) if self._has_room(group, i))

    def count_copies(self, group: Group, index: int) -> int:
        """Counts how many of the group's pods the free resources of a node could hold."""
        return min(self._free[name][index] // amount for name, amount in group.needs.requests)

    def choose(self, group: Group, chance: Random, width: int) -> int | None:
        """Picks the emptiest of `width` feasible nodes. An autoscaler adds one if there is none."""
        nodes = self._find_candidates(group)
        found = self._find_emptiest(group, nodes & self._existing, chance, width)
        return (
            self._find_emptiest(group, nodes & ~self._existing, chance, 1)
            if found is None
            else found
        )

    def _find_emptiest(self, group: Group, nodes: int, chance: Random, width: int) -> int | None:
        best, most = None, -UNLIMITED * 1.0
        cpu, memory = self._free[CPU], self._free[MEMORY]
        cut = int(chance.random() * nodes.bit_length())
        for part in (nodes & ((1 << cut) - 1), nodes >> cut << cut):
            while part:
                index = part.bit_length() - 1
                part ^= 1 << index
                if self._has_room(group, index):
                    by_cpu, by_memory = self._weights[index]
                    # The scheduler has other scores too, for which the noise stands.
                    room = cpu[index] * by_cpu + memory[index] * by_memory + chance.random() / 2
                    if room > most:
                        best, most = index, room
                    if not (width := width - 1):
                        return best
        return best

    def place(self, group: Group, index: int) -> None:
        self._existing |= 1 << index
        quota = self._quotas.get(id(self._node_index.nodes[index].quota), {})
        for resource, amount in group.needs.requests:
            self._free[resource][index] -= amount
            if resource in quota:
                quota[resource] -= amount
        for port in group.needs.ports:
            _occupy(self._ports[port[:2]], port, index)
        self._neighbours.place(group, index)

    def explain_refusal(self, group: Group) -> str:
        """Says why no node is feasible."""
        nodes = self._node_index.find_suitable(group) & self._present
        if not nodes:
            return self._node_index.explain_refusal(group, self._present)
        # Nodes that lack a request must be told apart from those that merely went untested.
        for request in group.needs.requests:
            untested = list_members(nodes & ~self._too_full[request])
            lacking = (i for i in untested if self._measure_room(request[0], i) < request[1])
            self._too_full[request] |= sum(1 << i for i in lacking)
            if not nodes & ~self._too_full[request]:
                new = (
                    self._node_index.nodes[i] for i in list_members(nodes & self._node_index.new)
                )
                if any({request[0], OTHER_RESOURCES}.isdisjoint(n.allocatable) for n in new):
                    return f"needs {spell_amount(*request)}, and what new nodes offer is not known"
                return f"needs {spell_amount(*request)}, which no node that suits it has free"
            nodes &= ~self._too_full[request]
        for allowed, rule, key in self._apply_rules(group):
            if not (nodes := nodes & allowed):
                if rule:
                    return f"is kept off every node with room by {rule} on {key}"
                return f"needs host port {key}, which is taken on every node with room"
        return ""
