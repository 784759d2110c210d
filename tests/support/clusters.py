"""Control planes for tests, and a client that addresses objects by apiVersion and kind.

A refused request raises `ApiError`, which has the HTTP `code` and the server's `message`.
"""

import contextlib
import functools
import subprocess
import sys
import time
import uuid

import yaml

from nodeplan_cli.sandbox import Sandbox, resources, seed
from nodeplan_cli.sandbox.client import ApiError, Client, Resource
from nodeplan_cli.sandbox.simulated import knobs
from nodeplan_cli.sandbox.simulated.cloud import Cloud
from tests.support.shared import shared

__all__ = ["ApiError", "Cluster", "bare", "eventually", "read_upstream_crds", "running"]

MANAGER = "test"


def eventually(probe, timeout=30, describe=lambda: ""):
    """Return the first true value that `probe` gives. A long wait asks less often."""
    began = time.monotonic()
    while not (value := probe()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still not so after {timeout} s {describe()}"
        time.sleep(min(max(0.03, waited / 10), 0.25))
    return value


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.kubeconfig = sandbox.kubeconfig
        self.client = Client(sandbox.directory)
        self._resources = {}

    def resource(self, api_version, kind):
        if (api_version, kind) not in self._resources:
            root = "apis" if "/" in api_version else "api"
            for found in self.client.request("GET", f"/{root}/{api_version}")["resources"]:
                if "/" not in found["name"]:
                    self._resources[api_version, found["kind"]] = Resource(
                        api_version, found["kind"], found["name"], found["namespaced"]
                    )
        return self._resources[api_version, kind]

    def get(self, api_version, kind, name, namespace=None):
        """The object, or None."""
        return self.client.get(self.resource(api_version, kind).path(namespace, name))

    def list(self, api_version, kind, namespace=None, *, labels=""):
        path = self.resource(api_version, kind).path(namespace)
        return self.client.request("GET", path, labelSelector=labels)["items"]

    def apply(self, obj, *, manager=MANAGER, force=True, subresource=None, dry_run=False):
        """Apply on the server. An unknown field is refused."""
        path = self.resource(obj["apiVersion"], obj["kind"]).path_of(obj, subresource)
        query = {"force": str(force).lower(), **({"dryRun": "All"} if dry_run else {})}
        return self.client.apply(path, obj, manager, fieldValidation="Strict", **query)

    def dry_run(self, obj, **options):
        """What `apply` would store."""
        return self.apply(obj, dry_run=True, **options)

    def create(self, obj, *, manager=MANAGER):
        path = self.resource(obj["apiVersion"], obj["kind"]).path(obj["metadata"].get("namespace"))
        return self.client.request("POST", path, obj, fieldManager=manager)

    def patch(
        self, api_version, kind, name, patch, namespace=None, *, manager=MANAGER, subresource=None
    ):
        """A JSON merge patch, in which None removes a key."""
        path = self.resource(api_version, kind).path(namespace, name, subresource)
        return self.client.merge(path, patch, manager)

    def delete(self, api_version, kind, name, namespace=None, *, wait=True, policy="Background"):
        """Delete the object if it exists, and wait until it is gone."""
        path = self.resource(api_version, kind).path(namespace, name)
        try:
            self.client.request("DELETE", path, {"propagationPolicy": policy})
        except ApiError as refusal:
            if refusal.code != 404:
                raise
        if wait:
            self.wait_gone(api_version, kind, name, namespace)

    def wait_for(self, api_version, kind, name, condition=bool, namespace=None, *, timeout=30):
        """The object, once `condition(object)` holds. A key that is not there yet means no."""

        def read():
            return self.get(api_version, kind, name, namespace)

        def probe():
            with contextlib.suppress(KeyError, IndexError):
                return (obj := read()) and condition(obj) and obj

        return eventually(probe, timeout, lambda: f"for {kind} {name}: {_show(read())}")

    def wait_gone(self, api_version, kind, name, namespace=None, *, timeout=30):
        def read():
            return self.get(api_version, kind, name, namespace)

        eventually(lambda: read() is None, timeout, lambda: f"for {kind} {name}: {_show(read())}")

    def new_namespace(self, name=None, *, annotations=None):
        name = name or f"test-{uuid.uuid4().hex[:8]}"
        metadata = {"name": name, "annotations": annotations or {}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    @functools.cached_property
    def cloud(self):
        """The simulated cloud: `ledger`, `ready`, `ready_history`, `resources` and `mark`."""
        return Cloud(self.sandbox.directory)

    def simulate(self, namespace, **settings):
        """Set the knobs of docs/sandbox.md, as in `fail="batch*"`. None removes one."""
        annotations = {
            knobs.PREFIX + name.replace("_", "-"): None if value is None else _format_knob(value)
            for name, value in settings.items()
        }
        self._request(namespace, knobs.PREFIX + "sync", "", annotations)

    def autoscale(self, namespace, pool, count):
        """Resize a pool as its autoscaler would. An AKS or GCP pool is resized in the cloud."""
        self._request(namespace, knobs.RESIZE_PREFIX + pool, str(count), {})

    def _request(self, namespace, key, value, annotations):
        patch = {"metadata": {"annotations": {key: value, **annotations}}}
        self.patch("v1", "Namespace", namespace, patch)
        self.wait_for(
            "v1", "Namespace", namespace, lambda o: key not in o["metadata"].get("annotations", {})
        )

    def add_cluster(self, namespace, name, version=seed.KUBERNETES_VERSION):
        """A Cluster and its AzureASOManagedControlPlane, both called `name`."""
        for obj in seed.make_cluster(namespace, name, version):
            self.apply(obj)

    def furnish(self, namespace):
        """What the pieces of tests/e2e/fleets.py refer to: the Cluster weu and the Secret boot."""
        self.add_cluster(namespace, "weu")
        secret = resources.SECRET.new("boot", namespace)
        self.apply(secret | {"stringData": {"userData": "#cloud-config"}})

    def restricted_kubeconfig(self, path, rules, *, seconds=3600):
        """Write to `path` a kubeconfig for a new service account with these RBAC `rules`."""
        name = f"restricted-{uuid.uuid4().hex[:8]}"
        account = {"name": name, "namespace": "default"}
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
        self.apply(role | {"kind": "ClusterRole", "rules": rules})
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", **account}],
        }
        self.apply(role | binding)
        minted = self.client.request(
            "POST",
            f"/api/v1/namespaces/default/serviceaccounts/{name}/token",
            {"spec": {"expirationSeconds": seconds}},
        )
        kubeconfig = yaml.safe_load(self.kubeconfig.read_text())
        kubeconfig["users"][0]["user"] = {"token": minted["status"]["token"]}
        path.write_text(yaml.safe_dump(kubeconfig))
        return path


def make_kubeadm_cluster(namespace, name, version=seed.KUBERNETES_VERSION, workers=None):
    """Makes the objects of a Cluster with three control plane machines.

    With `workers`, by name and size, a topology makes the machines.
    """
    plane, machines = resources.KUBEADM_PLANE, resources.MACHINE_TEMPLATES[0]

    def make(resource, spec):
        return resource.new(name, namespace) | {"spec": spec}

    template = make(machines, {"template": {"spec": {"instanceType": "m5.xlarge"}}})
    if workers is None:
        spec = {"machineTemplate": {"spec": {"infrastructureRef": machines.refer(name)}}}
        cluster = make(resources.CLUSTER, {"controlPlaneRef": plane.refer(name)})
        return [template, make(plane, spec | {"version": version, "replicas": 3}), cluster]
    pools = [{"name": each, "class": "worker", "replicas": size} for each, size in workers.items()]
    topology = {"classRef": {"name": "simulated"}, "version": version}
    topology |= {"controlPlane": {"replicas": 3}, "workers": {"machineDeployments": pools}}
    return [template, make(resources.CLUSTER, {"topology": topology})]


def _format_knob(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def _show(obj):
    if obj:
        obj["metadata"].pop("managedFields", None)
    return yaml.safe_dump(obj)


_JANITOR = """
import pathlib, sys
sys.stdin.read()
from nodeplan_cli.sandbox import Sandbox
Sandbox(pathlib.Path(sys.argv[1])).down()
"""


@contextlib.contextmanager
def stopped_afterwards(directory):
    """A sandbox that is not started yet, and is stopped even if this process is killed."""
    sandbox = Sandbox(directory)
    command = [sys.executable, "-c", _JANITOR, str(directory)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, **quiet
    ) as janitor:
        try:
            yield sandbox
        finally:
            sandbox.down()
            janitor.kill()


@contextlib.contextmanager
def running(directory, **options):
    """A started control plane; `options` are those of `Sandbox.up`."""
    with stopped_afterwards(directory) as sandbox:
        sandbox.up(print, **options)
        cluster = Cluster(sandbox)
        with contextlib.closing(cluster.client):
            yield cluster


def bare(directory, *, older=False):
    """A started control plane with the upstream CRDs and no controllers."""
    return running(directory, controllers=False, crds=read_upstream_crds(older=older))


def read_upstream_crds(*, older=False):
    """The upstream CRDs as today's API server takes them, one release of each."""
    chosen = {}
    for file in sorted(shared("upstream/crds").glob("*/*.yaml")):
        is_older = any(mark in file.name for mark in ("capi-v1.10.", "capz-v1.17.", "v0.5.8_"))
        if is_older and not older:
            continue
        (crd,) = filter(None, yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
        name = crd["metadata"]["name"]
        if is_older or name not in chosen:
            spec = (
                _convert_to_v1(crd["spec"])
                if crd["apiVersion"].endswith("v1beta1")
                else crd["spec"]
            )
            spec.pop("conversion", None)
            chosen[name] = {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": name},
                "spec": spec,
            }
            if spec["group"].endswith(".k8s.io"):
                approval = {"api-approved.kubernetes.io": "unapproved, predates the approvals"}
                chosen[name]["metadata"]["annotations"] = approval
    return [*chosen.values(), *_read_karpenter_crds()]


def _read_karpenter_crds():
    """Without their rules across fields, which nodeplan leaves to a plan's dry run."""

    def plain(node):
        if isinstance(node, dict):
            return {k: plain(v) for k, v in node.items() if k != "x-kubernetes-validations"}
        return list(map(plain, node)) if isinstance(node, list) else node

    files = sorted(shared("upstream/karpenter").glob("karpenter.*.yaml"))
    return [plain(yaml.load(file.read_bytes(), yaml.CSafeLoader)) for file in files]


def _convert_to_v1(spec):
    schema = _keep_unknown_fields({"type": "object", **spec["validation"]["openAPIV3Schema"]})
    schema["properties"]["metadata"] = {"type": "object"}
    version = {
        "name": spec["version"],
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": spec.get("subresources", {}),
    }
    return {key: spec[key] for key in ("group", "names", "scope")} | {"versions": [version]}


def _keep_unknown_fields(schema):
    """A v1beta1 schema prunes nothing, and need not give every field a type."""
    if "oneOf" in schema or "anyOf" in schema:
        return {"x-kubernetes-int-or-string": True}
    schema = dict(schema)
    if "properties" in schema:
        properties = schema["properties"].items()
        schema["properties"] = {key: _keep_unknown_fields(each) for key, each in properties}
    if "items" in schema:
        schema["items"] = _keep_unknown_fields(schema["items"])
    if schema.get("type", "object") == "object" and "additionalProperties" not in schema:
        schema["x-kubernetes-preserve-unknown-fields"] = True
    return schema
