"""Config has the engine's reading, and a slip in it is an error that names its line."""

import random
from pathlib import Path

import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.inputs import Options
from nodeplan.stack.config_files import read_config
from nodeplan.stack.config_keys import KEYS
from nodeplan.stack.configuration import read_stack_settings
from nodeplan.stack.project import ProjectFiles
from nodeplan.testing import Stack, declare
from nodeplan_cli.engine.backend import Backend
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.project import layout, stack
from tests.support.projects import Project

FILE = Path("stacks/Pulumi.dev.yaml")
LIMIT = "nodeplan:maxCapacityLoss"


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "fleet")
    monkeypatch.chdir(made.root)
    return made


def errors():
    """As the program's preflight finds them, under `nodeplan` and `pulumi` alike."""
    try:
        found = declare(Stack("dev")).errors
    except NodeplanError as failure:
        found = failure.diagnostics
    return [(Path(each.file).name, each.line, f"{each.detail} {each.fix}") for each in found]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (f"config:\n  a:b: 1\n{LIMIT}: 25", 3, "Indent it under `config:`"),
        (f"confg:\n  {LIMIT}: 25", 1, "Did you mean config?"),
        (f"Config:\n  {LIMIT}: 25", 1, "Did you mean config?"),
        (f"config:\n  {LIMIT}: 25\nconfig:\n  a:b: 1", 3, "on line 1 too"),
        (f"config:\n  {LIMIT}: 25\n  {LIMIT}: 99", 3, "on line 2 too"),
        (f"config:\n  {LIMIT}: 25\n  nodeplan:config:maxCapacityLoss: 99", 3, "on line 2 too"),
        ("config:\n  nodeplan:workloadContexts:\n    a: x\n    a: y", 4, "on line 3 too"),
        (f"config:\n  a:tags:\n    b: c\n    {LIMIT}: 25", 4, "inside a:tags"),
        (f"config: {{}}\n  {LIMIT}: 25", 2, "not valid YAML"),
        (f"config:\n  {LIMIT}:25", 1, "must each be a map"),
        ("config:\n\ta:b: 1", 2, "not valid YAML"),
        ("config:\n  nodeplan:\n    maxCapacityLoss: 25", 2, "nested"),
        ("config:\n  kubernetes:\n    context: prod", 2, "kubernetes:NAME"),
        (f"config:\n  {LIMIT}:", 2, "is empty"),
        ("config:\n  kubernetes:context:", 2, "is empty"),
        ('config:\n  kubernetes:kubeconfig: ""', 2, "is empty"),
        (f"config:\n  {LIMIT}: 250", 2, "from 0 to 100"),
        (f"config:\n  {LIMIT}: .nan", 2, "from 0 to 100"),
        ("config:\n  nodeplan:maxCapacityLos: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  nodeplan:max_capacity_loss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  nodeplan:zzz: 25", 2, "Use one of: nodeplan:projectId"),
        ("config:\n  nodplan:maxCapacityLoss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  Nodeplan:maxCapacityLoss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  nodeplan.maxCapacityLoss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  maxCapacityLoss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  fleet:maxCapacityLoss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  kubernetes:maxCapacityLoss: 25", 2, f"Did you mean {LIMIT}?"),
        ("config:\n  kubernetes:contxt: prod", 2, "Did you mean kubernetes:context?"),
        ("config:\n  kubernetes:kubeConfig: a", 2, "Did you mean kubernetes:kubeconfig?"),
        ("config:\n  k8s:context: prod", 2, "Did you mean kubernetes:context?"),
        ("config:\n  kuberentes:context: prod", 2, "Did you mean kubernetes:context?"),
        ("config:\n  nodeplan:context: prod", 2, "Did you mean kubernetes:context?"),
        ("config:\n  context: prod", 2, "Did you mean kubernetes:context?"),
        ("config:\n  kubeContext: prod", 2, "Did you mean kubernetes:context?"),
        ("config:\n  k8s_context: prod", 2, "Did you mean kubernetes:context?"),
        (f"config:\n  a:b: c\n    {LIMIT}:25", 2, "part of the value of a:b"),
        (f"config:\n  a:b: |\n    c\n    {LIMIT}: 25", 2, "part of the value of a:b"),
        (f"encryptionsalt: a\n  {LIMIT}:25", 1, "part of the value of encryptionsalt"),
    ],
)
def test_a_slip_is_an_error_at_its_line(project, text, line, said):
    FILE.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert any(found[:2] == (FILE.name, line) and said in found[2] for found in errors()), errors()


@pytest.mark.parametrize(
    "added", [f"{LIMIT}: 25", f"  {LIMIT}:", f"  {LIMIT}: {{valeu: 25}}", "stackconfigdir: a"]
)
def test_a_slip_in_the_projects_file_is_one_too(project, added):
    lines = [*Path("Pulumi.yaml").read_text().splitlines(), added]
    Path("Pulumi.yaml").write_text("\n".join(lines))
    assert [found[:2] for found in errors()] == [("Pulumi.yaml", len(lines))]


@pytest.mark.parametrize(
    "path",
    ["stacks/Pulumi.dev.yml", "stacks/pulumi.dev.yaml", "Pulumi.dev.yaml", "env/Pulumi.dev.yaml"],
)
def test_a_file_that_pulumi_does_not_read_is_refused(project, path):
    Path(path).parent.mkdir(exist_ok=True)
    FILE.rename(path).write_text(f"config:\n  {LIMIT}: 25\n")
    assert "Pulumi does not read this file" in errors()[0][2]
    with pytest.raises(NodeplanError, match=path):
        stack.Stack.enter("dev")


