"""`nodeplan status` as text and Markdown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nodeplan.model.capacity import Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.report import amounts
from nodeplan_cli.views import markup
from nodeplan_cli.views.plain import printable, printable_lines

_MEASURES = (amounts.NODES, amounts.VCPUS, amounts.MEMORY)


@dataclass(frozen=True, kw_only=True)
class UnitStatus:
    kind: str
    namespace: str | None
    name: str
    state: str
    ready: bool
    retiring: bool = False
    message: str
    capacity: Capacity | None
    """None for what holds no machines."""

    @property
    def title(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"

    @property
    def word(self) -> str:
        return "retiring" if self.retiring else self.state


@dataclass(frozen=True, kw_only=True)
class StackStatus:
    stack: str
    components: tuple[UnitStatus, ...]
    capacity: Capacity
    unknown_pools: int
    diagnostics: tuple[Diagnostic, ...]

    @property
    def summary(self) -> str:
        if not self.components:
            return "nothing is applied"
        ready = sum(each.ready for each in self.components)
        return f"{ready} of {amounts.counted(len(self.components), 'component')} ready"

    @property
    def total(self) -> str:
        unknown = amounts.counted(self.unknown_pools, "unknown pool")
        return f"Total, less {unknown}" if self.unknown_pools else "Total"


def _figures(capacity: Capacity | None) -> list[str]:
    return [each.spell(each.amount(capacity)) if capacity else "" for each in _MEASURES]


def status_lines(status: StackStatus) -> Iterator[str]:
    yield printable(f"Stack {status.stack}: {status.summary}")
    if not status.components:
        return
    rows = [
        (["", "", *(each.name for each in _MEASURES)], ""),
        *(
            ([printable(u.title), u.word, *_figures(u.capacity)], u.message)
            for u in status.components
        ),
        ([status.total, "", *_figures(status.capacity)], ""),
    ]
    widths = [max(map(len, column)) for column in zip(*(cells for cells, _ in rows), strict=True)]
    yield ""
    for cells, message in rows:
        aligned = (f"{c:{'<' if n < 2 else '>'}{widths[n]}}" for n, c in enumerate(cells))
        yield "  ".join(aligned).rstrip()
        yield from (f"    {line}" for line in printable_lines(message))


def status_markdown(status: StackStatus) -> str:
    rows = [
        [markup.code(unit.title), unit.word, markup.prose(unit.message), *_figures(unit.capacity)]
        for unit in status.components
    ]
    rows.append([status.total, "", "", *_figures(status.capacity)])
    header = ["Component", "State", "Message", *(each.name for each in _MEASURES)]
    heading = f"### Stack {markup.code(status.stack)}: {status.summary}"
    return f"{heading}\n\n{markup.table(header, rows, text_columns=3)}"
