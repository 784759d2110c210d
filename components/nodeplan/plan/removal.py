"""Plans the end of live units: those no longer declared, and those that a rotation replaces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from nodeplan.kinds.comparison import restate_live
from nodeplan.kinds.pools import count_held, read_scaling
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest, or_unknown
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import DRAINED, REPLACED, RETAINED, Action, Cause
from nodeplan.model.values import replace
from nodeplan.model.words import format_list
from nodeplan.plan.consent import Consents
from nodeplan.plan.describe import describe_object
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs, is_terminating
from nodeplan.plan.lineage import Lineage, is_retiring, list_referenced
from nodeplan.plan.ownership import index_units
from nodeplan.plan.writes import WriteSet, can_be_deleted, freeze, plan_writes

PROTECTED = error("protected", "A protected object would be deleted")
IN_USE = error("in-use", "Object is still in use")
RETIRING = warning("retiring", "A rotated object stays for now")
UNCLAIMED = warning("unclaimed", "An object with this stack's name is left alone")
DELETION_HELD = warning("deletion-held", "A finalizer holds a deletion")

Fate = Literal["leave", "forget", "stay", "empty", "delete", "destroy"]
"""`empty` drains and then deletes; `delete` loses no machine in service, and `destroy` does."""
ENDING = ("empty", "delete", "destroy")


def decide_fate(old: Unit, lineage: Lineage, inputs: PlanInputs, scope: Scope) -> Fate:
    settings, recorded = inputs.settings, inputs.recorded.get(old.key)
    is_surely_ours = settings.project_id and settings.options.renamed is not None
    if recorded is None and not is_surely_ours and lineage.item is None:
        return "leave"
    if old.primary.annotation(marks.RETAIN) == "true" or (recorded and recorded.retained):
        return "forget"
    if lineage.item is None:
        # Under --no-wait, no declared rollout is known to take the machines off a template.
        unawaited = replace(scope, declared=Objects())
        is_needed = (
            not settings.options.wait and find_users(old, unawaited) and not find_users(old, scope)
        )
        return "stay" if is_needed else "destroy"
    if is_terminating(old.primary):
        return "delete"
    if find_users(old, scope):
        return "stay"
    consent = Consents(lineage, inputs).allows_deleting(old)
    if not settings.options.wait and not consent:
        return "stay"
    if count_held(old, inputs.live) == 0:
        # An autoscaler may have added machines that no report shows yet, so it is stopped first.
        may_grow = settings.options.wait and read_scaling(old).is_automatic and not is_retiring(old)
        return "empty" if may_grow and _empty(old, inputs) else "delete"
    # Consent skips the draining only once that has been tried, or when nothing is awaited.
    drains = settings.options.wait and not (consent and is_retiring(old))
    if drains and _empty(old, inputs):
        return "empty"
    return "destroy" if consent else "stay"


def find_users(old: Unit, scope: Scope) -> list[str]:
    """What still needs the unit. If that cannot be told, something may."""
    found = or_unknown(old.kind.in_use, old, scope)
    return ["an object that cannot be read yet"] if found is None else [*map(str, found)]


def _split_users(old: Unit, scope: Scope) -> tuple[list[str], list[str]]:
    """Gives what still names the unit, and the repointed pools whose older machines need it."""
    users = or_unknown(old.kind.in_use, old, scope)
    if users is None:
        return find_users(old, scope), []
    naming, lagging = [], []
    for user in dict.fromkeys(_find_pool(each, scope.after) or each for each in users):
        unit = scope.after.derive(index_units).get(user)
        named = [key for key in list_referenced(unit) if key.kind == old.key.kind] if unit else []
        if named and old.key not in named:
            lagging.append(str(user))
        else:
            naming.append(str(user))
    return naming, lagging


def _find_pool(part: Key, objects: Objects) -> Key | None:
    """Finds the pool whose controller made an object, such as a MachineSet."""
    manifest = objects.get(part)
    owners = manifest and or_unknown(manifest.get, "metadata.ownerReferences", list)
    for owner in owners or ():
        key = Key(part.group, owner.get("kind"), part.namespace, owner.get("name"))
        if (unit := objects.derive(index_units).get(key)) and unit.kind.holds_machines:
            return key
    return None


def _keep_unchanged(old: Unit, inputs: PlanInputs) -> Unit:
    ours = (manifest for manifest in old.objects if inputs.owns(manifest))
    held = (restate_live(old.kind, manifest, inputs.applied(manifest.key)) for manifest in ours)
    return replace(old, objects=tuple(held))


def _empty(old: Unit, inputs: PlanInputs) -> Unit | None:
    if not old.kind.holds_machines:
        return None
    return or_unknown(lambda: old.kind.emptied(_keep_unchanged(old, inputs)))


def plan_removal(
    old: Unit, fate: Fate, lineage: Lineage, inputs: PlanInputs, scope: Scope, draft: DraftPlan
) -> Iterator[Diagnostic]:
    """Adds the unit's changes and its write set to the draft, and yields its problems."""

    def show(action: Action, cause: Cause | None) -> None:
        for manifest in filter(inputs.owns, old.objects):
            draft.changes.append(
                describe_object(inputs, old.kind, lineage.base, manifest, action, (), cause)
            )

    def send(unit: Unit, bookkeeping: dict[str, str | None], *, awaited: bool = False) -> None:
        write_set = WriteSet(
            writes=plan_writes(unit, inputs, bookkeeping),
            base=lineage.base,
            unit=unit if awaited else None,
            item=lineage.item,
            retires=lineage.item is not None,
            needs=tuple(list_referenced(old)),
        )
        draft.write_sets.append(write_set)

    successor = lineage.unit.key.name if lineage.unit else None
    if fate == "leave":
        detail = (
            "It is in neither the code nor the state, and may belong to a namesake project or to "
            "a stack that was renamed."
        )
        yield UNCLAIMED(detail, "If it is yours, declare it, apply, and remove it.", at=old.key)
    elif fate == "forget":
        yield from check_protection(old.objects, inputs)
        show("forget", RETAINED)
        if not old.kind.is_view:  # Only the state knows of a view.
            send(_keep_unchanged(old, inputs), {marks.OWNER: None})
            draft.unfinished.append(old.key)
    elif fate == "stay":
        waits = inputs.settings.options.wait
        send(_keep_unchanged(old, inputs), {marks.RETIRING: "true"} if waits else {})
        yield _explain_stay(old, lineage, inputs, scope)
    elif fate == "empty":
        yield from check_protection(old.objects, inputs)
        show("delete", replace(DRAINED, other=successor))
        emptied = _empty(old, inputs)
        assert emptied is not None
        send(emptied, {marks.RETIRING: "true"}, awaited=True)
        draft.unfinished.append(old.key)
    else:
        yield from check_deletion(old, inputs, scope)
        show("delete", replace(REPLACED, other=successor) if successor else None)
        if not all(can_be_deleted(m, inputs) for m in old.objects if inputs.owns(m)):
            # A first pass puts the objects in the state as a deletion needs them.
            send(_keep_unchanged(old, inputs), {})
            draft.unfinished.append(old.key)


