"""Whether a unit is ready, and whether the pools, Nodes and pods of earlier steps are healthy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.nodes import as_nodes
from nodeplan.kinds.protocol import Readiness, Unit
from nodeplan.model.manifest import note_unreadable, or_unknown
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan.model.words import format_count, format_list
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PodCounts, is_terminating
from nodeplan.plan.secret_facts import redact_report
from nodeplan.plan.selection import read_hold
from nodeplan.plan.writes import WriteSet

if TYPE_CHECKING:
    from nodeplan.workloads.inventory import Inventory


def judge_readiness(unit: Unit, live: Objects, *, rotating: bool = False) -> Readiness:
    """Whether its controllers have caught up, for the wait, the gate and `status` alike."""
    for manifest in unit.objects:
        found = live.get(manifest.key)
        if found is None or is_terminating(found):
            return Readiness("failed", f"{manifest} was deleted outside nodeplan")
    with note_unreadable() as unread:
        seen = unit.kind.readiness(unit, live, rotating=rotating)
        message = redact_report(seen.message, unit, live)
        return seen if message == seen.message else replace(seen, message=message)
    return Readiness("waiting", f"the field {unread[-1]} cannot be read")


def collect_pod_counts(drafts: Iterable[DraftPlan]) -> dict[str, PodCounts]:
    return {context: each for draft in drafts for context, each in draft.pod_counts.items()}


def count_pods(inventory: Inventory) -> PodCounts:
    counts = PodCounts(Counter(), Counter())
    pods = ((pod.owner, pod.started) for pod in inventory.pods.values() if not pod.terminating)
    for owner, started in (*pods, *((owner, False) for owner in inventory.unplaced.values())):
        counter = counts.running if started else counts.pending
        counter[f"{owner.kind} {owner.namespace}/{owner.name}"] += 1
    return counts


def find_pool_faults(
    write_set: WriteSet, live: Objects, inventory: Inventory | None
) -> Iterator[Readiness]:
    """What is wrong with a write set's pool, as it is now. A held one is another's concern."""
    assert write_set.unit is not None
    objects = tuple(live.get(each.key) or each for each in write_set.unit.objects)
    unit = replace(write_set.unit, objects=objects)
    if read_hold(unit.objects):
        return
    seen = judge_readiness(unit, live, rotating=write_set.rotating)
    if seen.state != "ready":
        message = Redactor.of(write_set.item, unit).redact(seen.message)
        yield replace(seen, message=f"{unit.key} is not ready: {message}")
    elif inventory and (kind := as_nodes(unit)):
        wanted = or_unknown(kind.nodes, unit, live)
        nodes = inventory.find(wanted) if wanted else []
        if unready := [node.name for node in nodes if not node.ready]:
            yield Readiness(
                "waiting", f"{unit.key} has Nodes that are not Ready: {format_list(unready)}"
            )


def find_pod_faults(before: PodCounts, now: PodCounts) -> Iterator[Readiness]:
    """Workloads that have lost running pods to pending ones. Growth and old trouble are neither."""
    stranded = (before.running - now.running) & (now.pending - before.pending)
    for name, count in sorted(stranded.items()):
        yield Readiness(
            "waiting", f"{name} has {format_count(count, 'pod')} pending that ran before"
        )
