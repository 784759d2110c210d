"""The checks around the engine's deletions that cannot run inside the program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.stack.clearance import Clearance, revoke_releases
from nodeplan_cli.operations.planning import Planned

NOT_DELETED = error("not-deleted", "The object is still in the cluster")


def clear(planned: Planned) -> None:
    """The gate, for a run of the engine with none of our code in it, where nothing can wait."""
    for site in planned.review.sites:
        revoke_releases(site)
    sites = [site for site in planned.review.sites if site.draft.deletions]
    due = [(Clearance(planned.review, site, {}), site.draft.deletions) for site in sites]
    due_steps = [(clearance, step) for clearance, steps in due for step in steps]
    if reasons := [why for it, step in due_steps for why in it.verdict(step, deletes=True)]:
        raise NodeplanError(*(replace(each, severity="error") for each in reasons))
    for clearance, step in due_steps:
        clearance.release(step)


def confirm(planned: Planned, left: Sequence[Diagnostic] = ()) -> None:
    """The engine's word is not enough: to Pulumi, an object that it does not find is deleted."""
    # What holds no machines may be staying for a pool that was left.
    spared, problems = {None, *(each.address for each in left)} if left else set(), []
    for site in planned.review.sites:
        going = [
            live
            for change in site.draft.changes
            if change.action == "delete" and change.address and change.pool_address not in spared
            if (live := site.situation.live.get(Address.parse(change.address).key))
        ]
        if not going or site.site.cluster is None:
            continue
        now = site.site.cluster.for_readiness(going)
        for was in going:
            found = now.get(was.key)
            if found and found.get("metadata.uid") == was.get("metadata.uid"):
                detail = f"The plan deletes it, but {site.situation.snapshot.description} has it."
                problems.append(NOT_DELETED(detail, "Plan again to see why.", at=was))
    if problems:
        raise NodeplanError(*problems)
