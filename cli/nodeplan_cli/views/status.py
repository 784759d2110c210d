"""`nodeplan status` as text and Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodeplan.model.capacity import Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Hold
from nodeplan.model.values import Struct
from nodeplan.model.words import counted, listed
from nodeplan.report import amounts
from nodeplan.report.plain import printable, printable_lines
from nodeplan_cli.views import markup
from nodeplan_cli.views.text import table_lines

_MEASURES = (amounts.NODES, amounts.VCPUS, amounts.MEMORY)
_MACHINE_COLUMNS = ("Pool", "Machine", "Node", "State", "Type", "Version", "Image", "Age")


def age(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    if hours >= 48:
        return f"{hours // 24} d"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class MachineStatus(Struct, frozen=True, kw_only=True):
    """One machine, or `count` like ones. What is not known is None."""

    name: str | None = None
    count: int | None
    node: str | None = None
    machine_type: str | None
    version: str | None
    image: str | None
    outdated: bool | None
    in_service: bool | None = None
    phase: str | None = None
    drained: bool | None = None
    created: str | None = None
    age_seconds: int | None = None

    @property
    def state(self) -> str:
        serving = {True: "in service", False: self.phase or "out of service", None: self.phase}
        parts = (serving[self.in_service], self.outdated and "outdated")
        return ", ".join(part for part in parts if part)

    @property
    def software(self) -> str:
        return ", ".join(filter(None, (self.version, self.machine_type, self.image)))


class UnitStatus(Struct, frozen=True, kw_only=True):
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
    cluster: str | None = None
    """As in a plan."""
    owner: str | None = None
    version: str | None = None
    machine_type: str | None = None
    image: str | None = None
    """These three are what most of its machines run, or a first one would."""
    outdated: int | None = None
    """How many machines are not as the pool would now make them; None if that cannot be told."""
    machines: tuple[MachineStatus, ...] = ()
    autoscale: Mapping[str, Any] | None = None
    held: Hold | None = None

    @property
    def runs(self) -> str:
        limits = "autoscales" if self.autoscale else ""
        if self.autoscale and self.autoscale["max"] is not None:
            limits += f" from {self.autoscale['min']} to {self.autoscale['max']}"
        return ", ".join(filter(None, (self.version, self.machine_type, self.image, limits)))

    @property
    def notes(self) -> str:
        lines = (self.runs, self.lagging, str(self.held or ""), self.message)
        return "\n".join(filter(None, lines))

    @property
    def lagging(self) -> str:
        if not (outdated := [each for each in self.machines if each.outdated]):
            return ""
        some = counted(self.outdated, "machine") if self.outdated else "machines"
        software = listed(filter(None, dict.fromkeys(m.software for m in outdated)), separator="; ")
        return f"{some} outdated{': ' if software else ''}{software}"

    @property
    def label(self) -> str:
        return "/".join(filter(None, (self.namespace, self.name)))

    @property
    def title(self) -> str:
        return f"{self.kind} {self.label}"

    @property
    def word(self) -> str:
        return "retiring" if self.retiring else self.state


class StackStatus(Struct, frozen=True, kw_only=True):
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
        return f"{ready} of {counted(len(self.components), 'component')} ready"

    @property
    def total(self) -> str:
        unknown = counted(self.unknown_pools, "unknown pool")
        less = [unknown] if self.unknown_pools else []
        less += ["what is retiring"] if any(each.retiring for each in self.components) else []
        return f"Total, less {' and '.join(less)}" if less else "Total"


def _figures(capacity: Capacity | None) -> list[str]:
    return [each.spell(each.amount(capacity)) if capacity else "" for each in _MEASURES]


def _by_cluster(units: Sequence[UnitStatus]) -> dict[str | None, Sequence[UnitStatus]]:
    """Groups them by cluster, if they are in several."""
    if len(names := sorted({each.cluster for each in units if each.cluster})) < 2:
        return {None: units}
    groups = {name: [each for each in units if each.cluster == name] for name in (*names, None)}
    return {name: group for name, group in groups.items() if group}


def _rows(status: StackStatus) -> Iterator[tuple[str, str, str, Capacity | None]]:
    """Yields title, state, notes and capacity. A heading or the total has no state."""
    clusters = _by_cluster(status.components)
    for cluster, units in clusters.items():
        if len(clusters) > 1:
            title = cluster.replace("/", " ", 1) if cluster else "Others"
            yield (
                f"{title}: {sum(each.ready for each in units)} of {len(units)} ready",
                "",
                "",
                None,
            )
        yield from ((unit.title, unit.word, unit.notes, unit.capacity) for unit in units)
    if status.components:
        yield status.total, "", "", status.capacity
    for unit in status.others:
        notes = f"owned by {unit.owner or 'no stack'}\n{unit.notes}"
        yield unit.title, unit.word, notes.strip(), unit.capacity


def _machine_rows(status: StackStatus) -> Iterator[list[str]]:
    for unit in (*status.components, *status.others):
        for each in unit.machines:
            many = "unlisted" if each.count is None else f"{each.count} unlisted"
            old = None if each.age_seconds is None else age(each.age_seconds)
            facts = (each.node, each.state, each.machine_type, each.version, each.image, old)
            yield [unit.label, each.name or f"({many})", *(fact or "?" for fact in facts)]


def status_lines(status: StackStatus, *, each_machine: bool = False) -> Iterator[str]:
    yield printable(f"Stack {status.stack}: {status.summary}")
    if not (rows := list(_rows(status))):
        # A first apply has recorded nothing yet.
        yield from map(printable, status.remarks if status.running_apply else ())
        return
    cells = [[title, word, *_figures(capacity)] for title, word, _, capacity in rows]
    header, *lines = table_lines([["", "", *(each.name for each in _MEASURES)], *cells])
    yield from ("", header)
    for line, (_, _, notes, _) in zip(lines, rows, strict=True):
        yield line
        yield from (f"    {note}" for note in printable_lines(notes))
    if each_machine:
        yield from ("", *table_lines([_MACHINE_COLUMNS, *_machine_rows(status)]))
    yield ""
    yield from map(printable, status.remarks)


def status_markdown(status: StackStatus, *, each_machine: bool = False) -> str:
    rows = [
        [
            markup.code(title) if word else markup.prose(title),
            word,
            markup.prose(notes.replace("\n", "; ")),
            *_figures(capacity),
        ]
        for title, word, notes, capacity in _rows(status)
    ]
    header = ["Component", "State", "Message", *(each.name for each in _MEASURES)]
    parts = [
        f"### Stack {markup.code(status.stack)}: {status.summary}",
        markup.table(header, rows, text_columns=3),
    ]
    if each_machine:
        cells = ([*map(markup.code, row)] for row in _machine_rows(status))
        parts.append(markup.table(_MACHINE_COLUMNS, cells, text_columns=len(_MACHINE_COLUMNS)))
    return "\n\n".join([*parts, " ".join(map(markup.prose, status.remarks))])
