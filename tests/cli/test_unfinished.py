"""`status` and `history` call nothing finished that is not."""

from types import SimpleNamespace

import pytest

from nodeplan import gardener
from nodeplan.model.values import replace
from nodeplan.plan.inputs import Options
from nodeplan.stack.progress import DONE, NOT_STARTED, read_pool_states
from nodeplan_cli.operations import recording
from tests.plan.test_policy import pools
from tests.plan.worlds import World
from tests.secrets.test_machines import apply, pool, read_status, start


def test_status_shows_a_rotation_that_stopped_before_the_old_pool_was_marked():
    world = World(pools(a=(2, {"rotate": True})))
    newer = World(pools(a=(2, {"rotate": True, "vm_size": "Standard_D8s_v5"})))
    for each, year in ((world, 2020), (newer, 2021)):
        born = f"{year}-01-01T00:00:00Z"
        each.live = {k: m.set("metadata.creationTimestamp", born) for k, m in each.live.items()}
    successor = next(iter(newer.live)).name
    world.live, world.recorded = world.live | newer.live, world.recorded | newer.recorded
    rows = read_status(world).components
    said = {row.name == successor: f"a rotation to {successor}" in row.message for row in rows}
    assert said == {True: False, False: True}


def shared_class(image):
    def program():
        spec = {"machineType": "m5.large", "ami": image}
        made = gardener.MachineClass(
            "c", namespace="fleet", provider="AWS", provider_spec=spec, secret_ref={"name": "s"}
        )
        gardener.MachineDeployment("work", namespace="fleet", machine_class=made, size=2)

    return program


def test_status_makes_up_no_cluster_for_a_namespace():
    titles = [
        next(row.cluster_title for row in read_status(world).components if row.cluster)
        for world in (World(shared_class("a")), World(pool()))
    ]
    assert titles == ["Namespace fleet", "Cluster default/weu"]


@pytest.mark.parametrize(("is_written", "state"), [(True, DONE), (False, NOT_STARTED)])
def test_a_pool_whose_class_is_edited_has_got_as_far_as_that_edit(is_written, state):
    world = World(shared_class("a"))
    _, inputs, draft = world.draft(shared_class("b"))
    if is_written:
        apply(world, shared_class("b"))
    cluster = SimpleNamespace(reread=lambda _: world.inputs(inputs.settings).live)
    plan = SimpleNamespace(draft=draft, inputs=inputs, target=SimpleNamespace(cluster=cluster))
    assert [(each.key.name, seen) for each, seen in read_pool_states(plan)] == [("work", state)]


@pytest.mark.parametrize(
    ("edit", "result"),
    [
        ({}, "new machines only"),
        ({"impact": "roll", "starts_later": True}, "scheduled"),
        ({"impact": "roll", "outlasts_apply": True}, "still under way"),
    ],
)
def test_history_does_not_say_done_of_what_no_machine_has(monkeypatch, edit, result):
    world, added = start(pool()), []
    _, inputs, draft = world.draft(pool(kind="m5.4xlarge"))
    plan = world.plan(pool(kind="m5.4xlarge"))
    planned = SimpleNamespace(
        plan=replace(plan, pools=(replace(plan.pools[0], **edit),)),
        review=SimpleNamespace(cluster_plans=[SimpleNamespace(inputs=inputs, draft=draft)]),
        options=Options(),
        stored=None,
    )
    monkeypatch.setattr(recording, "_add", lambda stored, entry, note: added.append(entry))
    recording.close(planned, "succeeded", (), print)
    assert [each.result for entry in added for each in entry.pools] == [result]
