"""Which live objects a declaration stands for, and the name that it takes under rotation."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nodeplan.declare.checks import check_offline
from nodeplan.declare.declaration import BuiltComponent, Declaration
from nodeplan.declare.redaction import find_secret_fields, mask_value
from nodeplan.kinds.comparison import compare, find_foreign_fields
from nodeplan.kinds.protocol import Change, Difference, Kind, Unit
from nodeplan.kinds.registry import assemble
from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, error
from nodeplan.model.manifest import Key, Manifest, Steps, format_path, is_known, or_unknown, peek
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan import renewal
from nodeplan.plan.inputs import PlanInputs, is_terminating

UNKNOWN_ROTATED_FIELD = error("rotation-needs-values", "A rotating pool's name is not known")

_Given = Mapping[str, tuple[Steps, ...]]
"""The fields that were given as secrets, by object kind."""


class Lineage(Struct, eq=False):
    """A pool through its rotations."""

    base: Key
    """The name as declared."""
    item: BuiltComponent | None = None
    unit: Unit | None = None
    """The declared unit under its final names."""
    suffix: str = ""
    current: Unit | None = None
    """The live unit that has those names."""
    outgoing: list[Unit] = field(default_factory=list)
    """The other live units."""
    awaits: tuple[Key, ...] = ()
    """The declared views that must be ready before it is written."""
    problems: list[Diagnostic] = field(default_factory=list)

    @property
    def members(self) -> list[Unit]:
        return [self.current, *self.outgoing] if self.current else self.outgoing

    @property
    def adopts(self) -> bool:
        return bool(self.item and self.item.args.get("adopt"))

    @property
    def kind(self) -> Kind:
        return self.item.unit.kind if self.item else self.members[0].kind

    def cluster(self, inputs: PlanInputs) -> Address | None:
        """The cluster that its machines are in, or will be in."""
        for unit in (*self.members, *filter(None, [self.unit])):
            if name := unit.links.cluster:
                return inputs.address(Key("", "Cluster", self.base.namespace, name), self.base)
        return None

    def names(self, inputs: PlanInputs) -> frozenset[str]:
        """What consent may call it: its address, or the label of it or of a live member."""
        labels = (key.label for key in (self.base, *(unit.key for unit in self.members)))
        return frozenset({str(inputs.address(self.base)), *labels})


def is_retiring(unit: Unit) -> bool:
    return unit.primary.annotation(marks.RETIRING) is not None


def has_unknowns(declared: Unit | None) -> bool:
    return declared is not None and not is_known([each.body for each in declared.objects])


def find_base_key(unit: Unit) -> Key:
    return find_pool_key(unit.primary)


def find_pool_key(primary: Manifest) -> Key:
    """Its key under the name that was declared, which a rotation keeps."""
    return replace(primary.key, name=primary.annotation(marks.POOL) or primary.key.name)


def find_lineages(built: Sequence[BuiltComponent], inputs: PlanInputs) -> list[Lineage]:
    """One for each declaration, then one for each pool of this stack that is not declared."""
    declared = {item.unit.key for item in built}
    members: dict[Key, list[Unit]] = defaultdict(list)
    for unit in sorted(assemble(inputs.live)[0], key=_rank_by_seniority):
        members[unit.key if unit.key in declared else find_base_key(unit)].append(unit)
    found = [_resolve_lineage(item, members.get(item.unit.key, []), inputs) for item in built]
    for base, units in members.items():
        ours = [unit for unit in units if inputs.owns(unit.primary)]
        if base not in declared and ours:
            found.append(Lineage(base, outgoing=ours))
    return found


def _rank_by_seniority(unit: Unit) -> tuple[bool, bool, bool, str]:
    created = unit.primary.get("metadata.creationTimestamp", str) or ""
    # A class that was edited in place equals its successor, and must not win its machines back.
    is_class = not unit.kind.holds_machines
    was_edited = is_class and unit.primary.annotation(marks.EARLIER_SETTINGS) is not None
    return is_terminating(unit.primary), is_retiring(unit), was_edited, created


def _resolve_lineage(item: BuiltComponent, members: list[Unit], inputs: PlanInputs) -> Lineage:
    lineage = Lineage(item.unit.key, item)
    ours = [unit for unit in members if inputs.owns(unit.primary)]
    # Someone else's pool is matched only when we have none, for the ownership check to refuse.
    candidates = ours or members
    rotates = bool(item.args.get("rotate"))
    fallback = candidates[0] if candidates and not (rotates and ours) else None
    if inputs.sync or (fallback and len(candidates) == 1):
        current = next(iter(candidates), None)
    else:
        current = next((unit for unit in candidates if _can_stay(item, unit, inputs)), fallback)
    if current:
        lineage.suffix = read_suffix(current, item)
    elif rotates and (members or not _keeps_name(item.unit)):
        lineage.suffix = _choose_suffix(item, members, inputs)
    if rotates and not inputs.settings.provisional:
        lineage.problems += _check_rotated_fields(item)
    lineage.problems += renewal.check_renewal(item.unit, current, inputs.live, rotates=rotates)
    lineage.unit = renewal.mark_renewal(
        apply_suffix(item.unit, lineage.suffix), current, inputs.live
    )
    lineage.current = current
    lineage.outgoing = [unit for unit in ours if unit is not current]
    return lineage


def _keeps_name(unit: Unit) -> bool:
    """Whether its first object takes the declared name, as an adopted one has."""
    return or_unknown(unit.primary.annotation, marks.KEEP_NAME) == "true"


def _choose_suffix(item: BuiltComponent, members: list[Unit], inputs: PlanInputs) -> str:
    taken = {read_suffix(unit, item) for unit in members}
    if _find_secrets(item.unit, item.secret_fields):
        # The hash cannot tell two secrets apart, so the state says which a deleted object had.
        gone = (e.manifest for key, e in inputs.recorded.items() if inputs.live.get(key) is None)
        for unit in assemble(m for m in gone if find_pool_key(m) == item.unit.key)[0]:
            if _can_stay(item, unit, inputs):
                return read_suffix(unit, item)
            taken.add(read_suffix(unit, item))
    return next(s for s in generate_suffixes(item.unit, item.secret_fields) if s not in taken)


def read_suffix(live: Unit, item: BuiltComponent) -> str:
    return "" if live.key == item.unit.key else live.primary.annotation(marks.ROTATION) or ""


def apply_suffix(unit: Unit, suffix: str) -> Unit:
    return (or_unknown(unit.kind.renamed, unit, suffix) if suffix else None) or unit


def _can_stay(item: BuiltComponent, live: Unit, inputs: PlanInputs) -> bool:
    if item.args.get("rotate") and (
        live.unfinished(inputs.live).needs_successor or renewal.is_due(item.unit, live, inputs.live)
    ):
        return False
    unit = carry_over(apply_suffix(item.unit, read_suffix(live, item)), live)
    found = find_differences(unit, live, inputs)
    change = Change(mode="update", before=live, after=unit, differences=found, live=inputs.live)
    return not any(map(change.rotates_on, found))


def carry_over(declared: Unit, live: Unit) -> Unit:
    return or_unknown(declared.kind.carry_over, declared, live) or declared


def find_differences(unit: Unit, live: Unit, inputs: PlanInputs) -> list[Difference]:
    """Between a declared unit and the objects that a live one has."""
    skipped, found = find_foreign_fields(unit), []
    for manifest in unit.objects:
        if existing := live.find(manifest.key.kind):
            applied = _infer_last_sent(unit, existing, inputs.applied(existing.key))
            ignored = skipped.get(manifest.key, ())
            found += compare(unit.kind, manifest, existing, applied, ignored).differences
    return [each for each in found if not inputs.settings.provisional or is_known(each.after)]


def _infer_last_sent(unit: Unit, live: Manifest, applied: Manifest | None) -> Manifest | None:
    """Where the state has missed a template's last write, its name may show what that was."""
    revision, suffix = live.annotation(marks.REVISION), live.annotation(marks.ROTATION)
    if not unit.kind.always_rotates or (applied and applied.annotation(marks.REVISION) == revision):
        return applied
    if suffix != next(generate_suffixes(unit)):
        return applied
    sent = unit.primary.annotated({marks.REVISION: revision})
    # A name says nothing of a secret's value.
    for steps in find_secret_fields(unit.kind, sent):
        sent = sent.set(steps, peek(live.body, steps))
    return sent


