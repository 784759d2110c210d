"""Deployments on Sidero's servers, of which there are only so many."""

import pytest

from nodeplan import Autoscale
from nodeplan.capi import MachineDeployment
from nodeplan.capi.control_planes import CONTROL_PLANE
from nodeplan.kinds.machines import sum_capacity
from nodeplan.kinds.pools import list_machines
from nodeplan.kinds.protocol import Unit
from nodeplan.model.capacity import Capacity
from nodeplan.model.objects import Objects
from nodeplan.sidero import MetalMachineTemplate, ServerClass
from nodeplan.testing import declare
from tests.capi.test_cluster_version import NEW, OLD, version
from tests.capi.workers import (
    USUAL,
    actions,
    cluster,
    machine,
    machine_set,
    made,
    plan,
    pool,
    said,
    thing,
)
from tests.sidero.racks import server

UPGRADE = {"version": "v1.33.3"}
REUSE = {"max_surge": 0, "max_unavailable": 1}


def metal(role="storage", rival=0, **changes):
    def program():
        classes = {r: ServerClass(r, match_labels={"role": r}) for r in ("storage", "compute")}
        template = MetalMachineTemplate("work", server_class=classes[role])
        args = USUAL | {"size": 3, "infrastructure": template, "bootstrap_secret": "boot"}
        MachineDeployment("work", **args | changes)
        if rival:
            MachineDeployment("rival", **args | {"size": rival})

    return program


def rack(busy=3, free=0, compute=1, machines=True):
    """`busy` servers of the storage class run the deployment's machines."""

    def one(name, role, threads, **state):
        hardware = {"compute": {"totalThreadCount": threads}, "memory": {"totalSize": "64 GB"}}
        return server(name, {"role": role}, hardware=hardware, **state)

    for n in range(busy):
        yield one(f"busy-{n}", "storage", 16, in_use=True)
        machine = thing("Machine", f"work-{n}", spec={"providerID": f"sidero://busy-{n}"})
        if machines:
            yield machine.set(
                "metadata.labels",
                {
                    "cluster.x-k8s.io/deployment-name": "work",
                    "cluster.x-k8s.io/cluster-name": "weu",
                },
            )
    yield from (one(f"free-{n}", "storage", 32) for n in range(free))
    yield from (one(f"compute-{n}", "compute", 64) for n in range(compute))


def fix(result):
    return next(each.fix for each in result.diagnostics if each.severity == "error")


@pytest.mark.parametrize("machines", [True, False], ids=["Machines read", "not read"])
def test_a_rollout_that_surges_needs_a_spare(machines):
    full = list(rack(machines=machines))
    refused = plan(metal(), metal(**UPGRADE), *full)
    assert said(refused) == ["capi-no-spare-server"]
    assert "max_surge=0 and max_unavailable=1" in fix(refused)
    reusing = plan(metal(), metal(**UPGRADE, **REUSE), *full)
    assert said(reusing) == [] and pool(reusing).lowest.nodes == 2
    assert said(plan(metal(), metal(**UPGRADE), *rack(free=1, machines=machines))) == []


@pytest.mark.parametrize(
    ("change", "free", "codes"),
    [
        (UPGRADE | {"size": 2}, 0, []),
        (UPGRADE | {"size": 4}, 1, ["capi-no-spare-server"]),
        (UPGRADE | {"strategy": "OnDelete"}, 0, []),
        ({"size": 4}, 1, []),
        ({"size": 5}, 1, ["capi-too-few-servers"]),
        ({"size": Autoscale(min=1, max=9)}, 1, ["capi-range-exceeds-servers"]),
    ],
    ids=str,
)
def test_growth_and_rollout_draw_on_the_same_free_servers(change, free, codes):
    assert said(plan(metal(), metal(**change), *rack(free=free))) == codes


def test_a_new_pool_is_told_the_size_that_fits():
    assert "size=2" in fix(plan(None, metal(), *rack(busy=0, free=2)))


def test_a_move_to_another_class_needs_every_server_there_and_no_spare():
    assert said(plan(metal(), metal("compute", **REUSE), *rack(compute=2))) == [
        "capi-too-few-servers"
    ]
    moved = plan(metal(), metal("compute"), *rack(compute=3))
    assert said(moved) == [] and pool(moved).after == Capacity(3, 192, 192)
    assert {"create MetalMachineTemplate", "delete MetalMachineTemplate"} < {*actions(moved)}


def test_a_stalled_rollout_can_be_taken_back():
    sets = machine_set(metal(), 3), machine_set(metal(**UPGRADE), 1, "work-2")
    assert said(plan(metal(**UPGRADE), metal(), *rack(), *sets)) == []


