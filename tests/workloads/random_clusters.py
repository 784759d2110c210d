"""Seeded AKS clusters with a change to their pools, and what truly comes of that change.

The truth holds what no plan can know: the new nodes' allocatable, which nodes a shrink takes,
whether a label that was set by hand comes back, and the order in which pods return.
"""

from dataclasses import dataclass, field, replace
from random import Random

from nodeplan.azure import AzureASOManagedMachinePool
from nodeplan.testing import plan_between

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SIZES = {
    "Standard_D2s_v5": (2, 8),
    "Standard_D4s_v5": (4, 16),
    "Standard_E4s_v5": (4, 32),
    "Standard_F8s_v2": (8, 16),
    "Standard_D8s_v5": (8, 32),
}
URGENT = 1000


@dataclass(frozen=True)
class Pool:
    name: str
    vm_size: str
    count: int
    most: int | None
    zones: tuple
    team: str | None
    taint: str | None
    max_pods: int
    by_hand: bool
    version: str = "v1.33.2"
    rotate: bool = False

    def declare(self):
        AzureASOManagedMachinePool(
            self.name,
            namespace="fleet",
            cluster="weu",
            version=self.version,
            vm_size=self.vm_size,
            size={"min": self.count, "max": self.most} if self.most else self.count,
            availability_zones=list(self.zones),
            node_labels={"team": self.team} if self.team else None,
            node_taints=[f"for={self.taint}:NoSchedule"] if self.taint else None,
            max_pods=self.max_pods,
            rotate=self.rotate,
        )


@dataclass
class Host:
    """A node with the pods on it, as the generator fills it."""

    node: dict
    cpu: int
    memory: int
    room: int
    pods: list = field(default_factory=list)

    @property
    def labels(self):
        return self.node["metadata"]["labels"]

    def put(self, pod, cpu, memory):
        self.cpu, self.memory, self.room = self.cpu - cpu, self.memory - memory, self.room - 1
        self.pods.append(pod | {"spec": pod["spec"] | {"nodeName": self.labels[HOST]}})


