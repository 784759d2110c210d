"""A cluster's upgrade on the real KubeadmControlPlane and topology controllers and webhooks.

tests/e2e/test_cluster_version.py has the same on the simulated ones.
"""

from itertools import groupby

import pytest

from nodeplan_cli.sandbox import resources, settings
from tests.conformance import planes
from tests.conformance.fakes import providers
from tests.conformance.scenarios.capi import workers
from tests.e2e.test_cluster_version import CLUSTER, KUBEADM, NEW, OLD, version
from tests.support.clusters import ApiError, eventually, make_kubeadm_cluster
from tests.support.projects import Project, codes

pytestmark = pytest.mark.skipif(not planes.WANTED, reason="`make conformance` runs it.")

_PATIENCE_SECONDS = 600
_ETCD = {"endpoints": ["https://etcd.invalid"], "caFile": "/a", "certFile": "/b", "keyFile": "/c"}
_BOOT = {"clusterConfiguration": {"etcd": {"external": _ETCD}}}
"""Stacked etcd is reached by port-forwarding, which needs a kubelet."""


@pytest.fixture
def project(tmp_path):
    """One for each test, as the controller minds every control plane Node of its API server."""
    with planes.running(tmp_path / "kubeadm", "v1beta2", kubeadm=True) as cluster:
        namespace = cluster.new_namespace()
        cluster.simulate(namespace, delay=1)
        pair = {
            f"tls.{e}": settings.locate_credential(tmp_path / "kubeadm", f"server.{e}")
            for e in ("crt", "key")
        }
        pair = {name: file.read_text() for name, file in pair.items()}
        for name, data in (
            ("kubeconfig", {"value": cluster.kubeconfig.read_text()}),
            ("etcd", {"tls.crt": pair["tls.crt"]}),
            ("apiserver-etcd-client", pair),
        ):
            labels = {"cluster.x-k8s.io/cluster-name": "own"}
            secret = resources.SECRET.new(f"own-{name}", namespace, labels=labels)
            cluster.apply(secret | {"stringData": data})
        text = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
        config = resources.CONFIG_MAP.new("kubeadm-config", "kube-system")
        cluster.apply(config | {"data": {"ClusterConfiguration": text}})
        yield Project(tmp_path / "fleet", cluster, namespace)


def make(project, *objects):
    for obj in objects:
        if obj["kind"] == "Cluster":
            obj["spec"]["controlPlaneEndpoint"] = project.cluster.endpoint
        project.cluster.apply(obj)


def settle(project, count):
    eventually(
        lambda: project.cluster.cloud.ready(project.namespace).total() == count, _PATIENCE_SECONDS
    )


def is_admitted(project, where, patch):
    api_version, kind, name = where
    path = f"/apis/{api_version}/namespaces/{project.namespace}/{kind.lower()}s/{name}"
    try:
        project.cluster.client.merge(path, patch, "someone", dryRun="All")
    except ApiError as refusal:
        assert "denied the request" in str(refusal)
        return False
    return True


def upgrade(project, run):
    """Holds the machines to the plan, and gives the pools in the order in which they changed."""
    cloud, namespace = project.cluster.cloud, project.namespace
    pools = sorted(project.plan()["pools"], key=lambda pool: pool["step"])
    mark = cloud.mark()
    run()
    ended = cloud.history(namespace, since=mark)
    for pool in pools:
        name = pool["name"]
        seen = [each[name] for each in cloud.ready_history(namespace, since=mark)]
        print(f"  {name}: {pool['headline']}; in service {[n for n, _ in groupby(seen)]}")
        lost = [each for each in ended if (each.pool, each.event) == (name, "lost")]
        assert len(lost) == pool["nodes_replaced"] and all(each.drained for each in lost)
        assert (min(seen), seen[-1]) == (pool["lowest"]["nodes"], pool["after"]["nodes"])
    order = [name for name, _ in groupby(each.pool for each in ended if each.event == "created")]
    assert order == [pool["name"] for pool in pools] and project.plan()["changes"] == []
    first_worker = next(each for each in ended if each.pool != "own")
    assert not [
        each for each in ended if each.pool == "own" and each.sequence > first_worker.sequence
    ]
    return order


def test_workers_wait_for_a_kubeadm_control_plane(project):
    template, plane, cluster = make_kubeadm_cluster(project.namespace, "own")
    plane["spec"]["kubeadmConfigSpec"] = _BOOT
    make(project, template, plane, cluster)
    settle(project, 3)
    project.configure({"nodeplan:maxPoolsAtOnce": 2})
    project.write(workers(cluster="own"), version(OLD))
    project.apply()

    assert is_admitted(project, KUBEADM, {"spec": {"version": "v1.32.0"}})
    assert not is_admitted(project, KUBEADM, {"spec": {"version": "v1.35.0"}})
    assert not is_admitted(project, KUBEADM, {"spec": {"replicas": 0}})
    project.write(workers(cluster="own"), version("v1.33.1"))
    assert codes(project.plan(code=1), "error") == ["control-plane-downgrade"]

    project.write(workers(cluster="own", version=NEW), version(NEW))
    assert upgrade(project, project.up) == ["own", "work"]


def test_a_topology_takes_the_order_that_the_plan_shows(project):
    def template(api_version, kind, spec):
        metadata = {"name": "own", "namespace": project.namespace}
        head = {"apiVersion": api_version, "kind": f"{kind}Template", "metadata": metadata}
        make(project, head | {"spec": {"template": {"spec": spec}}})
        return {"templateRef": {"apiVersion": api_version, "kind": head["kind"], "name": "own"}}

    machines = template(*providers.VM[:2], {"instanceType": "m5.large"})
    worker = {
        "class": "worker",
        "infrastructure": machines,
        "bootstrap": template(*providers.CONFIG[:2], {"format": "cloud-config"}),
        "naming": {"template": "{{ .machineDeployment.topologyName }}"},
    }
    plane = template(*KUBEADM[:2], {"kubeadmConfigSpec": _BOOT})
    spec = {
        "infrastructure": template(*providers.NETWORK[:2], {"region": "none"}),
        "controlPlane": plane | {"machineInfrastructure": machines},
        "workers": {"machineDeployments": [worker]},
    }
    metadata = {"name": "simulated", "namespace": project.namespace}
    make(
        project,
        {"apiVersion": CLUSTER[0], "kind": "ClusterClass", "metadata": metadata, "spec": spec},
    )
    make(project, make_kubeadm_cluster(project.namespace, "own", OLD, {"b": 2, "a": 1})[1])
    settle(project, 6)
    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    project.write(version(OLD))
    project.apply()

    for refused in ("v1.32.0", "v1.35.0"):
        assert not is_admitted(project, CLUSTER, {"spec": {"topology": {"version": refused}}})
    project.write(version(NEW))
    assert upgrade(project, project.apply) == ["own", "b", "a"]
