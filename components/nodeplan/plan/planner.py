"""Plans one cluster: pairs declarations with live objects, and decides the fate of each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from nodeplan.declare.checks import check, placed, unchecked
from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.kinds.registry import assemble, kind_of
from nodeplan.model import marks
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, has_errors, warning
from nodeplan.model.manifest import Key, Steps, note_unreadable, until_unreadable
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import DISOWNED, POOL_GONE, Withheld
from nodeplan.model.values import replace
from nodeplan.plan import ownership, selection, syncing, views
from nodeplan.plan.consent import Consents
from nodeplan.plan.declared import change_of, plan_declared, taking_over
from nodeplan.plan.describe import object_change, undoes_an_edit
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, base_key, lineages, pool_key, repointed
from nodeplan.plan.machines import planned_pool
from nodeplan.plan.reach import plan_reached
from nodeplan.plan.removal import Fate, fate_of, keep, plan_removal, protection
from nodeplan.plan.writes import WriteSet, frozen

TAKEN_OVER = warning("no-longer-ours", "An object in the state now belongs to someone else")


def plan_cluster(built: Sequence[BuiltComponent], inputs: PlanInputs) -> DraftPlan:
    draft = DraftPlan(diagnostics=list(inputs.snapshot.diagnostics))
    if mistaken := ownership.wrong_cluster(inputs):
        return DraftPlan(diagnostics=[mistaken])
    if has_errors(draft.diagnostics) or any(has_errors(item.problems) for item in built):
        manifests = (manifest for item in built for manifest in item.unit.objects)
        return DraftPlan(diagnostics=draft.diagnostics + check(built, Scope.offline(manifests)))

    everything = lineages([] if inputs.settings.options.destroy else built, inputs)
    for each in everything:
        draft.waits_for[inputs.address(each.base)] = selection.waits_for(each, inputs)
    views.link(everything, inputs, draft)
    selected = selection.selected(everything, inputs, draft)
    names = _final_names(everything, selected)
    if inputs.sync:
        changes = syncing.changes_of({id(each): each for each in everything if each.item}, inputs)
    else:
        changes = {
            id(each): ownership.started_from_running(
                change_of(each, each.item, repointed(each.unit, names), inputs), inputs.live
            )
            for each in everything
            if each.item and each.unit and each.base in selected
        }
    # Whether an old class can go depends on what stays, so fates are settled in two rounds.
    outgoing = [
        (old, each) for each in everything if each.base in selected for old in each.outgoing
    ]
    scope = _scope(changes.values(), [old for old, _ in outgoing], inputs)
    fates: dict[Key, Fate] = {}
    decide = syncing.fate_of if inputs.sync else fate_of
    for _ in range(2):
        fates = {old.key: decide(old, each, inputs, scope) for old, each in outgoing}
        going = [old for old, _ in outgoing if fates[old.key] in ("empty", "delete", "destroy")]
        scope = _scope(changes.values(), going, inputs) if outgoing else scope
    for each in (each for each in everything if each.outgoing and id(each) in changes):
        leaving = [old for old in each.outgoing if fates[old.key] in ("empty", "destroy")]
        if pinned := taking_over(changes[id(each)], leaving, inputs):
            changes[id(each)] = pinned
            draft.unfinished.append(each.base)  # It goes back to its autoscaler afterwards.

    checked = [
        each.item if inputs.sync else replace(each.item, unit=unit)
        for each in everything
        if each.item and id(each) in changes and (unit := changes[id(each)].after)
    ]
    draft.scope = scope
    for problem in check(checked, scope):
        # A later round of this run has the values.
        if not (inputs.settings.provisional and problem.code == UNCHECKED.name):
            draft.diagnostics.append(problem)
    draft.diagnostics += ownership.missing_from_state(inputs)
    for lineage in everything:
        if lineage.base in selected:
            with note_unreadable() as noted:
                _plan_lineage(lineage, changes.get(id(lineage)), fates, inputs, scope, draft)
            if noted and not inputs.settings.provisional:
                note = [unchecked(lineage.unit or lineage.members[0], noted)]
                draft.diagnostics += placed(lineage.item, note) if lineage.item else note
        else:
            _leave_out(lineage, inputs, scope, draft)
    plan_reached(selected, inputs, scope, draft)
    _plan_rest_of_state(everything, selected, inputs, draft)
    draft.deletions = _deletions(inputs, draft)
    if inputs.settings.options.accepted is None and any(pool.plan.held for pool in draft.pools):
        _show_withheld(built, inputs, draft)
    return draft


def _show_withheld(built: Sequence[BuiltComponent], inputs: PlanInputs, draft: DraftPlan) -> None:
    """Tells each held pool what a plan without the holds would do to it."""
    lifted = inputs.live.changed(
        m.set(("metadata", "annotations", marks.HELD), None) for m in inputs.live
    )
    free = plan_cluster(built, replace(inputs, snapshot=replace(inputs.snapshot, objects=lifted)))
    for index, pool in enumerate(draft.pools):
        if pool.plan.held and (other := free.pool(pool.address)):
            changes = tuple(c for c in free.changes if c.pool_address == pool.plan.address)
            withheld = Withheld(
                impact=other.plan.impact, headline=other.plan.headline, changes=changes
            )
            if changes or other.plan.impact != "none":
                draft.pools[index] = replace(pool, plan=replace(pool.plan, withheld=withheld))


def _scope(changes: Collection[Change], going: Iterable[Unit], inputs: PlanInputs) -> Scope:
    declared = Objects(m for change in changes if change.after for m in change.after.objects)
    removed = [manifest.key for old in going for manifest in old.objects]
    after = inputs.live.changed(declared, removed)
    if inputs.sync:
        after = after.changed(inputs.sync.written, inputs.sync.removed)
    edited: dict[Key, list[Steps]] = {}
    for each in (d for change in changes if change.mode == "update" for d in change.differences):
        edited.setdefault(each.key, []).append(each.steps)
    return Scope(declared=declared, before=inputs.live, after=after, edited=edited)


def _final_names(everything: Sequence[Lineage], selected: set[Key]) -> dict[Key, str]:
    names = {}
    for lineage in everything:
        if lineage.unit and (lineage.base in selected or lineage.members):
            holder = lineage.unit if lineage.base in selected else lineage.members[0]
            names[lineage.base] = holder.key.name
    return names


def _plan_lineage(
    lineage: Lineage,
    change: Change | None,
    fates: dict[Key, Fate],
    inputs: PlanInputs,
    scope: Scope,
    draft: DraftPlan,
) -> None:
    problems, item = list(lineage.problems), lineage.item
    happening = [change] if change else []
    counted = [(old, fates[old.key]) for old in lineage.outgoing if fates[old.key] != "leave"]
    first, pool, spent = len(draft.changes), None, None
    if lineage.kind.holds_machines and (change or counted):
        consents = Consents(lineage, inputs)
        pool = consents.judged(planned_pool(lineage, change, counted, inputs, scope))
        spent = consents.note(pool)
    if change and inputs.sync:
        problems += syncing.plan_written(lineage, inputs, scope, draft)
    elif change and lineage.kind.is_view:
        problems += views.plan_view(lineage, change, inputs, draft)
    elif change and item:
        problems += plan_declared(lineage, change, spent, inputs, scope, draft)
        problems += ownership.takeover_problems(change, bool(item.args.get("adopt")), inputs)
    remove = syncing.plan_removal if inputs.sync else plan_removal
    for old in lineage.outgoing:
        problems += remove(old, fates[old.key], lineage, inputs, scope, draft)
        if fates[old.key] in ("delete", "destroy"):
            happening.append(Change(mode="delete", before=old, after=None))
    problems += (problem for each in happening for problem in _consequences(each, scope))
    draft.units += happening

    if pool:
        undoes = bool(pool.disrupts and change and undoes_an_edit(change, draft.changes[first:]))
        if headline := pool.plan.headline:
            headline = Redactor.of(item, *lineage.members).text(headline)
            headline += ", undoing a hand edit" if undoes else ""
            pool = replace(pool, plan=replace(pool.plan, headline=headline, undoes_edit=undoes))
        is_lost = pool.outcome.data_lost or pool.outcome.impact == "recreate"
        if change and change.before and change.mode == "update" and is_lost:
            problems += protection(change.before.objects, inputs)
        if pool.outcome.interim:
            draft.unfinished.append(lineage.base)
        draft.pools.append(pool)
        problems += views.plan_followers(pool, inputs, scope, draft)
    problems = [Redactor.of(None, *lineage.members).diagnostic(each) for each in problems]
    draft.diagnostics += placed(item, problems) if item else problems


def _consequences(change: Change, scope: Scope) -> Iterator[Diagnostic]:
    unit = change.after or change.before
    for rule in unit.kind.change_rules if unit else ():
        yield from until_unreadable(rule, change, scope)


def _leave_out(lineage: Lineage, inputs: PlanInputs, scope: Scope, draft: DraftPlan) -> None:
    for old in lineage.members:
        keep(old, lineage, inputs, draft)
    live = next((unit for unit in lineage.members if inputs.owns(unit.primary)), None)
    if live and live.kind.holds_machines:
        change = Change(mode="none", before=live, after=live)
        pool = planned_pool(lineage, change, (), inputs, scope)
        held = selection.hold_of(lineage, inputs)
        draft.pools.append(replace(pool, plan=replace(pool.plan, held=held), left_out=True))


def _plan_rest_of_state(
    everything: Sequence[Lineage], selected: set[Key], inputs: PlanInputs, draft: DraftPlan
) -> None:
    """Entries that no live unit of ours accounts for. Pulumi would delete them by name."""
    settled = {write.manifest.key for write_set in draft.write_sets for write in write_set.writes}
    settled |= {
        manifest.key
        for lineage in everything
        for unit in lineage.members
        for manifest in unit.objects
        if inputs.owns(manifest)
    }
    options = inputs.settings.options
    left_out = {lineage.base for lineage in everything} - selected
    ours = [entry.manifest for entry in inputs.recorded.values() if entry.cluster]
    bases = {m.key: base_key(unit) for unit in assemble(ours)[0] for m in unit.objects}
    for key, entry in inputs.recorded.items():
        kind, live, base = kind_of(key), inputs.live.get(key), bases.get(key, key)
        if key in settled or not entry.cluster or kind is None:
            continue
        if base in left_out or (options.targets and base not in selected):
            draft.write_sets.append(WriteSet(writes=(frozen(entry),), base=base))
        elif live is None:
            draft.to_refresh += [entry.urn] if entry.protected else []
        elif inputs.owns(live):
            draft.diagnostics += protection([live], inputs)
            draft.changes.append(object_change(inputs, kind, base, live, "delete", (), POOL_GONE))
        elif not entry.retained:
            owner = live.annotation(marks.OWNER) or "no stack"
            detail = f"The live object belongs to {owner}, so it is dropped and not deleted."
            draft.diagnostics.append(TAKEN_OVER(detail, "Nothing needs doing.", at=key))
            draft.changes.append(object_change(inputs, kind, key, live, "forget", (), DISOWNED))
            draft.write_sets.append(WriteSet(writes=(frozen(entry, disowned=True),), base=base))
            draft.unfinished.append(key)


def _deletions(inputs: PlanInputs, draft: DraftPlan) -> list[WriteSet]:
    """Read off the state and not off the fates, so that it is all that Pulumi will delete."""
    kept = {write.manifest.key for write_set in draft.write_sets for write in write_set.writes}
    doomed = {
        key: entry
        for key, entry in inputs.recorded.items()
        if key not in kept and entry.cluster and not entry.retained
    }
    units, strays = assemble(entry.manifest for entry in doomed.values())
    return [
        WriteSet(writes=tuple(frozen(doomed[m.key]) for m in objects), base=pool_key(objects[0]))
        for objects in (*(unit.objects for unit in units), *((stray,) for stray in strays))
    ]
