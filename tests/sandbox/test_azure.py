import pytest

from tests.sandbox.manifests import ASO, CAPI, CAPZ, address, infra_pool, machine_pool
from tests.support.clusters import ApiError, eventually

MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
PAUSED = "cluster.x-k8s.io/paused"
POLICY = "serviceoperator.azure.com/reconcile-policy"


@pytest.fixture
def pool(sandbox, namespace):
    return Pool(sandbox, namespace)


class Pool:
    def __init__(self, sandbox, namespace):
        self.sandbox, self.namespace = sandbox, namespace

    def start(self, replicas=2, version="v1.33.2", **spec):
        self.sandbox.apply(infra_pool(self.namespace, **spec))
        self.sandbox.apply(machine_pool(self.namespace, version=version, replicas=replicas))

    def until(self, condition, api_version=CAPI, kind="MachinePool"):
        return self.sandbox.wait_for(api_version, kind, "batch", condition, self.namespace)

    def runs(self, count):
        return self.until(
            lambda o: (o["status"]["phase"], o["status"]["replicas"]) == ("Running", count)
        )

    def agent(self, condition):
        return self.until(condition, ASO, "ManagedClustersAgentPool")

    def infra(self, condition):
        return self.until(condition, CAPZ, "AzureASOManagedMachinePool")

    def refusal(self):
        found = self.agent(lambda o: o["status"]["conditions"][0]["severity"] == "Error")
        return found["status"]["conditions"][0]

    def lost(self):
        return [entry.drained for entry in self.sandbox.cloud.ledger(self.namespace, event="lost")]


def test_scaling_in_drains_and_deleting_does_not(sandbox, namespace, pool):
    pool.start(3)
    assert len(pool.runs(3)["spec"]["providerIDList"]) == 3
    sandbox.apply(machine_pool(namespace, replicas=2))
    sandbox.delete(**address(pool.runs(2)))
    assert sandbox.list(CAPZ, "AzureASOManagedMachinePool", namespace) == []
    assert pool.lost() == [True, False, False]


def test_a_foreground_deletion_can_leave_the_agent_pool_running(sandbox, namespace, pool):
    pool.start()
    pool.runs(2)
    # The pause makes sure that the collector comes before CAPZ, as it may at any time.
    infra = CAPZ, "AzureASOManagedMachinePool", "batch"
    sandbox.patch(*infra, {"metadata": {"annotations": {PAUSED: ""}}}, namespace)
    pool.infra(lambda o: not o["status"]["ready"])
    sandbox.delete(*infra, namespace, wait=False, policy="Foreground")
    pool.agent(
        lambda o: [r["kind"] for r in o["metadata"]["ownerReferences"]] == ["ManagedCluster"]
    )
    sandbox.patch(*infra, {"metadata": {"annotations": {PAUSED: None}}}, namespace)
    sandbox.wait_gone(*infra, namespace)
    assert "deletionTimestamp" not in pool.agent(bool)["metadata"] and pool.lost() == []


def test_a_scale_profile_decides_the_sizes_and_the_count(sandbox, namespace, pool):
    def profile(**counts):
        manual = [{"size": f"Standard_{size}_v5", "count": n} for size, n in counts.items()]
        return {"type": "VirtualMachines", "virtualMachinesProfile": {"scale": {"manual": manual}}}

    pool.start(1, **profile(D4s=2, D8s=1))
    pool.agent(lambda o: o["status"]["count"] == 3)
    pool.start(1, **profile(D8s=2))
    pool.agent(lambda o: o["status"]["count"] == 2)
    lost = sandbox.cloud.ledger(namespace, event="lost")
    assert [each.size for each in lost] == ["Standard_D4s_v5"] * 2


def test_an_upgrade_replaces_every_node_without_losing_capacity(sandbox, namespace, pool):
    sandbox.add_cluster(namespace, "weu", "v1.33.2")
    pool.start(3, "v1.32.5")
    assert pool.runs(3)["metadata"]["ownerReferences"][0]["kind"] == "Cluster"
    mark = sandbox.cloud.mark()
    sandbox.apply(machine_pool(namespace, replicas=3))
    pool.agent(lambda o: o["status"]["currentOrchestratorVersion"] == "1.33.2")
    totals = [ready.total() for ready in sandbox.cloud.ready_history(namespace, since=mark)]
    assert totals == [3, 4, 3, 4, 3, 4, 3]

    sandbox.apply(machine_pool(namespace, replicas=3, version="v1.34.0"))
    assert "newer than the control plane" in pool.refusal()["message"]


def test_a_fixed_field_is_stored_but_refused_until_it_is_reverted(sandbox, namespace, pool):
    pool.start()
    pool.runs(2)
    sandbox.apply(infra_pool(namespace, vmSize="Standard_D8s_v5"))
    assert pool.refusal()["reason"] == "PropertyChangeNotAllowed"
    pool.infra(lambda o: not o["status"]["ready"])
    sandbox.apply(infra_pool(namespace))
    pool.infra(lambda o: o["status"]["ready"])
    assert pool.lost() == []


