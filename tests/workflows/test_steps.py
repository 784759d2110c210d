"""The workflows' shell steps, with the real nodeplan, the sandbox and a simulated forge.

Tests of only the steps' own logic use a stand-in for nodeplan, which is much quicker.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nodeplan_cli import rbac
from nodeplan_cli.project.scaffold import scaffold
from tests.forges import servers
from tests.workflows import runners

FORGES = {"github": (runners.GitHub, servers.GitHub), "gitlab": (runners.GitLab, servers.GitLab)}
GROUP = "compute.cnrm.cloud.google.com/v1beta1", "ComputeNodeGroup", "licensed"
PROGRAM = """\
from nodeplan.gcp import ComputeNodeGroup, ComputeNodeTemplate

n2 = ComputeNodeTemplate("n2", namespace="{0}", region="us-central1", node_type="n2-node-80-640")
ComputeNodeGroup("licensed", namespace="{0}", zone="us-central1-a", template=n2, size={1})
"""


@pytest.fixture
def stacks():
    return ["dev"]


@pytest.fixture(params=FORGES)
def ci(request, tmp_path, stacks):
    """A repository with what `init --ci` writes, on a forge where nothing is set up yet."""
    runner, server = FORGES[request.param]
    scaffold(tmp_path / "fleet", stacks, None, request.param)
    subprocess.run(["git", "init", "-qb", "main", tmp_path / "fleet"], check=True)
    with servers.serving(server()) as forge:
        yield runner(tmp_path / "fleet", tmp_path / "runner", forge)


def commit(ci, program):
    (ci.repository / "stacks/dev.py").write_text(program)
    git = ["git", "-C", ci.repository, "-c", "user.name=Test", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "add", "."], check=True)
    subprocess.run([*git, "commit", "-qm", "Change", "--no-gpg-sign", "--no-verify"], check=True)


def expect(jobs, **passed):
    logs = "\n".join(f"--- {name}\n{job.log}" for name, job in jobs.items())
    assert {name: job.passed for name, job in jobs.items()} == passed, logs
    return logs


def comment(ci):
    (only,) = ci.server.comments
    return only["body"]


@pytest.mark.thorough
def test_a_change_is_reviewed_applied_and_watched(ci, sandbox, namespace, tmp_path):
    reader, writer = (
        sandbox.restricted_kubeconfig(tmp_path / "kubeconfig", role["rules"]).read_text()
        for role in (rbac.make_plan_role(), rbac.make_apply_role())
    )
    (tmp_path / "state").mkdir()
    ci.settings = {
        "PLAN_KUBECONFIG": reader,
        "PULUMI_BACKEND_URL": f"file://{tmp_path}/state",
        "PULUMI_CONFIG_PASSPHRASE": "for tests",
    }
    ci.environments["dev"] = {"APPLY_KUBECONFIG": writer}
    commit(ci, PROGRAM.format(namespace, 2))

    expect(ci.pull_request(), validate=True, plan=True)
    assert "1 pool created" in comment(ci)
    assert sandbox.get(*GROUP, namespace) is None

    expect(ci.merge(), plan=True, apply=True)
    assert sandbox.cloud.ready(namespace) == {"licensed": 2}

    sandbox.delete(*GROUP, namespace)
    assert "deleted outside nodeplan" in expect(ci.schedule(), drift=False)


def test_a_fork_is_only_validated(ci):
    ci.stand_in("nodeplan", 'echo "$@"')
    commit(ci, "")
    assert "validate --stack=dev" in expect(ci.pull_request(fork=True), validate=True)


@pytest.mark.parametrize("stacks", [["dev", "prod"]])
def test_a_stack_that_fails_fails_the_checks_and_holds_back_no_other_nor_the_comment(ci):
    ci.settings = {"PLAN_KUBECONFIG": "unread", "PULUMI_BACKEND_URL": "unread"}
    ci.stand_in("nodeplan", 'echo "$@" >&2; [ "$2" != --stack=dev ]')
    commit(ci, "")
    log = expect(ci.pull_request(), validate=False, plan=False)
    assert "validate --stack=prod" in log
    assert re.search(r"plan --stack=prod .*\ncomment \S+/dev.json \S+/prod.json\n", log)


def test_a_failed_plan_is_not_applied(ci):
    ci.settings = {"PLAN_KUBECONFIG": "unread", "PULUMI_BACKEND_URL": "unread"}
    ci.stand_in("nodeplan", "echo no plan; exit 1")
    commit(ci, "")
    assert "no plan" in expect(ci.merge(), plan=False)


def record_applies(ci, failing=None):
    """Returns what tells of each apply so far: its folder, stack, kubeconfig and passphrase."""
    log = ci.scratch / "applies"
    ci.settings = {"PLAN_KUBECONFIG": "unread", "APPLY_KUBECONFIG": "shared"}
    ci.settings |= {"PULUMI_BACKEND_URL": "unread", "PULUMI_CONFIG_PASSPHRASE": "common"}
    ci.stand_in(
        "nodeplan",
        f"""case "$1 $3" in
        "plan --out") touch "$4";;
        apply*) test -f "$3" -a -f Pulumi.yaml || exit 1
            echo "$(git rev-parse --show-prefix) ${{2#*=}} $(cat "$KUBECONFIG")" \\
                "$PULUMI_CONFIG_PASSPHRASE" >> {shlex.quote(str(log))}
            [ "$2" != --stack={failing} ];;
        *) echo "$(git rev-parse --show-prefix) $*" >&2;;
        esac""",
    )
    return lambda: [line.split() for line in log.read_text().splitlines()]


@pytest.mark.parametrize("stacks", [["test", "acme/fleet/staging", "prod"]])
@pytest.mark.parametrize(("failing", "count"), [(None, 3), ("test", 1), ("acme/fleet/staging", 2)])
def test_stacks_are_applied_in_order_until_one_fails(ci, stacks, failing, count):
    applies = record_applies(ci, failing)
    commit(ci, "")
    ci.merge()
    assert [stack for stack, *_ in applies()] == stacks[:count]


def test_an_old_run_is_not_applied_over_a_newer_commit(ci):
    applies = record_applies(ci)
    commit(ci, "old = 1")
    commit(ci, "new = 1")
    expect(ci.merge(), plan=True, apply=True)
    ci.commit = "HEAD~"
    assert "has changed since this commit" in expect(ci.merge(), plan=False)
    assert len(applies()) == 1


@pytest.mark.parametrize("ci", ["github"], indirect=True)
def test_the_apply_is_the_process_that_github_signals(ci):
    record_applies(ci)
    ci.stand_in("nodeplan", '[ "$1" = plan ] && touch "$4"; echo "$1 under $PPID."')
    commit(ci, "")
    assert f"apply under {os.getpid()}." in expect(ci.merge(), plan=True, apply=True)


@pytest.mark.parametrize("forge", FORGES)
def test_each_project_of_a_monorepo_has_its_own_runs_and_secrets(forge, tmp_path):
    (runner, server), repository = FORGES[forge], tmp_path / "repository"
    subprocess.run(["git", "init", "-qb", "main", repository], check=True)
    (repository / "stacks").mkdir()
    for folder, stack in (("east/fleet", "dev"), ("west/fleet", "acme/dev")):
        assert not scaffold(repository / folder, [stack], None, forge).lacks_include
    assert 'name: "west-fleet"' in (repository / "west/fleet/Pulumi.yaml").read_text()
    with servers.serving(server()) as served:
        ci = runner(repository, tmp_path / "runner", served)
        applies = record_applies(ci)
        ci.settings["PULUMI_CONFIG_PASSPHRASE_WEST_FLEET"] = "its-own"
        ci.environments["west-fleet-dev"] = {"APPLY_KUBECONFIG": "western"}
        commit(ci, "")
        for ci.changed in ("README.md", "east/fleet/stacks/dev.py", "west/fleet/stacks/dev.py"):
            assert all(job.passed for job in ci.merge().values())
        assert applies() == [
            ["east/fleet/", "dev", "shared", "common"],
            ["west/fleet/", "acme/dev", "western", "its-own"],
        ]
        (repository / "east/fleet/stacks/dev.py").write_text("# Another project's change.")
        commit(ci, "")
        ci.commit = "HEAD~"
        assert all(job.passed for job in ci.merge().values())
        validate, plan = ci.pull_request().values()
        assert validate.passed and "west/fleet/ validate --stack=acme/dev" in validate.log
        assert plan.passed and re.search(r"west/fleet/ comment \S+/dev.json", plan.log)


def test_nothing_is_applied_without_a_kubeconfig_or_to_the_runners_own_disk(ci):
    commit(ci, "")
    log = expect(ci.merge(), plan=False)
    assert "PLAN_KUBECONFIG" in log
    assert "PULUMI_BACKEND_URL" in log

    project = ci.repository / "Pulumi.yaml"
    project.write_text(project.read_text().replace("file://./.nodeplan", "s3://bucket"))
    commit(ci, "")
    assert "PULUMI_BACKEND_URL" not in expect(ci.merge(), plan=False)


@pytest.mark.parametrize("ci", ["github"], indirect=True)
def test_this_repositorys_preview_compares_with_the_base_branch(ci, sandbox, namespace):
    """On one small stack, and with the tests' sandbox in place of one of its own."""
    folder = ci.repository / ".github/workflows"
    for generated in folder.iterdir():
        generated.unlink()
    preview = (Path(__file__).parents[2] / ".github/workflows/preview.yml").read_text()
    (folder / "preview.yml").write_text(preview.replace("dev staging prod", "dev"))
    kubeconfig, python = shlex.quote(str(sandbox.kubeconfig)), shlex.quote(sys.executable)
    (ci.repository / "nodeplan").write_text(
        f'#!/bin/sh\n[ "$1" = sandbox ] || KUBECONFIG={kubeconfig} {python} -m nodeplan_cli "$@"\n'
    )
    (ci.repository / "Makefile").write_text("install:\n\tinstall -D nodeplan .venv/bin/nodeplan\n")
    commit(ci, PROGRAM.format(namespace, 2))
    commit(ci, PROGRAM.format(namespace, 3))

    expect(ci.pull_request(), preview=True)
    assert "DESTROYS 2 hosts" in comment(ci)
