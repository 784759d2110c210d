"""CPU time to read manifests, beside that of PyYAML's C loader on the same text."""

from __future__ import annotations

import gc
import io
import time
from collections.abc import Callable

import yaml

from nodeplan import files

POOLS = 1000
_RUNS = 21

POOL = """\
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureASOManagedMachinePool
metadata:
  name: {name}
  namespace: fleet
  labels:
    team: platform
spec:
  resources:
  - apiVersion: containerservice.azure.com/v1api20240901
    kind: ManagedClustersAgentPool
    metadata:
      name: {name}
    spec:
      azureName: {name}
      owner:
        name: prod
      mode: User
      vmSize: Standard_D4s_v5
      osDiskSizeGB: 128
      availabilityZones: ["1", "2", "3"]
      nodeLabels:
        example.com/tier: batch
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata:
  name: {name}
  namespace: fleet
spec:
  clusterName: prod
  replicas: 3
  template:
    spec:
      clusterName: prod
      version: v1.33.2
      bootstrap:
        dataSecretName: ""
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: AzureASOManagedMachinePool
        name: {name}
"""


def _cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()
    started = time.process_time()
    work()
    return time.process_time() - started


def measure() -> tuple[float, float]:
    """CPU seconds for each MiB: nodeplan's, then the C loader's. The least of many turns."""
    data = "".join(POOL.format(name=f"pool{number}") for number in range(POOLS)).encode()

    def read() -> None:
        loaded = files.load(["-"], stdin=io.BytesIO(data))
        if loaded.diagnostics or len(loaded.declarations) != POOLS:
            raise RuntimeError(f"The pools were not read: {loaded.diagnostics[:1]}")

    runs = [
        (_cpu_seconds(read), _cpu_seconds(lambda: list(yaml.load_all(data, yaml.CSafeLoader))))
        for _ in range(_RUNS)
    ]
    ours, theirs = (min(times) / (len(data) / 2**20) for times in zip(*runs, strict=True))
    return ours, theirs


if __name__ == "__main__":
    ours, theirs = measure()
    print(f"For each MiB: {ours:.2f} s, the C loader {theirs:.2f} s, ratio {ours / theirs:.2f}")
