"""A group whose template is switched in place keeps its hosts as they were made."""

import pulumi
import pytest

from nodeplan import Autoscale
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate
from nodeplan.model import marks
from nodeplan.plan.inputs import Options, Recorded
from nodeplan_cli.operations.status import list_own_rows
from tests.gcp.hosts import GROUP, figures, said
from tests.plan.worlds import World

N2, C2, N1 = "n2-node-80-640", "c2-node-60-240", "n1-node-96-624"
NOTE = ("metadata", "annotations", marks.EARLIER_SETTINGS)
KEEP = {"keep_cloud_resource": True}


def hosts(node_type, size=7, *, secret=False, labels=None, **more):
    def program():
        given = pulumi.Output.secret(node_type) if secret else node_type
        made = ComputeNodeTemplate(
            "t", region="us-central1", node_type=given, labels=labels, rotate=True
        )
        ComputeNodeGroup("g", zone="us-central1-a", template=made, size=size, **more)

    return program


def applied(first, *later, config=None):
    world = World(first, config)
    for program in later:
        draft = world.draft(program, Options(allow_destroy=True))[2]
        for write in (w for each in draft.write_sets for w in each.writes if not w.frozen):
            key = write.manifest.key
            world.live[key] = write.manifest.set("metadata.uid", f"uid of {key}")
            world.recorded[key] = Recorded(str(key), write.manifest, f"uid of {key}")
        for key in (key for each in draft.deletions for key in each.keys):
            del world.live[key], world.recorded[key]
    return world


def status(world):
    """The hosts' type, their vCPUs, and how many are outdated."""
    rows = list_own_rows(world.draft(lambda: None)[1], each_machine=False)
    (row,) = (row for row, _ in rows if row.kind == GROUP.name)
    return row.machine_type, row.capacity.vcpus, row.outdated


def sends(world, program):
    return any(each.sends for each in world.draft(program)[2].write_sets)


@pytest.mark.parametrize(
    ("programs", "shown"),
    [
        ([hosts(N2), hosts(C2)], (N2, 560, 7)),
        ([hosts(N2), hosts(C2), hosts(N1)], (N2, 560, 7)),
        ([hosts(N2), hosts(C2), hosts(C2, **KEEP)], (N2, 560, 7)),
        ([hosts(N2), hosts(N2, labels={"a": "b"})], (N2, 560, 7)),
        ([hosts(N2), hosts(C2), hosts(N2)], (N2, 560, None)),
        ([hosts(N2), hosts(C2), hosts(C2, 3)], (C2, 180, None)),
        ([hosts(N2), hosts(C2), hosts(C2, 3, rotate=True)], (C2, 180, None)),
        ([hosts(N2, node_size={"vcpus": 70}), hosts(C2, node_size={"vcpus": 50})], (N2, 490, 7)),
        ([hosts(N2, **KEEP), hosts(C2, **KEEP), hosts(C2, 5, **KEEP)], (N2, 400, 5)),
        ([hosts(N2, **KEEP), hosts(C2, **KEEP), hosts(C2, 9, **KEEP)], (None, None, None)),
        ([hosts(N2, Autoscale(min=1, max=9)), hosts(C2, Autoscale(min=1, max=9))], (None,) * 3),
    ],
    ids=[
        "once",
        "twice",
        "edited",
        "same-type",
        "back",
        "remade",
        "rotated",
        "stated",
        "shrunk",
        "grown",
        "autoscaled",
    ],
)
def test_status_gives_the_type_that_the_hosts_were_made_as(programs, shown):
    world = applied(*programs)
    assert status(world) == shown
    assert not sends(world, programs[-1])


def test_later_plans_count_price_and_limit_the_hosts_as_they_were_made(tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text(f"type,region,hourly\n{N2},us-central1,5\n{C2},us-central1,3\n")
    config = {"nodeplan:prices": str(prices), "nodeplan:maxCapacityLoss": "10"}
    world = applied(hosts(N2), hosts(C2), config=config)
    plan = world.plan(hosts(C2))
    assert (plan.changes, figures(plan.pools[0], "monthly_cost")) == ((), (25_550,) * 3)
    plan = world.plan(hosts(C2, 8, rotate=True))
    assert figures(plan.pools[0], "vcpus") == (560, 480, 480) and "capacity-loss" in said(plan)


def test_a_group_that_is_acquired_again_keeps_its_hosts_in_the_plan():
    plan = applied(hosts(N2, **KEEP)).plan(hosts(C2, 5, **KEEP))
    assert figures(plan.pools[0], "vcpus") == (560, 400, 400)


def test_a_switch_back_leaves_none_outdated():
    world = applied(hosts(N2), hosts(C2))
    assert [world.plan(hosts(each)).pools[0].nodes_outdated for each in (N1, N2)] == [7, 0]


@pytest.mark.parametrize(
    "programs",
    [
        [hosts(N2, secret=True), hosts(C2)],
        [hosts(N2), hosts(N2, secret=True, labels={"a": "b"})],
        [hosts(N2), hosts(N2, labels={"a": "b"}), hosts(N2, secret=True, labels={"a": "b"})],
    ],
)
def test_a_secret_type_is_not_noted_and_so_unknown(programs):
    world = applied(*programs)
    (group,) = (each for each in world.live.values() if each.key.kind == GROUP.name)
    assert not any(part in group.annotation(NOTE[-1]) for part in (N2, "vcpus"))
    assert status(world) == (None, None, 7)


def test_a_switch_that_undoes_someone_elses_cannot_tell_the_type():
    def program():
        hosts(N2)()
        ComputeNodeTemplate("other", region="us-central1", node_type=C2)

    world = World(program)
    world.edit(GROUP.name, "g", "spec.nodeTemplateRef.name", "other")
    claim = {"f:spec": {"f:nodeTemplateRef": {"f:name": {}}}}
    entry = {"manager": "kubectl-edit", "operation": "Update", "fieldsV1": claim}
    world.edit(GROUP.name, "g", "metadata.managedFields", [entry])
    (write,) = (
        w for each in world.draft(program)[2].write_sets for w in each.writes if not w.frozen
    )
    assert write.manifest.annotation(NOTE[-1]) == "{}"


@pytest.mark.parametrize("text", ["x", "[]", '{"type": 3}', '{"size": {"gpus": 1}}'])
def test_a_note_that_cannot_be_read_leaves_the_type_unknown(text):
    world = World(hosts(N2))
    world.edit(GROUP.name, "g", NOTE, text)
    assert status(world)[:2] == (None, None)


def test_removing_the_note_says_that_the_hosts_were_replaced():
    world = applied(hosts(N2), hosts(C2))
    world.edit(GROUP.name, "g", NOTE, None)
    assert status(world) == (C2, 420, None) and world.plan(hosts(C2)).changes == ()
