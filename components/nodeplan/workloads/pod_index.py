"""Pods in the classes that selectors and the scheduler can tell apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from nodeplan.model.values import Struct, field
from nodeplan.workloads.inventory import Inventory
from nodeplan.workloads.pods import Needs, Pod
from nodeplan.workloads.selectors import Choice, Peers, selects


class PodIndex:
    """Gives one number, a profile, to all pods of a namespace that no selector can tell apart."""

    def __init__(self, inventory: Inventory, pods: Iterable[Pod]) -> None:
        everyone = list(pods)
        selections = [budget.peers for budget in inventory.budgets.values()]
        for needs in {id(pod.needs): pod.needs for pod in everyone}.values():
            selections += (each.peers for each in (*needs.near, *needs.apart))
            selections += (each.peers for each in needs.spreads)
        tested = {test.key for peers in selections for test in peers.selector or ()}

        self._namespaces = inventory.namespaces
        self._labels: list[Mapping[str, str]] = []
        self._in_namespace: dict[str, set[int]] = defaultdict(set)
        self._with_label: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._matching: dict[Peers, frozenset[int]] = {}
        self.profile: dict[Pod, int] = {}
        numbers: dict[object, int] = {}
        for pod in everyone:
            pairs = frozenset(pair for pair in pod.labels.items() if pair[0] in tested)
            number = numbers.setdefault((pod.owner.namespace, pairs), len(numbers))
            self.profile[pod] = number
            if number == len(self._labels):
                self._labels.append(dict(pairs))
                self._in_namespace[pod.owner.namespace].add(number)
                for pair in pairs:
                    self._with_label[pair].add(number)

    def find_matching(self, peers: Peers) -> frozenset[int]:
        if peers not in self._matching:
            self._matching[peers] = frozenset(self._find(peers))
        return self._matching[peers]

    def _find(self, peers: Peers) -> Iterable[int]:
        if peers.selector is None:
            return ()
        scopes = [self._in_namespace.get(name, set()) for name in self._list_namespaces(peers)]
        for test in peers.selector:
            if test.operator == "In":
                labelled = [self._with_label.get((test.key, v), set()) for v in test.values]
                scopes = [scope & each for scope in scopes for each in labelled]
                break
        return (n for scope in scopes for n in scope if selects(peers.selector, self._labels[n]))

    def _list_namespaces(self, peers: Peers) -> Iterable[str]:
        yield from peers.namespaces
        if peers.namespace_selector is not None:
            for name in self._in_namespace:
                labels = {"kubernetes.io/metadata.name": name, **self._namespaces.get(name, {})}
                if selects(peers.namespace_selector, labels):
                    yield name


class Group(Struct, eq=False):
    """Pods of one workload that are the same to the scheduler."""

    needs: Needs
    profile: int
    reach: tuple[Choice, ...]
    """Where their volumes can be used."""
    unmodelled: str
    pods: list[Pod] = field(default_factory=list)


def group_pods(pods: Iterable[Pod], inventory: Inventory, pod_index: PodIndex) -> list[Group]:
    groups: dict[object, Group] = {}
    for pod in pods:
        reach: tuple[Choice, ...] = ()
        unmodelled = pod.needs.unmodelled
        for claim in pod.claims:
            if volume := inventory.find_volume(pod, claim):
                reach += volume.reach
            else:
                unmodelled = "has a claim whose volume was not found"
        key = (pod.owner, id(pod.needs), pod_index.profile[pod], reach, unmodelled)
        if (group := groups.get(key)) is None:
            group = groups[key] = Group(pod.needs, pod_index.profile[pod], reach, unmodelled)
        group.pods.append(pod)
    return list(groups.values())
