"""What is refused or doubted before anything is applied."""

import pytest

from nodeplan.azure.apis import AGENT_POOL, CLUSTER, SECRET
from nodeplan.declare.checks import check
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects, Scope
from nodeplan.model.values import replace
from tests.azure.pools import (
    AUTO,
    IDENTITY,
    MACHINE,
    PAUSED,
    POLICY,
    SCALER,
    SPEC,
    SUBNET,
    cluster,
    codes,
    control_plane,
    plan,
    pool,
    problems,
    unit,
    written,
)

SYSTEM, SPOT, WINDOWS = {"mode": "System"}, {"scale_set_priority": "Spot"}, {"os_type": "Windows"}
SPOT_MARK = "kubernetes.azure.com/scalesetpriority"
SWAP = {"linux_os_config": {"swap_file_size_mb": 1500}}
PREFIX = {"node_public_ip_prefix_reference": {"arm_id": SUBNET}}
EMBEDDED = "spec.resources[0]"
AGENT = unit(pool("second")).primary.get(EMBEDDED)


def surge(most=None, unavailable=None):
    return {"upgrade_settings": {"max_surge": most, "max_unavailable": unavailable}}


def noted(key, value):
    return {("metadata", "annotations", key): value}


def verdicts(diagnostics):
    return [f"{d.severity} {d.code} {d.field}".replace(f"{SPEC}.", "") for d in diagnostics]


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"size": 0},
        {"size": {"min": 0, "max": 1000}},
        SYSTEM | {"node_taints": ["CriticalAddonsOnly=true:NoSchedule", "a=b:PreferNoSchedule"]},
        SPOT | {"spot_max_price": -1, "scale_set_eviction_policy": "Deallocate"},
        SPOT | {"spot_max_price": 0.12345},
        SPOT
        | {"node_labels": {SPOT_MARK: "spot"}, "node_taints": [f"{SPOT_MARK}=spot:NoSchedule"]},
        WINDOWS | {"os_sku": "Windows2019", "version": "v1.32.9"},
        SWAP | {"kubelet_config": {"fail_swap_on": False}},
        PREFIX | {"enable_node_public_ip": True},
        surge("0", "33%"),
        {"node_taints": ["gpu=:NoSchedule"], "node_labels": {"node.kubernetes.io/tier": "a"}},
        {"version": None, "orchestrator_version": "1.33"},
        {"orchestrator_version": "1.33.2", "version": "1.33.2"},
        {"vm_size": "Custom", "node_size": {"vcpus": 3}},
        {"extra": {f"{SPEC}.newerField": {"on": True}}},
        {"other_resources": [IDENTITY]},
    ],
)
def test_sound_pools_pass(args):
    assert problems(pool(**args)) == []


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"azure_name": "1st"}, "error aks-invalid-name azureName"),
        ({"azure_name": "thirteenchars"}, "error aks-invalid-name azureName"),
        (WINDOWS | {"azure_name": "windows"}, "error aks-invalid-name azureName"),
        (SYSTEM | SPOT, "error aks-system-pool scaleSetPriority"),
        (SYSTEM | WINDOWS, "error aks-system-pool osType"),
        (SYSTEM | {"size": 0}, "error aks-system-pool spec.replicas"),
        (SYSTEM | {"size": {"min": 0, "max": 3}}, "error aks-system-pool minCount"),
        (SYSTEM | {"power_state": {"code": "Stopped"}}, "error aks-system-pool powerState.code"),
        (SYSTEM | surge("0", "1"), "error aks-system-pool upgradeSettings.maxUnavailable"),
        (SYSTEM | {"node_taints": ["a=b:NoSchedule"]}, "error aks-system-pool nodeTaints[0]"),
        (SYSTEM | {"size": 1}, "warning aks-weak-system-pool spec.replicas"),
        (SYSTEM | {"vm_size": "Standard_D2s_v3"}, "warning aks-weak-system-pool vmSize"),
        (SYSTEM | {"vm_size": "Standard_B8ms"}, "warning aks-weak-system-pool vmSize"),
        ({"vm_size": "Standard_DS1_v2"}, "warning aks-small-nodes vmSize"),
        ({"vm_size": "D8s_v5"}, "warning aks-unknown-size vmSize"),
        (SPOT | {"mode": "Gateway"}, "error aks-spot-pool mode"),
        (SPOT | {"type": "AvailabilitySet"}, "error aks-spot-pool type"),
        (SPOT | surge("1"), "error aks-spot-pool upgradeSettings.maxSurge"),
        (SPOT | {"spot_max_price": 0}, "error aks-spot-price spotMaxPrice"),
        (SPOT | {"spot_max_price": 0.123456}, "error aks-spot-price spotMaxPrice"),
        ({"spot_max_price": 1}, "error aks-needs-spot spotMaxPrice"),
        (
            {"scale_set_eviction_policy": "Deallocate"},
            "error aks-needs-spot scaleSetEvictionPolicy",
        ),
        ({"size": {"min": 3, "max": 2}}, "error aks-autoscaling-bounds minCount"),
        ({"size": {"min": 0, "max": 1001}}, "error invalid-value maxCount"),
        ({"size": {"min": 0, "max": 0}}, "warning aks-never-scales-up maxCount"),
        ({"max_pods": 9}, "error invalid-value max_pods"),
        ({"max_pods": 10, "size": 2}, "warning aks-few-pods maxPods"),
        ({"node_taints": ["a=b"]}, "error aks-invalid-taint nodeTaints[0]"),
        ({"node_taints": ["a b=c:NoSchedule"]}, "error aks-invalid-taint nodeTaints[0]"),
        ({"node_taints": ["a=:NoExecute"] * 2}, "error aks-duplicate-taint nodeTaints[1]"),
        ({"node_taints": ["a:NoSchedule"]}, "warning aks-doubtful-taint nodeTaints[0]"),
        (
            {"node_taints": ["a=:NoExecute", "a=:NoSchedule"]},
            "warning aks-doubtful-taint nodeTaints[1]",
        ),
        ({"node_labels": {"tier": "a b"}}, "error invalid-label nodeLabels.tier"),
        (
            {"node_labels": {SPOT_MARK: "spot"}},
            f'error aks-reserved-label nodeLabels["{SPOT_MARK}"]',
        ),
        ({"node_labels": {"agentpool": "a"}}, "warning aks-deprecated-label nodeLabels.agentpool"),
        (surge("0", "0%"), "error aks-conflicting-settings upgradeSettings.maxSurge"),
        (surge("one"), "error invalid-value upgradeSettings.maxSurge"),
        (SWAP, "error aks-conflicting-settings linuxOSConfig.swapFileSizeMB"),
        (
            WINDOWS | {"linux_os_config": {"sysctls": {"vm_swappiness": 1}}},
            "error aks-conflicting-settings linuxOSConfig",
        ),
        (
            {
                "scale_down_mode": "Deallocate",
                "vm_size": "Standard_D8ds_v5",
                "os_disk_type": "Ephemeral",
            },
            "error aks-conflicting-settings scaleDownMode",
        ),
        (PREFIX, "error aks-conflicting-settings nodePublicIPPrefixReference"),
        (
            {"type": "AvailabilitySet", "availability_zones": ["1"]},
            "error aks-conflicting-settings availabilityZones",
        ),
        (WINDOWS | {"os_sku": "Windows2019"}, "warning aks-old-windows osSKU"),
        ({"version": "1.33"}, "error invalid-value version"),
        ({"orchestrator_version": "1.33"}, "error aks-version-conflict orchestratorVersion"),
        (
            {"version": None, "orchestrator_version": "v1.33"},
            "error invalid-value orchestratorVersion",
        ),
        ({"owner": {"arm_id": SUBNET}}, "warning aks-owner-by-id owner.armId"),
        ({"owner": {"arm_id": SUBNET, "name": "a"}}, "error aks-invalid-reference owner"),
        ({"pod_subnet_reference": {"name": "a"}}, "error aks-invalid-reference podSubnetReference"),
        (
            {"os_sku": "AzureLinux3", "agent_pool_api_version": "v1api20240901"},
            "error invalid-value osSKU",
        ),
        (
            surge(None, "1") | {"agent_pool_api_version": "v1api20240901"},
            "error unknown-field upgradeSettings.maxUnavailable",
        ),
        ({"other_resources": [AGENT]}, "warning aks-several-agent-pools spec.resources[1]"),
        (
            {"other_resources": [IDENTITY] * 2},
            "error duplicate-object spec.resources[2].metadata.name",
        ),
        (
            {"other_resources": [IDENTITY | {"metadata": {}}]},
            "error missing-field spec.resources[1].metadata.name",
        ),
        ({"machine_pool": {"failure_domains": ["1"]}}, "warning aks-no-effect spec.failureDomains"),
        (
            {"machine_pool": {"readiness_gates": [{"condition_type": "A"}] * 2}},
            f"error invalid-value {MACHINE}.readinessGates[1]",
        ),
    ],
)
def test_a_mistake_in_the_arguments_gets_one_verdict(args, expected):
    assert verdicts(problems(pool(**args))) == [expected]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"maxCount": 5}, "error aks-autoscaling-bounds maxCount"),
        ({"enableAutoScaling": True, "maxCount": 5}, "error aks-autoscaling-bounds minCount"),
        (
            {"enableAutoScaling": True, "minCount": 5, "maxCount": 9},
            "warning aks-count-out-of-range spec.replicas",
        ),
        ({"count": 3}, "error aks-count-conflict count"),
        ({"count": 4}, "warning aks-embedded-count count"),
        ({"mode": None}, "warning aks-no-mode mode"),
        ({"owner": None}, "error missing-field owner"),
        ({"owner": {}}, "error missing-field owner.name"),
        ({"vnetSubnetID": SUBNET}, "error unknown-field vnetSubnetID"),
        ({"availabilityZones": [1]}, "error wrong-type availabilityZones[0]"),
    ],
)
def test_a_mistake_in_the_embedded_spec_gets_one_verdict(spec, expected):
    assert verdicts(problems(written(spec))) == [expected]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"spec.resources": []}, "aks-no-agent-pool"),
        ({f"{EMBEDDED}.kind": "AgentPool"}, "aks-no-agent-pool"),
        ({f"{EMBEDDED}.metadata": None}, "missing-field"),
        ({f"{EMBEDDED}.metadata.name": "Batch"}, "invalid-value"),
        ({f"{EMBEDDED}.metadata.name": "a-b", f"{SPEC}.azureName": None}, "aks-invalid-name"),
        ({f"{EMBEDDED}.metadata.namespace": "other"}, "aks-embedded-namespace"),
        ({f"{EMBEDDED}.metadata.annotations": {POLICY: "Skip"}}, "aks-unknown-policy"),
        ({f"{EMBEDDED}.metadata.annotations": {POLICY: "skip"}}, "aks-skipped"),
        (
            {f"{EMBEDDED}.apiVersion": f"{AGENT_POOL[0]}/v20260301", f"{SPEC}.newer": 1},
            "aks-unknown-agent-pool-version",
        ),
    ],
)
def test_the_embedded_object_is_checked(edits, expected):
    assert codes(problems(written(infra=edits))) == [expected]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({f"{MACHINE}.clusterName": "neu"}, "aks-cluster-mismatch"),
        ({f"{MACHINE}.bootstrap": {}}, "missing-field"),
        ({f"{MACHINE}.infrastructureRef.apiVersion": None}, "missing-field"),
        ({f"{MACHINE}.infrastructureRef.apiVersion": "example.com/v1"}, "invalid-value"),
        ({f"{MACHINE}.infrastructureRef.namespace": "other"}, "invalid-value"),
        ({f"{MACHINE}.taints": []}, "aks-machine-pool-taints"),
        ({"spec.replicas": None}, "aks-default-replicas"),
        ({"metadata.labels": {"topology.cluster.x-k8s.io/owned": ""}}, "aks-generated"),
        (noted(PAUSED, ""), "aks-half-paused"),
    ],
)
def test_the_machine_pool_is_checked(edits, expected):
    (found,) = problems(written(machine_pool=edits))
    assert (found.code, found.object) == (expected, "MachinePool/fleet/batch")


