"""Checks of the labels and taints that a pool puts on its Nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from nodeplan.azure.rules.adapters import Found, of_pool
from nodeplan.azure.rules.settings import SYSTEM_POOL
from nodeplan.azure.view import AksPool
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.labels import is_label_key, is_label_value, label_problems
from nodeplan.model.manifest import Steps

INVALID_TAINT = error("aks-invalid-taint", "Taint is not valid")
DUPLICATE_TAINT = error("aks-duplicate-taint", "Taint is listed twice")
DOUBTFUL_TAINT = warning("aks-doubtful-taint", "AKS may refuse this taint")
RESERVED_LABEL = error("aks-reserved-label", "AKS reserves this node label")
DEPRECATED_LABEL = warning("aks-deprecated-label", "AKS sets this node label itself")

_TAINT = re.compile(r"([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")
_SPOT_LABEL = ("kubernetes.azure.com/scalesetpriority", "spot")
_RESERVED = re.compile(
    r"kubernetes(\.azure\.com|\.io)/.*|node\.kubernetes\.io/instance-type"
    r"|topology\.kubernetes\.io/(region|zone)"
)
# The kubelet may give its own Node no other key under these two domains.
_RESTRICTED = re.compile(
    r"(?!([^/]*\.)?(node|kubelet)\.kubernetes\.io/)([^/]*\.)?(kubernetes|k8s)\.io/"
)
_DEPRECATED = re.compile(
    r"agentpool|storageprofile|storagetier|accelerator|node-role\.kubernetes\.io/agent"
    r"|(failure-domain\.)?beta\.kubernetes\.io/.*"
)


class _Taint(NamedTuple):
    key: str
    value: str | None
    effect: str


def _taints(pool: AksPool, field: str) -> Iterator[tuple[Steps, str, _Taint | None]]:
    """Each known entry with its path and, if it is valid, its parts."""
    for index, text in enumerate(pool.get(field, list) or ()):
        if isinstance(text, str):
            found = _TAINT.fullmatch(text)
            valid = found and is_label_key(found[1]) and is_label_value(found[2] or "")
            yield (field, index), text, _Taint(*found.groups()) if found and valid else None


def taints(pool: AksPool) -> Found:
    for field in ("nodeTaints", "nodeInitializationTaints"):
        effects: dict[str, set[str]] = {}
        for path, text, taint in _taints(pool, field):
            if taint is None:
                detail = f"{text!r} is not a label's key and value followed by an effect."
                fix = "Write key=value:NoSchedule, or end in PreferNoSchedule or NoExecute."
                yield pool.problem(INVALID_TAINT, path, detail, fix)
                continue
            seen = effects.setdefault(taint.key, set())
            if taint.effect in seen:
                detail = f"A Node can have only one {taint.effect} taint with the key {taint.key}."
                yield pool.problem(DUPLICATE_TAINT, path, detail, "Remove one.")
            elif seen:
                detail = f"The key {taint.key} already has another effect."
                yield pool.problem(DOUBTFUL_TAINT, path, detail, "Keep the stronger one.")
            elif taint.value is None:
                fix = f"Write {taint.key}=:{taint.effect}."
                yield pool.problem(DOUBTFUL_TAINT, path, "It has no '='.", fix)
            seen.add(taint.effect)


def system_taints(pool: AksPool) -> Found:
    for path, _, taint in _taints(pool, "nodeTaints") if pool.system else ():
        if taint and taint.key != "CriticalAddonsOnly" and taint.effect != "PreferNoSchedule":
            detail = "The taint would keep the cluster's own pods away."
            fix = "Use the key CriticalAddonsOnly, or the effect PreferNoSchedule."
            yield pool.problem(SYSTEM_POOL, path, detail, fix)


def labels(pool: AksPool) -> Found:
    given = pool.get("nodeLabels", dict) or {}
    yield from label_problems(given, at=pool.infra, path=pool.path("nodeLabels"))
    for key, value in given.items():
        path, fix = ("nodeLabels", key), "Choose another key, such as one under your own domain."
        if _RESERVED.fullmatch(str(key)) and not ((key, value) == _SPOT_LABEL and pool.spot):
            yield pool.problem(RESERVED_LABEL, path, f"Only AKS may set {key}.", fix)
        elif _DEPRECATED.fullmatch(str(key)):
            yield pool.problem(DEPRECATED_LABEL, path, f"{key} is a deprecated built-in.", fix)
        elif _RESTRICTED.match(str(key)):
            detail = f"{key} is under kubernetes.io or k8s.io, where AKS allows only the prefixes "
            detail += "node.kubernetes.io and kubelet.kubernetes.io."
            yield pool.problem(RESERVED_LABEL, path, detail, fix)


RULES = tuple(map(of_pool, (taints, system_taints, labels)))
