"""Reviews, beside `kubectl diff` and PyYAML's C loader. Each side is one rendered file."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.contenders import NODEPLAN, groups, kubectl_diff
from benchmarks.measuring import Measured, Shell
from benchmarks.reading import POOL

_LOADER = """\
import sys, yaml
sides = [list(yaml.load_all(open(name, "rb"), yaml.CSafeLoader)) for name in sys.argv[1:]]
"""
_OTHER = """\
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: apps
  labels:
    app.kubernetes.io/name: {name}
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: {name}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {name}
    spec:
      containers:
      - name: app
        image: example.com/{name}:1.0
        ports:
        - containerPort: 8080
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
"""
_REVIEW = (NODEPLAN, "review", "old.yaml", "new.yaml", "--detailed-exitcode")


def _write_sides(folder: Path, objects: int) -> None:
    """One object in fifty is ours, and a pool has two. The new side upgrades one pool."""
    pools = objects // 100
    text = "".join(POOL.format(name=f"pool{number}") for number in range(pools))
    text += "".join(_OTHER.format(name=f"app{number}") for number in range(objects - 2 * pools))
    (folder / "old.yaml").write_text(text)
    (folder / "new.yaml").write_text(text.replace("v1.33.2", "v1.33.3", 1))


def beside_kubectl(shell: Shell) -> Iterator[tuple[str, Measured]]:
    """100 pools, of which the new side drops one. `shell` reaches a local cluster."""
    diff = kubectl_diff(shell, 100)
    (shell.folder / "old.yaml").write_text(yaml.safe_dump_all(groups(101)))
    (shell.folder / "new.yaml").write_text((shell.folder / "objects.yaml").read_text())
    yield "review of 100 pools", shell.median(*_REVIEW, codes=(2,))
    yield "kubectl diff of 100 pools", shell.median(*diff)


def at_scale(shell: Shell) -> Iterator[tuple[str, Measured]]:
    for objects in (1000, 10_000):
        _write_sides(shell.folder, objects)
        yield f"review of {objects:,} objects", shell.median(*_REVIEW, codes=(2,))
    loading = (sys.executable, "-c", _LOADER, "old.yaml", "new.yaml")
    yield "C loader on 10,000 objects", shell.median(*loading)


def ratios(table: dict[str, Measured]) -> Iterator[tuple[str, float, float]]:
    """What is compared, the figure, and the most that it may be."""
    small, large = table["review of 1,000 objects"], table["review of 10,000 objects"]
    ours, theirs = table["review of 100 pools"], table["kubectl diff of 100 pools"]
    yield "Review of 100 pools / kubectl diff", ours.seconds / theirs.seconds, 1
    loader = table["C loader on 10,000 objects"]
    yield "Review of 10,000 objects / the C loader", large.seconds / loader.seconds, 2
    yield "Its memory, in MB", large.megabytes, 500
    yield "Ten times the objects: time", large.seconds / small.seconds, 11
    yield "Ten times the objects: memory", large.megabytes / small.megabytes, 11
