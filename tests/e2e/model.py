"""A small fleet that can be edited at random, and what a plan promises about its machines."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace

from tests.e2e import fleets

SEED = int(os.environ.get("NODEPLAN_TEST_SEED", 1))
VM_SIZES = ("Standard_D2s_v5", "Standard_D4s_v5", "Standard_D8s_v5")
AUTO_SIZES = ("Standard_E2s_v5", "Standard_E4s_v5", "Standard_E8s_v5")
NAMES = ("aks1", "aks2", "gcp1", "gcp2", "mcm1", "mcm2", "twin")
"""`twin` is a node group with the name of the deployment `mcm1`."""
AUTO = "auto"
"""An autoscaled pool that rotates. Its count is not the program's, so it is checked apart."""


_SOURCE = """
import pulumi_kubernetes
ours = pulumi.ResourceOptions(version="4.25.0")
source = pulumi_kubernetes.core.v1.ConfigMap("source-{}", metadata={{"namespace": NS}}, opts=ours)
"""


def rounds(in_ci):
    return int(os.environ.get("NODEPLAN_TEST_ROUNDS", in_ci))


@dataclass(frozen=True)
class Pool:
    size: int = 2
    vm_size: str = VM_SIZES[0]
    rotate: bool = False


@dataclass(frozen=True)
class Fleet:
    pools: dict[str, Pool] = field(default_factory=dict)
    cpus: int = 4
    auto: str | None = None
    """The VM size of `AUTO`, if there is that pool."""
    unknown: int = 0
    """If set, the deployments' sizes come from a resource that is new for each value."""

    @property
    def program(self):
        parts = [fleets.template(), fleets.machine_class(cpus=self.cpus, rotate=True)]
        if self.auto:
            limits = fleets.Code("Autoscale(min=1, max=20)")
            parts.append(fleets.aks(AUTO, vm_size=self.auto, size=limits, rotate=True))
        if self.unknown:
            parts.append(_SOURCE.format(self.unknown))
        for name, pool in self.pools.items():
            if name.startswith("aks"):
                parts.append(fleets.aks(name, **vars(pool)))
            elif name.startswith(("gcp", "twin")):
                parts.append(fleets.group(label(name), size=pool.size, rotate=pool.rotate))
            else:
                late = fleets.Code(f"source.id.apply(lambda _: {pool.size})")
                parts.append(fleets.deployment(name, size=late if self.unknown else pool.size))
        return parts

    def changed(self, name, **changes):
        return replace(self, pools=self.pools | {name: replace(self.pools[name], **changes)})

    def edited(self, random):
        name = random.choice(NAMES)
        if name not in self.pools:
            pool = Pool(random.randint(1, 3), rotate=random.random() < 0.5)
            return replace(self, pools=self.pools | {name: pool})
        edits = [
            self.changed(name, size=random.randint(1, 4)),
            self.changed(name, vm_size=random.choice(VM_SIZES)),
            self.changed(name, rotate=not self.pools[name].rotate),
            replace(self, cpus=random.choice((2, 4, 8))),
            replace(self, pools={n: pool for n, pool in self.pools.items() if n != name}),
        ]
        return random.choices(edits, weights=(4, 3, 1, 1, 1))[0]

    @property
    def machines(self):
        return Counter(label(name) for name, pool in self.pools.items() for _ in range(pool.size))


def label(name):
    return name.replace("twin", "mcm1")


def by_pool(names):
    """Counts under the declared name, which a rotated name starts with."""
    return Counter(name[:4] for name in names if not name.startswith(AUTO))


def running(project):
    return by_pool(Counter(fleets.ready(project)).elements())


def named_losses(plan):
    """How many of today's machines each pool loses, by the plan."""
    losses = Counter()
    for pool in (pool for pool in plan["pools"] if pool["name"] != AUTO):
        before, after = pool["before"]["nodes"], pool["after"]["nodes"]
        if after is None:
            assert "may remove any" in pool["headline"] or not before, pool
            losses[pool["name"]] += before
        elif pool["impact"] in ("recreate", "rotate"):
            losses[pool["name"]] += pool["nodes_replaced"]
        else:
            losses[pool["name"]] += pool["nodes_replaced"] + max(before - after, 0)
    return +losses


def losses_since(project, mark):
    """Of the machines that ran at `mark`."""
    born = project.cluster.cloud.ledger(project.namespace, since=mark, event="created")
    newer = {entry.machine for entry in born}
    return by_pool(e.pool for e in fleets.lost(project, mark) if e.machine not in newer)


def autoscaled(counts):
    """The machines of `AUTO` among those of all pools."""
    return sum(count for name, count in counts.items() if name.startswith(AUTO))


def assert_autoscaled_kept(project, mark, count):
    """Its machines were never fewer, and none went undrained."""
    history = project.cluster.cloud.ready_history(project.namespace, since=mark)
    assert min(map(autoscaled, [*history, fleets.ready(project)])) >= count
    assert all(each.drained for each in fleets.lost(project, mark) if each.pool.startswith(AUTO))
