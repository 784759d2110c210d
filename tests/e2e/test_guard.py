"""The guard also stops what would take a pool's machines with it."""

import pytest

from nodeplan.cluster import guard
from tests.e2e.fleets import DEPLOYMENT, deployment, lost, machine_class, ready
from tests.support.clusters import ApiError, eventually

DEFINITION = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
MACHINE = (DEPLOYMENT[0], "Machine")


def test_a_crd_of_machines_is_deleted_only_once_it_is_released(sandbox):
    def denial(name):
        try:
            path = sandbox.resource(*DEFINITION).path(None, name)
            sandbox.client.request("DELETE", path, dryRun="All")
        except ApiError as refusal:
            return refusal.message
        return None

    def release(uid):
        sandbox.patch(*DEFINITION, name, {"metadata": {"annotations": {"nodeplan/released": uid}}})

    name = "machines.cluster.x-k8s.io"
    policy = [each for each in guard.make_manifests() if "definitions" in each["metadata"]["name"]]
    try:
        for each in policy:
            sandbox.apply(each)
        uid = eventually(lambda: denial(name)).rpartition("nodeplan/released=")[2]
        assert denial("computenodegroups.compute.cnrm.cloud.google.com")
        release(uid)
        assert not denial(name)
    finally:
        release(None)
        for each in policy:
            sandbox.delete(each["apiVersion"], each["kind"], each["metadata"]["name"])


@pytest.mark.usefixtures("guarded")
def test_a_deleted_namespace_leaves_a_guarded_deployment_its_machines(project):
    cluster, namespace = project.cluster, project.namespace
    project.write(machine_class(), deployment())
    project.apply()
    before = ready(project)

    def has_swept(live):
        said = (each["message"] for each in live["status"].get("conditions", ()))
        return any(f"{guard.NAME}-namespaces" in message for message in said)

    cluster.delete("v1", "Namespace", namespace, wait=False)
    cluster.wait_for("v1", "Namespace", namespace, has_swept, timeout=90)
    machines = cluster.list(*MACHINE, namespace)
    assert machines and not any("deletionTimestamp" in each["metadata"] for each in machines)
    assert ready(project) == before and not lost(project)

    uid = cluster.get(*DEPLOYMENT, "web", namespace)["metadata"]["uid"]
    note = {"metadata": {"annotations": {"nodeplan/released": uid}}}
    cluster.patch(*DEPLOYMENT, "web", note, namespace)
    cluster.delete(*DEPLOYMENT, "web", namespace, wait=False)
    eventually(lambda: not cluster.list(*MACHINE, namespace), timeout=90)
