"""How far a deployment's controller has got. Its status leaves out counts that are zero."""

from __future__ import annotations

from dataclasses import dataclass

from nodeplan.kinds.protocol import READY, Readiness
from nodeplan.model.manifest import Manifest


@dataclass(frozen=True)
class Counts:
    total: int
    updated: int
    available: int

    @classmethod
    def of(cls, deployment: Manifest) -> Counts | None:
        if not deployment.get("status"):
            return None
        names = ("replicas", "updatedReplicas", "availableReplicas")
        return cls(*(deployment.get(("status", name), int) or 0 for name in names))

    @property
    def outdated(self) -> int:
        """Machines from an earlier template."""
        return max(self.total - self.updated, 0)


def is_observed(deployment: Manifest) -> bool:
    """Whether the status describes the spec as it is now."""
    observed = deployment.get("status.observedGeneration", int)
    return observed is not None and observed >= (deployment.get("metadata.generation", int) or 0)


def progress(deployment: Manifest, wanted: int, revision: str) -> Readiness:
    """Done when the machines are as many as wanted, all up to date and all available."""
    counts = Counts.of(deployment)
    if counts is None:
        return Readiness("waiting", "no controller has reported on it yet")
    if not is_observed(deployment):
        return Readiness("waiting", "the controller has not seen this change yet")
    if counts == Counts(wanted, wanted, wanted):
        return READY
    seen = f"{counts.updated} of {wanted} machines up to date, {counts.available} available"
    if counts.outdated:
        every = max(wanted, counts.outdated)
        seen = f"{every - counts.outdated} of {every} replaced, {counts.available} available"
    elif counts.total > wanted:
        seen += f", {counts.total - wanted} still to remove"
    never_started = counts.total == 0 and deployment.annotation(revision) is None
    if deployment.get("spec.paused") and (counts.outdated or never_started):
        return Readiness("failed", f"{seen}; it is paused, and stays so until it is unpaused")
    return Readiness("waiting", seen)
