"""What a server and the simulated controllers add to an object stays out of its code."""

import yaml

from nodeplan.cluster.kubeconfig import Connection
from nodeplan.cluster.survey import Cluster
from nodeplan.kinds import registry
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan_cli.importing import generate
from tests.sandbox import manifests
from tests.support.clusters import eventually
from tests.support.projects import Project

PROJECT = {"cnrm.cloud.google.com/project-id": "demo-project"}


def test_running_objects_give_the_code_that_their_manifests_give(sandbox, namespace):
    sandbox.add_cluster(namespace, "weu")
    written = [
        Manifest(manifests.node_template(namespace)).annotated(PROJECT).body,
        Manifest(manifests.node_group(namespace, size=2)).annotated(PROJECT).body,
        manifests.infra_pool(namespace),
        manifests.machine_pool(namespace, replicas=2),
        manifests.gardener_class(namespace),
        manifests.gardener_deployment(namespace, replicas=2),
        manifests.legacy_class(namespace),
        manifests.legacy_deployment(namespace, replicas=2, strategy=manifests.rolling(2, 1)),
    ]
    for body in written:
        sandbox.create(body, manager="kubectl-create")
    cluster = Cluster(Connection(kubeconfig=str(sandbox.kubeconfig)))

    def settled():
        live = cluster.list_everything([namespace])
        units = [unit for unit in registry.assemble(live)[0] if unit.key.namespace]
        reconciled = all("status" in u.primary.body or "Class" in u.key.kind for u in units)
        has_nodes = any(manifest.get("spec.providerIDList") for manifest in live)
        return reconciled and has_nodes and live

    live = eventually(settled)
    assert 'ClusterVersion("weu"' in generate(live, namespaces=[namespace]).code
    live = live.changed((), [each.key for each in live.of("nodeplan", "ClusterVersion")])
    result = generate(live, namespaces=[namespace])
    assert result.count == 7
    assert result.code == generate(Objects(map(Manifest, written), served=live.served)).code


def test_a_role_without_cluster_apis_templates_is_told_what_it_missed(tmp_path, sandbox, namespace):
    sandbox.create(manifests.gardener_class(namespace))
    project = Project(tmp_path / "fleet", sandbox, namespace)
    rules = next(yaml.safe_load_all(project.nodeplan("rbac", "plan").out))["rules"]
    older = [rule for rule in rules if rule["apiGroups"] != ["bootstrap.cluster.x-k8s.io"]]
    project.env["KUBECONFIG"] = str(sandbox.restricted_kubeconfig(tmp_path / "kubeconfig", older))
    imported = project.nodeplan("import", "-n", namespace)
    assert "MachineClass(" in imported.out
    for result in (imported, project.nodeplan("status", "--all")):
        assert "KubeadmConfigTemplate" in result.text and "[unchecked]" in result.text
