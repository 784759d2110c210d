"""When a deployment is done."""

import pytest

from nodeplan.model.objects import Objects
from tests.capi.workers import built, cluster, machine_set, status

OLDER = built(version="v1.32.0").primary


def seen(reported, *others, generation=1, **args):
    unit = built(**args)
    live = unit.primary.set("metadata.generation", generation).set("status", reported)
    return unit.kind.readiness(unit, Objects([live, *others]), rotating=False)


@pytest.mark.parametrize(
    ("reported", "state"),
    [
        (None, "waiting"),
        (status(4), "ready"),
        (status(4, available=3), "waiting"),
        (status(5, updated=4), "waiting"),
        (status(4, updated=1), "waiting"),
        (status(4) | {"deprecated": {"v1beta1": {"updatedReplicas": 0}}}, "waiting"),
    ],
)
def test_it_is_ready_when_all_machines_are_new_and_available(reported, state):
    assert seen(reported).state == state


def test_v1beta1_has_other_names():
    reported = {"observedGeneration": 1, "replicas": 4, "availableReplicas": 4}
    assert seen(reported, api_version="v1beta1").state == "waiting"
    assert seen(reported | {"updatedReplicas": 4}, api_version="v1beta1").state == "ready"


def test_counts_that_lag_behind_a_change_are_not_believed():
    assert seen(status(4), generation=2).state == "waiting"
    assert "0 of 4 replaced" in seen(status(4), machine_set(OLDER, 4)).message
    assert seen(status(4), machine_set(OLDER, 0)).state == "ready"


def test_on_delete_does_not_wait_for_old_machines():
    assert seen(status(4, updated=0), machine_set(OLDER, 4), strategy="OnDelete").state == "ready"


def test_a_pause_ends_the_wait_unless_nothing_is_held_back():
    assert seen(status(4, updated=2), paused=True).state == "failed"
    assert seen(status(3), paused=True).state == "waiting"
    assert seen(status(4), *cluster(paused=True)).state == "ready"
    halted = seen(status(3), *cluster(paused=True))
    assert halted.state == "failed" and "Cluster/default/weu is paused" in halted.message


def test_a_failed_preflight_check_is_quoted():
    words = "Scaling up from 0 to 4 replicas is blocked because:\n* the control plane is upgrading"
    condition = {"type": "ScalingUp", "status": "True", "message": words}
    blocked = machine_set(built().primary, 4).set("status.conditions", [condition])
    assert "the control plane is upgrading" in seen(status(0), blocked).message
