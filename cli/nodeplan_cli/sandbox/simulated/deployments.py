"""What the MachineDeployment controllers of Gardener and of cluster.k8s.io have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated import rollout
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    digest,
    drop_zeros,
    find_owner,
    is_deleting,
    make_name,
    merge,
    read_annotations,
    read_labels,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.vms import Vm
from nodeplan_cli.sandbox.simulated.work import Work

HASH_LABEL = "machine-template-hash"


class Flavour(NamedTuple):
    """What differs between the two APIs."""

    sets: Resource
    machines: Resource
    revision_annotation: str
    machine_finalizer: str
    is_ready: Callable[[Object], bool]
    counts_leaving: bool = False
    """Whether `status.replicas` includes the machines that are being deleted."""


class Deployment:
    """One pass's view of a deployment's sets and machines. It stands in for the set controller."""

    def __init__(self, work: Work, flavour: Flavour, rolled_by: object) -> None:
        """`rolled_by` is the part of the template in which a change needs a new MachineSet."""
        self._work = work
        self._flavour = flavour
        self._hash = digest(rolled_by)[:6]
        self.desired: int = work.spec.get("replicas", 0)

    @property
    def sets(self) -> list[Object]:
        """Its MachineSets, oldest first."""
        return sorted(self._work.list_owned(self._flavour.sets), key=self.read_revision)

    @property
    def machines(self) -> list[Object]:
        """Its machines, with those that are being deleted."""
        return [
            m for each in self.sets for m in self._work.list_owned(self._flavour.machines, each)
        ]

    def read_revision(self, machine_set: Object) -> int:
        return int(read_annotations(machine_set).get(self._flavour.revision_annotation, 0))

    def is_current(self, obj: Object) -> bool:
        return read_labels(obj).get(HASH_LABEL) == self._hash

    def ensure_current_set(self) -> Object:
        """Gives the set for the present template, made or moved to the newest revision."""
        work, sets = self._work, self.sets
        if sets and self.is_current(sets[-1]):
            return sets[-1]
        number = self.read_revision(sets[-1]) + 1 if sets else 1
        revision = {self._flavour.revision_annotation: str(number)}
        if reused := next(filter(self.is_current, sets), None):
            return work.edit({"metadata": {"annotations": revision}}, reused)
        mark = {HASH_LABEL: self._hash}
        template = merge(work.spec["template"], {"metadata": {"labels": mark}})
        header = self._flavour.sets.new(
            f"{work.name[:240]}-{self._hash}",
            work.namespace,
            labels=template["metadata"]["labels"],
            annotations=read_annotations(work.obj) | revision,
            ownerReferences=[refer_to(work.obj)],
        )
        selector = merge(work.spec["selector"], {"matchLabels": mark})
        return work.create(header | {"spec": {"selector": selector, "template": template}})

    def roll(self, budget: rollout.Budget) -> None:
        """Take the next step towards the desired number of current machines."""
        target, machines = self.ensure_current_set(), self.machines
        current = [m for m in machines if self.is_current(m) and not is_deleting(m)]
        old = [m for m in machines if not self.is_current(m) and not is_deleting(m)]
        # A machine counts against the surge until its VM is gone.
        leaving = sum(is_deleting(m) and bool(dig(m, "spec.providerID")) for m in machines)
        self.add(
            target, rollout.count_to_create(len(current), len(old) + leaving, self.desired, budget)
        )
        self._remove_spare(current, old, budget)

    def recreate(self) -> None:
        old = [machine for machine in self.machines if not self.is_current(machine)]
        for machine in old:
            self._work.delete(machine)
        if not old:
            self.roll(rollout.Budget(0, 0))

    def scale(self) -> None:
        """Reach the desired number without replacing any machine."""
        if sets := self.sets:
            staying = [machine for machine in self.machines if not is_deleting(machine)]
            self.add(sets[-1], self.desired - len(staying))
            self._remove_spare(staying, [], rollout.Budget(0, 0))

    def _remove_spare(self, new: list[Object], old: list[Object], budget: rollout.Budget) -> None:
        for machine in rollout.choose_to_remove(
            new, old, self.desired, budget, self._flavour.is_ready
        ):
            self._work.delete(machine)

    def tidy(self) -> None:
        """Bring the sets' counts up to date, and drop empty ones beyond the history limit."""
        work, empty = self._work, []
        for machine_set in self.sets:
            machines = work.list_owned(self._flavour.machines, machine_set)
            counts = self._count(machines)
            patch = {"spec": {"replicas": sum(not is_deleting(each) for each in machines)}}
            work.report(drop_zeros(counts), work.edit(patch, machine_set))
            if not machines and not self.is_current(machine_set):
                empty.append(machine_set)
        limit = work.spec.get("revisionHistoryLimit", len(empty))
        for machine_set in empty[: max(0, len(empty) - limit)]:
            work.delete(machine_set)

    def make_status(self) -> Object:
        machines = self.machines
        counts = self._count(machines)
        updated = self._count(list(filter(self.is_current, machines)))["replicas"]
        counts["observedGeneration"] = self._work.generation
        counts["unavailableReplicas"] = max(0, self.desired - counts["availableReplicas"])
        return drop_zeros(counts | {"updatedReplicas": updated})

    def make_revision_patch(self) -> Object:
        if not (sets := self.sets):
            return {}
        newest = {self._flavour.revision_annotation: str(self.read_revision(sets[-1]))}
        return {"metadata": {"annotations": newest}}

    def _count(self, machines: list[Object]) -> dict[str, int]:
        staying = [machine for machine in machines if not is_deleting(machine)]
        ready = sum(map(self._flavour.is_ready, staying))
        total = len(machines if self._flavour.counts_leaving else staying)
        return {"replicas": total, "readyReplicas": ready, "availableReplicas": ready}

    def add(self, machine_set: Object, count: int) -> None:
        template = machine_set["spec"]["template"]
        for _ in range(count):
            header = self._flavour.machines.new(
                make_name(read_name(machine_set)),
                self._work.namespace,
                labels=template["metadata"]["labels"],
                annotations=read_annotations(template),
                ownerReferences=[refer_to(machine_set)],
                finalizers=[self._flavour.machine_finalizer],
            )
            self._work.create(header | {"spec": template.get("spec", {})})


def selects_own_template(spec: Object) -> bool:
    wanted = dig(spec, "selector.matchLabels", {})
    is_set = bool(wanted or dig(spec, "selector.matchExpressions"))
    return is_set and wanted.items() <= dig(spec, "template.metadata.labels", {}).items()


def locate_vm(work: Work) -> Vm:
    """Finds the place in the cloud of the Machine that `work` is about."""
    machine_set = find_owner(work.obj, "MachineSet")
    pool = machine_set.rpartition("-")[0] if machine_set else work.name
    group = work.obj["apiVersion"].partition("/")[0]
    # An orphaned Machine has lost its owner, but its provider id still says where it is.
    identity = work.spec.get("providerID", "").removeprefix("simulated://").rpartition("/")[0]
    identity = identity or f"/{group}/{work.namespace}/{pool}"
    pool = identity.rpartition("/")[2]
    resource = CloudResource.of_pool(identity, "MachineDeployment", work.namespace, pool)
    return Vm(work, resource, work.name)
