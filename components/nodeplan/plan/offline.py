"""What a stack declares, and whether that is sound, with no cluster."""

from __future__ import annotations

from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import BuiltComponent, Declaration
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.plan.lineage import first_names


def rendered(
    declarations: list[Declaration],
) -> tuple[list[tuple[BuiltComponent, Unit]], list[Diagnostic]]:
    """Each declaration as an empty cluster would get it, and every problem."""
    units: list[tuple[BuiltComponent, Unit]] = []
    problems: list[Diagnostic] = []
    for provider in dict.fromkeys(each.provider for each in declarations):
        built, found = check_offline(each for each in declarations if each.provider == provider)
        named = first_names(built)
        units += zip(built, named, strict=True)
        problems += found
    return units, problems