def test_an_autoscaled_count_is_seeded_and_then_mirrored(sandbox, namespace, pool):
    pool.start(2, enableAutoScaling=True, minCount=1, maxCount=9)
    assert pool.runs(2)["metadata"]["annotations"][MANAGED_BY] == "aks"
    pool.agent(lambda o: "count" not in o["spec"])
    sandbox.autoscale(namespace, "batch", 5)
    assert pool.runs(5)["spec"]["replicas"] == 5
    with pytest.raises(ApiError, match="cluster-api-provider-azure-manager"):
        sandbox.apply(machine_pool(namespace, replicas=2), force=False)

    sandbox.apply(infra_pool(namespace))
    pool.until(lambda o: MANAGED_BY not in o["metadata"].get("annotations", {}))
    pool.agent(lambda o: o["spec"]["count"] == 5)
    assert pool.lost() == []


def test_dropping_replicas_scales_a_fixed_pool_to_one(sandbox, namespace, pool):
    pool.start(3)
    pool.runs(3)
    sandbox.apply(machine_pool(namespace))
    pool.runs(1)


def test_an_embedded_count_that_differs_shows_only_in_the_log(sandbox, namespace, pool):
    pool.start(2, count=4)
    log = sandbox.sandbox.status().logs / "simulated-controllers.log"
    eventually(lambda: f"{namespace}/batch: the embedded spec.count" in log.read_text())
    assert pool.infra(lambda o: o["status"])["status"] == {"ready": False}
    assert sandbox.list(ASO, "ManagedClustersAgentPool", namespace) == []


def test_a_detached_pool_is_acquired_with_its_nodes(sandbox, namespace, pool):
    pool.start(annotations={POLICY: "detach-on-delete"})
    first = pool.runs(2)
    sandbox.delete(**address(first))
    pool.start()
    assert pool.runs(2)["spec"]["providerIDList"] == first["spec"]["providerIDList"]


def test_a_paused_cluster_holds_changes_back(sandbox, namespace, pool):
    sandbox.add_cluster(namespace, "weu")
    pool.start()
    pool.runs(2)
    sandbox.patch(CAPI, "Cluster", "weu", {"spec": {"paused": True}}, namespace)
    pool.agent(lambda o: o["metadata"]["annotations"][POLICY] == "skip")
    sandbox.apply(machine_pool(namespace, replicas=4))
    pool.infra(lambda o: not o["status"]["ready"])
    assert sandbox.cloud.ready(namespace) == {"batch": 2}
    sandbox.patch(CAPI, "Cluster", "weu", {"spec": {"paused": None}}, namespace)
    pool.runs(4)


def test_nodes_that_are_not_ready_show_only_in_the_deprecated_count(sandbox, namespace, pool):
    sandbox.simulate(namespace, unready="Standard_D4s_v5")
    pool.start()
    status = pool.until(lambda o: o["status"]["phase"] == "ScalingUp")["status"]
    assert status["readyReplicas"] == 2
    assert "readyReplicas" not in status["deprecated"]["v1beta1"]
    sandbox.simulate(namespace, unready=None)
    assert pool.runs(2)["status"]["deprecated"]["v1beta1"]["readyReplicas"] == 2


def test_a_failed_pool_has_the_given_message_and_can_be_deleted(sandbox, namespace, pool):
    sandbox.simulate(namespace, fail="Standard_D4*", fail_message="Out of quota")
    pool.start()
    assert pool.refusal()["message"] == "Out of quota"
    sandbox.delete(CAPI, "MachinePool", "batch", namespace)
    assert sandbox.cloud.ledger(namespace) == []


def test_a_machine_pool_is_defaulted_and_converted(sandbox, namespace, pool):
    old = machine_pool(namespace, version="1.33.2") | {"apiVersion": "cluster.x-k8s.io/v1beta1"}
    machine = old["spec"]["template"]["spec"]
    del machine["infrastructureRef"]["apiGroup"]
    machine["infrastructureRef"]["apiVersion"] = "infrastructure.cluster.x-k8s.io/v1alpha1"
    machine["nodeDrainTimeout"] = "90s"
    sandbox.apply(infra_pool(namespace))
    sandbox.apply(old)

    stored = pool.runs(1)["spec"]["template"]["spec"]
    assert stored["version"] == "v1.33.2"
    assert stored["deletion"] == {"nodeDrainTimeoutSeconds": 90, "nodeDeletionTimeoutSeconds": 10}
    read = sandbox.apply(old, force=False)
    assert read["spec"]["template"]["spec"]["nodeDrainTimeout"] == "1m30s"
    assert read["spec"]["template"]["spec"]["infrastructureRef"]["apiVersion"] == CAPZ
    assert (read["status"]["infrastructureReady"], read["status"]["readyReplicas"]) == (True, 1)


@pytest.mark.parametrize(
    ("change", "text"),
    [({"cluster": "other"}, "field is immutable"), ({"version": "1.30"}, "semantic version")],
)
def test_admission_refuses_a_bad_machine_pool_on_a_dry_run(sandbox, namespace, change, text):
    sandbox.apply(machine_pool(namespace))
    with pytest.raises(ApiError, match=text) as refusal:
        sandbox.dry_run(machine_pool(namespace, **change))
    assert refusal.value.code == 422