@pytest.mark.parametrize(
    "name", ["Pulumi.Dev.yaml", "Pulumi.dev.yaml.txt", "Pulumi-dev.yaml", "dev.yaml", "Pulumi.yaml"]
)
def test_a_limit_in_a_file_whose_name_is_nearly_right_is_refused(project, name):
    FILE.with_name(name).write_text("kind: ConfigMap\n")
    FILE.with_suffix(".yaml.bak").write_text(f"config:\n  {LIMIT}: 25\n")
    assert errors() == []
    FILE.with_name(name).write_text(f"config:\n  {LIMIT}: 25\n")
    assert [found[:2] for found in errors()] == [(name, 1)]


def test_a_limit_in_another_section_of_the_projects_file_is_refused(project):
    with Path("Pulumi.yaml").open("a") as file:
        file.write(f"options:\n  {LIMIT}: 25\n")
    assert "no effect inside options" in errors()[0][2]


def test_a_file_that_the_engine_was_told_to_read_is_not_refused(project):
    Path("Pulumi.dev.yaml").write_text(f"config:\n  {LIMIT}: 25\n")
    assert read_stack_settings("fleet", "dev", {LIMIT: "25"}, Options())[1] == []


def test_a_command_that_runs_no_program_does_not_reach_another_cluster(project):
    FILE.write_text("config:\n  kubernetes:contxt: prod\n")
    with pytest.raises(NodeplanError, match=r"stacks/Pulumi\.dev\.yaml:2"):
        stack.Stack.enter(None)


def test_what_a_program_or_another_provider_reads_is_no_slip(project):
    project.write("pulumi.Config().get('context'); pulumi.Config('k8s').get('version')")
    with FILE.open("a") as file:
        file.write("  context: a\n  k8s:version: b\n  docker:context: c\n  gcp:projectId: d\n")
        file.write("  kubernetes:enableServerSideApply: true\n")
    assert errors() == []


def test_each_keys_example_sets_its_setting(project):
    Path("prices.csv").write_text("type,hourly\na,1\n")
    unset, _ = read_stack_settings("fleet", "dev", {}, Options())
    examples = {name: key.example for name, key in KEYS.items()}
    settings, problems = read_stack_settings("fleet", "dev", examples, Options())
    assert problems == []
    assert all(getattr(settings, k.field) != getattr(unset, k.field) for k in KEYS.values())


REWRITTEN = {
    "24.0": "24",
    "1e3": "1000",
    "1_000": "1000",
    "0o17": "15",
    "010": "8",
    "null": "",
    "089123456789": "89123456789",
}


@pytest.mark.parametrize(("written", "read"), REWRITTEN.items())
def test_a_value_that_the_engine_rewrites_is_left_to_it_and_offline_read_alike(
    project, written, read
):
    FILE.write_text(f"config:\n  a: {written}\n")
    config = read_config(ProjectFiles.find(), "dev")
    assert (config.values["fleet:a"], config.complete) == (read, False)


def random_value(chance, depth=0):
    pieces = [*"019-+._eExobf:TZ%ké<~", "24", "007", "2024", "inf", "null", "True", "no", "1.2.3"]
    word = "".join(chance.choices(pieces, k=chance.choice((1, 1, 2, 3, 4, 9))))
    inner = [random_value(chance, depth + 1) for _ in range(2 * (depth < 1))] or [word, word]
    forms = [word, f'"{word}"', f"[{inner[0]}, {inner[1]}]", f"{{{word}: {inner[0]}, w: 1}}"]
    return chance.choices(forms, (6, 1, 1, 1))[0]


@pytest.mark.toolchain
def test_every_value_that_we_read_ourselves_is_the_engines(project):
    chance, files = random.Random(23), layout.Project.find()
    Path("Pulumi.yaml").write_text(
        Path("Pulumi.yaml").read_text() + "  region: north\n  k1: {default: 9}\n  a:b: [1, x]\n"
    )
    lines = []
    for value in sorted({random_value(chance) for _ in range(1500)}):
        FILE.write_text(line := f"config:\n  k{len(lines)}: {value}\n")
        try:
            lines += line.splitlines()[1:] * read_config(files, "dev").complete
        except NodeplanError:
            continue
    FILE.write_text("\n".join(["config:", *lines, ""]), encoding="utf-8-sig", newline="\r\n")
    ours, backend = read_config(files, "dev"), Backend(stack.Stack(files, "dev"), print)
    with backend.standing_in(unless=False):
        assert ours.complete and len(lines) > 300 and ours.values == backend.decrypt_config().values

    FILE.write_text("config:\n  a: 24.0\n  b: 123456789012345678901\n")
    values = StoredStack(stack.Stack(files, "dev"), print).config.values
    assert (values["fleet:a"], values["fleet:b"]) == ("24", "123456789012345680000")


@pytest.mark.toolchain
def test_plain_pulumi_refuses_a_slip_too(project):
    assert project.pulumi_env  # Which creates the stack.
    assert "config:\n  " in FILE.read_text()
    FILE.write_text(FILE.read_text() + f"{LIMIT}: 25\n")
    assert f"Pulumi ignores {LIMIT} at the top level" in project.up(code="failure").text


@pytest.mark.parametrize("use", ["int({})", "{}.split(':')[1]"])
def test_a_program_that_needs_a_secret_is_not_passed_offline_without_a_word(project, use):
    FILE.write_text("config:\n  count: {secure: 'v1:AAAA:BBBB'}\n")
    project.write(use.format("pulumi.Config().require('count')"))
    assert "[needs-engine]" in project.nodeplan("validate").text
