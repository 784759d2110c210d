"""From a fleet that kubectl made to a stack that owns it."""

import subprocess

from nodeplan_cli import toolchain
from tests.e2e.fleets import INFRA, Code, aks, every_kind, lost, objects, ready
from tests.support.clusters import eventually
from tests.support.projects import actions


def test_an_imported_fleet_is_adopted_as_it_is(project):
    scaled = aks("scaled", size=Code("Autoscale(min=1, max=5)"), labels={"drop": "me"})
    project.write(*(part for part in every_kind() if "ServerClass" not in part), scaled)
    kubectl = [toolchain.servers(print) / "kubectl", "apply", "--filename=-"]
    manifests = project.nodeplan("render").out
    subprocess.run(kubectl, input=manifests, env=project.env, text=True, check=True)
    for name in ("batch", "alpha", "scaled"):
        project.cluster.wait_for(*INFRA, name, lambda o: o["status"]["ready"], project.namespace)
    eventually(lambda: len(ready(project)) == 6)
    project.cluster.autoscale(project.namespace, "scaled", 3)
    eventually(lambda: objects(project)["MachinePool/scaled"]["status"].get("replicas") == 3)

    def specs():
        kept = ("spec", "providerSpec")
        return {n: (o["metadata"]["uid"], *map(o.get, kept)) for n, o in objects(project).items()}

    before, program = specs(), project.root / "stacks/dev.py"
    importing = ("import", "--namespace", project.namespace, "--out", str(program))
    assert "--force" in project.nodeplan(*importing, code=1).err
    project.nodeplan(*importing, "--force")
    plan = project.plan()
    assert actions(plan).keys() == {*before, "ClusterVersion/weu"}
    assert set(actions(plan).values()) == {"adopt"}
    project.apply()
    assert specs() == before and not lost(project)
    assert project.plan("--detailed-exitcode")["changes"] == []

    code = program.read_text()
    assert '"drop": "me"' in code
    program.write_text(code.replace('"drop": "me"', ""))
    project.apply()
    labels = objects(project)["AzureASOManagedMachinePool/scaled"]["metadata"].get("labels", {})
    assert "drop" not in labels
