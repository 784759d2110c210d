"""What happens to one pool's machines, across all the live units of its lineage."""

from __future__ import annotations

from collections.abc import Sequence

from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.machines import MachineSpec, count_machines, sum_capacity
from nodeplan.kinds.nodes import as_nodes
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import (
    as_holder,
    as_pool,
    count_held,
    find_max_count,
    list_machines,
)
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.capacity import NOTHING, UNKNOWN_CAPACITY, Capacity
from nodeplan.model.manifest import UNKNOWN, or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import Impact, PoolPlan, Replaced, Retiring, pick_worst
from nodeplan.model.values import replace
from nodeplan.model.words import format_list, join_clauses
from nodeplan.plan.consent import Consents
from nodeplan.plan.draft import HARMLESS, PlannedPool
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, find_base_key, has_unknowns, is_retiring
from nodeplan.plan.removal import ENDING, Fate
from nodeplan.plan.secret_facts import find_secret_facts, has_secret_count, tells_size

_Fates = Sequence[tuple[Unit, Fate]]
_UNJUDGED: dict[str, Impact] = {"replace": "recreate", "rotate": "rotate", "delete": "destroy"}


def predict_outcome(change: Change, scope: Scope) -> Outcome:
    """What the kind says or, where it cannot, the worst that the change could do."""
    ends = change.mode in ("replace", "delete")
    if said := or_unknown(as_holder(change.unit).outcome, change, scope):
        old = change.before
        if ends and said.needs_consent and old and as_pool(old) and said.before.nodes is not None:
            # Those that are spare or out of service go too.
            return replace(said, nodes_removed=count_machines(list_machines(old, scope.before)))
        if said.needs_consent is not None:
            return said
        if not ends:
            return replace(said, needs_consent=said.impact in ("recreate", "destroy"))
        impact = pick_worst(said.impact, _UNJUDGED[change.mode])
        headline = said.headline or "DESTROYS its machines"
        return replace(said, impact=impact, lowest=NOTHING, headline=headline, needs_consent=True)
    impact = _UNJUDGED.get(change.mode, "grow" if change.mode == "create" else "roll")
    unchanged = change.mode == "none"
    return Outcome(
        impact="none" if unchanged else impact,
        before=UNKNOWN_CAPACITY if change.before else NOTHING,
        lowest=UNKNOWN_CAPACITY if change.before else NOTHING,
        after=UNKNOWN_CAPACITY if change.after else NOTHING,
        nodes_replaced=0 if unchanged or not change.before else None,
        headline="" if unchanged else "depends on values that are not known yet",
        needs_consent=ends,
        uncertain=change.before is not None and not unchanged,
    )


def judge_pool(
    lineage: Lineage, change: Change | None, fates: _Fates, inputs: PlanInputs, scope: Scope
) -> PlannedPool:
    """Plans a pool, with whether its loss needs consent and whether it has that."""
    return Consents(lineage, inputs).judge(plan_pool(lineage, change, fates, inputs, scope))


