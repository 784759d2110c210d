"""Builds the one document of a plan: what a reviewer is told, and in which order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan
from nodeplan.model.values import replace
from nodeplan.model.words import format_count
from nodeplan.report import folding, tables
from nodeplan.report.entries import (
    HELD,
    RECREATED,
    RETIRING,
    ROLLED,
    ROTATED,
    Entry,
    Verb,
    affects_machines,
    build_entries,
    disrupts,
)
from nodeplan.report.plain import printable
from nodeplan.report.reader import COMMAND_LINE, REVIEW, Advice, Reader
from nodeplan.report.sections import (
    Changes,
    Document,
    Notice,
    OldWarning,
    OldWarnings,
    Section,
    Steps,
)

_BEGUN = {ROLLED: "set rolling", ROTATED: "set rotating", RECREATED: "being recreated"}
_PARTIAL = "This plan is partial: what --target or --exclude left out is not shown or changed."


def report(
    plan: Plan, *, drift: bool = False, verbose: bool = False, advice: Advice = COMMAND_LINE
) -> Document:
    """Builds the whole document. With `drift`, its changes are those that would undo drift."""
    advice = REVIEW if plan.review else advice
    if not advice.has_flags:
        plan = replace(plan, diagnostics=tuple(replace(d, flag=None) for d in plan.diagnostics))
    reader = Reader(drift, verbose, advice)
    entries, untold = build_entries(plan, reader)
    return _build_document(
        plan, entries, _build_sections(plan, entries, untold, reader), drift=drift
    )


def summarize_applied(plan: Plan, *, awaited: bool) -> str:
    """Sums up a plan that was applied. Replacements that are not over have only begun."""

    def choose_verb(entry: Entry) -> Verb:
        goes_on = entry.pool and (entry.pool.outlasts_apply or not awaited)
        begun = _BEGUN.get(entry.verb) if goes_on else None
        return replace(entry.verb, past=begun) if begun else entry.verb

    entries, _ = build_entries(plan, Reader(False, False, COMMAND_LINE))
    return _summarize(plan, [replace(each, verb=choose_verb(each)) for each in entries], False)


def recap(plan: Plan) -> Document:
    """Sums up a saved plan: its losses, and what may have come up since it was read."""
    entries, untold = build_entries(plan, Reader(False, False, COMMAND_LINE))
    grave = [replace(e, cause=(), notes=()) for e in entries if e.harmful or e.alerts]
    changes = [Changes(tuple(folding.fold(grave)))] if grave else []
    fresh, _ = _split_off_old(plan, entries, untold)
    return _build_document(plan, entries, (*changes, *sort_errors_first(fresh)), drift=False)


def sort_errors_first(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.severity != "error")


def list_whereabouts(diagnostic: Diagnostic) -> list[str]:
    """Lists its file and line, its object and its field, as far as it has them."""
    provider = (diagnostic.address or "").partition("@")[2]
    thing = f"{diagnostic.object}@{provider}" if provider else diagnostic.object
    parts = (diagnostic.place, thing, diagnostic.field)
    return [printable(part) for part in parts if part]


def _build_document(
    plan: Plan, entries: Sequence[Entry], sections: Iterable[Section], *, drift: bool
) -> Document:
    return Document(
        stack=printable(plan.stack),
        heading=(REVIEW if plan.review else COMMAND_LINE).heading,
        summary=_summarize(plan, entries, drift),
        grave=plan.failed or any(entry.needs_consent for entry in entries),
        sections=tuple(sections),
    )


def _summarize(plan: Plan, entries: Sequence[Entry], drift: bool) -> str:
    errors = format_count(sum(each.severity == "error" for each in plan.diagnostics), "error")
    if plan.failed and not (plan.review and entries):
        what = "drift check" if drift else "review" if plan.review else "plan"
        return f"{what} failed with {errors}"
    by_noun: dict[str, list[str]] = defaultdict(list)
    for (noun, verb), count in Counter((entry.noun, entry.verb.past) for entry in entries).items():
        by_noun[noun].append(f"{format_count(count, noun)} {verb}")
    counts = "; ".join(", ".join(phrases) for phrases in by_noun.values())
    if plan.failed:
        return f"{counts}; {errors}"
    if plan.review and not entries:
        return "No changes to machines."
    if drift:
        return f"drift found, {counts}" if counts else "No drift."
    if all(entry.verb in (HELD, RETIRING) for entry in entries):
        return f"No changes. {counts}." if counts else "No changes."
    return counts


def _build_sections(
    plan: Plan, entries: Sequence[Entry], untold: Sequence[Diagnostic], reader: Reader
) -> Iterator[Section]:
    verbose, pools = reader.verbose, _name_pools(entries)
    if entries:
        yield Changes(tuple(map(folding.build_item, entries) if verbose else folding.fold(entries)))
    if steps := _list_steps(pools):
        yield steps
    if plan.pools:
        moved = [(name, pool) for name, pool in pools if affects_machines(pool)]
        yield tables.build_capacity_table(moved, plan.capacity, reader)
    if tables.has_prices(plan.capacity):
        yield tables.build_cost_table(pools, plan.capacity, reader)
    fresh, old = (untold, []) if verbose else _split_off_old(plan, entries, untold)
    if old:
        yield _group_old_warnings(old, reader.advice)
    yield from sort_errors_first(fresh)
    yield from _list_notices(plan, reader.advice)


def _name_pools(entries: Sequence[Entry]) -> list[tuple[str, PoolPlan]]:
    """Gives each entry's pool, under its shortest clear name."""
    found = [(entry, entry.pool) for entry in entries if entry.pool]
    uses = Counter(entry.label for entry, _ in found)
    return [(e.label if uses[e.label] == 1 else e.title, pool) for e, pool in found]


