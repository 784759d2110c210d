"""The real controllers, built from their Go modules into the user's cache."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from nodeplan_cli.toolchain import cache

_MODULES = Path(__file__).with_name("controllers")
# The controllers mostly wait, so it is the build that should be quick.
_FLAGS = ("-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-trimpath", "-buildvcs=false")
_GARDENER = "github.com/gardener/machine-controller-manager"
_CLUSTER_API = "sigs.k8s.io/cluster-api"


@dataclass(frozen=True)
class Build:
    module: str
    """A folder of `controllers`."""
    packages: tuple[str, ...]
    upstream: str
    manifests: tuple[str, ...]
    """The folders of the upstream module that hold its CRDs and webhooks."""

    def ensure(self):
        """A directory with the programs and the manifests."""
        digest = hashlib.sha256(repr(self).encode())
        for file in sorted((_MODULES / self.module).rglob("*.*")):
            digest.update(file.read_bytes())
        name = f"{self.upstream.rpartition('/')[2]}-{digest.hexdigest()[:12]}"
        return cache.ensure(cache.cache_directory() / "conformance" / name, self._fill, print)

    def _fill(self, entry):
        print(f"Building {self.upstream} in {_MODULES / self.module}", flush=True)
        self._go("build", *_FLAGS, "-o", f"{entry}/", *self.packages)
        source = Path(self._go("list", "-m", "-f", "{{.Dir}}", self.upstream))
        for folder in self.manifests:
            for file in (source / folder).glob("*.yaml"):
                shutil.copyfile(file, entry / file.name)

    def _go(self, *arguments):
        env = os.environ | {"CGO_ENABLED": "0", "GOWORK": "off"}
        command = ["go", "-C", _MODULES / self.module, *arguments]
        return subprocess.check_output(command, env=env, text=True).strip()


GARDENER = Build(
    "current",
    (f"{_GARDENER}/cmd/machine-controller-manager", "./driver"),
    _GARDENER,
    ("kubernetes/crds",),
)
CLUSTER_API = Build(
    "current",
    (f"{_CLUSTER_API}/core",),
    _CLUSTER_API,
    ("core/config/crd/bases", "core/config/webhook"),
)
KUBEADM = Build(
    "kubeadm",
    (f"{_CLUSTER_API}/controlplane/kubeadm",),
    _CLUSTER_API,
    ("controlplane/kubeadm/config/crd/bases", "controlplane/kubeadm/config/webhook"),
)
CLUSTER_API_V1BETA1 = Build(
    "v1beta1", (_CLUSTER_API,), _CLUSTER_API, ("config/crd/bases", "config/webhook")
)
# The core repository's program, whose cloud is a fake. The AWS provider's namesake calls AWS.
KARPENTER = Build(
    "karpenter",
    ("sigs.k8s.io/karpenter/kwok",),
    "sigs.k8s.io/karpenter",
    ("pkg/apis/crds", "kwok/apis/crds"),
)

if __name__ == "__main__":
    for build in (GARDENER, CLUSTER_API, KUBEADM, CLUSTER_API_V1BETA1, KARPENTER):
        build.ensure()
