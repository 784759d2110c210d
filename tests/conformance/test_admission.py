"""The simulated webhooks of a MachinePool answer as Cluster API's own do."""

import pytest

from nodeplan_cli.sandbox.simulated.objects import merge
from tests.conformance import planes
from tests.sandbox.manifests import machine_pool
from tests.support.clusters import ApiError

pytestmark = pytest.mark.skipif(not planes.WANTED, reason="only `make conformance` runs it")

LIMIT = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"


def machine(**fields):
    return {"spec": {"template": {"spec": fields}}}


def limits(low, high):
    annotations = {LIMIT.format("min"): low, LIMIT.format("max"): high}
    return {"metadata": {"annotations": annotations}, "spec": {"replicas": None}}


EDITS = {
    "nothing": {},
    "no-count": {"spec": {"replicas": None}},
    "count-from-limits": limits("4", "9"),
    "limit-is-no-number": limits("few", "9"),
    "version-without-v": machine(version="1.33.2"),
    "version-without-patch": machine(version="v1.33"),
    "no-bootstrap": machine(bootstrap={"dataSecretName": None}),
    "taints": machine(taints=[{"key": "a", "effect": "NoSchedule", "propagation": "Always"}]),
    "another-cluster": merge(machine(clusterName="other"), {"spec": {"clusterName": "other"}}),
    "two-clusters": machine(clusterName="other"),
}


def answer(cluster, edit):
    original = machine_pool(cluster.new_namespace(), replicas=2)
    cluster.apply(original)
    try:
        stored = cluster.dry_run(merge(original, edit))
    except ApiError as refusal:
        return refusal.code
    return stored["spec"], stored["metadata"]["labels"]


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_gets_the_same_defaults_or_the_same_refusal(simulated, v1beta2, edit):
    assert answer(simulated, edit) == answer(v1beta2, edit)
