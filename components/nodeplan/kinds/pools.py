"""The hooks of kinds that hold machines, and the functions through which they are asked.

The functions take a unit of any kind. Where a hook cannot read a field, they answer "unknown".
"""

from __future__ import annotations

import json
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from nodeplan.kinds.fields import Fields
from nodeplan.kinds.machines import (
    UNKNOWN_SPEC,
    Machines,
    MachineSpec,
    Pace,
    Rollout,
    Scaling,
    count_machines,
    drop_surge,
    is_rolling,
)
from nodeplan.kinds.outcomes import Outcome, PoolChange, work_out
from nodeplan.kinds.protocol import Change, Kind, Unit
from nodeplan.model import marks
from nodeplan.model.args import NodeSize
from nodeplan.model.manifest import (
    UNKNOWN,
    format_path,
    leaves,
    note_unreadable,
    or_unknown,
    parse_path,
)
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.plan import UnjudgedField
from nodeplan.model.schema import read_shape
from nodeplan.model.values import replace

_NOT_SPEC = ("apiVersion", "kind", "metadata")


class Holder(Kind):
    """A kind that holds machines, and so appears among a plan's pools."""

    holds_machines = True

    @abstractmethod
    def outcome(self, change: Change, scope: Scope) -> Outcome:
        """What the change does to the machines."""

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        """All that a live unit has: those that are starting, spare or being drained too."""
        at_rest = Scope(declared=Objects(), before=live, after=live)
        before = self.outcome(Change(mode="none", before=unit, after=unit), at_rest).before
        return [Machines(count=before.nodes)]


