"""What becomes of a unit when another tool applies the files as they are written.

These stand in for the functions of `declared` and `removal`, which also prepare our own writes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from nodeplan.kinds.comparison import compare
from nodeplan.kinds.managers import find_managers
from nodeplan.kinds.pools import count_declared, count_held, read_scaling, set_count
from nodeplan.kinds.protocol import Change, Difference, Unit
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, error, warning
from nodeplan.model.manifest import Key, format_path, or_unknown, parse_path, peek
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import FORCED, NOT_PRUNED, REFUSED, REPLACES, Action
from nodeplan.model.values import replace
from nodeplan.model.words import format_list
from nodeplan.plan import ownership
from nodeplan.plan.appliers import Handling, Sync
from nodeplan.plan.describe import describe_fields, describe_object
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs, is_terminating
from nodeplan.plan.lineage import Lineage, find_differences, list_referenced
from nodeplan.plan.removal import IN_USE, Fate, find_users

SYNC_REFUSED = error("sync-refused", "The cluster refuses a change to an immutable field")
SYNC_STUCK = error("sync-stuck", "The controller cannot make this change")
SYNC_FORCED = warning("sync-forced", "The applier deletes the object to change it")
SYNC_IGNORED = warning("sync-ignored", "The applier does not write this object")
EDITED_IN_PLACE = warning("edited-in-place", "An edit under the same name replaces no machine")
COUNT_DROPPED = warning("count-dropped", "Removing the count resets it")
COUNT_RESET = warning("count-reset", "Each sync resets an autoscaled count")
UNPRUNED = warning("not-pruned", "An object that leaves the files stays in the cluster")
PRUNED_IN_FOREGROUND = warning("pruned-in-foreground", "The pool is not taken apart in order")
PRUNED_IN_USE = warning("pruned-in-use", "A template is pruned while machines still use it")

_Verdict = Literal["applied", "ignored", "refused", "stuck", "accepted", "unconverted", "forced"]
_SUCCESSOR = "Add a successor under a new name, and remove this one once that is in service."
_NEW_NAME = "To replace the machines, give it a new name, and name that where it is used."


def _require_sync(inputs: PlanInputs) -> Sync:
    assert inputs.sync is not None
    return inputs.sync


def _find_handling(live: Unit, unit: Unit | None, inputs: PlanInputs) -> Handling:
    return _require_sync(inputs).handling(live.primary, unit.primary if unit else None, inputs.live)


def find_changes(lineages: Iterable[Lineage], inputs: PlanInputs) -> dict[Lineage, Change]:
    """What each declared unit's machines undergo. A write that takes no effect is no change."""
    judged = {each: _judge_write(each, inputs) for each in lineages}
    edited = {
        change.unit.key
        for change, verdict in judged.values()
        if verdict in ("accepted", "forced") and _list_immutable(change)
    }
    changes = {}
    for lineage, (change, verdict) in judged.items():
        if verdict in ("ignored", "refused", "stuck"):
            change = replace(change, mode="none", after=change.before, differences=())
        elif verdict == "forced":
            change = replace(change, mode="replace")
        classes = [key for key in list_referenced(change.unit) if key in edited]
        changes[lineage] = replace(change, edited=classes)
    return changes


def _judge_write(lineage: Lineage, inputs: PlanInputs) -> tuple[Change, _Verdict]:
    """The write as it is sent, and what comes of it."""
    unit, live = lineage.unit, lineage.current
    assert unit is not None
    if live is None or is_terminating(live.primary):
        return Change(mode="create", before=None, after=unit), "applied"
    unit, sets_count = _set_final_count(unit, live, inputs)
    found = [] if unit == live else find_differences(unit, live, inputs)
    if sets_count:
        found += (each for each in _compare_counts(unit, live) if each not in found)
    keys = [{manifest.key for manifest in each.objects} for each in (unit, live)]
    change = Change(
        mode="update" if found or keys[0] - keys[1] else "none",
        before=live,
        after=unit,
        differences=found,
        live=inputs.live,
        sets_count=sets_count,
    )
    handling, fixed = _find_handling(live, unit, inputs), _list_immutable(change)
    if _list_pruned_companions(live, unit, inputs):
        return replace(change, mode="replace"), "applied"
    if found and handling.ignored:
        return change, "ignored"
    if (found or _require_sync(inputs).runs) and handling.force == "always":
        return change, "forced"
    if fixed and all(_is_converted(each, unit, live) for each in fixed):
        return change, "unconverted"
    answers = {"refused" if _changes_cluster(d) else change.verdict(d).if_written for d in fixed}
    if "refused" in answers:
        return change, "refused" if handling.force == "never" else "forced"
    return change, "stuck" if "stuck" in answers else "accepted" if answers else "applied"


