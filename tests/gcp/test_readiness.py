import pytest

from nodeplan.kinds.protocol import Unit
from nodeplan.model.objects import Objects
from tests.gcp.hosts import GROUP, built, failing, group, reconciled, template

IMMUTABLE = (
    "Update call failed: cannot make changes to immutable field(s): "
    "[Field Name: size, Got: 1, Wanted: 3]"
)
CREATING = "Update call failed: error applying desired state: Error creating NodeGroup: googleapi:"
NOT_READY = "reference ComputeNodeTemplate fleet/n2 is not ready"


def readiness(live, *others):
    return GROUP.readiness(Unit(GROUP, (live,)), Objects([live, *others]), rotating=False)


def test_ready_needs_the_current_generation():
    live = reconciled(group())
    assert readiness(live).state == "ready"
    assert readiness(live.set("metadata.generation", 3)).state == "waiting"
    assert readiness(live.set("status.observedGeneration", None)).state == "waiting"
    assert readiness(built(group())).state == "waiting"


@pytest.mark.parametrize(
    ("reason", "message", "state"),
    [
        ("Updating", "Update in progress", "waiting"),
        ("UpdateFailed", IMMUTABLE, "failed"),
        ("UpdateFailed", f"{CREATING} Error 400: Invalid value", "failed"),
        ("UpdateFailed", f"{CREATING} Error 403: Required permission", "failed"),
        ("UpdateFailed", f"{CREATING} Quota 'N2_CPUS' exceeded", "failed"),
        ("UpdateFailed", f"{CREATING} Error 403: Rate Limit Exceeded", "waiting"),
        ("UpdateFailed", f"{CREATING} Error 409: already exists", "waiting"),
        ("UpdateFailed", f"{CREATING} Error 429: quota of requests", "waiting"),
        ("UpdateFailed", f"{CREATING} Error 503: unavailable", "waiting"),
        ("UpdateFailed", f"{CREATING} the zone does not have enough resources", "waiting"),
        ("Unmanaged", "No controller is managing this resource.", "failed"),
        ("DependencyNotFound", "reference ComputeNodeTemplate fleet/n2 is not found", "waiting"),
    ],
)
def test_the_wait_ends_only_when_a_retry_cannot_help(reason, message, state):
    found = readiness(failing(group(), reason, message))
    assert (found.state, found.message) == (state, f"{reason}: {message}")


def test_a_failure_from_before_the_change_is_not_final():
    stale = failing(group(), "UpdateFailed", IMMUTABLE).set("metadata.generation", 2)
    assert readiness(stale).state == "waiting"


def test_a_group_fails_with_its_template_although_its_own_status_is_stale():
    blocked = failing(group(), "DependencyNotReady", NOT_READY).set("metadata.generation", 2)
    assert readiness(blocked, failing(template(), "Updating", "in progress")).state == "waiting"
    assert readiness(blocked, reconciled(template())).state == "waiting"
    found = readiness(blocked, failing(template(), "UpdateFailed", "Error 400: no such type"))
    assert found.state == "failed"
    assert "no such type" in found.message


def test_outputs_give_the_link_and_the_name_in_gcp():
    live = reconciled(group(resource_id="old"))
    outputs = GROUP.outputs(Unit(GROUP, (live,)), Objects([live]))
    assert (outputs["self_link"], outputs["resource_id"]) == ("link/licensed", "old")