def plan_pool(
    lineage: Lineage, change: Change | None, fates: _Fates, inputs: PlanInputs, scope: Scope
) -> PlannedPool:
    """Plans a pool from the `change` of its declared unit, and the `fates` of its other ones."""
    if change is None:
        endings = [_predict_ending(old, fate, scope) for old, fate in fates]
        counting = _pick_counting([*zip((old for old, _ in fates), endings, strict=True)])
        outcome, losses = _combine(endings, counting), [_count_lost(each) for each in endings]
    else:
        if _awaits_values(change, inputs):
            change, scope = replace(change, mode="none", after=change.before), undo_edits(scope)
        outcome = predict_outcome(change, scope)
        losses = [0 if change.mode == "rotate" else _count_lost(outcome)]
        for old, fate in fates:
            outcome = _add_outgoing(outcome, change, old, fate, inputs, scope)
            losses.append(_count_not_taken_over(old, fate, lineage, inputs, scope))
        outcome = _count_once(outcome, change, fates, scope)
    data = [*outcome.data_lost] if change else []
    for old in (old for old, fate in fates if fate in ENDING):
        data += _predict_ending(old, "destroy", scope).data_lost
    if data:
        headline = join_clauses(outcome.headline, f"DESTROYS {format_list(data)}")
        outcome = replace(outcome, headline=headline, needs_consent=True)
    retiring = [
        Retiring(
            name=old.key.name,
            nodes=count_held(old, inputs.live),
            steps=tuple(or_unknown(old.kind.retirement_steps, old) or ()),
        )
        for old, fate in fates
        if fate == "stay"
    ]
    address, is_secret = inputs.address(lineage.base), _counts_in_secret(lineage)
    cluster = lineage.cluster(inputs)
    secrets = {each for unit in lineage.members for each in find_secret_facts(unit, inputs.live)}
    if change and change.after:
        secrets |= find_secret_facts(change.after, scope.after, runs=False)
    plan = PoolPlan(
        address=str(address),
        kind=lineage.base.kind,
        namespace=lineage.base.namespace,
        name=lineage.base.name,
        cluster=Redactor.of(lineage.item, *lineage.members).redact(str(cluster))
        if cluster
        else None,
        impact=outcome.impact,
        nodes_replaced=outcome.nodes_replaced,
        outlasts_apply=outcome.outlasts_apply,
        starts_later=outcome.deferred,
        replaced=None if is_secret else _list_replaced(outcome),
        nodes_outdated=None if is_secret and outcome.nodes_outdated else outcome.nodes_outdated,
        before=outcome.before,
        lowest=outcome.lowest,
        after=outcome.after,
        headline=outcome.headline,
        unjudged=outcome.unjudged,
        autoscale=outcome.autoscale,
        servers=outcome.servers,
        retiring=tuple(retiring),
        needs_consent=bool(outcome.needs_consent),
        secret_count=is_secret,
        secret_size=tells_size(secrets),
    )
    counted = filter(as_pool, lineage.members)
    machines = [each for unit in counted for each in list_machines(unit, inputs.live)]
    limit = lineage.item.args.get("max_capacity_loss") if lineage.item else None
    return PlannedPool(
        address=address,
        plan=plan,
        outcome=outcome,
        change=change,
        outgoing=tuple(old for old, fate in fates if fate != "forget"),
        names=lineage.names(inputs),
        lost=None if None in losses else sum(filter(None, losses)),
        machines=machines,
        secret_facts=frozenset(secrets),
        borrowed=_is_borrowed([outcome.made, *(each.spec for each in machines)], inputs, scope),
        loss_limit=None if limit is UNKNOWN else limit,
        rank=_rank_pool(lineage),
        cluster=cluster,
    )


def plan_at_rest(live: Unit, inputs: PlanInputs) -> PlannedPool:
    """Plans a live unit with no change, which gives what it has now."""
    scope = Scope(declared=Objects(), before=inputs.live, after=inputs.live)
    change = Change(mode="none", before=live, after=live)
    return plan_pool(Lineage(find_base_key(live), current=live), change, (), inputs, scope)


def _list_replaced(outcome: Outcome) -> Replaced | None:
    names = tuple(sorted(each.name or "" for each in outcome.going))
    return Replaced(names=names, capacity=sum_capacity(outcome.going)) if names else None


def _is_borrowed(specs: Sequence[MachineSpec], inputs: PlanInputs, scope: Scope) -> bool:
    """Whether its machines are servers of a class that the stack holds."""
    return any(
        scope.declared.get(key) or ((live := inputs.live.get(key)) and inputs.owns(live))
        for key in {spec.drawn_from for spec in specs}
        if key
    )


def _awaits_values(change: Change, inputs: PlanInputs) -> bool:
    """Whether it is left to a later round of this run, when its Outputs have come."""
    in_place = change.mode in ("none", "update")
    return inputs.settings.provisional and in_place and has_unknowns(change.after)


def _count_lost(outcome: Outcome) -> int | None:
    was, will = outcome.before.nodes, outcome.after.nodes
    if outcome.uncertain and outcome.impact != "recreate":
        return None
    if outcome.nodes_removed is not None:
        return outcome.nodes_removed
    if outcome.needs_consent:
        return was
    if outcome.impact in HARMLESS:
        return 0
    return None if was is None or will is None else max(was - will, 0)


def _count_not_taken_over(
    old: Unit, fate: Fate, lineage: Lineage, inputs: PlanInputs, scope: Scope
) -> int | None:
    if fate == "destroy":
        return _count_lost(_predict_ending(old, fate, scope))
    if fate != "empty" or lineage.unit is None:
        return 0
    nodes, most = count_held(old, inputs.live), find_max_count(lineage.unit)
    return None if nodes is None or most is None else max(nodes - most, 0)


def _rank_pool(lineage: Lineage) -> tuple[int, int] | None:
    if lineage.item is None:
        return None
    return int(not lineage.item.unit.links.goes_first), lineage.item.declaration.position


def _counts_in_secret(lineage: Lineage) -> bool:
    item = lineage.item
    units = (*lineage.members, *([item.unit] if item else []))
    return any(has_secret_count(unit, item.secret_fields if item else None) for unit in units)


