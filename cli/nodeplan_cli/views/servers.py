"""`nodeplan servers` as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from nodeplan.model.values import Struct
from nodeplan.model.words import counted
from nodeplan.report.plain import printable
from nodeplan_cli.views.text import table_lines


class Selection(Struct, frozen=True, kw_only=True):
    name: str
    declared: bool
    """As the program declares it; otherwise, as the cluster has it."""
    members: Sequence[str]
    allocatable: Sequence[str]
    excluded: Mapping[str, str]
    """The test that each other server fails."""


def selection_lines(selection: Selection, *, why: bool) -> Iterator[str]:
    source = "as declared" if selection.declared else "as in the cluster"
    members = counted(len(selection.members), "server")
    counts = f"{members}, {len(selection.allocatable)} allocatable"
    yield printable(f"ServerClass {selection.name}, {source}: {counts}")
    free = set(selection.allocatable)
    rows = [
        (name, "in", "allocatable" if name in free else "not allocatable now")
        for name in selection.members
    ]
    rows += ((name, "out", reason) for name, reason in sorted(selection.excluded.items()) if why)
    yield from table_lines(rows, indent=2)