class Case:
    def __init__(self, seed):
        self.seed, self.namespace, self.random = seed, f"case-{seed}", Random(seed)
        draw = self.random
        self.shares = {size: (draw.uniform(0.91, 0.98), draw.uniform(0.74, 0.92)) for size in SIZES}
        self.daemons = [self._daemon_set(n) for n in range(draw.randint(0, 2))]
        self.before = [self._pool(f"p{n}") for n in range(draw.randint(2, 4))]
        self.hosts = {pool.name: self._hosts(pool, pool.name, pool.count) for pool in self.before}
        self.volumes = []
        everywhere = [host for hosts in self.hosts.values() for host in hosts]
        total, load = sum(host.cpu for host in everywhere), draw.uniform(0.25, 0.75)
        for number in range(16):
            if sum(host.cpu for host in everywhere) > total * (1 - load):
                self._deploy(f"w{number}", everywhere)
        self.manifests = [
            *(host.node for host in everywhere),
            *(pod for host in everywhere for pod in host.pods),
            *(daemon_set for daemon_set, _ in self.daemons),
            *self.volumes,
        ]
        self.after, self.remaining, self.evicted = [], [], []
        changed = draw.sample(self.before, draw.choice((1, 1, 1, 2)))
        for pool in self.before:
            self._change(pool) if pool in changed else self._keep(pool)
        draw.shuffle(self.evicted)

    def plan(self):
        return plan_between(
            lambda: [pool.declare() for pool in self.before],
            lambda: [pool.declare() for pool in self.after],
            workloads=self.manifests,
        )

    def _sometimes(self, chance):
        return self.random.random() < chance

    def _zones(self):
        return tuple(sorted(self.random.sample("123", self.random.choice((1, 2, 3, 3)))))

    def _pool(self, name):
        draw = self.random
        count = draw.randint(1, 4)
        return Pool(
            name=name,
            vm_size=draw.choice(list(SIZES)),
            count=count,
            most=count + draw.randint(1, 3) if self._sometimes(0.25) else None,
            zones=self._zones(),
            team=draw.choice(("a", "b", None)),
            taint=name if self._sometimes(0.25) else None,
            max_pods=draw.choice((12, 30, 30)),
            by_hand=self._sometimes(0.2),
        )

    def _hosts(self, pool, prefix, count, first_zone=0):
        cpus, gib = SIZES[pool.vm_size]
        cpu, memory = self.shares[pool.vm_size]
        cpu, memory = int(cpus * 1000 * cpu), int(gib * 1024 * memory)
        hosts = []
        for number in range(count):
            name = f"{self.namespace}-{prefix}-{number}"
            labels = {
                HOST: name,
                ZONE: f"weu-{pool.zones[(first_zone + number) % len(pool.zones)]}",
                "kubernetes.io/os": "linux",
                "agentpool": pool.name + "new" * pool.rotate,
                **({"team": pool.team} if pool.team else {}),
                **({"disk": "ssd"} if pool.by_hand else {}),
            }
            taints = [{"key": "for", "value": pool.taint, "effect": "NoSchedule"}]
            room = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", "pods": str(pool.max_pods)}
            node = {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": labels},
                "spec": {"taints": taints if pool.taint else []},
                "status": {"allocatable": room, "capacity": room},
            }
            hosts.append(host := Host(node, cpu, memory, pool.max_pods))
            for daemon_set, asked in self.daemons:
                owner, spec = daemon_set["metadata"]["name"], daemon_set["spec"]["template"]["spec"]
                if "tolerations" in spec or not pool.taint:
                    host.put(self._pod("DaemonSet", owner, f"{prefix}-{number}", spec), *asked)
        return hosts

    def _daemon_set(self, number):
        asked = self.random.choice((50, 100, 250)), self.random.choice((64, 256, 1024))
        spec = {"containers": [_container("main", *asked)]}
        spec |= {"tolerations": [{"operator": "Exists"}]} if self._sometimes(0.7) else {}
        metadata = {"name": f"agent{number}", "namespace": self.namespace}
        return {
            "kind": "DaemonSet",
            "metadata": metadata,
            "spec": {"template": {"spec": spec}},
        }, asked

    def _pod(self, kind, owner, suffix, spec):
        metadata = {
            "name": f"{owner}-{suffix}",
            "namespace": self.namespace,
            "labels": {"app": owner},
            "ownerReferences": [{"kind": kind, "name": owner, "controller": True}],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _deploy(self, name, hosts):
        draw, home = self.random, self.random.choice(hosts)
        cpu = draw.choice((100, 250, 250, 500, 500, 1000, 1500, 3000))
        memory = draw.choice((128, 512, 512, 1024, 2048, 4096, 9000))
        spec = {"containers": [_container("main", cpu, memory)]}
        if self._sometimes(0.15):
            spec["initContainers"] = [_container("proxy", 100, 128) | {"restartPolicy": "Always"}]
            cpu, memory = cpu + 100, memory + 128
        elif self._sometimes(0.1):
            cpu *= 2
            spec["initContainers"] = [_container("setup", cpu, memory)]
        tolerated = home.node["spec"]["taints"]
        spec["tolerations"] = [taint | {"operator": "Equal"} for taint in tolerated]
        suitable = [host for host in hosts if host.node["spec"]["taints"] in ([], tolerated)]
        affinity = spec["affinity"] = {}
        key = draw.choice(("team", "team", "team", "agentpool", "disk", ZONE))
        if self._sometimes(0.45) and (value := home.labels.get(key)):
            suitable = [host for host in suitable if host.labels.get(key) == value]
            if self._sometimes(0.6):
                spec["nodeSelector"] = {key: value}
            else:
                affinity["nodeAffinity"] = {REQUIRED: _node_terms(key, value)}
        own = {"labelSelector": {"matchLabels": {"app": name}}}
        rule, domain = draw.random(), draw.choice((HOST, HOST, ZONE))
        if rule < 0.15:
            affinity["podAntiAffinity"] = {REQUIRED: [own | {"topologyKey": domain}]}
        elif rule < 0.22:
            domain = HOST
            spec["containers"][0]["ports"] = [
                {"containerPort": 80, "hostPort": 8000 + int(name[1:])}
            ]
        elif rule < 0.37:
            spread = {"topologyKey": domain, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [own | spread]
        elif rule < 0.42 and (friend := home.pods[-1:]):
            labels = friend[0]["metadata"]["labels"]
            term = {"labelSelector": {"matchLabels": labels}, "topologyKey": ZONE}
            affinity["podAffinity"] = {REQUIRED: [term]}
            suitable = [host for host in suitable if host.labels[ZONE] == home.labels[ZONE]]
        if self._sometimes(0.08):
            spec["priority"] = URGENT
        volume = draw.choice((ZONE, ZONE, HOST)) if self._sometimes(0.15) else None
        used = []
        for number in range(draw.randint(1, 6)):
            free = [h for h in suitable if h.cpu >= cpu and h.memory >= memory and h.room]
            free = [host for host in free if rule >= 0.22 or host.labels[domain] not in used]
            if free:
                host = min(free, key=lambda h: (used.count(h.labels[domain]), -h.cpu))
                used.append(host.labels[domain])
                claim = self._claim(f"{name}-{number}", volume, host) if volume else {}
                host.put(self._pod("StatefulSet", name, number, spec | claim), cpu, memory)

    def _claim(self, name, key, host):
        volume, place = f"{self.namespace}-{name}", {"name": name, "namespace": self.namespace}
        shared, size = {"accessModes": ["ReadWriteOnce"]}, {"storage": "1Gi"}
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        source = {
            "capacity": size,
            "claimRef": place,
            "csi": {"driver": "disks.example.com", "volumeHandle": volume},
            "nodeAffinity": {"required": _node_terms(key, host.labels[key])},
        }
        asked = {"volumeName": volume, "resources": {"requests": size}}
        self.volumes += (
            {"kind": "PersistentVolume", "metadata": {"name": volume}, "spec": shared | source},
            {"kind": "PersistentVolumeClaim", "metadata": place | bound, "spec": shared | asked},
        )
        return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}

    def _keep(self, pool):
        grown = (
            replace(pool, count=pool.count + 1) if not pool.most and self._sometimes(0.2) else pool
        )
        self.after.append(grown)
        self.remaining += self.hosts[pool.name]
        self._add(grown, (grown.most or grown.count) - pool.count)

    def _add(self, pool, count):
        """An autoscaler's nodes are all there from the start."""
        pool = replace(pool, by_hand=pool.by_hand and self._sometimes(0.5))
        self.remaining += self._hosts(pool, f"{pool.name}new", count, self.random.randrange(3))

    def _change(self, pool):
        draw, hosts = self.random, self.hosts[pool.name]
        action = draw.choice(("rotate", "rotate", "rotate", "shrink", "destroy", "roll"))
        if action == "shrink" and (pool.count == 1 or pool.most):
            action = "rotate"
        if action == "shrink":
            kept = draw.sample(hosts, draw.randint(1, pool.count - 1))
            self.after.append(replace(pool, count=len(kept)))
            self.remaining += kept
            hosts = [host for host in hosts if host not in kept]
        elif action != "destroy":
            new = replace(pool, version="v1.33.3") if action == "roll" else self._successor(pool)
            self.after.append(new)
            self._add(new, new.most or new.count)
        pods = (pod for host in hosts for pod in host.pods)
        self.evicted += (pod for pod in pods if pod["metadata"]["name"].startswith("w"))

    def _successor(self, pool):
        return replace(
            pool,
            rotate=True,
            vm_size=self.random.choice([size for size in SIZES if size != pool.vm_size]),
            count=pool.count if pool.most else max(pool.count + self.random.randint(-1, 1), 1),
            team=None if self._sometimes(0.15) else pool.team,
            taint="new" if self._sometimes(0.12) else pool.taint,
            zones=self._zones() if self._sometimes(0.2) else pool.zones,
        )


def _container(name, cpu, memory):
    requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    return {"name": name, "image": "none", "resources": {"requests": requests}}


def _node_terms(key, value):
    test = {"key": key, "operator": "In", "values": [value]}
    return {"nodeSelectorTerms": [{"matchExpressions": [test]}]}