def test_an_outside_scaler_excludes_the_aks_autoscaler():
    outside = noted(SCALER, "false")
    assert problems(written(machine_pool=outside)) == []
    assert codes(problems(written(machine_pool=outside, size=AUTO))) == ["aks-two-scalers"]


def test_a_missing_machine_pool_is_only_a_warning():
    alone = replace(written(), manifests=written().manifests[:1])
    assert verdicts(problems(alone)) == ["warning aks-no-machine-pool None"]


def test_all_problems_are_reported_together():
    found = problems(pool(**SYSTEM, **SPOT, max_pods="many", azure_name="A", node_taints=["x"]))
    expected = ["wrong-type", "aks-invalid-name", "aks-system-pool", "aks-invalid-taint"]
    assert codes(found) == expected


def test_two_pools_cannot_share_a_name_in_one_cluster():
    assert codes(problems(pool("a-b"), pool("ab"))) == ["duplicate-cloud-name"]
    assert problems(pool("a-b"), pool("ab", cluster="neu")) == []
    assert codes(problems(pool("a"), pool("b", agent_pool={"name": "a"}))) == ["duplicate-object"]


@pytest.mark.parametrize(
    ("args", "other", "expected"),
    [
        ({}, control_plane(), []),
        ({}, control_plane("v1.33.1"), ["aks-above-control-plane"]),
        ({}, control_plane("v1.32.0", status={"version": "v1.33.5"}), []),
        ({"version": None, "orchestrator_version": "1.33"}, control_plane(), []),
        ({"version": "v1.30.0"}, control_plane(), []),
        ({"version": "v1.29.9"}, control_plane(), ["aks-version-skew"]),
        ({"version": "v1.24.0"}, control_plane("v1.27.0"), ["aks-version-skew"]),
        ({}, control_plane(name="aks"), ["aks-other-owner"]),
        ({}, control_plane(autoUpgradeProfile={"upgradeChannel": "stable"}), ["aks-auto-upgraded"]),
        ({}, control_plane(autoUpgradeProfile={"upgradeChannel": "node-image"}), []),
        (WINDOWS, control_plane(), ["aks-no-windows-profile"]),
        (WINDOWS, control_plane(windowsProfile={"adminUsername": "a"}), []),
        ({}, cluster(controlPlaneRef={"kind": "KubeadmControlPlane"}), ["aks-wrong-control-plane"]),
    ],
)
def test_a_pool_is_checked_against_its_cluster(args, other, expected):
    assert codes(problems(pool(**args), others=[other])) == expected