def _list_immutable(change: Change) -> list[Difference]:
    return [d for d in change.differences if _changes_cluster(d) or change.forces_replacement(d)]


def _changes_cluster(difference: Difference) -> bool:
    """Cluster API's webhooks refuse that for every kind of theirs."""
    return (difference.key.group, difference.steps) == ("cluster.x-k8s.io", ("spec", "clusterName"))


def _is_converted(difference: Difference, unit: Unit, live: Unit) -> bool:
    """Whether it may come only from the two sides being in different API versions."""
    new, old = unit.find(difference.key.kind), live.find(difference.key.kind)
    is_moved = type(difference.before) is not type(difference.after)
    return bool(new and old and new.version != old.version and is_moved)


def _list_pruned_companions(live: Unit, unit: Unit, inputs: PlanInputs) -> list[Key]:
    declared = {manifest.key for manifest in unit.objects}
    return [
        old.key
        for old in live.objects
        if old.key not in declared and inputs.owns(old)
        if not _require_sync(inputs).handling(old, None, inputs.live).kept
    ]


def _read_stated_count(unit: Unit) -> object:
    """The count in the unit's own manifests."""
    if not (field := read_scaling(unit).field):
        return None
    holder = unit.find(field[0].kind)
    return peek(holder.body, field[1]) if holder else None


def _is_count_dropped(unit: Unit, inputs: PlanInputs) -> bool:
    """Whether the count leaves the files, and with that the live object."""
    field = read_scaling(unit).field
    applied, live = (inputs.applied(field[0]), inputs.live.get(field[0])) if field else (None, None)
    if not (field and applied and live) or _read_stated_count(unit) is not None:
        return False
    is_shared = (
        _require_sync(inputs).applier.server_side
        and find_managers(live, parse_path(field[1])).lasting
    )
    return peek(applied.body, field[1]) is not None and not is_shared


def _set_final_count(unit: Unit, live: Unit, inputs: PlanInputs) -> tuple[Unit, bool]:
    """The unit with the count that the write leaves, and whether the write is what sets it."""
    scaling, had = read_scaling(unit), count_declared(live)
    if scaling.field is None or scaling.mirrored:
        return unit, False
    if _read_stated_count(unit) is not None:
        return unit, True
    if had is None:
        return unit, False
    if _is_count_dropped(unit, inputs):
        count = or_unknown(scaling.if_dropped, had) if scaling.if_dropped else None
        return (unit, False) if count is None else (set_count(unit, count), True)
    return (unit if _read_stated_count(live) is None else set_count(unit, had)), False


def _compare_counts(unit: Unit, live: Unit) -> Iterator[Difference]:
    """A comparison passes over an autoscaler's field, which an applier does not."""
    field, was, will = read_scaling(unit).field, _read_stated_count(live), _read_stated_count(unit)
    if field and was != will and read_scaling(unit).is_automatic:
        yield Difference(field[0], parse_path(field[1]), was, will)


