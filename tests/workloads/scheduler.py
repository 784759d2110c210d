"""Asks the real kube-scheduler where the evicted pods of many cases go.

All cases share one API server and one scheduler. A label and a namespace keep each to itself.
"""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from nodeplan_cli import toolchain
from tests.workloads.random_clusters import URGENT

_QUIET_SECONDS = 15
"""Longer than the scheduler's longest backoff."""
_CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {{leaderElect: false}}
clientConnection: {{kubeconfig: {kubeconfig}, qps: 1000, burst: 1000}}
parallelism: 2
"""


def pending(cluster, cases):
    """For each seed, how many evicted pods of each workload end up on no node."""
    with ThreadPoolExecutor(4) as threads:
        cluster.create(
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": "urgent"},
                "value": URGENT,
            }
        )
        list(threads.map(lambda case: _set_up(cluster, case), cases))
    config = cluster.sandbox.directory / "scheduler.yaml"
    config.write_text(_CONFIG.format(kubeconfig=cluster.kubeconfig))
    command = [toolchain.servers(print) / "kube-scheduler", f"--config={config}", "--secure-port=0"]
    with (
        (cluster.sandbox.directory / "scheduler.log").open("w") as log,
        subprocess.Popen(command, stderr=log) as scheduler,
    ):
        try:
            _await_quiet(cluster, scheduler)
        finally:
            scheduler.kill()
    answers = {}
    for case in cases:
        pods = cluster.list("v1", "Pod", case.namespace, labels="evicted")
        placed = Counter(p["metadata"]["labels"]["app"] for p in pods if p["spec"].get("nodeName"))
        # Against all that were evicted, since a pod that was preempted is gone.
        evicted = Counter(pod["metadata"]["labels"]["app"] for pod in case.evicted)
        answers[case.seed] = dict(evicted - placed)
    return answers


def _set_up(cluster, case):
    cluster.new_namespace(case.namespace)
    account = {"name": "default", "namespace": case.namespace}
    for each in ({"kind": "ServiceAccount", "metadata": account}, *case.volumes):
        cluster.create(each | {"apiVersion": "v1"})
    own = {"case": case.namespace}
    for host in case.remaining:
        cluster.create(
            host.node | {"metadata": host.node["metadata"] | {"labels": host.labels | own}}
        )
        for pod in host.pods:
            cluster.create(_accepted(pod, pod["metadata"]["name"], {}, {}))
    for turn, pod in enumerate(case.evicted):
        spec = {"nodeName": None, "nodeSelector": pod["spec"].get("nodeSelector", {}) | own}
        cluster.create(_accepted(pod, f"turn-{turn:03}", {"evicted": ""}, spec))


def _accepted(pod, name, labels, spec):
    """With no kubelet, a node keeps its not-ready taint and a deleted pod must go at once."""
    metadata = pod["metadata"] | {"name": name, "ownerReferences": None}
    not_ready = {"key": "node.kubernetes.io/not-ready", "operator": "Exists"}
    fixed = {
        "tolerations": [*pod["spec"].get("tolerations", ()), not_ready],
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "priorityClassName": "urgent" if pod["spec"].get("priority") else None,
    }
    metadata["labels"] = metadata["labels"] | labels
    return pod | {"metadata": metadata, "spec": pod["spec"] | fixed | spec}


def _await_quiet(cluster, scheduler):
    """Until every pod without a node has been tried, and that set has stopped changing."""
    last = None
    while True:
        time.sleep(_QUIET_SECONDS)
        assert scheduler.poll() is None, "kube-scheduler has ended"
        pods = cluster.client.request("GET", "/api/v1/pods", fieldSelector="spec.nodeName=")[
            "items"
        ]
        waiting = {pod["metadata"]["uid"] for pod in pods}
        if waiting == last and all(pod["status"].get("conditions") for pod in pods):
            return
        last = waiting
