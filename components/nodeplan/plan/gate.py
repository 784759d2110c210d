"""Judges one step again, on a fresh look at the cluster, at the moment when it is to be taken.

A wait can last an hour, in which autoscalers, people and other stacks go on writing. The gate has
few rules of its own: it runs the planner again, and compares the verdicts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from nodeplan.declare.declaration import Built
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.pools import Holder, Pool, nodes_of
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import kind_of
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.plan import Plan
from nodeplan.plan.draft import Draft
from nodeplan.plan.inputs import PlanInputs, Settings
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.readiness import readiness
from nodeplan.plan.removal import IN_USE, protection
from nodeplan.plan.selection import held, hold_on
from nodeplan.plan.stack import losses, refusals, stack_plan
from nodeplan.plan.steps import Step
from nodeplan.plan.workloads import Reader, foresee

NOT_AS_PLANNED = error("not-as-planned", "The object is no longer the one that was planned")
PUT_OFF = warning("put-off", "A step waits for the next pass")


def is_destructive(step: Step, draft: Draft, inputs: PlanInputs) -> bool:
    """Whether one of a draft's `steps` drains, deletes or disturbs anything."""
    if not step.sends or step.unit is None:
        return False
    if step.retires or any(write.replaces for write in step.writes):
        return True
    pool = draft.pool(inputs.address(step.base))
    return bool(pool and pool.disrupts and inputs.live.get(step.key))


def bounded(settings: Settings, drafts: Sequence[Draft]) -> Settings:
    """The settings under which a new plan may do what these drafts showed, and no more."""
    shown = (pool.plan for draft in drafts for pool in draft.pools)
    options = replace(
        settings.options,
        allow_destroy=False,
        consent=tuple(pool.address for pool in shown if pool.needs_consent),
        accepted=losses(drafts),
    )
    return replace(settings, options=options)


@dataclass
class Gate:
    built: Sequence[Built]
    planned: Draft
    then: PlanInputs
    now: PlanInputs
    """With this run's writes in its state."""
    elsewhere: Sequence[Draft] = ()
    """The drafts of the stack's other clusters, which count towards its limits."""
    workloads: Reader | None = None
    _plans: dict[frozenset[Address], tuple[Draft, Plan]] = field(default_factory=dict)

    def judge(
        self, step: Step, *, deletes: bool = False, put_off: frozenset[Address] = frozenset()
    ) -> list[Diagnostic]:
        """Nothing if the step may go ahead. A warning puts it off, and an error ends the run."""
        if strangers := list(self._strangers(step)):
            return strangers
        found = self.found(step)
        if deletes and not found:
            return []
        pool = self.then.address(step.base)
        standing = (self.now.live.get(m.key) for m in step.before.objects) if step.before else ()
        if hold := hold_on([*found, *filter(None, standing)]):
            return [held(hold, pool, deleted=False)]
        ends = deletes or (bool(found) and any(write.replaces for write in step.writes))
        if (ends or (step.retires and step.unit)) and (marked := list(protection(found, self.now))):
            return marked
        if not ends and not (found and isinstance(kind_of(step.key), Holder)):
            return []
        draft, plan = self.replanned(put_off)
        if problems := self._problems(step, draft, plan):
            return problems
        reason = self._changed(step, draft, deletes) or self._successor_lacks(step, deletes)
        return [PUT_OFF(reason, "Apply again.", at=pool)] if reason else []

    def found(self, step: Step) -> list[Manifest]:
        return [live for write in step.writes if (live := self.now.live.get(write.manifest.key))]

    def replanned(self, put_off: frozenset[Address]) -> tuple[Draft, Plan]:
        if put_off not in self._plans:
            settings = bounded(self.now.settings, [self.planned, *self.elsewhere])
            settings = replace(settings, excluded=settings.excluded | put_off)
            draft = plan_cluster(self.built, replace(self.now, settings=settings))
            drafts, found = [draft, *self.elsewhere], []
            if self.workloads and settings.enforces_workloads:
                # By now a rotation's new Nodes exist, so they are judged as they really are.
                found = foresee(drafts, settings, self.workloads)
            self._plans[put_off] = draft, stack_plan(drafts, settings, found)
        return self._plans[put_off]

    def _strangers(self, step: Step) -> Iterator[Diagnostic]:
        for live in self.found(step):
            was, owner = self.then.live.get(live.key), live.annotation(marks.OWNER)
            if was is None or was.get("metadata.uid") != live.get("metadata.uid"):
                since = "Another object of this name was created"
            elif owner != was.annotation(marks.OWNER):
                since = "It changed hands"
            else:
                continue
            detail = f"{since} after the plan was made, and belongs to {owner or 'no stack'}."
            yield NOT_AS_PLANNED(f"{detail} It is not touched.", "Plan again.", at=live)

    def _problems(self, step: Step, draft: Draft, plan: Plan) -> list[Diagnostic]:
        pool = draft.pool(self.then.address(step.base))
        keys = {step.base, *(write.manifest.key for write in step.writes)}

        def concerns(problem: Diagnostic) -> bool:
            if problem.address is None:
                return bool(pool and pool.disrupts)
            return Address.parse(problem.address).key in keys

        errors = [each for each in plan.diagnostics if each.severity == "error"]
        return [
            # What uses it may only have been put off, and the next pass refuses if not.
            replace(each, severity="warning") if each.code == IN_USE.name else each
            for each in filter(concerns, [*errors, *refusals(plan)])
        ]

    def _changed(self, step: Step, draft: Draft, deletes: bool) -> str | None:
        fresh = draft.step(step.key)
        if deletes:
            same = fresh is None and any(each.key == step.key for each in draft.deletions)
        elif step.retires and step.unit:
            same = fresh is None or (fresh.retires and fresh.unit is not None)
        else:
            same = fresh is not None and fresh.retires == step.retires
            same = same and (_replaced(fresh) == _replaced(step))
        return None if same else f"{step.key.name} is no longer as it was planned, and stays."

    def _successor_lacks(self, step: Step, deletes: bool) -> str | None:
        kind, live = kind_of(step.key), self.now.live
        taking = self.planned.successor(step.base)
        if not (taking and taking.unit and taking.item and isinstance(kind, Holder)):
            return None
        old = Unit(kind, tuple(self.found(step)))
        goes = deletes or (step.retires and step.unit is not None)
        if not goes or not self.now.settings.options.wait or nodes_of(kind, old, live) == 0:
            return None
        name, seen = taking.key.name, readiness(taking.unit, live, rotating=True)
        if seen.state != "ready":
            message = Redactor.of(taking.item, old).text(seen.message)
            return f"{step.key.name} stays, as its successor {name} is not ready: {message}"
        if isinstance(kind, Pool):
            has = kind.count(Unit(kind, tuple(self.found(taking))), live) or 0
            if has < kind.must_take(taking.item.unit, old, live):
                return f"{step.key.name} has more {kind.noun}s than {name}, which must grow first."
        return None


def _replaced(step: Step | None) -> list[Key]:
    return [write.manifest.key for write in step.writes if write.replaces] if step else []
