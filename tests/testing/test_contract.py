"""Every kind keeps the contract."""

# ruff: noqa: RUF012

import re

import pytest

from nodeplan import azure, capi, capi_legacy, gardener, gcp, karpenter, sidero
from nodeplan.extending import Links, Machines, MachineSpec, Rollout
from nodeplan.kinds import registry
from nodeplan.testing import HolderContract, KindContract
from tests.karpenter.pools import EC2
from tests.sidero import racks
from tests.support.shared import shared
from tests.support.upstream import read_crd_versions

CLOUD = {"apiVersion": "awsprovider/v1alpha1", "kind": "AWSMachineProviderSpec"}


class TestAksPool(HolderContract):
    component = azure.AzureASOManagedMachinePool
    args = {"cluster": "weu", "version": "v1.33.2", "vm_size": "Standard_D4s_v5", "size": 2}
    in_place = {"size": 3}
    replacing = {"vm_size": "Standard_D8s_v5"}


class TestNodeTemplate(KindContract):
    component = gcp.ComputeNodeTemplate
    args = {"region": "us-central1", "node_type": "n2-node-80-640"}
    in_place = {"annotations": {"team": "a"}}
    replacing = {"node_type": "n1-node-96-624"}


class TestNodeGroup(HolderContract):
    component = gcp.ComputeNodeGroup
    args = {"zone": "us-central1-a", "size": 2}
    in_place = {"labels": {"team": "a"}}
    replacing = {"size": 3}

    def needs(self):
        return {"template": gcp.ComputeNodeTemplate("n2", **TestNodeTemplate.args)}


class TestGardenerClass(KindContract):
    component = gardener.MachineClass
    args = {
        "provider": "AWS",
        "provider_spec": {"machineType": "m5.large"},
        "secret_ref": {"name": "a"},
    }
    in_place = {"labels": {"team": "a"}}


class TestGardenerDeployment(HolderContract):
    component = gardener.MachineDeployment
    args = {"size": 2}
    in_place = {"size": 3}

    def needs(self):
        return {"machine_class": gardener.MachineClass("large", **TestGardenerClass.args)}


class TestLegacyClass(KindContract):
    component = capi_legacy.MachineClass
    args = {"provider_spec": CLOUD, "capacity": {"cpu": 8, "memory": "32Gi"}}
    in_place = {"labels": {"team": "a"}}


class TestLegacyDeployment(HolderContract):
    component = capi_legacy.MachineDeployment
    args = {"size": 2, "versions": {"kubelet": "v1.14.4"}}
    in_place = {"size": 3}

    def needs(self):
        return {"machine_class": capi_legacy.MachineClass("large", **TestLegacyClass.args)}


class TestServerClass(HolderContract):
    component = sidero.ServerClass
    args = {"match_labels": {"role": "storage"}}
    in_place = {"labels": {"team": "a"}}
    live = (
        racks.server("a", {"role": "storage"}, in_use=True).body,
        racks.binding("a", "sample").body,
    )


class TestTemplate(KindContract):
    component = capi.Template
    args = {
        "kind": "AWSMachineTemplate",
        "api_version": "infrastructure.cluster.x-k8s.io/v1beta2",
        "spec": {"instanceType": "m5.large"},
    }
    in_place = {"labels": {"team": "a"}}
    replacing = {"spec": {"instanceType": "m5.xlarge"}}


class TestMetalTemplate(KindContract):
    component = sidero.MetalMachineTemplate
    args = {"server": "a"}
    in_place = {"labels": {"team": "a"}}
    replacing = {"server": "b"}


class TestCapiDeployment(HolderContract):
    component = capi.MachineDeployment
    args = {"cluster": "weu", "size": 2, "bootstrap_secret": "boot", "max_surge": "50%"}
    in_place = {"size": 3}

    def needs(self):
        return {"infrastructure": capi.Template("large", **TestTemplate.args)}


class TestEc2Class(KindContract):
    component = karpenter.EC2NodeClass
    args = EC2 | {"tags": {"team": "a1"}}
    in_place = {"tags": {"team": "b"}}


class TestAksClass(KindContract):
    component = karpenter.AKSNodeClass
    args = {"max_pods": 30}
    in_place = {"max_pods": 60}


class TestNodePool(HolderContract):
    component = karpenter.NodePool
    args = {"requirements": [], "node_labels": {"team": "a1"}, "budgets": [{"nodes": "2"}]}
    in_place = {"weight": 2}
    replacing = {"size": 3}

    def needs(self):
        return {"node_class": karpenter.EC2NodeClass("standard", **TestEc2Class.args)}


@pytest.mark.parametrize(
    ("suite", "kind", "files"),
    [
        (TestAksPool, "AzureASOManagedMachinePool", "azure/azureasomanagedmachinepools.*"),
        (TestAksPool, "MachinePool", "azure/machinepools.*"),
        (TestAksPool, "ManagedClustersAgentPool", "azure/managedclustersagentpools.*"),
        (TestNodeGroup, "ComputeNodeGroup", "gcp/computenodegroups.*"),
        (TestGardenerDeployment, "MachineDeployment", "*/machine.sapcloud.io_machinedeployments.*"),
        (TestLegacyDeployment, "MachineDeployment", "*/cluster.k8s.io_machinedeployments.*"),
        (TestCapiDeployment, "MachineDeployment", "*/*cluster.x-k8s.io_machinedeployments.*"),
    ],
)
def test_every_field_of_the_upstream_crds_is_classified(suite, kind, files):
    """But for the versions that nodeplan refuses to write."""
    left = {
        (file.name, version): suite().unclassified(kind, schema)
        for file in shared("upstream/crds").glob(files)
        for version, schema in read_crd_versions(file).items()
        if version not in ("v1alpha3", "v1alpha4") and not version.endswith("storage")
    }
    assert left and not {where: fields for where, fields in left.items() if fields}


def test_no_kind_is_left_out():
    suites = [each for name, each in globals().items() if name.startswith("Test")]
    assert {suite.component.kind for suite in suites} == {
        kind for kind in registry.list_kinds() if not kind.is_view
    }


@pytest.mark.parametrize(
    ("hook", "result", "said"),
    [
        (
            "new_machine",
            MachineSpec(type="m5"),
            "new_machine().type is 'm5', and must be MachineType",
        ),
        ("new_machine", MachineSpec(size={"vcpus": "8"}), "new_machine().size['vcpus'] is '8'"),
        ("new_machine", MachineSpec(size={"cpus": 8}), "must be NodeSize or None"),
        ("machines", [Machines(created="today")], "machines()[0].created is 'today'"),
        ("declared_count", "2", "declared_count() is '2', and must be int or None"),
        ("pace", (1, 0), "must be Pace or None"),
        ("rollout", Rollout(impact="replace"), "must be 'roll' or 'new-only' or 'recreate'"),
        ("retirement_steps", "Drain it.", "must be Sequence"),
        ("links", Links(goes_first=lambda: "yes"), "links().goes_first is 'yes'"),
    ],
)
def test_a_hook_that_returns_the_wrong_type_is_named(monkeypatch, hook, result, said):
    suite = TestNodeGroup()
    monkeypatch.setattr(type(suite.component.kind), hook, lambda *_: result)
    with pytest.raises(AssertionError, match=re.escape(said)):
        suite.test_every_hook_returns_its_type()
