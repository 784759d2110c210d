"""Gives a rotated unit back the names that it was declared with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.protocol import Unit, suffixed
from nodeplan.model import marks
from nodeplan.model.manifest import Key, Manifest, assoc, leaves, or_unknown, peek
from nodeplan.model.objects import Served
from nodeplan.model.schema import read_shape
from nodeplan.model.values import replace
from nodeplan.plan.lineage import apply_suffix, find_base_key, is_retiring


def choose_heirs(units: Sequence[Unit]) -> set[Key]:
    """Chooses the one unit of each pool that gets its name. The rest keep those they have."""
    members: dict[Key, list[Unit]] = defaultdict(list)
    for unit in units:
        if base := or_unknown(find_base_key, unit):
            members[base].append(unit)
    taken = {unit.key for unit in units}
    groups = (group for base, group in members.items() if base not in taken)
    return {min(group, key=_rank_by_seniority).key for group in groups}


def _rank_by_seniority(unit: Unit) -> tuple[bool, bool, str]:
    deleted, created = (
        peek(unit.primary.body, f"metadata.{name}Timestamp") for name in ("deletion", "creation")
    )
    return deleted is not None, is_retiring(unit), str(created)


def read_suffix(unit: Unit) -> str:
    return unit.primary.annotation(marks.ROTATION) or ""


def undo_rotation(unit: Unit) -> Unit | None:
    """Finds the unit that its kind renames to this one, if the annotations fit the names."""
    suffix, base = read_suffix(unit), find_base_key(unit).name
    # Renaming once more shows which fields hold a name.
    again = unit.kind.renamed(unit, "x" * 5).objects
    pairs = zip(unit.objects, again, strict=True)
    plain = replace(unit, objects=tuple(_strip_suffix(*pair, base, suffix) for pair in pairs))
    return (
        plain if suffix and plain.key.name == base and apply_suffix(plain, suffix) == unit else None
    )


def _strip_suffix(manifest: Manifest, renamed: Manifest, base: str, suffix: str) -> Manifest:
    for steps, value in leaves(manifest.body):
        if isinstance(value, str) and value != peek(renamed.body, steps):
            stem = value.removesuffix(suffix).removesuffix("-")
            # A long name was cut to make room for the suffix.
            is_base = value == suffixed(base, suffix) or (len(value) > 63 and base.startswith(stem))
            manifest = manifest.set(steps, base if is_base else stem)
    return manifest


def add_rotation(declaration: Declaration, suffix: str, served: Served) -> Declaration:
    """Adds `rotate=True`, and drops the cut names whose defaults are cut to the same."""

    def final(trial: Declaration) -> Unit:
        return apply_suffix(trial.build(served).unit, suffix)

    wanted, fields = final(declaration), read_shape(declaration.kind.args).fields
    for name, value in declaration.args.items():
        if isinstance(value, str) and name.endswith("name"):
            fewer = replace(declaration, args=assoc(declaration.args, (name,), None))
            declaration = fewer if final(fewer) == wanted else declaration
    rotate = {"rotate": True} if "rotate" in fields else {}
    return replace(declaration, args={**declaration.args, **rotate})
