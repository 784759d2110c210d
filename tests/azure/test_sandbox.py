"""Plans and readiness against objects that simulated controllers really wrote back to.

The planned writes are applied directly, without Pulumi.
"""

import pytest

from nodeplan.azure.apis import AGENT_POOL, MACHINE_POOL
from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import AlsoCreated, Cluster
from nodeplan.files import declarable
from nodeplan.kinds.protocol import Unit
from nodeplan.model.marks import FIELD_MANAGER
from nodeplan.model.values import replace
from nodeplan.plan.planner import plan_cluster
from tests.azure.pools import AUTO, KIND, SUBNET, codes, inputs, pool, sent
from tests.support.clusters import eventually


def blocker(machine_pool, unit, live):
    return unit.with_object(machine_pool).unfinished(live).before_companions


class Stack:
    def __init__(self, sandbox, namespace):
        self.sandbox, self.namespace, self.recorded = sandbox, namespace, {}
        self.cluster = Cluster(Connection(kubeconfig=str(sandbox.kubeconfig)))

    def plan(self, **args):
        built = pool(namespace=self.namespace, **args).build(self.cluster.served)
        snapshot = self.cluster.take_snapshot(built.unit.objects, [], AlsoCreated())
        return plan_cluster([built], inputs(self.recorded, snapshot.objects, self.namespace))

    def look(self, unit):
        return self.cluster.reread(unit.objects)

    def readiness(self, write_set):
        return KIND.readiness(
            write_set.unit, self.look(write_set.unit), rotating=write_set.rotating
        )

    def send(self, write_set):
        infra, machine_pool = (write.manifest for write in write_set.writes)
        self.sandbox.apply(infra.body, manager=FIELD_MANAGER)
        eventually(lambda: not blocker(machine_pool, write_set.unit, self.look(write_set.unit)))
        self.sandbox.apply(machine_pool.body, manager=FIELD_MANAGER)

    def settled(self, write_set):
        def verdict():
            return (seen := self.readiness(write_set)).state != "waiting" and seen

        return eventually(verdict, describe=lambda: self.readiness(write_set).message)

    def start(self, **args):
        draft = self.plan(**args)
        self.recorded |= sent(draft)
        self.send(draft.write_sets[0])
        return draft.write_sets

    def apply(self, **args):
        (write_set,) = self.start(**args)
        assert self.settled(write_set).state == "ready"
        return write_set.unit

    def assert_quiet(self, **args):
        draft = self.plan(**args)
        assert (draft.changes, draft.diagnostics) == ([], [])

    def nodes(self):
        return self.sandbox.cloud.ready(self.namespace).total()

    def history(self, mark):
        found = self.sandbox.cloud.ready_history(self.namespace, since=mark)
        return [each.total() for each in found]


@pytest.fixture
def stack(sandbox, namespace):
    sandbox.add_cluster(namespace, "weu")
    return Stack(sandbox, namespace)


@pytest.mark.parametrize(
    "args",
    [
        {"size": AUTO, "scale_set_priority": "Spot", "vnet_subnet_reference": {"arm_id": SUBNET}},
        {
            "api_version": "v1alpha1",
            "machine_pool_api_version": "v1beta1",
            "agent_pool_api_version": "v1api20231001",
            "machine_pool": {"node_volume_detach_timeout_seconds": 90},
            "availability_zones": ["2", "1"],
        },
    ],
)
def test_what_controllers_write_is_neither_a_change_nor_imported(stack, args):
    unit = stack.apply(**args)
    stack.assert_quiet(**args)
    live = stack.look(unit)
    assert live.get(unit.key).get("spec.providerIDList")
    assert KIND.outputs(unit, live)["kubernetes_version"] == "1.33.2"

    cleaned = tuple(declarable(live.get(manifest.key))[0] for manifest in unit.objects)
    imported = KIND.to_args(Unit(KIND, cleaned))
    declared = pool(namespace=stack.namespace, machine_pool_api_version="v1beta2").args | args
    assert {"machine_pool_api_version": "v1beta1"} | imported == declared


