"""How a change to a class moves servers in and out of it."""

from __future__ import annotations

from collections.abc import Sequence

from nodeplan.kinds.outcomes import Outcome
from nodeplan.kinds.protocol import Change
from nodeplan.model.capacity import NOTHING, UNKNOWN_CAPACITY, Capacity
from nodeplan.model.manifest import Manifest, format_path, peek, within
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import Servers, UnjudgedField
from nodeplan.model.values import Struct, replace
from nodeplan.model.words import format_count, format_list, join_clauses
from nodeplan.sidero.dialects import CONVERSION_DATA, INFRASTRUCTURE
from nodeplan.sidero.fleet import Fleet, Mask
from nodeplan.sidero.matching import find_fleet, list_reported_members, match_if_known

BINDING = "ServerBinding"
_SETTINGS = ("configPatches", "strategicPatches", "environmentRef", "bootFromDiskMethod")
_LISTS = ("hardware", "cpu", "systemInformation", "labelSelectors")
_TESTS = ("spec.selector", *(f"spec.qualifiers.{name}" for name in _LISTS))


class Move(Struct, frozen=True):
    """A class's members before and after a change."""

    fleet: Fleet
    before: Mask
    after: Mask | None
    """None while the class depends on an Output."""


def work_out_move(change: Change, scope: Scope) -> Move | None:
    """Matches a class before and after a change; None if the Servers were not read."""
    # An apply changes no Server, so the index of `before` serves both sides.
    fleet = find_fleet(change.unit.primary, scope.before)
    if fleet is None:
        return None
    before = match_if_known(change.before.primary, fleet) if change.before else 0
    if change.mode == "none":
        return Move(fleet, before or 0, before)
    declared = change.after and _keep_others_tests(change.after.primary, change)
    return Move(fleet, before or 0, match_if_known(declared, fleet) if declared else 0)


def _keep_others_tests(declared: Manifest, change: Change) -> Manifest:
    """The declared class with the tests that other writers added, which an apply leaves."""
    live = change.before.primary if change.before else None
    if live is None or live.version != declared.version:
        return declared
    for path in _TESTS:
        is_changed = any(
            within(difference.steps, path) or difference.steps == ("spec", "qualifiers")
            for difference in change.differences
        )
        if peek(declared.body, path) is None and not is_changed:
            declared = declared.set(path, peek(live.body, path))
    return declared.set(("metadata", "annotations", CONVERSION_DATA), None)


def _list_classes_named(binding: Manifest) -> list[str | None]:
    return [binding.get("spec.serverClassRef.name", str)]


def find_bound(server_class: Manifest, objects: Objects) -> list[str] | None:
    """The servers that were allocated through a class; None if the bindings were not read."""
    kind = (INFRASTRUCTURE, BINDING)
    if kind not in objects.listed and not objects.of(*kind):
        return None
    bindings = objects.index(*kind, _list_classes_named).get(server_class.key.name, ())
    return sorted(binding.key.name for binding in bindings)


def find_dependants(server_class: Manifest, objects: Objects) -> list[str]:
    """The running servers that deleting a class may harm. Without bindings, all that are in use."""
    fleet = find_fleet(server_class, objects)
    found = find_bound(server_class, objects)
    if found is None:
        found = list(map(str, server_class.get("status.serversInUse", list) or ()))
        if fleet:
            found += fleet.list_names((match_if_known(server_class, fleet) or 0) & fleet.in_use)
    return sorted({*found, *(fleet.owned.get(server_class.key.name, ()) if fleet else ())})


def find_busy_leavers(move: Move, server_class: Manifest, objects: Objects) -> tuple[str, ...]:
    """The servers that leave a class while they are in use."""
    if move.after is None or not (leaving := move.before & ~move.after):
        return ()
    bound = move.fleet.find_named(find_bound(server_class, objects) or ())
    return move.fleet.list_names(leaving & (move.fleet.in_use | bound))


def work_out(change: Change, scope: Scope) -> Outcome:
    outcome = _count_members(change, scope)
    if change.before and not change.after:
        if running := find_dependants(change.before.primary, scope.before):
            headline = (
                f"STRANDS {format_count(len(running), 'server')} in use ({format_list(running, 2)})"
            )
            return replace(outcome, impact="destroy", headline=headline, needs_consent=True)
    elif change.mode == "update" and (unknown := _find_unknown_fields(change)):
        may = f"may change its members or their settings: {unknown[0]}"
        headline = join_clauses(outcome.headline, may)
        return replace(outcome, impact="new-only", headline=headline, uncertain=True)
    elif change.mode == "update" and _touches(change, _SETTINGS):
        headline = join_clauses(outcome.headline, "only servers set up later get the new settings")
        return replace(outcome, impact="new-only", headline=headline)
    return outcome


def _find_unknown_fields(change: Change) -> list[UnjudgedField]:
    known = (*_TESTS, *(f"spec.{name}" for name in _SETTINGS))
    return [
        UnjudgedField(format_path(each.steps), "unknown")
        for each in change.differences
        if each.steps[0] == "spec" and each.steps != ("spec", "qualifiers")
        if not any(within(each.steps, path) for path in known)
    ]


def _count_members(change: Change, scope: Scope) -> Outcome:
    move = work_out_move(change, scope)
    if move is None or move.after is None:
        return _count_unmatched(change, move)
    fleet = move.fleet
    before, after = fleet.measure(move.before), fleet.measure(move.after)
    servers = Servers(
        members=fleet.list_names(move.after),
        allocatable=fleet.list_names(move.after & fleet.allocatable),
        enter=fleet.list_names(move.after & ~move.before),
        leave=fleet.list_names(move.before & ~move.after),
    )
    busy = find_busy_leavers(move, change.before.primary, scope.before) if change.before else ()
    return Outcome(
        impact="none",
        before=before,
        lowest=Capacity.least(before, after),
        after=after,
        headline=_write_headline(len(servers.enter), len(servers.leave), busy),
        needs_consent=False,
        servers=servers,
        machines_before=fleet.measure_each(move.before),
        machines_after=fleet.measure_each(move.after),
    )


def _count_unmatched(change: Change, move: Move | None) -> Outcome:
    """The outcome from Sidero's own count, where the Servers or the new tests are unknown."""
    if move:
        before = move.fleet.measure(move.before)
    else:
        listed = list_reported_members(change.before.primary) if change.before else []
        before = Capacity.of(None if listed is None else len(listed), None)
    after, headline = before if change.after else NOTHING, ""
    if change.mode == "create" or _touches(change, ("selector", "qualifiers")):
        after, headline = UNKNOWN_CAPACITY, "members are unknown"
    is_uncounted_end = before.nodes is None and not change.after
    return Outcome(
        impact="none",
        before=before,
        lowest=Capacity.least(before, after),
        after=after,
        headline=headline,
        needs_consent=False,
        uncertain=before.nodes != 0 and (bool(headline) or is_uncounted_end),
    )


def _touches(change: Change, fields: Sequence[str]) -> bool:
    return any(within(d.steps, ("spec", name)) for d in change.differences for name in fields)


def _write_headline(entering: int, leaving: int, busy: Sequence[str]) -> str:
    parts = [f"+{format_count(entering, 'server')}"] if entering else []
    if leaving:
        parts.append(f"-{leaving if entering else format_count(leaving, 'server')}")
    in_use = f"{busy[0]} is" if len(busy) == 1 else f"{len(busy)} are"
    return ", ".join(parts) + (f" ({in_use} in use)" if busy else "")
