"""A rotated pool that its stack has forgotten is imported as it was declared."""

import pytest

from nodeplan import capi_legacy, gardener, gcp
from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.model import marks
from nodeplan.model.objects import Objects
from nodeplan.plan.planner import plan_cluster
from nodeplan.runtime.collection import collect
from nodeplan_cli.importing import generate
from tests.azure.pools import draft, inputs, pool, sent
from tests.importing import roundtrip

HERE = {"namespace": "fleet"}
ROTATING = {"rotate": True, **HERE}


def fleet(name):
    aks = {"cluster": "weu", "version": "v1.33.2", "vm_size": "Standard_D8s_v5", "size": 2}
    AzureASOManagedMachinePool(name, rotate_on_version=True, **aks, **ROTATING)
    AzureASOManagedMachinePool("win", azure_name="web", os_type="Windows", **aks, **ROTATING)
    host = {"region": "us-central1", "node_type": "n2-node-80-640", "resource_id": "hosts"}
    template = gcp.ComputeNodeTemplate(name, **host, **ROTATING)
    gcp.ComputeNodeGroup(name, zone="us-central1-a", template=template, size=2, **ROTATING)
    spec = {"provider_spec": {"flavor": "large", "token": "made-up"}}
    large = gardener.MachineClass(
        name, provider="OpenStack", secret_ref={"name": "boot"}, **spec, **ROTATING
    )
    gardener.MachineDeployment("web", machine_class=large, size=2, **HERE)
    old = capi_legacy.MachineClass(name, **spec, **ROTATING)
    capi_legacy.MachineDeployment(
        "workers", machine_class=old, size=1, versions={"kubelet": "v1.14.4"}, **HERE
    )


def declarations(program, config=None):
    collected = collect(program, project="project", stack_name="test", config=config or {})
    assert collected.failure is None
    return collected.evaluation.declarations


def forgotten(*applied):
    manifests = (m for each in applied for m in sent(draft([], each)[0]).values())
    return [manifest.annotated({marks.OWNER: None, marks.RETAIN: "true"}) for manifest in manifests]


def as_written(manifest):
    fields = {"f:metadata": {"f:annotations": {f"f:{marks.RETAIN}": {}}}}
    return manifest.set("metadata.managedFields", [{"manager": "nodeplan", "fieldsV1": fields}])


def adopted(live):
    """The imported declarations, once it is clear that adopting them changes nothing."""
    result = generate(Objects(live))
    config = {f"project:{secret.key}": secret.text for secret in result.secrets}
    found = declarations(roundtrip.program(result), config)
    planned = plan_cluster(
        [each.build({}) for each in found], inputs({}, Objects(map(as_written, live)))
    )
    assert [each for each in planned.diagnostics if each.severity == "error"] == []
    assert [(each.action, list(each.fields)) for each in planned.changes] == [("adopt", [])] * len(
        live
    )
    assert "made-up" not in result.code
    return found


@pytest.mark.parametrize("name", ["general-purpose", "a-" + "long" * 15])
def test_every_kind_gets_its_name_and_rotate_back(name):
    def summary(found):
        shown = (
            "rotate",
            "rotate_on_version",
            "resource_id",
            "extra",
            "agent_pool",
            "machine_pool",
        )
        return {(each.kind, each.name): [each.args.get(n) for n in shown] for each in found}

    original = declarations(lambda: fleet(name))
    imported = adopted(forgotten(original))
    assert summary(imported) == summary(original)
    assert [each.args.get("azure_name") for each in imported if each.name == name] == [None] * 5


def test_a_retiring_predecessor_keeps_its_own_name():
    old, new = (forgotten([pool(rotate=True, max_pods=pods)]) for pods in (30, 50))
    retiring = [manifest.annotated({marks.RETIRING: "true"}) for manifest in old]
    found = {each.name: each.args["max_pods"] for each in adopted(retiring + new)}
    assert found == {"batch": 50, old[0].key.name: 30}
