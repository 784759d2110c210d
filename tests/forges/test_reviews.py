"""The scripts of the action, the template and the hook, in a clone, against simulated forges."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.review.fleet import capi
from tests.review.test_command import commit, git, write
from tests.support.docs import CHECKOUT


def documents(name):
    return list(yaml.safe_load_all((CHECKOUT / name).read_text()))


def pull_request():
    write("clusters/prod/pool.yaml", capi())
    commit()
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    write("clusters/prod/pool.yaml", capi(replicas=2))
    write("sitecustomize.py", "raise SystemExit('The pull request was run.')")
    commit()
    return Path("clusters/prod/pool.yaml").read_text().splitlines().index("  replicas: 2") + 1


def bash(script, env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {name: value for name, value in (os.environ | env).items() if value is not None}
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, env=env | {"PATH": path}, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("is_fork", [False, True])
def test_the_action(github, tmp_path_factory, is_fork):
    line, temporary = pull_request(), tmp_path_factory.mktemp("runner")
    (temporary / "nodeplan").symlink_to(sys.prefix)
    github.server.read_only = is_fork
    inputs = {
        "PATHS": "clusters/prod",
        "OPTIONS": "--fail-on shrink" * (not is_fork),
        "KEY": "review",
    }
    runner = {"RUNNER_TEMP": str(temporary), "GITHUB_BASE_REF": "main"}
    summary = {"GITHUB_STEP_SUMMARY": str(temporary / "summary")}
    step = documents("action.yml")[0]["runs"]["steps"][-1]
    assert "${{" not in step["run"]
    done = bash(step["run"], github.env | inputs | runner | summary)
    assert done.returncode == (0 if is_fork else 1), done.stderr
    assert f"::warning file=clusters/prod/pool.yaml,line={line},title=" in done.stdout
    shown = (temporary / "summary").read_text() if is_fork else github.body
    assert "removes 4 machines" in shown and "Review of" in shown


@pytest.mark.slow
@pytest.mark.parametrize("is_fork", [False, True])
def test_the_gitlab_template(gitlab, is_fork):
    line = pull_request()
    (script,) = documents("templates/review.yml")[1]["nodeplan-review"]["script"]
    env = {"PATHS": "clusters/prod", "OPTIONS": "", "CI_MERGE_REQUEST_DIFF_BASE_SHA": "origin/main"}
    done = bash(script, gitlab.env | env | ({"GITLAB_TOKEN": None} if is_fork else {}))
    assert done.returncode == 0, done.stderr
    assert "removes 4 machines" in (done.stdout if is_fork else gitlab.body)
    (issue,) = json.loads(Path("gl-code-quality-report.json").read_text())
    assert issue["location"] == {"path": "clusters/prod/pool.yaml", "lines": {"begin": line}}


@pytest.mark.slow
def test_the_pre_commit_hook(start):
    pull_request()
    write("clusters/prod/pool.yaml", capi(replicas=1))
    ((hook,),) = documents(".pre-commit-hooks.yaml")
    done = bash(shlex.join([*hook["entry"].split(), "clusters/prod"]), {})
    assert done.returncode == 0 and "removes 1 machine" in done.stdout
