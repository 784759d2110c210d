"""Control planes on which real controllers take the place of the simulated ones."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import yaml

from nodeplan_cli.sandbox import crds, resources, seed, settings
from nodeplan_cli.sandbox.settings import HOST
from nodeplan_cli.sandbox.simulated import webhooks
from tests.conformance import builds
from tests.conformance.fakes import providers
from tests.support import clusters

WANTED = os.environ.get("NODEPLAN_TEST_REAL") == "1"

_ROOT = Path(__file__).parents[2]
_CLUSTER_API = "cluster.x-k8s.io"
_REAL_GROUPS = (_CLUSTER_API, resources.GARDENER_CLASS.group)
_RELEASES = {
    "v1beta2": (builds.CLUSTER_API, "core"),
    "v1beta1": (builds.CLUSTER_API_V1BETA1, "cluster-api"),
}
_PATIENCE_SECONDS = 180


class RealCluster(clusters.Cluster):
    """`version` is the one that its release of Cluster API stores."""

    def __init__(self, sandbox, version):
        super().__init__(sandbox)
        self.version = version
        self._directory = sandbox.directory
        self._ports = settings.Settings.load(sandbox.directory).ports
        self._cloud_port, self._webhook_port = self._new_port(), self._new_port()
        self._kubeadm_port = self._new_port()

    @property
    def endpoint(self):
        return {"host": HOST, "port": self._ports["api"]}

    def _manager(self, program, port, *more):
        flags = {
            "kubeconfig": self.kubeconfig,
            "webhook-port": port,
            "webhook-cert-dir": settings.locate_credential(self._directory, ""),
            "webhook-cert-name": "server.crt",
            "webhook-key-name": "server.key",
            "health-addr": f"{HOST}:{self._new_port()}",
            "diagnostics-address": 0,
        }
        return self._process(program.name, program, *_format_flags(flags), *more)

    @contextlib.contextmanager
    def controlled(self, *, kubeadm=False):
        """With `kubeadm`, also KubeadmControlPlane's controller, and topologies."""
        build, program = _RELEASES[self.version]
        managers = {build.ensure() / program: self._webhook_port}
        if kubeadm:
            managers[builds.KUBEADM.ensure() / "kubeadm"] = self._kubeadm_port
        folders = (*(each.parent for each in managers), builds.GARDENER.ensure())
        upstream = [document for folder in folders for document in _read_documents(folder)]
        self.sandbox.up(print, controllers=False, crds=self._definitions(upstream))
        gates = ["--feature-gates=ClusterTopology=true"] if kubeadm else []
        fakes = ("-m", "tests.conformance.fakes", self._directory, self._cloud_port, self.version)
        with contextlib.ExitStack() as processes:
            for each, port in managers.items():
                processes.enter_context(self._manager(each, port, *gates))
            processes.enter_context(self._process("fakes", sys.executable, *fakes))
            for port in (*managers.values(), self._cloud_port, self._ports["webhooks"]):
                clusters.eventually(lambda p=port: _is_listening(p), _PATIENCE_SECONDS)
            for configuration in self._webhooks(upstream):
                self.apply(configuration)
            yield self

    @contextlib.contextmanager
    def gardener(self, namespace):
        """Its two processes, which serve one namespace."""
        built = builds.GARDENER.ensure()

        def flags():
            kubeconfigs = dict.fromkeys(
                ("control-kubeconfig", "target-kubeconfig"), self.kubeconfig
            )
            own = {"namespace": namespace, "address": HOST, "port": self._new_port()}
            # Throttled, it reacts more slowly than a fake machine boots, which hides a dip.
            pace = {"kube-api-qps": 200, "kube-api-burst": 400}
            return _format_flags(kubeconfigs | own | pace | {"leader-elect": "false", "v": 3})

        cloud = f"--cloud=http://{HOST}:{self._cloud_port}"
        with (
            self._process(f"{namespace}-manager", built / "machine-controller-manager", *flags()),
            self._process(f"{namespace}-driver", built / "driver", cloud, *flags()),
        ):
            yield

    def add_cluster(self, namespace, name, version=seed.KUBERNETES_VERSION):
        """With the Secret through which Cluster API reaches the workload cluster's Nodes."""
        labels = {f"{_CLUSTER_API}/cluster-name": name}
        secret = resources.SECRET.new(f"{name}-kubeconfig", namespace, labels=labels)
        self.apply(secret | {"stringData": {"value": self.kubeconfig.read_text()}})
        plane, cluster = seed.make_cluster(namespace, name, version)
        cluster["apiVersion"] = f"{_CLUSTER_API}/{self.version}"
        cluster["spec"]["controlPlaneEndpoint"] = self.endpoint
        if self.version == "v1beta1":
            reference = {"apiVersion": plane["apiVersion"], "kind": plane["kind"], "name": name}
            cluster["spec"]["controlPlaneRef"] = reference
        self.apply(plane)
        self.apply(cluster)

    def _definitions(self, upstream):
        own = crds.make_definitions(webhooks.make_client_config(self._directory, "convert"))
        found = {
            crd["metadata"]["name"]: crd
            for crd in (*map(_make_free_form_crd, providers.KINDS), *own)
        }
        for crd in found.values():
            if crd["spec"]["group"].endswith(f".{_CLUSTER_API}"):
                stored = next(each for each in crd["spec"]["versions"] if each["storage"])
                crd["metadata"]["labels"] = {f"{_CLUSTER_API}/v1beta1": stored["name"]}
        for crd in (each for each in upstream if each["kind"] == resources.CRD.kind):
            if len(crd["spec"]["versions"]) > 1:
                config = self._at("/convert", crd["spec"]["group"])
                webhook = {"clientConfig": config, "conversionReviewVersions": ["v1"]}
                crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
            if crd["spec"]["group"] == resources.KUBEADM_PLANE.group:
                crd["metadata"]["labels"] = {f"{_CLUSTER_API}/v1beta2": "v1beta2"}
            found[crd["metadata"]["name"]] = crd
        return list(found.values())

    def _webhooks(self, upstream):
        for simulated in webhooks.make_registrations(self._directory, enabled=True):
            hooks = simulated["webhooks"]
            faked = [h for h in hooks if h["rules"][0]["apiGroups"][0] not in _REAL_GROUPS]
            yield simulated | {"webhooks": faked}
        for real in (each for each in upstream if each["kind"].endswith("WebhookConfiguration")):
            for hook in real["webhooks"]:
                group = hook["rules"][0]["apiGroups"][0]
                hook["clientConfig"] = self._at(hook["clientConfig"]["service"]["path"], group)
                hook["timeoutSeconds"] = 30
            if group == resources.KUBEADM_PLANE.group:
                real["metadata"]["name"] += "-kubeadm"  # Both managers use the same names.
            yield real

    def _at(self, path, group):
        port = self._kubeadm_port if group == resources.KUBEADM_PLANE.group else self._webhook_port
        url = f"https://{HOST}:{port}{path}"
        return {"url": url, "caBundle": settings.encode_authority(self._directory)}

    def _new_port(self):
        port = settings.find_free_port(besides=self._ports.values())
        self._ports[str(port)] = port
        return port

    @contextlib.contextmanager
    def _process(self, name, *command):
        path = self._directory / "logs" / f"{name}.log"
        with (
            path.open("wb") as log,
            subprocess.Popen(list(map(str, command)), cwd=_ROOT, stdout=log, stderr=log) as process,
        ):
            try:
                yield
            finally:
                ended = process.poll() is not None
                process.kill()
                assert not ended, f"{name} ended by itself: see {path}"


@contextlib.contextmanager
def running(directory, version, **options):
    with clusters.running(directory, controllers=False, crds=[]) as bare:
        cluster = RealCluster(bare.sandbox, version)
        with contextlib.closing(cluster.client), cluster.controlled(**options):
            yield cluster


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _format_flags(values):
    return [f"--{name}={value}" for name, value in values.items()]


def _read_documents(directory):
    for file in sorted(directory.glob("*.yaml")):
        documents = yaml.load_all(file.read_bytes(), yaml.CSafeLoader)
        yield from (each for each in documents if each and "kind" in each)


def _make_free_form_crd(resource):
    version = {
        "name": resource.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "schema": {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        },
        "subresources": {"status": {}},
    }
    names = {"kind": resource.kind, "plural": resource.plural}
    spec = {"group": resource.group, "scope": "Namespaced", "names": names, "versions": [version]}
    return resources.CRD.new(f"{resource.plural}.{resource.group}") | {"spec": spec}
