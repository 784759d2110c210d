"""What `status` says of a pool's machines: what they run, and which are outdated or stuck."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

from nodeplan.declare.redaction import MASK, Redactor
from nodeplan.kinds.machines import Machines, MachineSpec, count_of
from nodeplan.kinds.pools import machines_of, new_machine_of
from nodeplan.kinds.protocol import Unit
from nodeplan.kinds.registry import assemble
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import asdict, replace
from nodeplan.plan.lineage import referenced
from nodeplan_cli.views.status import MachineStatus, UnitStatus, age

Software = dict[str, str | None]


def with_machines(
    row: UnitStatus, unit: Unit, scope: Scope, *, each_machine: bool, secret_count: bool
) -> UnitStatus:
    """The row of a live pool, with its machines one by one or in groups of like ones."""
    machines = [each for each in machines_of(unit, scope.before) if each.count != 0]
    made = new_machine_of(unit, scope.before)
    shown = redacting(unit, made, scope.before)
    groups = _grouped(machines, shown)
    outdated = count_of(each for each in machines if each.outdated)
    if outdated == 0 and any(each.outdated is None for each in machines):
        outdated = None
    if secret_count:
        listing, outdated = [replace(each, count=None) for each in groups], outdated and None
    elif each_machine:
        listing = [_one(each, shown, scope.now) for each in sorted(machines, key=_by_name)]
    else:
        listing = groups
    most = asdict(groups[0]) if groups else shown(made)
    row = replace(
        row,
        machines=tuple(listing),
        outdated=outdated,
        version=most["version"],
        machine_type=most["machine_type"],
        image=most["image"],
    )
    if row.ready and any(each.outdated for each in machines):
        return replace(row, state="outdated", ready=False)
    stuck = "" if row.ready else _straggler(machines, scope.now)
    return replace(row, message="\n".join(filter(None, (row.message, stuck))))


def _by_name(machines: Machines) -> tuple[str, str]:
    return machines.name or "", machines.group or ""


def redacting(unit: Unit, made: MachineSpec, objects: Objects) -> Callable[[MachineSpec], Software]:
    """Spells a machine's software. What is a secret for a new one is hidden for older ones too."""
    used = (each for key in referenced(unit) if (each := objects.get(key)))
    redactor = Redactor.of(None, unit, *assemble(used)[0])

    def plain(spec: MachineSpec) -> Software:
        name = spec.type.name if spec.type else None
        found = {"machine_type": name, "version": spec.version, "image": spec.image}
        return {key: text if isinstance(text, str) else None for key, text in found.items()}

    hidden = {key for key, text in plain(made).items() if text and redactor.text(text) != text}
    return lambda spec: {
        key: text and (MASK if key in hidden else redactor.text(text))
        for key, text in plain(spec).items()
    }


def _status(machines: Machines, shown: Callable[[MachineSpec], Software]) -> MachineStatus:
    software = shown(machines.spec)
    return MachineStatus(
        count=machines.count,
        machine_type=software["machine_type"],
        version=software["version"],
        image=software["image"],
        outdated=machines.outdated,
    )


def _one(
    machines: Machines, shown: Callable[[MachineSpec], Software], now: datetime
) -> MachineStatus:
    created = machines.created
    return replace(
        _status(machines, shown),
        name=machines.name,
        node=machines.node,
        in_service=machines.in_service,
        phase=machines.phase,
        drained=machines.drained,
        created=created.isoformat().replace("+00:00", "Z") if created else None,
        age_seconds=_seconds_since(created, now) if created else None,
    )


def _grouped(
    machines: Sequence[Machines], shown: Callable[[MachineSpec], Software]
) -> list[MachineStatus]:
    """The largest group first."""
    alike: dict[MachineStatus, list[Machines]] = defaultdict(list)
    for each in machines:
        alike[replace(_status(each, shown), count=None)].append(each)
    groups = (replace(status, count=count_of(members)) for status, members in alike.items())
    return sorted(groups, key=lambda group: -(group.count or 0))


def _straggler(machines: Sequence[Machines], now: datetime) -> str:
    """Names the oldest machine that is out of service."""
    stuck = (each for each in machines if each.name and each.in_service is False)
    oldest = min(stuck, key=lambda each: each.created or now, default=None)
    if oldest is None:
        return ""
    old = f", and {age(_seconds_since(oldest.created, now))} old" if oldest.created else ""
    return f"Machine {oldest.name} is {oldest.phase or 'out of service'}{old}"


def _seconds_since(then: datetime, now: datetime) -> int:
    return max(int((now - then).total_seconds()), 0)
