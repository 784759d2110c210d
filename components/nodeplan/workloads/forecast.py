"""What the changes to a cluster's pools, taken together, do to its workloads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from nodeplan.model.plan import Finding, Workloads
from nodeplan.workloads.budgets import blockers
from nodeplan.workloads.inventory import Inventory
from nodeplan.workloads.pods import Owner, Pod
from nodeplan.workloads.stranding import NodeChange, Stranding, Verdict, fullest, is_evictable


def forecast(
    inventory: Inventory, node_changes: Sequence[NodeChange], *, complete: bool = True
) -> dict[str, Workloads]:
    """The result for each shift's pool. Unless `complete`, pools left out may bring more room."""
    on_node: dict[str, list[Pod]] = defaultdict(list)
    for pod in inventory.pods.values():
        on_node[pod.node].append(pod)

    def evictable(nodes: Iterable[str]) -> list[Pod]:
        return [pod for name in nodes for pod in on_node.get(name, ()) if is_evictable(pod)]

    stranding = Stranding(inventory, node_changes, on_node)
    single, joint = stranding.verdicts()
    stranded = [
        (verdict.pods[0].owner, verdict._replace(certain=verdict.certain and complete))
        for verdict in single
    ]
    concerned = evictable(node.name for s in node_changes for node in (*s.drained, *s.at_risk))
    homeless = {pod: verdict.certain for _, verdict in stranded for pod in verdict.pods}
    blocked = list(blockers(inventory, stranding.pod_index, set(concerned), homeless))
    results = {}
    for node_change in node_changes:
        drained = {node.name for node in node_change.drained}
        nodes = drained | {node.name for node in node_change.at_risk}
        likely = [
            node.name for node in fullest(node_change.at_risk, on_node)[: node_change.removes]
        ]
        counted = evictable((*drained, *likely))
        # Whether an update in place drains a node is up to its controller.
        sure = set() if node_change.returns else drained
        lost = _losses(inventory, evictable(sorted(nodes)), sure, keeps_disks=node_change.returns)
        short = (v.reason for v in joint if complete and any(p.node in drained for p in v.pods))
        results[node_change.pool] = Workloads(
            evicted=len(counted),
            owners=len({pod.owner for pod in counted}),
            exact=not node_change.removes and not node_change.returns,
            shortfall=next(short, None),
            stranded=_findings(stranded, nodes, drained),
            blocked=_findings(blocked, nodes, sure),
            data_lost=_findings(lost, nodes, sure),
        )
    return results


def _losses(
    inventory: Inventory, pods: Sequence[Pod], sure: Collection[str], *, keeps_disks: bool
) -> Iterator[tuple[Owner, Verdict]]:
    local: dict[tuple[Owner, bool], list[Pod]] = defaultdict(list)
    for pod in pods:
        certain = pod.node in sure
        volumes = (inventory.volume(pod, claim) for claim in pod.claims)
        if not keeps_disks and any(volume and volume.is_local for volume in volumes):
            local[pod.owner, certain].append(pod)
        elif pod.scratch and pod.owner.kind != "Pod":
            # Whether such a volume holds anything of worth is known only to its owner.
            yield pod.owner, Verdict([pod], f"may lose data in {pod.scratch}", False)
        if pod.owner.kind == "Pod":
            reason = f"has no controller, so it {'is' if certain else 'may be'} deleted for good"
            yield pod.owner, Verdict([pod], reason, certain)
    for (owner, certain), holders in local.items():
        count = len({pod.node for pod in holders})
        where = f"on {count} node{'' if count == 1 else 's'}"
        reason = f"{'loses' if certain else 'may lose'} its local volume {where}"
        yield owner, Verdict(holders, reason, certain)


def _findings(
    verdicts: Iterable[tuple[Owner, Verdict]], nodes: Collection[str], sure: Collection[str]
) -> tuple[Finding, ...]:
    """One pool's share of the verdicts, with one finding for a workload's certain ones and one
    for the rest."""
    merged: dict[tuple[Owner, bool], dict[str, set[Pod]]] = defaultdict(lambda: defaultdict(set))
    for owner, verdict in verdicts:
        if pods := [pod for pod in verdict.pods if pod.node in nodes]:
            certain = verdict.certain and any(pod.node in sure for pod in pods)
            merged[owner, certain][verdict.reason].update(pods)
    found = (
        Finding(
            namespace=owner.namespace,
            kind=owner.kind,
            name=owner.name,
            pods=len(set().union(*reasons.values())),
            reason=_joined(reasons),
            certain=certain,
        )
        for (owner, certain), reasons in merged.items()
    )
    return tuple(sorted(found, key=lambda f: (not f.certain, -f.pods, f.namespace, f.name, f.kind)))


def _joined(reasons: Mapping[str, object]) -> str:
    listed = list(reasons)
    more = f"; and {len(listed) - 2} more" if len(listed) > 2 else ""
    return "; ".join(listed[:2]) + more
