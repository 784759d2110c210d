"""We read the cluster that Pulumi's provider will write to, or say why it could not."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from nodeplan.cluster.kubeconfig import Connection, find_access
from nodeplan.cluster.survey import Cluster
from nodeplan.model.diagnostics import NodeplanError


def kubeconfig(file, name, **settings):
    file.parent.mkdir(exist_ok=True)
    config = {
        "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1", **settings}}],
        "contexts": [{"name": name, "context": {"cluster": name}}],
        "current-context": name,
    }
    file.write_text(json.dumps(config))
    return str(file)


def test_a_relative_path_that_the_provider_would_miss_is_refused(tmp_path, monkeypatch):
    file = kubeconfig(tmp_path / "kube/config", "a", **{"certificate-authority": "ca.crt"})
    with pytest.raises(NodeplanError, match="--flatten"):
        Cluster(Connection(kubeconfig=file))
    monkeypatch.setenv("KUBECONFIG", file)
    assert "context a" in Cluster(Connection()).client.description
    monkeypatch.chdir(tmp_path / "kube")
    assert "context a" in Cluster(Connection(kubeconfig=file)).client.description


@contextmanager
def inline_engine(file):
    """A child that looks like one."""
    command = [sys.executable, "-IS", "-c", "print(flush=True); input()", "auto.inline"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"KUBECONFIG": file}, **pipes) as child:
        child.stdout.readline()
        yield
        child.communicate(b"\n")


def test_inline_runs_for_different_clusters_are_never_mixed_up(tmp_path):
    with inline_engine(kubeconfig(tmp_path / "a", "a")):
        assert find_access(Connection()).context == "a"
        with (
            inline_engine(kubeconfig(tmp_path / "b", "b")),
            pytest.raises(NodeplanError, match="several-inline-runs"),
        ):
            find_access(Connection())


def test_a_context_whose_cluster_has_no_server_is_refused():
    config = {"contexts": [{"name": "a", "context": {"cluster": "gone"}}]}
    with pytest.raises(NodeplanError, match=r"(?s)bad-kubeconfig.*names no cluster with a server"):
        find_access(Connection(kubeconfig=json.dumps(config), context="a"))
