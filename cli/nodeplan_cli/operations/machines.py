"""What `status` says of a pool's machines: what they run, and which are outdated or stuck."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from nodeplan.declare.redaction import MASK
from nodeplan.declare.secrets import find
from nodeplan.kinds.machines import Machines, MachineSpec, count_machines, pick_serving
from nodeplan.kinds.pools import find_new_machine, list_machines
from nodeplan.kinds.protocol import Unit
from nodeplan.model.objects import Scope
from nodeplan.model.values import replace
from nodeplan.plan.secret_facts import SecretFact, find_secret_facts, read_facts
from nodeplan_cli.views.status import MachineStatus, UnitStatus, spell_age

Speller = Callable[[MachineSpec], MachineStatus]
"""Gives a status with a machine's type, version and image, and nothing else."""


def add_machines(row: UnitStatus, unit: Unit, scope: Scope, *, each_machine: bool) -> UnitStatus:
    """Adds a live pool's machines to its row, one by one or in groups of like ones."""
    machines = [each for each in list_machines(unit, scope.before) if each.count != 0]
    made = find_new_machine(unit, scope.before)
    shown = make_speller(find_secret_facts(unit, scope.before))
    groups = _group(machines, shown)
    outdated = count_machines(each for each in machines if each.outdated)
    if outdated == 0 and any(each.outdated is None for each in machines):
        outdated = None
    if row.secret_count:
        listing, outdated = [replace(each, count=None) for each in groups], outdated and None
    elif each_machine:
        by_name = sorted(machines, key=lambda each: (each.name or "", each.group or ""))
        listing = [_describe_one(each, shown, scope.now) for each in by_name]
    else:
        listing = groups
    serving = _group(pick_serving(machines), shown)
    most = next(iter(serving or groups), shown(made))
    row = replace(
        row,
        machines=tuple(listing),
        outdated=outdated,
        version=most.version,
        machine_type=most.machine_type,
        image=most.image,
    )
    if row.ready and any(each.outdated for each in machines):
        return replace(row, state="outdated", ready=False)
    stuck = "" if row.ready else _name_straggler(machines, scope.now)
    return replace(row, message="\n".join(filter(None, (row.message, stuck))))


def make_speller(secrets: Collection[SecretFact]) -> Speller:
    """Spells a machine's software, less these secrets and whatever looks like a credential."""

    def spell(spec: MachineSpec) -> MachineStatus:
        shown = {
            name: MASK if (name, text) in secrets or any(find({name: text})) else text
            for name, text in read_facts(spec).items()
        }
        return MachineStatus(
            count=None,
            outdated=None,
            machine_type=shown.get("machine_type"),
            version=shown.get("version"),
            image=shown.get("image"),
        )

    return spell


def _describe_one(machines: Machines, shown: Speller, now: datetime) -> MachineStatus:
    created = machines.created
    return replace(
        shown(machines.spec),
        count=machines.count,
        outdated=machines.outdated,
        name=machines.name,
        node=machines.node,
        in_service=machines.in_service,
        phase=machines.phase,
        drained=machines.drained,
        created=created.isoformat().replace("+00:00", "Z") if created else None,
        age_seconds=_measure_age(created, now) if created else None,
    )


def _group(machines: Sequence[Machines], shown: Speller) -> list[MachineStatus]:
    """Groups like machines, the largest group first."""
    alike: dict[MachineStatus, list[Machines]] = defaultdict(list)
    for each in machines:
        alike[replace(shown(each.spec), outdated=each.outdated)].append(each)
    groups = (replace(status, count=count_machines(members)) for status, members in alike.items())
    return sorted(groups, key=lambda group: -(group.count or 0))


def _name_straggler(machines: Sequence[Machines], now: datetime) -> str:
    """Names the oldest machine that is out of service."""
    stuck = (each for each in machines if each.name and each.in_service is False)
    oldest = min(stuck, key=lambda each: each.created or now, default=None)
    if oldest is None:
        return ""
    old = f", and {spell_age(_measure_age(oldest.created, now))} old" if oldest.created else ""
    return f"Machine {oldest.name} is {oldest.phase or 'out of service'}{old}"


def _measure_age(then: datetime, now: datetime) -> int:
    return max(int((now - then).total_seconds()), 0)
