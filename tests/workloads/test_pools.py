"""How each family finds its Nodes, and what the plan makes of the forecast."""

import json
import socket

import pytest

from nodeplan import capi_legacy, gardener, gcp
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.inputs import Options, Settings
from nodeplan.plan.workloads import foresee
from nodeplan.stack.configuration import read_stack_settings
from nodeplan.testing import plan_between, plans
from nodeplan.workloads.inventory import Inventory
from tests.plan.test_policy import pools
from tests.plan.worlds import World
from tests.workloads.clusters import BIGGER, aks, foreseen, node, pods, said, two_nodes

ENFORCE = {"nodeplan:workloadPolicy": "enforce"}
PINNED = [*two_nodes(), *pods("web", "a", nodeSelector={"agentpool": "batch"})]


def codes(plan):
    ours = (each for each in plan.diagnostics if each.code.startswith(("workload", "unchecked")))
    return [each.code for each in ours]


def machine(group, name, labels, **parts):
    metadata = {"name": name, "namespace": "fleet", "labels": labels}
    return {"apiVersion": f"{group}/v1alpha1", "kind": "Machine", "metadata": metadata, **parts}


def test_a_gardener_machine_names_its_node_by_label_or_provider_id():
    def program(gib):
        template = {"instance_type": f"m{gib}", "region": "north", "zone": "north-1"}
        large = gardener.MachineClass(
            "large",
            namespace="fleet",
            provider="OpenStack",
            provider_spec={"flavorName": f"m{gib}"},
            secret_ref={"name": "cloud"},
            node_template=template | {"capacity": {"cpu": 4, "memory": f"{gib}Gi", "gpu": 0}},
            rotate=True,
        )
        gardener.MachineDeployment("batch", namespace="fleet", machine_class=large, size=2)

    live = [
        machine("machine.sapcloud.io", "one", {"name": "batch", "node": "a"}),
        machine("machine.sapcloud.io", "two", {"name": "batch"}, spec={"providerID": "os:///B"}),
        machine("machine.sapcloud.io", "three", {"name": "other", "node": "c"}),
    ]
    nodes = [node("a"), node("b", providerID="os:///b"), node("c")]
    web = pods("web", "abc", asks={"memory": "10Gi"})
    result = foreseen(lambda: program(16), lambda: program(8), nodes, web, live=live)
    assert (result.evicted, said(result.stranded)[0][:3]) == (2, ("web", 2, True))


def test_a_legacy_machine_names_its_node_by_reference():
    def program(labels):
        return lambda: capi_legacy.MachineDeployment(
            "batch",
            namespace="fleet",
            provider_spec={"flavor": "large"},
            size=1,
            selector={"match_labels": {"pool": "batch"}},
            node_metadata={"labels": labels},
        )

    live = [machine("cluster.k8s.io", "one", {"pool": "batch"}, status={"nodeRef": {"name": "a"}})]
    manifests = [node("a", labels={"team": "ml"})], pods("web", "a", nodeSelector={"team": "ml"})
    result = foreseen(program({"team": "ml"}), program({"team": "ai"}), *manifests, live=live)
    assert said(result.stranded) == [("web", 1, True, "selects team=ml")]


def hosts():
    template = {"external": "projects/p/regions/us-central1/nodeTemplates/n2"}
    gcp.ComputeNodeGroup(
        "hosts", namespace="fleet", zone="us-central1-a", template=template, size=1
    )


@pytest.mark.parametrize(
    ("before", "why"), [(hosts, "cannot tell which Nodes"), (aks(), "has no Node of batch")]
)
def test_a_pool_whose_nodes_are_not_found_is_unchecked(before, why):
    strangers = [node("c", "other")]
    plan = plan_between(before, None, workloads=strangers)
    assert plan.pools[0].workloads is None and not plan.failed
    assert [each.code for each in plan.diagnostics if why in each.detail] == ["unchecked"]
    enforced = plan_between(before, None, workloads=strangers, config=ENFORCE)
    assert codes(enforced) == ["unchecked", "workload-policy"]


def test_nothing_is_said_of_a_pool_that_loses_no_machine():
    assert plan_between(aks(), aks(size=3), workloads=PINNED).pools[0].workloads is None
    assert plan_between(aks(), aks(**BIGGER)).pools[0].workloads is None