def _list_rotated_fields(unit: Unit) -> list[Difference]:
    every = [d for m in unit.objects for d in compare(unit.kind, m, None).differences]
    change = Change(mode="create", before=None, after=unit, differences=every)
    return [each for each in every if change.rotates_on(each)]


def _find_secrets(unit: Unit, given: _Given) -> set[tuple[str, Steps]]:
    return {
        (manifest.key.kind, steps)
        for manifest in unit.objects
        for steps in (*find_secret_fields(unit.kind, manifest), *given.get(manifest.key.kind, ()))
    }


def generate_suffixes(unit: Unit, given: _Given | None = None) -> Iterator[str]:
    """The hash of the fields that need new machines, then stand-ins for when that is taken.

    They count as a plan shows them: a short secret could be found by trying each against the name.
    """
    secrets, basis = _find_secrets(unit, given or {}), {}
    for each in _list_rotated_fields(unit):
        kind, at = each.key.kind, each.steps
        basis[f"{kind}:{format_path(at)}"] = mask_value(
            each.after, at, (s for k, s in secrets if k == kind)
        )
    text = json.dumps(basis, sort_keys=True, default=str)
    for attempt in itertools.count():
        yield hashlib.sha256(f"{attempt}:{text}".encode()).hexdigest()[:5]


