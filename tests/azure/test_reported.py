"""Plans go by what Azure reports, and catch what it would refuse."""

import pytest

from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.plan.planner import plan_cluster
from tests.azure.pools import (
    SUBNET,
    agent_pool,
    codes,
    draft,
    inputs,
    plan,
    pool,
    problems,
    sent,
    update,
)

D4, D8, D16 = (f"Standard_D{n}s_v5" for n in (4, 8, 16))
NAMED = {"group": "network.azure.com", "kind": "VirtualNetworksSubnet", "name": "nodes"}
BY_NAME, BY_ID = {"vnet_subnet_reference": NAMED}, {"vnet_subnet_reference": {"arm_id": SUBNET}}
FAILED = {"type": "Ready", "status": "False", "severity": "Error", "observedGeneration": 2}
REFUSED = {"conditions": [FAILED], "provisioningState": "Succeeded"}
RUNNING = {"AzureASOManagedMachinePool": {"status": {"ready": True, "replicas": 4}}}


def changed(before, after, others=(), **status):
    live = [agent_pool(pool(**before), **status), *others]
    return plan([pool(**before)], [pool(**after)], live, by_hand=RUNNING)


def impact(result):
    return result.pools[0].impact


@pytest.mark.parametrize(
    ("refused", "after", "reported", "expected"),
    [
        ({"vm_size": D8}, {"vm_size": D4}, {"vmSize": D4.lower()}, "none"),
        ({"vm_size": D8}, {"vm_size": D16}, {"vmSize": D4}, "recreate"),
        ({"max_pods": 50}, {}, {"maxPods": 30}, "none"),
        ({"max_pods": 50}, {}, {"maxPods": 50}, "recreate"),
        ({"availability_zones": ["1"]}, {}, {}, "none"),
        ({"availability_zones": ["1"]}, {}, {"availabilityZones": ["1"]}, "recreate"),
        ({"scale_set_priority": "Spot"}, {"scale_set_priority": "Regular"}, {}, "none"),
        ({}, {"scale_set_priority": "Spot"}, {}, "recreate"),
        (BY_ID, {}, {"vnetSubnetID": SUBNET}, "recreate"),
    ],
)
def test_undoing_a_refused_edit_keeps_the_pool(refused, after, reported, expected):
    assert impact(changed(refused, after, **REFUSED, **reported)) == expected


def test_a_refused_size_is_named_and_not_counted():
    result = changed({"vm_size": D8}, {"vm_size": D8, "size": 5}, vmSize=D4, **REFUSED)
    assert (result.pools[0].before.vcpus, result.pools[0].after.vcpus) == (16, 20)
    (warning,) = result.diagnostics
    assert warning.code == "aks-not-in-effect" and D4 in warning.detail


def test_going_back_during_a_reimage_reimages():
    assert impact(changed({"os_sku": "AzureLinux"}, {"os_sku": "Ubuntu"}, osSKU="Ubuntu")) == "roll"


def subnet(arm_id):
    version = "network.azure.com/v1api20201101"
    return Manifest.new(version, NAMED["kind"], "fleet", "nodes", status={"id": arm_id})


@pytest.mark.parametrize(
    ("before", "after", "others", "expected"),
    [
        (BY_NAME, BY_ID, [], "none"),
        (BY_ID, {"vnet_subnet_reference": {"arm_id": SUBNET.upper()}}, [], "none"),
        (BY_ID, BY_NAME, [subnet(SUBNET.lower())], "none"),
        (BY_ID, BY_NAME, [subnet(f"{SUBNET}2")], "recreate"),
        (BY_ID, BY_NAME, [], "recreate"),
        (BY_NAME, {"vnet_subnet_reference": {"arm_id": f"{SUBNET}2"}}, [], "recreate"),
    ],
)
@pytest.mark.parametrize("rotate", [False, True])
def test_a_subnet_is_the_same_however_it_is_spelled(before, after, others, expected, rotate):
    result = changed(before, after | {"rotate": rotate}, others, vnetSubnetID=SUBNET)
    assert impact(result) == ("rotate" if rotate and expected == "recreate" else expected)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({}, ["aks-version-overtaken"]),
        ({"size": 5}, ["aks-version-overtaken"]),
        ({"version": "v1.33.5"}, ["aks-downgrade"]),
        ({"version": "v1.34.1"}, []),
    ],
)
def test_an_overtaken_version_is_reported(after, expected):
    found = changed({}, after, currentOrchestratorVersion="1.34.1").diagnostics
    assert codes(found) == expected
    assert all("1.34.1" in each.detail for each in found)


