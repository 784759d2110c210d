import pytest

from nodeplan.model import marks
from tests.gardener.fleets import GARDENER, built, readiness, running

EARLIER, WRITTEN, LATER = (f"2030-01-01T10:0{minute}:00Z" for minute in (0, 1, 2))
REVISION = "deployment.kubernetes.io/revision"


def written(manifest, time=WRITTEN):
    entries = [{"manager": marks.FIELD_MANAGER, "time": time}, {"manager": "mcm", "time": LATER}]
    return manifest.set("metadata.managedFields", entries)


def short(**status):
    return written(running(GARDENER.deployment(), available=5, **status))


def failure(time=WRITTEN, operation="Create"):
    last = {"description": "quota exceeded", "lastUpdateTime": time, "type": operation}
    return {"name": "web-1-a", "ownerRef": "web-1", "lastOperation": last}


def test_a_failed_machine_ends_the_wait_in_the_controllers_words():
    result = readiness(GARDENER, short(failedMachines=[failure()] * 5))
    assert result.state == "failed"
    assert result.message.count("machine web-1-a: quota exceeded") == 3
    assert result.message.endswith("and 2 more")


def test_a_failure_from_before_the_change_is_quoted_but_waited_out():
    result = readiness(GARDENER, short(failedMachines=[failure(EARLIER)]))
    assert (result.state, "quota exceeded" in result.message) == ("waiting", True)


def test_a_failure_from_before_the_class_was_mended_is_waited_out():
    mended = written(built(GARDENER.machine_class()), LATER)
    assert readiness(GARDENER, short(failedMachines=[failure()]), mended).state == "waiting"


@pytest.mark.parametrize(
    ("machine_class", "revision", "state"),
    [("broken", None, "waiting"), ("large", "1", "waiting"), ("large", "2", "failed")],
)
def test_a_rollback_is_not_failed_by_the_machines_that_it_removes(machine_class, revision, state):
    deployment = short(failedMachines=[failure(LATER)]).annotated({REVISION: "2"})
    machine_set = GARDENER.child("MachineSet", "web-1", machine_class).annotated(
        {REVISION: revision}
    )
    assert readiness(GARDENER, deployment, machine_set).state == state


def test_a_blocked_drain_is_waited_out():
    blocked = short(failedMachines=[failure(operation="Delete")])
    assert readiness(GARDENER, blocked).state == "waiting"


def test_trouble_counts_only_in_a_current_status_that_falls_short():
    failed = {"failedMachines": [failure()]}
    assert readiness(GARDENER, short(observedGeneration=1, **failed)).state == "waiting"
    assert readiness(GARDENER, running(GARDENER.deployment(), **failed)).state == "ready"


@pytest.mark.parametrize(
    ("name", "status", "reason", "time", "state"),
    [
        ("Progressing", "False", "ProgressDeadlineExceeded", LATER, "failed"),
        ("Progressing", "False", "ProgressDeadlineExceeded", EARLIER, "waiting"),
        ("Progressing", "False", "MachineSetCreateError", LATER, "waiting"),
        ("ReplicaFailure", "True", "FailedCreate", LATER, "failed"),
        ("Frozen", "True", "OverShootingReplicaCount", LATER, "waiting"),
    ],
)
def test_conditions_are_quoted_and_only_final_ones_fail(name, status, reason, time, state):
    condition = {"type": name, "status": status, "reason": reason, "lastUpdateTime": time}
    result = readiness(GARDENER, short(conditions=[condition | {"message": "the words"}]))
    assert (result.state, f"{reason}: the words" in result.message) == (state, True)


def test_a_wait_says_when_failed_machines_are_kept_on_purpose():
    assert "1 failed and preserved" in readiness(GARDENER, short(preservedFailedReplicas=1)).message
