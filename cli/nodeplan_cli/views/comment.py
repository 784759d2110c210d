"""The plans of several stacks as one comment that fits a forge's limit."""

from __future__ import annotations

import enum
import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan
from nodeplan.report import amounts
from nodeplan.report.contents import Report, report
from nodeplan.report.folding import Group
from nodeplan_cli.views import markdown
from nodeplan_cli.views.markup import code, fenced, folded, table
from nodeplan_cli.views.plain import clipped, printable

_LONGEST_DETAIL = 2000
_CONSENTS_NAMED = 20
_MOST_OPEN_ROWS = 12


class _Tier(enum.IntEnum):
    """The last is the first to go."""

    SUMMARY = enum.auto()
    DESTRUCTIVE = enum.auto()
    CONSENT = enum.auto()
    ERROR = enum.auto()
    CHANGE = enum.auto()
    WARNING = enum.auto()
    STEPS = enum.auto()
    STANDING = enum.auto()
    DETAIL = enum.auto()
    REPEAT = enum.auto()


_NOUNS = {
    _Tier.SUMMARY: "stack",
    _Tier.DESTRUCTIVE: "destructive change",
    _Tier.CONSENT: "consent request",
    _Tier.ERROR: "error",
    _Tier.CHANGE: "other change",
    _Tier.WARNING: "warning",
    _Tier.STEPS: "step list",
    _Tier.STANDING: "old warning",
    _Tier.DETAIL: "detail block",
    _Tier.REPEAT: "repeated change",
}


@dataclass(frozen=True, eq=False)
class _Piece:
    """What is kept or dropped as a whole: a table's row, a list's item or a block's lines."""

    tier: _Tier
    stack: int
    parts: Sequence[str]
    rank: tuple[bool, int] = (False, 0)


def render_comment(
    plans: Sequence[Plan],
    *,
    limit: int,
    footer: str = "",
    drift: bool = False,
    verbose: bool = False,
) -> str:
    """At most `limit` bytes of UTF-8. `footer` is Markdown."""
    reports = sorted((report(p, drift=drift, verbose=verbose) for p in plans), key=_urgency)
    figures = markdown.Figures() if drift else markdown.Figures.of(*plans)
    pieces = [piece for n, told in enumerate(reports) for piece in _pieces(n, told, figures)]
    by_worth = sorted(pieces, key=lambda piece: (piece.tier, piece.rank))

    def keeping(count: int) -> str:
        dropped = set(by_worth[count:])
        kept = [piece for piece in pieces if piece not in dropped]
        blocks = (*_blocks(reports, figures, kept), _omission(by_worth[count:]), footer)
        return "\n\n".join(filter(None, blocks)) + "\n"

    return keeping(_most(len(pieces), lambda count: len(keeping(count).encode()) <= limit))


def _most(every: int, fits: Callable[[int], bool]) -> int:
    if fits(every):
        return every
    enough, too_many = 0, every
    while too_many - enough > 1:
        middle = (enough + too_many) // 2
        enough, too_many = (middle, too_many) if fits(middle) else (enough, middle)
    return enough


def _urgency(told: Report) -> tuple[bool, bool, bool]:
    destroys = any(entry.destructive for entry in told.entries)
    return not destroys, not told.plan.failed, not told.entries


def _pieces(n: int, told: Report, figures: markdown.Figures) -> Iterator[_Piece]:
    plan, stack = told.plan, code(told.plan.stack)
    yield _Piece(_Tier.SUMMARY, n, _summary_row(told, figures))
    if labels := plan.missing_consent:
        named = ", ".join(map(code, labels[:_CONSENTS_NAMED]))
        more = f" and {rest} more" if (rest := len(labels[_CONSENTS_NAMED:])) else ""
        yield _Piece(_Tier.CONSENT, n, [f"**Needs `--allow-destroy`** in {stack}: {named}{more}"])
    for position, row in enumerate(markdown.rows(told, figures)):
        # Ranking by position shares the room among the stacks.
        rank = not row.entry.loses_machines, position
        if row.entry.destructive:
            yield _Piece(_Tier.DESTRUCTIVE, n, [stack, *row.cells], rank)
        else:
            yield _Piece(_Tier.REPEAT if row.hidden else _Tier.CHANGE, n, row.cells, rank)
    yield from (_detail(n, group) for group in told.groups if group.lines)
    if steps := markdown.steps(told):
        yield _Piece(_Tier.STEPS, n, [steps], (False, len(steps)))
    yield from (_Piece(_Tier.STANDING, n, [item]) for item in markdown.standing_items(told))
    for position, diagnostic in enumerate(told.diagnostics):
        tier = _Tier.ERROR if diagnostic.severity == "error" else _Tier.WARNING
        yield _Piece(tier, n, [markdown.diagnostic_item(_brief(diagnostic))], (False, position))


