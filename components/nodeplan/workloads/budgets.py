"""The disruption budgets that would stop a drain, and those that nobody asks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodeplan.model.words import format_count
from nodeplan.workloads.inventory import Budget, Inventory
from nodeplan.workloads.pod_index import PodIndex
from nodeplan.workloads.pods import Pod
from nodeplan.workloads.stranding import Harm


class Bypass(NamedTuple):
    """How a pod goes without its budget being asked."""

    cause: str
    """Completes "is not asked: ..."."""
    certain: bool
    moment: str
    """Equal for the pods that go at the same time."""


Covered = Sequence[tuple[Budget, Sequence[Pod]]]


def find_covered_pods(inventory: Inventory, pod_index: PodIndex) -> Covered:
    """Pairs each budget with the pods that it selects."""
    by_profile: dict[int, list[Pod]] = defaultdict(list)
    for pod in inventory.pods.values():
        by_profile[pod_index.profile[pod]].append(pod)
    profiles = ((b, sorted(pod_index.find_matching(b.peers))) for b in inventory.budgets.values())
    return [(budget, [pod for n in some for pod in by_profile[n]]) for budget, some in profiles]


def find_bypassed(budgets: Covered, bypasses: Mapping[Pod, Bypass]) -> Iterator[Harm]:
    """Finds the budgets that lose more pods than they allow, since no drain asks them."""
    for budget, covered in budgets:
        going = [pod for pod in covered if pod in bypasses and pod.ready and pod.started]
        if going and len(going) > (allowed := _count_allowed(budget, covered)):
            together = Counter(bypasses[pod].moment for pod in going if bypasses[pod].certain)
            certain = any(count > allowed for count in together.values())
            first = max((bypasses[pod] for pod in going), key=lambda each: each.certain)
            reason = f"{'is not' if first.certain else 'may not be'} asked: {first.cause}"
            yield Harm(going, reason, certain, budget.owner)


def find_blockers(
    budgets: Covered, evicted: Collection[Pod], stranded: Mapping[Pod, bool]
) -> Iterator[Harm]:
    """Finds the budgets that refuse an eviction.

    `stranded` says of each pod that may fit nowhere whether that is certain.
    """
    first: dict[Pod, Budget] = {}
    for budget, covered in budgets:
        # The eviction of a pod that has not started asks no budget.
        held = [pod for pod in covered if pod in evicted and pod.started]
        shared = [pod for pod in held if first.setdefault(pod, budget) is not budget]
        if shared:
            other = first[shared[0]].owner.name
            reason = f"covers the same pods as {other}, and a pod with two cannot be evicted"
            yield Harm(shared, reason, True, budget.owner)
            continue
        allowed = _count_allowed(budget, covered)
        ready = [pod for pod in held if pod.ready]
        lost = [stranded[pod] for pod in ready if pod in stranded]
        if allowed <= 0 and (ready or (held and not budget.lets_unready_go)):
            # An unready pod may go while the rest meet the budget.
            yield Harm(ready or held, "allows 0 disruptions", bool(ready), budget.owner)
        elif 0 < allowed < len(ready) and len(lost) >= allowed:
            reason = (
                f"allows {format_count(allowed, 'disruption')}, which pods that fit nowhere use up"
            )
            yield Harm(ready, reason, sum(lost) > allowed, budget.owner)


def _count_allowed(budget: Budget, covered: Sequence[Pod]) -> int:
    if budget.allowed is not None:
        return budget.allowed
    expected = [pod for pod in covered if not pod.terminating]
    healthy = sum(pod.ready and pod.started for pod in expected)
    if budget.max_unavailable is not None:
        return healthy - len(expected) + budget.max_unavailable.count_among(len(expected))
    return healthy - budget.min_available.count_among(len(expected))
