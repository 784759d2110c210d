"""`nodeplan servers` as a section of a document."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nodeplan.model.values import Struct
from nodeplan.model.words import format_count
from nodeplan.report.sections import Column, Grid, GridRow

_COLUMNS = Column("Server", "name"), Column("Member", "words"), Column("Why", "words")


class Selection(Struct, frozen=True, kw_only=True):
    name: str
    declared: bool
    """As the program declares it; otherwise, as the cluster has it."""
    members: Sequence[str]
    allocatable: Sequence[str]
    excluded: Mapping[str, str]
    """The test that each other server fails."""


def list_servers(selection: Selection, *, why: bool) -> Grid:
    """Lists a class's members and, with `why`, the servers that it leaves out."""
    free = set(selection.allocatable)
    rows = [
        GridRow((name, "in", "allocatable" if name in free else "not allocatable now"))
        for name in selection.members
    ]
    if why:
        rows += (GridRow((name, "out", test)) for name, test in sorted(selection.excluded.items()))
    source = "as declared" if selection.declared else "as in the cluster"
    counts = f"{format_count(len(selection.members), 'server')}, {len(free)} allocatable"
    return Grid(_COLUMNS, tuple(rows), f"ServerClass {selection.name}, {source}: {counts}")
