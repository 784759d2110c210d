"""Bare metal: which servers a pool's machines run on, and whether there are enough."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nodeplan.capi.arguments import locate
from nodeplan.capi.templates import find_servers, find_stock
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.cluster_api.template import Stock
from nodeplan.kinds.deployments.layout import DEPLOYMENT, MACHINE, REPLICAS, Deployment
from nodeplan.kinds.deployments.machines import list_machine_objects
from nodeplan.kinds.deployments.rules import on_update
from nodeplan.kinds.deployments.updates import Update
from nodeplan.kinds.machines import (
    Machines,
    Pace,
    count_machines,
    pick_serving,
    sum_capacity,
    sum_smallest,
)
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import list_machines, read_stated_size
from nodeplan.kinds.protocol import Change
from nodeplan.model.capacity import Capacity
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, format_path, or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import Struct, replace
from nodeplan.model.words import format_list

TOO_FEW = error("capi-too-few-servers", "There are not enough servers for this size")
NO_SPARE = error("capi-no-spare-server", "The rollout needs a free server, and there is none")
CEILING = warning("capi-range-exceeds-servers", "The autoscaler may ask for too many servers")
COMPETING = warning("capi-competing", "Deployments compete for the same servers")


def size_by_server(machines: list[Machines], deployment: Manifest, live: Objects) -> list[Machines]:
    """Gives each machine the size of its own server, which its class may no longer hold."""
    if (servers := or_unknown(find_servers, deployment, live)) is None:
        return machines

    def place(each: Machines) -> Machines:
        found = live.get(Key(capi.GROUP, MACHINE, deployment.key.namespace, each.name or ""))
        provider_id = found.get("spec.providerID", str) if found else None
        if not provider_id and each.in_service is False:
            return each  # It has yet to take a server, as a new machine has.
        server = servers.get(provider_id or "") or Machines()
        return replace(each, server=server.name, spec=replace(each.spec, size=server.spec.size))

    return list(map(place, machines))


def spread_over_servers(
    outcome: Outcome, change: Change, deployment: Manifest, scope: Scope
) -> Outcome:
    """Corrects figures that give every new machine the smallest server, which only one can have."""
    new = change.after
    stock = or_unknown(find_stock, deployment, scope.after)
    if not (new and stock):
        return outcome
    offered = tuple(stock.servers.values())
    outcome = replace(outcome, offered=offered)
    if or_unknown(read_stated_size, new) is not None:
        return outcome
    kept = [each for each in outcome.staying if each.server or each.in_service is not False]
    will, placed = outcome.after.nodes, count_machines(kept)
    if will is None or placed is None or will <= placed:
        return outcome
    taken = sum_smallest(_list_others(offered, kept), will - placed)
    after = Capacity.most(outcome.after, Capacity.total([sum_capacity(kept), taken]))
    running = list_machines(change.before, scope.before) if change.before else ()
    serving = pick_serving(running)
    least = sum_smallest([*serving, *_list_others(offered, serving)], outcome.lowest.nodes)
    lowest = Capacity.least(Capacity.most(outcome.lowest, least), outcome.before, after)
    return replace(outcome, lowest=lowest, after=after)


def _list_others(servers: Sequence[Machines], machines: Sequence[Machines]) -> list[Machines]:
    """Lists the servers that none of these machines runs on."""
    taken = {each.server for each in machines}
    return [each for each in servers if each.name not in taken]


class _Demand(Struct, frozen=True):
    """What one deployment holds and needs of its template's servers."""

    deployment: Deployment
    stock: Stock
    running: int
    """Its machines that have a server."""
    held: int
    """Those of them whose server is in the stock, and so comes back to it."""
    rolls: bool

    @property
    def most(self) -> int:
        """The size that it can reach. A rollout gives up the servers outside the stock."""
        return len(self.stock.free) + (self.held if self.rolls else self.running)

    @property
    def needs(self) -> int:
        """The free servers that it takes for good."""
        return max(self.deployment.replicas - (self.most - len(self.stock.free)), 0)


