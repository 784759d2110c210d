"""The pods of a NodePool's nodes, and the room that a NodePool makes for those of other pools."""

import pytest

from tests.karpenter.pools import (
    REFERENCE,
    SORT,
    TYPE,
    claim,
    conditions,
    general,
    head,
    needs,
    program,
)
from tests.workloads.clusters import (
    HOST,
    REQUIRED,
    ZONE,
    aks,
    budget,
    foreseen,
    node,
    pods,
    said,
    two_nodes,
    with_volume,
)

PIN = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
EDITED = program(node_labels={"team": "a"})


def node_pool(*requirements, labels=None, taints=None, status=None, **spec):
    claim = {"nodeClassRef": REFERENCE, "requirements": list(requirements), "taints": taints}
    template = {"metadata": {"labels": labels}, "spec": claim}
    return head("NodePool", "spare") | {"spec": {"template": template, **spec}, "status": status}


def certainties(*manifests):
    """For the pods of an AKS pool that is deleted."""
    found = foreseen(aks(), None, two_nodes(labels={ZONE: "a"}), *manifests)
    return [each.certain for each in found.stranded]


@pytest.mark.parametrize(
    ("pool", "pod", "expected"),
    [
        (node_pool(), {}, []),
        (node_pool(), {"nodeSelector": {"kubernetes.io/os": "linux"}}, []),
        (node_pool(), {"nodeSelector": {"agentpool": "batch"}}, [True]),
        (node_pool(), {"nodeSelector": {TYPE: "m5.large"}}, [False]),
        (node_pool(labels={"team": "a"}), {"nodeSelector": {"team": "a"}}, []),
        (node_pool(labels={"team": "a"}), {"nodeSelector": {"team": "b"}}, [True]),
        (node_pool(needs("team", "In", "a", "b")), {"nodeSelector": {"team": "b"}}, []),
        (node_pool(needs(SORT, "In", "spot")), {"nodeSelector": {SORT: "on-demand"}}, [True]),
        (node_pool(taints=[{"key": "gpu", "effect": "NoSchedule"}]), {}, [True]),
        (
            node_pool(taints=[{"key": "gpu", "effect": "NoSchedule"}]),
            {"tolerations": [{"operator": "Exists"}]},
            [],
        ),
        (node_pool(needs(TYPE, "In", "m5.large")), {"asks": {"cpu": "3"}}, [True]),
        (node_pool(needs("karpenter.k8s.aws/instance-cpu", "Lt", "9")), {"asks": {"cpu": "3"}}, []),
        (node_pool(), {"asks": {"nvidia.com/gpu": "1"}}, [False]),
        (node_pool(limits={"cpu": 8}, status={"resources": {"cpu": "8"}}), {}, [True]),
        (
            node_pool(limits={"cpu": 8}, status={"resources": {"cpu": "6"}}),
            {"asks": {"cpu": "3"}},
            [True],
        ),
        (node_pool(limits={"cpu": 4}), {"asks": {"cpu": "3"}}, [False]),
        (node_pool(limits={"cpu": 8}), {"asks": {"cpu": "3"}}, []),
        (node_pool(replicas=2, status={"nodes": 2}), {}, [True]),
        (node_pool(status=conditions(Ready="no class")), {}, [False]),
    ],
)
def test_a_node_pool_is_headroom_within_its_requirements_taints_and_limits(pool, pod, expected):
    assert certainties(pods("web", "ab", **pod)) == [True]
    assert certainties(pods("web", "ab", **pod), [pool]) == expected


def test_it_makes_a_node_for_each_pod_that_needs_one_and_in_a_volumes_zone():
    apart = [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOST}]
    web = pods("web", "ab", affinity={"podAntiAffinity": {REQUIRED: apart}})
    data = with_volume("db", "a", ZONE, "a")
    assert certainties(web, data, [node_pool()]) == []
    assert certainties(web, [node_pool(limits={"nodes": 1})]) == [True]
    assert certainties(data, [node_pool(needs(ZONE, "In", "b"))]) == [True]


def test_another_projects_node_pool_is_no_headroom():
    other = node_pool() | {"apiVersion": "hypershift.openshift.io/v1beta1"}
    assert certainties(pods("web", "ab"), [other]) == [True]


def forecast(after, *manifests, running=None, pinned=False):
    nodes = [node(f"node-{n}", labels={"karpenter.sh/nodepool": "general"}) for n in "xy"]
    nodes[0]["metadata"] |= PIN if pinned else {}
    running = running or [claim("x", labels={SORT: "spot"}), claim("y")]
    everything = [*nodes, *(each for some in manifests for each in some)]
    return general(program(), after, running, workloads=everything).workloads


def test_only_the_pods_of_the_drifted_claims_are_evicted():
    web = pods("web", ["node-x", "node-y", "node-y"])
    partly = forecast(program(requirements=[needs(SORT, "NotIn", "spot")]), web)
    assert (partly.evicted, partly.exact, partly.findings) == (1, True, ())
    assert forecast(EDITED, web).evicted == 3


def test_the_pods_of_nodes_that_are_out_of_service_are_checked_too():
    down = [claim(name, **conditions("Launched")) for name in "xy"]
    assert forecast(program(names=()), pods("web", ["node-x"]), running=down).evicted == 1


def test_a_deleted_pool_makes_no_room_and_its_successor_does():
    web, live = pods("web", ["node-x"]), [node_pool() | head("NodePool", "general")]
    assert [each.certain for each in forecast(program(names=()), web, live).stranded] == [True]
    assert forecast(program(names=("renamed",)), web, live).stranded == ()


def test_a_budget_a_pod_or_a_node_keeps_the_rollout_from_ending():
    web, job = pods("web", ["node-x"]), pods("job", ["node-y"], metadata=PIN)
    assert said(forecast(EDITED, web, job, [budget("web", minAvailable=1)]).blocked) == [
        ("job", 1, True, "has the annotation do-not-disrupt"),
        ("web", 1, True, "allows 0 disruptions"),
    ]
    assert said(forecast(EDITED, web, pinned=True).blocked) == [
        ("web", 1, True, "runs on node-x, which has the annotation do-not-disrupt")
    ]
    assert forecast(program(names=("renamed",)), web, pinned=True).blocked == ()
    timed = [claim(name, spec={"terminationGracePeriod": "1h"}) for name in "xy"]
    (finding,) = forecast(EDITED, job, running=timed).blocked
    assert finding.reason.endswith("but terminationGracePeriod ends the drain after 1h")
    timed[1]["spec"]["terminationGracePeriod"] = "30m"
    (finding,) = forecast(EDITED, job, running=timed).blocked
    assert finding.reason.endswith("ends the drain after 30m")
