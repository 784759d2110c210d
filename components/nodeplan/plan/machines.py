"""What happens to one pool's machines, across all the live units of its lineage."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nodeplan.kinds.pools import Holder, Outcome, Pool
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.capacity import NOTHING, UNKNOWN_CAPACITY, Capacity
from nodeplan.model.manifest import Unreadable
from nodeplan.model.objects import Scope
from nodeplan.model.plan import Impact, PoolPlan, Retiring, worst
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.inputs import Situation
from nodeplan.plan.lineage import Lineage, is_retiring
from nodeplan.plan.removal import Fate

_UNJUDGED: dict[str, Impact] = {"replace": "recreate", "rotate": "rotate", "delete": "destroy"}


def outcome_of(kind: Holder, change: Change, scope: Scope) -> Outcome:
    with suppress(Unreadable):
        return kind.outcome(change, scope)
    impact = _UNJUDGED.get(change.mode, "grow" if change.mode == "create" else "roll")
    unchanged = change.mode == "none"
    return Outcome(
        impact="none" if unchanged else impact,
        before=UNKNOWN_CAPACITY if change.before else NOTHING,
        lowest=UNKNOWN_CAPACITY if change.before else NOTHING,
        after=UNKNOWN_CAPACITY if change.after else NOTHING,
        nodes_replaced=0 if unchanged or not change.before else None,
        headline="" if unchanged else "depends on values that are not known yet",
        needs_consent=change.mode in ("replace", "delete"),
    )


def planned_pool(
    kind: Holder,
    lineage: Lineage,
    change: Change | None,
    fates: Sequence[tuple[Unit, Fate]],
    situation: Situation,
    scope: Scope,
) -> PlannedPool:
    """`change` is that of the declared unit; `fates` are those of the other live ones."""
    if change is None:
        outcome = _together([_ending(kind, old, fate, scope) for old, fate in fates])
    else:
        outcome = outcome_of(kind, change, scope)
        for old, fate in fates if isinstance(kind, Pool) else ():
            outcome = _with_outgoing(outcome, change, old, fate, situation, scope)
    retiring = [
        Retiring(
            name=old.key.name,
            nodes=kind.count(old, situation.live),
            steps=tuple(kind.retirement_steps(old)),
        )
        for old, fate in fates
        if fate == "stay" and isinstance(kind, Pool)
    ]
    address = situation.address(lineage.base)
    plan = PoolPlan(
        address=str(address),
        kind=lineage.base.kind,
        namespace=lineage.base.namespace,
        name=lineage.base.name,
        impact=outcome.impact,
        nodes_replaced=outcome.nodes_replaced,
        before=outcome.before,
        lowest=outcome.lowest,
        after=outcome.after,
        headline=outcome.headline,
        autoscale=outcome.autoscale,
        servers=outcome.servers,
        retiring=tuple(retiring),
        needs_consent=outcome.needs_consent,
    )
    names = (lineage.base.label, *(unit.key.label for unit in lineage.members))
    limit = lineage.item.args.get("max_capacity_loss") if lineage.item else None
    return PlannedPool(address, plan, outcome, names, limit)


def _ending(kind: Holder, old: Unit, fate: Fate, scope: Scope) -> Outcome:
    if fate == "destroy":
        return outcome_of(kind, Change(mode="delete", before=old, after=None), scope)
    # Forgotten machines run on, so they are no loss, whoever counts them next.
    kept = outcome_of(kind, Change(mode="none", before=old, after=old), _at_rest(scope))
    return replace(kept, headline="keeps running, outside this stack")


def _at_rest(scope: Scope) -> Scope:
    return replace(scope, after=scope.before)


def _together(outcomes: Sequence[Outcome]) -> Outcome:
    return replace(
        outcomes[0],
        impact=worst(*(each.impact for each in outcomes)),
        before=Capacity.total(each.before for each in outcomes),
        lowest=Capacity.total(each.lowest for each in outcomes),
        after=Capacity.total(each.after for each in outcomes),
        headline="; ".join(each.headline for each in outcomes),
        needs_consent=any(each.needs_consent for each in outcomes),
    )


def _with_outgoing(
    outcome: Outcome, change: Change, old: Unit, fate: Fate, situation: Situation, scope: Scope
) -> Outcome:
    kind = old.kind
    assert isinstance(kind, Pool)
    nodes = kind.count(old, situation.live)
    ending = outcome_of(kind, Change(mode="delete", before=old, after=None), scope)
    if old is not change.before:
        # A rotation that an earlier apply began.
        if fate in ("stay", "forget") and is_retiring(old):
            return outcome
        before = Capacity.total([outcome.before, ending.before])
        replaced = None if nodes is None else (outcome.nodes_replaced or 0) + nodes
        doing = f"retires {old.key.name}" if nodes != 0 else f"deletes the empty {old.key.name}"
        outcome = replace(
            outcome,
            impact=worst(outcome.impact, "rotate") if nodes != 0 else outcome.impact,
            before=before,
            # The old machines serve until the current unit is ready.
            lowest=Capacity.least(
                Capacity.total([outcome.lowest, ending.before]), before, outcome.after
            ),
            nodes_replaced=replaced,
            headline="; ".join(filter(None, (outcome.headline, doing))),
        )
    if fate != "destroy" or not ending.needs_consent:
        return outcome
    unawaited = not situation.settings.options.wait
    standing = outcome_of(kind, change, scope).lowest if change.mode != "rotate" else NOTHING
    return replace(
        outcome,
        lowest=standing if unawaited else outcome.lowest,
        headline=f"{outcome.headline}; DESTROYS the {kind.counted(nodes)} of {old.key.name}",
        needs_consent=True,
    )
