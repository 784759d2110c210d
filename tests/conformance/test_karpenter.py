"""Holds the plans of NodePools to what Karpenter's real core controllers do with their fake cloud.

The pools are static, since those need no pods. The fake cloud makes each Node, and a thread here
does the kubelet's part.
"""

import contextlib
import os
import subprocess
import threading
import time
from itertools import groupby

import pytest
import yaml

from nodeplan_cli.sandbox import settings
from nodeplan_cli.sandbox.client import ApiError, Client, Resource
from nodeplan_cli.sandbox.simulated.objects import dig, find_condition, now
from tests.conformance import builds, planes
from tests.support import clusters
from tests.support.clusters import eventually
from tests.support.projects import Project, codes, pool

pytestmark = [
    pytest.mark.toolchain,
    pytest.mark.skipif(not planes.WANTED, reason="only `make conformance` runs real controllers"),
]

API = "karpenter.sh/v1"
CLAIMS = Resource(API, "NodeClaim", "nodeclaims", namespaced=False)
NODES = Resource("v1", "Node", "nodes", namespaced=False)
CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
TYPE, SMALL, LARGE = "node.kubernetes.io/instance-type", "c-1x-amd64-linux", "c-2x-amd64-linux"
_PATIENCE_SECONDS = 240
# The disruption controller looks every 10 s.
_QUIET_SECONDS = 12


class Record:
    """Every state of the claims, from a watch."""

    def __init__(self, directory):
        self.history = [{}]
        self._directory = directory
        for job in (self._follow_claims, self._boot_nodes):
            threading.Thread(target=self._until_stopped, args=[job], daemon=True).start()

    def _until_stopped(self, job):
        with contextlib.suppress(Exception), contextlib.closing(Client(self._directory)) as client:
            job(client)

    def _events(self, client, resource):
        since = client.request("GET", resource.path())["metadata"]["resourceVersion"]
        while True:
            for event, obj in client.watch(resource.path(), since):
                since = obj["metadata"]["resourceVersion"]
                if event != "BOOKMARK":
                    yield event, obj

    def _follow_claims(self, client):
        for event, claim in self._events(client, CLAIMS):
            state = self.history[-1] | {claim["metadata"]["name"]: claim}
            self.history.append(
                {n: c for n, c in state.items() if c is not claim or event != "DELETED"}
            )

    def _boot_nodes(self, client):
        for event, node in self._events(client, NODES):
            taints = dig(node, "spec.taints", [])
            kept = [each for each in taints if each["key"] != "node.kubernetes.io/not-ready"]
            with contextlib.suppress(ApiError):  # A newer event follows.
                if event != "DELETED" and not holds(node, "Ready"):
                    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now()}
                    patch = {"status": {"conditions": [ready]}}
                    client.merge(NODES.path_of(node, "status"), patch, "kubelet")
                elif event != "DELETED" and kept != taints:
                    version = {"resourceVersion": node["metadata"]["resourceVersion"]}
                    patch = {"metadata": version, "spec": {"taints": kept}}
                    client.merge(NODES.path_of(node), patch, "kubelet")

    def of(self, name, since=-1):
        return [
            {
                n: c
                for n, c in state.items()
                if c["metadata"]["labels"]["karpenter.sh/nodepool"] == name
            }
            for state in self.history[since:]
        ]

    def names(self, name, test=bool):
        return {each for each, claim in self.of(name)[-1].items() if test(claim)}


def holds(obj, name):
    return find_condition(obj, name).get("status") == "True"


def is_drifted(claim):
    return holds(claim, "Drifted")


def is_serving(claim):
    is_going = holds(claim, "DisruptionReason") or "deletionTimestamp" in claim["metadata"]
    return holds(claim, "Initialized") and not is_going


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    built, directory = builds.KARPENTER.ensure(), tmp_path_factory.mktemp("karpenter")
    crds = [yaml.safe_load(file.read_text()) for file in sorted(built.glob("*.yaml"))]
    with clusters.running(directory, controllers=False, crds=crds) as cluster:
        metrics = settings.find_free_port(besides=())
        command = [
            built / "kwok",
            "--disable-leader-election=true",
            "--feature-gates=StaticCapacity=true",
            f"--metrics-port={metrics}",
            f"--health-probe-port={settings.find_free_port(besides=[metrics])}",
        ]
        env = {"PATH": os.environ["PATH"], "KUBECONFIG": str(cluster.kubeconfig)}
        head = {"apiVersion": f"{CLASS['group']}/v1alpha1", "kind": CLASS["kind"]}
        cluster.apply(head | {"metadata": {"name": CLASS["name"]}})
        record = Record(cluster.sandbox.directory)
        with (
            (directory / "logs" / "karpenter.log").open("wb") as log,
            subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
        ):
            try:
                yield cluster, record
            finally:
                process.kill()


