import pytest

from tests.workloads.clusters import (
    BIGGER,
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

SMALLER = {"vm_size": "Standard_D2s_v5", "rotate": True}
UNPROMISED = "Azure does not say that a scale-down waits for it"
NO_ROOM = "which no node that suits it has free"


def rotated(*manifests, **args):
    return foreseen(aks(), aks(**BIGGER | args), two_nodes(), *manifests)


def rolled(*manifests):
    return foreseen(aks(), aks(version="v1.33.3"), two_nodes(), *manifests)


def test_only_running_pods_that_a_drain_would_move_are_evicted():
    result = rotated(
        pods("web", "aab", nodeSelector={"kubernetes.io/os": "linux"}),
        pods("db", "a", kind="StatefulSet"),
        pods("agent", "ab", kind="DaemonSet"),
        pods(
            "static", "a", kind=None, metadata={"annotations": {"kubernetes.io/config.mirror": ""}}
        ),
        pods("done", "a", kind="Job", status={"phase": "Succeeded"}),
        pods("going", "a", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        [node("c", "other")],
        pods("elsewhere", "c"),
    )
    assert (result.evicted, result.owners, result.exact, result.findings) == (4, 2, True, ())


def test_a_pod_that_selects_the_old_pools_name_is_stranded():
    (finding,) = rotated(pods("trainer", "aab", nodeSelector={"agentpool": "batch"})).stranded
    assert str(finding) == "Deployment apps/trainer selects agentpool=batch"
    assert (finding.pods, finding.certain) == (3, True)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"team": "ml"}, {"team": "ml"}, []),
        ({"team": "ml"}, None, [("web", 1, True, "selects team=ml")]),
        (None, None, [("web", 1, False, "selects team=ml")]),
        (None, {"team": "ml"}, []),
    ],
)
def test_a_label_is_certainly_gone_only_if_a_declaration_set_it(before, after, expected):
    manifests = two_nodes(labels={"team": "ml"}), pods("web", "a", nodeSelector={"team": "ml"})
    result = foreseen(aks(node_labels=before), aks(node_labels=after, **BIGGER), *manifests)
    assert said(result.stranded) == expected


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"node_taints": ["gpu=yes:NoSchedule"]}, "does not tolerate gpu=yes:NoSchedule"),
        (
            {"scale_set_priority": "Spot"},
            "does not tolerate kubernetes.azure.com/scalesetpriority=spot:NoSchedule",
        ),
        ({"vm_size": "Standard_D8ps_v5"}, "selects kubernetes.io/arch=amd64"),
        (SMALLER, f"needs 10Gi of memory, {NO_ROOM}"),
    ],
)
def test_what_the_new_pool_lacks_is_named(change, reason):
    web = pods("web", "a", asks={"memory": "10Gi"}, nodeSelector={"kubernetes.io/arch": "amd64"})
    assert said(rotated(web, **change).stranded) == [("web", 1, True, reason)]


def test_a_fit_that_depends_on_the_new_allocatable_is_only_possible():
    result = rotated(pods("web", "a", asks={"memory": "7Gi"}), **SMALLER)
    assert said(result.stranded) == [("web", 1, False, f"needs 7Gi of memory, {NO_ROOM}")]


def test_a_resource_that_new_nodes_may_lack_is_called_unknown():
    result = rotated(pods("web", "a", asks={"example.com/fpga": "1"}))
    reason = "needs 1 example.com/fpga, and what new nodes offer is not known"
    assert said(result.stranded) == [("web", 1, False, reason)]


def test_a_roll_knows_its_allocatable_from_the_nodes_that_it_replaces():
    full = pods("web", "ab", asks={"cpu": "3860m", "memory": "14Gi"})
    result = foreseen(aks(), aks(version="v1.33.3"), two_nodes(), full)
    assert (result.evicted, result.stranded) == (2, ())


@pytest.mark.parametrize(("selector", "stranded"), [({}, 1), ({"agentpool": "batch"}, 0)])
def test_a_daemon_set_takes_its_share_of_the_new_nodes_that_it_selects(selector, stranded):
    (pod,) = pods("agent", [None], asks={"memory": "4Gi"}, nodeSelector=selector)
    agent = pod | {"kind": "DaemonSet", "spec": {"template": {"spec": pod["spec"]}}}
    result = rotated([agent], pods("web", "a", asks={"memory": "5Gi"}), **SMALLER)
    assert [each.certain for each in result.stranded] == [True] * stranded


def test_a_zonal_volume_needs_its_zone():
    nodes = [node("a", labels={ZONE: "weu-1"}), node("b", labels={ZONE: "weu-2"})]
    manifests = (
        nodes,
        with_volume("one", "a", ZONE, "weu-1"),
        with_volume("two", "b", ZONE, "weu-2"),
    )
    before, after = aks(availability_zones=["1", "2"]), aks(availability_zones=["2"], **BIGGER)
    result = foreseen(before, after, *manifests)
    assert said(result.stranded) == [("one", 1, True, f"has a volume that needs {ZONE}=weu-1")]
    assert result.data_lost == ()


