"""The rules that tie a pod to other pods: affinity, anti-affinity and topology spread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodeplan.workloads.node_index import NodeIndex
from nodeplan.workloads.pod_index import Group, PodIndex
from nodeplan.workloads.pods import Pod, Spread, Term

Resident = tuple[Pod, int]
"""A pod, and the index of its node."""


class _Domains:
    """The nodes that share a domain with any watched pod."""

    def __init__(self, node_index: NodeIndex, key: str) -> None:
        self._node_index, self.key, self.nodes = node_index, key, 0

    def see(self, index: int) -> None:
        self.nodes |= self._node_index.find_domain(self.key, index)


class _Skew:
    """How many watched pods each domain has."""

    def __init__(self, node_index: NodeIndex, spread: Spread, eligible: int) -> None:
        self._node_index, self.spread, self._eligible = node_index, spread, eligible
        self._counts: dict[str, int] = {}
        self._levels = [eligible]
        """At each count, the nodes of the domains that have it."""
        self._too_few = spread.min_domains > 1 and (
            node_index.count_domains(spread.key, eligible) < spread.min_domains
        )

    def see(self, index: int) -> None:
        if not self._eligible >> index & 1:
            return
        key, levels = self.spread.key, self._levels
        value = self._node_index.nodes[index].labels[key]
        count = self._counts.get(value, 0)
        self._counts[value] = count + 1
        if count + 1 == len(levels):
            levels.append(0)
        moved = levels[count] & self._node_index.find_domain(key, index)
        levels[count] ^= moved
        levels[count + 1] |= moved

    def find_allowed(self, existing: int, counts_itself: bool) -> int:
        counts = self._counts.values()
        least = 0 if self._too_few or self._levels[0] & existing else min(counts, default=0)
        top = least + self.spread.max_skew - counts_itself
        return self._levels[0] + sum(self._levels[max(least, 1) : top + 1])


_Watcher = _Domains | _Skew
"""Each `see`s the node of every pod that it watches for."""


class _Rules(NamedTuple):
    """The watchers that decide where one group's pods may go."""

    avoids: list[_Domains]
    guards: list[_Domains]
    joins: list[_Domains]
    may_be_first: bool
    skews: list[tuple[_Skew, bool]]


class Neighbours:
    """Follows the pods that the rules of `groups` are about, as they are placed."""

    def __init__(
        self,
        node_index: NodeIndex,
        pod_index: PodIndex,
        groups: Iterable[Group],
        residents: Mapping[int, Sequence[Resident]],
        present: int,
    ) -> None:
        """Takes in the `residents`, by profile. Only those on `present` nodes count."""
        self._node_index, self._pod_index = node_index, pod_index
        self._residents, self._present = residents, present
        self._watchers: dict[int, list[_Watcher]] = defaultdict(list)
        self._avoided: dict[Term, _Domains] = {}
        self._guarded: dict[Term, _Domains] = {}
        self._skews: dict[tuple[Spread, int], _Skew] = {}
        self._repelled: dict[int, list[_Domains]] = defaultdict(list)
        """For each profile, where the anti-affinity of other pods keeps it out."""
        self._rules = {group: self._build_rules(group) for group in groups}
        guards: dict[int, list[_Domains]] = {}
        for pod, index in (each for some in residents.values() for each in some):
            if pod.needs.apart and present >> index & 1:
                if id(pod.needs) not in guards:
                    guards[id(pod.needs)] = [self._guard(term) for term in pod.needs.apart]
                for guard in guards[id(pod.needs)]:
                    guard.see(index)

    def _watch(self, watcher: _Watcher, profiles: Iterable[int], *, leaving: bool = True) -> None:
        for profile in profiles:
            self._watchers[profile].append(watcher)
            for pod, index in self._residents.get(profile, ()):
                if self._present >> index & 1 and (leaving or not pod.terminating):
                    watcher.see(index)

    def _guard(self, term: Term) -> _Domains:
        if term not in self._guarded:
            self._guarded[term] = _Domains(self._node_index, term.key)
            for profile in self._pod_index.find_matching(term.peers):
                self._repelled[profile].append(self._guarded[term])
        return self._guarded[term]

    def _avoid(self, term: Term) -> _Domains:
        if term not in self._avoided:
            self._avoided[term] = _Domains(self._node_index, term.key)
            self._watch(self._avoided[term], self._pod_index.find_matching(term.peers))
        return self._avoided[term]

    def _build_rules(self, group: Group) -> _Rules:
        needs, node_index = group.needs, self._node_index
        avoids = [self._avoid(term) for term in needs.apart]
        guards = [self._guard(term) for term in needs.apart]
        joins = [_Domains(node_index, term.key) for term in needs.near]
        may_be_first, skews = False, []
        if joins:
            # Only a pod that matches every term counts for any of them.
            peers = frozenset.intersection(
                *(self._pod_index.find_matching(t.peers) for t in needs.near)
            )
            may_be_first = group.profile in peers
            for domains in joins:
                self._watch(domains, peers)
        for spread in needs.spreads:
            eligible = self._present
            for each in needs.spreads:
                eligible &= node_index.find_labelled(each.key)
            eligible &= node_index.find_selected(needs) if spread.honours_affinity else eligible
            eligible &= node_index.find_tolerated(needs) if spread.honours_taints else eligible
            peers = self._pod_index.find_matching(spread.peers)
            if (skew := self._skews.get((spread, eligible))) is None:
                skew = self._skews[spread, eligible] = _Skew(node_index, spread, eligible)
                self._watch(skew, peers, leaving=False)
            skews.append((skew, group.profile in peers))
        return _Rules(avoids, guards, joins, may_be_first, skews)

    def apply_rules(self, group: Group, existing: int) -> Iterator[tuple[int, str, str]]:
        """Yields the nodes that each rule allows now, with its name and its topology key."""
        rules = self._rules[group]
        for domains in rules.avoids:
            yield ~domains.nodes, "its pod anti-affinity", domains.key
        for domains in self._repelled.get(group.profile, ()):
            yield ~domains.nodes, "the anti-affinity of other pods", domains.key
        if rules.joins and (not rules.may_be_first or any(each.nodes for each in rules.joins)):
            for domains in rules.joins:
                yield domains.nodes, "its pod affinity", domains.key
        for skew, counts_itself in rules.skews:
            yield skew.find_allowed(existing, counts_itself), "its topology spread", skew.spread.key

    def place(self, group: Group, index: int) -> None:
        for watcher in self._watchers.get(group.profile, ()):
            watcher.see(index)
        for guard in self._rules[group].guards:
            guard.see(index)