@pytest.mark.parametrize(
    ("status", "expected"), [({}, ["aks-new-priority"]), ({"scaleSetPriority": "Regular"}, [])]
)
def test_a_priority_on_a_pool_that_had_none(status, expected):
    result = changed({}, {"scale_set_priority": "Regular"}, **status)
    assert (impact(result), codes(result.diagnostics)) == ("none", expected)


def ephemeral(vm_size, gib=None):
    return {"vm_size": f"Standard_{vm_size}", "os_disk_type": "Ephemeral", "os_disk_size_gb": gib}


def labelled(key):
    return {"node_labels": {key: "a"}}


SPOT = {"scale_set_priority": "Spot", "scale_set_eviction_policy": "Deallocate"}
RESERVED, CONFLICT = "error aks-reserved-label", "error aks-conflicting-settings"
NO_ROOM = "warning aks-ephemeral-no-room"


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (labelled("node-role.kubernetes.io/batch"), RESERVED),
        (labelled("k8s.io/a"), RESERVED),
        (labelled("node.k8s.io/a"), RESERVED),
        (labelled("mynode.kubernetes.io/a"), RESERVED),
        (labelled("node.kubernetes.io/lifecycle"), None),
        (labelled("a.kubelet.kubernetes.io/b"), None),
        (labelled("cluster.x-k8s.io/tier"), None),
        (labelled("kubernetes.io.example.com/a"), None),
        ({"os_sku": "Windows2022"}, CONFLICT),
        ({"os_sku": "AzureLinux", "os_type": "Windows"}, CONFLICT),
        ({"os_sku": "Windows2022", "os_type": "Windows"}, None),
        (ephemeral("D4s_v5"), NO_ROOM),
        (ephemeral("DS2_v2", 87), NO_ROOM),
        (ephemeral("DS2_v2", 86), None),
        (ephemeral("D4ds_v5", 151), NO_ROOM),
        (ephemeral("D4ds_v5", 150), None),
        (ephemeral("D8s_v3", 200), None),
        (ephemeral("D4ds_v99", 500), None),
        (SPOT | ephemeral("D4ds_v5"), CONFLICT),
        (SPOT, None),
        ({"scale_set_eviction_policy": "Delete"}, "warning aks-spot-default"),
    ],
)
def test_what_azure_would_refuse(args, expected):
    found = [f"{each.severity} {each.code}" for each in problems(pool(**args))]
    assert found == ([expected] if expected else [])


BLUE_GREEN = {"rotate": True, "rotate_on_version": True}


@pytest.mark.parametrize("before", [{}, {"rotate": True}])
def test_opting_in_to_rotate_for_a_version_rotates_nothing(before):
    result = update(before, BLUE_GREEN)
    assert impact(result) == "none"
    assert [change.action for change in result.changes] == ["update"]


@pytest.mark.parametrize("before", [{}, BLUE_GREEN])
@pytest.mark.parametrize("version", ["v1.34.0", "v1.32.7"])
def test_a_version_then_rotates_up_or_down(before, version):
    result = update(before, BLUE_GREEN | {"version": version})
    assert (impact(result), result.diagnostics) == ("rotate", ())


def test_the_version_that_the_nodes_run_rotates_nothing():
    after = BLUE_GREEN | {"version": "v1.34.1"}
    assert impact(changed({}, after, currentOrchestratorVersion="1.34.1")) == "none"


def test_the_opt_in_needs_rotate():
    assert [each.field for each in problems(pool(rotate_on_version=True))] == ["rotate_on_version"]


def test_a_rollback_returns_to_the_pool_that_is_still_retiring():
    blue, green = (pool(mode="System", version=v, **BLUE_GREEN) for v in ("v1.32.5", "v1.33.2"))
    (old_name,) = {key.name for key in sent(draft([], [blue])[0])}
    both = sent(draft([blue], [green])[0])
    assert len(both) == 4
    back = plan_cluster([blue.build({})], inputs(both, Objects(both.values())))
    assert back.write_sets[0].unit.key.name == old_name
    assert "create" not in [change.action for change in back.changes]
    assert codes(back.diagnostics) == ["retiring"]
