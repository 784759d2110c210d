import subprocess
from pathlib import Path

import pytest
import yaml

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli import toolchain, workflows

# Names that YAML would read as a boolean and as a number.
STACKS = ["dev", "on", "1.10"]


@pytest.fixture(scope="module")
def linters():
    return toolchain.tool("actionlint ==1.7.12", "shellcheck ==0.11.0", progress=print) / "bin"


def parsed(forge, *more):
    files = workflows.files(forge, STACKS, *more)
    return {Path(path).name: yaml.safe_load(text) for path, text in files.items()}


def complaints(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.returncode, done.stdout + done.stderr


def actionlint(linters, root):
    return complaints([linters / "actionlint", f"-shellcheck={linters / 'shellcheck'}"], cwd=root)


@pytest.mark.toolchain
def test_the_generated_workflows_pass_actionlint(linters, tmp_path):
    (tmp_path / ".git").mkdir()
    nested = workflows.files("github", ["acme/fleet/dev", "prod"], "our infra/fleet", "uv")
    for path, text in (workflows.files("github", STACKS) | nested).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert actionlint(linters, tmp_path) == (0, "")


@pytest.mark.toolchain
def test_this_repositorys_workflows_pass_actionlint(linters, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github").symlink_to(Path(__file__).parents[2] / ".github")
    assert actionlint(linters, tmp_path) == (0, "")


@pytest.mark.parametrize("more", [(), ("a b/c", "uv"), ("a", "poetry")])
@pytest.mark.toolchain
def test_the_scripts_that_actionlint_does_not_read_pass_shellcheck(linters, more):
    steps = parsed("github", *more)["action.yml"]["runs"]["steps"]
    scripts = ["set -e", *(step.get("run", "") for step in steps)]
    for config in parsed("gitlab", *more).values():
        for job in (job for job in config.values() if isinstance(job, dict)):
            scripts += (*job.get("before_script", ()), *job.get("script", ()))
    # SC2153 takes a variable from the environment for a misspelling; actionlint turns it off too.
    command = [linters / "shellcheck", "--shell=bash", "--exclude=SC2153", "-"]
    assert complaints(command, input="\n".join(scripts)) == (0, "")


def test_github_covers_every_stack_and_locks_each_from_plan_to_apply():
    files = parsed("github")
    assert files["nodeplan-plan.yml"]["env"]["STACKS"].split() == STACKS
    assert files["nodeplan-drift.yml"]["jobs"]["drift"]["strategy"]["matrix"]["stack"] == STACKS
    callers = files["nodeplan-apply.yml"]["jobs"].values()
    assert [caller["with"]["stack"] for caller in callers] == STACKS
    assert len({caller["concurrency"]["group"] for caller in callers}) == len(STACKS)
    assert not any(caller["concurrency"]["cancel-in-progress"] for caller in callers)


def test_gitlab_covers_every_stack_and_locks_each_from_plan_to_apply():
    pipeline = parsed("gitlab")[".gitlab-ci.yml"]
    assert pipeline[".stacks"]["variables"]["STACKS"].split() == STACKS
    jobs = [pipeline[f"apply {stack}"] for stack in STACKS]
    assert [job["variables"]["STACK"] for job in jobs] == STACKS
    assert len({job["resource_group"] for job in jobs}) == len(STACKS)
    assert pipeline[".apply"]["trigger"]["strategy"] == "depend"


@pytest.mark.parametrize(
    ("stacks", "problems"),
    [(["a/dev", "b/dev"], 1), (["dev", "two words", "$(id)", "dev\n", ""], 4)],
)
def test_names_that_a_shell_would_misread_are_refused_together(stacks, problems):
    with pytest.raises(NodeplanError) as refusal:
        workflows.files("github", stacks)
    assert len(refusal.value.diagnostics) == problems


def test_no_two_folders_share_a_file():
    folders = [".", "a/b", "a-b", "a_b", "A/b", "a b", "機械"]
    paths = [path for folder in folders for path in workflows.files("github", STACKS, folder)]
    assert len(paths) == len(set(paths))


def test_a_folder_that_a_shell_would_expand_is_refused():
    with pytest.raises(NodeplanError, match="workflow-folder"):
        workflows.files("gitlab", STACKS, "$HOME")
