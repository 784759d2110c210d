"""Whether a unit's controllers have caught up, for the wait, the gate and `status` alike."""

from nodeplan.kinds.protocol import Readiness, Unit
from nodeplan.model.manifest import note_unreadable
from nodeplan.model.objects import Objects
from nodeplan.plan.inputs import is_terminating


def readiness(unit: Unit, live: Objects, *, rotating: bool = False) -> Readiness:
    for manifest in unit.objects:
        found = live.get(manifest.key)
        if found is None or is_terminating(found):
            return Readiness("failed", f"{manifest} was deleted outside nodeplan")
    with note_unreadable() as unread:
        return unit.kind.readiness(unit, live, rotating=rotating)
    return Readiness("waiting", f"the field {unread[-1]} cannot be read")
