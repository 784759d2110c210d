"""Every check of an AKS pool. Each is small, since one unknown value skips the whole check."""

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

RULES = (
    *embedded.RULES,
    *machine_pool.RULES,
    *settings.RULES,
    *disks.RULES,
    *nodes.RULES,
    *cluster.RULES,
)
CHANGE_RULES = (
    *cluster.CHANGE_RULES,
    *removals.RULES,
    *updates.RULES,
    machine_pool.one_live_scaler,
)
