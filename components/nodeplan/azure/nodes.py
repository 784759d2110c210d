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
    read_labels,
)
from nodeplan.kinds.protocol import Change, Unit
from nodeplan.model.manifest import compact
from nodeplan.model.objects import Objects, Scope

_AKS = "kubernetes.azure.com"
_SPOT = Taint(f"{_AKS}/scalesetpriority", "spot", "NoSchedule")
_ARM = re.compile(r"standard_[a-z]+[-\d]+[a-z]*p[a-z]*_", re.ASCII | re.IGNORECASE)
_ALLOCATABLE_RESTS_ON = ("vmSize", "maxPods", "osType", "kubeletConfig", "gpuInstanceProfile")


def _make_pool_labels(pool: AksPool) -> dict[str, str]:
    return dict.fromkeys((f"{_AKS}/agentpool", "agentpool"), pool.azure_name)


def _read_texts(pool: AksPool, field: str) -> list[str]:
    items = pool.get(field, list) or ()
    return [pool.get((field, index), str) or "" for index in range(len(items))]


class AksNodes(HasNodes):
    """The hooks through which the forecast of workloads sees an AKS pool."""

    def nodes(self, unit: Unit, live: Objects) -> Nodes:
        pool = AksPool.of(unit)
        ids = pool.infra.get("spec.providerIDList", list) or ()
        return Nodes(labels=_make_pool_labels(pool), provider_ids=ids)

    def new_node(self, unit: Unit, objects: Objects) -> NewNode:
        pool = AksPool.of(unit)
        size = pool.get("vmSize", str)
        lists = ("nodeTaints", "nodeInitializationTaints", "availabilityZones")
        taints, join_taints, zones = (_read_texts(pool, field) for field in lists)
        derived = {
            "kubernetes.io/os": "windows" if pool.is_windows else "linux",
            "kubernetes.io/arch": size and ("arm64" if _ARM.match(size) else "amd64"),
            INSTANCE_TYPE: size,
            f"{_AKS}/mode": "system" if pool.is_system else "user",
            f"{_AKS}/os-sku": pool.get("osSKU", str),
            _SPOT.key: _SPOT.value if pool.is_spot else None,
        }
        declared = read_labels(pool.get("nodeLabels", dict))
        return NewNode(
            labels=declared | compact(derived) | _make_pool_labels(pool),
            taints=(*map(Taint.parse, taints), *([_SPOT] if pool.is_spot else ())),
            join_taints=[*map(Taint.parse, join_taints)],
            zones=sorted(zones),
            zones_follow_region=True,
            machine=size and fingerprint([pool.get(field) for field in _ALLOCATABLE_RESTS_ON]),
            allocatable=compact({"pods": pool.get("maxPods", int)}),
            relabels=True,
        )

    def drain(self, change: Change, scope: Scope) -> Drain:
        if not (change.before and change.after) or change.mode == "replace":
            return Drain(happens=None)  # Azure's pages on deleting a pool contradict each other.
        old, new = AksPool.of(change.before), AksPool.of(change.after)
        if new.is_stopped or new.has_profile:
            return Drain(happens=None)
        if changes.upgrades(old, new, scope.before) or changes.reimages(old, new, scope.before):
            return Drain(happens=not new.is_spot)
        if new.count is not None and new.count >= (old.count or 0) and not old.is_autoscaled:
            return Drain(happens=None)  # Nodes go for a reason that nodeplan cannot judge.
        return Drain(may_force="Azure does not say that a scale-down waits for it")
