"""One entry for each pool or other object that a plan changes, the worst first."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import (
    CREATED_FIRST,
    REPLACES,
    Action,
    Impact,
    ObjectChange,
    Plan,
    PoolPlan,
)
from nodeplan.report import fields, pods
from nodeplan.report.amounts import NODES, counted, number
from nodeplan.report.lines import Block, Line, Tone, listed
from nodeplan.report.plain import printable, printable_lines

_SERVERS_NAMED = 12
_HELD = "held"


@dataclass(frozen=True)
class Verb:
    past: str
    symbol: str
    tone: Tone
    action: Action
    """What goes without saying for the objects under it."""
    headline: str = ""


DESTROYED = Verb("destroyed", "-", "danger", "delete")
RECREATED = Verb("recreated", "-/+", "danger", "replace")
DELETED = Verb("deleted", "-", "danger", "delete", "is deleted")
REPLACED = Verb("replaced", "-/+", "danger", "replace", "is deleted, then created again")
ROTATED = Verb("rotated", "+/-", "change", "update")
SWAPPED = Verb("replaced", "+/-", "change", "replace")
ROLLED = Verb("rolled", "~", "change", "update")
SHRUNK = Verb("shrunk", "~", "change", "update")
GROWN = Verb("grown", "~", "good", "update")
CHANGED = Verb("changed", "~", "change", "update")
CREATED = Verb("created", "+", "good", "create")
ADOPTED = Verb("adopted", "<-", "good", "adopt", "joins this stack")
FORGOTTEN = Verb("forgotten", "->", "change", "forget", "leaves this stack, and is kept")
RETIRING = Verb("retiring", "!", "caution", "update", "a rotation is not finished")
HELD = Verb("held", "=", "caution", "update", "is left as it is")
MISSING = Verb("deleted", "-", "danger", "create", "deleted outside nodeplan")

_ORDER = (
    *(DESTROYED, RECREATED, MISSING, DELETED, REPLACED, ROTATED, ROLLED, SHRUNK, GROWN, CHANGED),
    *(SWAPPED, CREATED, ADOPTED, FORGOTTEN, HELD, RETIRING),
)
_BY_IMPACT: Mapping[Impact, Verb] = {
    "destroy": DESTROYED,
    "recreate": RECREATED,
    "rotate": ROTATED,
    "roll": ROLLED,
    "shrink": SHRUNK,
}
_BY_ACTION: Mapping[Action, Verb] = {
    verb.action: verb for verb in (DELETED, REPLACED, CHANGED, CREATED, ADOPTED, FORGOTTEN)
}


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A pool with all of its objects, or one other object. Its text is printable."""

    verb: Verb
    noun: str
    kind: str
    label: str
    """With its provider or group, if the plan has another of this kind and name."""
    headline: str
    cause: tuple[Block, ...] = ()
    """The fields that change, and what happens to which object."""
    alerts: tuple[Block, ...] = ()
    """What must not hide in a fold: a hold, and the harm to workloads."""
    notes: tuple[Block, ...] = ()
    pool: PoolPlan | None = None

    @property
    def title(self) -> str:
        return f"{self.kind} {self.label}"

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (*self.cause, *self.alerts, *self.notes)

    @property
    def fields(self) -> tuple[Line, ...]:
        """The lines of the cause that are about fields, as if no heading were above them."""
        named = (block for block in self.cause if block[0].name)
        return tuple(line.moved(-block[0].depth) for block in named for line in block)

    @property
    def loses_machines(self) -> bool:
        return bool(self.pool and self.pool.needs_consent)

    @property
    def destructive(self) -> bool:
        return self.loses_machines or self.verb.tone == "danger"


def entries_of(plan: Plan, *, drift: bool, verbose: bool) -> tuple[list[Entry], list[Diagnostic]]:
    """Also gives the diagnostics that no entry shows."""
    teller = _Teller(plan, drift, verbose)
    parts: dict[str | None, list[ObjectChange]] = {
        pool.address or f"{pool.kind}/{pool.label}": [] for pool in plan.pools
    }
    others: list[ObjectChange] = []
    for change in plan.changes:
        parts.get(change.pool_address or change.pool, others).append(change)
    entries = [
        teller.of_pool(pool, changes)
        for pool in plan.pools
        for changes in [parts[pool.address or f"{pool.kind}/{pool.label}"]]
        if changes or moves(pool) or pool.retiring or pool.held
    ]
    entries += (teller.of_object(change, old) for change, old in _with_predecessors(others))
    return sorted(entries, key=_rank), [d for d in plan.diagnostics if id(d) not in teller.told]


