import pytest

from nodeplan.kinds.protocol import READY, Readiness, Unit
from nodeplan.model.objects import Objects
from tests.sidero.racks import KIND, manifest, server

RACK = [server("a"), server("b", clean=False), server("c", in_use=True), server("d", cordoned=True)]
SERVERS = [("metal.sidero.dev", "Server")]


def listing(available, in_use):
    live = manifest().set("status.serversAvailable", available).set("status.serversInUse", in_use)
    return Unit(KIND, (live,))


def readiness(unit, servers=RACK, listed=SERVERS):
    return KIND.readiness(unit, Objects([unit.primary, *servers], listed=listed), rotating=False)


def test_a_class_is_ready_when_sideros_lists_are_the_computed_ones():
    assert readiness(listing(["b", "a"], ["c"])) == READY
    assert readiness(listing([], []), servers=[]) == READY


@pytest.mark.parametrize(
    ("available", "in_use", "seen"),
    [
        (None, None, "has not listed its servers"),
        (["a"], ["c"], "about b"),
        (["a", "b", "c"], [], "about c"),
        (["a", "b", "d"], ["c"], "about d"),
    ],
)
def test_missing_or_stale_lists_are_waited_for(available, in_use, seen):
    found = readiness(listing(available, in_use))
    assert found.state == "waiting"
    assert found.message.endswith(seen)


def test_members_that_cannot_be_computed_are_said_to_be_unchecked():
    found = readiness(listing(["a"], []), servers=[], listed=[])
    assert found == Readiness("ready", "its members are unchecked")


def test_outputs_are_sideros_lists():
    unit = listing(["a"], ["c"])
    outputs = KIND.outputs(unit, Objects(unit.objects))
    assert outputs == {"servers_available": ["a"], "servers_in_use": ["c"]}
