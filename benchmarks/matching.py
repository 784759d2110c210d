"""How long a plan takes to match 200 server classes against 5,000 servers."""

from __future__ import annotations

import random
import time
from typing import Any

from nodeplan.declare.declaration import Declaration
from nodeplan.model.manifest import Manifest
from nodeplan.model.objects import Objects
from nodeplan.plan.inputs import PlanInputs, Settings, Snapshot
from nodeplan.plan.planner import plan_cluster
from nodeplan.plan.stack import join_drafts
from nodeplan.sidero.kinds import ServerClassKind

CLASSES = 200
SERVERS = 5000

_LABELS = {
    "role": ("storage", "compute", "edge", "control"),
    "zone": ("east", "west", "north"),
    "rack": tuple(f"r{number}" for number in range(40)),
}
_MAKERS = ("Dell Inc.", "HPE", "Supermicro")
_PROCESSORS = ("Xeon Silver 4310", "Xeon Gold 6338", "EPYC 7443", "EPYC 9354")
_MEMORY = ("64 GB", "128 GB", "256 GB", "512 GB")
_DISKS = ("HDD", "SSD", "NVMe")


def _server(name: str, rng: random.Random) -> Manifest:
    sockets, in_use = rng.choice((1, 2)), rng.random() < 0.4
    hardware = {
        "system": {"manufacturer": rng.choice(_MAKERS), "serialNumber": name},
        "compute": {
            "totalThreadCount": sockets * rng.choice((24, 48, 64)),
            "processors": [{"productName": rng.choice(_PROCESSORS)}] * sockets,
        },
        "memory": {"totalSize": rng.choice(_MEMORY)},
        "storage": {"devices": [{"type": disk} for disk in rng.choices(_DISKS, k=4)]},
    }
    spec = {"accepted": rng.random() < 0.95, "cordoned": rng.random() < 0.05, "hardware": hardware}
    status = {"inUse": in_use, "isClean": not in_use}
    server = Manifest.new(
        "metal.sidero.dev/v1alpha2", "Server", None, name, spec=spec, status=status
    )
    return server.set("metadata.labels", {key: rng.choice(v) for key, v in _LABELS.items()})


def _hardware_test(rng: random.Random) -> dict[str, Any]:
    parts = {
        "system": {"manufacturer": rng.choice(_MAKERS)},
        "compute": {"processors": [{"product_name": rng.choice(_PROCESSORS)}]},
        "memory": {"total_size": rng.choice(_MEMORY)},
        "storage": {"devices": [{"type": rng.choice(_DISKS)}]},
    }
    return {name: parts[name] for name in rng.sample(list(parts), rng.randint(1, 2))}


def _server_class(name: str, rng: random.Random) -> Declaration:
    racks = {
        "key": "rack",
        "operator": rng.choice(("In", "NotIn")),
        "values": rng.sample(_LABELS["rack"], 10),
    }
    qualifiers = {
        "hardware": [_hardware_test(rng) for _ in range(rng.randint(1, 3))],
        "label_selectors": [{key: rng.choice(_LABELS[key])} for key in ("role", "zone")],
    }
    args = {"selector": {"match_expressions": [racks]}, "qualifiers": qualifiers}
    return Declaration(kind=ServerClassKind(), name=name, args=args)


def measure() -> float:
    """Seconds for the whole plan that creates the classes: checks, members, overlaps and totals."""
    rng = random.Random(1)
    servers = [_server(f"srv-{number:04}", rng) for number in range(SERVERS)]
    classes = [_server_class(f"class-{number:03}", rng) for number in range(CLASSES)]
    settings = Settings(project="benchmark", stack="matching")

    started = time.perf_counter()
    snapshot = Snapshot(uid="benchmark", description="no cluster", objects=Objects(servers))
    built = [declaration.build({}) for declaration in classes]
    plan = join_drafts([plan_cluster(built, PlanInputs({}, snapshot, settings))], settings)
    seconds = time.perf_counter() - started

    if plan.failed or sum(bool(p.servers and p.servers.members) for p in plan.pools) != CLASSES:
        raise RuntimeError("The plan did not find members for every class.")
    return seconds


if __name__ == "__main__":
    print(f"{CLASSES} classes against {SERVERS} servers: {measure():.2f} s")
