"""A deployment's machines by the template that they were made from: one MachineSet for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nodeplan.kinds.deployments.flavour import DEPLOYMENT, SET, owner_of
from nodeplan.kinds.deployments.progress import Counts
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.objects import Objects


@dataclass(frozen=True)
class Revision:
    machine_set: Manifest
    machines: int
    available: int


@dataclass(frozen=True, kw_only=True)
class Extent:
    """How much of a pool a rollout reaches, as it goes from `was` machines to `will`."""

    was: int
    will: int
    outdated: int
    """The machines on another template, less those that a smaller size removes anyway."""
    spared: int = 0
    """The available machines that have the template already."""


def in_service(deployment: Manifest, objects: Objects) -> Manifest:
    """Whose template describes the pool: during a rollout, the set with most available machines."""
    counts = Counts.of(deployment)
    found = revisions(deployment.key, objects) if counts and counts.outdated else ()
    largest = max(found, key=lambda each: each.available, default=None)
    return largest.machine_set if largest and largest.available else deployment


def revisions(deployment: Key, objects: Objects) -> Sequence[Revision]:
    return objects.derive(_by_deployment, deployment.group).get(deployment, ())


def _by_deployment(objects: Objects, group: str) -> Mapping[Key | None, list[Revision]]:
    found: dict[Key | None, list[Revision]] = defaultdict(list)
    for each in objects.of(group, SET):
        counts = (
            each.get(f"status.{name}", int) or 0 for name in ("replicas", "availableReplicas")
        )
        found[owner_of(each, DEPLOYMENT)].append(Revision(each, *counts))
    return found
