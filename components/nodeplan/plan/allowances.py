"""Turns a reviewed plan into the most that an apply may do, and holds later plans to that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.plan import DRAINED, ObjectChange, PoolPlan, pick_worst
from nodeplan.model.values import replace
from nodeplan.plan.draft import DraftPlan, PlannedPool
from nodeplan.plan.inputs import Allowance, Settings
from nodeplan.plan.writes import read_revision

BEYOND_PLAN = error("beyond-plan", "The apply would do more than the plan showed")

_MEASURES = {"nodes": "machines", "vcpus": "vCPUs", "gpus": "GPUs"}


def find_allowances(
    pools: Iterable[PoolPlan],
    changes: Iterable[ObjectChange],
    lost: Mapping[str, int | None] | None,
) -> dict[str, Allowance]:
    """What someone who has read a plan has agreed to, by address.

    `lost` is from `count_losses`. Format 1.0 has neither that nor addresses.
    """
    deleted = defaultdict(set)
    for change in changes:
        if change.action == "delete" and not (change.cause and change.cause.code == DRAINED.code):
            deleted[change.pool_address or change.pool, change.kind].add(change.name)
    found = {}
    for pool in pools:
        name = pool.address or f"{pool.kind}/{pool.label}"
        allowance = _build_allowance(
            pool, _estimate_loss(pool) if lost is None else lost.get(name, 0)
        )
        found[name] = replace(allowance, deletes=frozenset(deleted[name, pool.kind]))
    return found


def _estimate_loss(shown: PoolPlan) -> int | None:
    was, will = shown.before.nodes, 0 if shown.needs_consent else shown.after.nodes
    return None if was is None or will is None else max(was - will, 0)


def _build_allowance(shown: PoolPlan, lost: int | None) -> Allowance:
    if shown.secret_count:
        # A saved plan must hold no secret, so only the impact can be held against it.
        return Allowance(impact=shown.impact, lost=lost and None, replaced=None)
    replaced, scaled_from = shown.nodes_replaced, None
    if shown.autoscale and shown.impact in ("roll", "rotate"):
        # The plan says that it covers whatever the autoscaler has made of the pool by then.
        most, scaled_from = shown.autoscale["max"], shown.before.nodes
        replaced = max(replaced, most) if isinstance(most, int) and replaced is not None else None
    return Allowance(
        impact=shown.impact,
        lost=lost,
        replaced=replaced,
        lowest=shown.lowest,
        scaled_from=scaled_from,
    )


def hold_to_drafts(settings: Settings, drafts: Sequence[DraftPlan]) -> Settings:
    """The settings under which a new plan may do what these drafts showed, and no more."""
    accepted, lost = {}, count_losses(drafts)
    for draft in drafts:
        shown = find_allowances((pool.plan for pool in draft.pools), draft.changes, lost)
        for pool in draft.pools:
            write_set = draft.successor(pool.address.key)
            sent = (
                (each.manifest for each in write_set.writes if not each.frozen) if write_set else ()
            )
            accepted[pool.plan.address] = replace(
                shown[pool.plan.address],
                revisions={manifest.key: read_revision(manifest) for manifest in sent},
                has_consent=pool.plan.needs_consent,
            )
    options = replace(settings.options, allow_destroy=False, accepted=accepted)
    return replace(settings, options=options)


def count_losses(drafts: Iterable[DraftPlan]) -> dict[str, int | None]:
    """The machines that each pool loses, which a saved plan keeps beside what it shows."""
    pools = (pool for draft in drafts for pool in draft.pools if pool.lost != 0)
    return {p.plan.address: None if p.plan.secret_count else p.lost for p in pools}


def check_allowances(drafts: Iterable[DraftPlan], settings: Settings) -> Iterator[Diagnostic]:
    """An error for each pool on which these drafts would act beyond the reviewed plan."""
    for draft in drafts:
        for pool in draft.pools:
            allowed = settings.options.find_allowance(pool.address)
            if allowed is None or not _is_acted_on(pool, draft):
                continue
            if _is_spent(allowed, pool, draft):
                allowed = Allowance(impact="new-only")
                since = "The planned change was made, and someone has edited the pool since."
            else:
                since = "The cluster has changed since the plan was made."
            if excess := _describe_excess(pool, allowed):
                detail = f"{since} {excess} This is not applied."
                yield BEYOND_PLAN(detail, "Plan again, and review that.", at=pool.address)


def _is_acted_on(pool: PlannedPool, draft: DraftPlan) -> bool:
    """Whether the apply sends anything that reaches the pool.

    What a controller or a person does to a pool that nothing is sent to is not our doing.
    """
    if pool.reached_by:
        return True
    write_set = draft.successor(pool.address.key)
    if write_set is None or pool.outgoing:
        return pool.change is None or pool.change.mode != "none" or bool(pool.outgoing)
    return any(
        each.sends for each in (write_set, *filter(None, map(draft.write_set, write_set.needs)))
    )


def _is_spent(allowed: Allowance, pool: PlannedPool, draft: DraftPlan) -> bool:
    """Whether the reviewed writes have landed, so that a retry or later pass would repeat them."""
    if not allowed.revisions or pool.outgoing or draft.scope is None:
        return False
    found = ((draft.scope.before.get(key), planned) for key, planned in allowed.revisions.items())
    # A view has no revision, and a version cannot be raised twice.
    return all(live and read_revision(live) >= planned > 0 for live, planned in found)


def _describe_excess(pool: PlannedPool, allowed: Allowance) -> str | None:
    plan = pool.plan

    def figure(number: float | None) -> str:
        return "an unknown number" if number is None else f"{number:g}"

    def said(what: str, shown: float, now: float | None) -> str:
        is_secret = plan.secret_count or plan.secret_size
        figures = "" if is_secret else f" {figure(now)}, and not {figure(shown)}"
        return f"{what} would be{figures or ' another'}."

    if pick_worst(plan.impact, allowed.impact) != allowed.impact:
        return f"Its impact would be {plan.impact}, and not {allowed.impact}."
    counts = {"lost": pool.lost, "replaced": plan.nodes_replaced}
    for name, now in counts.items():
        shown = getattr(allowed, name)
        if shown is not None and (now is None or now > shown):
            return said(f"The number of machines {name}", shown, now)
    # While every old unit stays, an unchanged successor's count is its autoscaler's doing.
    is_unchanged = pool.change is not None and pool.change.mode == "none"
    only_waits = is_unchanged and 0 < len(plan.retiring) == len(pool.outgoing)
    is_unscaled = allowed.scaled_from == plan.before.nodes and not only_waits
    if pool.disrupts and (allowed.scaled_from is None or is_unscaled):
        for name, words in _MEASURES.items():
            shown, now = getattr(allowed.lowest, name), getattr(plan.lowest, name)
            if shown and (now is None or now < shown):
                return said(f"At the lowest point, the number of its {words}", shown, now)
    return None