def test_a_new_cluster_takes_pools_only_at_its_own_version():
    def said(status):
        live = [control_plane(status=status)]
        return codes(plan([], [pool(version="v1.32.0")], live, listed=[AGENT_POOL]).diagnostics)

    assert said({"ready": False}) == ["aks-version-skew"]
    assert said({"ready": False, "version": "v1.33.2"}) == []


def test_what_is_missing_is_reported_only_where_it_was_listed():
    declared = [pool(credential_from="azure")]
    live = [cluster(), Manifest.new("v1", "Secret", "fleet", "azure")]
    missing = plan([], declared, listed=[CLUSTER, SECRET])
    assert codes(missing.diagnostics) == ["aks-missing-cluster", "aks-missing-credential"]
    assert not missing.failed
    assert plan([], declared, live, listed=[CLUSTER, SECRET]).diagnostics == ()
    assert plan([], declared).diagnostics == ()


def test_a_pinned_agent_pool_version_must_be_served():
    live = Objects(served={AGENT_POOL: ["v1api20240901"]})
    built = pool(agent_pool_api_version="v1api20231001").build(live.served)
    declared = Objects(built.unit.objects)
    found = check([built], Scope(declared=declared, before=live, after=declared))
    assert codes(found) == ["aks-unserved-agent-pool-version"]
