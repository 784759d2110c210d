"""What each change does to machines, and which changes are refused."""

import pytest

from nodeplan import Autoscale
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.model.capacity import Capacity
from nodeplan.model.manifest import UNKNOWN
from nodeplan.model.objects import Objects
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.removal import explain_held_deletion
from nodeplan.testing import plan_between
from nodeplan_cli.views.markup import escape_prose
from tests.azure.pools import (
    AUTO,
    IDENTITY,
    KIND,
    PAUSED,
    SCALER,
    SUBNET,
    agent_pool,
    cluster,
    codes,
    control_plane,
    draft,
    inputs,
    plan,
    pool,
    sent,
    unit,
    update,
    written,
)

SYSTEM, WINDOWS, SPOT = {"mode": "System"}, {"os_type": "Windows"}, {"scale_set_priority": "Spot"}
BIGGER, NEWER = {"vm_size": "Standard_D16s_v5"}, {"version": "v1.34.0"}
STOPPED, KEPT = {"power_state": {"code": "Stopped"}}, {"keep_cloud_resource": True}
PAUSE = {"annotations": {PAUSED: ""}}


def figures(result):
    (only,) = result.pools
    return only.impact, only.before.nodes, only.lowest.nodes, only.after.nodes, only.needs_consent


def sent_replicas(*declarations, **surroundings):
    manifests = sent(draft(*declarations, **surroundings)[0]).values()
    return [m.get("spec.replicas") for m in manifests if m.key.kind == "MachinePool"]


def test_a_component_rotates_to_a_bigger_size():
    def batch(vm_size):
        return lambda: AzureASOManagedMachinePool(
            "batch", cluster="weu", vm_size=vm_size, size=Autoscale(min=2, max=20), rotate=True
        )

    result = plan_between(batch("Standard_D8s_v5"), batch("Standard_D16s_v5"))
    assert [change.action for change in result.changes] == ["create"] * 2 + ["delete"] * 2
    assert (figures(result), result.diagnostics) == (("rotate", 2, 2, 2, False), ())
    assert result.capacity.lowest == Capacity(2, 16, 64, 0)
    assert result.capacity.after == Capacity(2, 32, 128, 0)


@pytest.mark.parametrize(
    "after",
    [
        BIGGER,
        WINDOWS,
        SPOT,
        {"azure_name": "other"},
        {"agent_pool": {"name": "other"}},
        {"cluster": "neu"},
        {"os_disk_size_gb": 64},
        {"availability_zones": ["1"]},
        {"max_pods": 50},
        {"vnet_subnet_reference": {"arm_id": SUBNET}},
        {"enable_encryption_at_host": True},
        {"kubelet_config": {"pod_max_pids": 99}},
        {"gpu_instance_profile": "MIG1g"},
        {"os_sku": "CBLMariner"},
    ],
)
def test_an_immutable_change_recreates_or_rotates(after):
    recreated, rotated = update({}, after), update({"rotate": True}, after)
    assert figures(recreated) == ("recreate", 4, 0, 4, True)
    assert {change.action for change in recreated.changes} == {"replace"}
    assert codes(recreated.diagnostics) == ["aks-not-drained"]
    leaves_cluster = "cluster" in after
    assert (figures(rotated), rotated.diagnostics) == (("rotate", 4, 4, 4, leaves_cluster), ())


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"size": 6}, ("grow", 4, 4, 6, False)),
        ({}, {"size": 1}, ("shrink", 4, 1, 1, True)),
        ({}, {"size": 0}, ("shrink", 4, 0, 0, True)),
        ({}, {"size": AUTO}, ("none", 4, 4, 4, False)),
        ({"size": AUTO}, {"size": 5}, ("grow", 2, 2, 5, False)),
        ({}, NEWER, ("roll", 4, 4, 4, False)),
        ({"rotate": True}, NEWER, ("roll", 4, 4, 4, False)),
        ({}, NEWER | {"size": 2}, ("roll", 4, 2, 2, False)),
        ({"upgrade_settings": {"max_unavailable": "30%"}}, NEWER, ("roll", 4, 2, 4, False)),
        (SPOT, NEWER, ("roll", 4, None, 4, True)),
        ({}, {"os_sku": "AzureLinux"}, ("roll", 4, 4, 4, False)),
        ({}, {"enable_fips": True}, ("roll", 4, 4, 4, False)),
        ({}, {"security_profile": {"enable_vtpm": True}}, ("roll", 4, 4, 4, False)),
        (WINDOWS, {"enable_fips": True}, ("recreate", 4, 0, 4, True)),
        ({}, {"node_labels": {"a": "b"}, "tags": {"c": "d"}}, ("none", 4, 4, 4, False)),
        ({}, SYSTEM, ("none", 4, 4, 4, False)),
        ({}, {"os_type": "Linux", "enable_ultra_ssd": False}, ("none", 4, 4, 4, False)),
        ({}, {"vm_size": "standard_d8s_v5"}, ("none", 4, 4, 4, False)),
        ({}, {"agent_pool_api_version": "v1api20250801"}, ("none", 4, 4, 4, False)),
        ({}, {"other_resources": [IDENTITY], "agent_pool": {"index": 1}}, ("none", 4, 4, 4, False)),
        ({}, STOPPED, ("shrink", 4, 0, 0, True)),
        (STOPPED, {"power_state": None}, ("grow", 0, 0, 4, False)),
    ],
)
def test_the_impact_and_the_lowest_point(before, after, expected):
    result = update(before, after)
    assert (figures(result), result.failed) == (expected, False)


