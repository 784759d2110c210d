"""The Markdown of several stacks' plans as one comment, cut to fit a forge's limit."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from nodeplan.model.plan import Plan
from nodeplan.model.words import format_count
from nodeplan.report.contents import report
from nodeplan.report.sections import Changes, Document, Table
from nodeplan_cli.views.markdown import Piece, join_pieces, lay_out_document, lay_out_grid
from nodeplan_cli.views.overview import list_plans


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
    pieces = list(_lay_out_stacks(sorted(stacks, key=lambda stack: _rank_by_urgency(stack[1]))))
    by_worth = sorted(pieces, key=lambda piece: (piece.worth, piece.rank))

    def cutting(count: int) -> str:
        cut = set(by_worth[len(pieces) - count :])
        kept = join_pieces(piece for piece in pieces if piece not in cut)
        return (
            "\n\n".join(filter(None, ("## nodeplan", kept, _describe_omission(cut), footer))) + "\n"
        )

    def fits(count: int) -> bool:
        return len(cutting(count).encode()) <= limit

    return cutting(0 if fits(0) else bisect_left(range(len(pieces)), True, lo=1, key=fits))


def _rank_by_urgency(document: Document) -> tuple[bool, bool, bool]:
    items = [item for s in document.sections if isinstance(s, Changes) for item in s.items]
    return not document.grave, not any(item.harmful for item in items), not items


def _lay_out_stacks(stacks: Sequence[tuple[Plan, Document]]) -> Iterator[Piece]:
    if len(stacks) == 1:
        yield from lay_out_document(stacks[0][1])
        return
    yield from lay_out_grid(list_plans(stacks))
    for _, document in stacks:
        # Of a stack with nothing but its totals, the row has said enough.
        if not all(isinstance(section, Table) for section in document.sections):
            yield from lay_out_document(document)


def _describe_omission(cut: set[Piece]) -> str:
    counts = sorted(Counter(piece.worth for piece in cut).items())
    missing = ", ".join(
        format_count(n, worth.name.lower().replace("_", " ")) for worth, n in counts
    )
    return missing and f"**Left out to fit:** {missing}. The plan's JSON has everything."
