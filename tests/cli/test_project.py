"""Config is read as Pulumi reads it, and `env` keeps to the project's own cluster."""

import os

import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan.stack.config_files import read_config
from nodeplan_cli.project import layout
from nodeplan_cli.project.environment import cluster_variables
from tests.support.projects import Project

CONFIG = """\
config:
  fleet:word: no
  fleet:time: 12:00
  fleet:version: 1.30
  fleet:octal: 010
  fleet:count: 3
  fleet:flag: true
  fleet:empty: ""
  fleet:nested: {b: [1, 2.5, yes, "x"], a: {c: true}}
  bare: héllo
  nodeplan:allowDestroy: [fleet/a]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "it's a $fleet" / "fleet", stacks=("dev", "prod"))
    monkeypatch.chdir(made.root / "stacks")
    return made


@pytest.mark.toolchain
def test_config_agrees_with_the_engine(project):
    (project.root / "stacks/Pulumi.dev.yaml").write_text(
        CONFIG, encoding="utf-8-sig", newline="\r\n"
    )
    with (project.root / "Pulumi.yaml").open("a") as settings:
        settings.write("  region: north\n  count: {type: integer, default: 9}\n")
    ours = read_config(layout.Project.find(), "dev").values
    theirs = project.pulumi("config", "--json").json
    assert ours == {key: entry["value"] for key, entry in theirs.items()}


@pytest.mark.parametrize("value", ["2024-01-01", "[{secure: 'v1:AAAA:BBBB'}]"])
def test_what_only_the_engine_can_read_is_left_to_it(project, value):
    (project.root / "stacks/Pulumi.dev.yaml").write_text(f"config:\n  fleet:a: {value}\n")
    assert not read_config(layout.Project.find(), "dev").complete


def test_broken_yaml_is_placed(project):
    (project.root / "stacks/Pulumi.dev.yaml").write_text("config:\n\tfleet:a: 1\n")
    with pytest.raises(NodeplanError) as raised:
        read_config(layout.Project.find(), "dev")
    assert raised.value.diagnostics[0].line == 2


@pytest.mark.parametrize(
    ("contexts", "given", "expected"),
    [
        ((None, None), None, ["sandbox"]),
        ((None, None), "mine", None),
        (("real", "real"), None, None),
        (("nodeplan-sandbox", "nodeplan-sandbox"), "mine", ["sandbox"]),
        (("nodeplan-sandbox", "real"), "mine", ["mine", "sandbox"]),
    ],
)
def test_kubeconfig_is_set_only_for_stacks_that_use_the_sandbox(
    project, monkeypatch, contexts, given, expected
):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    if given:
        monkeypatch.setenv("KUBECONFIG", given)
    for stack, context in zip(("dev", "prod"), contexts, strict=True):
        project.configure({"kubernetes:context": context}, stack)
    found = layout.Project.find()
    assert cluster_variables(found, found.stacks) == {}

    sandbox = layout.sandbox_of(found)
    sandbox.directory.mkdir()
    (sandbox.directory / "sandbox.json").touch()
    paths = [str(sandbox.kubeconfig) if each == "sandbox" else each for each in expected or ()]
    wanted = {"KUBECONFIG": os.pathsep.join(paths)} if paths else {}
    assert cluster_variables(found, found.stacks) == wanted
