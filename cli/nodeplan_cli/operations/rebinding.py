"""Whether a plan is fit to move a stack to another cluster."""

from __future__ import annotations

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.plan import DELETED_OUTSIDE
from nodeplan_cli.operations.planning import Planned

NOT_MOVED = error("not-moved", "The new cluster lacks an object of the stack")
NOT_ONLY_A_MOVE = error("rebind-with-changes", "A rebind does not apply changes in the code")


def check(planned: Planned, *, recreate: bool) -> None:
    problems = []
    for change in planned.review.plan.changes:
        address = f"{change.kind}/{change.label}"
        repairs = change.action == "update" and all(field.drifted for field in change.fields)
        if change.cause == DELETED_OUTSIDE and not recreate:
            detail = "Creating it here could make a second pool, or take over the old cluster's."
            fix = "Move it first. If the old cluster is lost, pass --recreate."
            problems.append(NOT_MOVED(detail, fix, at=address))
        elif not repairs and not (recreate and change.action == "create"):
            detail = f"Apart from the move, the plan would {change.action} it."
            fix = "Rebind with the program that was last applied, and apply the rest afterwards."
            problems.append(NOT_ONLY_A_MOVE(detail, fix, at=address))
    if problems:
        raise NodeplanError(*problems)