def test_deployments_that_share_servers_are_named():
    shared = plan(metal(), metal(size=4, rival=1), *rack(free=2))
    assert said(shared) == ["capi-competing"] * 2
    short = plan(metal(), metal(size=5, rival=1), *rack(free=2))
    assert said(short) == ["capi-too-few-servers"] * 2 and "by 1 in all" in fix(short)


def test_machines_whose_servers_are_unknown_have_no_size_and_are_counted_once():
    result = plan(metal(), metal(), *rack(free=1, machines=False))
    assert pool(result).before == Capacity(3, None, None)
    assert result.capacity.before.nodes == 5


def selecting(role, size=4, **changes):
    """A deployment on one class, whose selector may change under it."""

    def program():
        chosen = ServerClass("chosen", match_labels={"role": role} if role else {})
        template = MetalMachineTemplate("work", server_class=chosen)
        args = USUAL | REUSE | {"infrastructure": template, "bootstrap_secret": "boot"}
        MachineDeployment("work", **args | {"size": size} | changes)

    return program


def hall(*busy, storage=6, compute=5):
    """Servers of two sizes, and a machine on each of the `busy` ones."""
    for role, count, threads, gib in (
        ("storage", storage, 80, 256),
        ("compute", compute, 128, 512),
    ):
        hardware = {"compute": {"totalThreadCount": threads}, "memory": {"totalSize": f"{gib} GB"}}
        for name in (f"{role}-{n}" for n in range(count)):
            yield server(name, {"role": role}, hardware=hardware, in_use=name in busy)
    yield machine_set(selecting("storage"), len(busy))
    yield from (machine(f"on-{n}").set("spec.providerID", f"sidero://{n}") for n in busy)


def course(holder, measure="vcpus"):
    return tuple(getattr(each, measure) for each in (holder.before, holder.lowest, holder.after))


STORAGE, COMPUTE = ([f"{role}-{n}" for n in range(4)] for role in ("storage", "compute"))
FORCED = {"rollout_after": "2021-01-01T00:00:00Z"}


@pytest.mark.parametrize("was", ["storage", "compute"])
@pytest.mark.parametrize("stated", [{}, {"node_size": {"vcpus": 128}}], ids=["derived", "stated"])
def test_a_machine_is_as_large_as_its_own_server_whatever_the_class_holds(was, stated):
    before, after = selecting(was, 3, **stated), selecting("compute", 3, **stated)
    found = pool(plan(before, after, *hall(*STORAGE[:3])))
    assert found.before == found.lowest == found.after == Capacity(3, 240, 768)


def test_a_rollout_onto_smaller_servers_is_a_lasting_loss():
    after = selecting("storage", max_capacity_loss=30, **FORCED)
    result = plan(selecting("storage"), after, *hall(*COMPUTE))
    assert course(pool(result)) == (512, 240, 320)
    assert course(pool(result), "memory_gib") == (2048, 768, 1024)
    assert "capacity-loss" in said(result)


LIMIT = {"nodeplan:maxCapacityLoss": 25}


@pytest.mark.parametrize("own", [{}, {"max_capacity_loss": 10}], ids=["no limit", "its own limit"])
def test_machines_stay_in_the_totals_when_their_servers_leave_the_class(own):
    before, after = selecting("storage", 3, **own), selecting("compute", 3, **own)
    result = plan(before, after, *hall(*STORAGE[:3]), config=LIMIT)
    assert course(result.capacity, "nodes") == (6, 6, 8)
    assert course(result.capacity) == (480, 480, 880)
    assert said(result) == ["sidero-leaver-in-use"]
    assert course(plan(after, after, *hall(*STORAGE[:3])).capacity, "nodes") == (8, 8, 8)


def test_the_stack_loses_the_servers_that_a_rollout_gives_up():
    after = selecting("storage", **FORCED)
    result = plan(selecting("storage"), after, *hall(*COMPUTE), config=LIMIT)
    assert course(result.capacity) == (992, 400, 480) and "capacity-loss" in said(result)


def test_a_smaller_count_may_give_up_the_server_that_is_outside_the_class():
    live = hall("compute-0", *STORAGE[:2])
    result = plan(selecting("storage", 3), selecting("storage", 2), *live)
    assert course(result.capacity) == (608, 480, 480)


def test_a_machine_on_a_server_that_is_gone_has_no_size():
    same = selecting("storage", 2)
    assert pool(plan(same, same, *hall("storage-0", "gone"))).before == Capacity(2, None, None)