@pytest.mark.parametrize(
    "after",
    [
        {"availability_zones": ["2", "1"]},
        {"version": "1.33.2"},
        {"api_version": "v1alpha1"},
        {"rotate": True},
    ],
)
def test_another_spelling_is_no_change(after):
    assert update({"availability_zones": ["1", "2"]}, after).changes == ()


@pytest.mark.parametrize("rotate", [False, True])
def test_writing_down_what_azure_chose_keeps_the_nodes(rotate):
    live = [agent_pool(pool(), maxPods=110, vnetSubnetID=SUBNET.upper(), osSKU="AzureLinux")]
    chosen = {"max_pods": 110, "vnet_subnet_reference": {"arm_id": SUBNET}, "os_sku": "AzureLinux"}
    assert figures(update({}, chosen | {"rotate": rotate}, live))[0] == "none"
    other = update({}, {"max_pods": 50, "rotate": rotate}, live)
    assert figures(other)[0] == ("rotate" if rotate else "recreate")


def test_capacity_comes_from_what_azure_reports():
    live = [agent_pool(pool(), count=7, vmSize="Standard_D4_v2")]
    unsized = {"size": AUTO, "vm_size": None}
    assert update(unsized, {}, live).capacity.before == Capacity(7, 56, 196, 0)
    assert update(unsized).pools[0].before == Capacity(2, None, None, None)


@pytest.mark.parametrize(("replicas", "start"), [(None, 2), (1, 2), (5, 5), (20, 9)])
def test_a_new_autoscaled_manifest_starts_within_its_range(replicas, start):
    declared = written(size=AUTO, machine_pool={"spec.replicas": replicas})
    assert sent_replicas([], [declared]) == [start]


def test_dropping_replicas_from_a_manifest_keeps_the_count():
    assert sent_replicas([written()], [written(machine_pool={"spec.replicas": None})]) == [4]


def test_an_outside_scaler_keeps_its_count():
    scaled = {"machine_pool": {"annotations": {SCALER: "mine"}}}
    assert update(scaled, by_hand={"MachinePool": {"spec.replicas": 7}}).changes == ()


def test_a_rotation_starts_at_the_old_count_and_empties_the_old_pool():
    old, new = (pool(size=AUTO, rotate=True, **more) for more in ({}, BIGGER))
    assert sent_replicas([old], [new], by_hand={KIND.name: {"status.replicas": 7}}) == [7, 0]


