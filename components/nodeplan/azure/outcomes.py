"""Where an AKS pool departs from the arithmetic of an ordinary counted pool."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nodeplan.azure import changes, machines, takeover
from nodeplan.azure.apis import AGENT_POOL
from nodeplan.azure.view import (
    AKS_SCALER,
    DETACH,
    POLICY,
    AksPool,
    list_embedded_keys,
    read_embedded_key,
)
from nodeplan.kinds.machines import MachineSpec, sum_capacity
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import find_new_machine, pin_count
from nodeplan.kinds.protocol import Change, Difference, Mode, Unit
from nodeplan.model.capacity import NOTHING, Capacity
from nodeplan.model.manifest import Key, dig, or_else, or_unknown, peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import pick_worst
from nodeplan.model.values import replace
from nodeplan.model.words import format_count, format_list, join_clauses

Arithmetic = Callable[[Change, Scope], Outcome]

_KEEPING = (DETACH, "skip")
_HARMLESS = ("tags", "nodeLabels", "upgradeSettings", "operatorSpec")


def work_out(usual: Arithmetic, change: Change, scope: Scope) -> Outcome:
    """Corrects the outcome that `usual` gives, which is that of an ordinary pool."""
    if as_update := or_unknown(recast_takeover, change, scope):
        result = _correct(usual, *as_update)
        takes = f"takes over {_say_nodes(result.before.nodes)} in Azure"
        return replace(result, headline=join_clauses(takes, result.headline))
    if or_unknown(_is_half_made, change, scope):
        change = replace(change, mode="create", before=None)
    return _correct(usual, change, scope)


def _is_half_made(change: Change, scope: Scope) -> bool:
    """Whether a creation was cut short before the MachinePool, without which CAPZ makes nothing."""
    if not (change.mode == "update" and change.before):
        return False
    old, new = AksPool.of(change.before), AksPool.of(change.unit, scope.after)
    has_run = old.infra.get("status") is not None or scope.before.get(old.agent_pool_key)
    return bool(new.machine_pool and not (old.machine_pool or has_run))


def _correct(usual: Arithmetic, change: Change, scope: Scope) -> Outcome:
    result, live = usual(change, scope), scope.before
    old = AksPool.of(change.before) if change.before else None
    new = AksPool.of(change.after, scope.after) if change.after else None

    def mend(correct: Callable[..., Outcome], *args: object) -> Outcome:
        """A correction that cannot be worked out is left out, and the rest still hold."""
        return or_else(result, correct, result, *args)

    if new:
        result = mend(_count_profile, new, change.mode, scope.after)
    if change.before and change.mode in ("none", "update"):
        result = mend(_keep_running_size, old, new, find_new_machine(change.before, live))
        result = mend(_change_profile, old, new, live)
        result = mend(_start_or_stop, old, new)
    if change.mode == "update":
        result = mend(_guard_other_pools, old, new)
        result = mend(_add_data_lost, old, new, live)
        if or_unknown(is_handing_over, old, new):
            # A further pass takes the embedded count out again, or the next resize would stall.
            result = replace(result, interim=True)
    elif change.mode in ("delete", "replace"):
        result = mend(_allow_for_growth, old)
        result = mend(_leave_running, old, new, live)
        result = mend(_add_data_lost, old, None, live)
    return result


def recast_takeover(change: Change, scope: Scope) -> tuple[Change, Scope] | None:
    """A new pool over a running one, as the update that it is to Azure."""
    unit = change.after
    if unit is None or change.mode not in ("create", "update") or len(unit.objects) < 2:
        return None
    new = AksPool.of(unit)
    if (running := takeover.find_running_pool(new, scope.before)) is None:
        return None
    old, live = takeover.mirror_running(new, running, scope.before)
    if new.is_autoscaled and (running.count or 0) > (start := new.replicas or 0):
        # It starts at the top of its range, which is below what runs.
        unit = pin_count(unit, start) or unit
    fields = changes.find_changed_fields(old, new, live)
    found = [Difference(unit.key, new.locate(f), old.get(f), new.get(f)) for f in fields]
    before = Unit(unit.kind, (old.infra,))
    update = Change(mode="update", before=before, after=unit, differences=found, live=live)
    return update, replace(scope, before=live)


def _keep_running_size(result: Outcome, old: AksPool, new: AksPool, made: MachineSpec) -> Outcome:
    """Counts a pool that stays at the size that Azure made it with, whatever its spec says."""
    if made.size in (None, result.made.size):
        return result
    if any(pool.states_size or pool.profile is not None for pool in (old, new)):
        return result
    lowest, after = (Capacity.of(each.nodes, made.size) for each in (result.lowest, result.after))
    return replace(result, lowest=lowest, after=after, made=made)


def _count_profile(result: Outcome, new: AksPool, mode: Mode, objects: Objects) -> Outcome:
    """Adds up a pool of type VirtualMachines, which has a count for each size."""
    if new.profile is None or new.is_stopped or new.states_size:
        return result
    staying = machines.group_nodes(new, new.profile, objects)
    after = sum_capacity(staying)
    lowest = Capacity.least(result.before, after) if mode == "rotate" else result.lowest
    return replace(result, lowest=lowest, after=after, staying=staying)


def _change_profile(result: Outcome, old: AksPool, new: AksPool, live: Objects) -> Outcome:
    """Works out which VMs go when such a pool changes in place."""
    if (wanted := new.profile) is None or new.is_stopped:
        return result
    had = machines.count_running_sizes(old, live) or old.profile
    if (fewer := new.replicas) is not None and fewer < min(old.replicas or 0, wanted.total()):
        headline = "may remove nodes: Azure does not say whether replicas or the profile decides"
        floor = Capacity.least(result.lowest, Capacity.of(fewer, result.made.size))
        impact = pick_worst(result.impact, "shrink")
        result = replace(result, impact=impact, lowest=floor, headline=headline, uncertain=True)
        result = replace(result, needs_consent=result.needs_consent or fewer == 0)
    if had is None or had == wanted:
        return result
    # Azure does not say in which order it adds and removes VMs, so only these are sure to serve.
    kept = had & wanted
    lowest = sum_capacity(machines.group_nodes(old, kept, live))
    if result.impact != "roll":
        result = replace(result, lowest=lowest)
    if not (replaced := min(had.total(), wanted.total()) - kept.total()):
        return result
    replaces = f"replaces {_say_nodes(replaced)} with another size"
    return replace(
        result,
        impact=pick_worst(result.impact, "roll"),
        lowest=Capacity.least(result.lowest, lowest),
        nodes_replaced=max(result.nodes_replaced or 0, replaced),
        nodes_removed=max(had.total() - wanted.total(), 0),
        headline=join_clauses(replaces, result.headline),
        needs_consent=result.needs_consent or not kept,
    )


def _start_or_stop(result: Outcome, old: AksPool, new: AksPool) -> Outcome:
    was = result.before.nodes
    if new.is_stopped and was != 0:
        stopped = replace(result, lowest=NOTHING, after=NOTHING, staying=(), nodes_removed=was)
        headline = f"STOPS {_say_nodes(was)}"
        return replace(stopped, impact="shrink", headline=headline, needs_consent=True)
    if old.is_stopped and not new.is_stopped:
        will = max(new.count or 0, new.limits[0]) if new.limits else new.count
        after = result.after if new.profile else Capacity.of(will, result.made.size)
        return replace(result, impact="grow", headline=f"starts {_say_nodes(will)}", after=after)
    return result


def _allow_for_growth(result: Outcome, old: AksPool) -> Outcome:
    """Allows for nodes that the autoscaler added since the operator's hourly read of Azure."""
    was = result.before.nodes
    if not old.limits or old.is_stopped or was is None or was >= old.limits[1]:
        return result
    more = f"up to {old.limits[1]} go if it has grown since Azure last reported"
    return replace(result, headline=join_clauses(result.headline, more))


