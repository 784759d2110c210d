"""One entry for each pool or other object that a plan changes, the most harmful first."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import (
    CREATED_FIRST,
    REPLACES,
    Action,
    Impact,
    ObjectChange,
    Plan,
    PoolPlan,
    Retiring,
)
from nodeplan.model.values import Struct, replace
from nodeplan.model.words import format_count, format_list
from nodeplan.report import fields, pods
from nodeplan.report.amounts import NODES, spell_memory, spell_number
from nodeplan.report.plain import printable, split_printable
from nodeplan.report.reader import Reader
from nodeplan.report.sections import Block, Line, Tone, alert

_MACHINES_NAMED = 12
_HELD = "held"


class Verb(Struct, frozen=True):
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
SCHEDULED = Verb("set to roll later", "~", "change", "update")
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
    *(DESTROYED, RECREATED, SHRUNK, ROTATED, ROLLED, RETIRING, MISSING, DELETED, REPLACED, HELD),
    *(SCHEDULED, GROWN, CHANGED, SWAPPED, CREATED, ADOPTED, FORGOTTEN),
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


class Entry(Struct, frozen=True, kw_only=True):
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
    """What must not hide in a fold: a hold, harm to workloads, steps to take, and warnings."""
    notes: tuple[Block, ...] = ()
    pool: PoolPlan | None = None
    unjudged_loss: bool = False
    """Something goes of which the plan cannot tell that no machine or data goes with it."""

    @property
    def title(self) -> str:
        return f"{self.kind} {self.label}"

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (*self.cause, *self.alerts, *self.notes)

    @property
    def needs_consent(self) -> bool:
        return bool(self.pool and self.pool.needs_consent)

    @property
    def harmful(self) -> bool:
        """Whether it ends with less than there was. A roll or a rotation does not."""
        is_loss = self.verb in (DESTROYED, RECREATED, SHRUNK)
        return self.needs_consent or self.unjudged_loss or is_loss

    @property
    def tone(self) -> Tone:
        """Its colour. Red is kept for losses, so an unused template goes in yellow."""
        if self.needs_consent or self.unjudged_loss or self.verb in (DESTROYED, RECREATED):
            return "danger"
        return "change" if self.verb.tone == "danger" else self.verb.tone


def build_entries(plan: Plan, reader: Reader) -> tuple[list[Entry], list[Diagnostic]]:
    """Gives the entries, and the diagnostics that none of them shows."""
    writer = _EntryWriter(plan, reader)
    parts: dict[str | None, list[ObjectChange]] = {
        pool.address or f"{pool.kind}/{pool.label}": [] for pool in plan.pools
    }
    others: list[ObjectChange] = []
    for change in plan.changes:
        parts.get(change.pool_address or change.pool, others).append(change)
    entries = [
        writer.write_pool(pool, changes)
        for pool in plan.pools
        for changes in [parts[pool.address or f"{pool.kind}/{pool.label}"]]
        if changes or affects_machines(pool) or pool.retiring or pool.held
    ]
    entries += (writer.write_object(change, old) for change, old in _pair_with_predecessors(others))
    return sorted(entries, key=_rank), [d for d in plan.diagnostics if id(d) not in writer.told]


def _pair_with_predecessors(
    changes: Sequence[ObjectChange],
) -> list[tuple[ObjectChange, ObjectChange | None]]:
    """Pairs each successor with the class that gives way to it: one rotation, and no loss."""

    def place(change: ObjectChange) -> tuple[str | None, ...]:
        return change.kind, change.namespace, (change.address or "").partition("@")[2]

    going: dict[object, ObjectChange] = {
        (place(c), replace(REPLACES, other=c.name)): c for c in changes if c.action == "delete"
    }
    pairs = [(c, going.get((place(c), c.cause)) if c.action == "create" else None) for c in changes]
    told = {id(old) for _, old in pairs}
    return [(change, old) for change, old in pairs if id(change) not in told]


def affects_machines(pool: PoolPlan) -> bool:
    """Whether the plan affects its machines at all."""
    servers = pool.servers and (pool.servers.enter or pool.servers.leave)
    return pool.impact != "none" or pool.needs_consent or bool(servers)


def disrupts(pool: PoolPlan) -> bool:
    """Whether machines go or are replaced. A class of servers only selects others."""
    return pool.impact in _BY_IMPACT and not pool.servers


def _rank(entry: Entry) -> tuple[object, ...]:
    """Orders by harm to machines: consent, then lost pods, then how many machines are out."""
    pool = entry.pool
    hurts = bool(pool and (disrupts(pool) or pool.retiring))
    pods_suffer = bool(pool and pool.workloads and pool.workloads.findings)
    out = 0.0
    # A secret count is known and only hidden, so it is not taken for the worst.
    if pool and hurts and (not pool.secret_count or entry.verb in (DESTROYED, RECREATED)):
        out = math.inf if None in NODES.read(pool)[:2] else NODES.measure_dip(pool)
    counting_order = re.sub(r"\d+", lambda digits: digits[0].zfill(9), entry.title)
    mild = not entry.needs_consent, not hurts, not entry.unjudged_loss, pool is None
    verb = _ORDER.index(entry.verb)
    return *mild, not pods_suffer, -out, entry.noun, verb, not entry.alerts, counting_order


class _EntryWriter:
    """Writes entries, and remembers which warnings they have told."""

    def __init__(self, plan: Plan, reader: Reader) -> None:
        self._reader = reader
        self._twins: dict[tuple[str, str], set[str]] = defaultdict(set)
        things: list[PoolPlan | ObjectChange] = [*plan.pools, *plan.changes]
        for each in things:
            if each.address:
                self._twins[each.kind, each.label].add(each.address)
        self._warnings: dict[str | None, list[Diagnostic]] = defaultdict(list)
        for problem in plan.diagnostics:
            if problem.severity == "warning":
                self._warnings[problem.object].append(problem)
        self.told: set[int] = set()

    def write_object(self, change: ObjectChange, old: ObjectChange | None) -> Entry:
        missing = self._reader.drift and change.action == "create"
        verb = MISSING if missing else ROTATED if old else _BY_ACTION[change.action]
        verb = SWAPPED if change.cause == CREATED_FIRST else verb
        return Entry(
            verb=verb,
            noun="object" if change.api_version else "other resource",
            kind=printable(change.kind),
            label=self._name(change),
            headline=printable(change.reason + (", which then goes" if old else ""))
            or verb.headline,
            cause=() if missing else tuple(self._describe_fields([change])),
            alerts=tuple(map(_describe_warning, self._take_warnings(filter(None, (change, old))))),
            unjudged_loss=missing or (verb.tone == "danger" and not change.api_version),
        )

    def write_pool(self, pool: PoolPlan, changes: Sequence[ObjectChange]) -> Entry:
        verb, headline = _choose_verb(pool, changes), pool.headline
        if verb is HELD and (withheld := pool.withheld):
            headline = f"has a change withheld: {withheld.headline or 'no machine is affected'}"
            changes = withheld.changes
        hold = [(alert(printable(str(pool.held))),)] if pool.held else []
        harm = list(pods.describe_harm(pool.workloads, self._reader))
        evictions = list(pods.describe_evictions(pool.workloads, prominent=bool(harm)))
        staying = [replace(pool, name=old.name) for old in pool.retiring]
        warnings = [
            each
            for each in self._take_warnings([pool, *changes, *staying])
            if not (hold and each.code == _HELD) and not (harm and each.code in pods.SUMMARIES)
        ]
        return Entry(
            verb=verb,
            noun="server class" if pool.servers else "pool",
            kind=printable(pool.kind),
            label=self._name(pool),
            headline=printable(headline) or verb.headline,
            cause=tuple(self._describe_objects(pool, verb, changes)),
            alerts=(
                *hold,
                *([*evictions, *harm] if harm else ()),
                *map(_describe_retiring, pool.retiring),
                *map(_describe_warning, warnings),
            ),
            notes=(
                *(() if harm else evictions),
                *_describe_pool(pool, self._reader),
            ),
            pool=pool,
        )

    def _name(self, thing: PoolPlan | ObjectChange) -> str:
        twins, label = self._twins[thing.kind, thing.label], thing.label
        if len(twins) > 1 and thing.address:
            if provider := thing.address.partition("@")[2]:
                label += f"@{provider}"
            if len({twin.partition("/")[0] for twin in twins}) > 1:
                label += f" ({thing.address.partition('/')[0].partition('.')[2]})"
        return printable(label)

    def _take_warnings(self, things: Iterable[PoolPlan | ObjectChange]) -> Iterator[Diagnostic]:
        for thing in things:
            is_alone = len(self._twins[thing.kind, thing.label]) < 2
            for each in self._warnings.get(f"{thing.kind}/{thing.label}", ()):
                if id(each) not in self.told and (is_alone or each.address == thing.address):
                    self.told.add(id(each))
                    yield each

    def _describe_objects(
        self, pool: PoolPlan, verb: Verb, changes: Sequence[ObjectChange]
    ) -> Iterator[Block]:
        """Describes a pool's objects. Those of one name and action share a heading, if any."""
        rotated = (pool.withheld or pool).impact == "rotate"
        groups: dict[tuple[Action, str], list[ObjectChange]] = defaultdict(list)
        for change in sorted(changes, key=lambda c: (c.action == "delete", c.kind != pool.kind)):
            groups[change.action, change.name].append(change)
        for (action, name), group in groups.items():
            reasons = printable("; ".join(dict.fromkeys(c.reason for c in group if c.reason)))
            implied = (action, name) == (verb.action, pool.name)
            if not implied:
                own = _BY_ACTION[action]
                kinds = "" if group[0].kind == pool.kind else ", ".join(c.kind for c in group) + " "
                heading = printable(f"{action} {kinds}{name}") + (reasons and f" ({reasons})")
                yield (Line(heading, own.tone, mark=own.symbol),)
            elif reasons:
                yield (Line(reasons, "caution"),)
            yield from self._describe_fields(group, rotated=rotated, depth=0 if implied else 1)

    def _describe_fields(
        self, changes: Sequence[ObjectChange], *, rotated: bool = False, depth: int = 0
    ) -> Iterator[Block]:
        every = [field for change in changes for field in change.fields]
        compared = rotated or any(f.before is not None or f.forces_replacement for f in every)
        if changes[0].action == "create" and not compared:
            return fields.describe_new(changes, self._reader, depth)
        return fields.describe_differences(changes, drift=self._reader.drift, depth=depth)


