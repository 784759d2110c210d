"""Through the engine and the API server, with the simulated controllers."""

from pathlib import Path

import pytest
import yaml

from tests.support.clusters import eventually
from tests.support.projects import Project, actions, codes, pool
from tests.support.shared import REPOSITORY

AWS = ("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachineTemplate")
DEPLOYMENT = ("cluster.x-k8s.io/v1beta2", "MachineDeployment")


@pytest.fixture
def project(tmp_path, sandbox, namespace):
    sandbox.add_cluster(namespace, "weu")
    return Project(tmp_path / "fleet", sandbox, namespace)


def lost(project):
    return len(project.cluster.cloud.ledger(project.namespace, event="lost"))


def test_an_imported_deployment_is_adopted_and_then_rolled_once(project, tmp_path):
    cluster, namespace = project.cluster, project.namespace
    for body in yaml.safe_load_all(Path(__file__).with_name("fleet.yaml").read_text()):
        cluster.apply(body | {"metadata": body["metadata"] | {"namespace": namespace}})
    eventually(lambda: cluster.cloud.ready(namespace)["work"] == 2)
    role = next(yaml.safe_load_all(project.nodeplan("rbac", "apply").out))
    project.env["KUBECONFIG"] = str(cluster.restricted_kubeconfig(tmp_path / "kc", role["rules"]))

    program = project.root / "stacks/dev.py"
    project.nodeplan("import", "-n", namespace, "--out", str(program), "--force")
    project.apply()
    assert lost(project) == 0 and project.plan()["changes"] == []

    program.write_text(program.read_text().replace("m5.large", "m5.xlarge"))
    plan = project.plan()
    assert actions(plan)["AWSMachineTemplate/work"] == "delete"
    assert (
        codes(plan) == ["unchecked"] * len(codes(plan)) and pool(plan, "work")["impact"] == "roll"
    )
    hasty = project.nodeplan("apply", "--yes", "--no-wait", "--allow-destroy")
    assert "retiring" in hasty.text and cluster.get(*AWS, "work", namespace)
    project.apply()
    assert lost(project) == pool(plan, "work")["nodes_replaced"] == 2
    used = cluster.get(*DEPLOYMENT, "work", namespace)["spec"]["template"]["spec"]
    left = {each["metadata"]["name"] for each in cluster.list(*AWS, namespace)}
    assert left == {"control-plane", used["infrastructureRef"]["name"]} and "work" not in left


def test_the_example_reuses_its_servers_and_its_drift_is_undone(project):
    cluster, namespace = project.cluster, project.namespace
    example = (REPOSITORY / "examples/workers/__main__.py").read_text()
    example = example.replace('"fleet", "prod-weu"', 'NS, "weu"')
    example = example.replace('"role": "compute", "env": "dev"', '"env": NS')
    example = example.replace('ServerClass("compute"', "ServerClass(NS")
    for name in "ab":
        metadata = {"name": f"{namespace}-{name}", "labels": {"env": namespace}}
        head = {"apiVersion": "metal.sidero.dev/v1alpha2", "kind": "Server", "metadata": metadata}
        cluster.apply(head | {"spec": {"accepted": True, "bmc": {"endpoint": "bmc.example"}}})
    project.write(example)
    project.apply()
    assert project.nodeplan("status").code == 0

    upgraded = example.replace("v1.33.2", "v1.33.3")
    project.write(upgraded.replace("max_surge=0,", "").replace("max_unavailable=1,", ""))
    assert codes(project.plan(code=1), "error") == ["capi-no-spare-server"]
    project.write(upgraded)
    project.up()
    assert lost(project) == 4 and cluster.cloud.ready(namespace) == {"web": 2, "compute": 2}

    cluster.patch(*DEPLOYMENT, "compute", {"spec": {"replicas": 1}}, namespace)
    assert "replicas" in project.nodeplan("drift", code=None).out
    project.apply()
    assert cluster.cloud.ready(namespace)["compute"] == 2
    project.nodeplan("destroy", "--yes")
    assert not cluster.list(*AWS, namespace) and not cluster.cloud.ready(namespace)


@pytest.mark.parametrize(("policy", "drained"), [("Background", True), ("Foreground", False)])
def test_the_simulated_controller_drains_only_a_background_deletion(project, policy, drained):
    cluster, namespace = project.cluster, project.namespace
    for body in yaml.safe_load_all(Path(__file__).with_name("fleet.yaml").read_text()):
        cluster.apply(body | {"metadata": body["metadata"] | {"namespace": namespace}})
    eventually(lambda: cluster.cloud.ready(namespace)["work"] == 2)
    cluster.delete(*DEPLOYMENT, "work", namespace, policy=policy)
    eventually(lambda: lost(project) == 2)
    assert {each.drained for each in cluster.cloud.ledger(namespace, event="lost")} == {drained}
