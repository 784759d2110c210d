"""Puts a plan in the terms of someone who has files and an applier, and no program or stack."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from nodeplan.files.encryption import ENCRYPTED
from nodeplan.kinds.pools import read_scaling
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, warning
from nodeplan.model.mismatches import UNSUBSTITUTED
from nodeplan.model.objects import Objects
from nodeplan.model.schema import to_camel_case
from nodeplan.model.values import replace
from nodeplan.model.words import format_count, format_list
from nodeplan.plan.appliers import Applier, Sync
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.policy import CAPACITY_LOSS

DESTROYED_FIRST = warning("destroyed-first", "A pool is destroyed before its successor has nodes")
ROLLING = warning("rollout-under-way", "A rollout is under way")

_FIXES = {
    "keep_cloud_resource": "Add or remove the annotation that keeps the cloud resource in a change "
    "of its own, before this one. Or use a new name.",
    "rotate=True": "Add a successor under a new name, and remove this one in a later change.",
    "maxPoolsAtOnce": "Split the change, and merge each part once the one before has rolled out.",
    "node_size": 'Give it the annotation nodeplan/node-size, such as {"vcpus": 8}.',
    "Output": "Correct the field or, if it is a ${VARIABLE}, give its value with --var.",
    "Autoscale(": "Write the count, or both of the autoscaler's bounds, as whole numbers.",
}
"""By a name that only a program can use, what to say in place of a fix that has it."""
_SETTINGS = {
    "nodeplan:maxCapacityLoss": "--max-capacity-loss",
    "nodeplan:workloadContexts": "--workload-context",
    "nodeplan:prices": "--prices",
    "from_yaml's `variables` or ": "",
}
"""A stack's settings, as a review spells them."""
_DETAILS = {
    "aks-default-replicas": "Cluster API fills in 1.",
    "gardener-no-replicas": "Without replicas a new deployment has no machines.",
}
"""By code, the details that would promise to keep a running count, which no applier does."""


def reword_problem(problem: Diagnostic) -> Diagnostic:
    """Replaces what only a program or a stack has by what files and `nodeplan review` have."""
    detail = _respell(_DETAILS.get(problem.code, problem.detail))
    summary, fix = _respell(problem.summary), _respell(_choose_fix(problem))
    return replace(problem, summary=summary, detail=detail, fix=fix, flag=None)


def _respell(text: str) -> str:
    for ours, theirs in _SETTINGS.items():
        text = text.replace(ours, theirs)
    return re.sub(r"\bmax_(surge|unavailable)\b", lambda name: to_camel_case(name[0]), text)


def _choose_fix(problem: Diagnostic) -> str:
    if problem.code == ENCRYPTED.name:
        return "Decrypt it with sops first, and review what that prints."
    if problem.code == CAPACITY_LOSS.name and not problem.address:
        return "Split the change, and add new pools before old ones go."
    if problem.code == CAPACITY_LOSS.name and "node_size" not in problem.fix:
        return "Review it with --context."
    return next((fix for name, fix in _FIXES.items() if name in problem.fix), problem.fix)


def mark_preexisting(
    draft: DraftPlan, known: Sequence[Diagnostic], new: Objects
) -> Iterator[Diagnostic]:
    """Marks the problems that the old side has too, if only under another name."""

    def identity(problem: Diagnostic, *, named: bool) -> object:
        thing = problem.object if named else (problem.object or "").partition("/")[0]
        return problem.code, thing, problem.field, problem.detail

    gone = (d for d in known if d.address and not new.get(Address.parse(d.address).key))
    old = {*(identity(d, named=True) for d in known), *(identity(d, named=False) for d in gone)}
    for each in draft.diagnostics:
        is_old = not old.isdisjoint(identity(each, named=named) for named in (True, False))
        if is_old or each.code == UNSUBSTITUTED.name:
            each = replace(each, severity="warning")
        if each.code == UNSUBSTITUTED.name:
            variable = "The applier may fill in this variable, but here it is compared as text."
            each = replace(each, detail=variable, fix="Give its value with --var.")
        yield replace(each, preexisting=is_old)


def warn_of_timing(draft: DraftPlan) -> Iterator[Diagnostic]:
    """Warns of what an applier does not wait for."""
    created: dict[str | None, list[str]] = {}
    for pool in (p for p in draft.pools if p.change and p.change.mode == "create"):
        created.setdefault(pool.plan.namespace, []).append(pool.plan.name)
    for pool in draft.pools:
        if pool.plan.impact == "destroy" and (names := created.get(pool.plan.namespace)):
            detail = f"It goes at once, without waiting for nodes in {format_list(names, 3)}."
            fix = "Add the new pool in one change, and remove this one in a later change."
            yield DESTROYED_FIRST(detail, fix, at=pool.address)
        if pool.rolling:
            detail = f"{pool.plan.label} is replacing machines now, and a sync does not wait."
            yield ROLLING(detail, "To keep the two apart, merge once it is done.", at=pool.address)


def reword_pool(pool: PlannedPool, *, is_live: bool) -> PlannedPool:
    """Gives an autoscaled pool its range, since files do not say how many machines it has."""
    if not (pool.change or pool.outgoing):
        return replace(pool, plan=replace(pool.plan, headline="keeps running, unmanaged"))
    old, headline = pool.change.before if pool.change else pool.outgoing[0], pool.plan.headline
    if is_live or old is None or not read_scaling(old).is_automatic:
        return pool
    limits, noun = read_scaling(old).range, old.kind.noun
    some = format_count(None, noun)
    if limits and limits["max"] is not None:
        some = f"{limits['min']} to {limits['max']} {noun}s"
    if pool.plan.impact not in ("grow", "shrink"):
        headline = re.sub(rf"\b\d+ {noun}s?\b", some, headline, count=1)
    plan = replace(
        pool.plan,
        headline=headline,
        nodes_replaced=None if pool.plan.impact in ("roll", "recreate") else 0,
        nodes_outdated=None if pool.plan.impact == "new-only" else 0,
    )
    is_loss = plan.impact in ("shrink", "recreate", "destroy")
    return replace(pool, plan=plan, outcome=replace(pool.outcome, uncertain=is_loss))


def describe_assumptions(sync: Sync, named: str | None, draft: DraftPlan) -> str:
    """Says what the review took for granted, as a sentence or two."""
    applier, reads = sync.applier, sync.is_live and sync.applier.parent
    does = "prunes" if sync.prune else "does not prune"
    does += " and forces" if sync.force and applier.can_force else " and does not force"
    if applier.name == Applier.name:
        said = f"Assumes an applier that {does}; --applier names yours."
    else:
        who = applier.title if named else f"{applier.title}, going by the objects' marks"
        unless = f"the objects or their {reads.kind}" if reads else "the objects"
        said = f"Predicts {who}. Assumes that it {does}, unless {unless} say otherwise."
    if sync.is_live:
        return said
    is_scaled = any(pool.plan.autoscale for pool in draft.pools)
    least = ", with each autoscaled pool at its minimum or stated count" if is_scaled else ""
    return f"{said} The cluster is taken to hold the old files{least}."
