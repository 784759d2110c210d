from tests.sandbox.manifests import address, header
from tests.support.clusters import eventually


def test_a_knob_finds_a_node_pool_by_its_machine_size(sandbox, namespace):
    reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": namespace}
    spec = {"replicas": 1, "template": {"spec": {"nodeClassRef": reference, "requirements": []}}}
    pool = header("karpenter.sh/v1", "NodePool", f"web-{namespace}") | {"spec": spec}
    sandbox.simulate(namespace, unready="m5.large", delay=0)
    sandbox.apply(header("karpenter.k8s.aws/v1", "EC2NodeClass", namespace))
    sandbox.apply(pool)

    (claim,) = eventually(lambda: sandbox.list("karpenter.sh/v1", "NodeClaim"))
    status = sandbox.wait_for(**address(claim), condition=lambda o: o["status"])["status"]
    stages = {each["type"]: each["status"] for each in status["conditions"]}
    assert stages == {"Launched": "True", "Initialized": "False"}

    sandbox.simulate(namespace, unready=None)
    eventually(lambda: sandbox.cloud.ready(namespace).total() == 1)
    sandbox.delete(**address(pool), policy="Foreground")
    assert [entry.drained for entry in sandbox.cloud.ledger(namespace, event="lost")] == [True]
