"""`env` keeps to the project's own cluster."""

import os

import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli import toolchain
from nodeplan_cli.project import layout
from nodeplan_cli.project.environment import make_cluster_variables
from tests.support.projects import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "it's a $fleet" / "fleet", stacks=("dev", "prod"))
    monkeypatch.chdir(made.root / "stacks")
    return made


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
    assert make_cluster_variables(found, found.stacks) == {}

    sandbox = layout.open_sandbox(found)
    sandbox.directory.mkdir()
    (sandbox.directory / "sandbox.json").touch()
    paths = [str(sandbox.kubeconfig) if each == "sandbox" else each for each in expected or ()]
    wanted = {"KUBECONFIG": os.pathsep.join(paths)} if paths else {}
    assert make_cluster_variables(found, found.stacks) == wanted


@pytest.mark.parametrize("name", ["engine", "plugin"])
def test_an_unknown_source_of_the_toolchain_is_refused(monkeypatch, name):
    monkeypatch.setenv(f"NODEPLAN_{name.upper()}", "elsewhere")
    with pytest.raises(NodeplanError, match=f"{name}-source-unknown"):
        toolchain.bare_engine(print)
