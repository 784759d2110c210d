"""Every check of an AKS pool. Each is small, since one unknown value skips the whole check."""

from collections.abc import Callable

from nodeplan.azure.rules import (
    cluster,
    disks,
    embedded,
    machine_pool,
    nodes,
    removals,
    settings,
    updates,
)
from nodeplan.azure.view import AksPool, Found
from nodeplan.kinds.protocol import Rule
from nodeplan.model.objects import Scope


def _make_rule(check: Callable[[AksPool, Scope], Found]) -> Rule:
    return lambda unit, scope: check(AksPool.of(unit), scope)


RULES = [
    _make_rule(check)
    for module in (embedded, machine_pool, settings, disks, nodes, cluster)
    for check in module.CHECKS
]
CHANGE_RULES = (
    cluster.check_pause,
    *removals.RULES,
    *updates.RULES,
    machine_pool.check_live_scaler,
)
