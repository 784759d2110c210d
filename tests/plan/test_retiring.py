"""A pool counts once through a rotation, and the loss limit goes by the figures that are shown."""

import pytest

from nodeplan import Autoscale
from nodeplan.model import marks
from nodeplan.plan.allowances import hold_to_drafts
from nodeplan.plan.inputs import Options, Recorded
from tests.gcp.hosts import failing, group
from tests.plan.test_consent import aks, hosts
from tests.plan.worlds import World

FAMILIES = [
    pytest.param(lambda size: hosts(size, rotate=True), id="gcp"),
    pytest.param(lambda size: aks(size, rotate=True, max_pods=30 + size, mode="System"), id="aks"),
]


def rotating(family, *, is_marked):
    """A pool of 5 and its successor of 3."""
    world = World(family(5), {"nodeplan:maxCapacityLoss": "10"})
    for write in (write for each in world.draft(family(3))[2].write_sets for write in each.writes):
        key, manifest = write.manifest.key, write.manifest
        manifest = manifest if is_marked else manifest.annotated({marks.RETIRING: None})
        world.live[key] = manifest.set("metadata.uid", f"uid of {key}")
        world.recorded[key] = Recorded(str(key), manifest, f"uid of {key}")
    return world


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("allow_destroy", [False, True])
@pytest.mark.parametrize(
    ("is_marked", "size", "course", "lost"),
    [
        (True, 3, (3, 3, 3), None),
        (True, 5, (3, 3, 5), None),
        (True, 6, (3, 3, 6), None),
        (True, 2, (3, 2, 2), "33.3%"),
        (True, None, (3, 0, 0), "100%"),
        (False, 3, (5, 3, 3), "40%"),
        (False, 5, (5, 5, 5), None),
        (False, None, (5, 0, 0), "100%"),
    ],
)
def test_the_figures_and_the_limit_agree(family, allow_destroy, is_marked, size, course, lost):
    program = family(size) if size else lambda: None
    plan = rotating(family, is_marked=is_marked).plan(program, Options(allow_destroy=allow_destroy))
    totals = plan.capacity
    assert (totals.before.nodes, totals.lowest.nodes, totals.after.nodes) == course
    refusals = [each.detail for each in plan.diagnostics if each.code == "capacity-loss"]
    assert [f"lose {lost} of" in each for each in refusals] == [True] * bool(lost)


@pytest.mark.parametrize("family", FAMILIES)
def test_deleting_a_retiring_pool_still_needs_consent_and_says_what_goes(family):
    (pool,) = rotating(family, is_marked=True).plan(family(3), Options(allow_destroy=True)).pools
    assert pool.needs_consent and "DESTROYS the 5 " in pool.headline


def test_a_retiring_pool_that_goes_counts_if_nothing_else_serves():
    world = rotating(lambda size: hosts(size, rotate=True), is_marked=True)
    for key, each in world.live.items():
        if each.get("spec.size") == 3:
            failed = failing(group(), "DependencyNotFound", "")
            world.live[key] = each.set("status", failed.get("status"))
    plan = world.plan(hosts(3, rotate=True), Options(allow_destroy=True, wait=False))
    assert plan.capacity.before.nodes == 5 and plan.failed


def test_an_autoscaler_that_shrinks_the_successor_of_a_pool_that_stays_ends_no_apply():
    def pool(pods):
        return aks(Autoscale(min=2, max=9), rotate=True, max_pods=pods, mode="System")

    world = World(pool(30))
    (old,) = (key.name for key in world.live if key.kind == "MachinePool")
    world.edit("MachinePool", old, "spec.replicas", 5)
    built, inputs, draft = world.draft(pool(40))
    for write in draft.write_sets[0].writes:
        key = write.manifest.key
        world.live[key] = write.manifest.set("metadata.uid", f"uid of {key}")
        world.recorded[key] = Recorded(str(key), write.manifest, f"uid of {key}")
    (new,) = {key.name for key in world.live if key.kind == "MachinePool"} - {old}
    world.edit("MachinePool", new, "spec.replicas", 3)
    plan = world.replan(built, hold_to_drafts(inputs.settings, [draft]))
    assert plan.pools[0].after.nodes == 3 and not plan.failed
