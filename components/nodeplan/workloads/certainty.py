"""Proofs that pods fit nowhere, whatever the scheduler's order and whatever is unknown.

They are made with every node at its best, and only from rules that more pods
cannot relax. Pod affinity and topology spread are no such rules, so they prove nothing.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from nodeplan.model.values import replace
from nodeplan.workloads.node_index import NodeIndex, list_members
from nodeplan.workloads.placing import Occupancy, Trial
from nodeplan.workloads.pod_index import Group
from nodeplan.workloads.resources import PODS, spell_amount

_MOST_SETS = 64


def prove_stranded(
    occupancy: Occupancy, groups: Sequence[Group]
) -> Iterator[tuple[Group, int, str]]:
    """Yields each group of which some pods cannot be placed, their least number, and why."""
    node_index, pod_index = occupancy.node_index, occupancy.pod_index
    relaxed = {
        group: replace(group, needs=group.needs._replace(near=(), spreads=()))
        for group in groups
        if not group.unmodelled
    }
    trial = Trial(occupancy, list(relaxed.values()), node_index.everything)
    for group, eased in relaxed.items():
        wanted, suitable = len(group.pods), node_index.find_suitable(group)
        if not suitable:
            yield group, wanted, node_index.explain_refusal(group, node_index.everything)
            continue
        keys = [
            t.key for t in group.needs.apart if group.profile in pod_index.find_matching(t.peers)
        ]
        places: dict[int, int] = {}
        total = 0
        for index in trial.find_feasible(eased):
            if suitable >> index & 1:
                places[index] = 1 if group.needs.ports else trial.count_copies(eased, index)
                total += places[index]
                # Counting domains is dear, so it is tried only as the nodes double.
                worth_trying = total >= wanted and (not keys or len(places).bit_count() == 1)
                if worth_trying and all(
                    _count_places_apart(node_index, key, places) >= wanted for key in keys
                ):
                    break
        if not places:
            reason = trial.explain_refusal(eased) or "fits only nodes that lack its topology label"
            yield group, wanted, reason
            continue
        limit = "its host port" if group.needs.ports else "what it requests"
        limits = [(total, limit)]
        limits += (
            (_count_places_apart(node_index, k, places), f"its pod anti-affinity on {k}")
            for k in keys
        )
        most, limit = min(limits, key=lambda each: each[0])
        if most < wanted:
            yield group, wanted - most, f"has room for {most} of {wanted} pods, given {limit}"


def find_shortfalls(
    occupancy: Occupancy, groups: Sequence[Group]
) -> Iterator[tuple[list[Group], str]]:
    """Finds groups that together ask for more than their nodes have, so that some pod is left."""
    confined: dict[int, list[Group]] = defaultdict(list)
    demands: dict[int, Counter[str]] = defaultdict(Counter)
    for group in (group for group in groups if not group.unmodelled):
        nodes = occupancy.node_index.find_suitable(group)
        confined[nodes].append(group)
        for resource, amount in group.needs.requests:
            demands[nodes][resource] += amount * len(group.pods)
    largest = sorted(demands, key=lambda nodes: -demands[nodes][PODS])[:_MOST_SETS]
    for nodes in (*largest, occupancy.node_index.everything):
        within = [subset for subset in demands if not subset & ~nodes]
        demand = sum((demands[subset] for subset in within), Counter[str]())
        for resource, amount in demand.items():
            free = occupancy.list_free(resource)
            if amount > (supply := sum(max(free[index], 0) for index in list_members(nodes))):
                need, have = spell_amount(resource, amount), spell_amount(resource, supply)
                reason = (
                    f"{demand[PODS]} pods need {need}, and at most {have} will be free for them"
                )
                yield [group for subset in within for group in confined[subset]], reason
                break


def _count_places_apart(node_index: NodeIndex, key: str, places: Mapping[int, int]) -> int:
    """Counts the most pods that these nodes can hold, with one in each domain of a label."""
    domains: set[str] = set()
    unbounded = 0
    for index, copies in places.items():
        node = node_index.nodes[index]
        if values := [node.labels[key]] if key in node.labels else node.unsure.get(key):
            domains.update(values)
        else:
            unbounded += copies
    return len(domains) + unbounded
