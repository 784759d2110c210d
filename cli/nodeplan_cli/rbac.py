"""The ClusterRoles that a plan and an apply need, derived from the kinds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from nodeplan.kinds.registry import all_apis, all_kinds

_READ = ["get", "list", "watch"]
_WRITE = ["create", "delete", "patch", "update"]


def plan_role() -> dict[str, Any]:
    return _role("nodeplan-plan", _READ)


def apply_role() -> dict[str, Any]:
    return _role("nodeplan-apply", _READ + _WRITE)


def _role(name: str, verbs: list[str]) -> dict[str, Any]:
    # Listing Secrets would give their contents too, so that check is left unchecked.
    reads = (read for kind in all_kinds() for read in kind.reads if read.kind != "Secret")
    read_only = [(r.group, _plural(r.kind)) for r in reads if (r.group, r.kind) not in all_apis()]
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name},
        "rules": [
            *_rules([("", "namespaces")], ["get"]),
            *_rules(((api.group, api.plural) for _, api in all_apis().values()), verbs),
            *_rules(read_only, ["list"]),
        ],
    }


def _plural(kind: str) -> str:
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def _rules(resources: Iterable[tuple[str, str]], verbs: list[str]) -> list[dict[str, Any]]:
    groups: dict[str, set[str]] = defaultdict(set)
    for group, plural in resources:
        groups[group].add(plural)
    return [
        {"apiGroups": [group], "resources": sorted(plurals), "verbs": verbs}
        for group, plurals in sorted(groups.items())
    ]
