"""What a reviewer is told about a plan, and in which order, for text and Markdown alike."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Action, Impact, ObjectChange, Plan, PoolPlan
from nodeplan.report import fields
from nodeplan.report.amounts import counted, number
from nodeplan.report.fields import Line, Tone
from nodeplan.report.plain import printable, printable_lines

PARTIAL = "This plan is partial: what --target or --exclude left out is not shown or changed."
_SERVERS_NAMED = 12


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
ROLLED = Verb("rolled", "~", "change", "update")
SHRUNK = Verb("shrunk", "~", "change", "update")
GROWN = Verb("grown", "~", "good", "update")
CHANGED = Verb("changed", "~", "change", "update")
CREATED = Verb("created", "+", "good", "create")
ADOPTED = Verb("adopted", "<-", "good", "adopt", "joins this stack")
FORGOTTEN = Verb("forgotten", "->", "change", "forget", "leaves this stack, and is kept")
RETIRING = Verb("retiring", "!", "caution", "update", "a rotation is not finished")
MISSING = Verb("deleted", "-", "danger", "create", "deleted outside nodeplan")

_ORDER = (
    *(DESTROYED, RECREATED, MISSING, DELETED, REPLACED, ROTATED, ROLLED, SHRUNK, GROWN, CHANGED),
    *(CREATED, ADOPTED, FORGOTTEN, RETIRING),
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
    title: str
    headline: str
    lines: tuple[Line, ...]
    pool: PoolPlan | None = None

    @property
    def loses_machines(self) -> bool:
        return bool(self.pool and self.pool.needs_consent)

    @property
    def destructive(self) -> bool:
        return self.loses_machines or self.verb.tone == "danger"


@dataclass(frozen=True, kw_only=True)
class Report:
    plan: Plan
    summary: str
    entries: tuple[Entry, ...]
    diagnostics: tuple[Diagnostic, ...]
    """Those that no entry shows, errors first."""

    @property
    def moved(self) -> list[tuple[str, PoolPlan]]:
        """The pools whose machines the plan affects, with their titles."""
        pools = ((entry.title, entry.pool) for entry in self.entries)
        return [(title, pool) for title, pool in pools if pool and _moves(pool)]


def report(plan: Plan, *, drift: bool = False) -> Report:
    warnings: dict[str | None, list[Diagnostic]] = defaultdict(list)
    for diagnostic in plan.diagnostics:
        if diagnostic.severity == "warning":
            warnings[diagnostic.object].append(diagnostic)

    def warnings_about(changes: Sequence[ObjectChange], *addresses: str) -> Iterator[Line]:
        for address in (*addresses, *(f"{change.kind}/{change.label}" for change in changes)):
            for warning in warnings.pop(address, ()):
                yield from _warning_lines(warning)

    parts: dict[str | None, list[ObjectChange]] = {pool.short_address: [] for pool in plan.pools}
    others: list[ObjectChange] = []
    for change in plan.changes:
        parts.get(change.pool, others).append(change)
    entries = [
        _pool_entry(pool, changes, warnings_about(changes, pool.short_address))
        for pool in plan.pools
        if (changes := parts[pool.short_address]) or _moves(pool) or pool.retiring
    ]
    entries += (_object_entry(change, warnings_about([change]), drift) for change in others)
    entries.sort(key=_rank)
    rest = [d for d in plan.diagnostics if d.severity == "error" or d.object in warnings]
    return Report(
        plan=plan,
        summary=_summary(plan, entries, drift),
        entries=tuple(entries),
        diagnostics=tuple(errors_first(rest)),
    )


def errors_first(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity != "error")


def whereabouts(diagnostic: Diagnostic) -> list[str]:
    file, line = diagnostic.file, diagnostic.line
    parts = (f"{file}:{line}" if file and line else file, diagnostic.object, diagnostic.field)
    return [printable(part) for part in parts if part]


def _rank(entry: Entry) -> tuple[bool, bool, bool, str, int, str]:
    """Destructive first; then pools before other objects, the worst impact first."""
    noun = "" if entry.destructive else entry.noun
    mild = not entry.loses_machines, not entry.destructive, entry.pool is None
    return *mild, noun, _ORDER.index(entry.verb), entry.title


def _summary(plan: Plan, entries: Sequence[Entry], drift: bool) -> str:
    if plan.failed:
        errors = sum(diagnostic.severity == "error" for diagnostic in plan.diagnostics)
        return f"{'drift check' if drift else 'plan'} failed with {counted(errors, 'error')}"
    phrases, last = [], None
    for (noun, verb), count in Counter((entry.noun, entry.verb.past) for entry in entries).items():
        phrases.append(f"{count if noun == last else counted(count, noun)} {verb}")
        last = noun
    if drift:
        return f"drift found, {', '.join(phrases)}" if phrases else "No drift."
    if all(entry.verb is RETIRING for entry in entries):
        return f"No changes. {phrases[0]}." if phrases else "No changes."
    return ", ".join(phrases)


def _moves(pool: PoolPlan) -> bool:
    servers = pool.servers and (pool.servers.enter or pool.servers.leave)
    return pool.impact != "none" or pool.needs_consent or bool(servers)


def _object_entry(change: ObjectChange, warnings: Iterator[Line], drift: bool) -> Entry:
    verb = MISSING if drift and change.action == "create" else _BY_ACTION[change.action]
    lines = () if verb is MISSING else _field_lines([change], drift=drift)
    return Entry(
        verb=verb,
        noun="object" if change.api_version else "other resource",
        title=printable(f"{change.kind} {change.label}"),
        headline=printable(change.reason) or verb.headline,
        lines=(*lines, *warnings),
    )


def _pool_entry(pool: PoolPlan, changes: Sequence[ObjectChange], warnings: Iterator[Line]) -> Entry:
    verb = _pool_verb(pool, changes)
    return Entry(
        verb=verb,
        noun="server class" if pool.servers else "pool",
        title=printable(f"{pool.kind} {pool.label}"),
        headline=printable(pool.headline) or verb.headline,
        lines=(*_object_lines(pool, verb, changes), *_pool_lines(pool), *warnings),
        pool=pool,
    )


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
    return CHANGED if changes or _moves(pool) else RETIRING


def _object_lines(pool: PoolPlan, verb: Verb, changes: Sequence[ObjectChange]) -> Iterator[Line]:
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
            yield Line(f"{heading} ({reasons})" if reasons else heading, own.tone)
        elif reasons:
            yield Line(reasons, "caution")
        yield from _field_lines(group, rotated=verb is ROTATED, depth=0 if implied else 1)


def _field_lines(
    changes: Sequence[ObjectChange], *, drift: bool = False, rotated: bool = False, depth: int = 0
) -> Iterator[Line]:
    every = [field for change in changes for field in change.fields]
    compared = rotated or any(f.before is not None or f.forces_replacement for f in every)
    if changes[0].action == "create" and not compared:
        return fields.sample(changes, depth=depth)
    return fields.differences(changes, drift=drift, depth=depth)


def _pool_lines(pool: PoolPlan) -> Iterator[Line]:
    if pool.autoscale:
        low, high = (
            n if isinstance(n, int | float) else None
            for n in map(pool.autoscale.get, ("min", "max"))
        )
        yield Line(f"autoscales from {number(low)} to {number(high)}", "quiet")
    if servers := pool.servers:
        for word, names in (("enter", servers.enter), ("leave", servers.leave)):
            if names:
                more = f" and {rest} more" if (rest := len(names[_SERVERS_NAMED:])) else ""
                yield Line(printable(f"{word}: {', '.join(names[:_SERVERS_NAMED])}{more}"))
        members = counted(len(servers.members), "member")
        yield Line(f"{members}, {len(servers.allocatable)} allocatable now", "quiet")
    for old in pool.retiring:
        nodes = "an unknown number of nodes" if old.nodes is None else counted(old.nodes, "node")
        yield Line(printable(f"retiring: {old.name} stays, with {nodes}"), "caution")
        for position, step in enumerate(old.steps, 1):
            yield Line(printable(f"{position}. {step}"), depth=1)


def _warning_lines(warning: Diagnostic) -> Iterator[Line]:
    first, *rest = printable_lines(warning.detail or warning.summary) or [""]
    yield Line(f"! {first}", "caution")
    yield from (Line(line, "caution", depth=1) for line in rest)
    yield from (Line(line, "quiet", depth=1) for line in printable_lines(warning.fix))
