"""The components in programs that `init` did not write, and the wheel outside the checkout."""

import json
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.e2e import fleets
from tests.e2e.fleets import Code, group, machine_class, objects, template
from tests.support import clusters
from tests.support.projects import Project, actions, clean_environment, run

CHECKOUT = Path(__file__).parents[2]
TOKEN = "j0in-t0ken-hunter2"


def test_the_platform_example_in_two_clusters(sandbox, tmp_path):
    project = Project(shutil.copytree(CHECKOUT / "examples/platform", tmp_path / "platform"))
    project.env |= {"PULUMI_BACKEND_URL": f"file://{tmp_path}", "PULUMI_CONFIG_PASSPHRASE": "x"}
    project.shortcuts = {}
    with clusters.running(tmp_path / "west") as west:
        config = {"platform:east": str(sandbox.kubeconfig), "platform:west": str(west.kubeconfig)}
        (project.root / "Pulumi.dev.yaml").write_text(json.dumps({"config": config}))
        project.pulumi("config", "set", "--secret", "joinToken", TOKEN)
        said = project.pulumi("up", "--yes").text
        assert project.nodeplan("output").out == "east_ready = true\nwest_ready = true\n"
        assert sandbox.cloud.ready("search") == {"workers": 2}
        assert west.cloud.ready("search") == {"workers": 1}
        assert TOKEN in str(west.get(*fleets.CLASS, "worker", "search"))

        project.pulumi("config", "set", "--secret", "joinToken", TOKEN[::-1])
        west.delete(*fleets.DEPLOYMENT, "workers", "search")
        plan = project.plan("--out=plan")
        assert sorted(change["action"] for change in plan["changes"]) == ["create", *["update"] * 2]
        said += json.dumps(plan) + (project.root / "plan").read_text()
        said += project.nodeplan("apply", "plan").text + project.nodeplan("render").text
        program = project.root / "__main__.py"
        program.write_text(program.read_text().replace("require_secret", "require"))
        project.pulumi("config", "set", "--secret", "joinToken", TOKEN)
        said += json.dumps(project.plan())
        said += (tmp_path / ".pulumi/stacks/platform/dev.json").read_text()
        assert TOKEN not in said and TOKEN[::-1] not in said

        assert "kubernetes:core/v1:Namespace" in project.nodeplan("destroy", "--yes").out
        assert not west.cloud.ready("search") and not sandbox.cloud.ready("search")


def config_map(data):
    metadata = "{'name': 'notes', 'namespace': NS}"
    return f"""
        import pulumi_kubernetes as k8s
        plugin = pulumi.ResourceOptions(version="4.25.0")
        notes = k8s.core.v1.ConfigMap("notes", metadata={metadata}, data={data}, opts=plugin)
    """


def test_other_resources_are_planned_and_outputs_flow_both_ways(project):
    labelled = machine_class(labels={"notes": Code("notes.metadata.uid")})
    project.write(template(), group(), config_map("{'link': n2.self_link}"), labelled)
    plan = project.plan()
    assert (
        actions(plan)["kubernetes:core/v1:ConfigMap/notes"] == "create"
        and len(plan["changes"]) == 4
    )
    project.apply()
    notes = project.cluster.get("v1", "ConfigMap", "notes", project.namespace)
    assert notes["data"]["link"].endswith("/nodeTemplates/n2")
    labels = objects(project)["MachineClass/large"]["metadata"]["labels"]
    assert labels == {"notes": notes["metadata"]["uid"]}

    # Without consent, plain `pulumi up` leaves the other resource alone too.
    project.write(template(), group(size=3), config_map("{'url': n2.self_link}"), machine_class())
    assert "[needs-consent]" in project.pulumi("up", "--yes", code="failure").text
    project.apply("--target=large")
    assert project.cluster.get("v1", "ConfigMap", "notes", project.namespace) == notes
    assert "labels" not in objects(project)["MachineClass/large"]["metadata"]


def from_wheel(source):
    run([sys.executable, "-m", "build", "--wheel", "."], cwd=source, env=clean_environment())
    return str(next(source.glob("dist/*.whl")))


def from_git(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message=Import"]):
        run(["git", *command], cwd=source, env=clean_environment())
    return f"git+file://{source}"


@pytest.mark.parametrize(
    "packaged", [from_wheel, pytest.param(from_git, marks=pytest.mark.thorough)]
)
@pytest.mark.thorough
def test_installed_outside_the_checkout(tmp_path, packaged):
    env, source, venv = clean_environment(), tmp_path / "source", tmp_path / "venv"
    for name in ("components", "cli"):
        shutil.copytree(
            CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    run([sys.executable, "-m", "venv", "--without-pip", venv], cwd=tmp_path, env=env)
    python = venv / "bin" / "python"
    # The dependencies are borrowed. A path in a .pth file does not bring that folder's own .pth
    # files, so the checkout stays out of reach.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--no-deps", "--ignore-installed", packaged(source)]
    run([python, "-m", "pip", *install], cwd=tmp_path, env=env)
    assert (site / "nodeplan/py.typed").exists()

    def nodeplan(*arguments, cwd=tmp_path / "fleet"):
        return run([venv / "bin" / "nodeplan", *arguments], cwd=cwd, env=env).out

    nodeplan("init", "fleet", cwd=tmp_path)
    assert source.as_posix() in (tmp_path / "fleet/requirements.txt").read_text()
    program = tmp_path / "fleet/stacks/dev.py"
    example = [line[2:] for line in program.read_text().splitlines()[2:]]
    where = f"import nodeplan; assert nodeplan.__file__.startswith({str(venv)!r})"
    program.write_text("\n".join([where, *example]))
    with clusters.stopped_afterwards(tmp_path / "fleet/.nodeplan/sandbox"):
        nodeplan("sandbox", "up")
        assert "creates 2 hosts" in nodeplan("plan")
        assert "created. Ready." in nodeplan("apply", "--yes")
        nodeplan("sandbox", "down")