def _guard_other_pools(result: Outcome, old: AksPool, new: AksPool) -> Outcome:
    """Asks consent for an edit that may cost a second agent pool nodes, which no plan counts."""
    was, will = _read_other_pools(old), _read_other_pools(new)
    if not (edited := [name for name in was if will.get(name, was[name]) != was[name]]):
        return result
    may = f"may remove any nodes of the agent pool {format_list(edited)}"
    impact, headline = pick_worst(result.impact, "shrink"), join_clauses(may, result.headline)
    return replace(result, impact=impact, headline=headline, uncertain=True, needs_consent=True)


def _read_other_pools(pool: AksPool) -> dict[str, dict[str, object]]:
    """The specs of the agent pools after the first, less what cannot cost a node."""
    found = {}
    for resource in pool.others:
        key, spec = read_embedded_key(resource, pool.infra), dig(resource, "spec", dict) or {}
        if (key.group, key.kind) == AGENT_POOL:
            found[key.name] = {field: spec[field] for field in spec if field not in _HARMLESS}
    return found


def is_kept(pool: AksPool, live: Objects) -> bool:
    """Whether deleting a live pool's objects leaves it running in Azure.

    The operator obeys the annotation on the agent pool, which lags behind the embedded one.
    """
    if agent_pool := live.get(pool.agent_pool_key):
        return agent_pool.annotation(POLICY) in _KEEPING
    unseen = AGENT_POOL not in live.listed and pool.infra.get("status") is not None
    return not unseen and pool.annotation(POLICY) in _KEEPING


