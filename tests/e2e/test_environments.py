"""The Python environments and the plugins that users bring."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

from tests.e2e.fleets import TEMPLATE, Code, template
from tests.support.projects import actions, run


@pytest.fixture
def without_pip(project):
    """An environment as uv makes it, with our packages."""
    folder = project.root / ".venv"
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if each.name.partition("-")[0] != "pip":
            (packages / each.name).symlink_to(each)
    assert subprocess.run([folder / "bin/python", "-m", "pip"], capture_output=True).returncode
    return folder / "bin/python"


@pytest.mark.parametrize("options", [{}, {"virtualenv": ".venv"}], ids=["ours", "the project's"])
def test_an_environment_needs_no_pip(project, without_pip, options):
    file = project.root / "Pulumi.yaml"
    runtime = {"runtime": {"name": "python", "options": options}}
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | runtime))
    project.write(template())
    command = [sys.executable if options else without_pip, "-m", "nodeplan_cli", "plan"]
    plan = run(
        [*command, "--format=json"], cwd=project.root, env=project.env | {"NODEPLAN_PLAN": "engine"}
    )
    assert actions(plan.json) == {"ComputeNodeTemplate/n2": "create"}


def test_the_kubernetes_sdk_asks_for_no_second_plugin(project):
    env = project.pulumi_env | {"NODEPLAN_NO_PLUGINS": ""}
    command = [env["PULUMI_PYTHON_CMD"], "-m", "pip", "list", "-v", "--format", "json"]
    listed = {each["name"]: each for each in json.loads(run(command, cwd="/", env=env).out)}
    assert Path(listed["pulumi"]["location"], "pulumi").is_dir()
    assert not [name for name in listed if "kubernetes" in name]


def test_adopting_what_a_newer_plugin_created_drops_no_field(project):
    project.write(template(adopt=True))
    manifest = yaml.safe_load(project.nodeplan("render").out)
    manifest["metadata"]["labels"] = {"team": "ml"}
    project.cluster.create(manifest, manager="pulumi-kubernetes")
    project.apply()
    # An update, unlike the adoption, hands that manager's fields to ours.
    project.write(template(adopt=True, annotations={"reviewed": "yes"}))
    project.apply()
    metadata = project.cluster.get(*TEMPLATE, "n2", project.namespace)["metadata"]
    assert (metadata["labels"]["team"], metadata["annotations"]["reviewed"]) == ("ml", "yes")


@pytest.mark.thorough
def test_a_full_stack_name_works_in_every_command(project):
    full = "--stack=organization/fleet/dev"
    project.write(template())
    for command in ("validate", "render", "env"):
        project.nodeplan(command, full)
    project.nodeplan("plan", "--stack=dev", "--out=saved")
    project.nodeplan("apply", full, "saved")
    assert project.plan(full)["changes"] == []
    for command in ("status", "drift", "output", "history", "unlock"):
        project.nodeplan(command, full)
    project.nodeplan("destroy", "--yes", full)
    assert project.cluster.get(*TEMPLATE, "n2", project.namespace) is None


def test_upserts_are_on_only_to_adopt_while_no_other_resource_is_created(
    project,
):
    project.write(template())
    project.cluster.create(yaml.safe_load(project.nodeplan("render").out))
    provider = """
        import os, pulumi_kubernetes as k8s
        open("upserts", "w").write(os.environ.get("PULUMI_K8S_UPSERT_EXISTING_OBJECTS", "off"))
        plugin = pulumi.ResourceOptions(version="4.25.0")
        theirs = pulumi.ResourceOptions(provider=k8s.Provider("theirs", opts=plugin))
    """
    other = "k8s.core.v1.ConfigMap('notes', metadata={'namespace': NS}, opts=theirs)"
    adopted = {name: template(name, adopt=True, opts=Code("theirs")) for name in ("n2", "n3")}
    project.write(provider, adopted["n2"])
    project.apply()
    assert (project.root / "upserts").read_text() == "true"

    project.write(template("n3"))
    project.cluster.create(yaml.safe_load(project.nodeplan("render").out))
    project.write(provider, *adopted.values(), other)
    project.apply()
    assert (project.root / "upserts").read_text() == "off"


def test_the_plugin_registers_manifests_without_their_go_types(project):
    project.write("""
        import pulumi_kubernetes as k8s
        named = {"metadata": {"name": "notes", "namespace": NS}}
        kinds = {"ConfigMap": "v1", "Role": "rbac.authorization.k8s.io/v1"}
        objects = [{"apiVersion": api, "kind": kind} | named for kind, api in kinds.items()]
        k8s.yaml.v2.ConfigGroup("all", objs=objects, opts=pulumi.ResourceOptions(version="4.25.0"))
    """)
    assert actions(project.plan()) == {
        f"kubernetes:{kind}/all:{project.namespace}/notes": "create"
        for kind in ("core/v1:ConfigMap", "rbac.authorization.k8s.io/v1:Role")
    }