class Pool(Holder):
    """A number of machines that a controller makes. It gives facts, and `outcome` does the sums."""

    fields: ClassVar[Fields] = Fields()
    """A change to any other field of its spec is planned as "may replace machines"."""

    @property
    def takes_rollout_mark(self) -> bool:
        return self.restart_field is not None or "rotate" in read_shape(self.args).fields

    @abstractmethod
    def declared_count(self, unit: Unit) -> int | None:
        """The count that the unit's spec asks for; None if it has none."""

    def scaling(self, unit: Unit) -> Scaling:
        """Who sets the count. Give the `field` even where the range cannot be read."""
        return Scaling()

    def node_size(self, unit: Unit, objects: Objects) -> NodeSize | None:
        """The size of a new machine, for a kind that knows no more. Others write `new_machine`."""
        return None

    def new_machine(self, unit: Unit, objects: Objects) -> MachineSpec:
        """What a declared or live unit would make now."""
        return MachineSpec(size=self.node_size(unit, objects))

    def machines(self, unit: Unit, live: Objects) -> Sequence[Machines]:
        """The machines of a live unit: by default, as many as its spec asks for.

        Say more wherever the controller does.
        """
        return [Machines(spec=_derive_spec(unit, live), count=count_declared(unit))]

    def rollout(self, change: Change, scope: Scope) -> Rollout | None:
        """Which machines a change in place replaces; None if it replaces none.

        It is asked for an unchanged unit too, since that one's class may change.
        """
        return None

    def pace(self, change: Change, scope: Scope, count: int) -> Pace | None:
        """How the controller would replace machines after this change, in a pool of `count`."""
        return None

    def outcome(self, change: Change, scope: Scope) -> Outcome:
        old, new = change.before, change.after
        facts = PoolChange(mode=change.mode, noun=self.noun)
        if old:
            machines = list_machines(old, scope.before)
            facts = replace(facts, machines=machines, wanted=count_declared(old))
        if new is None:
            return work_out(facts)
        in_place = change.mode in ("none", "update")
        with note_unreadable() as uncounted:
            scaling = read_scaling(new)
            if in_place and scaling.is_automatic and not change.sets_count:
                will = count_machines(facts.held)
            else:
                will = None if uncounted else count_declared(new)
        facts = replace(
            facts,
            will=will,
            autoscaled=scaling.is_automatic,
            uncounted=bool(uncounted),
            made=find_new_machine(new, scope.after),
            successor=new.key.name,
        )
        if old and _is_size_left_behind(old, new, scope):
            facts = replace(facts, made=_derive_spec(new, scope.after))
        if old and in_place:
            facts = self._add_rollout(facts, change, scope)
            # What a class of servers would give now says nothing of the servers that it gave.
            is_drawn = facts.made.drawn_from and not or_unknown(read_stated_size, new)
            if facts.rollout is None and not facts.unjudged and not is_drawn:
                # A size that is only stated anew describes the machines that already run, too.
                was = _derive_spec(old, scope.before)
                if size := facts.made.size if was.type == facts.made.type else None:
                    facts = replace(facts, machines=_restate_size(facts.machines, was, size))
        return replace(work_out(facts), autoscale=scaling.range)

    def _add_rollout(self, facts: PoolChange, change: Change, scope: Scope) -> PoolChange:
        with note_unreadable() as unread:
            rollout = or_unknown(self.rollout, change, scope)
        if rollout is None and change.edited:
            headline = f"only new {self.noun}s get the edited {change.edited[0].kind}"
            rollout = Rollout(impact="new-only", headline=headline)
        unjudged = tuple(dict.fromkeys(self._find_unjudged(change)))
        if unread and change.mode == "update" and (not rollout or rollout.impact == "new-only"):
            rollout = Rollout(headline=f"may roll {self.counted(count_machines(facts.held))}")
            unjudged += (UnjudgedField(unread[0], "unreadable"),)
            return replace(facts, rollout=rollout, unjudged=unjudged)
        pace = None
        is_edited_midway = change.mode == "update" and is_rolling(facts.machines)
        if (rollout or unjudged or is_edited_midway) and facts.will is not None:
            pace = or_unknown(self.pace, change, scope, facts.will)
        return replace(facts, rollout=rollout, pace=pace, unjudged=unjudged)

    def _find_unjudged(self, change: Change) -> Iterator[UnjudgedField]:
        count = read_scaling(change.after).field if change.after else None
        for each in change.differences:
            changed = (
                at for side in (each.before, each.after) for at, _ in leaves(side, each.steps)
            )
            for steps in filter(self.fields.is_unknown_order, changed):
                yield UnjudgedField(format_path(steps), "unknown")
            is_count = count and (each.key, each.steps) == (count[0], parse_path(count[1]))
            if is_count or each.steps[0] in _NOT_SPEC:
                continue
            effect = change.verdict(each).effect or self.fields.find_effect(
                each.key.kind, each.steps
            )
            if effect == "unknown" and each.after is UNKNOWN:
                yield UnjudgedField(format_path(each.steps), "unreadable")
            elif effect in ("unknown", "unconfirmed"):
                yield UnjudgedField(format_path(each.steps), effect)


class Selecting(Holder):
    """A holder that chooses among machines which exist, and can say why."""

    @abstractmethod
    def explain(self, unit: Unit, live: Objects) -> Mapping[str, str | None] | None:
        """The test that each machine fails, None for members. None if they were not read."""


def as_holder(unit: Unit) -> Holder:
    """The kind of a unit that is known to hold machines."""
    assert isinstance(unit.kind, Holder)
    return unit.kind


def as_pool(unit: Unit) -> Pool | None:
    return unit.kind if isinstance(unit.kind, Pool) else None


def list_machines(unit: Unit, live: Objects) -> Sequence[Machines]:
    """A live unit's machines. A stated `node_size` holds for those of the type that it makes."""
    if not unit.kind.holds_machines:
        return ()
    found = or_unknown(lambda: list(as_holder(unit).machines(unit, live)))
    if found is None:
        return [Machines(count=None)]
    size = (
        as_pool(unit) and or_unknown(read_stated_size, unit) and find_new_machine(unit, live).size
    )
    return _restate_size(found, _derive_spec(unit, live), size) if size else found