def _choose_verb(pool: PoolPlan, changes: Sequence[ObjectChange]) -> Verb:
    actions = {change.action for change in changes if change.kind == pool.kind}
    if pool.starts_later and pool.impact == "roll":
        return SCHEDULED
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
    return CHANGED if changes or affects_machines(pool) else HELD if pool.held else RETIRING


def _describe_pool(pool: PoolPlan, reader: Reader) -> Iterator[Block]:
    most = None if reader.verbose else _MACHINES_NAMED
    if pool.autoscale and not pool.secret_count:
        low, high = (
            n if isinstance(n, int | float) else None
            for n in map(pool.autoscale.get, ("min", "max"))
        )
        said = f"autoscales from {spell_number(low)} to {spell_number(high)}"
        bound = f", up to {spell_number(high)}"
        if (low, high) == (0, None):
            said, bound = "autoscales with no known maximum", ""
        if pool.impact == "roll":
            covers = f"the roll covers what it has by then{bound}"
            yield (Line(f"{said}; {covers}", prominent=True),)
        else:
            yield (Line(said, "quiet"),)
    if going := pool.replaced:
        size = going.capacity
        amount = (
            f" ({spell_number(size.vcpus)} vCPUs, {spell_memory(size.memory_gib)})"
            if size.vcpus
            else ""
        )
        yield (Line(printable(f"replaces {format_list(going.names, most)}{amount}")),)
    if pool.consent_cause:
        yield (Line(f"{reader.advice.grave_loss} {pool.consent_cause}", "danger", prominent=True),)
    for field in pool.unjudged[1:]:  # The headline names the first.
        yield (Line(printable(f"also, {field}"), "caution"),)
    if servers := pool.servers:
        for word, names in (("enter", servers.enter), ("leave", servers.leave)):
            if names:
                yield (Line(printable(f"{word}: {format_list(names, most)}")),)
        members = format_count(len(servers.members), "member")
        yield (Line(f"{members}, {len(servers.allocatable)} allocatable now", "quiet"),)


def _describe_retiring(old: Retiring) -> Block:
    nodes = "an unknown number of nodes" if old.nodes is None else format_count(old.nodes, "node")
    steps = (
        Line(printable(step), depth=1, mark=f"{number}.", prominent=True)
        for number, step in enumerate(old.steps, 1)
    )
    return alert(printable(f"retiring: {old.name} stays, with {nodes}")), *steps


def _describe_warning(warning: Diagnostic) -> Block:
    first, *rest = split_printable(warning.detail or warning.summary) or [""]
    return (
        alert(first),
        *(Line(line, "caution", depth=1, prominent=True) for line in rest),
        *(Line(line, "quiet", depth=1, prominent=True) for line in split_printable(warning.advice)),
    )
