"""What a change to a class does to the servers and machines around it."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.kinds.protocol import Change
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.words import counted, listed
from nodeplan.sidero.arguments import LEGACY
from nodeplan.sidero.dialects import CLASS, INFRASTRUCTURE, as_v1alpha1, entries, stored_spec
from nodeplan.sidero.fleet import Fleet, Mask
from nodeplan.sidero.matching import fleet_for
from nodeplan.sidero.membership import (
    Move,
    bound_through,
    busy_leavers,
    dependants,
    known_members,
    move_of,
)
from nodeplan.sidero.rules import is_any

LEAVER_IN_USE = warning("sidero-leaver-in-use", "Servers that leave the class keep running")
EMPTY_CLASS = warning("sidero-empty-class", "No server matches the class")
OVERLAP = warning("sidero-overlap", "Class shares servers with others")
STRANDS_SERVERS = warning("sidero-strands-servers", "Running servers still need this class")
DELETES_SERVERS = warning("sidero-deletes-servers", "Server objects are deleted with the class")
STILL_NAMED = warning("sidero-still-named", "Machine templates still name this class")
LOSSY_WRITE = error("sidero-lossy-write", "A write through v1alpha1 would erase fields")

MACHINE_TEMPLATE = "MetalMachineTemplate"

Found = Iterator[Diagnostic]


def new_members(change: Change, scope: Scope) -> Found:
    if not (change.after and (move := move_of(change, scope))):
        return
    key = change.after.key
    if change.before:
        yield from _leavers(change.before.primary, move, scope.before)
    if move.after == 0:
        detail = "A machine that asks for this class waits for ever, and reports no failure."
        fix = f"See what each server fails with `nodeplan servers {key.name} --why`."
        yield EMPTY_CLASS(detail, fix, at=key)
    elif move.after and change.mode != "none" and not is_any(key):
        yield from _overlaps(key, move.after, move.fleet, scope.after)


def _leavers(server_class: Manifest, move: Move, live: Objects) -> Found:
    if busy := busy_leavers(move, server_class, live):
        bound = sorted(set(bound_through(server_class, live) or ()) & set(busy))
        detail = (
            f"In use and no longer matching: {listed(busy, 5)}. Nothing is drained or wiped, "
            "but once released a server is not offered to this class again, so a rollout may run "
            "short."
        )
        if bound:
            detail += (
                f" Bound through this class, and still using its settings: {listed(bound, 5)}."
            )
        fix = "Keep them in the class until their machines have been replaced."
        yield LEAVER_IN_USE(detail, fix, at=server_class)


def _all_members(objects: Objects, group: str, fleet: Fleet) -> dict[str, Mask]:
    classes = (found for found in objects.of(group, CLASS) if not is_any(found.key))
    return {found.key.name: known_members(found, fleet) or 0 for found in classes}


def _overlaps(key: Key, members: Mask, fleet: Fleet, objects: Objects) -> Found:
    others = objects.derive(_all_members, key.group, fleet)
    shared = [
        f"{name} ({counted(both.bit_count(), 'server')})"
        for name, theirs in sorted(others.items())
        if name != key.name and (both := theirs & members)
    ]
    if shared:
        detail = f"It overlaps {listed(shared)}. The first machine to ask for a server gets it."
        fix = "If each class needs its own servers, tell them apart by a label."
        yield OVERLAP(detail, fix, at=key)


def _template_class(template: Manifest) -> list[str | None]:
    return [template.get("spec.template.spec.serverClassRef.name", str)]


def deletion(change: Change, scope: Scope) -> Found:
    if change.after or not change.before:
        return
    old, name = change.before.primary, change.before.key.name
    if running := dependants(old, scope.before):
        how = "Bound through it"
        if bound_through(old, scope.before) is None:
            how = "The bindings were not read. In use, and perhaps bound through it"
        yield STRANDS_SERVERS(
            f"{how}: {listed(running, 5)}. They stay up, but without the class Sidero may answer "
            "their network boot and configuration requests with errors.",
            "Move their machines to another class first. Creating the class again mends it.",
            at=old,
        )
    if (fleet := fleet_for(old, scope.before)) and (owned := fleet.owned.get(name)):
        detail = f"It owns {listed(owned, 5)}, so the garbage collector deletes them."
        yield DELETES_SERVERS(detail, "Remove their owner references first.", at=old)
    if users := scope.after.index(INFRASTRUCTURE, MACHINE_TEMPLATE, _template_class).get(name):
        detail = f"Machines made from {listed(sorted(map(str, users)), 5)} will find no server."
        yield STILL_NAMED(detail, "Replace those templates first.", at=old)


def lossy_write(change: Change, scope: Scope) -> Found:
    if not change.before or not change.after or change.after.primary.api_version != LEGACY:
        return
    stored = stored_spec(change.before.primary)
    pairs = map(as_v1alpha1, entries(stored, "hardware"))
    if stored.get("strategicPatches") or any(pair is None or None not in pair for pair in pairs):
        yield LOSSY_WRITE(
            "The live class has hardware tests or strategic patches that v1alpha1 cannot hold.",
            "Declare it as v1alpha2.",
            at=change.after.primary,
            field="apiVersion",
        )


RULES = (new_members, deletion, lossy_write)
