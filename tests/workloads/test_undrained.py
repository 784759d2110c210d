"""Pods that go without a drain, volumes that go with a node, and taints that do not stay."""

import pytest

from nodeplan.kinds.nodes import Drain, NewNode, Taint
from nodeplan.testing import plan_between
from nodeplan.workloads.arrivals import Arrivals
from nodeplan.workloads.forecast import forecast
from nodeplan.workloads.inventory import Inventory
from nodeplan.workloads.stranding import NodeChange
from tests.azure.pools import agent_pool, pool
from tests.workloads.clusters import (
    BIGGER,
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

TAINTED = aks(node_taints=["db=yes:NoExecute"])
SPARE = [node("c", "other")]


def test_a_noexecute_taint_evicts_at_once_and_past_the_budget():
    db = pods("db", "aab"), [budget("db", maxUnavailable=1)]
    result = foreseen(aks(), TAINTED, two_nodes(), SPARE, pods("agent", "a", kind="DaemonSet"), *db)
    assert (result.evicted, result.undrained, result.stranded, result.blocked) == (3, 3, (), ())
    reason = "is not asked: the taint db=yes:NoExecute evicts its pods at once"
    assert said(result.bypassed) == [("db", 3, True, reason)]


@pytest.mark.parametrize(
    ("toleration", "evicted"),
    [
        ({"key": "db", "value": "yes"}, 0),
        ({"operator": "Exists"}, 0),
        ({"key": "db", "operator": "Exists", "effect": "NoSchedule"}, 1),
        ({"key": "db", "operator": "Exists", "tolerationSeconds": 0}, 1),
    ],
)
def test_only_a_lasting_toleration_keeps_a_pod(toleration, evicted):
    web = pods("web", "a", tolerations=[toleration])
    assert foreseen(aks(), TAINTED, two_nodes(), SPARE, web).evicted == evicted


def test_a_taint_strands_pods_and_takes_no_volume():
    result = foreseen(aks(), TAINTED, two_nodes(), with_volume("db", "a", "metadata.name", "a"))
    assert said(result.findings) == [("db", 1, True, "does not tolerate db=yes:NoExecute")]
    assert result.volumes_lost == 0


@pytest.mark.parametrize("before", [TAINTED, aks(node_taints=["db=yes:NoExecute"], size=1)])
def test_a_taint_that_the_nodes_have_evicts_nothing(before):
    plan = plan_between(before, TAINTED, workloads=[*two_nodes(), *pods("web", "a")])
    assert plan.pools[0].workloads is None
    assert "taint-evicts-pods" not in {each.code for each in plan.diagnostics}


def drained(drain, *manifests):
    inventory = Inventory([*two_nodes(), *SPARE, *(each for some in manifests for each in some)])
    going = [inventory.nodes[name] for name in "ab"]
    change = NodeChange(pool="p", drained=going, drains=dict.fromkeys("ab", drain))
    return forecast(inventory, [change])["p"]


@pytest.mark.parametrize(
    ("drain", "undrained", "blocked", "bypassed"),
    [
        (Drain(), 0, [True], []),
        (Drain(skipped_pods={"app": "other"}), 0, [True], []),
        (Drain(skipped_pods={"app": "db"}), 2, [], [True]),
        (Drain(happens=False), 2, [], [True]),
        (Drain(happens=None), 0, [False], [False]),
    ],
)
def test_a_budget_blocks_only_a_drain_that_asks_it(drain, undrained, blocked, bypassed):
    result = drained(drain, pods("db", "ab"), [budget("db", maxUnavailable=0)])
    assert result.undrained == undrained
    assert [each.certain for each in result.blocked] == blocked
    assert [each.certain for each in result.bypassed] == bypassed


def test_undrained_nodes_that_go_one_by_one_may_keep_a_budget():
    result = drained(Drain(happens=False), pods("db", "ab"), [budget("db", maxUnavailable=1)])
    assert [each.certain for each in result.bypassed] == [False]


@pytest.mark.parametrize(
    ("key", "value", "lost"),
    [("disks.example/place", "a", 1), ("lvm.example/nodeid", "7f3", 1), (ZONE, "weu-1", 0)],
)
def test_a_volume_is_local_under_any_key_that_names_one_node(key, value, lost):
    nodes = [node("a", labels={key: value}), node("b", labels={key: "elsewhere"})]
    result = foreseen(aks(), aks(**BIGGER), nodes, with_volume("db", "a", key, value))
    assert (result.volumes_lost, len(result.data_lost)) == (lost, lost)


def test_a_local_volume_goes_though_no_pod_uses_it():
    result = drained(Drain(), with_volume("db", "a", "metadata.name", "a")[1:])
    assert said(result.data_lost) == [("db", 0, True, "loses its local volume on 1 node")]
    assert result.volumes_lost == 1


@pytest.mark.parametrize(("copies", "lost"), [("ab", 1), ("ac", 0)])
def test_a_replicated_volume_goes_with_its_last_copy(copies, lost):
    *users, volume = with_volume("db", "a", "metadata.name", "a")
    (term,) = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    term["matchExpressions"][0]["values"] = list(copies)
    assert drained(Drain(), users, [volume]).volumes_lost == lost


@pytest.mark.parametrize(
    ("key", "joined_with_it", "still_on", "stays"),
    [
        ("net.example/setup", True, "", False),
        ("net.example/setup", True, "b", False),
        ("dedicated", True, "ab", True),
        ("dedicated", False, "", True),
        ("net.example/agent-not-ready", False, "", False),
    ],
)
def test_a_join_taint_stays_unless_something_removes_it(key, joined_with_it, still_on, stays):
    wire = {"key": key, "effect": "NoSchedule"}
    kin = Inventory(node(name, taints=[wire] * (name in still_on)) for name in "ab").nodes.values()
    declared = NewNode(join_taints=[Taint(key, "", "NoSchedule")])
    was = declared if joined_with_it else NewNode()
    arrivals = Arrivals(declared=declared, count=1, existing=list(kin), existing_declared=was)
    (new,) = arrivals.make_at_best("p", 1, kin)
    assert bool(new.taints) == stays


def test_a_label_of_the_old_vm_size_is_not_counted_on():
    cores = {"kubernetes.azure.com/sku-cpu": "4"}
    manifests = two_nodes(labels=cores), pods("web", "a", nodeSelector=cores)
    assert len(foreseen(aks(), aks(**BIGGER), *manifests).stranded) == 1
    assert foreseen(aks(), aks(version="v1.33.3"), *manifests).stranded == ()


@pytest.mark.parametrize(
    ("after", "allowed", "refused"),
    [(BIGGER, 0, True), (BIGGER, 1, False), ({"version": "v1.33.3"}, 0, False)],
)
def test_an_aks_pool_is_not_emptied_into_a_drain_that_is_certain_to_block(after, allowed, refused):
    cluster = [*two_nodes(), *pods("db", "ab"), budget("db", maxUnavailable=allowed)]
    plan = plan_between(aks(), aks(**after), workloads=cluster)
    errors = [each for each in plan.diagnostics if each.severity == "error"]
    assert [each.code for each in errors] == ["drain-blocked"] * refused
    assert all("Azure does not say that a scale-down waits" in each.detail for each in errors)


def test_a_pool_that_is_taken_over_at_a_smaller_size_evicts_pods():
    running = agent_pool(pool(size=2, vm_size="Standard_D4s_v5")).body
    result = foreseen(None, aks(size=1, adopt=True), two_nodes(), pods("web", "ab"), live=[running])
    assert (result.evicted, result.exact) == (1, False)


@pytest.mark.parametrize(
    ("key", "value", "needed"), [("metadata.name", "a", True), (ZONE, "weu-1", False)]
)
def test_a_volume_that_is_certain_to_go_needs_consent(key, value, needed):
    objects = [*two_nodes(), *with_volume("db", "a", key, value)]
    plan = plan_between(aks(), aks(**BIGGER), workloads=objects)
    assert bool(plan.missing_consent) == needed
    assert not needed or plan.pools[0].consent_cause.code == "loses-volumes"
