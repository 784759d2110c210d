"""Adds the forecast of workloads to the pools of a plan, and applies the policy on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from nodeplan.kinds.nodes import as_nodes, find_evicting_taints
from nodeplan.kinds.pools import as_pool, count_declared
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.diagnostics import (
    UNCHECKED,
    Diagnostic,
    NodeplanError,
    error,
    has_errors,
    warning,
)
from nodeplan.model.manifest import or_unknown
from nodeplan.model.plan import Workloads
from nodeplan.model.values import Struct, replace
from nodeplan.model.words import format_list, suggest_nearest
from nodeplan.plan.consent import add_consent_need
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.health import count_pods
from nodeplan.plan.inputs import Settings
from nodeplan.plan.secret_facts import build_fact_redactor

if TYPE_CHECKING:
    from nodeplan.workloads.inventory import Inventory
    from nodeplan.workloads.stranding import NodeChange

AT_RISK = warning("workloads-at-risk", "A change puts workloads at risk")
REFUSED = error("workload-policy", "The workload policy refuses the change")
OVERRIDDEN = warning("workload-policy-overridden", "The workload policy is overridden")
DRAIN_BLOCKED = error("drain-blocked", "A disruption budget stands in the way of emptying a pool")
UNUSED_CONTEXT = warning("unused-workload-context", "A workload context matches no pool")

ANY_POOL = "*"
"""As a key of the contexts, stands for every pool that no other key names."""
_OVERRIDE = "--override-policy"

Reader = Callable[[str], "Inventory"]
"""Gives the workload cluster of a context, or raises NodeplanError."""


class _PoolSlot(Struct):
    """A pool, by its place in a draft."""

    draft: DraftPlan
    index: int

    @property
    def pool(self) -> PlannedPool:
        return self.draft.pools[self.index]

    @property
    def unit(self) -> Unit | None:
        declared = self.pool.change.after if self.pool.change else None
        return declared or next(iter(self.pool.outgoing), None)

    @property
    def loses(self) -> bool:
        """Whether pods must leave any of its machines."""
        pool, scope = self.pool, self.draft.scope
        # A machine that is out of service is no capacity, but it may still have pods and volumes.
        has_any = pool.plan.before.nodes != 0 or pool.out_of_service != 0
        if pool.disrupts:
            return has_any
        tainted = pool.change and scope and or_unknown(find_evicting_taints, pool.change, scope)
        return bool(tainted) and has_any

    def list_endings(self) -> list[Change]:
        """What becomes of each outgoing unit first: it is emptied, or else deleted."""
        found = []
        for old in self.pool.outgoing if self.pool.disrupts else ():
            write_set = self.draft.write_set(old.key)
            emptied = write_set.unit if write_set and write_set.retires else None
            found.append(Change(mode="update" if emptied else "delete", before=old, after=emptied))
        return found


def _list_context_keys(pool: PlannedPool) -> list[str]:
    """What the config may call its workload cluster, the most exact first."""
    named = [pool.cluster.key.label] if pool.cluster else []
    return [*named, pool.plan.namespace or "", ANY_POOL]


def find_context(pool: PlannedPool | None, settings: Settings) -> str | None:
    """The context in which a pool's Nodes are read."""
    contexts, keys = settings.workload_contexts, _list_context_keys(pool) if pool else ()
    return next((contexts[key] for key in keys if key in contexts), None)


def foresee(drafts: Sequence[DraftPlan], settings: Settings, read: Reader) -> list[Diagnostic]:
    """Fills in the drafts' pools. A cluster is read only if pods must leave one of its pools."""
    if not settings.workload_contexts:
        detail = "nodeplan:workloadPolicy is enforce, but no workload cluster is named."
        fix = "Set nodeplan:workloadContexts."
        return [UNCHECKED(detail, fix)] if settings.enforces_workloads else []
    members = [_PoolSlot(draft, index) for draft in drafts for index in range(len(draft.pools))]
    clusters: dict[str, list[_PoolSlot]] = defaultdict(list)
    for member in members:
        if (
            member.unit
            and as_pool(member.unit)
            and (context := find_context(member.pool, settings))
        ):
            clusters[context].append(member)
    found: list[Diagnostic] = []
    for context, some in clusters.items():
        for member, result in _forecast_cluster(context, some, read):
            if isinstance(result, Workloads):
                result = _conceal_forecast(result, member.pool)
                plan = replace(member.pool.plan, workloads=result)
                member.draft.pools[member.index] = add_consent_need(replace(member.pool, plan=plan))
                found += _check_drain(member, result, settings)
            found += _apply_policy(member.pool, result, settings)
    if not settings.provisional and not any(has_errors(draft.diagnostics) for draft in drafts):
        found += _check_unused_contexts(members, settings)
    return found


def _conceal_forecast(result: Workloads, pool: PlannedPool) -> Workloads:
    """Hides a secret type that pods select, and the room from which a size could be worked out."""
    redact = build_fact_redactor(pool.secret_facts).redact
    stranded = tuple(replace(each, reason=redact(each.reason)) for each in result.stranded)
    if result.shortfall and (pool.plan.secret_size or pool.plan.secret_count):
        result = replace(result, shortfall="the pods need more than will be free for them")
    return replace(result, stranded=stranded)