def _restate_size(
    machines: Sequence[Machines], made: MachineSpec, size: NodeSize
) -> list[Machines]:
    """Gives a stated size to the machines that are current, or are like `made`.

    What a machine's own server reports comes first.
    """

    def restate(each: Machines) -> Machines:
        reported = each.spec.size if each.server else None
        return replace(each, spec=replace(each.spec, size=size | reported if reported else size))

    return [
        restate(each)
        if not each.outdated or (each.spec.type, each.spec.size) == (made.type, made.size)
        else each
        for each in machines
    ]


def _is_size_left_behind(old: Unit, new: Unit, scope: Scope) -> bool:
    """Whether `node_size` was left as it was, for a type that is not known to be of that size."""
    stated = or_unknown(read_stated_size, new)
    if not stated or stated != or_unknown(read_stated_size, old):
        return False
    was, will = _derive_spec(old, scope.before), _derive_spec(new, scope.after)
    if will.size is None:
        return bool(was.type and will.type and was.type.name != will.type.name)
    return was.type != will.type and was.size != will.size


def _derive_spec(unit: Unit, objects: Objects) -> MachineSpec:
    pool = as_pool(unit)
    return (or_unknown(pool.new_machine, unit, objects) if pool else None) or UNKNOWN_SPEC


def count_held(unit: Unit, live: Objects) -> int | None:
    """How many machines a live unit holds, less a rollout's spare ones."""
    return count_machines(drop_surge(list_machines(unit, live), count_declared(unit)))


def find_new_machine(unit: Unit, objects: Objects) -> MachineSpec:
    """What a unit would make, with the size that the user stated in place of the derived one."""
    made, stated = _derive_spec(unit, objects), or_unknown(read_stated_size, unit)
    if stated and "gpus" not in stated and made.size and "gpus" in made.size:
        stated["gpus"] = made.size["gpus"]  # Left unknown, they could go without consent.
    return replace(made, size=stated or made.size)


def count_declared(unit: Unit) -> int | None:
    pool = as_pool(unit)
    return or_unknown(pool.declared_count, unit) if pool else None


def read_scaling(unit: Unit) -> Scaling:
    pool = as_pool(unit)
    return (or_unknown(pool.scaling, unit) if pool else None) or Scaling()


def find_max_count(unit: Unit) -> int | None:
    """The most machines that a declared unit may have."""
    limits = read_scaling(unit).range
    most = limits["max"] if limits else count_declared(unit)
    return most if isinstance(most, int) else None


def count_to_take_over(unit: Unit, old: Unit, live: Objects) -> int:
    """The count that an autoscaled successor needs before `old` is drained or deleted."""
    scaling = read_scaling(unit)
    if not (scaling.range and scaling.field):
        return 0
    return min(count_held(old, live) or 0, find_max_count(unit) or 0)


def set_count(unit: Unit, count: int) -> Unit:
    """The unit with this count in its count field, if it has one."""
    if not (found := read_scaling(unit).field):
        return unit
    key, path = found
    return unit.with_object(next(m for m in unit.objects if m.key == key).set(path, count))


def pin_count(unit: Unit, count: int) -> Unit | None:
    """An autoscaled unit at this count, out of its autoscaler's hands if that can be done."""
    pin = read_scaling(unit).pinned
    return or_unknown(pin, count) if pin else set_count(unit, count)


def read_stated_size(unit: Unit) -> NodeSize | None:
    """The `node_size` argument, from its annotation; None if that holds no size."""
    try:
        size: NodeSize = json.loads(unit.primary.annotation(marks.NODE_SIZE) or "null")
    except ValueError:
        return None
    is_size = isinstance(size, dict) and "vcpus" in size
    return size if is_size and all(map(_is_amount, size.values())) else None


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf
