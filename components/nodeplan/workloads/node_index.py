"""Nodes, and the tests of them that do not depend on other pods.

A set of nodes is an int with a bit for each, so that one operation tests them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodeplan.kinds.nodes import Taint
from nodeplan.model.labels import Requirement
from nodeplan.workloads.inventory import CORDON, Node
from nodeplan.workloads.pod_index import Group
from nodeplan.workloads.pods import Needs, Toleration
from nodeplan.workloads.selectors import Choice, Selector, spell_choice


def list_members(nodes: int) -> Iterator[int]:
    while nodes:
        index = nodes.bit_length() - 1
        yield index
        nodes ^= 1 << index


class NodeIndex:
    """A node passes a test of an `unsure` label if any value that it could have does."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.everything = (1 << len(nodes)) - 1
        self.new = self.on_demand = 0
        self._labelled: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._unsure: dict[str, dict[tuple[str, ...] | None, int]] = defaultdict(
            lambda: defaultdict(int)
        )
        self._tainted: dict[Taint, int] = defaultdict(int)
        self._passing: dict[Requirement, int] = {}
        self._tolerated: dict[tuple[Toleration, ...], int] = {}
        self._suitable: dict[Group, int] = {}
        for index, node in enumerate(nodes):
            bit = 1 << index
            self.new |= bit * node.is_new
            self.on_demand |= bit * node.on_demand
            for key, value in node.labels.items():
                self._labelled[key][value] |= bit
            for key, values in node.unsure.items():
                self._unsure[key][values] |= bit
            for taint in node.taints:
                if taint.effect != "PreferNoSchedule":
                    self._tainted[taint] |= bit

    def find_domain(self, key: str, index: int) -> int:
        """Finds the nodes that share a node's value of a label; none if it has no such label."""
        value = self.nodes[index].labels.get(key)
        return 0 if value is None else self._labelled[key][value]

    def count_domains(self, key: str, among: int) -> int:
        return sum(1 for nodes in self._labelled[key].values() if nodes & among)

    def find_labelled(self, key: str) -> int:
        return self._pass(Requirement(key, "Exists"))

    def _pass(self, test: Requirement) -> int:
        if (found := self._passing.get(test)) is not None:
            return found
        by_value, unsure = self._labelled[test.key], self._unsure[test.key]
        if test.operator in ("In", "NotIn"):
            found = sum(by_value.get(value, 0) for value in set(test.values))
            found = found if test.operator == "In" else self.everything & ~found
        else:
            found = sum(nodes for value, nodes in by_value.items() if test.passes(value))
            if test.passes(None):
                found |= self.everything & ~sum(by_value.values())
        for values, nodes in unsure.items():
            could = values is None or any(map(test.passes, values))
            found = found | nodes if could else found & ~nodes
        self._passing[test] = found
        return found

    def _pass_all(self, selector: Selector) -> int:
        found = self.everything
        for test in selector:
            found &= self._pass(test)
        return found

    def _pass_any(self, choice: Choice) -> int:
        found = 0
        for selector in choice:
            found |= self._pass_all(selector)
        return found

    def find_selected(self, needs: Needs) -> int:
        found = self._pass_all(needs.selector)
        return found if needs.node_affinity is None else found & self._pass_any(needs.node_affinity)

    def _list_untolerated(self, needs: Needs) -> Iterator[tuple[Taint, int]]:
        for taint, nodes in self._tainted.items():
            if not any(toleration.covers(taint) for toleration in needs.tolerations):
                yield taint, nodes

    def find_tolerated(self, needs: Needs) -> int:
        if (found := self._tolerated.get(needs.tolerations)) is None:
            found = self.everything
            for _, nodes in self._list_untolerated(needs):
                found &= ~nodes
            self._tolerated[needs.tolerations] = found
        return found

    def find_suitable(self, group: Group) -> int:
        """Finds the nodes that would take the group's pods if they were empty and large enough."""
        if (found := self._suitable.get(group)) is None:
            found = self.find_selected(group.needs) & self.find_tolerated(group.needs)
            for choice in group.reach:
                found &= self._pass_any(choice)
            for key in _list_topology_keys(group.needs):
                found &= self.find_labelled(key)
            self._suitable[group] = found
        return found

    def explain_refusal(self, group: Group, among: int) -> str:
        """Says why none of these nodes is suitable."""
        needs = group.needs
        if not among:
            return "has no node left to run on"
        for test in needs.selector:
            if not among & self._pass(test):
                return f"selects {test}"
        if not (among := among & self._pass_all(needs.selector)):
            return f"selects {spell_choice((needs.selector,))}"
        if needs.node_affinity is not None and not (among := among & self.find_selected(needs)):
            return f"selects {spell_choice(needs.node_affinity)}"
        # A taint on a new node is the likelier mistake, so it is named before any other.
        barring = sorted(
            self._list_untolerated(needs), key=lambda pair: not pair[1] & among & self.new
        )
        for choice in group.reach:
            if not (among := among & self._pass_any(choice)):
                return f"has a volume that needs {spell_choice(choice[:1])}"
        for key in _list_topology_keys(needs):
            if not (among := among & self.find_labelled(key)):
                return f"needs nodes with the label {key}"
        taint = next(taint for taint, nodes in barring if nodes & among)
        return "fits only cordoned nodes" if taint == CORDON else f"does not tolerate {taint}"


def _list_topology_keys(needs: Needs) -> list[str]:
    return [term.key for term in needs.near] + [spread.key for spread in needs.spreads]
