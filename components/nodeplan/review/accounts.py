"""Adds what the families can tell of changed objects that no stack would declare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.kinds.accounts import Account, Accounting, Edit, Sides
from nodeplan.kinds.comparison import flatten_fields
from nodeplan.kinds.protocol import Change, Difference, Read
from nodeplan.kinds.registry import list_kinds_with
from nodeplan.model.manifest import Key, Manifest, format_path, until_unreadable
from nodeplan.model.objects import Scope
from nodeplan.model.plan import REFUSED, Action
from nodeplan.model.values import replace
from nodeplan.model.words import format_list
from nodeplan.plan.consent import add_consent_need
from nodeplan.plan.containers import OtherDeletion, add_losses
from nodeplan.plan.describe import describe_fields, describe_object
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage
from nodeplan.plan.machines import plan_pool
from nodeplan.review.sides import Side
from nodeplan.review.unjudged import NOT_JUDGED


def list_reads(*sides: Side) -> Iterator[Read]:
    for kind in list_kinds_with(Accounting):
        if any(side.objects.of(r.group, r.kind) for r in kind.review_reads for side in sides):
            yield from kind.review_reads


def add_accounts(
    old: Side, new: Side, inputs: PlanInputs, draft: DraftPlan
) -> tuple[DraftPlan, set[Key]]:
    """Adds their pools, changes and problems to the draft, and gives the objects accounted for."""
    if draft.scope is None:
        return draft, set()
    sides, judged, going = _build_sides(old, new, inputs, draft, draft.scope), set[Key](), []
    for kind in list_kinds_with(Accounting):
        for account in until_unreadable(kind.accounts, sides):
            pools = list(_plan_pools(account, len(draft.pools), inputs, sides.scope))
            draft.pools += pools
            draft.diagnostics += account.problems
            if account.unjudged:
                names = format_list(dict.fromkeys(map(format_path, account.unjudged)))
                detail = f"nodeplan cannot tell what comes of {names}."
                fix = "Judge that yourself. With --context, the review sees the cluster too."
                draft.diagnostics.append(NOT_JUDGED(detail, fix, at=account.key))
            edit = sides.edits.get(account.key)
            if edit and (manifest := edit.new or edit.old):
                action: Action = "create" if not edit.old else "update" if edit.new else "delete"
                shown = describe_fields(kind, manifest, edit.old, edit.differences, inputs)
                shown = [replace(each, managers=()) for each in shown]
                change = describe_object(inputs, kind, account.key, manifest, action, shown)
                is_pool = any(pool.address.key == account.key for pool in pools)
                draft.changes.append(
                    change if is_pool else replace(change, pool=None, pool_address=None)
                )
            judged.add(account.key)
            going += [OtherDeletion("", account.takes, None)] if account.takes else []
    return add_losses(draft, inputs, going), judged


def _build_sides(old: Side, new: Side, inputs: PlanInputs, draft: DraftPlan, scope: Scope) -> Sides:
    sync, live = inputs.sync, inputs.live
    assert sync is not None
    refused = {change.address for change in draft.changes if change.cause == REFUSED}
    edits = {key: Edit(old.objects.get(key), None) for key in sync.removed}
    for will in new.objects:
        if (was := old.objects.get(will.key)) == will or str(inputs.address(will.key)) in refused:
            continue
        # What is new to the files may be in the cluster already.
        found = live.get(will.key)
        handling = sync.handling(found or was or will, will, live)
        if not ((found or was) and handling.ignored):
            differences = _find_differences(was or found, will, removals=was is not None)
            edits[will.key] = Edit(was or found, will, differences, handling.force)
    before = live.changed(old.objects)
    after = before.changed(filter(None, (each.new for each in edits.values())), sync.removed)
    return Sides(edits=edits, before=before, after=after, scope=scope)


def _find_differences(
    was: Manifest | None, will: Manifest, *, removals: bool
) -> Sequence[Difference]:
    before, after = flatten_fields(was) if was else {}, flatten_fields(will)
    changed = (
        at for at in (before | after if removals else after) if before.get(at) != after.get(at)
    )
    return [Difference(will.key, at, before.get(at), after.get(at)) for at in changed]


def _plan_pools(
    account: Account, track: int, inputs: PlanInputs, scope: Scope
) -> Iterator[PlannedPool]:
    for phase, changes in enumerate(account.phases):
        for change in changes:
            yield replace(
                add_consent_need(_plan_pool(change, inputs, scope)), track=track, phase=phase
            )


def _plan_pool(change: Change, inputs: PlanInputs, scope: Scope) -> PlannedPool:
    if change.after:
        lineage = Lineage(change.after.key, unit=change.after, current=change.before)
        pool = plan_pool(lineage, change, (), inputs, scope)
    else:
        assert change.before is not None
        lineage = Lineage(change.before.key, outgoing=[change.before])
        pool = plan_pool(lineage, None, [(change.before, "destroy")], inputs, scope)
    return replace(pool, consented=True)