def test_only_one_new_machine_can_have_the_smallest_server():
    live = hall("storage-0", *COMPUTE[:3], storage=1, compute=3)
    result = plan(selecting(None), selecting(None, **UPGRADE), *live)
    assert course(pool(result)) == (464, 336, 464)


def test_a_control_plane_is_as_large_as_its_own_servers():
    template = made(selecting("compute"), "MetalMachineTemplate")
    reference = {"apiGroup": template.key.group, "kind": template.key.kind, "name": "any"}
    plane = cluster(template=reference)[1]
    member = machine("plane", ownerReferences=[{"kind": plane.key.kind, "name": "weu"}])
    live = Objects([plane, member.set("spec.providerID", "sidero://storage-0"), *hall()])
    found = list_machines(Unit(CONTROL_PLANE, (plane,)), live)
    assert sum_capacity(found) == Capacity(1, 80, 256)


def test_only_one_new_machine_of_a_control_plane_can_have_the_smallest_server():
    template = made(selecting(None), "MetalMachineTemplate")
    reference = {"apiGroup": template.key.group, "kind": template.key.kind}
    found, plane = cluster(OLD, reference | {"name": template.key.name}, OLD)
    owners = [{"kind": plane.key.kind, "name": "weu"}]
    members = (
        machine(name, ownerReferences=owners).set("spec.providerID", f"sidero://{name}")
        for name in COMPUTE[:3]
    )
    live = found, plane.set("spec.replicas", 3), template, made(selecting(None), "ServerClass")
    result = plan(version(OLD), version(NEW), *live, *members, *hall(storage=1))
    assert (result.pools[0].before.vcpus, result.pools[0].after.vcpus) == (384, 336)


def test_servers_are_left_out_of_the_cost_and_of_its_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prices.csv").write_text("type,region,hourly\nsmall,,1\n")
    config = {"nodeplan:prices": "prices.csv", "nodeplan:maxMonthlyIncrease": "100"}
    result = plan(selecting("storage"), selecting("storage", 5), *hall(*STORAGE), config=config)
    assert (result.capacity.unpriced_pools, said(result)) == (0, [])


def test_the_stack_is_without_the_servers_that_roll():
    at_once = {"size": 5, "max_surge": 0, "max_unavailable": "100%"}
    result = plan(metal(**at_once), metal(**at_once, **UPGRADE), *rack(busy=5, compute=0))
    assert (result.capacity.before.nodes, result.capacity.lowest.nodes) == (5, 0)


def test_the_parts_of_a_reference_that_sidero_ignores_make_no_difference():
    live = made(metal(), "MetalMachineTemplate")
    live = live.set("spec.template.spec.serverClassRef.namespace", "default")
    assert actions(plan(metal(), metal(), live, *rack())) == []


@pytest.mark.parametrize("args", [{}, {"server_class": "a", "server": "b"}])
def test_a_template_needs_one_source_of_servers(args):
    found = declare(lambda: MetalMachineTemplate("a", **args)).errors
    assert [each.code for each in found] == ["sidero-template-source"]


def drawing_on_any(counted, size=3, rival=0, **changes):
    """A deployment on a class that is not the stack's, beside a class that is."""

    def program():
        ServerClass("counted", match_labels={"role": counted} if counted else {})
        template = MetalMachineTemplate("work", server_class="any")
        args = USUAL | REUSE | {"infrastructure": template, "bootstrap_secret": "boot"}
        if rival:
            MachineDeployment("rival", **args | {"size": rival})
        MachineDeployment("work", **args | {"size": size} | changes)

    return program


@pytest.mark.parametrize(
    ("counted", "change", "nodes", "vcpus"),
    [
        (None, {}, (11, 11, 11), (1120, 1120, 1120)),
        (None, {"size": 5}, (11, 11, 11), (1120, 1120, 1120)),
        (None, FORCED, (11, 10, 11), (1120, 1040, 1120)),
        ("storage", {}, (6, 6, 6), (480, 480, 480)),
        ("storage", {"size": 8}, (6, 6, 8), (480, 480, 736)),
        ("compute", {}, (8, 8, 8), (880, 880, 880)),
        ("compute", {"rival": 7}, (8, 8, 10), (880, 880, 1040)),
        ("nothing", {"size": 4}, (3, 3, 4), (240, 240, 320)),
    ],
    ids=str,
)
def test_a_server_counts_once_whichever_class_gave_it(counted, change, nodes, vcpus):
    live = *hall(*STORAGE[:3]), made(lambda: ServerClass("any"), "ServerClass")
    result = plan(drawing_on_any(counted), drawing_on_any(counted, **change), *live)
    assert (course(result.capacity, "nodes"), course(result.capacity)) == (nodes, vcpus)