def test_replicas_that_keep_apart_are_counted_against_the_nodes():
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOST}
    web = pods("web", "ab", affinity={"podAntiAffinity": {REQUIRED: [term]}})
    reason = f"has room for 1 of 2 pods, given its pod anti-affinity on {HOST}"
    assert said(rotated(web, size=1).stranded) == [("web", 1, True, reason)]
    assert rotated(web, size={"min": 1, "max": 2}).stranded == ()


def test_all_of_a_plans_changes_count_together():
    nodes = [*two_nodes(), node("c", "spare"), node("d", "spare")]
    web = pods("web", "abcd", asks={"cpu": "3"})

    def before():
        aks()(), aks("spare")()

    assert said(foreseen(before, aks("spare"), nodes, web).stranded)[0][:3] == ("web", 2, True)
    assert foreseen(before, aks("spare", size=4), nodes, web).stranded == ()
    tainted = aks("spare", size=4, node_taints=["a=b:NoSchedule"])
    result = foreseen(before, tainted, nodes, pods("web", "a"))
    assert said(result.stranded) == [("web", 1, True, "does not tolerate a=b:NoSchedule")]


def test_nothing_is_certain_while_a_shrink_may_take_another_node():
    result = foreseen(
        aks(),
        aks(size=1),
        two_nodes(),
        pods("web", "aaa"),
        with_volume("cache", "b", HOST, "b"),
        [budget("web", maxUnavailable=0)],
    )
    assert (result.evicted, result.exact) == (3, False)
    assert said(result.findings) == [
        ("cache", 1, False, f"has a volume that needs {HOST}=b"),
        ("web", 3, False, f"allows 0 disruptions, but {UNPROMISED}"),
        ("cache", 1, False, "may lose its local volume on 1 node"),
    ]


@pytest.mark.parametrize(("priority", "certain"), [(0, True), (10, False)])
def test_a_pod_that_can_preempt_is_not_certainly_stranded(priority, certain):
    big = {"cpu": "3"}
    others = [node("c", "other"), *pods("filler", "c", asks=big)]
    result = foreseen(
        aks(), None, two_nodes(), others, pods("web", "a", asks=big, priority=priority)
    )
    assert [each.certain for each in result.stranded] == [certain]


@pytest.mark.parametrize(
    "spec",
    [
        {"schedulerName": "volcano"},
        {"resourceClaims": [{"name": "gpu"}]},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "unseen"}}]},
    ],
)
def test_what_is_not_modelled_is_never_passed(spec):
    assert [each.certain for each in rotated(pods("web", "a", **spec)).stranded] == [False]


@pytest.mark.parametrize(
    ("budgets", "reason"),
    [
        ([budget("db", minAvailable=2)], "allows 0 disruptions"),
        ([budget("db", minAvailable="51%")], "allows 0 disruptions"),
        ([budget("db", minAvailable="50%")], None),
        ([budget("db", maxUnavailable=1)], None),
        ([budget("other", maxUnavailable=0)], None),
        (
            [budget("db", maxUnavailable=1, status={"disruptionsAllowed": 0, "expectedPods": 3})],
            "allows 0 disruptions",
        ),
        (
            [budget("all", "db", maxUnavailable=1), budget("db", maxUnavailable=1)],
            "covers the same pods as all, and a pod with two cannot be evicted",
        ),
    ],
)
def test_a_budget_blocks_by_its_status_or_else_by_its_spec(budgets, reason):
    expected = [("db", 2, True, reason)] if reason else []
    assert said(rolled(pods("db", "ab"), budgets).blocked) == expected


def test_stranded_pods_use_up_their_budget():
    db = pods("db", "aab", nodeSelector={"set": "by hand"})
    reason = "allows 1 disruption, which pods that fit nowhere use up"
    assert said(rolled(db, [budget("db", maxUnavailable=1)]).blocked) == [("db", 3, True, reason)]


def test_what_is_lost_for_good_is_reported():
    expendable = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
    result = rotated(
        with_volume("cache", "a", HOST, "a"),
        pods("debug", "b", kind=None),
        pods("build", "ab", volumes=[{"name": "work", "emptyDir": {}}]),
        pods("marked", "a", volumes=[{"name": "work", "emptyDir": {}}], metadata=expendable),
        pods("proxy", "a", volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}]),
    )
    assert said(result.data_lost) == [
        ("cache", 1, True, "loses its local volume on 1 node"),
        ("debug-0", 1, True, "has no controller, so it is deleted for good"),
        ("build", 2, False, "may lose data in the emptyDir volume work"),
    ]