def _measure(manifest: Manifest, scope: Scope, rolls: bool | None = None) -> _Demand | None:
    if (stock := find_stock(manifest, scope.after)) is None:
        return None
    new = capi.read(manifest)
    if (live := scope.before.get(manifest.key)) is None:
        return _Demand(new, stock, 0, 0, False)
    old = capi.read(live)
    if rolls is None:
        rolls = old.recipe != new.recipe and not new.is_manual
    if machines := list_machine_objects(live, scope.before):
        taken = [*filter(None, (each.get("spec.providerID", str) for each in machines))]
        return _Demand(new, stock, len(taken), len(stock.servers.keys() & taken), rolls)
    # With no Machines to say which servers they are, they may be any busy ones of both stocks.
    running = min(old.counts.total, old.replicas) if old.counts else old.replicas
    before = find_stock(live, scope.before) or stock
    busy = (before.servers.keys() & stock.servers.keys()) - stock.free
    return _Demand(new, stock, running, min(running, len(busy)), rolls)


def _spell_count(count: int) -> str:
    return f"{count or 'no'} server{'' if count == 1 else 's'}"


def check_new_pool(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.before is None and (demand := _measure(change.unit.primary, scope)):
        yield from _check_supply(demand, grows=True, pace=None)


@on_update
def check_live_pool(update: Update) -> Iterator[Diagnostic]:
    new, scope = update.after.primary, update.scope
    if update.change.mode == "none" or find_stock(new, scope.after) is None:
        return
    if demand := _measure(new, scope, rolls=bool(update.replaced and update.made)):
        grows = demand.deployment.replicas > update.old.replicas
        pace = update.new.compute_pace(update.will) if demand.rolls else None
        yield from _check_supply(demand, grows, pace)


def _check_supply(demand: _Demand, grows: bool, pace: Pace | None) -> Iterator[Diagnostic]:
    """Checks that the servers suffice for the size, a rollout at `pace`, and the range."""
    new, size = demand.deployment.manifest, demand.deployment.replicas
    source, free = demand.stock.source, len(demand.stock.free)
    has = f"{source} has {_spell_count(len(demand.stock.servers))}, of which {free} free"
    if size > demand.most and (demand.rolls or grows):
        yield TOO_FEW(
            f"{has}. The pool can reach {demand.most} of its {size} machines; "
            "the rest would wait for ever, and report no failure.",
            f"Set size={demand.most}, or add {_spell_count(size - demand.most)}.",
            at=new,
            field=REPLICAS,
        )
    elif demand.held and size == demand.most and pace and not pace.unavailable:
        yield NO_SPARE(
            f"{has}. No old machine goes until a new one is ready, so the rollout would stall.",
            "Set max_surge=0 and max_unavailable=1 to reuse the servers one at a time, "
            "or add a server.",
            at=new,
            field=format_path(locate(new, "max_surge")),
        )
    limits = demand.deployment.bounds
    if limits and size <= demand.most < limits[1]:
        detail = f"{has}, so the pool can reach {demand.most} machines and not {limits[1]}."
        yield CEILING(detail, f"Set max={demand.most}, or add servers.", at=new)


def _list_demands(after: Objects, before: Objects, declared: Objects) -> list[_Demand]:
    scope = Scope(declared=declared, before=before, after=after)
    return [*filter(None, (_measure(each, scope) for each in after.of(capi.GROUP, DEPLOYMENT)))]


def check_rivals(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    if change.after is None or change.mode == "none":
        return
    ours = _measure(change.after.primary, scope)
    if ours is None or not (ours.needs or ours.rolls) or ours.needs > len(ours.stock.free):
        return
    rivals = [
        each
        for each in scope.after.derive(_list_demands, scope.before, scope.declared)
        if each.deployment.key != change.after.key
        and each.stock.servers.keys() & ours.stock.servers
    ]
    if not rivals:
        return
    sharing = [each for each in rivals if each.needs and each.stock.free & ours.stock.free]
    free = len(ours.stock.free.union(*(each.stock.free for each in sharing)))
    needs = ours.needs + sum(each.needs for each in sharing)
    if ours.needs and needs > free:
        yield TOO_FEW(
            f"With {_name(sharing)} it needs {_spell_count(needs)}, and they have {free} free.",
            f"Lower their sizes by {needs - free} in all, or add servers.",
            at=change.after.key,
            field=REPLICAS,
        )
    else:
        yield COMPETING(
            f"Servers of {ours.stock.source} also suit {_name(rivals)}. The first machine to ask "
            "gets a free one, even one that this pool's rollout has just released.",
            "Give each deployment a class of its own, told apart by a label.",
            at=change.after.key,
        )


def _name(demands: list[_Demand]) -> str:
    return format_list(sorted(each.deployment.key.label for each in demands))