def test_a_rotated_system_pool_stays_until_there_is_consent():
    waiting = update(SYSTEM | {"rotate": True}, BIGGER)
    assert codes(waiting.diagnostics) == ["retiring"]
    cordon, drain = map(escape_prose, waiting.pools[0].retiring[0].steps)
    assert "`kubectl cordon -l kubernetes.azure.com/agentpool=" in cordon
    assert "`kubectl drain -l " in drain and drain.count("`") == 2
    allowed = update(SYSTEM | {"rotate": True}, BIGGER, allow_destroy=True)
    assert (codes(allowed.diagnostics), allowed.pools[0].retiring) == (["aks-not-drained"], ())


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"version": "v1.33.1"}, "error aks-downgrade"),
        ({}, {"version": "v1.35.0"}, "warning aks-skips-minor"),
        (SPOT, NEWER, "warning aks-spot-roll"),
        ({}, {"node_taints": ["a=b:NoExecute"]}, "warning taint-evicts-pods"),
        ({}, {"workload_runtime": "WasmWasi"}, "warning aks-unconfirmed-change"),
        (
            {"upgrade_settings": {"drain_timeout_in_minutes": 5}},
            {"upgrade_settings": None},
            "warning aks-setting-may-stay",
        ),
        ({"size": AUTO}, {"size": {"min": 0, "max": 1}}, "warning aks-count-out-of-range"),
        (
            {"other_resources": [IDENTITY]},
            {"other_resources": None},
            "warning aks-deletes-resource",
        ),
        ({"other_resources": [IDENTITY], "rotate": True}, BIGGER, "error aks-shared-resource"),
        (SYSTEM, {"mode": "User"}, "error aks-last-system-pool"),
        (KEPT, BIGGER, "error aks-cannot-take-over"),
        (KEPT, {"azure_name": "other"}, "warning aks-left-in-azure"),
        (PAUSE, {"size": 5}, "error aks-paused"),
        ({}, PAUSE | {"size": 5}, "error aks-paused"),
    ],
)
def test_a_change_is_refused_or_explained(before, after, expected):
    assert [f"{d.severity} {d.code}" for d in update(before, after).diagnostics] == [expected]


def test_a_failed_upgrade_can_be_taken_back():
    result = update(NEWER, {"version": "v1.33.2"}, [agent_pool(pool())])
    assert (figures(result)[0], result.diagnostics) == ("none", ())


def test_only_a_new_version_is_held_to_the_control_plane():
    assert codes(update({}, NEWER, [control_plane()]).diagnostics) == ["aks-above-control-plane"]
    assert update({}, {"size": 5}, [control_plane("v1.37.0")]).diagnostics == ()


def test_a_pause_holds_back_everything_but_its_own_end():
    paused, by_hand = [cluster(paused=True)], {KIND.name: {("metadata", "annotations", PAUSED): ""}}
    for before, after in (([], [pool()]), ([pool()], [pool(size=5)]), ([pool()], [])):
        assert "aks-paused" in codes(plan(before, after, paused).diagnostics)
    assert codes(update({}, {"size": 5}, by_hand=by_hand).diagnostics) == ["aks-paused"]
    assert update({}, {}, paused).diagnostics == ()
    assert update(PAUSE, {"annotations": None, "size": 5}).diagnostics == ()


FIRST, SECOND = pool("first", **SYSTEM), pool("second", **SYSTEM)
FIRST_BIGGER = pool("first", **SYSTEM, **BIGGER)


@pytest.mark.parametrize(
    ("before", "after", "live", "refused"),
    [
        ([FIRST], [FIRST_BIGGER], [], 1),
        ([FIRST], [FIRST_BIGGER, SECOND], [], 1),
        ([FIRST, SECOND], [FIRST_BIGGER, SECOND], [], 0),
        ([FIRST, SECOND], [FIRST_BIGGER], [], 1),
        ([FIRST, SECOND], [FIRST_BIGGER, pool("second", **SYSTEM, **BIGGER)], [], 2),
        ([FIRST, SECOND], [FIRST_BIGGER, SECOND], [agent_pool(SECOND, count=0)], 1),
        ([FIRST], [FIRST_BIGGER], [agent_pool(SECOND)], 0),
        ([FIRST], [FIRST_BIGGER], [agent_pool(pool("far", cluster="neu", **SYSTEM))], 1),
        ([FIRST, pool()], [pool()], [], 1),
        ([FIRST], [SECOND], [], 0),
    ],
)
def test_a_cluster_never_loses_its_last_system_pool(before, after, live, refused):
    assert codes(plan(before, after, live).diagnostics).count("aks-last-system-pool") == refused


