"""The commands that need no cluster, run with no toolchain within reach."""

import subprocess

import click
import pytest
import yaml

import nodeplan
from nodeplan_cli.main import COMMANDS, cli
from tests.e2e.fleets import Code, group, machine_class, template
from tests.support.projects import NODEPLAN, Project, codes, run

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "fleet", namespace="fleet")
    made.env["NODEPLAN_CACHE_DIR"] = str(tmp_path / "cache")
    yield made
    assert not (tmp_path / "cache").exists()


def test_what_render_prints_passes_validate(project):
    project.write(template(), group(), "print('chatter')")
    rendered = project.nodeplan("render")
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(rendered.out)] == [
        "n2",
        "hosts",
    ]
    extra = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
    said = project.nodeplan("validate", "-", text=rendered.out + extra).out
    assert said == "Checked 2 objects: no problems. Skipped 1 ConfigMap.\n"


def test_validate_gives_each_problem_with_its_line(project):
    project.write(template(), group(zone="europe-west1-b"), group("other", sise=3))
    found = project.nodeplan("validate", "--format=json", code=1).json
    assert found["format_version"] == "1.2"
    places = [(each["file"], each["line"]) for each in found["diagnostics"]]
    assert places == [("stacks/dev.py", 9), ("stacks/dev.py", 10)]
    assert "size" in found["diagnostics"][1]["fix"]
    assert project.nodeplan("render", code=1).out == ""


@pytest.mark.parametrize(
    ("line", "said"),
    [("def broken(:", "SyntaxError"), ("pulumi.Config().require('x')", "fleet:x")],
)
def test_a_program_that_fails_shows_its_own_line(project, line, said):
    project.write(template(), line)
    (error,) = project.nodeplan("validate", "--format=json", code=1).json["diagnostics"]
    assert (error["file"], error["line"]) == ("stacks/dev.py", 9) and said in error["detail"]


def test_secrets_are_neither_rendered_nor_needed(project):
    project.configure({"fleet:token": {"secure": "v1:AAAA:BBBB"}})
    spec = "{'a': pulumi.Output.secret('hunter2'), 'b': pulumi.Config().require_secret('token')}"
    project.write(machine_class(provider_spec=Code(spec)))
    (rendered,) = yaml.safe_load_all(project.nodeplan("render").out)
    assert rendered["providerSpec"] == {"a": "[secret]", "b": "(known after apply)"}


def test_init_adds_to_a_project_and_overwrites_nothing(project):
    project.write(template())
    program, settings = ((project.root / n).read_text() for n in ("stacks/dev.py", "Pulumi.yaml"))
    assert "--stack or --ci" in project.nodeplan("init", code=1).err
    project.nodeplan("init", "--stack=dev", "--stack=prod", "--ci=gitlab")
    assert (project.root / "stacks/dev.py").read_text() == program
    assert (project.root / "Pulumi.yaml").read_text() == settings
    assert "prod" in (project.root / ".gitlab-ci.yml").read_text()
    assert codes(project.plan(code=1)) == ["which-stack"]

    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    files = run(["git", "status", "--porcelain", "-uall"], cwd=project.root, env=project.env).out
    assert "Pulumi.yaml" in files and ".nodeplan" not in files
    assert (project.root / ".nodeplan/passphrase").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "arguments", [["plna"], ["plan", "--nope"], ["apply", "--timeout=soon"], ["init", "-s", "../x"]]
)
def test_a_usage_error_exits_with_one_since_two_means_differences(project, arguments):
    assert "Error:" in project.nodeplan(*arguments, code=1).err


def test_a_file_that_is_no_saved_plan_is_refused(project):
    (project.root / "plan").write_text(project.nodeplan("validate", "--format=json").out)
    assert "[not-a-plan]" in project.nodeplan("apply", "plan", code=1).err


def test_outside_a_project_the_json_still_comes(tmp_path, project):
    said = run([NODEPLAN, "plan", "--format=json"], cwd=tmp_path, env=project.env, code=1)
    assert codes(said.json) == ["no-project"]


def test_version_and_completion(project):
    ours, plugin = project.nodeplan("--version").out.splitlines()
    assert ours == f"nodeplan {nodeplan.__version__}" and plugin.endswith(nodeplan.PLUGIN_VERSION)
    asking = {"_NODEPLAN_COMPLETE": "bash_complete", "COMP_WORDS": "nodeplan plan -s d"}
    assert project.nodeplan(env=asking | {"COMP_CWORD": "3"}).out == "plain,dev\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_summary_in_the_main_help_is_the_commands_own(name):
    command = cli.get_command(click.Context(cli), name)
    assert command.help.splitlines()[0] == COMMANDS[name][1]