def test_only_a_certain_finding_under_enforce_fails_the_plan():
    warned = plan_between(aks(), aks(**BIGGER), workloads=PINNED)
    assert (warned.failed, codes(warned)) == (False, ["workloads-at-risk"])
    refused = plan_between(aks(), aks(**BIGGER), workloads=PINNED, config=ENFORCE)
    assert (refused.failed, codes(refused)) == (True, ["workload-policy"])
    scratch = [*two_nodes(), *pods("web", "a", volumes=[{"name": "tmp", "emptyDir": {}}])]
    possible = plan_between(aks(), aks(**BIGGER), workloads=scratch, config=ENFORCE)
    assert (possible.failed, codes(possible)) == (False, ["workloads-at-risk"])


def test_workloads_that_fit_singly_and_not_together_are_refused():
    three = [pod for name in "xyz" for pod in pods(name, "a", asks={"memory": "4Gi"})]
    smaller = aks(vm_size="Standard_D2s_v5", size=1, rotate=True)
    plan = plan_between(aks(), smaller, workloads=[*two_nodes(), *three], config=ENFORCE)
    result = plan.pools[0].workloads
    assert [each.certain for each in result.stranded] == [False] * 3
    assert result.shortfall.startswith("3 pods need 12Gi of memory, and at most 8Gi of memory")
    assert codes(plan) == ["workload-policy"]


@pytest.mark.parametrize(
    "config",
    [
        {"nodeplan:workloadContexts": "prod"},
        {"nodeplan:workloadContexts": '["prod"]'},
        {"nodeplan:workloadContexts": '{"fleet": {"weu": "prod"}}'},
        {"nodeplan:workloadPolicy": "enforced"},
    ],
)
def test_a_wrong_setting_is_refused_by_name(config):
    (problem,) = read_stack_settings("fleet", "dev", config, Options())[1]
    assert problem.code == "invalid-config" and next(iter(config)) in problem.detail


def test_a_malformed_manifest_is_named():
    with pytest.raises(NodeplanError, match="Pod web-0 is not valid: 'lots' is not a quantity"):
        plan_between(aks(), None, workloads=pods("web", "a", asks={"cpu": "lots"}))


def rotation(contexts, read, after=BIGGER):
    """The diagnostics and the draft of a change to one AKS pool, with these contexts."""
    drafts = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "foresee", lambda made, *_: drafts.extend(made) or [])
        plan_between(aks(), aks(**after), workloads=[])
    settings = Settings(project="fleet", stack="dev", workload_contexts=contexts)
    return foresee(drafts, settings, read), drafts[0].pools[0].plan.workloads


@pytest.mark.parametrize(
    ("contexts", "after", "read", "warned"),
    [
        ({"fleet": "wide", "fleet/weu": "exact"}, BIGGER, ["exact"], []),
        ({"fleet": "wide"}, BIGGER, ["wide"], []),
        ({"fleet": "wide"}, {"size": 3}, [], []),
        ({"fleet/wue": "exact"}, BIGGER, [], ["Did you mean fleet/weu?"]),
        ({}, BIGGER, [], []),
    ],
)
def test_a_cluster_is_read_only_if_it_is_named_and_loses_machines(contexts, after, read, warned):
    asked = []
    found, result = rotation(
        contexts, lambda name: asked.append(name) or Inventory(two_nodes()), after
    )
    assert (asked, [each.fix for each in found], bool(result)) == (read, warned, bool(read))


def test_a_cluster_that_does_not_answer_is_unchecked():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = {
            "clusters": [{"name": "it", "cluster": {"server": server}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        }
        (found,), result = rotation({"fleet": "it"}, WorkloadClusters(json.dumps(kubeconfig)).read)
    assert (found.code, result) == ("unchecked", None) and "does not answer" in found.detail


def test_a_workload_that_is_not_as_the_api_gives_it_is_named():
    broken = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": "none"}
    with pytest.raises(NodeplanError, match=r"(?s)invalid-workload.*Pod web is not valid"):
        Inventory([broken])


def test_a_budget_whose_share_is_no_number_is_named():
    budget = {"kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
    with pytest.raises(NodeplanError, match="PodDisruptionBudget web is not valid"):
        Inventory([budget | {"spec": {"minAvailable": "half"}}])


def test_a_key_of_the_workload_contexts_that_fits_no_pool_is_reported():
    config = {"nodeplan:workloadContexts": {"fleet/wue": "prod"}}
    _, inputs, draft = World(pools(a=2), config).draft(pools(a=2))
    (said,) = foresee([draft], inputs.settings, lambda context: Inventory([]))
    assert (said.code, said.fix) == ("unused-workload-context", "Did you mean fleet/weu?")