def _list_steps(pools: tables.Named) -> Steps | None:
    steps: dict[int, tuple[str, ...]] = defaultdict(tuple)
    for name, pool in pools:
        if pool.step is not None:
            steps[pool.step] += (name,)
    heading = f"In {len(steps)} steps, each once the one before is ready"
    return Steps(heading, tuple(sorted(steps.items()))) if len(steps) > 1 else None


def _split_off_old(
    plan: Plan, entries: Sequence[Entry], diagnostics: Sequence[Diagnostic]
) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Splits off the warnings that are sure to be about something that the plan leaves alone."""
    if plan.review:
        fresh = [each for each in diagnostics if not each.preexisting]
        return fresh, [each for each in diagnostics if each.preexisting]
    if plan.failed:  # It has not worked out what changes.
        return list(diagnostics), []
    changing = {entry.pool.label for entry in entries if entry.pool}
    changing |= {change.label for change in plan.changes}
    pools = {f"{pool.kind}/{pool.label}" for pool in plan.pools}

    def is_old(each: Diagnostic) -> bool:
        label = (each.object or "").partition("/")[2]
        if each.severity == "error" or label in changing:
            return False
        # A pool's other objects have its name, or its name and a suffix.
        stems = {label[:at] for at, character in enumerate(label) if character == "-"}
        return each.object in pools or bool(each.object and each.file and not stems & changing)

    return [d for d in diagnostics if not is_old(d)], list(filter(is_old, diagnostics))


def _group_old_warnings(warnings: Sequence[Diagnostic], advice: Advice) -> OldWarnings:
    labels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for each in warnings:
        label = printable((each.object or "").partition("/")[2] or each.file or "")
        labels[printable(each.summary), printable(each.code)][label] = None
    return OldWarnings(
        f"{format_count(len(warnings), 'warning')} {advice.old_warnings} {advice.see_all}",
        tuple(OldWarning(*kind, tuple(names)) for kind, names in labels.items()),
        tuple(warnings),
    )


def _list_notices(plan: Plan, advice: Advice) -> Iterator[Notice]:
    losing = [pool for pool in plan.pools if disrupts(pool) and pool.before.nodes != 0]
    if (unread := sum(pool.workloads is None for pool in losing)) and not plan.failed:
        where = "" if unread == len(losing) else f" in {format_count(unread, 'pool')}"
        yield Notice(f"Pods were not checked{where}. {advice.check_pods}", "caution")
    if outside := tuple(printable(pool.label) for pool in plan.pools if pool.outside):
        yield Notice("The totals leave out what is outside the stack", "caution", outside)
    if outdated := [pool for pool in plan.pools if pool.nodes_outdated]:
        labels = tuple(printable(f"{pool.label} ({pool.nodes_outdated})") for pool in outdated)
        yield Notice("Outdated machines stay in", "caution", labels)
    if plan.review and plan.review.assumed and plan.changes:
        yield Notice(printable(plan.review.assumed), "quiet")
    if plan.partial:
        yield Notice(_PARTIAL, "caution")
    if plan.missing_consent:
        entries = [pool.consent_entry for pool in plan.pools if pool.consent_entry]
        names = plan.missing_consent if advice.has_flags or not entries else entries
        yield Notice(advice.consent, "danger", tuple(map(printable, names)))
