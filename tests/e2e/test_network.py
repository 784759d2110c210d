"""An API server that restarts, throttles, fails or hangs up, and a token that expires."""

import random
import sys

import pytest

from tests.e2e.fleets import aks, group, lost, objects, ready, template, uids
from tests.support import clusters
from tests.support.projects import Project
from tests.support.proxy import proxy_for

CREDENTIAL_PLUGIN = """
import json, pathlib, sys
token = pathlib.Path(sys.argv[1]).read_text()
head = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
print(json.dumps(head | {"status": {"token": token}}))
"""


@pytest.fixture
def proxy(project, tmp_path):
    with proxy_for(project.cluster) as proxy:
        project.env["KUBECONFIG"] = proxy.kubeconfig(tmp_path / "proxied")
        yield proxy


def test_a_plan_lists_each_kind_once_and_rides_out_faults(project, proxy):
    project.write(template(), *(group(f"g{n}", size=1) for n in range(5)))
    project.apply()
    proxy.requests.clear()
    clean = project.plan()
    reads = [path for _, path in proxy.requests if "/computenodegroups" in path]
    assert len(reads) == 1 and "limit=" in reads[0]
    assert {method for method, _ in proxy.requests} == {"GET"}

    dice = random.Random(1)
    proxy.fault = lambda *_: dice.choice([429, 500, "drop", *[None] * 7])
    assert project.plan() == clean and proxy.faults


def test_an_apply_converges_after_errors_and_dropped_watches(project, proxy):
    project.write(template(), group(), aks("going"), aks(rotate=True))
    project.apply()
    kept, mark = uids(project)["ComputeNodeGroup/hosts"], project.cluster.cloud.mark()

    dice = random.Random(1)

    def flaky(method, path, token):
        if "watch=true" in path:
            return dice.choice(["drop", None])
        return dice.choice([429, 500, *[None] * (4 if method != "GET" else 18)])

    proxy.fault = flaky
    project.write(template(), group(), aks(vm_size="Standard_D8s_v5", rotate=True))
    project.apply("--allow-destroy", code=None)
    proxy.fault = lambda method, path, token: (
        dice.choice(["drop", None]) if "watch" in path else None
    )
    project.apply("--allow-destroy")

    assert proxy.faults and len(objects(project)) == 4 and sorted(ready(project).values()) == [2, 2]
    assert uids(project)["ComputeNodeGroup/hosts"] == kept and len(lost(project, mark)) == 4


def test_a_credential_plugin_renews_a_token_that_expires_during_the_wait(project, proxy, tmp_path):
    token = tmp_path / "token"
    token.write_text("first")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", CREDENTIAL_PLUGIN, str(token)],
        "interactiveMode": "Never",
    }
    proxy.kubeconfig(tmp_path / "proxied", {"exec": plugin})
    proxy.fault = lambda method, path, given: None if given == token.read_text() else 401
    project.cluster.simulate(project.namespace, stall="n2")
    project.write(template())
    with project.start("apply", "--yes") as run:
        said = next(line for line in run.stdout if "waiting" in line)
        token.write_text("second")
        project.cluster.simulate(project.namespace, stall=None)
        said += run.stdout.read()
    assert run.returncode == 0 and proxy.faults[401], said


@pytest.mark.thorough
def test_the_wait_outlasts_a_restart_of_the_api_server(tmp_path):
    with clusters.running(tmp_path / "sandbox") as cluster:
        project = Project(tmp_path / "fleet", cluster, "dev")
        cluster.simulate("dev", stall="hosts")
        project.write(template(project="restarted"), group(project="restarted"))
        with project.start("apply", "--yes") as run:
            said = next(line for line in run.stdout if "waiting   ComputeNodeGroup" in line)
            cluster.sandbox.stop("kube-apiserver")
            cluster.sandbox.up(print)
            cluster.simulate("dev", stall=None)
            said += run.stdout.read()
        assert run.returncode == 0 and ready(project) == {"hosts": 2}, said
