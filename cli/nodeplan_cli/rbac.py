"""The ClusterRoles that a plan, an apply and the forecast of workloads need."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from nodeplan.kinds.accounts import Accounting
from nodeplan.kinds.protocol import ANY
from nodeplan.kinds.registry import index_apis, list_kinds, list_kinds_with
from nodeplan.kinds.views import ViewKind
from nodeplan.plan.appliers import APPLIERS
from nodeplan.workloads.inventory import SOURCES, list_room_makers

_READ = ["get", "list", "watch"]
_WRITE = ["create", "delete", "patch", "update"]


def make_plan_role() -> dict[str, Any]:
    return _make_role("nodeplan-plan", _READ)


def make_apply_role() -> dict[str, Any]:
    role = _make_role("nodeplan-apply", _READ + _WRITE)
    patched = (each for kind in list_kinds_with(ViewKind) for each in kind.patched)
    return role | {"rules": [*role["rules"], *_make_rules(patched, ["patch"])]}


def make_workloads_role() -> dict[str, Any]:
    listed = [(source.group, source.plural) for source in SOURCES]
    listed += ((api.group, api.plural) for api in list_room_makers())
    return _make_cluster_role("nodeplan-workloads", _make_rules(listed, ["list"]))


def _make_cluster_role(name: str, rules: list[dict[str, Any]]) -> dict[str, Any]:
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    return {**head, "metadata": {"name": name}, "rules": rules}


def _make_role(name: str, verbs: list[str]) -> dict[str, Any]:
    written = index_apis()
    # Listing Secrets would give their contents too, so that check is left unchecked.
    reads = [read for kind in list_kinds() for read in kind.reads if read.kind != "Secret"]
    reads += (r for kind in list_kinds_with(Accounting) for r in kind.review_reads)
    read_only = [(r.group, _pluralize(r.kind)) for r in reads if (r.group, r.kind) not in written]
    parents = (applier.parent for applier in APPLIERS.values() if applier.parent)
    read_only += ((parent.group, _pluralize(parent.kind)) for parent in parents)
    rules = [
        *_make_rules([("", "namespaces")], ["get"]),
        *_make_rules(((api.group, api.plural) for _, api in written.values()), verbs),
        *_make_rules(read_only, ["list"]),
    ]
    return _make_cluster_role(name, rules)


def _pluralize(kind: str) -> str:
    """Guesses a kind's resource by the rules of English, as roles are printed with no cluster."""
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", kind.lower())
    return kind if kind == ANY else stem + ("es" if stem.endswith(("s", "x", "ch", "sh")) else "s")


def _make_rules(resources: Iterable[tuple[str, str]], verbs: list[str]) -> list[dict[str, Any]]:
    groups: dict[str, set[str]] = defaultdict(set)
    for group, plural in resources:
        groups[group].add(plural)
    return [
        {"apiGroups": [group], "resources": sorted(plurals), "verbs": verbs}
        for group, plurals in sorted(groups.items())
    ]
