"""The disruption budgets that would stop a drain."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from nodeplan.workloads.inventory import Budget, Inventory
from nodeplan.workloads.pod_index import PodIndex
from nodeplan.workloads.pods import Owner, Pod
from nodeplan.workloads.stranding import Verdict


def blockers(
    inventory: Inventory,
    pod_index: PodIndex,
    evicted: Collection[Pod],
    stranded: Mapping[Pod, bool],
) -> Iterator[tuple[Owner, Verdict]]:
    """`stranded` says of each pod that may fit nowhere whether that is certain."""
    by_profile: dict[int, list[Pod]] = defaultdict(list)
    for pod in inventory.pods.values():
        by_profile[pod_index.profile[pod]].append(pod)
    first: dict[Pod, Budget] = {}
    for budget in inventory.budgets.values():
        covered = [pod for n in sorted(pod_index.matching(budget.peers)) for pod in by_profile[n]]
        # The eviction of a pod that has not started asks no budget.
        held = [pod for pod in covered if pod in evicted and pod.started]
        shared = [pod for pod in held if first.setdefault(pod, budget) is not budget]
        if shared:
            other = first[shared[0]].owner.name
            reason = f"covers the same pods as {other}, and a pod with two cannot be evicted"
            yield budget.owner, Verdict(shared, reason, True)
            continue
        allowed = _allowed(budget, covered) if budget.allowed is None else budget.allowed
        ready = [pod for pod in held if pod.ready]
        lost = [stranded[pod] for pod in ready if pod in stranded]
        if allowed <= 0 and (ready or (held and not budget.lets_unready_go)):
            # An unready pod may go while the rest meet the budget.
            yield budget.owner, Verdict(ready or held, "allows 0 disruptions", bool(ready))
        elif 0 < allowed < len(ready) and len(lost) >= allowed:
            noun = "disruption" if allowed == 1 else "disruptions"
            reason = f"allows {allowed} {noun}, which pods that fit nowhere use up"
            yield budget.owner, Verdict(ready, reason, sum(lost) > allowed)


def _allowed(budget: Budget, covered: Sequence[Pod]) -> int:
    expected = [pod for pod in covered if not pod.terminating]
    healthy = sum(pod.ready and pod.started for pod in expected)
    if budget.max_unavailable is not None:
        return healthy - len(expected) + _share(budget.max_unavailable, expected)
    return healthy - _share(budget.min_available or 0, expected)


def _share(value: int | str, pods: Iterable[Pod]) -> int:
    if isinstance(value, str) and value.endswith("%"):
        return math.ceil(int(value[:-1]) * len(list(pods)) / 100)
    return int(value)
