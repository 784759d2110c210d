"""A plan's steps as the jobs of a run, and which of them may start in a round."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.registry import registered
from nodeplan.model.address import Address
from nodeplan.model.manifest import Key
from nodeplan.plan.order import is_followed
from nodeplan.plan.selection import reachable
from nodeplan.plan.steps import Step
from nodeplan.runtime.member import Member
from nodeplan.stack.planning import ClusterPlan, StackPlan


@dataclass(frozen=True)
class Job:
    review: StackPlan
    part: ClusterPlan
    step: Step
    member: Member | None = None
    is_late: bool = True
    """It starts after the first round, when the cluster may have moved on."""

    @property
    def name(self) -> tuple[str, Key]:
        return self.part.inputs.snapshot.uid or self.part.target.provider, self.step.key

    @property
    def pool(self) -> Address:
        return self.part.inputs.address(self.step.base)

    @property
    def is_followed(self) -> bool:
        drafts = [part.draft for part in self.review.parts]
        return is_followed(self.pool, self.review.plan.pools, drafts)

    @property
    def timeout(self) -> float:
        """The step's own time-out. --timeout replaces it, but in Pulumi's wait for a deletion."""
        item = self.step.item
        return item.timeout_seconds if item else registered(self.step.key)[0].timeout_seconds

    @property
    def patience(self) -> float:
        return self.part.inputs.settings.options.timeout or self.timeout


def deletion_jobs(review: StackPlan) -> list[Job]:
    return [Job(review, part, step) for part in review.parts for step in part.draft.deletions]


def due_jobs(
    review: StackPlan, planned: Mapping[Member, Declaration], settled: set[Member], *, is_late: bool
) -> list[Job]:
    """The jobs that rest only on settled members, whose arguments have their values."""
    owners = {id(declaration): member for member, declaration in planned.items()}
    edges = {member: member.upstream for member in planned}

    def job(part: ClusterPlan, step: Step) -> Job:
        member = owners.get(id(step.item.declaration)) if step.item else None
        return Job(review, part, step, member, is_late)

    def is_due(each: Job) -> bool:
        needed = filter(None, map(each.part.draft.step, each.step.needs))
        return (
            each.member is not None
            and settled.issuperset([each.member, *reachable([each.member], edges)])
            and all(is_due(job(each.part, step)) for step in needed)
        )

    jobs = [job(part, step) for part in review.parts for step in part.draft.steps]
    return jobs if len(settled) == len(planned) else list(filter(is_due, jobs))
