"""`rollout_after` replaces the machines from before its time, once."""

import pytest

from nodeplan import capi_legacy, gardener, gcp
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.plan import renewal
from nodeplan.plan.inputs import Recorded
from tests.plan.test_policy import KNOWN, errors
from tests.plan.worlds import World, classes

BORN, PAST, LATER, FUTURE = (f"{year}-01-01T00:00:00Z" for year in (2020, 2021, 2022, 2999))
POOLS = {
    "aks": (AzureASOManagedMachinePool, {"cluster": "weu", "vm_size": KNOWN, "rotate": True}),
    "gcp": (gcp.ComputeNodeGroup, {"zone": "us-central1-a", "template": "n2", "rotate": True}),
    "gardener": (gardener.MachineDeployment, {"machine_class": "large"}),
    "legacy": (capi_legacy.MachineDeployment, {"machine_class": "old"}),
}
every_family = pytest.mark.parametrize("family", POOLS)


def program(family, time=None, names="a", **changes):
    def declare():
        classes()
        component, args = POOLS[family]
        for name in names:
            component(name, namespace="fleet", size=2, rollout_after=time, **args | changes)

    return declare


def born(world, time):
    world.live = {k: m.set("metadata.creationTimestamp", time) for k, m in world.live.items()}
    return world


def impact(world, *arguments, **changes):
    plan = world.plan(program(*arguments, **changes))
    assert errors(plan) == []
    return plan.pools[0].impact


def apply(world, declared):
    """Keeps what is declared, and lets the rest go."""
    steps = [
        write_set for write_set in world.draft(declared)[2].write_sets if not write_set.retires
    ]
    world.live = {w.manifest.key: w.manifest for write_set in steps for w in write_set.writes}
    world.recorded = {key: Recorded(str(key), m, None) for key, m in world.live.items()}


@every_family
def test_older_machines_are_replaced_once_whatever_the_clocks_say(family):
    world, replaces = (
        born(World(program(family)), BORN),
        "rotate" if family in "aks gcp" else "roll",
    )
    assert impact(world, family, PAST) == replaces
    apply(world, program(family, PAST))
    born(world, BORN)
    assert [impact(world, family, time) for time in (PAST, None, BORN)] == ["none"] * 3
    assert impact(world, family, LATER) == replaces


@every_family
def test_younger_machines_stay_and_no_name_changes(family):
    world = born(World(program(family)), LATER)
    assert impact(world, family, PAST) == "none"
    assert World(program(family, PAST)).live.keys() == world.live.keys()


@every_family
def test_a_time_to_come_is_left_to_a_later_apply(family, monkeypatch):
    world = born(World(program(family)), BORN)
    plan = world.plan(program(family, FUTURE))
    assert plan.pools[0].impact == "none"
    assert "rollout-not-due" in {each.code for each in plan.diagnostics}
    apply(world, program(family, FUTURE))
    monkeypatch.setattr(renewal, "_read_passed_time", renewal._read_time)
    assert impact(born(world, BORN), family, FUTURE) != "none"


@every_family
def test_pools_take_their_turns(family):
    world = born(World(program(family, names="ab"), {"nodeplan:maxPoolsAtOnce": 1}), BORN)
    assert [pool.step for pool in world.plan(program(family, PAST, "ab")).pools] == [1, 2]


def test_what_cannot_be_done_or_read_is_refused():
    world = World(program("aks", rotate=False))
    for time in (PAST, FUTURE):
        assert errors(world.plan(program("aks", time, rotate=False))) == ["cannot-roll"]
    for text in ("yesterday", "2021-01-01T00:00:00", "2021-02-29T00:00:00Z"):
        noted = program("aks", annotations={"nodeplan/rollout-after": text})
        assert errors(world.plan(noted)) == errors(world.plan(program("aks", text)))
        assert errors(world.plan(noted)) == ["invalid-value"]
