"""The Machines of a deployment, which name its Nodes."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.kinds.deployments.flavour import DEPLOYMENT, MACHINE, SET, owner_of
from nodeplan.kinds.deployments.selectors import SELECTOR
from nodeplan.kinds.nodes import Nodes
from nodeplan.model.labels import failed_requirement
from nodeplan.model.manifest import FieldPath, Manifest
from nodeplan.model.objects import Objects


def nodes_of(deployment: Manifest, live: Objects, *name_paths: FieldPath) -> Nodes:
    """`name_paths` are where a Machine may have the name of its Node."""
    machines = list(_machines(deployment, live))
    return Nodes(
        names=[name for each in machines for path in name_paths if (name := each.get(path, str))],
        provider_ids=[found for each in machines if (found := each.get("spec.providerID", str))],
    )


def _machines(deployment: Manifest, live: Objects) -> Iterator[Manifest]:
    """Selectors can overlap, so they decide only for a Machine whose owner is not known."""
    key, selector = deployment.key, deployment.get(SELECTOR, dict)
    for machine in live.of(key.group, MACHINE):
        if machine.key.namespace == key.namespace:
            machine_set = live.get(parent) if (parent := owner_of(machine, SET)) else None
            owner = owner_of(machine_set, DEPLOYMENT) if machine_set else None
            if owner == key if owner else not failed_requirement(selector, machine.labels):
                yield machine
