"""Which units an apply leaves alone: for --target, for --exclude, and for a hold."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import TypeVar

from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.plan import Hold
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.lineage import Lineage, list_referenced

T = TypeVar("T")

HELD = warning("held", "A held pool is left as it is")
HELD_DELETED = error("held-deleted", "A held pool would be deleted")
HELD_BACK = warning("held-back", "Left as it is, since it depends on what is excluded")


def read_hold(objects: Iterable[Manifest]) -> Hold | None:
    """Reads a hold. Any text in the annotation is one, so a hold typed by hand counts too."""
    text = next((t for m in objects if (t := m.annotation(marks.HELD)) is not None), None)
    if text is None:
        return None
    try:
        return Hold(**{name: str(json.loads(text)[name]) for name in ("by", "since", "reason")})
    except (ValueError, KeyError, TypeError):
        return Hold(by="someone", since="an unknown time", reason=text)


def find_lineage_hold(lineage: Lineage, inputs: PlanInputs) -> Hold | None:
    return read_hold(m for unit in lineage.members for m in unit.objects if inputs.owns(m))


def report_hold(hold: Hold, pool: Address, *, deleted: bool) -> Diagnostic:
    fix = f"Once that is over, run `nodeplan hold {pool} --lift`."
    return (HELD_DELETED if deleted else HELD)(f"It is {hold}", fix, at=pool)


def find_reachable(start: Iterable[T], edges: Mapping[T, Set[T]]) -> Iterator[T]:
    """All that one or more edges lead to."""
    seen: set[T] = set()
    pending = list(start)
    while pending:
        fresh = edges.get(pending.pop(), set()) - seen
        seen.update(fresh)
        pending += fresh
        yield from fresh


def list_dependencies(lineage: Lineage, inputs: PlanInputs) -> set[Address]:
    references = list_referenced(lineage.unit) if lineage.unit else ()
    stated = lineage.item.declaration.depends_on if lineage.item else ()
    return {*map(inputs.address, references), *stated}


def select_lineages(
    everything: Sequence[Lineage], inputs: PlanInputs, draft: DraftPlan
) -> set[Key]:
    """Picks what to apply. A target brings what it names; an exclusion takes its dependents."""
    options, chosen = inputs.settings.options, set()
    given = {*options.targets, *options.excludes}
    for lineage in everything:
        address = inputs.address(lineage.base)
        names = {name: meant for name in given if (meant := resolve_name(name, lineage, inputs))}
        for name, meant in names.items():
            pools = meant if lineage.kind.holds_machines else ()
            draft.selected_by.setdefault(name, set()).update(pools)
        if names.keys() & options.excludes:
            draft.excluded.add(address)
        elif not options.targets:
            chosen.add(lineage.base)
        elif names:
            chosen |= {lineage.base, *(list_referenced(lineage.unit) if lineage.unit else ())}
    excluded = draft.excluded | inputs.settings.excluded
    for lineage in (each for each in everything if each.base in chosen):
        address = inputs.address(lineage.base)
        awaited = set(find_reachable([address], draft.waits_for)) if excluded else set()
        if address in excluded:
            chosen.remove(lineage.base)
        elif cause := min(map(str, awaited & excluded), default=None):
            fix = "Apply it together with that, or after it."
            draft.diagnostics.append(HELD_BACK(f"It depends on {cause}.", fix, at=address))
            chosen.remove(lineage.base)
        elif hold := find_lineage_hold(lineage, inputs):
            draft.diagnostics.append(report_hold(hold, address, deleted=lineage.item is None))
            chosen.remove(lineage.base)
    return chosen


def resolve_name(name: str, lineage: Lineage, inputs: PlanInputs) -> set[Address]:
    """What a name on the command line stands for here: the unit, its cluster, both or neither."""
    cluster = lineage.cluster(inputs)
    meant = {cluster} if cluster and name in (str(cluster), *cluster.short_forms) else set()
    # A view has its cluster's name, which then means all of that cluster.
    if name in list_spellings(lineage, inputs) and not (meant and lineage.kind.is_view):
        meant.add(inputs.address(lineage.base))
    return meant


def list_spellings(lineage: Lineage, inputs: PlanInputs) -> set[str]:
    keys = (lineage.base, *(unit.key for unit in lineage.members))
    addresses = [inputs.address(key, lineage.base) for key in keys]
    return {name for address in addresses for name in (str(address), *address.short_forms)}
