"""The one door to the cluster: plans a write set again, on a fresh read, just before it is taken.

A wait can last an hour, in which autoscalers, people and other stacks go on writing. The gate
knows no dangerous write set. It runs the planner again, holds the result to the reviewed plan, and
gives back the write set of the new plan, so that nothing stale is ever sent.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set

from nodeplan.declare.declaration import BuiltComponent
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.pools import count_held, count_to_take_over
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import find_kind
from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.plan import Plan, PoolPlan
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan.allowances import hold_to_drafts
from nodeplan.plan.consent import refuse_unconsented
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.order import NO_FREE_STEP
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.removal import IN_USE, check_protection
from nodeplan.plan.selection import read_hold, report_hold
from nodeplan.plan.stack import join_drafts
from nodeplan.plan.workloads import Reader, foresee
from nodeplan.plan.writes import WriteSet

NOT_AS_PLANNED = error("not-as-planned", "The object is no longer the one that was planned")
PUT_OFF = warning("put-off", "A change waits for the next pass")

# These may come only from what this pass has put off. The next pass refuses if they do not.
_MAY_PASS = (IN_USE.name, NO_FREE_STEP.name)


class Verdict(Struct, frozen=True):
    reasons: Sequence[Diagnostic] = ()
    """Why the write set may not be taken. A warning puts it off, and an error ends the run."""
    write_set: WriteSet | None = None
    """What to send. With no reasons, None means that there is no longer anything to send."""
    pool: PoolPlan | None = None
    """What that does to the machines that the pool has by now."""


class Gate(Struct):
    """Judges the write sets of `planned`, which was made from `then`, by the cluster `now`."""

    built: Sequence[BuiltComponent]
    planned: DraftPlan
    then: PlanInputs
    now: PlanInputs
    """With this run's writes in its state."""
    elsewhere: Sequence[DraftPlan] = ()
    """The drafts of the stack's other clusters, which count towards its limits."""
    workloads: Reader | None = None
    written: Set[Key] = frozenset()
    """The objects that this run has written."""
    turns: Mapping[str, int | None] = field(default_factory=dict)
    """The step that the plan gave each pool under `nodeplan:maxPoolsAtOnce`."""
    _plans: dict[frozenset[Address], tuple[DraftPlan, Plan]] = field(default_factory=dict)

    def judge(
        self,
        write_set: WriteSet,
        *,
        deletes: bool = False,
        put_off: frozenset[Address] = frozenset(),
    ) -> Verdict:
        """Says what to send, or why not. `deletes` is for one of the draft's `deletions`."""
        if strangers := list(self._check_identities(write_set)):
            return Verdict(strangers)
        found, pool = self.found(write_set), self.then.address(write_set.base)
        if deletes and not found:
            return Verdict()
        serving = write_set.before.objects if write_set.before else ()
        if hold := read_hold([*found, *filter(None, (self.now.live.get(m.key) for m in serving))]):
            return Verdict([report_hold(hold, pool, deleted=False)])
        ends = deletes or self._list_replaced(write_set) or (write_set.retires and write_set.unit)
        if ends and (marked := list(check_protection(self.unwritten(write_set), self.now))):
            return Verdict(marked)
        draft, plan = self._replan(put_off)
        if problems := self._find_problems(write_set, draft, plan):
            return Verdict(problems)
        reason = (
            self._check_unchanged(write_set, draft, deletes)
            or self._check_successor(write_set, deletes)
            or self._check_control_plane(write_set)
            or self._check_room(pool, draft)
        )
        if reason:
            return Verdict([PUT_OFF(reason, "Apply again.", at=pool)])
        fresh = draft.pool(pool)
        return Verdict(write_set=draft.write_set(write_set.key), pool=fresh.plan if fresh else None)

    def found(self, write_set: WriteSet) -> list[Manifest]:
        """The live objects of a write set."""
        return list(filter(None, map(self.now.live.get, write_set.keys)))

    def unwritten(self, write_set: WriteSet) -> list[Manifest]:
        """Those of them that this run has not written yet."""
        return [live for live in self.found(write_set) if live.key not in self.written]

    def _replan(self, put_off: frozenset[Address]) -> tuple[DraftPlan, Plan]:
        if put_off not in self._plans:
            settings = hold_to_drafts(self.now.settings, [self.planned, *self.elsewhere])
            settings = replace(settings, excluded=settings.excluded | put_off)
            draft = plan_cluster(self.built, replace(self.now, settings=settings))
            drafts = [draft, *self.elsewhere]
            # By now a rotation's new Nodes exist, so they are judged as they really are.
            found = foresee(drafts, settings, self.workloads) if self.workloads else []
            self._plans[put_off] = draft, join_drafts(drafts, settings, found)
        return self._plans[put_off]

    def _check_identities(self, write_set: WriteSet) -> Iterator[Diagnostic]:
        for live in self.unwritten(write_set):
            was, owner = self.then.live.get(live.key), live.annotation(marks.OWNER)
            if was is None or was.get("metadata.uid") != live.get("metadata.uid"):
                since = "Another object of this name was created"
            elif owner != was.annotation(marks.OWNER):
                since = "It changed hands"
            else:
                continue
            detail = f"{since} after the plan was made, and belongs to {owner or 'no stack'}."
            yield NOT_AS_PLANNED(f"{detail} It is not touched.", "Plan again.", at=live)

    def _find_problems(self, write_set: WriteSet, draft: DraftPlan, plan: Plan) -> list[Diagnostic]:
        """The new plan's errors about the write set's pool, or about the pools that use it."""
        errors = [each for each in plan.diagnostics if each.severity == "error"]
        if not (problems := [*errors, *refuse_unconsented(plan)]):
            return []
        if draft.scope is None:
            return problems  # The planner gave up, so nothing is known about this write set.
        users = (each for each in draft.write_sets if write_set.key in each.needs)
        write_sets = [write_set, *(users if write_set.sends else ())]
        keys = {key for each in write_sets for key in (each.base, *each.keys)}
        keys |= {each.address.key for each in draft.pools if each.led_by == write_set.base}
        reached = [pool for pool in draft.pools if write_set.key in pool.reached_by]
        keys |= {pool.address.key for pool in reached}
        pools = (*reached, *(draft.pool(self.then.address(each.base)) for each in write_sets))
        disrupts = any(pool and pool.disrupts for pool in pools)
        return [
            replace(each, severity="warning") if each.code in _MAY_PASS else each
            for each in problems
            if (Address.parse(each.address).key in keys if each.address else disrupts)
        ]

    def _check_unchanged(self, write_set: WriteSet, draft: DraftPlan, deletes: bool) -> str | None:
        """Why it takes a new pass: the engine was told of another sort of writes than these."""
        fresh = draft.write_set(write_set.key)
        if deletes:
            same = fresh is None and any(each.key == write_set.key for each in draft.deletions)
        elif fresh is None:
            # It has become one for the next pass.
            same = write_set.retires or write_set.unit is None
        else:
            same = self._classify(fresh) == self._classify(write_set)
        return None if same else f"{write_set.key.name} is no longer as it was planned, and stays."

    def _classify(self, write_set: WriteSet) -> object:
        is_awaited, replaced = write_set.unit is not None, self._list_replaced(write_set)
        return write_set.keys, write_set.needs, write_set.retires, is_awaited, replaced

    def _list_replaced(self, write_set: WriteSet) -> list[Key]:
        keys = (write.manifest.key for write in write_set.writes if write.replaces)
        return [key for key in keys if key not in self.written]

    def _check_successor(self, write_set: WriteSet, deletes: bool) -> str | None:
        kind, live = find_kind(write_set.key), self.now.live
        taking = self.planned.successor(write_set.base)
        if not (taking and taking.unit and taking.item and kind and kind.holds_machines):
            return None
        old = Unit(kind, tuple(self.found(write_set)))
        goes = old.objects and (deletes or (write_set.retires and write_set.unit is not None))
        if not goes or not self.now.settings.options.wait or count_held(old, live) == 0:
            return None
        name, seen = taking.key.name, judge_readiness(taking.unit, live, rotating=True)
        if seen.state != "ready":
            message = Redactor.of(taking.item, old).redact(seen.message)
            return f"{write_set.key.name} stays, as its successor {name} is not ready: {message}"
        has = count_held(Unit(kind, tuple(self.found(taking))), live) or 0
        if has < count_to_take_over(taking.item.unit, old, live):
            noun = old.kind.noun
            return f"{write_set.key.name} has more {noun}s than {name}, which must grow first."
        return None

    def _check_control_plane(self, write_set: WriteSet) -> str | None:
        """Why it must wait for the control plane, by whose declared version the plan judged it."""
        for view in filter(None, map(self.planned.successor, filter(is_view, write_set.needs))):
            assert view.unit is not None
            if (seen := judge_readiness(view.unit, self.now.live)).state != "ready":
                return f"It waits for {view.key}: {Redactor.of(view.item).redact(seen.message)}."
        return None

    def _check_room(self, address: Address, draft: DraftPlan) -> str | None:
        """Why the pool's step is full. A rolling pool takes a place, whoever started it."""
        pool, turn = draft.pool(address), self.turns.get(str(address))
        limit = self.now.settings.max_pools_at_once
        if not (pool and turn and limit) or pool.rolling or not pool.disrupts:
            return None
        together = {name for name, each in self.turns.items() if each == turn}
        others = {each.plan.address for each in draft.pools if each.rolling} - together
        if others and len(together | others) > limit:
            return f"Under nodeplan:maxPoolsAtOnce it must wait for {min(others)}, which rolls."
        return None
