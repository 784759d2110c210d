"""What the changes to a cluster's pools, taken together, do to its workloads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from nodeplan.kinds.nodes import Drain
from nodeplan.model.plan import Finding, Workloads
from nodeplan.model.values import replace
from nodeplan.model.words import format_count, format_list
from nodeplan.workloads.budgets import Bypass, find_blockers, find_bypassed, find_covered_pods
from nodeplan.workloads.inventory import Inventory
from nodeplan.workloads.pods import Owner, Pod
from nodeplan.workloads.stranding import Harm, NodeChange, Stranding, is_evictable, rank_by_pods

_USUAL = Drain()


def forecast(
    inventory: Inventory, node_changes: Sequence[NodeChange], *, complete: bool = True
) -> dict[str, Workloads]:
    """Forecasts each changed pool. Unless `complete`, pools left out may bring more room."""
    on_node: dict[str, list[Pod]] = defaultdict(list)
    for pod in inventory.pods.values():
        on_node[pod.node].append(pod)

    def evictable(nodes: Iterable[str]) -> list[Pod]:
        return [pod for name in nodes for pod in on_node.get(name, ()) if is_evictable(pod)]

    expelled = {pod: how for each in node_changes for pod, how in _find_expelled(each, on_node)}
    stranding = Stranding(inventory, node_changes, on_node, expelled)
    single, joint = stranding.judge()
    stranded = [each._replace(certain=each.certain and complete) for each in single]
    homeless = {pod: each.certain for each in stranded for pod in each.pods}
    drains = {name: each.drains.get(name, _USUAL) for each in node_changes for name in each.emptied}
    leaving = evictable(drains)
    undrained = {pod: how for pod in leaving if (how := _find_bypass(pod, drains[pod.node]))}
    bypasses = undrained | expelled
    unasked = {pod for pod, how in bypasses.items() if how.certain}
    budgets = find_covered_pods(inventory, stranding.pod_index)
    blocked = list(find_blockers(budgets, set(leaving) - unasked, homeless))
    blocked += (each for pod in leaving for each in _find_pins(pod, drains, inventory))
    passed = list(find_bypassed(budgets, bypasses))
    endangered = stranding.gone | stranding.at_risk
    doomed = {claim: homes for claim, homes in inventory.list_local_claims() if homes <= endangered}

    results = {}
    for change in node_changes:
        drained = [node.name for node in change.drained]
        likely = [node.name for node in rank_by_pods(change.at_risk, on_node)[: change.removes]]
        tainted = {pod for pod in evictable(n.name for n in change.changed) if pod in expelled}
        ours = tainted | set(evictable(change.emptied))
        moved = tainted | set(evictable(drained))
        # Whether an update in place drains a node is up to its controller.
        sure = tainted if change.returns else moved
        evicted = moved | set(evictable(likely))
        going = set() if change.returns else set(change.emptied)
        volumes, volumes_lost = _find_lost_volumes(doomed, going, stranding.gone, on_node)
        other_data = _merge_harms(_find_other_losses(ours, sure), ours, sure)
        short = (v.reason for v in joint if complete and not moved.isdisjoint(v.pods))
        caveat = next((drain.may_force for drain in change.drains.values() if drain.may_force), "")
        obstacles = _merge_harms(blocked, ours, sure - bypasses.keys())
        if caveat:
            obstacles = tuple(replace(f, reason=f"{f.reason}, but {caveat}") for f in obstacles)
        results[change.pool] = Workloads(
            evicted=len(evicted),
            owners=len({pod.owner for pod in evicted}),
            undrained=len(evicted & unasked),
            exact=not change.removes and not change.returns,
            shortfall=next(short, None),
            stranded=_merge_harms(stranded, ours, moved),
            blocked=obstacles,
            bypassed=_merge_harms(passed, ours, sure),
            data_lost=_sort_findings([*volumes, *other_data]),
            volumes_lost=volumes_lost,
        )
    return results


def _find_expelled(
    change: NodeChange, on_node: Mapping[str, Sequence[Pod]]
) -> Iterator[tuple[Pod, Bypass]]:
    """Finds the pods that a new NoExecute taint evicts. A timed toleration only delays that."""
    for taint in change.evicting:
        how = Bypass(f"the taint {taint} evicts its pods at once", True, "the taint")
        for pod in (pod for node in change.changed for pod in on_node.get(node.name, ())):
            if not any(each.lasts and each.covers(taint) for each in pod.needs.tolerations):
                yield pod, how


def _find_bypass(pod: Pod, drain: Drain) -> Bypass | None:
    """Says how the pod goes, if its node's drain does not evict it."""
    for key, value in drain.skipped_pods.items():
        if pod.labels.get(key) == value:
            return Bypass(f"a pod with {key}={value} dies with its machine", True, pod.node)
    if drain.happens is None:
        return Bypass("the nodes may go without a drain", False, pod.node)
    return None if drain.happens else Bypass("the nodes go without a drain", True, pod.node)


