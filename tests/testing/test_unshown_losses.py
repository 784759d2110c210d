"""Edits whose loss a plan could understate, made through the public names alone."""

import pulumi
import pytest

from nodeplan import Autoscale, NodeSize, azure, capi, gardener, gcp
from nodeplan.testing import UNKNOWN, declare, plan_between

SECOND = {
    "apiVersion": "containerservice.azure.com/v1api20240901",
    "kind": "ManagedClustersAgentPool",
    "metadata": {"name": "second"},
    "spec": {"azureName": "second", "owner": {"name": "c"}, "count": 7, "mode": "User"},
}
GROWN = Autoscale(min=2, max=9)


def aks(**args):
    given = {"cluster": "c", "version": "v1.33.2", "vm_size": "Standard_D8s_v5", "size": 10}
    return lambda: azure.AzureASOManagedMachinePool("p", namespace="fleet", **given | args)


def workers(machine="m5.2xlarge", **args):
    def program():
        template = capi.Template(
            "p",
            namespace="fleet",
            kind="AWSMachineTemplate",
            api_version="infrastructure.cluster.x-k8s.io/v1beta2",
            spec={"instanceType": machine},
        )
        given = {"cluster": "c", "version": "v1.33.2", "size": 10, "bootstrap_secret": "boot"}
        capi.MachineDeployment("p", namespace="fleet", infrastructure=template, **given | args)

    return program


def garden(machine="m5.2xlarge", described=None, **args):
    def program():
        made = gardener.MachineClass(
            "k",
            namespace="fleet",
            provider="AWS",
            provider_spec={"machineType": machine, "region": "r"},
            secret_ref={"name": "s"},
            node_template=described,
            rotate=True,
        )
        gardener.MachineDeployment("p", namespace="fleet", machine_class=made, size=10, **args)

    return program


def template(**args):
    return gcp.ComputeNodeTemplate(
        "t", namespace="fleet", region="us-central1", node_type="n2-node-80-640", **args
    )


def group(keep_template=None, **args):
    def program():
        given = {"zone": "us-central1-a", "size": 4} | args
        used = template(keep_cloud_resource=keep_template)
        gcp.ComputeNodeGroup("p", namespace="fleet", template=used, **given)

    return program


def live(program, kind, **body):
    found = declare(program).find(kind)
    metadata = {name: found["metadata"][name] for name in ("name", "namespace")}
    return {"apiVersion": found["apiVersion"], "kind": kind, "metadata": metadata, **body}


def pool(before, after, **options):
    plan = plan_between(before, after, **options)
    assert not plan.failed, plan.diagnostics
    (only,) = plan.pools
    return only


def errors(before, after, **options):
    found = plan_between(before, after, **options).diagnostics
    return [each.code for each in found if each.severity == "error"]


@pytest.mark.parametrize("written_back", [{}, {"size": 5}])
def test_an_autoscaled_group_never_goes_with_a_promised_count(written_back):
    old = group(size=GROWN, rotate=True)
    options = {"live": [live(old, "ComputeNodeGroup", spec=written_back)], "allow_destroy": True}
    assert pool(old, None, **options).headline == "DESTROYS an unknown number of hosts"
    rotated = pool(old, group(size=Autoscale(min=2, max=10), rotate=True), **options)
    assert "DESTROYS the hosts of p-" in rotated.headline
    assert pool(old, old, **options).before.nodes == written_back.get("size")


def test_a_template_cannot_go_from_under_a_kept_group():
    kept = group(keep_cloud_resource=True)
    assert errors(kept, None) == ["gcp-template-held"]
    assert errors(kept, template) == []
    assert errors(group(keep_template=True, keep_cloud_resource=True), None) == []
    assert errors(group(), None) == []


def test_an_autoscaled_aks_pool_goes_with_what_azure_reports_and_may_have_more():
    old = aks(size=GROWN)
    grown = [live(old, "AzureASOManagedMachinePool", status={"replicas": 5})]
    assert pool(old, None, live=grown).headline.startswith("DESTROYS 5 nodes; up to 9 go")


@pytest.mark.parametrize(
    ("edit", "needs_consent"),
    [
        ({"count": 0}, True),
        ({"powerState": {"code": "Stopped"}}, True),
        ({"tags": {"a": "b"}}, False),
    ],
)
def test_a_second_agent_pool_loses_no_node_unasked(edit, needs_consent):
    edited = SECOND | {"spec": SECOND["spec"] | edit}
    planned = pool(aks(other_resources=[SECOND]), aks(other_resources=[edited]))
    assert planned.needs_consent is needs_consent


def test_dropping_a_second_agent_pool_is_a_loss_of_unknown_size():
    options = {"config": {"nodeplan:maxCapacityLoss": 50}, "allow_destroy": True}
    assert errors(aks(other_resources=[SECOND]), aks(), **options) == ["capacity-loss"]


