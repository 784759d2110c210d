"""The CPU time and the memory of a forecast for 1,000 nodes and 30,000 pods.

A stand-in for the API server, in a process of its own, serves pages of full-sized objects.
"""

from __future__ import annotations

import json
import multiprocessing
import resource
import time
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from nodeplan.azure.kinds import MachinePoolKind
from nodeplan.cluster.workloads import WorkloadClusters
from nodeplan.declare.declaration import Declaration
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs, Recorded, Settings, Snapshot
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.workloads import foresee

NODES, PODS, WORKLOADS, POOLS, NAMESPACES = 1000, 30_000, 3000, 4, 100
_HOST, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_SETTINGS = Settings(project="benchmark", stack="workloads", workload_contexts={"fleet": "it"})
_CHANGES: Mapping[str, tuple[int, Mapping[str, Any]]] = {
    "One pool rotates": (1, {"vm_size": "Standard_D32s_v5", "rotate": True}),
    "Every pool rotates": (POOLS, {"vm_size": "Standard_D32s_v5", "rotate": True}),
    "Every pool rotates to half the size": (POOLS, {"vm_size": "Standard_D8s_v5", "rotate": True}),
    "Every pool shrinks by a fifth": (POOLS, {"size": NODES // POOLS * 4 // 5}),
}
Wire = dict[str, Any]


def _node(number: int) -> Wire:
    name, pool = f"node-{number}", f"p{number % POOLS}"
    labels = {_HOST: name, _ZONE: f"weu-{number % 3 + 1}", "agentpool": pool, "team": pool}
    images = [{"names": [f"registry.example/image-{n}@sha256:{n:064}"]} for n in range(50)]
    status = {"allocatable": {"cpu": "15740m", "memory": "60Gi", "pods": "110"}, "images": images}
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def _pod(number: int) -> Wire:
    """A third of the workloads keep apart or spread, and a quarter select their pool."""
    workload = number // (PODS // WORKLOADS)
    node = (number * POOLS + workload // 25 % POOLS) % NODES
    name = f"app-{workload}"
    requests = {"cpu": f"{100 + workload % 60 * 10}m", "memory": f"{256 + workload % 2000}Mi"}
    variables = [{"name": f"SETTING_{n}", "value": f"{number}-{n:040}"} for n in range(40)]
    container = {"name": "main", "env": variables, "resources": {"requests": requests}}
    spec: Wire = {"nodeName": f"node-{node}", "containers": [container]}
    own = {"labelSelector": {"matchLabels": {"app": name}}}
    if workload % 4 == 0:
        spec["nodeSelector"] = {"team": f"p{node % POOLS}"}
    if workload % 6 == 0:
        terms = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": _HOST}]}
        spec["affinity"] = {"podAntiAffinity": terms}
    elif workload % 6 == 1:
        spec["topologySpreadConstraints"] = [own | {"topologyKey": _ZONE, "maxSkew": 1}]
    metadata = {
        "name": f"{name}-{number}",
        "namespace": f"team-{workload % NAMESPACES}",
        "labels": {"app": name, "pod-template-hash": "5d9c"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-5d9c", "controller": True}],
        "managedFields": [{"fieldsV1": {f"f:field-{n}": {".": {}} for n in range(150)}}],
    }
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Running"}}


def _budget(number: int) -> Wire:
    name = f"app-{number}"
    spec = {"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1}
    return {"metadata": {"name": name, "namespace": f"team-{number % NAMESPACES}"}, "spec": spec}


_LISTS: Mapping[str, tuple[int, Callable[[int], Wire]]] = {
    "nodes": (NODES, _node),
    "pods": (PODS, _pod),
    "poddisruptionbudgets": (WORKLOADS // 3, _budget),
}


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
        total, make = _LISTS.get(url.path.rpartition("/")[2], (0, _node))
        start = query.get("continue", 0)
        end = min(start + query.get("limit", total), total)
        more = {"continue": str(end)} if end < total else {}
        items = [make(n) for n in range(start, end)]
        body = json.dumps({"kind": "List", "metadata": more, "items": items})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        pass


def _draft(changed: int, change: Mapping[str, Any], applied: Mapping[Key, Manifest]) -> DraftPlan:
    usual = {
        "namespace": "fleet",
        "cluster": "weu",
        "version": "v1.33.2",
        "vm_size": "Standard_D16s_v5",
        "size": NODES // POOLS,
        "availability_zones": ["1", "2", "3"],
    }
    built = [
        Declaration(
            kind=MachinePoolKind(),
            name=f"p{n}",
            args={**usual, "node_labels": {"team": f"p{n}"}, **(change if n < changed else {})},
        ).build({})
        for n in range(POOLS)
    ]
    recorded = {key: Recorded(str(key), manifest, None) for key, manifest in applied.items()}
    snapshot = Snapshot(uid="benchmark", description="none", objects=Objects(applied.values()))
    return plan_cluster(built, PlanInputs(recorded, snapshot, _SETTINGS))


def _serve(ports: multiprocessing.Queue[int]) -> None:
    server = HTTPServer(("127.0.0.1", 0), _Pages)
    ports.put(server.server_port)
    server.serve_forever()


def main() -> None:
    ports: multiprocessing.Queue[int] = multiprocessing.Queue()
    multiprocessing.Process(target=_serve, args=(ports,), daemon=True).start()
    kubeconfig = {
        "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{ports.get()}"}}],
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
    }
    clusters = WorkloadClusters(json.dumps(kubeconfig))
    started = time.process_time()
    pods = len(clusters.read("it").pods)
    print(f"Reading {pods} pods of {len(json.dumps(_pod(0))) / 1000:.0f} kB:", end=" ")
    print(f"{time.process_time() - started:.1f} CPU s")

    applied = {w.manifest.key: w.manifest for s in _draft(0, {}, {}).write_sets for w in s.writes}
    for title, (changed, change) in _CHANGES.items():
        draft = _draft(changed, change, applied)
        started = time.process_time()
        foresee([draft], _SETTINGS, clusters.read)
        seconds = time.process_time() - started
        results = [pool.plan.workloads for pool in draft.pools if pool.plan.workloads]
        if len(results) != changed:
            raise RuntimeError("A pool got no forecast.")
        evicted = sum(each.evicted for each in results)
        stranded = sum(len(each.stranded) for each in results)
        print(f"{title}: {seconds:.2f} CPU s; {evicted} pods evicted, {stranded} findings")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