def plan_written(
    lineage: Lineage, inputs: PlanInputs, scope: Scope, draft: DraftPlan
) -> list[Diagnostic]:
    """Adds the declared unit's changes to the draft, and returns its problems."""
    change, verdict = _judge_write(lineage, inputs)
    unit, live = change.unit, change.before
    assert lineage.unit is not None
    causes = {"refused": REFUSED, "forced": FORCED}
    for manifest in unit.objects if verdict != "ignored" else ():
        old, cause = inputs.live.get(manifest.key) if live else None, causes.get(verdict)
        found = change.differences
        action: Action = "create" if old is None else "replace" if verdict == "forced" else "update"
        if old is None:
            former = scope.declared.derive(_index_predecessors, scope.before).get(manifest.key)
            old = inputs.live.get(former) if former else None
            cause = replace(REPLACES, other=old.key.name) if old else None
            found = compare(unit.kind, manifest, old, old and inputs.applied(old.key)).differences
        fields = describe_fields(unit.kind, manifest, old, found, inputs, change)
        if verdict not in ("refused", "stuck", "forced"):
            fields = [replace(each, forces_replacement=False) for each in fields]
        if fields or action != "update":
            shown = describe_object(
                inputs, unit.kind, lineage.base, manifest, action, fields, cause
            )
            draft.changes.append(shown)
    if live is None:
        return list(ownership.check_cloud_name(unit, scope))
    for key in _list_pruned_companions(live, unit, inputs):
        gone = live.find(key.kind) or live.primary
        draft.changes.append(describe_object(inputs, unit.kind, lineage.base, gone, "delete"))
    problems = [*_explain_verdict(change, verdict, inputs)]
    if verdict == "forced":
        problems += _check_foreground(live, inputs)
    if verdict != "ignored":
        problems += _check_count(lineage.unit, change, inputs)
    return problems


def _index_predecessors(declared: Objects, live: Objects) -> dict[Key, Key]:
    """For each object that a unit now names, the one that it named in that place before."""
    found = {}
    for unit in declared.derive(ownership.index_units).values():
        old = live.derive(ownership.index_units).get(unit.key)
        before = old.links.references if old else ()
        named = {each.name_path: each.target for each in before}
        for each in unit.links.references:
            former = named.get(each.name_path)
            if former and former != each.target and former.kind == each.target.kind:
                found[each.target] = former
    return found


def _explain_verdict(change: Change, verdict: _Verdict, inputs: PlanInputs) -> Iterator[Diagnostic]:
    unit, live, title = change.unit, change.before, _require_sync(inputs).applier.title
    assert live is not None
    first = next(iter(_list_immutable(change)), None)
    at, field = (first.key, format_path(first.steps)) if first else (unit.key, None)
    fix = _SUCCESSOR if unit.kind.holds_machines else _NEW_NAME
    if verdict == "ignored":
        detail = f"The change is not applied, since {_find_handling(live, unit, inputs).ignored}."
        yield SYNC_IGNORED(detail, "To apply it, take that mark off, in the cluster too.", at=at)
    elif verdict == "refused":
        detail = f"This edit replaces no machine. {_require_sync(inputs).applier.after_refusal}"
        yield SYNC_REFUSED(detail, fix, at=at, field=field)
    elif verdict == "stuck":
        detail = "The write is accepted, but the controller then fails, and no machine changes."
        yield SYNC_STUCK(detail, fix, at=at, field=field)
    elif verdict == "forced":
        how = "Under force" if first else "As a hook, or under force with replace"
        then = "its machines go first" if unit.kind.holds_machines else "no machine is replaced"
        detail = f"{how}, {title} deletes it and creates it again, so {then}."
        yield SYNC_FORCED(detail, fix, at=at, field=field)
    elif verdict == "accepted":
        detail = "Running machines keep the old settings, and later ones get the new."
        yield EDITED_IN_PLACE(detail, fix, at=at, field=field)
    elif verdict == "unconverted":
        detail = (
            f"It moves from {live.primary.version} to {unit.primary.version}, and only the cluster "
            "can tell whether its fields still mean the same. If not, the edit replaces no machine."
        )
        yield UNCHECKED(detail, "Review it with --context.", at=at, field=field)


