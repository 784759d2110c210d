"""What `init` writes: the order of the stacks, and a requirement that installs this nodeplan."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import nodeplan
from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli.project.layout import Project
from nodeplan_cli.project.scaffold import scaffold
from tests.support.projects import run

SOURCE = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("given", "order"),
    [
        (["staging", "dev", "prod"], ["staging", "dev", "prod"]),
        ([], ["dev", "staging", "prod"]),
        (["acme/qa"], ["acme/dev", "acme/staging", "acme/qa", "acme/prod"]),
    ],
)
def test_workflows_added_later_keep_the_order_given_and_else_end_with_prod(tmp_path, given, order):
    scaffold(tmp_path, ["dev", "staging", "prod"], None, None)
    scaffold(tmp_path, given, None, "github")
    jobs = yaml.safe_load((tmp_path / ".github/workflows/nodeplan-apply.yml").read_text())["jobs"]
    assert [job["with"]["stack"] for job in jobs.values()] == order


def test_a_full_name_gives_the_project_its_name_and_must_then_agree_with_it(tmp_path):
    scaffold(tmp_path, ["acme/capacity/dev"], None, None)
    project = Project.find(tmp_path)
    assert (project.name, project.stacks) == ("capacity", ["dev"])
    assert project.settings["backend"]["url"].startswith("https://")
    with pytest.raises(NodeplanError, match=r"(?s)cannot-init.*not a stack of capacity"):
        scaffold(tmp_path, ["acme/network/prod"], None, None)


def test_a_gitlab_pipeline_that_exists_is_kept_and_must_include_ours(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitlab-ci.yml").write_bytes(b"theirs: {}  # Zo\xeb\n")
    assert scaffold(tmp_path / "fleet", [], None, "gitlab").lacks_include
    assert (tmp_path / ".gitlab-ci.yml").read_bytes() == b"theirs: {}  # Zo\xeb\n"


@pytest.mark.parametrize(("tool", "command"), [("uv", "uv sync"), ("poetry", "poetry install")])
def test_a_project_under_uv_or_poetry_installs_from_its_lock(tmp_path, tool, command):
    (tmp_path / f"{tool}.lock").write_text('[[package]]\nname = "nodeplan"\n')
    scaffold(tmp_path, [], None, "gitlab")
    assert not (tmp_path / "requirements.txt").exists()
    assert command in (tmp_path / ".gitlab/nodeplan-setup.yml").read_text()


def pip_install(target, *what, cwd=None):
    command = ["install", "--quiet", "--no-deps", "--no-compile", "--target", target, *what]
    run([sys.executable, "-m", "pip", *command], cwd=cwd, env=os.environ)
    return target


@pytest.mark.thorough
@pytest.mark.parametrize("origin", ["git", "wheel", "index"])
def test_what_init_wrote_installs_the_nodeplan_that_wrote_it(tmp_path, origin):
    source, wheels = tmp_path / "source", tmp_path / "wheels"
    for name in ("cli", "components"):
        shutil.copytree(SOURCE / name, source / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(SOURCE / name, source)
    (source / "components/nodeplan/this_copy.py").touch()
    if origin == "git":
        git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=t@example.com"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
            subprocess.run([*git, *step], check=True)
        what = [f"git+{source.as_uri()}"]
    else:
        build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", wheels, source]
        subprocess.run(build, check=True)
        by_name = ["--no-index", "--find-links", wheels, "nodeplan"]
        what = by_name if origin == "index" else list(wheels.iterdir())
    first = {"PYTHONPATH": str(pip_install(tmp_path / "first", *what))}
    run(
        [sys.executable, "-m", "nodeplan_cli", "init", "fleet"],
        cwd=tmp_path,
        env=os.environ | first,
    )

    project = tmp_path / "fleet"
    lines = (project / "requirements.txt").read_text().splitlines()
    assert lines.pop() == f"pulumi-kubernetes=={nodeplan.PLUGIN_VERSION}"
    (project / "ours.txt").write_text("\n".join(lines))
    second = pip_install(tmp_path / "second", "--requirement", "ours.txt", cwd=project)
    assert (second / "nodeplan/this_copy.py").exists()
    assert os.access(second / "nodeplan_cli/project/standins/python", os.X_OK)