def _explain_stay(old: Unit, lineage: Lineage, inputs: PlanInputs, scope: Scope) -> Diagnostic:
    naming, lagging = _split_users(old, scope)
    if naming:
        detail = f"It is still used by {format_list(naming, 5)}."
        return RETIRING(detail, "Repoint those, and apply again.", at=old.key)
    if lagging:
        detail = f"Older machines of {format_list(lagging, 5)} still need it."
        fix = "Apply again once they are gone: wait for the rollout, or else delete them."
        return RETIRING(detail, fix, at=old.key)
    if not inputs.settings.options.wait:
        detail = "Under --no-wait nothing shows that its successor is ready."
        return RETIRING(detail, "Apply again without --no-wait.", at=old.key)
    entry = lineage.base.label + Consents(lineage, inputs).find_unspent_suffix()
    fix = f"Move its workloads. Then apply with {entry} in nodeplan:allowDestroy."
    return RETIRING("It cannot be drained from here.", fix, flag="--allow-destroy", at=old.key)


def check_protection(objects: Iterable[Manifest], inputs: PlanInputs) -> Iterator[Diagnostic]:
    """Refuses each protected object, by its live mark or the state's, which may be older."""
    for live in objects:
        recorded = inputs.recorded.get(live.key)
        if live.annotation(marks.PROTECT) == "true" or (recorded and recorded.protected):
            detail = "It was applied with protect=True, which no consent overrides."
            yield PROTECTED(detail, "Apply it unchanged with protect=False first.", at=live)
            return


def check_deletion(old: Unit, inputs: PlanInputs, scope: Scope) -> Iterator[Diagnostic]:
    yield from check_protection(old.objects, inputs)
    naming, lagging = _split_users(old, scope)
    if naming:
        yield IN_USE(
            f"It would be deleted, but is still used by {format_list(naming, 5)}.",
            "Repoint or remove those first. To change it, use rotate=True or a new name.",
            at=old.key,
        )
    elif lagging:
        yield IN_USE(
            f"It would be deleted, but older machines of {format_list(lagging, 5)} still need it.",
            "Keep it declared until they are gone: wait for the rollout, or else delete them.",
            at=old.key,
        )
    for manifest in filter(is_terminating, old.objects):
        yield explain_held_deletion(old, manifest.key.kind)


def explain_held_deletion(unit: Unit, kind: str) -> Diagnostic:
    """Why an object that is being deleted has not gone, and the ways out."""
    live = unit.find(kind) or unit.primary
    finalizers = ", ".join(live.get("metadata.finalizers", list) or ())
    since = live.get("metadata.deletionTimestamp", str)
    conditions = live.get("status.conditions", list) or ()
    said = [c["message"] for c in conditions if c.get("status") == "False" and c.get("message")]
    return DELETION_HELD(
        " ".join([f"It has been waiting for {finalizers} since {since}.", *said]),
        "Remove what blocks its controller, or start that controller, and run again. "
        + unit.kind.deletion.advice,
        at=live,
    )


def keep(old: Unit, lineage: Lineage, inputs: PlanInputs, draft: DraftPlan) -> None:
    """Leaves a unit exactly as it is."""
    entries = (inputs.recorded.get(manifest.key) for manifest in old.objects)
    if held := tuple(freeze(entry) for entry in entries if entry and entry.cluster):
        needs = tuple(list_referenced(old))
        draft.write_sets.append(
            WriteSet(writes=held, base=lineage.base, item=lineage.item, needs=needs)
        )
