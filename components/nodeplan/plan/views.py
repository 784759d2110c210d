"""Plans a view, which owns one field of another's object, and the pools that come after it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.kinds.deployers import DEPLOYERS
from nodeplan.kinds.protocol import Change
from nodeplan.kinds.views import as_view
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import or_unknown, until_unreadable
from nodeplan.model.objects import Scope
from nodeplan.model.plan import Action
from nodeplan.model.values import replace
from nodeplan.plan.declared import check_health
from nodeplan.plan.describe import describe_fields, describe_object
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage
from nodeplan.plan.machines import judge_pool
from nodeplan.plan.other_writers import ALSO_DEPLOYED
from nodeplan.plan.reach import REACHES_HELD
from nodeplan.plan.selection import find_reachable, read_hold
from nodeplan.plan.writes import Write, WriteSet, freeze

CIRCULAR = error("waits-in-a-circle", "A version depends on a pool that waits for it")
OUTPACED = error("topology-outpaces-limit", "A topology upgrades more pools at once than allowed")


def link(everything: Sequence[Lineage], inputs: PlanInputs, draft: DraftPlan) -> None:
    """Makes each declared pool wait for the view that it names, if that is declared too."""
    views = {e.base: kind for e in everything if e.item and (kind := as_view(e.kind))}
    for kind in set(views.values()):
        for each in everything:
            key = or_unknown(kind.awaited_by, each.unit) if each.unit else None
            if key is None or key not in views:
                continue
            pool, view = inputs.address(each.base), inputs.address(key)
            if pool in find_reachable([view], draft.waits_for):
                detail = f"It depends on {each.base}, which is written only once this is ready."
                fix = "Remove that dependency. To change the pool first, use an apply of its own."
                draft.diagnostics.append(CIRCULAR(detail, fix, at=view))
            else:
                each.awaits = (key,)
                draft.waits_for[pool].add(view)


def plan_view(
    lineage: Lineage, change: Change, inputs: PlanInputs, draft: DraftPlan
) -> Iterator[Diagnostic]:
    """Adds the change and its write set to the draft, and yields its problems."""
    item, unit, kind = lineage.item, change.unit, lineage.kind
    live, recorded = inputs.live.get(unit.key), inputs.recorded.get(unit.key)
    record = kind.comparable(unit.primary).annotated(
        {
            marks.OWNER: inputs.settings.owner,
            marks.CLUSTER: inputs.snapshot.uid,
            marks.RETAIN: "true",
            marks.SECRET_FIELDS: unit.primary.annotation(marks.SECRET_FIELDS),
        }
    )
    write = Write(manifest=record, recorded=recorded)
    if recorded and recorded.manifest == record and change.mode == "none":
        write = freeze(recorded)
    write_set = WriteSet(
        writes=(write,), base=lineage.base, unit=unit, before=change.before, item=item
    )
    draft.write_sets.append(write_set)
    fields = describe_fields(kind, unit.primary, live, change.differences, inputs, change)
    if fields or not recorded:
        action: Action = "update" if fields else "adopt"
        draft.changes.append(describe_object(inputs, kind, unit.key, record, action, fields))
    yield from check_health(lineage, change, inputs)
    if live and (
        tool := next((tool for tool in DEPLOYERS if tool.find_tracking_marks(live)), None)
    ):
        yield ALSO_DEPLOYED(
            f"{tool.name} deploys its {live.get('status.storedIn.kind')} from the "
            f"{tool.name_source(live)}, and would set the version back in the middle of an "
            "upgrade.",
            "Raise the version in that source instead, or make that tool ignore the field.",
            at=unit.key,
        )


def plan_followers(
    leader: PlannedPool, inputs: PlanInputs, scope: Scope, draft: DraftPlan
) -> Iterator[Diagnostic]:
    """Adds the pools that a controller changes by itself after this one, and yields problems."""
    change = leader.change
    if not (change and change.after and (kind := as_view(change.after.kind))):
        return
    waiting = [awaited for awaited in draft.waits_for.values() if leader.address in awaited]
    width = 0
    for group in until_unreadable(kind.followers, change, scope):
        width += min(group.at_once, len(group.changes))
        last = leader.address
        for each in group.changes:
            assert each.before is not None
            lineage = Lineage(key := each.before.key, current=each.before)
            beside = replace(inputs, providers={**inputs.providers, key: leader.address.provider})
            pool = judge_pool(lineage, each, (), beside, scope)
            plan = replace(pool.plan, outside=True)
            draft.pools.append(
                replace(pool, plan=plan, led_by=leader.address.key, rank=leader.rank)
            )
            if hold := read_hold(each.before.objects):
                detail = f"It is {hold}. Its controller would change it after {leader.address.key}."
                yield REACHES_HELD(detail, "Make that edit once the hold is lifted.", at=key)
            draft.waits_for[pool.address] = {last}
            last = pool.address if group.at_once == 1 else last
            for awaited in waiting:
                awaited.add(pool.address)
    if (limit := inputs.settings.max_pools_at_once) and width > limit:
        yield OUTPACED(
            f"Its controller takes {width} at a time, and nodeplan:maxPoolsAtOnce is {limit}.",
            "Raise the limit, or lower the Cluster's upgrade-concurrency, or defer some pools.",
            at=leader.address.key,
        )
