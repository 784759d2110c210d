"""The forecast through both front doors, with the pods in a second cluster."""

import os

import yaml

from tests.e2e.fleets import INFRA, MACHINE_POOL, aks, ready
from tests.support.projects import codes, pool
from tests.workloads.clusters import node, pods

SECRET = "hunter2-in-a-pod"


def join(cluster, name, agent_pool, **labels):
    """Admission taints a new Node as not ready, and no kubelet is there to undo that."""
    cluster.create(node(name, agent_pool, labels=labels))
    cluster.patch("v1", "Node", name, {"spec": {"taints": None}})


def run(cluster, namespace, name, on):
    (pod,) = pods(name, [on], nodeSelector={"team": namespace})
    pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": SECRET}]
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod["spec"]}
    made = cluster.create(
        owner
        | {"metadata": {"name": name, "namespace": namespace}}
        | {"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}
    )
    owners = [owner | {"uid": made["metadata"]["uid"], "controller": True}]
    pod["metadata"] |= {"namespace": namespace, "ownerReferences": owners}
    pod["metadata"]["annotations"] = {"note": SECRET}
    cluster.create(pod)


def add_context(project, cluster, path):
    """With no more rights than the printed role."""
    role = yaml.safe_load(project.nodeplan("rbac", "workloads").out)
    text = cluster.restricted_kubeconfig(path, role["rules"]).read_text()
    config = yaml.safe_load(text)
    for section in ("clusters", "users", "contexts"):
        config[section][0]["name"] = "inside"
    config["contexts"][0]["context"] = {"cluster": "inside", "user": "inside"}
    path.write_text(yaml.safe_dump(config))
    project.env["KUBECONFIG"] += f"{os.pathsep}{path}"


def test_a_rotation_is_caught_in_the_plan_and_again_at_the_real_nodes(project, elsewhere, tmp_path):
    namespace, sandbox = project.namespace, project.cluster
    team = {"team": namespace}
    project.write(aks(node_labels=team))
    project.configure({"nodeplan:workloadContexts": {f"{namespace}/weu": "inside"}})
    project.apply()

    project.write(aks(vm_size="Standard_D8s_v5", rotate=True))
    unread = project.plan()
    assert pool(unread, "batch")["workloads"] is None and codes(unread, "error") == []
    assert any("has no context inside" in each["detail"] for each in unread["diagnostics"])

    add_context(project, elsewhere, tmp_path / "inside")
    elsewhere.new_namespace(namespace)
    account = {"name": "default", "namespace": namespace}
    elsewhere.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    join(elsewhere, f"{namespace}-old", "batch", **team)
    run(elsewhere, namespace, "trainer", f"{namespace}-old")
    shown = project.nodeplan("plan").text
    assert f"! 1 pod fits nowhere: StatefulSet {namespace}/trainer selects team=" in shown
    project.configure({"nodeplan:workloadPolicy": "enforce"})
    assert "workload-policy" in project.up(code="failure").text
    assert len(sandbox.list(*INFRA, namespace)) == 1

    # The declaration is now right, and the new Nodes have not joined.
    project.write(aks(vm_size="Standard_D8s_v5", rotate=True, node_labels=team))
    saved = tmp_path / "saved.json"
    assert pool(project.plan("--out", saved), "batch")["workloads"]["stranded"] == []
    assert SECRET not in saved.read_text() + shown
    run(elsewhere, namespace, "latecomer", f"{namespace}-old")
    assert "workload-policy" in project.nodeplan("apply", saved, code=1).text
    assert sandbox.get(*MACHINE_POOL, "batch", namespace)["spec"]["replicas"] == 2

    (new,) = (p for p in sandbox.list(*INFRA, namespace) if p["metadata"]["name"] != "batch")
    assert "workload-policy-overridden" in codes(project.plan("--override-policy"), "warning")
    join(elsewhere, f"{namespace}-new", new["spec"]["resources"][0]["spec"]["azureName"], **team)
    project.apply()
    assert sandbox.get(*INFRA, "batch", namespace) is None


def test_a_rotation_keeps_its_old_pool_unless_the_new_nodes_stay_healthy(
    project, elsewhere, tmp_path
):
    namespace, team = project.namespace, {"team": project.namespace}
    project.write(aks("soak", node_labels=team))
    project.apply()
    add_context(project, elsewhere, tmp_path / "inside")
    project.configure({"nodeplan:workloadContexts": {namespace: "inside"}, "nodeplan:soak": "1h"})
    elsewhere.new_namespace(namespace)
    account = {"name": "default", "namespace": namespace}
    elsewhere.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    join(elsewhere, f"{namespace}-old", "soak", **team)

    project.write(aks("soak", vm_size="Standard_D8s_v5", rotate=True, node_labels=team))
    with project.start("apply", "--yes") as apply:
        try:
            assert any("must stay so for 3600 s" in line for line in apply.stdout)
            (new,) = set(ready(project)) - {"soak"}
            sick = node(f"{namespace}-new", new.replace("-", ""), labels=team)
            sick["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
            elsewhere.create(sick)
            assert any(f"not Ready: {namespace}-new" in line for line in apply.stdout)
        finally:
            apply.terminate()
    assert "[not-healthy]" in project.apply("--timeout=1s", code=1).text
    assert ready(project) == {"soak": 2, new: 2}

    elsewhere.delete("v1", "Node", f"{namespace}-new")
    project.configure({"nodeplan:soak": "1s"})
    project.apply()
    assert ready(project) == {new: 2}