def _with_predecessors(
    changes: Sequence[ObjectChange],
) -> list[tuple[ObjectChange, ObjectChange | None]]:
    """A class that gives way to its successor is one rotation, and no loss."""

    def place(change: ObjectChange) -> tuple[str | None, ...]:
        return change.kind, change.namespace, (change.address or "").partition("@")[2]

    going: dict[object, ObjectChange] = {
        (place(c), replace(REPLACES, other=c.name)): c for c in changes if c.action == "delete"
    }
    pairs = [(c, going.get((place(c), c.cause)) if c.action == "create" else None) for c in changes]
    told = {id(old) for _, old in pairs}
    return [(change, old) for change, old in pairs if id(change) not in told]


def moves(pool: PoolPlan) -> bool:
    servers = pool.servers and (pool.servers.enter or pool.servers.leave)
    return pool.impact != "none" or pool.needs_consent or bool(servers)


def _rank(entry: Entry) -> tuple[object, ...]:
    """Destructive first; then pools before other objects, the worst impact and loss first."""
    noun = "" if entry.destructive else entry.noun
    mild = not entry.loses_machines, not entry.destructive, entry.pool is None
    lost = NODES.dip(entry.pool) if entry.pool else 0
    counting_order = re.sub(r"\d+", lambda digits: digits[0].zfill(9), entry.title)
    return *mild, noun, _ORDER.index(entry.verb), not entry.alerts, -lost, counting_order


class _Teller:
    def __init__(self, plan: Plan, drift: bool, verbose: bool) -> None:
        self._drift, self._verbose = drift, verbose
        self._twins: dict[tuple[str, str], set[str]] = defaultdict(set)
        things: list[PoolPlan | ObjectChange] = [*plan.pools, *plan.changes]
        for each in things:
            if each.address:
                self._twins[each.kind, each.label].add(each.address)
        self._warnings: dict[str | None, list[Diagnostic]] = defaultdict(list)
        for each_one in plan.diagnostics:
            if each_one.severity == "warning":
                self._warnings[each_one.object].append(each_one)
        self.told: set[int] = set()

    def of_object(self, change: ObjectChange, old: ObjectChange | None) -> Entry:
        missing = self._drift and change.action == "create"
        verb = MISSING if missing else ROTATED if old else _BY_ACTION[change.action]
        verb = SWAPPED if change.cause == CREATED_FIRST else verb
        return Entry(
            verb=verb,
            noun="object" if change.api_version else "other resource",
            kind=printable(change.kind),
            label=self._label(change),
            headline=printable(change.reason + (", which then goes" if old else ""))
            or verb.headline,
            cause=() if missing else tuple(self._fields([change])),
            notes=tuple(map(_warning_lines, self._warnings_about(filter(None, (change, old))))),
        )

    def of_pool(self, pool: PoolPlan, changes: Sequence[ObjectChange]) -> Entry:
        verb = _pool_verb(pool, changes)
        hold = [(Line(printable(f"! {pool.held}"), "caution"),)] if pool.held else []
        harm = list(pods.harm(pool.workloads, verbose=self._verbose))
        warnings = [
            each
            for each in self._warnings_about([pool, *changes])
            if not (hold and each.code == _HELD) and not (harm and each.code in pods.SUMMARIES)
        ]
        return Entry(
            verb=verb,
            noun="server class" if pool.servers else "pool",
            kind=printable(pool.kind),
            label=self._label(pool),
            headline=printable(pool.headline) or verb.headline,
            cause=tuple(self._objects(pool, verb, changes)),
            alerts=(*hold, *([*pods.evictions(pool.workloads), *harm] if harm else ())),
            notes=(
                *(() if harm else pods.evictions(pool.workloads)),
                *_pool_lines(pool, None if self._verbose else _SERVERS_NAMED),
                *map(_warning_lines, warnings),
            ),
            pool=pool,
        )

    def _label(self, thing: PoolPlan | ObjectChange) -> str:
        twins, label = self._twins[thing.kind, thing.label], thing.label
        if len(twins) > 1 and thing.address:
            if provider := thing.address.partition("@")[2]:
                label += f"@{provider}"
            if len({twin.partition("/")[0] for twin in twins}) > 1:
                label += f" ({thing.address.partition('/')[0].partition('.')[2]})"
        return printable(label)

    def _warnings_about(self, things: Iterable[PoolPlan | ObjectChange]) -> Iterator[Diagnostic]:
        for thing in things:
            is_alone = len(self._twins[thing.kind, thing.label]) < 2
            for each in self._warnings.get(f"{thing.kind}/{thing.label}", ()):
                if id(each) not in self.told and (is_alone or each.address == thing.address):
                    self.told.add(id(each))
                    yield each

    def _objects(
        self, pool: PoolPlan, verb: Verb, changes: Sequence[ObjectChange]
    ) -> Iterator[Block]:
        """Objects that share a name and a fate read as one, under a heading if either is news."""
        groups: dict[tuple[Action, str], list[ObjectChange]] = defaultdict(list)
        for change in sorted(changes, key=lambda c: (c.action == "delete", c.kind != pool.kind)):
            groups[change.action, change.name].append(change)
        for (action, name), group in groups.items():
            reasons = printable("; ".join(dict.fromkeys(c.reason for c in group if c.reason)))
            implied = (action, name) == (verb.action, pool.name)
            if not implied:
                own = _BY_ACTION[action]
                kinds = "" if group[0].kind == pool.kind else ", ".join(c.kind for c in group) + " "
                heading = printable(f"{own.symbol} {action} {kinds}{name}")
                yield (Line(f"{heading} ({reasons})" if reasons else heading, own.tone),)
            elif reasons:
                yield (Line(reasons, "caution"),)
            yield from self._fields(group, rotated=verb is ROTATED, depth=0 if implied else 1)

    def _fields(
        self, changes: Sequence[ObjectChange], *, rotated: bool = False, depth: int = 0
    ) -> Iterator[Block]:
        every = [field for change in changes for field in change.fields]
        compared = rotated or any(f.before is not None or f.forces_replacement for f in every)
        if changes[0].action == "create" and not compared:
            return fields.of_new(changes, verbose=self._verbose, depth=depth)
        return fields.differences(changes, drift=self._drift, depth=depth)


