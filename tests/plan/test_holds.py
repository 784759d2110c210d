"""A hold also keeps edits away from what the pool's machines are made from."""

import pytest

from nodeplan import capi, capi_legacy, gardener, karpenter, sidero
from nodeplan.model import marks
from tests.capi.workers import USUAL
from tests.karpenter.pools import EC2
from tests.plan.worlds import World

HOLD = ("metadata", "annotations", marks.HELD)
NAMES = ("one", "two")


def on_gardener(edited, **more):
    settings = {"provider_spec": {"image": "b" if edited else "a"}, "secret_ref": {"name": "a"}}
    shared = gardener.MachineClass("shared", provider="Metal", **settings, **more)
    return [gardener.MachineDeployment(name, machine_class=shared, size=2) for name in NAMES]


def on_legacy(edited, **more):
    spec = {"image": "b" if edited else "a"}
    shared = capi_legacy.MachineClass("shared", provider_spec=spec, capacity={"cpu": 8}, **more)
    return [capi_legacy.MachineDeployment(name, machine_class=shared, size=2) for name in NAMES]


def on_karpenter(edited, **more):
    """Only new nodes get this field."""
    shared = karpenter.EC2NodeClass("shared", **EC2, ip_prefix_count=2 if edited else 1, **more)
    return [karpenter.NodePool(name, node_class=shared, requirements=[]) for name in NAMES]


def on_sidero(edited, **more):
    """The class reaches its pools through their template."""
    shared = sidero.ServerClass("shared", match_labels={"rack": "b" if edited else "a"}, **more)
    args = USUAL | {"infrastructure": sidero.MetalMachineTemplate("metal", server_class=shared)}
    return [capi.MachineDeployment(name, **args, bootstrap_secret="boot") for name in NAMES]


every_family = pytest.mark.parametrize("fleet", [on_gardener, on_legacy, on_karpenter, on_sidero])


def hold(world, theirs=False):
    (key,) = (key for key in world.live if key.name == "two")
    world.live[key] = world.live[key].set(HOLD, "an incident")
    if theirs:
        held = world.live[key].annotated({marks.OWNER: "other/prod", marks.POOL: None})
        held = held.set("metadata.name", "theirs")
        world.live[held.key], world.live[key] = held, world.live[key].set(HOLD, None)


@every_family
@pytest.mark.parametrize("theirs", [False, True])
def test_an_edit_to_the_class_of_a_held_pool_is_refused(fleet, theirs):
    world = World(lambda: fleet(False))
    assert not world.plan(lambda: fleet(True)).failed
    hold(world, theirs)
    (refusal,) = (d for d in world.plan(lambda: fleet(True)).diagnostics if d.severity == "error")
    assert refusal.code == "reaches-held" and refusal.object.endswith("/shared")
    assert ("/theirs " if theirs else "/two ") in refusal.detail and "incident" in refusal.detail
    assert not world.plan(lambda: fleet(False, labels={"team": "a"})).failed


@every_family
def test_a_hold_that_comes_after_the_plan_stops_the_edit_at_the_gate(fleet):
    world = World(lambda: fleet(False))
    assert "reaches-held" in world.at_the_gate(lambda: fleet(True), lambda: hold(world))


@pytest.mark.parametrize("fleet", [on_gardener, on_legacy])
def test_the_other_pools_may_move_to_a_successor_of_the_class(fleet):
    world = World(lambda: fleet(False, rotate=True))
    hold(world)
    plan = world.plan(lambda: fleet(True, rotate=True))
    assert not plan.failed
    assert {pool.name: pool.impact for pool in plan.pools} == {"one": "roll", "two": "none"}
