"""An AKS pool's Nodes, and the labels that AKS gives them."""

from __future__ import annotations

import re

from nodeplan.azure import changes
from nodeplan.azure.view import AksPool
from nodeplan.kinds.nodes import (
    INSTANCE_TYPE,
    Drain,
    HasNodes,
    NewNode,
    Nodes,
    Taint,
    fingerprint,
    known_pairs,
)
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.manifest import Unreadable, compact, is_known
from nodeplan.model.objects import Objects, Scope

_AKS = "kubernetes.azure.com"
_SPOT = Taint(f"{_AKS}/scalesetpriority", "spot", "NoSchedule")
_ARM = re.compile(r"standard_[a-z]+[-\d]+[a-z]*p[a-z]*_", re.ASCII | re.IGNORECASE)
_ALLOCATABLE_RESTS_ON = ("vmSize", "maxPods", "osType", "kubeletConfig", "gpuInstanceProfile")


def _pool_labels(pool: AksPool) -> dict[str, str]:
    return dict.fromkeys((f"{_AKS}/agentpool", "agentpool"), pool.azure_name)


class AksNodes(HasNodes):
    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        pool = AksPool.of(unit)
        ids = pool.infra.get("spec.providerIDList", list) or ()
        return Nodes(labels=_pool_labels(pool), provider_ids=ids)

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        pool = AksPool.of(unit)
        size = pool.get("vmSize", str)
        lists = ("nodeTaints", "nodeInitializationTaints", "availabilityZones")
        taints, join_taints, zones = (pool.get(field, list) or [] for field in lists)
        if not is_known([taints, join_taints, zones]):
            raise Unreadable("nodeTaints or availabilityZones")
        derived = {
            "kubernetes.io/os": "windows" if pool.windows else "linux",
            "kubernetes.io/arch": size and ("arm64" if _ARM.match(size) else "amd64"),
            INSTANCE_TYPE: size,
            f"{_AKS}/mode": "system" if pool.system else "user",
            f"{_AKS}/os-sku": pool.get("osSKU", str),
            _SPOT.key: _SPOT.value if pool.spot else None,
        }
        return NewNode(
            labels=known_pairs(pool.get("nodeLabels", dict))
            | compact(derived)
            | _pool_labels(pool),
            taints=(*map(Taint.parse, taints), *([_SPOT] if pool.spot else ())),
            join_taints=[*map(Taint.parse, join_taints)],
            zones=sorted(map(str, zones)),
            zones_follow_region=True,
            machine=size and fingerprint([pool.get(field) for field in _ALLOCATABLE_RESTS_ON]),
            allocatable=compact({"pods": pool.get("maxPods", int)}),
            relabels=True,
        )

    def drain(self, change: Change, scope: Scope) -> Drain:
        if not (change.before and change.after) or change.mode == "replace":
            return Drain(happens=None)  # Azure's pages on deleting a pool contradict each other.
        old, new = AksPool.of(change.before), AksPool.of(change.after)
        if new.stopped or new.has_profile:
            return Drain(happens=None)
        if changes.upgrades(old, new, scope.before) or changes.reimages(old, new, scope.before):
            return Drain(happens=not new.spot)
        if new.count is not None and new.count >= (old.count or 0) and not old.autoscaled:
            return Drain(happens=None)  # Nodes go for a reason that nodeplan cannot judge.
        return Drain(may_force="Azure does not say that a scale-down waits for it")
