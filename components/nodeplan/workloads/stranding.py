"""Which evicted pods have nowhere to go.

The scheduler's order is not known, so several are tried on the nodes as they are expected. A pod
that any trial leaves over may be stranded; it certainly is if `certainty` can prove it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from nodeplan.kinds.nodes import Drain, Room, Taint
from nodeplan.model.manifest import Key
from nodeplan.model.values import Struct, field, replace
from nodeplan.workloads.arrivals import Arrivals
from nodeplan.workloads.certainty import find_shortfalls, prove_stranded
from nodeplan.workloads.headroom import Headroom
from nodeplan.workloads.inventory import Inventory, Node
from nodeplan.workloads.neighbours import Resident
from nodeplan.workloads.node_index import NodeIndex, list_members
from nodeplan.workloads.placing import Occupancy, Trial
from nodeplan.workloads.pod_index import Group, PodIndex, group_pods
from nodeplan.workloads.pods import Owner, Pod
from nodeplan.workloads.selectors import NODE_NAME

_MOST_TRIALS = 48
_USUAL_ZONES = 3
_EFFORT = 60_000
"""Roughly how many placements all trials together may cost."""


class NodeChange(Struct, frozen=True, kw_only=True):
    """What a plan does to one pool's Nodes."""

    pool: str
    drained: Sequence[Node] = ()
    """Nodes whose pods must all leave."""
    returns: bool = False
    """They are updated in place, and take pods again."""
    at_risk: Sequence[Node] = ()
    removes: int = 0
    """How many of the Nodes `at_risk` go. A controller picks them."""
    changed: Sequence[Node] = ()
    """Nodes that stay, with the labels and taints that they will have."""
    evicting: Sequence[Taint] = ()
    """The NoExecute taints that the Nodes `changed` get."""
    drains: Mapping[str, Drain] = field(default_factory=dict)
    """By the Node's name; the default is an ordinary drain."""
    arrivals: Arrivals | None = None
    rooms: Mapping[Key, Room | None] = field(default_factory=dict)
    """In place of what the inventory says of these pools; None for one that is deleted."""

    @property
    def emptied(self) -> list[str]:
        """The names of the Nodes whose pods must leave, or may have to."""
        return [node.name for node in (*self.drained, *self.at_risk)]


class Harm(NamedTuple):
    """What befalls some pods, or stands in the way of their eviction."""

    pods: Sequence[Pod]
    reason: str
    certain: bool
    budget: Owner | None = None
    """The budget that it is about, if it is not about the pods' workload."""


def is_evictable(pod: Pod) -> bool:
    return not pod.bound_to_node and not pod.terminating


def _list_daemons(inventory: Inventory) -> list[Pod]:
    """Gives a pod for each DaemonSet. Where its template is missing, a running pod stands in."""
    found = dict(inventory.daemon_sets)
    for pod in inventory.pods.values():
        if pod.owner.kind == "DaemonSet" and pod.owner not in found:
            terms = pod.needs.node_affinity or ()
            unpinned = (tuple(test for test in term if test.key != NODE_NAME) for term in terms)
            needs = pod.needs._replace(node_affinity=tuple(unpinned) or None)
            found[pod.owner] = replace(pod, needs=needs, terminating=False)
    return list(found.values())


