"""Plans one cluster: pairs declarations with live objects, and decides the fate of each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nodeplan.declare.checks import check, locate_and_redact, report_unchecked
from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.kinds.registry import assemble, find_kind
from nodeplan.model import marks
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, has_errors, warning
from nodeplan.model.manifest import Key, Steps, note_unreadable, until_unreadable
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import DISOWNED, POOL_GONE, Withheld
from nodeplan.model.values import replace
from nodeplan.plan import declared, ownership, removal, selection, syncing, views
from nodeplan.plan.consent import Consents
from nodeplan.plan.describe import describe_object, undoes_an_edit
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import (
    Lineage,
    find_base_key,
    find_lineages,
    find_pool_key,
    is_retiring,
    repoint,
)
from nodeplan.plan.machines import plan_pool
from nodeplan.plan.reach import plan_reached
from nodeplan.plan.removal import ENDING, Fate
from nodeplan.plan.writes import WriteSet, freeze

TAKEN_OVER = warning("no-longer-ours", "An object in the state now belongs to someone else")


def plan_cluster(built: Sequence[BuiltComponent], inputs: PlanInputs) -> DraftPlan:
    if mistaken := ownership.check_cluster(inputs):
        return DraftPlan(diagnostics=[mistaken])
    unread = inputs.snapshot.diagnostics
    if has_errors(unread) or any(has_errors(item.problems) for item in built):
        manifests = (manifest for item in built for manifest in item.unit.objects)
        return DraftPlan(diagnostics=[*unread, *check(built, Scope.offline(manifests))])
    draft = (_SyncPlanner if inputs.sync else _Planner)(built, inputs).plan()
    if inputs.settings.options.accepted is None and any(pool.plan.held for pool in draft.pools):
        _show_withheld(built, inputs, draft)
    return draft


class _Planner:
    """Settles what becomes of every unit, and then fills in a draft, lineage by lineage."""

    def __init__(self, built: Sequence[BuiltComponent], inputs: PlanInputs) -> None:
        self.inputs, self.draft = inputs, DraftPlan(diagnostics=list(inputs.snapshot.diagnostics))
        self.lineages = find_lineages([] if inputs.settings.options.destroy else built, inputs)
        for each in self.lineages:
            self.draft.waits_for[inputs.address(each.base)] = selection.list_dependencies(
                each, inputs
            )
        views.link(self.lineages, inputs, self.draft)
        self.selected = selection.select_lineages(self.lineages, inputs, self.draft)
        self.changes = self.find_changes()
        self.fates, self.scope = self._settle_fates()
        self.draft.scope = self.scope

    # What depends on who applies. Here that is nodeplan.

    decide_fate = staticmethod(removal.decide_fate)
    plan_removal = staticmethod(removal.plan_removal)

    def find_changes(self) -> dict[Lineage, Change]:
        names = {}
        for each in self.lineages:
            if each.unit and (each.base in self.selected or each.members):
                holder = each.unit if each.base in self.selected else each.members[0]
                names[each.base] = holder.key.name
        return {
            each: declared.find_change(each, each.item, repoint(each.unit, names), self.inputs)
            for each in self.lineages
            if each.item and each.unit and each.base in self.selected
        }

    def add_other_kinds(self, after: Objects) -> Objects:
        return after

    def list_sent(self) -> list[BuiltComponent]:
        """The components as they are written, which is how they are checked."""
        changes = self.changes.items()
        return [replace(each.item, unit=change.unit) for each, change in changes if each.item]

    def plan_write(
        self, lineage: Lineage, change: Change, spent: str | None
    ) -> Iterable[Diagnostic]:
        if lineage.kind.is_view:
            return views.plan_view(lineage, change, self.inputs, self.draft)
        return declared.plan_declared(lineage, change, spent, self.inputs, self.scope, self.draft)

    # The same for all.

    def plan(self) -> DraftPlan:
        inputs, draft, is_final = self.inputs, self.draft, not self.inputs.settings.provisional
        # A later round of a provisional run has the values that a check lacks now.
        found = check(self.list_sent(), self.scope)
        draft.diagnostics += (each for each in found if is_final or each.code != UNCHECKED.name)
        draft.diagnostics += ownership.check_state(inputs)
        for lineage in self.lineages:
            if lineage.base not in self.selected:
                self._leave_out(lineage)
                continue
            with note_unreadable() as noted:
                self._plan_lineage(lineage)
            if noted and is_final:
                self._report(lineage, [report_unchecked(lineage.unit or lineage.members[0], noted)])
        plan_reached(self.selected, inputs, self.scope, draft)
        self._plan_rest_of_state()
        draft.deletions = _find_deletions(inputs, draft)
        return draft

    def _report(self, lineage: Lineage, problems: list[Diagnostic]) -> None:
        self.draft.diagnostics += (
            locate_and_redact(lineage.item, problems) if lineage.item else problems
        )

    def _settle_fates(self) -> tuple[dict[Key, Fate], Scope]:
        """Decides in two rounds, as whether an old class can go depends on what stays."""
        chosen = [each for each in self.lineages if each.outgoing and each.base in self.selected]
        outgoing = [(old, each) for each in chosen for old in each.outgoing]
        scope = self._build_scope(old for old, _ in outgoing)
        fates: dict[Key, Fate] = {}
        for _ in range(2 if outgoing else 0):
            fates = {o.key: self.decide_fate(o, each, self.inputs, scope) for o, each in outgoing}
            scope = self._build_scope(old for old, _ in outgoing if fates[old.key] in ENDING)
        for each in filter(self.changes.get, chosen):
            leaving = [old for old in each.outgoing if fates[old.key] in ("empty", "destroy")]
            if pinned := declared.pin_successor(self.changes[each], leaving, self.inputs):
                self.changes[each] = pinned
                self.draft.unfinished.append(each.base)  # It then goes back to its autoscaler.
        return fates, scope

    def _build_scope(self, going: Iterable[Unit]) -> Scope:
        changes, live = self.changes.values(), self.inputs.live
        written = Objects(manifest for change in changes for manifest in change.unit.objects)
        after = live.changed(written, (manifest.key for old in going for manifest in old.objects))
        edited: dict[Key, list[Steps]] = {}
        for each in (d for c in changes if c.mode == "update" for d in c.differences):
            edited.setdefault(each.key, []).append(each.steps)
        after = self.add_other_kinds(after)
        return Scope(declared=written, before=live, after=after, edited=edited)

    def _plan_lineage(self, lineage: Lineage) -> None:
        inputs, scope, draft = self.inputs, self.scope, self.draft
        problems, change = list(lineage.problems), self.changes.get(lineage)
        fates = [(old, self.fates[old.key]) for old in lineage.outgoing]
        counted = [(old, fate) for old, fate in fates if fate != "leave"]
        first, pool, spent = len(draft.changes), None, None
        if lineage.kind.holds_machines and (change or counted):
            consents = Consents(lineage, inputs)
            pool = consents.judge(plan_pool(lineage, change, counted, inputs, scope))
            spent = consents.note_spent(pool)
        happening = [change] if change else []
        problems += self.plan_write(lineage, change, spent) if change else ()
        for old, fate in fates:
            problems += self.plan_removal(old, fate, lineage, inputs, scope, draft)
            if fate in ("delete", "destroy"):
                happening.append(Change(mode="delete", before=old, after=None))
        for each in happening:
            for rule in each.unit.kind.change_rules:
                problems += until_unreadable(rule, each, scope)
        draft.units += happening

        if pool:
            if headline := pool.plan.headline:
                shown = draft.changes[first:]
                undoes = bool(pool.disrupts and change and undoes_an_edit(change, shown))
                headline = Redactor.of(lineage.item, *lineage.members).redact(headline)
                headline += ", undoing a hand edit" if undoes else ""
                pool = replace(pool, plan=replace(pool.plan, headline=headline, undoes_edit=undoes))
            is_lost = pool.outcome.data_lost or pool.outcome.impact == "recreate"
            if change and change.before and change.mode == "update" and is_lost:
                problems += removal.check_protection(change.before.objects, inputs)
            if pool.outcome.interim:
                draft.unfinished.append(lineage.base)
            draft.pools.append(pool)
            problems += views.plan_followers(pool, inputs, scope, draft)
        self._report(
            lineage, [Redactor.of(None, *lineage.members).redact_diagnostic(p) for p in problems]
        )

    def _leave_out(self, lineage: Lineage) -> None:
        inputs = self.inputs
        for old in lineage.members:
            removal.keep(old, lineage, inputs, self.draft)
        live = next((unit for unit in lineage.members if inputs.owns(unit.primary)), None)
        if live and live.kind.holds_machines:
            change = Change(mode="none", before=live, after=live)
            others = (u for u in lineage.members if u is not live and inputs.owns(u.primary))
            retiring: list[tuple[Unit, Fate]] = [(u, "stay") for u in others if is_retiring(u)]
            pool = plan_pool(lineage, change, retiring, inputs, self.scope)
            plan = replace(pool.plan, held=selection.find_lineage_hold(lineage, inputs))
            self.draft.pools.append(replace(pool, plan=plan, left_out=True))

    def _plan_rest_of_state(self) -> None:
        """Plans the entries that no live unit of ours accounts for. Pulumi would delete them."""
        inputs, draft = self.inputs, self.draft
        members = (m for each in self.lineages for unit in each.members for m in unit.objects)
        settled = {manifest.key for manifest in members if inputs.owns(manifest)}
        settled.update(key for write_set in draft.write_sets for key in write_set.keys)
        left_out = {lineage.base for lineage in self.lineages} - self.selected
        ours = [entry.manifest for entry in inputs.recorded.values() if entry.cluster]
        bases = {m.key: find_base_key(unit) for unit in assemble(ours)[0] for m in unit.objects}
        for key, entry in inputs.recorded.items():
            if key in settled or not entry.cluster or not (kind := find_kind(key)):
                continue
            live, base = inputs.live.get(key), bases.get(key, key)
            if base in left_out or (inputs.settings.options.targets and base not in self.selected):
                draft.write_sets.append(WriteSet(writes=(freeze(entry),), base=base))
            elif live is None:
                draft.to_refresh += [entry.urn] if entry.protected else []
            elif inputs.owns(live):
                draft.diagnostics += removal.check_protection([live], inputs)
                draft.changes.append(
                    describe_object(inputs, kind, base, live, "delete", (), POOL_GONE)
                )
            elif not entry.retained:
                owner = live.annotation(marks.OWNER) or "no stack"
                detail = f"The live object belongs to {owner}, so it is dropped and not deleted."
                draft.diagnostics.append(TAKEN_OVER(detail, "Nothing needs doing.", at=key))
                draft.changes.append(
                    describe_object(inputs, kind, key, live, "forget", (), DISOWNED)
                )
                draft.write_sets.append(WriteSet(writes=(freeze(entry, disowned=True),), base=base))
                draft.unfinished.append(key)


class _SyncPlanner(_Planner):
    """Another tool applies the files, as they are written."""

    decide_fate = staticmethod(syncing.decide_fate)
    plan_removal = staticmethod(syncing.plan_removal)

    def find_changes(self) -> dict[Lineage, Change]:
        return syncing.find_changes([each for each in self.lineages if each.item], self.inputs)

    def add_other_kinds(self, after: Objects) -> Objects:
        assert self.inputs.sync
        return after.changed(self.inputs.sync.written, self.inputs.sync.removed)

    def list_sent(self) -> list[BuiltComponent]:
        return [each.item for each in self.changes if each.item]

    def plan_write(
        self, lineage: Lineage, change: Change, spent: str | None
    ) -> Iterable[Diagnostic]:
        return syncing.plan_written(lineage, self.inputs, self.scope, self.draft)


def _show_withheld(built: Sequence[BuiltComponent], inputs: PlanInputs, draft: DraftPlan) -> None:
    """Tells each held pool what a plan without the holds would do to it."""
    hold = ("metadata", "annotations", marks.HELD)
    lifted = inputs.live.changed(each.set(hold, None) for each in inputs.live)
    free = plan_cluster(built, replace(inputs, snapshot=replace(inputs.snapshot, objects=lifted)))
    for index, pool in enumerate(draft.pools):
        if pool.plan.held and (other := free.pool(pool.address)):
            changes = tuple(c for c in free.changes if c.pool_address == pool.plan.address)
            withheld = Withheld(
                impact=other.plan.impact, headline=other.plan.headline, changes=changes
            )
            if changes or other.plan.impact != "none":
                draft.pools[index] = replace(pool, plan=replace(pool.plan, withheld=withheld))


def _find_deletions(inputs: PlanInputs, draft: DraftPlan) -> list[WriteSet]:
    """Reads them off the state and not off the fates, so that it is all that Pulumi will delete."""
    kept = {key for write_set in draft.write_sets for key in write_set.keys}
    doomed = {
        key: entry
        for key, entry in inputs.recorded.items()
        if key not in kept and entry.cluster and not entry.retained
    }
    units, strays = assemble(entry.manifest for entry in doomed.values())
    return [
        WriteSet(
            writes=tuple(freeze(doomed[m.key]) for m in objects), base=find_pool_key(objects[0])
        )
        for objects in (*(unit.objects for unit in units), *((stray,) for stray in strays))
    ]
