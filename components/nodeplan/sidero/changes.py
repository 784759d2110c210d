"""What a change to a class does to the servers and machines around it."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.words import format_count, format_list
from nodeplan.sidero.dialects import (
    CLASS,
    INFRASTRUCTURE,
    LEGACY,
    MACHINE_TEMPLATE,
    convert_to_v1alpha1,
    list_entries,
    read_stored_spec,
)
from nodeplan.sidero.fleet import Fleet, Mask
from nodeplan.sidero.matching import find_fleet, match_if_known
from nodeplan.sidero.membership import (
    Move,
    find_bound,
    find_busy_leavers,
    find_dependants,
    work_out_move,
)
from nodeplan.sidero.rules import is_any

LEAVER_IN_USE = warning("sidero-leaver-in-use", "Servers that leave the class keep running")
EMPTY_CLASS = warning("sidero-empty-class", "No server matches the class")
OVERLAP = warning("sidero-overlap", "Class shares servers with others")
STRANDS_SERVERS = warning("sidero-strands-servers", "Running servers still need this class")
DELETES_SERVERS = warning("sidero-deletes-servers", "Server objects are deleted with the class")
STILL_NAMED = warning("sidero-still-named", "Machine templates still name this class")
LOSSY_WRITE = error("sidero-lossy-write", "A write through v1alpha1 would erase fields")

Found = Iterator[Diagnostic]


def check_members(change: Change, scope: Scope) -> Found:
    if not (change.after and (move := work_out_move(change, scope))):
        return
    key = change.after.key
    if change.before:
        yield from _check_leavers(change.before.primary, move, scope.before)
    if move.after == 0:
        detail = "A machine that asks for this class waits for ever, and reports no failure."
        fix = f"See what each server fails with `nodeplan servers {key.name} --why`."
        yield EMPTY_CLASS(detail, fix, at=key)
    elif move.after and change.mode != "none" and not is_any(key):
        yield from _check_overlaps(key, move.after, move.fleet, scope.after)


def _check_leavers(server_class: Manifest, move: Move, live: Objects) -> Found:
    if busy := find_busy_leavers(move, server_class, live):
        bound = sorted(set(find_bound(server_class, live) or ()) & set(busy))
        detail = (
            f"In use and no longer matching: {format_list(busy, 5)}. Nothing is drained or wiped, "
            "but once released a server is not offered to this class again, so a rollout may run "
            "short."
        )
        if bound:
            names = format_list(bound, 5)
            detail += f" Bound through this class, and still using its settings: {names}."
        fix = "Keep them in the class until their machines have been replaced."
        yield LEAVER_IN_USE(detail, fix, at=server_class)


def _match_all(objects: Objects, group: str, fleet: Fleet) -> dict[str, Mask]:
    classes = (found for found in objects.of(group, CLASS) if not is_any(found.key))
    return {found.key.name: match_if_known(found, fleet) or 0 for found in classes}


def _check_overlaps(key: Key, members: Mask, fleet: Fleet, objects: Objects) -> Found:
    others = objects.derive(_match_all, key.group, fleet)
    shared = [
        f"{name} ({format_count(both.bit_count(), 'server')})"
        for name, theirs in sorted(others.items())
        if name != key.name and (both := theirs & members)
    ]
    if shared:
        detail = (
            f"It overlaps {format_list(shared)}. The first machine to ask for a server gets it."
        )
        fix = "If each class needs its own servers, tell them apart by a label."
        yield OVERLAP(detail, fix, at=key)


def _list_classes_named(template: Manifest) -> list[str | None]:
    return [template.get("spec.template.spec.serverClassRef.name", str)]


def check_deletion(change: Change, scope: Scope) -> Found:
    if change.after or not change.before:
        return
    old, name = change.before.primary, change.before.key.name
    if running := find_dependants(old, scope.before):
        how = "Bound through it"
        if find_bound(old, scope.before) is None:
            how = "The bindings were not read. In use, and perhaps bound through it"
        yield STRANDS_SERVERS(
            f"{how}: {format_list(running, 5)}. They stay up, but without the class Sidero may "
            "answer their network boot and configuration requests with errors.",
            "Move their machines to another class first. Creating the class again mends it.",
            at=old,
        )
    if (fleet := find_fleet(old, scope.before)) and (owned := fleet.owned.get(name)):
        detail = f"It owns {format_list(owned, 5)}, so the garbage collector deletes them."
        yield DELETES_SERVERS(detail, "Remove their owner references first.", at=old)
    if users := scope.after.index(INFRASTRUCTURE, MACHINE_TEMPLATE, _list_classes_named).get(name):
        detail = (
            f"Machines made from {format_list(sorted(map(str, users)), 5)} will find no server."
        )
        yield STILL_NAMED(detail, "Replace those templates first.", at=old)


def check_lossy_write(change: Change, scope: Scope) -> Found:
    if not change.before or not change.after or change.after.primary.api_version != LEGACY:
        return
    stored = read_stored_spec(change.before.primary)
    pairs = map(convert_to_v1alpha1, list_entries(stored, "hardware"))
    if stored.get("strategicPatches") or any(pair is None or None not in pair for pair in pairs):
        yield LOSSY_WRITE(
            "The live class has hardware tests or strategic patches that v1alpha1 cannot hold.",
            "Declare it as v1alpha2.",
            at=change.after.primary,
            field="apiVersion",
        )


RULES = (check_members, check_deletion, check_lossy_write)