def test_a_rotation_into_another_cluster_needs_consent():
    planned = pool(aks(rotate=True), aks(rotate=True, cluster="d"))
    assert planned.needs_consent and planned.headline.endswith("all from the cluster c")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            lambda **a: aks(rotate=True, **a),
            lambda **a: aks(rotate=True, vm_size="Standard_D2s_v5", **a),
        ),
        (workers, lambda **a: workers("m5.large", **a)),
        (garden, lambda **a: garden("m5.large", **a)),
    ],
)
def test_a_node_size_that_was_left_behind_does_not_hide_smaller_machines(old, new):
    size = NodeSize(vcpus=8)
    planned = pool(old(node_size=size), new(node_size=size))
    assert (planned.after.vcpus, planned.needs_consent) == (20, True)


@pytest.mark.parametrize("old", ["m5.2xlarge", "unlisted.large"])
def test_nor_does_it_stand_for_a_type_that_the_table_lacks(old):
    size = NodeSize(vcpus=8)
    planned = pool(workers(old, node_size=size), workers("unlisted.tiny", node_size=size))
    assert (planned.before.vcpus, planned.after.vcpus) == (80, None)


def test_a_node_size_without_gpus_does_not_hide_their_loss():
    old = workers("p3.8xlarge", node_size=NodeSize(vcpus=32))
    planned = pool(old, workers("m5.12xlarge", node_size=NodeSize(vcpus=48)))
    assert (planned.before.gpus, planned.after.gpus, planned.needs_consent) == (40, 0, True)


def test_nor_does_a_node_template_of_another_type():
    capacity = {"cpu": 8, "memory": "32Gi", "gpu": 0}
    described = {"capacity": capacity, "instance_type": "m5.2xlarge", "region": "r", "zone": "z"}
    planned = pool(garden(described=described), garden("m5.large", described))
    assert (planned.after.vcpus, planned.needs_consent) == (20, True)


def test_nodes_count_where_a_pool_is_said_to_have_no_vcpus():
    assert pool(workers(), workers(size=1, node_size=NodeSize(vcpus=0))).needs_consent


def test_machines_that_are_updated_in_place_keep_their_size():
    planned = pool(garden(), garden("m5.24xlarge", strategy={"type": "InPlaceUpdate"}))
    assert (planned.lowest.vcpus, planned.after.vcpus) == (9 * 8, 9 * 8 + 96)


def test_the_pace_of_a_scheduled_rollout_needs_consent_as_the_rollout_would():
    later = "2999-01-01T00:00:00Z"
    all_at_once = workers(rollout_after=later, max_unavailable="100%")
    planned = pool(workers(rollout_after=later), all_at_once)
    assert (planned.lowest.nodes, planned.needs_consent) == (0, True)


def test_a_loss_that_the_apply_cannot_count_either_needs_consent():
    def sized(replicas):
        profile = {"scale": {"manual": [{"size": "Standard_D8s_v5", "count": 10}]}}
        return aks(
            type="VirtualMachines", vm_size=None, virtual_machines_profile=profile, size=replicas
        )

    assert pool(sized(10), sized(1)).needs_consent
    assert not pool(aks(), aks(size=UNKNOWN)).needs_consent


@pytest.mark.parametrize("name", ["max_capacity_loss", "node_size", "timeout", "adopt"])
def test_a_setting_that_is_not_known_yet_excuses_no_loss(name):
    assert pool(aks(), aks(size=1, **{name: UNKNOWN})).needs_consent


def test_an_autoscaled_pool_that_reports_no_nodes_is_still_drained():
    args = {"size": Autoscale(min=0, max=9), "rotate": True}
    plan = plan_between(aks(**args), aks(vm_size="Standard_D16s_v5", **args))
    assert {each.cause.code for each in plan.changes if each.action == "delete"} == {"drained"}


def test_protect_refuses_a_recreate_rollout():
    args = {"strategy": {"type": "Recreate"}, "opts": pulumi.ResourceOptions(protect=True)}
    assert errors(garden(**args), garden("m5.4xlarge", **args), allow_destroy=True) == ["protected"]


def test_whether_a_pool_rotates_must_be_known():
    assert errors(aks(), aks(rotate=UNKNOWN)) == ["rotation-needs-values"]


def annotated(key):
    return {"annotations": {key: "true"}}


@pytest.mark.parametrize(
    ("family", "edit", "impact"),
    [
        (workers, {"template_metadata": annotated("cluster.x-k8s.io/remediate-machine")}, "roll"),
        (workers, annotated("new.cluster.x-k8s.io/order"), "roll"),
        (workers, {"template_metadata": {"labels": {"node.cluster.x-k8s.io/a": "b"}}}, "none"),
        (workers, {"template_metadata": annotated("example.com/note")}, "none"),
        (garden, {"node_template": {"metadata": annotated("node.machine.sapcloud.io/x")}}, "roll"),
        (garden, {"node_conditions": "Ready"}, "roll"),
        (aks, {"agent_pool": annotated("serviceoperator.azure.com/order")}, "roll"),
        (aks, {"keep_cloud_resource": True}, "none"),
        (group, annotated("cnrm.cloud.google.com/order"), "roll"),
        (group, {"keep_cloud_resource": True}, "none"),
    ],
)
def test_an_unknown_order_to_a_controller_may_replace_machines(family, edit, impact):
    planned = pool(family(), family(**edit))
    assert (planned.impact, bool(planned.unjudged)) == (impact, impact == "roll")