def _forecast_cluster(
    context: str, members: Sequence[_PoolSlot], read: Reader
) -> Iterator[tuple[_PoolSlot, Workloads | Diagnostic]]:
    """For each pool that loses machines, its forecast or why there is none."""
    # Most plans read no workloads, and need not wait for these.
    from nodeplan.workloads.forecast import forecast
    from nodeplan.workloads.node_changes import NodesNotFound, derive_node_change

    for member in members:
        if member.loses and not as_nodes(member.unit):
            why = f"nodeplan cannot tell which Nodes a {member.pool.plan.kind} holds."
            yield (
                member,
                _report_unchecked(member, why, "See to what runs on its machines yourself."),
            )
    members = [member for member in members if as_nodes(member.unit)]
    losing = [member for member in members if member.loses]
    if not losing:
        return
    try:
        inventory = read(context)
    except NodeplanError as failure:
        cause = failure.diagnostics[0]
        why = f"{cause.summary}: {cause.detail}"
        yield from ((member, _report_unchecked(member, why, cause.fix)) for member in losing)
        return

    losing[0].draft.pod_counts[context] = count_pods(inventory)
    node_changes: list[NodeChange] = []
    for member in members:
        pool, scope = member.pool, member.draft.scope
        assert scope is not None
        outgoing = member.list_endings() if member.loses else ()
        try:
            name = str(pool.address)
            if found := or_unknown(
                derive_node_change, name, pool.change, outgoing, scope, inventory
            ):
                node_changes.append(found)
                continue
            why = "Its size or its new Nodes depend on values that are not known yet."
            fix = "Plan again once they are; an apply checks before it writes."
        except NodesNotFound as missing:
            why = f"The context {context} has no Node of {missing.unit.key.name}."
            fix = "Check that nodeplan:workloadContexts names the cluster that this pool serves."
        if member.loses:
            yield member, _report_unchecked(member, why, fix)
    results = forecast(inventory, node_changes, complete=len(node_changes) == len(members))
    for member in losing:
        if result := results.get(str(member.pool.address)):
            yield member, result


def _report_unchecked(member: _PoolSlot, why: str, fix: str) -> Diagnostic:
    detail = f"What happens to its pods is not known. {why}"
    return UNCHECKED(detail, fix, at=member.pool.address)


def _check_drain(member: _PoolSlot, result: Workloads, settings: Settings) -> Iterator[Diagnostic]:
    """Refuses to empty a pool whose drain cannot succeed, as emptying needs no consent.

    A controller that is known to wait for the budget does no harm, and is left to it.
    """
    blocked = next((finding for finding in result.blocked if finding.certain), None)
    scope = member.draft.scope
    for ending in member.list_endings() if blocked else ():
        old = ending.before
        kind = as_nodes(old)
        assert old and scope and kind
        starts = ending.after is not None and count_declared(old) != 0
        if starts and kind.drain(ending, scope).may_force:
            code = OVERRIDDEN if settings.options.override_policy else DRAIN_BLOCKED
            detail = f"{old.key.name} would be emptied. {blocked}."
            fix = "Let the budget allow a disruption."
            yield code(detail, fix, at=member.pool.address, flag=_OVERRIDE)


def _apply_policy(
    pool: PlannedPool, result: Workloads | Diagnostic, settings: Settings
) -> Iterator[Diagnostic]:
    options = settings.options
    enforced = settings.enforces_workloads and not options.destroy
    code = OVERRIDDEN if options.override_policy else REFUSED
    if isinstance(result, Diagnostic):
        yield result
        if enforced:
            detail = "nodeplan:workloadPolicy is enforce, and this pool's pods are unchecked."
            yield code(detail, "Let the check run.", at=pool.address, flag=_OVERRIDE)
        return
    certain = [str(finding) for finding in result.findings if finding.certain]
    certain[:0] = filter(None, [result.shortfall])
    fix = "Give the pods somewhere to go, or change them or their budgets first."
    if certain and enforced:
        yield code(f"{format_list(certain, separator='; ')}.", fix, at=pool.address, flag=_OVERRIDE)
    elif result.findings:
        sure = sum(finding.certain for finding in result.findings)
        detail = f"Findings: {sure} certain, {len(result.findings) - sure} possible."
        detail += f" Some pod will fit nowhere: {result.shortfall}." if result.shortfall else ""
        yield AT_RISK(detail, fix, at=pool.address)


def _check_unused_contexts(
    members: Sequence[_PoolSlot], settings: Settings
) -> Iterator[Diagnostic]:
    """Reports each context's key that fits no pool, as a slip would switch the check off."""
    known = {key for member in members for key in _list_context_keys(member.pool)}
    for key in settings.workload_contexts:
        if members and key not in known:
            fix = suggest_nearest(key, known, "Use namespace/cluster, or namespace.")
            yield UNUSED_CONTEXT(f"nodeplan:workloadContexts has the key {key}.", fix)
