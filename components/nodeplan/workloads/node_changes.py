"""From what a plan does to a pool's objects, to what it does to the pool's Nodes."""

from __future__ import annotations

from collections.abc import Sequence

from nodeplan.kinds.nodes import Drain, HasNodes, as_nodes, as_room_maker, find_evicting_taints
from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.pools import as_holder, count_held, find_new_machine
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.manifest import Unreadable, dig
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import replace
from nodeplan.workloads.arrivals import Arrivals, relabel
from nodeplan.workloads.inventory import Inventory, Node
from nodeplan.workloads.stranding import NodeChange


class NodesNotFound(Exception):
    """A unit has machines, and the workload cluster has none of their Nodes."""

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit.key)
        self.unit = unit


def derive_node_change(
    name: str, change: Change | None, outgoing: Sequence[Change], scope: Scope, inventory: Inventory
) -> NodeChange:
    """Works out what becomes of a pool's Nodes.

    `change` is that of the declared unit, and `outgoing` those of the live units that it outlasts.
    Raises Unreadable if the result depends on a value that is not known.
    """
    leaving = [(old.before, _find_nodes(old.before, scope.before, inventory)) for old in outgoing]
    drains: dict[str, Drain] = {}
    for old, (_, nodes) in zip(outgoing, leaving, strict=True):
        drains |= _find_drains(old, nodes, scope, inventory)
    drained = [node for _, nodes in leaving for node in nodes]
    ended = dict.fromkeys(old.key for old, _ in leaving if old)
    node_change = NodeChange(pool=name, drained=drained, drains=drains, rooms=ended)
    if change is None or change.after is None:
        return node_change
    new, kind = change.after, _require_nodes(change.after)
    outcome = as_holder(new).outcome(change, scope)
    if maker := as_room_maker(new.kind):
        rooms = {**node_change.rooms, new.key: maker.room(new, scope.before)}
        return _complete_for_room_maker(
            replace(node_change, rooms=rooms), change, outcome, scope, inventory
        )
    declared = kind.new_node(new, scope.after)
    if change.before is None and outcome.before.nodes != 0:
        change = replace(change, before=new)  # It takes over machines that run under its name.
    current = None if change.mode == "rotate" else change.before
    was, will = outcome.before.nodes if current else 0, outcome.after.nodes
    if was is None or will is None:
        raise Unreadable("size")

    kept = min(was, will)
    disturbed = outcome.impact in ("roll", "recreate")
    returns = disturbed and kept > 0 and outcome.nodes_replaced == 0 and not node_change.drained
    if disturbed and not returns:
        kept -= min(outcome.nodes_replaced or kept, kept)
    evicting = find_evicting_taints(change, scope)
    own = _find_nodes(
        current, scope.before, inventory, needed=disturbed or kept < was or bool(evicting)
    )
    if returns or kept == 0 or kept < was:
        node_change = replace(
            node_change, drains=drains | _find_drains(change, own, scope, inventory)
        )
    if returns or kept == 0:
        node_change = replace(node_change, drained=[*node_change.drained, *own], returns=returns)
    elif kept < was:
        node_change = replace(node_change, at_risk=own, removes=min(was - kept, len(own)))
    if current and declared.relabels:
        made = kind.new_node(current, scope.before)
        changed = [relabel(node, made, declared) for node in own]
        node_change = replace(node_change, changed=changed, evicting=evicting)

    model, like = next(((u, nodes) for u, nodes in [(current, own), *leaving] if nodes), (None, []))
    arrivals = Arrivals(
        declared=declared,
        size=find_new_machine(new, scope.after).size,
        count=will - kept,
        headroom=max((dig(outcome.autoscale, "max", int) or 0) - will, 0),
        existing=like,
        existing_declared=kind.new_node(model, scope.before) if model else None,
        existing_size=find_new_machine(model, scope.before).size if model else None,
    )
    return replace(node_change, arrivals=arrivals)


def _complete_for_room_maker(
    node_change: NodeChange, change: Change, outcome: Outcome, scope: Scope, inventory: Inventory
) -> NodeChange:
    """Completes the change of a pool whose new Nodes are whatever the evicted pods need."""
    is_rolled = outcome.impact in ("roll", "recreate")
    is_counted = outcome.before.nodes is not None
    own = _find_nodes(change.before, scope.before, inventory, needed=is_rolled and is_counted)
    named = {each.node for each in outcome.going}
    going = [node for node in own if is_rolled and (node.name in named or not named)]
    left = [node for node in own if node not in going]
    removes = min(outcome.nodes_removed or 0, len(left))
    return replace(
        node_change,
        drained=[*node_change.drained, *going],
        at_risk=left if removes else (),
        removes=removes,
        drains={**node_change.drains, **_find_drains(change, own, scope, inventory)},
    )


def _require_nodes(unit: Unit) -> HasNodes:
    kind = as_nodes(unit)
    assert kind is not None
    return kind


def _find_drains(
    change: Change, nodes: Sequence[Node], scope: Scope, inventory: Inventory
) -> dict[str, Drain]:
    if not (nodes and change.before):
        return {}
    drain = _require_nodes(change.before).drain(change, scope)
    skipped = {node.name for node in inventory.find(drain.skipped_nodes)}
    return {n.name: replace(drain, happens=False) if n.name in skipped else drain for n in nodes}


def _find_nodes(
    unit: Unit | None, live: Objects, inventory: Inventory, *, needed: bool = True
) -> list[Node]:
    if unit is None:
        return []
    nodes = inventory.find(_require_nodes(unit).nodes(unit, live))
    if needed and not nodes and count_held(unit, live) != 0:
        raise NodesNotFound(unit)
    return nodes
