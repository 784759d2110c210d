"""Where an AKS pool departs from the arithmetic of an ordinary counted pool."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nodeplan.azure import changes, machines, takeover
from nodeplan.azure.apis import AGENT_POOL
from nodeplan.azure.view import DETACH, POLICY, AksPool, embedded_keys, resources
from nodeplan.kinds.machines import capacity_of, counted
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import new_machine_of, pinned
from nodeplan.kinds.protocol import Change, Difference, Unit
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.manifest import Key, dig, or_unknown, peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import worst
from nodeplan.model.values import replace
from nodeplan.model.words import listed

Arithmetic = Callable[[Change, Scope], Outcome]

_KEEPING = (DETACH, "skip")
_DEALLOCATED = "any deallocated VMs with their disks"


def outcome(usual: Arithmetic, change: Change, scope: Scope) -> Outcome:
    """`usual` gives the outcome of an ordinary pool."""
    if as_update := or_unknown(takeover_as_update, change, scope):
        result = _corrected(usual, *as_update)
        takes = f"takes over {_nodes(result.before.nodes)} in Azure"
        return replace(result, headline=_joined(takes, result.headline))
    if or_unknown(_is_half_made, change, scope):
        change = replace(change, mode="create", before=None)
    return _corrected(usual, change, scope)


def _is_half_made(change: Change, scope: Scope) -> bool:
    """Whether a creation was cut short before the MachinePool, without which CAPZ makes nothing."""
    if change.mode != "update" or (pools := _in_place(change, scope)) is None:
        return False
    old, new = pools
    has_run = old.infra.get("status") is not None or scope.before.get(old.agent_pool_key)
    return bool(new.machine_pool and not (old.machine_pool or has_run))


def _corrected(usual: Arithmetic, change: Change, scope: Scope) -> Outcome:
    result = usual(change, scope)
    for correct in _CORRECTIONS:
        corrected = or_unknown(correct, result, change, scope)
        result = corrected or result
    return result


def takeover_as_update(change: Change, scope: Scope) -> tuple[Change, Scope] | None:
    """A new pool over a running one, as the update that it is to Azure."""
    unit = change.after
    if unit is None or change.mode not in ("create", "update") or len(unit.objects) < 2:
        return None
    new = AksPool.of(unit)
    if (running := takeover.running_pool(new, scope.before)) is None:
        return None
    old, live = takeover.as_it_runs(new, running, scope.before)
    if new.autoscaled and (running.count or 0) > (start := new.replicas or 0):
        # It starts at the top of its range, which is below what runs.
        unit = pinned(unit, start) or unit
    fields = changes.changed_fields(old, new, live)
    found = [Difference(unit.key, new.path(f), old.get(f), new.get(f)) for f in fields]
    before = Unit(unit.kind, (old.infra,))
    update = Change(mode="update", before=before, after=unit, differences=found, live=live)
    return update, replace(scope, before=live)


def _in_place(change: Change, scope: Scope) -> tuple[AksPool, AksPool] | None:
    if change.before and change.after and change.mode in ("none", "update"):
        return AksPool.of(change.before), AksPool.of(change.after, scope.after)
    return None


def _of_running_size(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    """A pool that stays keeps the size that Azure made it with, whatever its spec says."""
    if not (change.before and (pools := _in_place(change, scope))):
        return None
    made = new_machine_of(change.before, scope.before)
    if made.size in (None, result.made.size) or any(pool.states_size for pool in pools):
        return None
    if any(pool.profile is not None for pool in pools):
        return None
    lowest, after = (Capacity.of(each.nodes, made.size) for each in (result.lowest, result.after))
    return replace(result, lowest=lowest, after=after, made=made)


def _of_profile(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    """The outcome for a pool of type VirtualMachines, which has a count for each size."""
    new = AksPool.of(change.after, scope.after) if change.after else None
    if new is None or (wanted := new.profile) is None or new.stopped:
        return None
    staying = machines.groups(new, wanted, scope.after)
    if not new.states_size:
        after = capacity_of(staying)
        lowest = Capacity.least(result.before, after) if change.mode == "rotate" else result.lowest
        result = replace(result, lowest=lowest, after=after, staying=staying)
    if (pools := _in_place(change, scope)) is None:
        return result
    old = pools[0]
    had = machines.running_sizes(old, scope.before) or old.profile
    if (fewer := new.replicas) is not None and fewer < min(old.replicas or 0, wanted.total()):
        headline = "may remove nodes: Azure does not say whether replicas or the profile decides"
        floor = Capacity.least(result.lowest, Capacity.of(fewer, result.made.size))
        impact = worst(result.impact, "shrink")
        result = replace(result, impact=impact, lowest=floor, headline=headline, uncertain=True)
        result = replace(result, needs_consent=result.needs_consent or fewer == 0)
    if had is None or had == wanted:
        return result
    # Azure does not say in which order it adds and removes VMs, so only these are sure to serve.
    kept = had & wanted
    lowest = capacity_of(machines.groups(old, kept, scope.before))
    if result.impact != "roll":
        result = replace(result, lowest=lowest)
    if not (replaced := min(had.total(), wanted.total()) - kept.total()):
        return result
    return replace(
        result,
        impact=worst(result.impact, "roll"),
        lowest=Capacity.least(result.lowest, lowest),
        nodes_replaced=max(result.nodes_replaced or 0, replaced),
        nodes_removed=max(had.total() - wanted.total(), 0),
        headline=_joined(f"replaces {_nodes(replaced)} with another size", result.headline),
        needs_consent=result.needs_consent or not kept,
    )


def _of_power(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    if (pools := _in_place(change, scope)) is None:
        return None
    (old, new), was = pools, result.before.nodes
    if new.stopped and was != 0:
        stopped = replace(result, lowest=NOTHING, after=NOTHING, staying=(), nodes_removed=was)
        headline = f"STOPS {_nodes(was)}"
        return replace(stopped, impact="shrink", headline=headline, needs_consent=True)
    if old.stopped and not new.stopped:
        will = max(new.count or 0, new.limits[0]) if new.limits else new.count
        after = result.after if new.profile else Capacity.of(will, result.made.size)
        return replace(result, impact="grow", headline=f"starts {_nodes(will)}", after=after)
    return None


def _of_stale_count(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    """Allows for nodes that the autoscaler added since the operator's hourly read of Azure."""
    if change.before is None or change.mode not in ("delete", "replace"):
        return None
    old, was = AksPool.of(change.before), result.before.nodes
    if not old.limits or old.stopped or was is None or was >= old.limits[1]:
        return None
    more = f"up to {old.limits[1]} go if it has grown since Azure last reported"
    return replace(result, headline=_joined(result.headline, more))