def _detail(n: int, group: Group) -> _Piece:
    lines = list(markdown.detail_lines(group))
    size = sum(map(len, lines))
    # One huge block must not push out all the small ones.
    return _Piece(_Tier.DETAIL, n, lines, (not group.destructive or size > _LONGEST_DETAIL, size))


def _brief(diagnostic: Diagnostic) -> Diagnostic:
    detail, fix = (clipped(text, _LONGEST_DETAIL) for text in (diagnostic.detail, diagnostic.fix))
    return replace(diagnostic, detail=detail, fix=fix)


def _summary_row(told: Report, figures: markdown.Figures) -> list[str]:
    plan, totals = told.plan, told.plan.capacity
    grave = plan.failed or any(entry.destructive for entry in told.entries)
    warnings = sum(diagnostic.severity == "warning" for diagnostic in plan.diagnostics)
    notes = [
        f"**{told.summary}**" if grave else told.summary,
        "Needs `--allow-destroy`." if plan.missing_consent else "",
        "Partial: `--target` or `--exclude` left something out." if plan.partial else "",
        f"{amounts.counted(warnings, 'warning')}." if warnings else "",
        *(markdown.other_figures(totals) if plan.pools else ()),
        *markdown.remarks(totals),
    ]
    counted = plan.pools or not plan.failed
    cells = figures.cells(totals) if counted else ["unknown"] * len(figures.names)
    return [code(plan.stack), "<br>".join(filter(None, notes)), *cells]


def _blocks(
    reports: Sequence[Report], figures: markdown.Figures, kept: Sequence[_Piece]
) -> Iterator[str]:
    def of(tier: _Tier, stack: int | None = None) -> list[Sequence[str]]:
        return [p.parts for p in kept if p.tier is tier and stack in (None, p.stack)]

    def joined(pieces: Sequence[Sequence[str]]) -> list[str]:
        return [part for parts in pieces for part in parts]

    names = figures.names
    yield "## nodeplan"
    yield table(["Stack", "Plan", *names], of(_Tier.SUMMARY), text_columns=2)
    yield markdown.CAPACITY_LEGEND if any(told.moved for told in reports) else ""
    if rows := of(_Tier.DESTRUCTIVE):
        yield "### Destructive changes"
        yield table(["Stack", "Change", "Effect", *names], rows, text_columns=3)
    yield from joined(of(_Tier.CONSENT))
    for n, told in enumerate(reports):
        if errors := joined(of(_Tier.ERROR, n)):
            yield f"### The plan for {code(told.plan.stack)} failed"
            yield "\n".join(errors)
    header = ["Change", "Effect", *names]
    for n, told in enumerate(reports):
        rows, repeats, lines = of(_Tier.CHANGE, n), of(_Tier.REPEAT, n), joined(of(_Tier.DETAIL, n))
        stack = f"<code>{html.escape(printable(told.plan.stack))}</code>"
        grid = table(header, rows, text_columns=2) if rows else ""
        is_open = len(rows) <= _MOST_OPEN_ROWS
        if shown := [*([grid] if grid and is_open else []), *joined(of(_Tier.STEPS, n))]:
            yield f"### Changes in {code(told.plan.stack)}"
            yield from shown
        blocks = (
            "" if is_open else grid,
            "\n".join(joined([*of(_Tier.WARNING, n), *of(_Tier.STANDING, n)])),
            fenced(lines, "diff") if lines else "",
        )
        if any(blocks):
            yield folded(f"Details of {stack}", "\n\n".join(filter(None, blocks)))
        if repeats:
            title = f"{markdown.each_of(len(repeats))} in {stack}"
            yield folded(title, table(header, repeats, text_columns=2))


def _omission(dropped: Sequence[_Piece]) -> str:
    counts = ((sum(piece.tier is tier for piece in dropped), noun) for tier, noun in _NOUNS.items())
    missing = ", ".join(amounts.counted(count, noun) for count, noun in counts if count)
    return missing and f"**Left out to fit:** {missing}. `nodeplan plan` shows everything."
