"""Checks of the labels and taints that a pool puts on its Nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nodeplan.azure.rules.settings import SYSTEM_POOL
from nodeplan.azure.view import AksPool, Found
from nodeplan.kinds.nodes import Taint
from nodeplan.model.diagnostics import error, warning
from nodeplan.model.labels import is_label_key, is_label_value, validate_labels
from nodeplan.model.manifest import Steps
from nodeplan.model.objects import Scope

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


def _parse_taints(pool: AksPool, field: str) -> Iterator[tuple[Steps, str, Taint | None]]:
    """Each known entry with its path and, if it is valid, its parts."""
    for index, text in enumerate(pool.get(field, list) or ()):
        if isinstance(text, str):
            found = _TAINT.fullmatch(text)
            valid = found and is_label_key(found[1]) and is_label_value(found[2] or "")
            yield (field, index), text, Taint.parse(text) if found and valid else None


def check_taints(pool: AksPool, scope: Scope) -> Found:
    for field in ("nodeTaints", "nodeInitializationTaints"):
        effects: dict[str, set[str]] = {}
        for path, text, taint in _parse_taints(pool, field):
            if taint is None:
                detail = f"{text!r} is not a label's key and value followed by an effect."
                fix = "Write key=value:NoSchedule, or end in PreferNoSchedule or NoExecute."
                yield pool.report(INVALID_TAINT, path, detail, fix)
                continue
            seen = effects.setdefault(taint.key, set())
            if taint.effect in seen:
                detail = f"A Node can have only one {taint.effect} taint with the key {taint.key}."
                yield pool.report(DUPLICATE_TAINT, path, detail, "Remove one.")
            elif seen:
                detail = f"The key {taint.key} already has another effect."
                yield pool.report(DOUBTFUL_TAINT, path, detail, "Keep the stronger one.")
            elif "=" not in text:
                fix = f"Write {taint.key}=:{taint.effect}."
                yield pool.report(DOUBTFUL_TAINT, path, "It has no '='.", fix)
            seen.add(taint.effect)


def check_system_taints(pool: AksPool, scope: Scope) -> Found:
    for path, _, taint in _parse_taints(pool, "nodeTaints") if pool.is_system else ():
        if taint and taint.key != "CriticalAddonsOnly" and taint.effect != "PreferNoSchedule":
            detail = "The taint would keep the cluster's own pods away."
            fix = "Use the key CriticalAddonsOnly, or the effect PreferNoSchedule."
            yield pool.report(SYSTEM_POOL, path, detail, fix)


def check_labels(pool: AksPool, scope: Scope) -> Found:
    given = pool.get("nodeLabels", dict) or {}
    yield from validate_labels(given, at=pool.infra, path=pool.locate("nodeLabels"))
    for key, value in given.items():
        path, fix = ("nodeLabels", key), "Choose another key, such as one under your own domain."
        if _RESERVED.fullmatch(str(key)) and not ((key, value) == _SPOT_LABEL and pool.is_spot):
            yield pool.report(RESERVED_LABEL, path, f"Only AKS may set {key}.", fix)
        elif _DEPRECATED.fullmatch(str(key)):
            yield pool.report(DEPRECATED_LABEL, path, f"{key} is a deprecated built-in.", fix)
        elif _RESTRICTED.match(str(key)):
            detail = f"{key} is under kubernetes.io or k8s.io, where AKS allows only the prefixes "
            detail += "node.kubernetes.io and kubelet.kubernetes.io."
            yield pool.report(RESERVED_LABEL, path, detail, fix)


CHECKS = (check_taints, check_system_taints, check_labels)
