"""What a reviewer is told about a plan, and in which order, in every format."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan
from nodeplan.report import folding
from nodeplan.report.amounts import counted
from nodeplan.report.entries import HELD, RETIRING, Entry, entries_of, moves
from nodeplan.report.plain import printable

PARTIAL = "This plan is partial: what --target or --exclude left out is not shown or changed."


@dataclass(frozen=True)
class Standing:
    """One kind of warning about things that the plan leaves as they are."""

    summary: str
    code: str
    warnings: tuple[Diagnostic, ...]

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(str(each.object).partition("/")[2] for each in self.warnings))


@dataclass(frozen=True, kw_only=True)
class Report:
    plan: Plan
    summary: str
    entries: tuple[Entry, ...]
    groups: tuple[folding.Group, ...]
    diagnostics: tuple[Diagnostic, ...]
    """Those that are shown in full, errors first."""
    standing: tuple[Standing, ...]

    @property
    def pools(self) -> list[tuple[str, PoolPlan]]:
        """Each entry's pool, under its shortest clear name."""
        found = [(entry, entry.pool) for entry in self.entries if entry.pool]
        uses = Counter(entry.label for entry, _ in found)
        return [(e.label if uses[e.label] == 1 else e.title, pool) for e, pool in found]

    @property
    def moved(self) -> list[tuple[str, PoolPlan]]:
        """The pools whose machines the plan affects."""
        return [(name, pool) for name, pool in self.pools if moves(pool)]

    @property
    def steps(self) -> list[tuple[int, list[str]]]:
        """The pools of each step, if there is more than one."""
        steps = defaultdict(list)
        for name, pool in self.pools:
            if pool.step is not None:
                steps[pool.step].append(name)
        return sorted(steps.items()) if len(steps) > 1 else []

    @property
    def standing_heading(self) -> str:
        count = sum(len(each.warnings) for each in self.standing)
        return f"{counted(count, 'warning')} about what does not change"


def report(plan: Plan, *, drift: bool = False, verbose: bool = False) -> Report:
    entries, rest = entries_of(plan, drift=drift, verbose=verbose)
    changed = {f"{change.kind}/{change.label}" for change in plan.changes}
    pools = {f"{pool.kind}/{pool.label}" for pool in plan.pools}
    in_full, standing = [], defaultdict(list)
    for each in rest:
        is_ours = each.object in pools or (each.object and each.file)
        is_old = is_ours and each.severity == "warning" and each.object not in changed
        # A plan that failed has not worked out what changes.
        if is_old and not verbose and not plan.failed:
            standing[each.summary, each.code].append(each)
        else:
            in_full.append(each)
    return Report(
        plan=plan,
        summary=_summary(plan, entries, drift),
        entries=tuple(entries),
        groups=tuple(map(folding.alone, entries) if verbose else folding.folded(entries)),
        diagnostics=tuple(errors_first(in_full)),
        standing=tuple(Standing(*kind, tuple(found)) for kind, found in standing.items()),
    )


def errors_first(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity != "error")


def whereabouts(diagnostic: Diagnostic) -> list[str]:
    provider = (diagnostic.address or "").partition("@")[2]
    thing = f"{diagnostic.object}@{provider}" if provider else diagnostic.object
    parts = (diagnostic.place, thing, diagnostic.field)
    return [printable(part) for part in parts if part]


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
    if all(entry.verb in (HELD, RETIRING) for entry in entries):
        return f"No changes. {', '.join(phrases)}." if phrases else "No changes."
    return ", ".join(phrases)
