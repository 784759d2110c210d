"""The machines that a live deployment has, from the closest source that was read."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nodeplan.kinds.deployments.layout import (
    MACHINE,
    SELECTOR,
    SET,
    TEMPLATE,
    Counts,
    Deployment,
    Layout,
    find_owner,
    list_owned,
)
from nodeplan.kinds.machines import Machines, MachineSpec, describe_availability
from nodeplan.kinds.nodes import Nodes
from nodeplan.model.durations import parse_time
from nodeplan.model.labels import find_failed_requirement
from nodeplan.model.manifest import Manifest, dig
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace

_SERVING = ("Running", "Available")
DELETING = "Deleting"


def list_machines(
    deployment: Deployment, live: Objects, spec_of: Callable[[Manifest], MachineSpec]
) -> list[Machines]:
    """Lists each Machine; else a group for each MachineSet; else what the deployment's status says.

    `spec_of` gives what a deployment would make with its template.
    """
    layout, manifest = deployment.layout, deployment.manifest
    sets = list_owned(deployment.key, SET, live)
    if not any(each.get("status") or list_owned(each.key, MACHINE, live) for each in sets):
        return _group_status(deployment, spec_of(manifest))
    # Until the controller has acted on a forced rollout, no MachineSet is from after its time.
    current = deployment.find_kept_set(live, deployment.rollout_after or "")
    current = current or deployment.find_kept_set(live)
    found: list[Machines] = []
    for each in sets:
        template = each.get(TEMPLATE)
        like = Machines(
            spec=spec_of(manifest.set(TEMPLATE, template)),
            group=each.key.name,
            outdated=each is not current,
            replacing=each is not current and not deployment.is_manual,
            drained=layout.is_drained(template),
            created=parse_time(each.get("metadata.creationTimestamp")),
        )
        if members := list_owned(each.key, MACHINE, live):
            found += (describe_machine(machine, like, layout) for machine in members)
        else:
            total, available = (
                each.get(f"status.{n}", int) or 0 for n in ("replicas", "availableReplicas")
            )
            found += _split(like, total, available)
    return found


def _group_status(deployment: Deployment, spec: MachineSpec) -> list[Machines]:
    drained = deployment.layout.is_drained(deployment.manifest.get(TEMPLATE))
    current = Machines(spec=spec, group=deployment.key.name, outdated=False, drained=drained)
    if (counts := deployment.counts) is None:
        return [replace(current, count=deployment.replicas)]
    return _group_counts(counts, current, replacing=not deployment.is_manual)


def describe_progress(total: int, updated: int | None, available: int, wanted: int) -> str:
    """Says how far a pool has come, from a status that may not count its current machines."""
    counts = Counts(total, total if updated is None else updated, available)
    return describe_availability(
        _group_counts(counts, Machines(), replacing=True), wanted, "machine"
    )


def _group_counts(counts: Counts, current: Machines, *, replacing: bool) -> list[Machines]:
    """Makes the groups that a status sums up. Outdated machines are taken to be available first."""
    serving = min(counts.available, counts.outdated)
    old = _split(Machines(outdated=True, replacing=replacing), counts.outdated, serving)
    return old + _split(current, counts.total - counts.outdated, counts.available - serving)


def _split(like: Machines, total: int, available: int) -> list[Machines]:
    shares = ((True, min(available, total)), (False, total - available))
    return [replace(like, count=count, in_service=serves) for serves, count in shares if count > 0]


def describe_machine(machine: Manifest, like: Machines, layout: Layout) -> Machines:
    node = read_node_name(machine, layout)
    phase = machine.get("status.currentStatus.phase", str) or machine.get("status.phase", str)
    is_deleting = bool(machine.get("metadata.deletionTimestamp"))
    conditions = machine.get("status.conditions", list) or ()
    is_unready = any((dig(c, "type"), dig(c, "status")) == ("Ready", "False") for c in conditions)
    phase = DELETING if is_deleting else phase or ("Running" if node else "Pending")
    return replace(
        like,
        name=machine.key.name,
        in_service=phase in _SERVING and not is_unready,
        replacing=like.replacing or is_deleting,
        drained=like.drained and layout.is_drained(machine.body),
        created=parse_time(machine.get("metadata.creationTimestamp")),
        phase=phase,
        node=node,
    )


def read_node_name(machine: Manifest, layout: Layout) -> str | None:
    return next(filter(None, (machine.get(path, str) for path in layout.node_name)), None)


def list_machine_objects(deployment: Manifest, live: Objects) -> list[Manifest]:
    """Lists a deployment's Machines. Selectors can overlap, so owners decide where they can."""
    key, selector = deployment.key, deployment.get(SELECTOR, dict)
    found = [m for each in list_owned(key, SET, live) for m in list_owned(each.key, MACHINE, live)]
    strays = (m for m in live.derive(_list_strays, key.group) if m.key.namespace == key.namespace)
    return found + [each for each in strays if not find_failed_requirement(selector, each.labels)]


def _list_strays(live: Objects, group: str) -> list[Manifest]:
    """The Machines that have no owner, or whose MachineSet was not read."""

    def is_stray(machine: Manifest) -> bool:
        parent = find_owner(machine, SET)
        return live.get(parent) is None if parent else not machine.get("metadata.ownerReferences")

    return list(filter(is_stray, live.of(group, MACHINE)))


def list_nodes(machines: Sequence[Manifest], layout: Layout) -> Nodes:
    return Nodes(
        names=[name for each in machines if (name := read_node_name(each, layout))],
        provider_ids=[found for each in machines if (found := each.get("spec.providerID", str))],
    )
