"""Pulumi ESC, with a stand-in for `pulumi env open`."""

import json
import os
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli.engine import environments
from nodeplan_cli.engine.process import Pulumi
from nodeplan_cli.operations.stored import StoredStack
from nodeplan_cli.project import layout
from nodeplan_cli.project.stack import Stack
from tests.support.projects import Project

OPENED = {
    "fleet/base": {"environmentVariables": {"REGION": "a", "RETRIES": 3}, "files": {"CA": "ca"}},
    "fleet/prod": {
        "environmentVariables": {"REGION": "b"},
        "files": {"KUBECONFIG": "clusters: []"},
    },
}


def detailed(value):
    """As `--format=detailed` prints it."""
    if isinstance(value, dict):
        return {"value": {key: detailed(item) for key, item in value.items()}, "trace": {}}
    return {"value": value, "trace": {}} | ({"secret": True} if value == "hunter22" else {})


@pytest.mark.parametrize(
    "environment", [[*OPENED], {"imports": [*OPENED, {"x": {"merge": False}}]}]
)
def test_the_environments_kubeconfig_replaces_the_shells(environment):
    with mock.patch.dict(os.environ, KUBECONFIG="elsewhere"):
        environments.enter(
            environment, lambda *arguments: json.dumps(detailed(OPENED[arguments[2]]))
        )
        file = Path(os.environ["KUBECONFIG"])
        assert (os.environ["REGION"], os.environ["RETRIES"]) == ("b", "3")
        assert file.read_text() == "clusters: []" and file.parent.stat().st_mode & 0o077 == 0


def test_an_inline_kubeconfig_is_refused_rather_than_ignored():
    with pytest.raises(NodeplanError, match="named environment"):
        environments.enter({"values": {"files": {"KUBECONFIG": "${a}"}}}, print)


@pytest.mark.toolchain
def test_a_new_stack_gets_its_environments_config_and_its_file_stays(tmp_path, monkeypatch):
    given = {"a": "lost", "nodeplan:maxCapacityLoss": 25, "db": {"pw": "hunter22"}, "t": "1.10\n"}
    opened, run = json.dumps(detailed({"pulumiConfig": given})), Pulumi.run

    def answer(self, *arguments, **options):
        if arguments[0] == "env":
            return CompletedProcess(arguments, 0, opened, "")
        return run(self, *arguments, **options)

    monkeypatch.setattr(Pulumi, "run", answer)
    root = Project(tmp_path / "fleet").root
    text = "environment: [fleet/base]\nconfig:\n  a: 24.0\n  b: '24.0'\n"
    (root / "stacks/Pulumi.dev.yaml").write_text(text)
    stored = StoredStack(Stack(layout.Project.find(root), "dev"), print)
    expected = {"fleet:a": "24", "fleet:b": "24.0", "nodeplan:maxCapacityLoss": "25"}
    expected |= {"fleet:db": '{"pw":"hunter22"}', "fleet:t": "1.10\n"}
    assert expected.items() <= stored.config.values.items()
    assert stored.config.secret_keys == ("fleet:db",)
    assert (root / "stacks/Pulumi.dev.yaml").read_text() == text


def test_maps_that_only_the_engine_can_merge_are_not_guessed_at(tmp_path):
    stack = Stack(layout.Project(tmp_path / "Pulumi.yaml", {"name": "fleet"}), "dev")
    with pytest.raises(NodeplanError, match="pulumi stack init dev"):
        environments.merge_config([("db", {"a": 1}, False)], {"config": {"db": {"b": 2}}}, stack)
