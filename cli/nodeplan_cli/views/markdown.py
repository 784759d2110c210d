"""A plan in the Markdown of GitHub and GitLab."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan, Totals
from nodeplan.report import amounts, costs
from nodeplan.report.contents import PARTIAL, Report, report, whereabouts
from nodeplan.report.entries import Entry
from nodeplan.report.folding import Group
from nodeplan.report.lines import Line, aligned, listed
from nodeplan.report.plain import clipped
from nodeplan.report.text import WHOLE_STACK
from nodeplan_cli.views.markup import code, fenced, folded, prose, table

CAPACITY_LEGEND = "Capacity reads before → lowest → after."

_MOST_ROWS_ALIKE = 5
_FIELDS_IN_A_ROW = 2
_LONGEST_FIELD_IN_A_ROW = 90
_NAMED = 3
_STEPS_SHOWN = 10


@dataclass(frozen=True)
class Figures:
    """The columns after the words. A comment is narrow, so memory and cost go among the words."""

    measures: Sequence[amounts.Measure] = ()
    has_cost: bool = False

    @classmethod
    def of(cls, *plans: Plan) -> Figures:
        every = amounts.measures(*(plan.capacity for plan in plans))
        return cls([each for each in every if each is not amounts.MEMORY])

    @property
    def names(self) -> list[str]:
        # A forge makes a column as narrow as its heading, and would break up its figures.
        room = {amounts.NODES.name: 5, amounts.VCPUS.name: 8}
        return ["&numsp;" * room.get(each.name, 0) + each.name for each in self.measures]

    def cells(self, holder: PoolPlan | Totals | None) -> list[str]:
        own = amounts.measures(holder) if holder else []
        return [m.course(holder, "→") if holder and m in own else "" for m in self.measures]


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    entry: Entry
    """The one that it shows, or the first of many."""
    hidden: bool = False
    """Another row stands for it and its like."""


def render_plan(plan: Plan, *, drift: bool = False, verbose: bool = False) -> str:
    told = report(plan, drift=drift, verbose=verbose)
    stack = f"Stack {code(plan.stack)}: " if plan.stack else ""
    blocks = [f"### {stack}{told.summary if stack else told.summary.capitalize()}"]
    blocks += _notices(plan)
    figures = Figures.of(plan) if plan.pools else Figures()
    header = ["Change", "Effect", *figures.names]
    every = list(rows(told, figures))
    shown = [row.cells for row in every if not row.hidden]
    if plan.pools:
        shown.append(
            [
                f"**{WHOLE_STACK}**",
                "<br>".join(other_figures(plan.capacity)),
                *figures.cells(plan.capacity),
            ]
        )
    if shown:
        blocks.append(table(header, shown, text_columns=2))
    if plan.pools:
        legend = [CAPACITY_LEGEND] if told.moved else []
        blocks.append(" ".join([*legend, *remarks(plan.capacity)]))
    blocks.append(steps(told))
    blocks.append("\n".join(map(diagnostic_item, told.diagnostics)))
    if hidden := [row.cells for row in every if row.hidden]:
        blocks.append(folded(each_of(len(hidden)), table(header, hidden, text_columns=2)))
    if lines := [line for group in told.groups if group.lines for line in detail_lines(group)]:
        blocks.append(folded("Details", fenced(lines, "diff")))
    if told.standing:
        blocks.append(folded(told.standing_heading, "\n".join(standing_items(told))))
    return "\n\n".join(filter(None, blocks)) + "\n"


def each_of(count: int) -> str:
    return f"Each of the {count} changes that repeat"


def _notices(plan: Plan) -> Iterator[str]:
    if plan.missing_consent:
        yield f"**Needs `--allow-destroy`:** {', '.join(map(code, plan.missing_consent))}"
    if plan.partial:
        yield prose(PARTIAL)


def rows(told: Report, figures: Figures) -> Iterator[Row]:
    """One for each entry. Where many are alike, one more stands for those with no alert."""
    figures = replace(figures, has_cost=costs.are_known(told.plan.capacity))
    for group in told.groups:
        calm = [entry for entry in group.entries if not entry.alerts]
        many = len(calm) > _MOST_ROWS_ALIKE
        yield from (Row(_cells(e, figures), e) for e in group.entries if e.alerts or not many)
        if many:
            yield Row(_cells_of_many(calm, figures), calm[0])
            yield from (Row(_cells(e, figures, brief=True), e, hidden=True) for e in calm)


def _cells(entry: Entry, figures: Figures, *, brief: bool = False) -> list[str]:
    """The change, its effect with its cause and, for a pool, its capacity."""
    effect = prose(entry.headline) or entry.verb.past
    more = [] if brief else [*_causes(entry), *(_alert(e) for block in entry.alerts for e in block)]
    if figures.has_cost and entry.pool and costs.changes(entry.pool):
        more.append(_cost(entry.pool))
    return [
        f"{code(entry.verb.symbol)} {code(entry.title)}",
        "<br>".join([f"**{effect}**" if entry.destructive else effect, *more]),
        *figures.cells(entry.pool),
    ]


def _cells_of_many(entries: Sequence[Entry], figures: Figures) -> list[str]:
    first, every = entries[0], [_cells(entry, figures, brief=True)[1:] for entry in entries]
    effect, *shared = (
        column[0] if len(set(column)) == 1 else None for column in zip(*every, strict=True)
    )
    names = listed([code(entry.label) for entry in entries], _NAMED)
    return [
        f"{code(first.verb.symbol)} **{len(entries)}** of {code(first.kind)}<br>{names}",
        "<br>".join([f"{effect} (each)" if effect else first.verb.past, *_causes(first)]),
        *("varies" if each is None else each and f"{each} each" for each in shared),
    ]


def _causes(entry: Entry) -> Iterator[str]:
    named = [line for line in entry.fields if line.name]
    short = [line for line in named if line.text]
    shown = sorted(short, key=lambda line: not line.note)[:_FIELDS_IN_A_ROW]
    for line in shown:
        said = code(clipped(f"{line.name} {line.text}", _LONGEST_FIELD_IN_A_ROW))
        yield f"{said} ({prose(line.note)})" if line.note else said
    if (rest := len(named) - len(shown)) and shown and entry.verb.action != "create":
        yield f"and {amounts.counted(rest, 'more field')}"


def _alert(line: Line) -> str:
    return f"⚠️ {prose(line.text[2:])}" if line.text.startswith("! ") else prose(line.text)


def other_figures(totals: Totals) -> list[str]:
    cost = [_cost(totals)] if costs.are_known(totals) else []
    return [f"Memory {amounts.MEMORY.course(totals, '→')}", *cost]


def _cost(holder: PoolPlan | Totals) -> str:
    spread = costs.spread(holder, "→")
    return f"Monthly cost {costs.course(holder, '→')}" + (spread and f"<br>Autoscaled, {spread}")


def remarks(totals: Totals) -> list[str]:
    return [*amounts.remarks(totals), *costs.remarks(totals)]


def steps(told: Report) -> str:
    if not (every := told.steps):
        return ""
    heading = f"In {len(every)} steps, each once the one before is ready"
    items = "\n".join(f"{step}. {', '.join(map(code, names))}" for step, names in every)
    is_short = sum(len(names) for _, names in every) <= _STEPS_SHOWN
    return f"{heading}:\n\n{items}" if is_short else folded(heading, items)


def detail_lines(group: Group) -> Iterator[str]:
    """For a diff block, in which the first character gives a line its colour."""
    colour = "-" if group.destructive else "+" if group.verb.tone == "good" else "!"
    yield f"{colour} {group.title}: {group.headline or group.verb.past}"
    for name, line in aligned(group.lines):
        yield f"{'  ' * (2 + line.depth)}{name}{line.text}   {line.note}".rstrip()


def diagnostic_item(diagnostic: Diagnostic) -> str:
    heading = f"**{diagnostic.severity.capitalize()}:** {prose(diagnostic.summary)}"
    parts = (
        f"{heading} ({code(diagnostic.code)})",
        " ".join(map(code, whereabouts(diagnostic))),
        prose(diagnostic.detail),
        diagnostic.fix and f"Fix: {prose(diagnostic.advice)}",
    )
    return "- " + "<br>".join(filter(None, parts))


def standing_items(told: Report) -> Iterator[str]:
    for each in told.standing:
        names = listed([code(label) for label in each.labels], 4 * _NAMED)
        yield f"- **Unchanged:** {prose(each.summary)} ({code(each.code)}): {names}"
