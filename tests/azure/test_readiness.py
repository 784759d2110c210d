"""Readiness at moments that are too brief to catch on a cluster."""

import pytest

from nodeplan.model.objects import Objects
from tests.azure.pools import AUTO, KIND, PAUSED, agent_pool, cluster, edited, pool, unit

CONDITION = "status.conditions[0]"


def seen(wanted, applied=None, *, agent=None, infra=None, others=()):
    """`applied` is the declaration that the controllers last acted on."""
    sent = unit(wanted)
    reported = {"status": {"ready": True, "replicas": 4}} | (infra or {})
    live = [edited(sent.primary, reported), sent.objects[1], *others]
    live.append(edited(agent_pool(applied or wanted), agent))
    return KIND.readiness(sent, Objects(live), rotating=False)


def test_a_pool_that_has_caught_up_is_ready():
    assert seen(pool()).state == "ready"
    assert seen(pool(size=AUTO), agent={"spec.count": None}).state == "ready"


@pytest.mark.parametrize(
    ("before", "after", "field"),
    [
        ({}, {"size": 5}, "count"),
        ({"size": AUTO}, {"size": AUTO}, "count"),
        ({}, {"version": "v1.34.0"}, "orchestratorVersion"),
        ({}, {"tags": {"a": "b"}}, "tags.a"),
        ({"node_taints": ["a=b:NoSchedule"]}, {}, "nodeTaints[0]"),
        ({}, {"keep_cloud_resource": True}, "reconcile-policy"),
        ({"keep_cloud_resource": True}, {}, "reconcile-policy"),
    ],
)
def test_a_ready_from_before_the_update_is_not_success(before, after, field):
    found = seen(pool(**after), pool(**before))
    assert found.state == "waiting"
    assert f"{field} is not yet as declared" in found.message


@pytest.mark.parametrize(
    ("severity", "generation", "state"),
    [("Error", 2, "failed"), ("Error", 1, "waiting"), ("Warning", 2, "waiting")],
)
def test_only_a_final_failure_of_this_generation_ends_the_wait(severity, generation, state):
    condition = {"type": "Ready", "status": "False", "reason": "Quota", "message": "No cores"}
    condition |= {"severity": severity, "observedGeneration": generation}
    found = seen(pool(), agent={CONDITION: condition})
    assert found.state == state
    assert (found.message == "Quota: No cores") == (generation == 2)


@pytest.mark.parametrize(
    "lagging",
    [
        {"agent": {"metadata.generation": 3}},
        {"agent": {"metadata.name": "other"}},
        {"infra": {"status.ready": False}},
        {"infra": {"status.replicas": 3}},
    ],
)
def test_every_controller_must_have_caught_up(lagging):
    assert seen(pool(), **lagging).state == "waiting"


def test_waiting_for_a_paused_pool_cannot_help():
    assert seen(pool(annotations={PAUSED: ""})).state == "failed"
    assert "Cluster/fleet/weu is paused" in seen(pool(), others=[cluster(paused=True)]).message


@pytest.mark.parametrize(("manager", "state"), [("capz-manager", "waiting"), ("helm", "ready")])
def test_only_a_field_that_the_controller_wrote_is_awaited_to_go(manager, state):
    declared = unit(pool())
    owner = {"manager": manager, "fieldsV1": {"f:spec": {"f:tags": {"f:team": {}}}}}
    found = agent_pool(pool()).set("spec.tags.team", "a").set("metadata.managedFields", [owner])
    infra = declared.primary.set("status", {"ready": True, "replicas": 4})
    live = Objects([infra, declared.objects[1], found])
    assert KIND.readiness(declared, live, rotating=False).state == state
