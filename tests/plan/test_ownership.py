"""Objects that are not as the state remembers them, or that cannot be taken or replaced."""

import pulumi
import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.inputs import Options, Settings
from nodeplan.runtime import engine
from nodeplan.stack.renamed import find_renamed
from nodeplan.testing import UNKNOWN, declare, plan_between
from tests.plan.test_policy import pools
from tests.plan.worlds import World

INFRA, LARGER = "AzureASOManagedMachinePool", "Standard_D8s_v5"


def only(plan, code):
    (found,) = (each for each in plan.diagnostics if each.code == code)
    return found


def unowned(program, **metadata):
    return [each | {"metadata": each["metadata"] | metadata} for each in declare(program).manifests]


def test_what_a_cluster_class_generates_is_not_adopted():
    live = unowned(pools(a=2), labels={"topology.cluster.x-k8s.io/owned": ""})
    plan = plan_between(None, pools(a=(2, {"adopt": True})), live=live)
    assert plan.failed and "a ClusterClass generates it" in only(plan, "not-adoptable").detail


def test_a_name_is_not_declared_while_its_last_holder_is_being_deleted():
    going = {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/drain"]}
    live = unowned(pools(a=2), **going)[:1]
    plan = plan_between(None, pools(a=(2, {"adopt": True})), live=live)
    assert plan.failed and "example.com/drain" in only(plan, "still-terminating").detail


def test_a_machine_pool_that_serves_another_pool_is_not_repointed():
    world = World(pools(a=2))
    world.edit("MachinePool", "a", "spec.template.spec.infrastructureRef.name", "other")
    plan = world.plan(pools(a=2))
    assert plan.failed and "other" in only(plan, "companion-changed").detail


def test_an_object_that_another_stack_has_taken_is_dropped_and_not_deleted():
    world = World(pools(a=2))
    for kind in (INFRA, "MachinePool"):
        world.edit(kind, "a", ("metadata", "annotations", "nodeplan/owner"), "other/prod")
    plan = world.plan(pools())
    assert {change.action for change in plan.changes} == {"forget"} and not plan.failed
    said = [each.detail for each in plan.diagnostics if each.code == "no-longer-ours"]
    assert len(said) == 2 and all("belongs to other/prod" in each for each in said)


def test_a_retained_pool_is_not_recreated_under_its_name():
    kept = {"opts": pulumi.ResourceOptions(retain_on_delete=True)}
    before, after = pools(a=(2, kept)), pools(a=(2, kept | {"vm_size": LARGER}))
    plan = plan_between(before, after, allow_destroy=True)
    assert plan.failed and only(plan, "retained-replaced").field.endswith("vmSize")


def test_a_protected_object_that_was_deleted_outside_takes_a_refresh():
    program = pools(a=(2, {"opts": pulumi.ResourceOptions(protect=True)}))
    world = World(program)
    world.live.clear()
    assert "protected-missing" in {each.code for each in world.plan(program).diagnostics}
    assert not world.plan(program, Options(refreshes=True)).failed


def test_a_field_that_another_manager_also_set_is_said_to_stay():
    world = World(pools(a=(2, {"labels": {"team": "ml"}})))
    held = {"f:metadata": {"f:labels": {"f:team": {}}}}
    managers = [
        {"manager": name, "operation": "Apply", "fieldsV1": held} for name in ("nodeplan", "audit")
    ]
    world.edit(INFRA, "a", "metadata.managedFields", managers)
    stays = only(world.plan(pools(a=2)), "field-stays")
    assert stays.field == "metadata.labels.team" and "audit also set it" in stays.detail


def test_a_rotated_name_is_not_made_from_a_value_that_is_unknown():
    plan = plan_between(None, pools(a=(2, {"vm_size": UNKNOWN, "rotate": True})))
    assert plan.failed and only(plan, "rotation-needs-values").field.endswith("vmSize")


def test_a_target_that_names_no_pool_is_refused_with_the_nearest():
    plan = World(pools(batch=2)).plan(pools(batch=3), Options(targets=("fleet/btach",)))
    assert plan.failed and only(plan, "unknown-pool").fix == "Did you mean fleet/batch?"


def test_marked_objects_are_not_taken_if_the_other_stacks_cannot_be_read():
    with pytest.raises(NodeplanError, match="stacks-unreadable"):
        find_renamed(Settings(project="fleet", stack="dev"), engine.read)
