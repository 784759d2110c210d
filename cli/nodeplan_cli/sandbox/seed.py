"""What a new sandbox holds: namespaces, clusters, credentials and sample Servers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Client, Object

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
    disks: int
    disk_gib: int


_MODELS = {
    "storage": _Model(
        "Dell Inc.", "PowerEdge R760xd2", "Intel", "Xeon Silver 4416+", 20, 256, "HDD", 4, 14_902
    ),
    "compute": _Model("Supermicro", "AS-1125HS-TNR", "AMD", "EPYC 9354", 32, 512, "NVMe", 2, 1_788),
}
_SERVERS = (
    *(("storage", "dev"), ("compute", "dev"), ("compute", "dev")),
    *(("storage", "staging"), ("storage", "staging"), ("compute", "staging")),
    *(("storage", "prod"),) * 3,
    *(("compute", "prod"),) * 3,
)


def make_namespaces() -> list[Object]:
    return [resources.NAMESPACE.new(name) for name in _CLUSTERS]


def make_contents() -> Iterator[Object]:
    for namespace, cluster in _CLUSTERS.items():
        yield from make_cluster(namespace, cluster)
        user_data = {"stringData": {"userData": "#cloud-config\n# a placeholder\n"}}
        yield resources.SECRET.new("cloud-credentials", namespace) | user_data
    for number, (role, env) in enumerate(_SERVERS, start=1):
        server = resources.SERVER.new(f"srv-{number:03}", labels=_make_labels(number, role, env))
        yield server | {"spec": _make_server_spec(number, role)}
    for number, role in enumerate(("storage", "storage", "compute"), start=1):
        model = _MODELS[role]
        spec = {
            "cpu": {"manufacturer": model.cpu_maker, "version": model.cpu},
            "system": {"manufacturer": model.maker, "productName": model.product},
        }
        server = resources.ARGES_SERVER.new(
            f"old-{number:03}", labels=_make_labels(number, role, "dev")
        )
        yield server | {"spec": spec}
    binding = {
        "metalMachineRef": {"kind": "MetalMachine", "namespace": "fleet", "name": "ceph-0"},
        "serverClassRef": {"kind": "ServerClass", "name": "any"},
    }
    yield resources.SERVER_CLASS.new("any") | {"spec": {}}
    yield resources.ENVIRONMENT.new("default") | {"spec": {}}
    yield resources.SERVER_BINDING.new(_IN_USE) | {"spec": binding}


def has_settled(client: Client) -> bool:
    """Whether the simulated controllers have given the sample Servers their status."""
    servers = client.request("GET", resources.SERVER.path())["items"]
    everything = client.request("GET", resources.SERVER_CLASS.path(None, "any"))
    in_use = everything.get("status", {}).get("serversInUse", ())
    return _IN_USE in in_use and all("status" in server for server in servers)


def make_cluster(namespace: str, name: str, version: str = KUBERNETES_VERSION) -> list[Object]:
    """Makes an AKS control plane and its Cluster."""
    plane = resources.CONTROL_PLANE
    return [
        plane.new(name, namespace) | {"spec": {"version": version}},
        resources.CLUSTER.new(name, namespace) | {"spec": {"controlPlaneRef": plane.refer(name)}},
    ]


def _make_labels(number: int, role: str, env: str) -> Object:
    return {"role": role, "env": env, "rack": f"r{(number - 1) % 3 + 1}"}


def _make_server_spec(number: int, role: str) -> Object:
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
            "totalSize": f"{model.disks * model.disk_gib} GB",
            "deviceCount": model.disks,
            "devices": [{"type": model.disk_type, "size": model.disk_gib << 30}] * model.disks,
        },
    }
    spec = {"accepted": True, "hostname": f"srv-{number:03}", "hardware": hardware}
    spec["bmc"] = {"endpoint": f"bmc-{number:03}.invalid"}
    return spec | ({"cordoned": True} if f"srv-{number:03}" == _CORDONED else {})
