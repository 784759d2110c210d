"""A cluster's version through the engine and the API server, with the simulated controllers."""

import yaml

from tests.support.clusters import eventually, make_kubeadm_cluster
from tests.support.projects import actions, codes

OLD, NEW = "v1.33.2", "v1.34.1"
CLUSTER = ("cluster.x-k8s.io/v1beta2", "Cluster", "own")
KUBEADM = ("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane", "own")
AKS = ("infrastructure.cluster.x-k8s.io/v1beta1", "AzureASOManagedControlPlane", "weu")


def version(wanted, name="own"):
    call = f"capi.ClusterVersion({name!r}, namespace=NS, version={wanted!r})"
    return f"from nodeplan import capi\n{call}"


def with_a_pool(wanted):
    """The pool comes first, so only the implied wait can put it second."""
    pool = f"""
        from nodeplan import azure
        azure.AzureASOManagedMachinePool(
            "web", namespace=NS, cluster="weu", vm_size="Standard_D4s_v5", size=2,
            version={wanted!r}
        )"""
    return pool, version(wanted, "weu")


def furnish(project, workers=None):
    cluster, namespace = project.cluster, project.namespace
    for obj in make_kubeadm_cluster(namespace, "own", workers=workers):
        cluster.apply(obj)
    total = 3 + sum((workers or {}).values())
    eventually(lambda: cluster.cloud.ready(namespace).total() == total)
    cluster.wait_for(*KUBEADM, lambda o: o["status"]["availableReplicas"] == 3, namespace)


def lost(project):
    return [each.pool for each in project.cluster.cloud.ledger(project.namespace, event="lost")]


def notes(live):
    """Its annotations, but for the one from which `history` knows of a killed apply."""
    found = live["metadata"].get("annotations", {})
    return {name: note for name, note in found.items() if name != "nodeplan/last-apply"}


def as_they_are(project):
    found = (project.cluster.get(*each, project.namespace) for each in (CLUSTER, KUBEADM))
    return [(o["metadata"]["uid"], notes(o), o["spec"]) for o in found]


def test_pools_wait_for_the_status_under_plain_pulumi(project):
    cluster, namespace = project.cluster, project.namespace
    project.write(*with_a_pool(OLD))
    project.up()
    project.write(*with_a_pool(NEW))
    cluster.simulate(namespace, fail="weu", fail_message="No such version.")
    assert "Azure refused it: No such version." in project.up(code="failure").text
    assert cluster.get(*AKS, namespace)["spec"]["version"] == NEW and not lost(project)

    cluster.simulate(namespace, fail=None, delay=600, delay_for="weu")
    cluster.wait_for(
        "containerservice.azure.com/v1api20250801",
        "ManagedCluster",
        "weu",
        lambda o: o["status"]["conditions"][0]["status"] == "True",
        namespace,
    )
    assert "It waits for ClusterVersion" in project.apply("--no-wait", code=None).text
    assert not lost(project)
    cluster.simulate(namespace, delay=3)
    project.up()
    assert lost(project) == ["web"] * 2 and project.plan()["changes"] == []


def test_no_route_deletes_or_drops_anything(project, tmp_path):
    cluster = project.cluster
    furnish(project)
    role = next(yaml.safe_load_all(project.nodeplan("rbac", "apply").out))
    project.env["KUBECONFIG"] = str(cluster.restricted_kubeconfig(tmp_path / "kc", role["rules"]))
    project.write(version(NEW))
    was = as_they_are(project)
    assert "put-off" in project.up("--target", "**nodeplan:**").text
    assert as_they_are(project) == was

    project.apply()
    was[1][2]["version"] = NEW
    assert as_they_are(project) == was and lost(project) == ["own"] * 3
    (row,) = project.nodeplan("status", "--format=json").json["components"]
    assert (row["kind"], row["ready"], row["capacity"]["nodes"]) == ("ClusterVersion", True, 3)
    project.up("--replace", "**ClusterVersion**")
    project.write("import nodeplan")
    assert actions(project.plan()) == {"ClusterVersion/own": "forget"}
    project.apply()
    assert "ClusterVersion" not in project.state_file().read_text()
    assert as_they_are(project) == was and len(lost(project)) == 3


def test_a_topology_upgrades_in_the_order_that_the_plan_showed(project):
    furnish(project, {"b": 2, "a": 1})
    project.write(version(NEW))
    project.configure({"nodeplan:maxPoolsAtOnce": 1})
    pools = sorted(project.plan()["pools"], key=lambda pool: pool["step"])
    project.apply()
    assert lost(project) == [p["name"] for p in pools for _ in range(p["nodes_replaced"])]
    assert lost(project) == ["own"] * 3 + ["own-b"] * 2 + ["own-a"]
    was = as_they_are(project)
    project.nodeplan("destroy", "--yes")
    assert as_they_are(project) == was and was[0][2]["topology"]["version"] == NEW


def test_a_hold_a_lost_state_and_a_new_topology(project):
    cluster, namespace = project.cluster, project.namespace
    furnish(project)
    project.write(version(OLD))
    project.apply()
    project.nodeplan("hold", "own", "--reason", "an incident")
    project.write(version(NEW))
    assert codes(project.plan()) == ["held"]
    project.nodeplan("hold", "own", "--lift")
    project.nodeplan("plan", "--out", "saved")

    topology = {"version": OLD, "controlPlane": {"replicas": 3}}
    cluster.patch(*CLUSTER, {"spec": {"topology": topology}}, namespace)
    assert "stale-plan" in project.nodeplan("apply", "saved", code=1).text and not lost(project)
    project.state_file().unlink()
    project.apply()
    found, plane = (spec for _, _, spec in as_they_are(project))
    assert found["topology"]["version"] == plane["version"] == NEW and len(lost(project)) == 3


def test_a_secret_version_is_shown_and_stored_nowhere(project):
    furnish(project, {"a": 1})
    secret = version(NEW).replace(repr(NEW), f"pulumi.Output.secret({NEW[:4]!r} + {NEW[4:]!r})")
    project.write(f"import pulumi\n{secret}")

    def look():
        commands = (("history", "--format=json"), ("status", "--all", "--machines"), ("plan",))
        return [project.nodeplan(*each, code=None).text for each in commands]

    said = [project.nodeplan("plan", "--out", "saved").text]
    project.cluster.simulate(project.namespace, delay=600)
    said += [project.apply("--timeout", "3s", code=1).text, *look()]
    project.cluster.simulate(project.namespace, delay=0)
    said += [project.apply().text, *look()]
    files = (project.root / "saved", *project.state_file().parents[2].rglob("*.json"))
    said += [each.read_text() for each in files]
    assert "own-a" in said[2] and "own-a" in said[-len(files) - 2] and len(files) > 2
    assert not [line for text in said for line in text.splitlines() if NEW[1:] in line]
