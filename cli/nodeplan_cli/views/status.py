"""What `nodeplan status` finds, which is also its JSON, and the document that shows it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from nodeplan.declare.redaction import MASK
from nodeplan.model.capacity import Capacity
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Hold
from nodeplan.model.values import Struct
from nodeplan.model.words import format_count, format_list
from nodeplan.report import amounts
from nodeplan.report.plain import printable, split_printable
from nodeplan.report.sections import Column, Document, Grid, GridRow, Notice, Section

_MEASURES = (amounts.NODES, amounts.VCPUS, amounts.MEMORY)
_COLUMNS = (
    Column("Component", "name"),
    Column("State", "words"),
    *(Column(each.name, "figure") for each in _MEASURES),
)
_MACHINE_COLUMNS = tuple(
    Column(title, "name")
    for title in ("Stack", "Pool", "Machine", "Node", "State", "Type", "Version", "Image", "Age")
)
_GUARD = {
    True: "The guard is installed.",
    False: "The guard is not installed; `nodeplan guard` prints it.",
    None: "Whether the guard is installed could not be read.",
}


def spell_age(seconds: int) -> str:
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
    secret_count: bool = False
    secret_size: bool = False
    address: str = ""
    cluster: str | None = None
    """As in a plan."""
    cluster_title: str | None = None
    owner: str | None = None
    version: str | None = None
    machine_type: str | None = None
    image: str | None = None
    """These three are what most of its serving machines run, or a first one would."""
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
    def lagging(self) -> str:
        if not (outdated := [each for each in self.machines if each.outdated]):
            return ""
        some = format_count(self.outdated, "machine") if self.outdated else "machines"
        software = format_list(
            filter(None, dict.fromkeys(m.software for m in outdated)), separator="; "
        )
        return f"{some} outdated{': ' if software else ''}{software}"

    @property
    def label(self) -> str:
        return "/".join(filter(None, (self.namespace, self.name)))

    @property
    def title(self) -> str:
        return f"{self.kind} {self.label}"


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
    def summary(self) -> str:
        if not self.components:
            return "nothing is applied"
        ready = sum(each.ready for each in self.components)
        return f"{ready} of {format_count(len(self.components), 'component')} ready"


def build_status_document(status: StackStatus, *, each_machine: bool = False) -> Document:
    sections: list[Section] = []
    if rows := tuple(_list_components(status)):
        sections.append(Grid(_COLUMNS, rows))
        sections += [Grid(_MACHINE_COLUMNS, tuple(_list_machines(status)))] if each_machine else []
    if status.running_apply:
        sections.append(
            Notice(printable(f"An apply is running: {status.running_apply}"), "caution")
        )
    if sections:
        sections.append(Notice(_GUARD[status.guard], "plain"))
    return Document(
        stack=printable(status.stack),
        heading="Stack",
        summary=status.summary,
        grave=False,
        sections=tuple(sections),
    )


def _list_components(status: StackStatus) -> Iterator[GridRow]:
    """Yields the stack's own, by cluster if they are in several, their total, and the others."""
    own = status.components
    clusters = sorted({each.cluster for each in own if each.cluster})
    if len(clusters) < 2:
        yield from map(_describe_unit, own)
    else:
        for cluster in (*clusters, None):
            if units := [each for each in own if each.cluster == cluster]:
                title = units[0].cluster_title or (cluster or "Others").replace("/", " ", 1)
                ready = f"{sum(each.ready for each in units)} of {len(units)} ready"
                yield GridRow((f"{title}: {ready}", "", *_spell_figures(None)), "strong")
                yield from map(_describe_unit, units)
    if own:
        less = [format_count(status.unknown_pools, "unknown pool")] if status.unknown_pools else []
        less += ["what is retiring"] if any(each.retiring for each in own) else []
        title = f"Total, less {' and '.join(less)}" if less else "Total"
        yield GridRow((title, "", *_spell_figures(status.capacity)), "strong")
    for unit in status.others:
        yield _describe_unit(unit, f"owned by {unit.owner or 'no stack'}")


def _describe_unit(unit: UnitStatus, owner: str = "") -> GridRow:
    state = "retiring" if unit.retiring else unit.state
    notes = (owner, unit.runs, unit.lagging, str(unit.held or ""), unit.message)
    figures = (
        MASK if each.is_hidden(count=unit.secret_count, size=unit.secret_size) else figure
        for each, figure in zip(_MEASURES, _spell_figures(unit.capacity), strict=True)
    )
    return GridRow(
        (unit.title, state, *figures),
        "plain" if unit.ready else "caution",
        tuple(line for note in notes for line in split_printable(note)),
    )


def _spell_figures(capacity: Capacity | None) -> list[str]:
    return [each.spell(each.amount(capacity)) if capacity else "" for each in _MEASURES]


def _list_machines(status: StackStatus) -> Iterator[GridRow]:
    """Yields a row for each machine, which names its stack so that it can be read alone."""
    units = [(status.stack, unit) for unit in status.components]
    units += ((unit.owner or "(none)", unit) for unit in status.others)
    for stack, unit in units:
        for each in unit.machines:
            many = "(unlisted)" if each.count is None else f"({each.count} unlisted)"
            old = None if each.age_seconds is None else spell_age(each.age_seconds)
            facts = (each.node, each.state, each.machine_type, each.version, each.image, old)
            yield GridRow((stack, unit.label, each.name or many, *(fact or "?" for fact in facts)))