def _find_pins(pod: Pod, drains: Mapping[str, Drain], inventory: Inventory) -> Iterator[Harm]:
    held_by, why = drains[pod.node].held_by, "has the annotation do-not-disrupt"
    if "Node" in held_by and inventory.nodes[pod.node].pinned:
        yield Harm([pod], f"runs on {pod.node}, which {why}", True)
    elif "Pod" in held_by and pod.pinned:
        yield Harm([pod], why, True)


def _find_lost_volumes(
    doomed: Mapping[Owner, frozenset[str]],
    going: Collection[str],
    removed: Collection[str],
    on_node: Mapping[str, Sequence[Pod]],
) -> tuple[list[Finding], int]:
    """Finds the local volumes on the nodes `going`, by workload, and counts those sure to go.

    `doomed` are the claims with no copy on a node that is sure to stay.
    """
    users: dict[Owner, list[Pod]] = defaultdict(list)
    for node, pods in on_node.items() if doomed else ():
        for pod, name in ((each, name) for each in pods for name in each.claims):
            claim = Owner(pod.owner.namespace, "PersistentVolumeClaim", name)
            if claim in doomed and (doomed[claim] or node in going):
                users[claim].append(pod)
    nodes_of: dict[tuple[Owner, bool], set[str]] = defaultdict(set)
    pods_of: dict[tuple[Owner, bool], set[Pod]] = defaultdict(set)
    lost = 0
    for claim, named in doomed.items():
        homes = named or {pod.node for pod in users[claim]}
        if here := {name for name in homes if name in going}:
            certain = all(name in removed for name in homes)
            lost += certain
            # The data of a claim that no pod uses now goes all the same.
            key = (users[claim][0].owner if users[claim] else claim), certain
            nodes_of[key] |= here
            pods_of[key].update(users[claim])
    found = []
    for (owner, certain), nodes in nodes_of.items():
        where = f"on {format_count(len(nodes), 'node')}"
        reason = f"{'loses' if certain else 'may lose'} its local volume {where}"
        count = len(pods_of[owner, certain])
        found.append(Finding(**owner._asdict(), pods=count, reason=reason, certain=certain))
    return found, lost


def _find_other_losses(pods: Collection[Pod], sure: Collection[Pod]) -> Iterator[Harm]:
    for pod in sorted(pods, key=lambda pod: pod.scratch):
        if pod.owner.kind == "Pod":
            fate = "is deleted for good" if pod in sure else "may be deleted for good"
            yield Harm([pod], f"has no controller, so it {fate}", pod in sure)
        elif pod.scratch:
            # Whether such a volume holds anything of worth is known only to its owner.
            yield Harm([pod], f"may lose data in {pod.scratch}", False)


def _merge_harms(
    harms: Iterable[Harm], ours: Collection[Pod], sure: Collection[Pod]
) -> tuple[Finding, ...]:
    """Merges a pool's share of the harms: for each workload, the certain ones and the rest."""
    merged: dict[tuple[Owner, bool], dict[str, set[Pod]]] = defaultdict(lambda: defaultdict(set))
    for harm in harms:
        if pods := [pod for pod in harm.pods if pod in ours]:
            certain = harm.certain and any(pod in sure for pod in pods)
            merged[harm.budget or pods[0].owner, certain][harm.reason].update(pods)
    return _sort_findings(
        Finding(
            **owner._asdict(),
            pods=len(set().union(*reasons.values())),
            reason=format_list(reasons, 2, "; "),
            certain=certain,
        )
        for (owner, certain), reasons in merged.items()
    )


def _sort_findings(found: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(found, key=lambda f: (not f.certain, -f.pods, f.namespace, f.name, f.kind)))
