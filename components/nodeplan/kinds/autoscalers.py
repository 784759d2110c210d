"""The annotations by which an autoscaler, and not the declaration, owns a pool's count."""

from __future__ import annotations

import re
from typing import Any

from nodeplan.kinds.managers import find_managers
from nodeplan.model import marks
from nodeplan.model.manifest import Manifest, peek

RANGE_FIELD = ("metadata", "annotations", marks.AUTOSCALE)
EXTERNAL = "external"
"""In place of a range: something else sets the count, within bounds that are not known here."""

MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
AKS_SCALER = "aks"
"""The Azure controller's own mark, which only follows the pool's `enableAutoScaling`."""

BOUNDS = tuple(
    tuple(f"{group}/cluster-api-autoscaler-node-group-{end}-size" for end in ("min", "max"))
    for group in ("cluster.x-k8s.io", "cluster.k8s.io")
)


def _peek_annotation(manifest: Manifest, name: str) -> Any:
    return peek(manifest.body, ("metadata", "annotations", name))


def parse_range(text: Any) -> tuple[int, int] | None:
    found = re.fullmatch(r"\s*([0-9]{1,16})\s*-\s*([0-9]{1,16})\s*", str(text))
    return (int(found[1]), int(found[2])) if found else None


def read_annotated_range(manifest: Manifest) -> tuple[int, int] | None:
    """The range that the cluster autoscaler reads."""
    texts = ("-".join(str(_peek_annotation(manifest, name)) for name in pair) for pair in BOUNDS)
    return next(filter(None, map(parse_range, texts)), None)


def predict_default_count(manifest: Manifest, had: int) -> int:
    """What Cluster API's webhook sets when an update takes `replicas` away."""
    limits = read_annotated_range(manifest)
    return sorted((*limits, had))[1] if limits else 1


def find_claims(manifest: Manifest) -> list[str]:
    """The annotations, other than nodeplan's own, that give the count away."""
    pairs = (pair for pair in BOUNDS if None not in (_peek_annotation(manifest, n) for n in pair))
    is_managed = _peek_annotation(manifest, MANAGED_BY) not in (None, "false", AKS_SCALER)
    return [*(name for pair in pairs for name in pair), *([MANAGED_BY] if is_managed else [])]


def is_scaled(manifest: Manifest) -> bool:
    return _peek_annotation(manifest, marks.AUTOSCALE) is not None or bool(find_claims(manifest))


def find_lasting_claims(live: Manifest, applied: Manifest | None) -> list[str]:
    """The claims that others put on a live object, and that an apply leaves there."""
    carried = marks.read_paths(live, marks.CARRIED_FIELDS)

    def lasts(name: str) -> bool:
        steps = "metadata", "annotations", name
        held = find_managers(live, steps)
        was_sent = held.ours or (applied is not None and peek(applied.body, steps) is not None)
        return bool(held.lasting) or not was_sent or steps in carried

    return list(filter(lasts, find_claims(live)))


def drop_redundant_range(manifest: Manifest) -> Manifest:
    """Drops nodeplan's own range where it adds nothing that a plan should show."""
    if (text := _peek_annotation(manifest, marks.AUTOSCALE)) is None:
        return manifest
    own = parse_range(text)
    # A range of one value only says where a new pool starts.
    if text == EXTERNAL or (own and (own[0] == own[1] or own == read_annotated_range(manifest))):
        manifest = manifest.set(RANGE_FIELD, None)
        if not manifest.get("metadata.annotations"):
            return manifest.set("metadata.annotations", None)
    return manifest