def _check_count(declared: Unit, change: Change, inputs: PlanInputs) -> Iterator[Diagnostic]:
    scaling, title = read_scaling(declared), _require_sync(inputs).applier.title
    if not (change.sets_count and change.before and change.after and scaling.field):
        return
    at, field = scaling.field[0], format_path(parse_path(scaling.field[1]))
    was, will = count_declared(change.before), count_declared(change.after)
    if _read_stated_count(declared) is None and was != will:
        detail = f"Without {field} the count does not stay at {was}: it becomes {will}."
        fix = "Keep it in the files. To hand it to an autoscaler, let that write it first."
        yield COUNT_DROPPED(detail, fix, at=at, field=field)
    elif _read_stated_count(declared) is not None and scaling.is_automatic:
        detail = f"An autoscaler sets the count, and {title} puts it back to {will} at each sync."
        yield COUNT_RESET(detail, f"Leave {field} out of the files.", at=at, field=field)


def decide_fate(old: Unit, lineage: Lineage, inputs: PlanInputs, scope: Scope) -> Fate:
    """Pruning any one of a pool's objects takes its machines."""
    if is_terminating(old.primary):
        return "leave"
    ours = filter(inputs.owns, old.objects)
    is_kept = all(_require_sync(inputs).handling(each, None, inputs.live).kept for each in ours)
    return "forget" if is_kept else "destroy"


def plan_removal(
    old: Unit, fate: Fate, lineage: Lineage, inputs: PlanInputs, scope: Scope, draft: DraftPlan
) -> Iterator[Diagnostic]:
    """Adds the changes of a unit that has left the files to the draft, and yields its problems."""
    action: Action = "forget" if fate == "forget" else "delete"
    cause = NOT_PRUNED if fate == "forget" else None
    for each in filter(inputs.owns, old.objects) if fate != "leave" else ():
        draft.changes.append(
            describe_object(inputs, old.kind, lineage.base, each, action, (), cause)
        )
    if fate == "forget" and old.kind.holds_machines:
        detail = (
            f"It runs on and nothing manages it, since {_find_handling(old, None, inputs).kept}."
        )
        yield UNPRUNED(detail, "Delete it by hand once its workloads have moved.", at=old.key)
    elif fate == "destroy":
        yield from _check_foreground(old, inputs)
        yield from _check_use(old, inputs, scope)


def _check_foreground(old: Unit, inputs: PlanInputs) -> Iterator[Diagnostic]:
    harm, foreground = (
        old.kind.deletion.harm_in_foreground,
        _find_handling(old, None, inputs).foreground,
    )
    if harm and foreground:
        detail = f"{_require_sync(inputs).applier.title} deletes it in the foreground, so {harm}."
        fix = "First give the Application the sync option PrunePropagationPolicy=background."
        yield PRUNED_IN_FOREGROUND(detail, fix, at=old.key)
    elif harm and foreground is None:
        detail = f"If the applier deletes it in the foreground, as Argo CD does, {harm}."
        yield PRUNED_IN_FOREGROUND(detail, "Name the applier with --applier.", at=old.key)


def _check_use(old: Unit, inputs: PlanInputs, scope: Scope) -> Iterator[Diagnostic]:
    before, after = (objects.derive(_index_by_target) for objects in (scope.before, scope.after))
    staying = (unit for unit in before.get(old.key, ()) if scope.after.get(unit.key))
    moved = {
        str(u.key) for u in staying if count_held(u, inputs.live) != 0 or read_scaling(u).range
    }
    moved -= {str(unit.key) for unit in after.get(old.key, ())}
    if needed_by := [each for each in find_users(old, scope) if each not in moved]:
        detail = f"It would be pruned, but is still used by {format_list(needed_by, 5)}."
        yield IN_USE(detail, "Keep it in the files until nothing uses it.", at=old.key)
    elif moved and old.kind.always_rotates:
        keeping = _require_sync(inputs).applier.keeping
        users = format_list(sorted(moved), 5)
        yield PRUNED_IN_USE(
            f"{old.key.name} is pruned at once. Until the rollout of {users} "
            "ends, an old machine that fails cannot be made again.",
            f"Remove it in a later change, or first give it {keeping}.",
            at=old.key,
        )


def _index_by_target(objects: Objects) -> dict[Key, list[Unit]]:
    found: dict[Key, list[Unit]] = {}
    for unit in objects.derive(ownership.index_units).values():
        for target in list_referenced(unit):
            found.setdefault(target, []).append(unit)
    return found