def test_an_update_is_ready_only_once_azure_has_it(stack, sandbox, namespace):
    stack.apply(version="v1.32.5", size=2, tags={"a": "b"})
    sandbox.simulate(namespace, lag=0.3)
    unit = stack.apply(size=3)
    assert KIND.outputs(unit, stack.look(unit))["kubernetes_version"] == "1.33.2"
    assert stack.nodes() == 3
    assert stack.plan(size=3, max_pods=110).pools[0].plan.impact == "none"


def test_switching_autoscaling_on_and_off_passes_through_no_wrong_count(stack, sandbox, namespace):
    stack.apply(size=4)
    mark = sandbox.cloud.mark()
    unit = stack.apply(size=AUTO)
    sandbox.autoscale(namespace, "batch", 6)
    eventually(lambda: stack.look(unit).of(*MACHINE_POOL.group_kind)[0].get("spec.replicas") == 6)
    stack.assert_quiet(size=AUTO)
    stack.apply(size=5)
    assert stack.history(mark) == [4, 5, 6, 5]
    stack.apply(size=5)
    stack.assert_quiet(size=5)


def test_switching_autoscaling_off_sends_no_stale_count(stack, sandbox, namespace):
    unit = stack.apply(size=AUTO)
    (write_set,) = stack.plan(size=5).write_sets
    infra, machine_pool = (write.manifest for write in write_set.writes)
    sandbox.apply(infra.body, manager=FIELD_MANAGER)
    eventually(lambda: not blocker(machine_pool, write_set.unit, stack.look(unit)))
    eventually(lambda: not stack.look(unit).get(unit.key).get("status.ready"))
    (agent_pool,) = stack.look(unit).of(*AGENT_POOL)
    assert (agent_pool.get("spec.enableAutoScaling"), agent_pool.get("spec.count")) == (True, None)
    sandbox.apply(machine_pool.body, manager=FIELD_MANAGER)
    assert (stack.settled(write_set).state, stack.nodes()) == ("ready", 5)


def test_a_kept_pool_that_is_declared_again_is_adopted_at_its_count(stack, sandbox, namespace):
    _, machine_pool = stack.apply(size=6, keep_cloud_resource=True).objects
    sandbox.delete(machine_pool.api_version, MACHINE_POOL.kind, "batch", namespace)
    stack.recorded, mark = {}, sandbox.cloud.mark()
    assert codes(stack.plan(size=AUTO).diagnostics) == ["already-exists"]
    stack.apply(size=AUTO, adopt=True)
    assert (stack.nodes(), sandbox.cloud.ledger(namespace, since=mark)) == (6, [])


def test_a_final_failure_has_the_controllers_words(stack, sandbox, namespace):
    sandbox.simulate(namespace, fail="batch", fail_message="Out of quota")
    seen = stack.settled(stack.start()[0])
    assert (seen.state, seen.message.endswith("Out of quota")) == ("failed", True)
    again = stack.plan()
    assert (codes(again.diagnostics), again.pools[0].plan.before.nodes) == (["unhealthy"], 0)


def test_a_rotation_waits_for_ready_nodes_and_drains_the_old_pool(stack, sandbox, namespace):
    args = {"size": AUTO, "rotate": True}
    stack.apply(**args)
    sandbox.simulate(namespace, unready="Standard_D16s_v5")
    mark = sandbox.cloud.mark()
    new, old = stack.start(**args, vm_size="Standard_D16s_v5")
    eventually(lambda: stack.readiness(new).message == "0 of 2 Nodes are Ready")
    assert stack.readiness(replace(new, rotating=False)).state == "ready"

    sandbox.simulate(namespace, unready=None)
    assert stack.settled(new).state == "ready"
    stack.send(old)
    assert stack.settled(old).state == "ready"
    assert [lost.drained for lost in sandbox.cloud.ledger(namespace, event="lost")] == [True] * 2
    assert min(stack.history(mark)) == 2
    last = stack.plan(**args, vm_size="Standard_D16s_v5")
    assert ([change.action for change in last.changes], last.diagnostics) == (["delete"] * 2, [])