def _predict_ending(old: Unit, fate: Fate, scope: Scope) -> Outcome:
    if fate == "destroy":
        return predict_outcome(Change(mode="delete", before=old, after=None), scope)
    # Forgotten machines run on, so they are no loss, whoever counts them next.
    kept = predict_outcome(Change(mode="none", before=old, after=old), undo_edits(scope))
    return replace(kept, headline="keeps running, outside this stack")


def undo_edits(scope: Scope) -> Scope:
    return replace(scope, after=scope.before, edited={})


def _pick_counting(members: Sequence[tuple[Unit, Outcome]]) -> list[Outcome]:
    """Picks the units that are a pool's capacity. A retiring one is, only if no other serves."""
    serving = [each for unit, each in members if not is_retiring(unit) and each.before.nodes != 0]
    return serving or [each for _, each in members]


def _count_once(outcome: Outcome, change: Change, fates: _Fates, scope: Scope) -> Outcome:
    """Gives a pool that an earlier apply has doubled the `before` of its largest serving unit."""
    others = [
        (old, _predict_ending(old, "destroy", scope))
        for old, fate in fates
        if old is not change.before and (fate in ENDING or not is_retiring(old))
    ]
    if not others:
        return outcome
    counting = _pick_counting([(change.before or change.unit, outcome), *others])
    before = Capacity.most(*(each.before for each in counting))
    needed = Capacity.most(*(each.needed or each.before for each in counting))
    lowest = Capacity.least(outcome.lowest, before)
    return replace(outcome, before=before, lowest=lowest, needed=needed)


def _combine(outcomes: Sequence[Outcome], counting: Sequence[Outcome]) -> Outcome:
    return replace(
        outcomes[0],
        impact=pick_worst(*(each.impact for each in outcomes)),
        before=Capacity.most(*(each.before for each in counting)),
        lowest=Capacity.most(*(each.lowest for each in counting)),
        after=Capacity.most(*(each.after for each in counting)),
        needed=Capacity.most(*(each.needed or each.before for each in counting)),
        headline="; ".join(each.headline for each in outcomes),
        needs_consent=any(each.needs_consent for each in outcomes),
        uncertain=any(each.uncertain for each in outcomes),
    )


def _find_cluster_left(old: Unit, successor: Unit | None) -> str | None:
    """The cluster that a rotation takes a pool out of, where the successor serves another."""
    if not (successor and as_nodes(old)):
        return None
    was, will = old.links.cluster, successor.links.cluster
    return was if will and was != will else None


def _add_outgoing(
    outcome: Outcome, change: Change, old: Unit, fate: Fate, inputs: PlanInputs, scope: Scope
) -> Outcome:
    nodes = count_held(old, inputs.live)
    ending = _predict_ending(old, "destroy", scope)
    runs_on = fate in ("stay", "forget")
    if old is change.before and runs_on:
        outcome = replace(outcome, nodes_replaced=0)
    if old is not change.before:
        # A rotation that an earlier apply began.
        if runs_on and is_retiring(old):
            return outcome
        going, replaced = 0 if runs_on else nodes, outcome.nodes_replaced
        replaced = None if going is None or replaced is None else replaced + going
        doing = f"retires {old.key.name}" if nodes != 0 else f"deletes the empty {old.key.name}"
        outcome = replace(
            outcome,
            impact=pick_worst(outcome.impact, "rotate") if nodes != 0 else outcome.impact,
            # The old machines serve until the current unit is ready.
            lowest=Capacity.least(Capacity.total([outcome.lowest, ending.before]), outcome.after),
            nodes_replaced=replaced,
            headline=join_clauses(outcome.headline, doing),
        )
    if fate == "empty" and nodes != 0 and (left := _find_cluster_left(old, change.after)):
        headline = f"{outcome.headline}; REMOVES them all from the cluster {left}"
        return replace(outcome, headline=headline, needs_consent=True)
    if fate != "destroy":
        return outcome
    if not ending.needs_consent:
        # Only consent makes it go, so the apply must be told that the plan had it.
        return replace(outcome, needs_consent=True)
    nodes = None if ending.before.nodes is None else nodes
    counted = f"{old.kind.noun}s" if nodes is None else old.kind.counted(nodes)
    unawaited = not inputs.settings.options.wait
    successors_lowest = (
        predict_outcome(change, scope).lowest if change.mode != "rotate" else NOTHING
    )
    return replace(
        outcome,
        lowest=successors_lowest if unawaited else outcome.lowest,
        headline=f"{outcome.headline}; DESTROYS the {counted} of {old.key.name}",
        needs_consent=True,
    )
