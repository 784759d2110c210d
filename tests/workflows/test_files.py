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


def parsed(forge):
    return {Path(p).name: yaml.safe_load(t) for p, t in workflows.files(forge, STACKS).items()}


def complaints(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.returncode, done.stdout + done.stderr


def actionlint(linters, root):
    return complaints([linters / "actionlint", f"-shellcheck={linters / 'shellcheck'}"], cwd=root)


def test_the_generated_workflows_pass_actionlint(linters, tmp_path):
    (tmp_path / ".git").mkdir()
    for path, text in workflows.files("github", STACKS).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert actionlint(linters, tmp_path) == (0, "")


def test_this_repositorys_workflows_pass_actionlint(linters, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github").symlink_to(Path(__file__).parents[2] / ".github")
    assert actionlint(linters, tmp_path) == (0, "")


def test_the_scripts_that_actionlint_does_not_read_pass_shellcheck(linters):
    scripts = [step.get("run", "") for step in parsed("github")["action.yml"]["runs"]["steps"]]
    for config in parsed("gitlab").values():
        for job in (job for job in config.values() if isinstance(job, dict)):
            scripts += (*job.get("before_script", ()), *job.get("script", ()))
    # SC2153 takes a variable from the environment for a misspelling; actionlint turns it off too.
    command = [linters / "shellcheck", "--shell=bash", "--exclude=SC2153", "-"]
    assert complaints(command, input="\n".join(scripts)) == (0, "")


def test_github_covers_every_stack_and_locks_each_from_plan_to_apply():
    files = parsed("github")
    assert files["nodeplan-plan.yml"]["env"]["STACKS"].split() == STACKS
    assert files["nodeplan-drift.yml"]["jobs"]["drift"]["strategy"]["matrix"]["stack"] == STACKS
    (caller,) = files["nodeplan-apply.yml"]["jobs"].values()
    assert caller["strategy"] == {"fail-fast": False, "matrix": {"stack": STACKS}}
    assert "matrix.stack" in caller["concurrency"]["group"]
    assert not caller["concurrency"]["cancel-in-progress"]


def test_gitlab_covers_every_stack_and_locks_each_from_plan_to_apply():
    pipeline = parsed("gitlab")[".gitlab-ci.yml"]
    assert pipeline["variables"]["STACKS"].split() == STACKS
    jobs = [pipeline[f"apply {stack}"] for stack in STACKS]
    assert [job["variables"]["STACK"] for job in jobs] == STACKS
    assert len({job["resource_group"] for job in jobs}) == len(STACKS)
    assert pipeline[".apply"]["trigger"]["strategy"] == "depend"


@pytest.mark.parametrize(
    ("stacks", "problems"), [([], 1), (["dev", "two words", "$(id)", "dev\n", ""], 4)]
)
def test_names_that_a_shell_would_misread_are_refused_together(stacks, problems):
    with pytest.raises(NodeplanError) as refusal:
        workflows.files("github", stacks)
    assert len(refusal.value.diagnostics) == problems