def _leave_running(result: Outcome, old: AksPool, new: AksPool | None, live: Objects) -> Outcome:
    if not is_kept(old, live):
        return result
    headline = f"leaves {_say_nodes(result.before.nodes)} running in Azure"
    if new is None:
        return replace(result, impact="none", headline=headline, needs_consent=False)
    return replace(result, headline=f"{headline}, and recreates the objects", nodes_replaced=0)


def _add_data_lost(result: Outcome, old: AksPool, new: AksPool | None, live: Objects) -> Outcome:
    deleted = list(find_deleted_resources(old, new))
    lost = [f"the {key.kind} {key.name}" for key in deleted]
    if _deletes_deallocated(old, new, live):
        lost.append("any deallocated VMs with their disks")
    if any((key.group, key.kind) == AGENT_POOL for key in deleted):
        # Plans do not count a second agent pool's nodes.
        result = replace(result, impact=pick_worst(result.impact, "shrink"), uncertain=True)
    return replace(result, data_lost=tuple(lost))


def find_deleted_resources(old: AksPool, new: AksPool | None) -> Iterator[Key]:
    """The embedded objects, other than the pool itself, that go with their resources in Azure."""
    remaining = {old.agent_pool_key, *(list_embedded_keys(new.infra) if new else ())}
    for resource in old.others:
        key = read_embedded_key(resource, old.infra)
        policy = dig(resource, ("metadata", "annotations", POLICY))
        if key not in remaining and policy not in _KEEPING:
            yield key


def _deletes_deallocated(old: AksPool, new: AksPool | None, live: Objects) -> bool:
    """Whether deallocated VMs may go. Azure reports none, so any pool that can have some counts."""

    def deallocates(field: str) -> bool:
        return "Deallocate" in (old.get(field), old.read_status(live, field, str))

    if new is None:
        keeps_vms = deallocates("scaleDownMode") or deallocates("scaleSetEvictionPolicy")
        return (keeps_vms or old.is_stopped) and not is_kept(old, live)
    was, will = (peek(pool.embedded, "spec.scaleDownMode") for pool in (old, new))
    # Azure may take a mode that is left out for its default, Delete.
    return was != will and will != "Deallocate" and deallocates("scaleDownMode")


def is_handing_over(old: AksPool, new: AksPool) -> bool:
    """Whether the count is passing from the AKS autoscaler to the declaration."""
    if not (old.machine_pool and new.machine_pool and new.is_fixed) or new.has_profile:
        return False
    # Under its own mark, the controller still copies Azure's count into `replicas`.
    is_copying = old.is_autoscaled or old.scaler == AKS_SCALER
    return is_copying or old.get("count", int) not in (None, old.replicas)


def embed_count(unit: Unit) -> Unit:
    """The unit with its count embedded too, for the moment at which autoscaling goes off.

    Until `replicas` is written, it holds the autoscaler's count of up to an hour ago. The
    controller sends nothing to Azure while the embedded count differs from it.
    """
    pool = AksPool.of(unit)
    return unit.with_object(pool.infra.set(pool.locate("count"), pool.replicas))


def _say_nodes(count: int | None) -> str:
    return format_count(count, "node")
