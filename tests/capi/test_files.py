"""Files, imports and roles see Cluster API's kinds as they see any other."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from nodeplan import from_yaml
from nodeplan.cluster import guard
from nodeplan.files import load
from nodeplan.model.manifest import Manifest
from nodeplan.testing import declare
from nodeplan_cli import rbac
from nodeplan_cli.main import cli
from tests.capi.workers import AWS, actions, plan, pool, thing

FLEET = Path(__file__).with_name("fleet.yaml")


@pytest.fixture(autouse=True)
def outside_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(cli, [*map(str, arguments)])


def test_from_yaml_takes_a_deployment_and_only_the_templates_that_it_uses():
    declared = declare(lambda: from_yaml(FLEET))
    (left_out,) = declared.diagnostics
    assert left_out.detail.endswith("holds 1 AWSMachineTemplate.")
    used = Manifest(declared.find("MachineDeployment")).get("spec.template.spec.infrastructureRef")
    assert declared.find("AWSMachineTemplate")["metadata"]["name"] == used["name"] != "work"


def test_a_template_that_the_control_plane_shares_is_created_under_its_name(tmp_path):
    reference = f"{{apiVersion: {AWS['api_version']}, kind: AWSMachineTemplate, name: work}}"
    plane = "apiVersion: controlplane.cluster.x-k8s.io/v1beta1\nkind: KubeadmControlPlane\n"
    plane += f"metadata: {{name: a}}\nspec: {{machineTemplate: {{infrastructureRef: {reference}}}}}"
    (first := tmp_path / "a.yaml").write_text(f"{FLEET.read_text()}---\n{plane}")
    (edited := tmp_path / "b.yaml").write_text(first.read_text().replace("m5.large", "m5.xlarge"))

    def created(before, after):
        changes = plan(before and (lambda: from_yaml(before)), lambda: from_yaml(after)).changes
        return [c.name for c in changes if (c.action, c.kind) == ("create", AWS["kind"])]

    assert created(None, first) == ["work"]
    assert [name.rpartition("-")[0] for name in created(first, edited)] == ["work"]
    assert created(FLEET, first) == [], "one that has its suffix already stays"


def test_a_file_without_a_count_keeps_the_live_one(tmp_path):
    (file := tmp_path / "a.yaml").write_text(FLEET.read_text().replace("  replicas: 2\n", ""))
    live = thing("MachineDeployment", "work", "cluster.x-k8s.io/v1beta1", spec={"replicas": 7})
    result = plan(*[lambda: from_yaml(file)] * 2, live)
    assert actions(result) == [] and pool(result).after.nodes == 7


def test_a_metal_template_keeps_its_namespace(tmp_path):
    head = "apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3\nkind: MetalMachineTemplate"
    (file := tmp_path / "a.yaml").write_text(f"{head}\nmetadata: {{name: a, namespace: b}}\n")
    assert [each.key.namespace for each in load([file]).objects] == ["b"]


@pytest.mark.parametrize(("command", "said"), [("validate", "Checked 3"), ("import", "Wrote 3")])
def test_the_commands_take_them(command, said):
    assert said in run(command, FLEET).output


def test_an_import_looks_up_the_boot_secrets(tmp_path):
    users = "users: [{name: ops, passwd: hunter2, sudo: 'ALL=(ALL) NOPASSWD:ALL'}]"
    text = FLEET.read_text().replace("preKubeadmCommands: [swapoff -a]", users)
    (file := tmp_path / "a.yaml").write_text(text)
    code = run("import", file).stdout
    assert code.count("require_secret") == 1 and "hunter2" not in code


def test_the_roles_cover_them():
    def granted(role):
        rules = (rule for rule in role["rules"] if rule["apiGroups"][0].endswith("x-k8s.io"))
        return {(name, "delete" in rule["verbs"]) for rule in rules for name in rule["resources"]}

    added = granted(rbac.make_apply_role())
    assert {("machinedeployments", True), ("awsmachinetemplates", True)} < added
    assert {("machinesets", False), ("*", False)} < added and ("*", True) not in added


def test_the_guard_covers_the_deployments():
    rules = guard.make_manifests()[0]["spec"]["matchConstraints"]["resourceRules"]
    covered = {(*rule["apiGroups"], *rule["resources"]) for rule in rules}
    assert ("cluster.x-k8s.io", "machinedeployments") in covered