class Play:
    def __init__(self, real, folder, name):
        (self.cluster, self.record), self.name = real, name
        self.project = Project(folder / "fleet", self.cluster)

    def step(self, title, impact, *, types=(SMALL,), size=4, consent=False, **args):
        """Applies the pool with these arguments, and gives its plan once the claims are at rest."""
        requirements = [{"key": TYPE, "operator": "In", "values": [*types]}]
        args = {"node_class": CLASS, "requirements": requirements, "size": size, **args}
        call = f"NodePool({self.name!r}, **{args!r})" if impact != "destroy" else ""
        self.project.write("from nodeplan.karpenter import NodePool", call)
        whole = self.project.plan()
        planned, record, name = pool(whole, self.name), self.record, self.name
        assert (planned["impact"], planned["needs_consent"]) == (impact, consent), planned[
            "headline"
        ]

        since, had = len(record.history) - 1, record.names(name)
        self.project.apply(f"--timeout={_PATIENCE_SECONDS}s", *["--allow-destroy"] * consent)
        going = {*dig(planned, "replaced.names", had if impact == "destroy" else ())}
        if going:
            eventually(lambda: not going & record.names(name), _PATIENCE_SECONDS)
        if impact not in ("grow", "destroy"):
            time.sleep(_QUIET_SECONDS)
        counts = (sum(map(is_serving, state.values())) for state in record.of(name, since))
        seen = [count for count, _ in groupby(counts)]
        print(
            f"\n{title}: {planned['headline']}; lowest {planned['lowest']['nodes']}; served {seen}"
        )
        assert had - record.names(name) == going
        assert planned["lowest"]["nodes"] <= min(seen) and seen[-1] == planned["after"]["nodes"]
        assert len(record.names(name, is_drifted)) == planned["nodes_outdated"]
        self.codes, self.lowest = codes(whole), min(seen)


def test_pool_drift_and_budgets(real, tmp_path):
    play, frozen = Play(real, tmp_path, "web"), {"budgets": [{"nodes": "0"}]}
    play.step("Create", "grow", **frozen)
    play.step("Respell", "none", expire_after="43200m", taints=[], types=(SMALL, LARGE), **frozen)
    play.step("A label, held", "new-only", node_labels={"team": "a"}, **frozen)
    assert "karpenter-never-ends" in play.codes
    play.step("Revert", "none", **frozen)
    play.step("Another expiry, held", "new-only", expire_after="Never", **frozen)
    play.step("Lift the budget", "roll", expire_after="Never", budgets=[{"nodes": "30%"}])
    assert play.lowest == 2
    other = [{"nodes": "1", "reasons": ["Empty"]}]
    play.step("No budget applies", "roll", budgets=other, consent=True)
    assert play.lowest == 0
    play.step("Hold again", "none", **frozen)
    play.step("Delete", "destroy", consent=True)


def test_requirements_limits_and_an_empty_list(real, tmp_path):
    play, frozen = Play(real, tmp_path, "batch"), {"budgets": [{"nodes": "0"}]}
    play.step("Create", "grow", size=1, **frozen)
    play.step("Grow with another type", "new-only", size=3, types=(LARGE,), **frozen)
    play.step("No room under the limit", "none", size=3, types=(LARGE,), limits={"nodes": 3})
    play.step("Raise the limit", "roll", size=3, types=(LARGE,), limits={"nodes": 4})
    # As another applier would write it, and as `nodeplan review` foretells.
    patch = {"spec": {"disruption": frozen, "template": {"spec": {"taints": []}}}}
    play.cluster.patch(API, "NodePool", "batch", patch)
    eventually(lambda: len(play.record.names("batch", is_drifted)) == 3)
