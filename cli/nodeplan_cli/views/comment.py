"""The Markdown of several stacks' plans as one comment, cut to fit a forge's limit."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from nodeplan.model.plan import Plan
from nodeplan.model.words import counted
from nodeplan.report.contents import report
from nodeplan.report.sections import Changes, Document, Table
from nodeplan_cli.views import overview
from nodeplan_cli.views.markdown import Frame, Piece, Worth, figures, joined, pieces_of
from nodeplan_cli.views.markup import code, prose, table


def render_comment(
    plans: Sequence[Plan],
    *,
    limit: int,
    footer: str = "",
    drift: bool = False,
    verbose: bool = False,
) -> str:
    """Gives at most `limit` bytes of UTF-8. `footer` is Markdown."""
    stacks = [(p, report(p, drift=drift, verbose=verbose)) for p in plans]
    pieces = list(_pieces(sorted(stacks, key=lambda stack: _urgency(stack[1]))))
    by_worth = sorted(pieces, key=lambda piece: (piece.worth, piece.rank))

    def cutting(count: int) -> str:
        cut = set(by_worth[len(pieces) - count :])
        kept = joined(piece for piece in pieces if piece not in cut)
        return "\n\n".join(filter(None, ("## nodeplan", kept, _omission(cut), footer))) + "\n"

    def fits(count: int) -> bool:
        return len(cutting(count).encode()) <= limit

    return cutting(0 if fits(0) else bisect_left(range(len(pieces)), True, lo=1, key=fits))


def _urgency(document: Document) -> tuple[bool, bool, bool]:
    items = [item for s in document.sections if isinstance(s, Changes) for item in s.items]
    return not document.grave, not any(item.harmful for item in items), not items


def _pieces(stacks: Sequence[tuple[Plan, Document]]) -> Iterator[Piece]:
    if len(stacks) == 1:
        yield from pieces_of(stacks[0][1])
        return
    first = "Path" if stacks and stacks[0][0].review else "Stack"
    frame = Frame(head=table([first, "Plan", "Capacity"], [], text_columns=3))
    for row in (overview.of_plan(*stack) for stack in stacks):
        summary = f"**{prose(row.summary)}**" if row.grave else prose(row.summary)
        cells = f"| {code(row.stack)} | {summary} | {figures(row.figures)} |"
        yield Piece(Worth.STACK, cells, frame, rank=-1)
    for _, document in stacks:
        # Of a stack with nothing but its totals, the row has said enough.
        if not all(isinstance(section, Table) for section in document.sections):
            yield from pieces_of(document)


def _omission(cut: set[Piece]) -> str:
    counts = sorted(Counter(piece.worth for piece in cut).items())
    missing = ", ".join(counted(n, worth.name.lower().replace("_", " ")) for worth, n in counts)
    return missing and f"**Left out to fit:** {missing}. The plan's JSON has everything."