class Stranding:
    """Finds the pods that fit nowhere once these changes are made."""

    def __init__(
        self,
        inventory: Inventory,
        node_changes: Sequence[NodeChange],
        on_node: Mapping[str, Sequence[Pod]],
        expelled: Collection[Pod],
    ) -> None:
        """`expelled` are the pods that a taint evicts, whatever becomes of their nodes."""
        self._expelled = expelled
        self._inventory, self._changes, self._on_node = inventory, node_changes, on_node
        self._daemons = _list_daemons(inventory)
        self.pod_index = PodIndex(inventory, (*inventory.pods.values(), *self._daemons))
        self._drained = {node.name for each in node_changes for node in each.drained}
        self.at_risk = {node.name for each in node_changes for node in each.at_risk}
        self.gone = {
            node.name for each in node_changes if not each.returns for node in each.drained
        }
        """The drained nodes that do not return."""
        changed = {node.name: node for each in node_changes for node in each.changed}
        nodes = inventory.nodes | changed
        self._staying = [node for name, node in nodes.items() if name not in self.gone]
        rooms = inventory.rooms | {k: r for each in node_changes for k, r in each.rooms.items()}
        cluster = inventory.nodes.values()
        self._headroom = [Headroom(room, cluster, self.gone) for room in rooms.values() if room]
        concerned = self._drained | self.at_risk
        self._evicted = [
            pod
            for pod in inventory.pods.values()
            if (pod.node in concerned or pod in expelled) and is_evictable(pod)
        ]
        self._groups = group_pods(self._evicted, inventory, self.pod_index)

    def judge(self) -> tuple[list[Harm], list[Harm]]:
        """Judges single workloads, and then sets of pods of which some are certain to strand."""
        groups = self._groups
        left_over = self._find_left_over(groups)
        single: list[Harm] = []
        joint: list[Harm] = []
        if left_over:
            sure = {
                replace(group, pods=pods): group
                for group in groups
                if (pods := self._list_moving(group, self._drained))
            }
            occupancy = self._occupy_at_best(left_over)
            suspects = [group for group in sure if sure[group] in left_over]
            for group, count, reason in prove_stranded(occupancy, suspects):
                single.append(Harm(group.pods[:count], reason, True))
                del left_over[sure.pop(group)]
            for some, reason in find_shortfalls(occupancy, list(sure)):
                joint.append(Harm([pod for group in some for pod in group.pods], reason, True))
        single += (Harm(g.pods, g.unmodelled, False) for g in groups if g.unmodelled)
        single += (harm for group, harm in left_over.items() if not group.unmodelled)
        return single, joint

    def _list_moving(self, group: Group, emptied: Collection[str]) -> list[Pod]:
        return [pod for pod in group.pods if pod.node in emptied or pod in self._expelled]

    def _index_nodes(self, *, at_best: bool, first_zone: int = 0) -> NodeIndex:
        nodes, pods = list(self._staying), len(self._evicted)
        asked = _find_tested_labels(self._groups) if at_best and self._headroom else set()
        for each in self._headroom:
            nodes += each.make_at_best(pods, asked) if at_best else each.make_expected(pods)
        for node_change in self._changes:
            if new := node_change.arrivals:
                # More new nodes than evicted pods are of no use, once every zone has its share.
                most = len(self._evicted) * max(len(new.declared.zones or ()), _USUAL_ZONES)
                given = node_change.pool, most, self._inventory.nodes.values()
                nodes += (
                    new.make_at_best(*given) if at_best else new.make_expected(*given, first_zone)
                )
        return NodeIndex(nodes)

    def _list_residents(self, node_index: NodeIndex, *, at_best: bool) -> Iterator[Resident]:
        """Yields the pods that stay, and the DaemonSets' new ones: at best, only the sure ones."""
        for index, node in enumerate(node_index.nodes):
            for pod in self._on_node.get(node.name, ()):
                stays = pod.bound_to_node or node.name not in self._drained
                if stays and pod not in self._expelled:
                    yield pod, index
        for pod in self._daemons:
            needs = pod.needs
            tests = (*needs.selector, *(t for term in needs.node_affinity or () for t in term))
            keys = {test.key for test in tests}
            takers = (
                node_index.new & node_index.find_selected(needs) & node_index.find_tolerated(needs)
            )
            for index in list_members(takers):
                if not at_best or keys.isdisjoint(node_index.nodes[index].unsure):
                    yield pod, index

    def _occupy_at_best(self, left_over: Collection[Group]) -> Occupancy:
        """Leaves out the pods that may be gone: terminating, on a node at risk, or preempted."""
        node_index = self._index_nodes(at_best=True)
        able = (g.needs for g in left_over if g.needs.preempts and node_index.find_suitable(g))
        floor = max((needs.priority for needs in able), default=None)
        residents = (
            (pod, index)
            for pod, index in self._list_residents(node_index, at_best=True)
            if not pod.terminating and (pod.bound_to_node or pod.node not in self.at_risk)
            if floor is None or pod.needs.priority >= floor
        )
        return Occupancy(node_index, self.pod_index, residents)

    def _occupy_as_expected(self, first_zone: int) -> Occupancy:
        node_index = self._index_nodes(at_best=False, first_zone=first_zone)
        residents = self._list_residents(node_index, at_best=False)
        return Occupancy(node_index, self.pod_index, residents)

    def _find_left_over(self, groups: Sequence[Group]) -> dict[Group, Harm]:
        """Finds, for each group, the worst that any trial does to it."""
        worst: dict[Group, Harm] = {}
        if not groups:
            return worst
        occupancies = [self._occupy_as_expected(0)]
        node_index = occupancies[0].node_index
        residents = sum(map(len, occupancies[0].residents.values()))
        bits = {node.name: 1 << index for index, node in enumerate(node_index.nodes)}
        cost = len(self._evicted) + len(groups) + residents // 10 + len(node_index.nodes)
        trials = min(max(_EFFORT // cost, 1), _MOST_TRIALS)
        # Where a pool's nodes do not divide evenly, any of its zones may get the odd one.
        if trials >= _USUAL_ZONES:
            occupancies += map(self._occupy_as_expected, range(1, _USUAL_ZONES))
        for number in range(trials):
            occupancy, taken = occupancies[number % len(occupancies)], self._choose_taken(number)
            leaving = self._drained | taken
            moving = {group: self._list_moving(group, leaving) for group in groups}
            moving = {group: pods for group, pods in moving.items() if pods}
            present = node_index.everything & ~sum(bits.get(name, 0) for name in taken)
            trial = Trial(occupancy, list(moving), present, scaled_up=number % 2 == 1)
            for group, count in _run_trial(trial, moving, number, 8 if trials > 2 else 2).items():
                if group not in worst or count > len(worst[group].pods):
                    worst[group] = Harm(moving[group][:count], trial.explain_refusal(group), False)
        # No trial need have taken the one node that suits a pod.
        for group in groups:
            suitable = node_index.find_suitable(group)
            alone = [pod for pod in group.pods if not suitable & ~bits.get(pod.node, 0)]
            if alone and group not in worst and alone[0].node in self.at_risk:
                others = node_index.everything & ~bits[alone[0].node]
                worst[group] = Harm(alone, node_index.explain_refusal(group, others), False)
        return worst

    def _choose_taken(self, number: int) -> set[str]:
        """Picks the nodes that shrinks take in one trial: the fullest, then the next, and so on."""
        taken: set[str] = set()
        for node_change in self._changes:
            ranked = rank_by_pods(node_change.at_risk, self._on_node)
            start = number * node_change.removes
            taken.update(ranked[(start + n) % len(ranked)].name for n in range(node_change.removes))
        return taken


def _find_tested_labels(groups: Iterable[Group]) -> set[str]:
    keys = set()
    for group in groups:
        needs = group.needs
        choices = ((needs.selector,), needs.node_affinity or (), *group.reach)
        keys |= {test.key for choice in choices for selector in choice for test in selector}
        keys |= {term.key for term in (*needs.near, *needs.apart)} | {s.key for s in needs.spreads}
    return keys


def rank_by_pods(nodes: Sequence[Node], on_node: Mapping[str, Sequence[Pod]]) -> list[Node]:
    """Puts the nodes with the most evictable pods first."""
    return sorted(nodes, key=lambda node: -sum(map(is_evictable, on_node.get(node.name, ()))))


def _run_trial(
    trial: Trial, moving: Mapping[Group, Sequence[Pod]], number: int, width: int
) -> Mapping[Group, int]:
    """Counts the pods of each group that one order leaves over."""
    chance = Random(number)
    order = list(moving)
    last = order[number // 2 % len(order)] if order else None
    chance.shuffle(order)
    queue = [group for group in order for _ in moving[group]]
    if chance.random() < 0.5:
        chance.shuffle(queue)
    if number:
        queue.sort(key=lambda group: group is last)  # Each in turn gets what the others leave.
    # A pod that comes late still takes the place of one with a lower priority.
    queue.sort(key=lambda group: -group.needs.priority)
    left: dict[Group, int] = defaultdict(int)
    while queue:
        stuck: Counter[Group] = Counter()
        for group in queue:
            index = None if group in stuck else trial.choose(group, chance, width)
            if index is None:
                stuck[group] += 1
            else:
                trial.place(group, index)
        # Only affinity and spread can be satisfied by the pods that came later.
        progressed, queue = stuck.total() < len(queue), []
        for group, count in stuck.items():
            if progressed and (group.needs.near or group.needs.spreads):
                queue += [group] * count
            else:
                left[group] += count
    return left
