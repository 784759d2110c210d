"""`nodeplan status` as text and Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nodeplan.model.capacity import Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Hold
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
    address: str = ""
    owner: str | None = None
    version: str | None = None
    machine_type: str | None = None
    image: str | None = None
    autoscale: Mapping[str, Any] | None = None
    held: Hold | None = None

    @property
    def runs(self) -> str:
        limits = (
            f"autoscales from {self.autoscale['min']} to {self.autoscale['max']}"
            if self.autoscale
            else None
        )
        return ", ".join(filter(None, (self.version, self.machine_type, self.image, limits)))

    @property
    def notes(self) -> str:
        return "\n".join(filter(None, (self.runs, str(self.held or ""), self.message)))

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
    others: tuple[UnitStatus, ...] = ()
    """Under --all, the cluster's pools that are not this stack's."""
    guard: bool | None = None
    """Whether the guard is installed; None if that may not be read."""
    running_apply: str | None = None

    @property
    def is_ready(self) -> bool:
        return all(each.ready for each in self.components) and not self.running_apply

    @property
    def remarks(self) -> Iterator[str]:
        if self.running_apply:
            yield f"An apply is running: {self.running_apply}"
        yield {
            True: "The guard is installed.",
            False: "The guard is not installed; `nodeplan guard` prints it.",
            None: "Whether the guard is installed could not be read.",
        }[self.guard]

    @property
    def summary(self) -> str:
        if not self.components:
            return "nothing is applied"
        ready = sum(each.ready for each in self.components)
        return f"{ready} of {amounts.counted(len(self.components), 'component')} ready"

    @property
    def total(self) -> str:
        unknown = amounts.counted(self.unknown_pools, "unknown pool")
        less = [unknown] if self.unknown_pools else []
        less += ["what is retiring"] if any(each.retiring for each in self.components) else []
        return f"Total, less {' and '.join(less)}" if less else "Total"


def _figures(capacity: Capacity | None) -> list[str]:
    return [each.spell(each.amount(capacity)) if capacity else "" for each in _MEASURES]


def _rows(status: StackStatus) -> Iterator[tuple[str, str, str, Capacity | None]]:
    """Title, state, notes and capacity. The total is the row with no state."""
    for unit in status.components:
        yield unit.title, unit.word, unit.notes, unit.capacity
    if status.components:
        yield status.total, "", "", status.capacity
    for unit in status.others:
        notes = f"owned by {unit.owner or 'no stack'}\n{unit.notes}"
        yield unit.title, unit.word, notes.strip(), unit.capacity


def status_lines(status: StackStatus) -> Iterator[str]:
    yield printable(f"Stack {status.stack}: {status.summary}")
    rows = [
        ([printable(t), word, *_figures(size)], notes) for t, word, notes, size in _rows(status)
    ]
    if not rows:
        return
    rows.insert(0, (["", "", *(each.name for each in _MEASURES)], ""))
    widths = [max(map(len, column)) for column in zip(*(cells for cells, _ in rows), strict=True)]
    yield ""
    for cells, notes in rows:
        aligned = (f"{c:{'<' if n < 2 else '>'}{widths[n]}}" for n, c in enumerate(cells))
        yield "  ".join(aligned).rstrip()
        yield from (f"    {line}" for line in printable_lines(notes))
    yield ""
    yield from map(printable, status.remarks)


def status_markdown(status: StackStatus) -> str:
    rows = [
        [
            markup.code(title) if word else title,
            word,
            markup.prose(notes.replace("\n", "; ")),
            *_figures(capacity),
        ]
        for title, word, notes, capacity in _rows(status)
    ]
    header = ["Component", "State", "Message", *(each.name for each in _MEASURES)]
    heading = f"### Stack {markup.code(status.stack)}: {status.summary}"
    remarks = " ".join(map(markup.prose, status.remarks))
    return f"{heading}\n\n{markup.table(header, rows, text_columns=3)}\n\n{remarks}"
