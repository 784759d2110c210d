"""Pulumi ESC, with a stand-in for `pulumi env open`."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

from nodeplan.model.diagnostics import NodeplanError
from nodeplan_cli.engine import environments

OPENED = {
    "fleet/base": {"environmentVariables": {"REGION": "a", "RETRIES": 3}, "files": {"CA": "ca"}},
    "fleet/prod": {
        "environmentVariables": {"REGION": "b"},
        "files": {"KUBECONFIG": "clusters: []"},
    },
}


@pytest.mark.parametrize(
    "environment", [[*OPENED], {"imports": [*OPENED, {"x": {"merge": False}}]}]
)
def test_the_environments_kubeconfig_replaces_the_shells(environment):
    with mock.patch.dict(os.environ, KUBECONFIG="elsewhere"):
        environments.enter(environment, lambda *arguments: json.dumps(OPENED[arguments[2]]))
        file = Path(os.environ["KUBECONFIG"])
        assert (os.environ["REGION"], os.environ["RETRIES"]) == ("b", "3")
        assert file.read_text() == "clusters: []" and file.parent.stat().st_mode & 0o077 == 0


def test_an_inline_kubeconfig_is_refused_rather_than_ignored():
    with pytest.raises(NodeplanError, match="named environment"):
        environments.enter({"values": {"files": {"KUBECONFIG": "${a}"}}}, print)
