"""What a family knows about the fields of a pool. A field that it does not list is not safe."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from nodeplan.model.manifest import Steps, parse_path
from nodeplan.model.values import Struct

Effect = Literal["harmless", "judged", "unconfirmed", "unknown"]


class Fields(Struct, frozen=True, kw_only=True):
    """A pool's fields by their effect, as `spec.paused`, or `Kind:spec.replicas` for one kind.

    A pattern names a field exactly, so that one which a newer API adds beside or below it stays
    unknown. `*` stands for one step, and a last `**` for the field with all below it, as a map of
    labels needs. Positions in lists are left out. The longest pattern that fits wins.
    """

    harmless: Sequence[str] = ()
    """A change disturbs no machine, other than by changing their count."""
    judged: Sequence[str] = ()
    """The kind's `rollout` or `forces_replacement` says what a change does."""
    unconfirmed: Sequence[str] = ()
    """The controller's source and documents do not say. Planned as unknown fields are."""
    orders: Sequence[str] = ()
    """Globs for the keys of labels and annotations that its controllers act on, wherever set."""
    known_orders: Sequence[str] = ()
    """Those of them that are harmless, or that the kind judges. The rest are unknown."""

    def is_unknown_order(self, steps: Steps) -> bool:
        """Whether the field is a label or annotation that a controller acts on, to unknown ends."""

        def is_among(globs: Sequence[str]) -> bool:
            return any(fnmatchcase(str(steps[-1]), glob) for glob in globs)

        is_metadata = steps[-3:-1] in (("metadata", "labels"), ("metadata", "annotations"))
        return is_metadata and is_among(self.orders) and not is_among(self.known_orders)

    def find_effect(self, kind: str, steps: Steps) -> Effect:
        names = tuple(step for step in steps if isinstance(step, str))
        listed: dict[Effect, Sequence[str]] = {
            "unconfirmed": self.unconfirmed,
            "judged": self.judged,
            "harmless": self.harmless,
        }
        fitting = [
            (len(path), effect)
            for effect, patterns in listed.items()
            for only, _, text in (pattern.rpartition(":") for pattern in patterns)
            if only in ("", kind) and _fits(path := parse_path(text), names)
        ]
        return max(fitting, key=lambda each: each[0])[1] if fitting else "unknown"


CLUSTER_API_ORDERS = ("cluster.x-k8s.io/*", "*.cluster.x-k8s.io/*")
KNOWN_CLUSTER_API_ORDERS = (
    *(f"cluster.x-k8s.io/{name}" for name in ("cluster-name", "deployment-name", "paused")),
    *("cluster.x-k8s.io/cluster-api-autoscaler-*", "cluster.x-k8s.io/replicas-managed-by"),
    *("cluster.x-k8s.io/conversion-data", "cluster.x-k8s.io/watch-filter"),
    *("node.cluster.x-k8s.io/*", "*.node.cluster.x-k8s.io/*"),  # Copied to the Node.
    "machine.cluster.x-k8s.io/exclude-*",
    "machineset.cluster.x-k8s.io/skip-preflight-checks",
)


def _fits(pattern: Steps, names: Steps) -> bool:
    if pattern[-1] == "**":
        pattern, names = pattern[:-1], names[: len(pattern) - 1]
    return len(pattern) == len(names) and all(
        wanted in ("*", name) for wanted, name in zip(pattern, names, strict=True)
    )