def _pool_verb(pool: PoolPlan, changes: Sequence[ObjectChange]) -> Verb:
    actions = {change.action for change in changes if change.kind == pool.kind}
    # A class that gains or loses servers only selects others: no machine comes or goes.
    resized = pool.impact in ("grow", "shrink") and not pool.servers
    if pool.impact in _BY_IMPACT and (resized or pool.impact != "shrink"):
        return _BY_IMPACT[pool.impact]
    # A pool that stays while one of its objects goes is at the end of a rotation.
    tidied = actions == {"delete"} and pool.after.nodes != 0
    if len(actions) == 1 and actions != {"update"} and not tidied:
        return _BY_ACTION[actions.pop()]
    if resized:
        return GROWN
    return CHANGED if changes or moves(pool) else HELD if pool.held else RETIRING


def _pool_lines(pool: PoolPlan, most: int | None) -> Iterator[Block]:
    if pool.autoscale and not pool.secret_count:
        low, high = (
            n if isinstance(n, int | float) else None
            for n in map(pool.autoscale.get, ("min", "max"))
        )
        yield (Line(f"autoscales from {number(low)} to {number(high)}", "quiet"),)
    if servers := pool.servers:
        for word, names in (("enter", servers.enter), ("leave", servers.leave)):
            if names:
                yield (Line(printable(f"{word}: {listed(names, most)}")),)
        members = counted(len(servers.members), "member")
        yield (Line(f"{members}, {len(servers.allocatable)} allocatable now", "quiet"),)
    for old in pool.retiring:
        nodes = "an unknown number of nodes" if old.nodes is None else counted(old.nodes, "node")
        yield (
            Line(printable(f"retiring: {old.name} stays, with {nodes}"), "caution"),
            *(Line(printable(f"{n}. {step}"), depth=1) for n, step in enumerate(old.steps, 1)),
        )


def _warning_lines(warning: Diagnostic) -> Block:
    first, *rest = printable_lines(warning.detail or warning.summary) or [""]
    return (
        Line(f"! {first}", "caution"),
        *(Line(line, "caution", depth=1) for line in rest),
        *(Line(line, "quiet", depth=1) for line in printable_lines(warning.advice)),
    )
