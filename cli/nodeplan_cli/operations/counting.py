"""Counts a stack's machines in the cluster, once an apply is over."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.cluster.survey import AlsoCreated
from nodeplan.kinds.pools import count_held
from nodeplan.kinds.protocol import Unit
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.draft import PlannedPool
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.machines import plan_at_rest
from nodeplan.plan.policy import sum_totals
from nodeplan.stack.planning import ClusterPlan, StackPlan
from nodeplan_cli.views.progress import StackCount


def count_stack(stack_plan: StackPlan) -> StackCount | None:
    """Reads the machines of a plan's pools afresh; None if a cluster cannot be read."""
    if any(each.target.cluster is None for each in stack_plan.cluster_plans):
        return None  # Only the engine came to know how to reach it.
    try:
        read = [(each, _read_again(each)) for each in stack_plan.cluster_plans]
    except NodeplanError:
        return None
    return _count_pools([(each.draft.pools, inputs) for each, inputs in read])


def _read_again(plan: ClusterPlan) -> PlanInputs:
    units = [unit for pool in plan.draft.pools for unit in _list_units(pool)]
    used = [manifest for unit in units for manifest in unit.objects]
    if not used:
        return plan.inputs
    used += (write.manifest for each in plan.draft.write_sets for write in each.writes)
    snapshot = plan.cluster.take_snapshot((), used, AlsoCreated())
    if errors := [each for each in snapshot.diagnostics if each.severity == "error"]:
        raise NodeplanError(*errors)
    return replace(plan.inputs, snapshot=snapshot)


def _list_units(pool: PlannedPool) -> list[Unit]:
    units = (*pool.outgoing, pool.change and pool.change.after)
    return list({unit.key: unit for unit in units if unit}.values())


def _find_live(pool: PlannedPool, inputs: PlanInputs) -> Iterator[Unit]:
    for unit in _list_units(pool):
        if inputs.live.get(unit.key):
            found = (inputs.live.get(each.key) for each in unit.objects)
            yield Unit(unit.kind, tuple(filter(None, found)))


def _count_pools(clusters: list[tuple[list[PlannedPool], PlanInputs]]) -> StackCount:
    """Counts what each cluster's planned pools have in these inputs, as `status` would."""
    serving: list[list[PlannedPool]] = []
    retiring: dict[str, int | None] = {}
    outdated: dict[str, int | None] = {}
    is_counted = True
    for pools, inputs in clusters:
        serving.append([])
        for pool in pools:
            current = pool.change.after.key if pool.change and pool.change.after else None
            if current and not inputs.live.get(current):
                is_counted = False  # Its name may have come from an Output.
            for unit in _find_live(pool, inputs):
                if unit.key != current:
                    retiring[unit.key.name] = count_held(unit, inputs.live)
                    continue
                seen = plan_at_rest(unit, inputs)
                if not pool.plan.outside:
                    serving[-1].append(seen)
                count = seen.outcome.nodes_outdated
                if count == 0 and any(each.outdated is None for each in seen.machines):
                    # Its controller does not say, so the plan is all that there is to go by.
                    count = 0 if pool.plan.nodes_outdated == 0 else None
                outdated[pool.plan.address] = (count and None) if pool.plan.secret_count else count
    is_counted &= all(pool.plan.before.nodes is not None for pools in serving for pool in pools)
    return StackCount(
        nodes=sum_totals(serving).before.nodes if is_counted else None,
        retiring={name: count for name, count in retiring.items() if count != 0},
        outdated=outdated,
    )
