"""What a new sandbox holds: namespaces, clusters, credentials and sample Servers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Client, Object, Resource

KUBERNETES_VERSION = "v1.33.2"

_CLUSTERS = {"fleet": "prod-weu", "dev": "dev-weu", "staging": "staging-weu", "prod": "prod-weu"}
_IN_USE = "srv-009"
_CORDONED = "srv-012"


class _Model(NamedTuple):
    maker: str
    product: str
    cpu_maker: str
    cpu: str
    cores: int
    """For each of its two processors."""
    memory_gib: int
    disk_type: str
    disks_gib: tuple[int, ...]


_MODELS = {
    "storage": _Model(
        "Dell Inc.",
        "PowerEdge R760xd2",
        "Intel",
        "Xeon Silver 4416+",
        20,
        256,
        "HDD",
        (14_902,) * 4,
    ),
    "compute": _Model(
        "Supermicro", "AS-1125HS-TNR", "AMD", "EPYC 9354", 32, 512, "NVMe", (1_788,) * 2
    ),
}
_SERVERS = (
    *(("storage", "dev"), ("compute", "dev"), ("compute", "dev")),
    *(("storage", "staging"), ("storage", "staging"), ("compute", "staging")),
    *(("storage", "prod"),) * 3,
    *(("compute", "prod"),) * 3,
)

Seed = tuple[Resource, Object]


def namespaces() -> list[Seed]:
    return [(resources.NAMESPACE, resources.NAMESPACE.new(name)) for name in _CLUSTERS]


def contents() -> Iterator[Seed]:
    for namespace, cluster in _CLUSTERS.items():
        yield from cluster_objects(namespace, cluster)
        user_data = {"stringData": {"userData": "#cloud-config\n# a placeholder\n"}}
        yield resources.SECRET, resources.SECRET.new("cloud-credentials", namespace) | user_data
    for number, (role, env) in enumerate(_SERVERS, start=1):
        yield _seed(
            resources.SERVER, f"srv-{number:03}", _server(number, role), _labels(number, role, env)
        )
    for number, role in enumerate(("storage", "storage", "compute"), start=1):
        model = _MODELS[role]
        spec = {
            "cpu": {"manufacturer": model.cpu_maker, "version": model.cpu},
            "system": {"manufacturer": model.maker, "productName": model.product},
        }
        yield _seed(resources.ARGES_SERVER, f"old-{number:03}", spec, _labels(number, role, "dev"))
    machine = {"kind": "MetalMachine", "namespace": "fleet", "name": "ceph-0"}
    server_class = {"kind": "ServerClass", "name": "any"}
    yield _seed(resources.SERVER_CLASS, "any", {})
    yield _seed(resources.ENVIRONMENT, "default", {})
    yield _seed(
        resources.SERVER_BINDING,
        _IN_USE,
        {"metalMachineRef": machine, "serverClassRef": server_class},
    )


def has_settled(client: Client) -> bool:
    """Whether the simulated controllers have given the sample Servers their status."""
    servers = client.request("GET", resources.SERVER.path())["items"]
    everything = client.request("GET", resources.SERVER_CLASS.path(None, "any"))
    in_use = everything.get("status", {}).get("serversInUse", ())
    return _IN_USE in in_use and all("status" in server for server in servers)


def cluster_objects(namespace: str, name: str, version: str = KUBERNETES_VERSION) -> list[Seed]:
    plane = resources.CONTROL_PLANE
    reference = {"apiGroup": plane.group, "kind": plane.kind, "name": name}
    cluster = resources.CLUSTER.new(name, namespace) | {"spec": {"controlPlaneRef": reference}}
    return [
        (plane, plane.new(name, namespace) | {"spec": {"version": version}}),
        (resources.CLUSTER, cluster),
    ]


def kubeadm_cluster_objects(
    namespace: str, name: str, version: str = KUBERNETES_VERSION, workers: Object | None = None
) -> list[Seed]:
    """Three control plane machines. With `workers`, by name and size, a topology makes them."""
    plane, machines = resources.KUBEADM_PLANE, resources.MACHINE_TEMPLATES[0]

    def made(resource: Resource, spec: Object) -> Seed:
        return resource, resource.new(name, namespace) | {"spec": spec}

    def named(resource: Resource) -> Object:
        return {"apiGroup": resource.group, "kind": resource.kind, "name": name}

    template = made(machines, {"template": {"spec": {"instanceType": "m5.xlarge"}}})
    if workers is None:
        spec = {"machineTemplate": {"spec": {"infrastructureRef": named(machines)}}}
        cluster = made(resources.CLUSTER, {"controlPlaneRef": named(plane)})
        return [template, made(plane, spec | {"version": version, "replicas": 3}), cluster]
    pools = [{"name": each, "class": "worker", "replicas": size} for each, size in workers.items()]
    topology = {"classRef": {"name": "simulated"}, "version": version}
    topology |= {"controlPlane": {"replicas": 3}, "workers": {"machineDeployments": pools}}
    return [template, made(resources.CLUSTER, {"topology": topology})]


def _seed(resource: Resource, name: str, spec: Object, labels: Object | None = None) -> Seed:
    return resource, resource.new(name, labels=labels or {}) | {"spec": spec}


def _labels(number: int, role: str, env: str) -> Object:
    return {"role": role, "env": env, "rack": f"r{(number - 1) % 3 + 1}"}


def _server(number: int, role: str) -> Object:
    model = _MODELS[role]
    processor = {
        "manufacturer": model.cpu_maker,
        "productName": model.cpu,
        "coreCount": model.cores,
        "threadCount": model.cores * 2,
    }
    hardware = {
        "system": {
            "manufacturer": model.maker,
            "productName": model.product,
            "serialNumber": f"SAMPLE{number:04}",
        },
        "compute": {
            "processorCount": 2,
            "totalCoreCount": model.cores * 2,
            "totalThreadCount": model.cores * 4,
            "processors": [processor] * 2,
        },
        "memory": {"totalSize": f"{model.memory_gib} GB", "moduleCount": model.memory_gib // 32},
        "storage": {
            "totalSize": f"{sum(model.disks_gib)} GB",
            "deviceCount": len(model.disks_gib),
            "devices": [{"type": model.disk_type, "size": size << 30} for size in model.disks_gib],
        },
    }
    spec = {"accepted": True, "hostname": f"srv-{number:03}", "hardware": hardware}
    spec["bmc"] = {"endpoint": f"bmc-{number:03}.invalid"}
    return spec | ({"cordoned": True} if f"srv-{number:03}" == _CORDONED else {})
