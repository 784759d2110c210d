"""A plan's write sets as the jobs of a run, and which of them may start in a round."""

from __future__ import annotations

from collections.abc import Mapping

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.registry import registered
from nodeplan.model.address import Address
from nodeplan.model.manifest import Key
from nodeplan.model.values import Struct
from nodeplan.plan.draft import DraftPlan
from nodeplan.plan.inputs import PlanInputs
from nodeplan.plan.order import is_followed
from nodeplan.plan.selection import reachable
from nodeplan.plan.writes import WriteSet
from nodeplan.runtime.tracking import TrackedComponent
from nodeplan.stack.planning import ClusterPlan, StackPlan


class Job(Struct, frozen=True):
    """A write set, with the plan that it comes from."""

    review: StackPlan
    cluster_plan: ClusterPlan
    write_set: WriteSet
    component: TrackedComponent | None = None
    is_late: bool = True
    """It starts after the first round, when the cluster may have moved on."""

    @property
    def inputs(self) -> PlanInputs:
        return self.cluster_plan.inputs

    @property
    def draft(self) -> DraftPlan:
        return self.cluster_plan.draft

    @property
    def name(self) -> tuple[str, Key]:
        return (self.inputs.snapshot.uid or self.cluster_plan.target.provider, self.write_set.key)

    @property
    def pool(self) -> Address:
        return self.inputs.address(self.write_set.base)

    @property
    def is_followed(self) -> bool:
        return is_followed(self.pool, self.review.plan.pools, self.review.drafts)

    @property
    def timeout(self) -> float:
        """Its own time-out. --timeout replaces it, but in Pulumi's wait for a deletion."""
        item = self.write_set.item
        return item.timeout_seconds if item else registered(self.write_set.key)[0].timeout_seconds

    @property
    def patience(self) -> float:
        return self.inputs.settings.options.timeout or self.timeout


def deletion_jobs(review: StackPlan) -> list[Job]:
    return [
        Job(review, cluster_plan, write_set)
        for cluster_plan in review.cluster_plans
        for write_set in cluster_plan.draft.deletions
    ]


def due_jobs(
    review: StackPlan,
    planned: Mapping[TrackedComponent, Declaration],
    settled: set[TrackedComponent],
    *,
    is_late: bool,
) -> list[Job]:
    """The jobs that rest only on settled components, whose arguments have their values."""
    owners = {id(declaration): component for component, declaration in planned.items()}
    edges = {component: component.upstream for component in planned}

    def job(cluster_plan: ClusterPlan, write_set: WriteSet) -> Job:
        component = owners.get(id(write_set.item.declaration)) if write_set.item else None
        return Job(review, cluster_plan, write_set, component, is_late)

    def is_due(each: Job) -> bool:
        needed = filter(None, map(each.draft.write_set, each.write_set.needs))
        return (
            each.component is not None
            and settled.issuperset([each.component, *reachable([each.component], edges)])
            and all(is_due(job(each.cluster_plan, write_set)) for write_set in needed)
        )

    jobs = [
        job(cluster_plan, write_set)
        for cluster_plan in review.cluster_plans
        for write_set in cluster_plan.draft.write_sets
    ]
    return jobs if len(settled) == len(planned) else list(filter(is_due, jobs))