def test_all_of_a_clusters_pools_may_go_together():
    result = plan([FIRST], [])
    assert codes(result.diagnostics) == ["aks-goes-with-cluster", "aks-not-drained"]
    assert (figures(result), result.failed) == (("destroy", 4, 0, 0, True), False)


def test_a_pool_is_kept_only_once_the_policy_has_reached_the_agent_pool():
    kept = plan([pool(**KEPT)], [], [agent_pool(pool(**KEPT))])
    assert (codes(kept.diagnostics), kept.missing_consent) == (["aks-left-in-azure"], ())
    assert plan([pool(**KEPT)], [], [agent_pool(pool())]).missing_consent == ("fleet/batch",)
    assert "aks-not-yet-kept" in codes(update({}, KEPT | BIGGER).diagnostics)


def test_dropping_a_second_agent_pool_needs_consent():
    second = {"other_resources": [unit(SECOND).primary.get("spec.resources[0]")]}
    assert update(second, {"other_resources": None}).missing_consent == ("fleet/batch",)


def test_a_deletion_that_hangs_names_a_disruption_budget_as_a_possible_cause():
    held = explain_held_deletion(unit(pool()), "MachinePool")
    assert "A PodDisruptionBudget may be what blocks it" in held.fix


def test_a_deletion_is_done_only_with_the_agent_pool():
    infra, machine_pool = unit(pool(other_resources=[IDENTITY])).objects
    assert [*KIND.deletion.derived(infra), *KIND.deletion.derived(machine_pool)] == [
        agent_pool(pool()).key
    ]


def test_a_creation_that_was_cut_short_between_its_two_objects_goes_on_as_one():
    declared = pool(size=AUTO)
    infra = next(iter(sent(draft([], [declared])[0]).values()))
    half = inputs({infra.key: infra}, Objects([infra]))
    (planned,) = plan_cluster([declared.build({})], half).pools
    assert (planned.plan.impact, planned.plan.headline) == ("grow", "creates 2 nodes")


@pytest.mark.parametrize(
    "unknown",
    [
        {"vnet_subnet_reference": {"arm_id": UNKNOWN}},
        {"vnet_subnet_reference": UNKNOWN},
        {"other_resources": UNKNOWN, **BIGGER},
        {"other_resources": [UNKNOWN], "agent_pool": {"index": 1}},
    ],
)
def test_an_output_that_may_need_a_new_pool_is_planned_as_one(unknown):
    before = {"vnet_subnet_reference": {"arm_id": SUBNET}}
    impact, _, lowest, _, needs_consent = figures(update(before, unknown))
    assert (impact, lowest, needs_consent) == ("recreate", 0, True)
    assert figures(update(before | {"rotate": True}, unknown))[0] == "rotate"


def test_an_output_beside_the_agent_pool_does_not_recreate_it():
    named = {**IDENTITY, "spec": {"azureName": UNKNOWN}}
    result = update({"other_resources": [IDENTITY]}, {"other_resources": [named]})
    assert figures(result) == ("none", 4, 4, 4, False)


def test_mending_a_garbled_agent_pool_deletes_nothing_and_needs_consent():
    garbled = {KIND.name: {"spec.resources[0].kind": "Garbled"}}
    result = update(live=[agent_pool(pool())], by_hand=garbled)
    assert [change.action for change in result.changes] == ["update"]
    assert figures(result) == ("roll", None, None, 4, True)


def test_a_taint_that_is_not_text_is_reported():
    assert "wrong-type" in codes(plan([pool()], [written({"nodeTaints": [3]})]).diagnostics)


def test_a_vm_size_of_a_profile_may_be_an_output():
    def sized(size):
        scale = {"manual": [{"count": 2, "sizes": [size]}]}
        return {"type": "VirtualMachines", "virtual_machines_profile": {"scale": scale}}

    result = update(sized("Standard_D4s_v5"), sized(UNKNOWN))
    assert (result.pools[0].after.vcpus, codes(result.diagnostics)) == (None, ["unchecked"])