def _check_rotated_fields(item: BuiltComponent) -> list[Diagnostic]:
    unit, fix = item.unit, "Give a plain value, or apply the resource that it comes from first."
    if not is_known(item.args.get("rotate")):
        detail = "It has no value yet, and decides the name and whether machines are destroyed."
        return [UNKNOWN_ROTATED_FIELD(detail, fix, at=unit.key, field="rotate")]
    return [
        UNKNOWN_ROTATED_FIELD(
            "Under rotate=True this field is part of the name, and it has no value yet.",
            fix,
            at=difference.key,
            field=format_path(difference.steps),
        )
        for difference in _list_rotated_fields(unit)
        if not is_known(difference.after)
    ]


def list_referenced(unit: Unit) -> list[Key]:
    return [reference.target for reference in unit.links.references]


def repoint(unit: Unit, names: dict[Key, str]) -> Unit:
    """The unit with each reference to a declared name following that name's rotation."""
    for reference in unit.links.references:
        if reference.target in names:
            source = next(m for m in unit.objects if m.key == reference.source)
            unit = unit.with_object(source.set(reference.name_path, names[reference.target]))
    return unit


def assign_first_names(built: Iterable[BuiltComponent]) -> list[Unit]:
    """The units as an empty cluster would get them."""
    pairs = []
    for item in built:
        unit, suffix = item.unit, ""
        if item.args.get("rotate") and not _keeps_name(unit):
            suffix = next(generate_suffixes(unit, item.secret_fields))
        pairs.append((unit.key, apply_suffix(unit, suffix)))
    names = {base: unit.key.name for base, unit in pairs}
    return [repoint(unit, names) for _, unit in pairs]


def render_offline(
    declarations: list[Declaration],
) -> tuple[list[tuple[BuiltComponent, Unit]], list[Diagnostic]]:
    """Each declaration as an empty cluster would get it, and every problem."""
    units: list[tuple[BuiltComponent, Unit]] = []
    problems: list[Diagnostic] = []
    for provider in dict.fromkeys(each.provider for each in declarations):
        built, found = check_offline(each for each in declarations if each.provider == provider)
        named = assign_first_names(built)
        units += zip(built, named, strict=True)
        problems += found
    return units, problems
