"""`rollout_after` for pools whose controller has no such field: by a rotation, or by a roll.

The time is declared as an annotation. It counts once it has passed, in the first plan that finds
older machines. The new ones are marked with it, so that no clock can make it count twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime

from nodeplan.kinds.pools import list_machines
from nodeplan.kinds.protocol import Unit
from nodeplan.model import marks
from nodeplan.model.args import TIME
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.durations import parse_time
from nodeplan.model.manifest import Steps, format_path, peek
from nodeplan.model.mismatches import INVALID_VALUE
from nodeplan.model.objects import Objects

CANNOT_ROLL = error("cannot-roll", "Nothing would replace the pool's machines")
NOT_YET = warning("rollout-not-due", "The time in rollout_after has not come")

_DECLARED: Steps = ("metadata", "annotations", marks.ROLLOUT_AFTER)


def _read_time(unit: Unit, field: Steps = _DECLARED) -> datetime | None:
    time = parse_time(peek(unit.primary.body, field))
    return time if time and time.tzinfo else None


def _read_passed_time(unit: Unit) -> datetime | None:
    return time if (time := _read_time(unit)) and time <= datetime.now(UTC) else None


def is_due(unit: Unit, live: Unit, objects: Objects) -> bool:
    """Whether a live unit's machines have yet to be replaced for the declared time."""
    time, field = _read_passed_time(unit), unit.kind.restart_field
    if time is None or ((done := _read_time(live, field or _DECLARED)) and done >= time):
        return False
    born = _read_time(live, ("metadata", "creationTimestamp"))
    machines = (each for each in list_machines(live, objects) if each.count != 0)
    ages = [each.created or born for each in machines] if field else [born]
    return any(each is None or each < time for each in ages)


def mark_renewal(unit: Unit, live: Unit | None, objects: Objects) -> Unit:
    """The declared unit with the time that its machines are made for. `live` keeps its name."""
    declared, field = peek(unit.primary.body, _DECLARED), unit.kind.restart_field
    due = live is not None and is_due(unit, live, objects)
    kept = peek(live.primary.body, field or _DECLARED) if live else None
    if field and (due or kept):
        # Taking the mark off the template would roll the pool again.
        return unit.with_object(unit.primary.set(field, declared if due else kept))
    if not field and _read_time(unit) and (due or not _read_passed_time(unit)):
        return unit.with_object(unit.primary.set(_DECLARED, kept))
    return unit


def check_renewal(
    unit: Unit, live: Unit | None, objects: Objects, *, rotates: bool
) -> Iterator[Diagnostic]:
    if not isinstance(text := peek(unit.primary.body, _DECLARED), str):
        return
    kind, at = unit.kind, unit.key
    if not kind.takes_rollout_mark:
        fix = "Remove it. A Cluster API deployment has a field of its own for this."
        yield CANNOT_ROLL(f"This kind does not take {marks.ROLLOUT_AFTER}.", fix, at=at)
    elif _read_time(unit) is None:
        fix, field = f"Give {TIME.meaning}.", format_path(_DECLARED)
        yield INVALID_VALUE(f"{text!r} is not a time with a zone.", fix, at=at, field=field)
    elif not (rotates or kind.restart_field):
        if not _read_passed_time(unit) or (live and is_due(unit, live, objects)):
            detail = "For rollout_after this pool must rotate, as its controller cannot roll it."
            yield CANNOT_ROLL(detail, "Add rotate=True.", at=at)
    elif not _read_passed_time(unit):
        yield NOT_YET(f"No machine is replaced before {text}.", "Apply again after that.", at=at)