def _of_other_pools(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    """Asks consent for an edit that may cost a second agent pool nodes, which no plan counts."""
    if change.mode != "update" or (pools := _in_place(change, scope)) is None:
        return None
    was, will = map(_other_pools, pools)
    if not (edited := [name for name in was if will.get(name, was[name]) != was[name]]):
        return None
    headline = f"may remove any nodes of the agent pool {listed(edited)}"
    return replace(
        result,
        impact=worst(result.impact, "shrink"),
        headline=_joined(headline, result.headline),
        uncertain=True,
        needs_consent=True,
    )


def _other_pools(pool: AksPool) -> dict[str, dict[str, object]]:
    """The specs of the agent pools after the first, less what cannot cost a node."""
    return {
        key.name: {
            field: value
            for field, value in (dig(resource, "spec", dict) or {}).items()
            if field not in ("tags", "nodeLabels", "upgradeSettings", "operatorSpec")
        }
        for key, resource in zip(embedded_keys(pool.infra), resources(pool.infra), strict=True)
        if (key.group, key.kind) == AGENT_POOL and key != pool.agent_pool_key
    }


def is_kept(pool: AksPool, live: Objects) -> bool:
    """Whether deleting a live pool's objects leaves it running in Azure.

    The operator obeys the annotation on the agent pool, which lags behind the embedded one.
    """
    if agent_pool := live.get(pool.agent_pool_key):
        return agent_pool.annotation(POLICY) in _KEEPING
    unseen = AGENT_POOL not in live.listed and pool.infra.get("status") is not None
    return not unseen and pool.annotation(POLICY) in _KEEPING


def _detached(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    ends = change.mode in ("delete", "replace")
    if not (ends and change.before and is_kept(AksPool.of(change.before), scope.before)):
        return None
    headline = f"leaves {_nodes(result.before.nodes)} running in Azure"
    if change.after is None:
        return replace(result, impact="none", headline=headline, needs_consent=False)
    return replace(result, headline=f"{headline}, and recreates the objects", nodes_replaced=0)


def _with_data(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    if change.before is None or change.mode in ("none", "rotate"):
        return None
    old = AksPool.of(change.before)
    new = AksPool.of(change.after) if change.after and change.mode == "update" else None
    deleted = list(deleted_resources(old, new))
    lost = [f"the {key.kind} {key.name}" for key in deleted]
    if _deletes_deallocated(old, new, scope.before):
        lost.append(_DEALLOCATED)
    if any((key.group, key.kind) == AGENT_POOL for key in deleted):
        # Plans do not count a second agent pool's nodes.
        result = replace(result, impact=worst(result.impact, "shrink"), uncertain=True)
    return replace(result, data_lost=tuple(lost))


def deleted_resources(old: AksPool, new: AksPool | None) -> Iterator[Key]:
    """The embedded objects, other than the pool itself, that go with their resources in Azure."""
    remaining = {old.agent_pool_key, *(embedded_keys(new.infra) if new else ())}
    for key, resource in zip(embedded_keys(old.infra), resources(old.infra), strict=True):
        policy = dig(resource, ("metadata", "annotations", POLICY))
        if key not in remaining and policy not in _KEEPING:
            yield key


def _deletes_deallocated(old: AksPool, new: AksPool | None, live: Objects) -> bool:
    """Whether deallocated VMs may go. Azure reports none, so any pool that can have some counts."""

    def deallocates(field: str) -> bool:
        return "Deallocate" in (old.get(field), old.reported(live, field, str))

    if new is None:
        has_some = old.stopped or any(map(deallocates, ("scaleDownMode", "scaleSetEvictionPolicy")))
        return has_some and not is_kept(old, live)
    was, will = (peek(pool.embedded, "spec.scaleDownMode") for pool in (old, new))
    # Azure may take a mode that is left out for its default, Delete.
    return was != will and will != "Deallocate" and deallocates("scaleDownMode")


def _handed_over(result: Outcome, change: Change, scope: Scope) -> Outcome | None:
    """The count that `held_at_count` embeds must go again, or the next resize would stall."""
    pools = _in_place(change, scope)
    is_held = pools and change.mode == "update" and is_handing_over(*pools)
    return replace(result, interim=True) if is_held else None


_CORRECTIONS = (
    *(_of_running_size, _of_profile, _of_power, _of_stale_count, _of_other_pools),
    *(_detached, _with_data, _handed_over),
)


def is_handing_over(old: AksPool, new: AksPool) -> bool:
    """Whether the count is passing from the AKS autoscaler to the declaration."""
    if not (old.machine_pool and new.machine_pool and new.fixed) or new.has_profile:
        return False
    return old.scaled_by_aks or old.get("count", int) not in (None, old.replicas)


def held_at_count(unit: Unit) -> Unit:
    """The unit with its count embedded too, for the moment at which autoscaling goes off.

    Until `replicas` is written, it holds the autoscaler's count of up to an hour ago. The
    controller sends nothing to Azure while the embedded count differs from it.
    """
    pool = AksPool.of(unit)
    return unit.with_object(pool.infra.set(pool.path("count"), pool.replicas))


def _nodes(count: int | None) -> str:
    return counted(count, "node")


def _joined(*headlines: str) -> str:
    return "; ".join(filter(None, headlines))
