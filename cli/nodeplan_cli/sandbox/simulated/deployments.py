"""What the MachineDeployment controllers of Gardener and of cluster.k8s.io have in common."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated import rollout
from nodeplan_cli.sandbox.simulated.cloud import CloudResource, Machine
from nodeplan_cli.sandbox.simulated.objects import (
    annotations_of,
    dig,
    is_deleting,
    make_name,
    merged,
    name_of,
    owner_name,
    reference_to,
    without_zeros,
)
from nodeplan_cli.sandbox.simulated.work import Work

HASH_LABEL = "machine-template-hash"

_SIZE_FIELDS = (
    "machineType",
    "instanceType",
    "properties.hardwareProfile.vmSize",
    "spec.flavorName",
)


@dataclass(frozen=True)
class Flavour:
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
        """A change in `rolled_by` needs a new MachineSet."""
        self._work = work
        self._flavour = flavour
        self._hash = hashlib.sha256(json.dumps(rolled_by, sort_keys=True).encode()).hexdigest()[:6]
        self.desired: int = work.spec.get("replicas", 0)

    @property
    def sets(self) -> list[Object]:
        """Oldest first."""
        return sorted(self._work.owned(self._flavour.sets, self._work.obj), key=self.revision)

    @property
    def machines(self) -> list[Object]:
        """Its machines, with those that are being deleted."""
        return [m for each in self.sets for m in self._work.owned(self._flavour.machines, each)]

    def revision(self, machine_set: Object) -> int:
        return int(annotations_of(machine_set).get(self._flavour.revision_annotation, 0))

    def is_current(self, obj: Object) -> bool:
        return bool(dig(obj, "metadata.labels", {}).get(HASH_LABEL) == self._hash)

    def current_set(self) -> Object:
        """The set for the present template, made or moved to the newest revision if need be."""
        work, sets = self._work, self.sets
        if sets and self.is_current(sets[-1]):
            return sets[-1]
        revision = {
            self._flavour.revision_annotation: str(self.revision(sets[-1]) + 1 if sets else 1)
        }
        if reused := next(filter(self.is_current, sets), None):
            return work.edit({"metadata": {"annotations": revision}}, reused)
        mark = {HASH_LABEL: self._hash}
        template = merged(work.spec["template"], {"metadata": {"labels": mark}})
        header = self._flavour.sets.new(
            f"{work.name[:240]}-{self._hash}",
            work.namespace,
            labels=template["metadata"]["labels"],
            annotations=annotations_of(work.obj) | revision,
            ownerReferences=[reference_to(work.obj)],
        )
        selector = merged(work.spec["selector"], {"matchLabels": mark})
        return work.create(header | {"spec": {"selector": selector, "template": template}})

    def roll(self, budget: rollout.Budget) -> None:
        """Take the next step towards the desired number of current machines."""
        target, machines = self.current_set(), self.machines
        current = [m for m in machines if self.is_current(m) and not is_deleting(m)]
        old = [m for m in machines if not self.is_current(m) and not is_deleting(m)]
        # A machine counts against the surge until its VM is gone.
        leaving = sum(is_deleting(m) and bool(dig(m, "spec.providerID")) for m in machines)
        self.add(target, rollout.to_create(len(current), len(old) + leaving, self.desired, budget))
        for machine in rollout.to_remove(
            current, old, self.desired, budget, self._flavour.is_ready
        ):
            self._work.delete(machine)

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
            ready = self._flavour.is_ready
            for machine in rollout.to_remove(
                staying, [], self.desired, rollout.Budget(0, 0), ready
            ):
                self._work.delete(machine)

    def tidy(self) -> None:
        """Bring the sets' counts up to date, and drop empty ones beyond the history limit."""
        work, empty = self._work, []
        for machine_set in self.sets:
            machines = work.owned(self._flavour.machines, machine_set)
            counts = self._counts(machines)
            patch = {"spec": {"replicas": sum(not is_deleting(each) for each in machines)}}
            work.report(without_zeros(counts), work.edit(patch, machine_set))
            if not machines and not self.is_current(machine_set):
                empty.append(machine_set)
        limit = work.spec.get("revisionHistoryLimit", len(empty))
        for machine_set in empty[: max(0, len(empty) - limit)]:
            work.delete(machine_set)

    def status(self) -> Object:
        machines = self.machines
        counts = self._counts(machines)
        updated = self._counts(list(filter(self.is_current, machines)))["replicas"]
        return without_zeros(
            counts
            | {
                "observedGeneration": self._work.generation,
                "updatedReplicas": updated,
                "unavailableReplicas": max(0, self.desired - counts["availableReplicas"]),
            }
        )

    def revision_patch(self) -> Object:
        if not (sets := self.sets):
            return {}
        newest = {self._flavour.revision_annotation: str(self.revision(sets[-1]))}
        return {"metadata": {"annotations": newest}}

    def _counts(self, machines: list[Object]) -> dict[str, int]:
        staying = [machine for machine in machines if not is_deleting(machine)]
        ready = sum(map(self._flavour.is_ready, staying))
        total = len(machines if self._flavour.counts_leaving else staying)
        return {"replicas": total, "readyReplicas": ready, "availableReplicas": ready}

    def add(self, machine_set: Object, count: int) -> None:
        template = machine_set["spec"]["template"]
        for _ in range(count):
            header = self._flavour.machines.new(
                make_name(name_of(machine_set)),
                self._work.namespace,
                labels=template["metadata"]["labels"],
                annotations=annotations_of(template),
                ownerReferences=[reference_to(machine_set)],
                finalizers=[self._flavour.machine_finalizer],
            )
            self._work.create(header | {"spec": template.get("spec", {})})


def selects_own_template(spec: Object) -> bool:
    wanted = dig(spec, "selector.matchLabels", {})
    is_set = bool(wanted or dig(spec, "selector.matchExpressions"))
    return is_set and wanted.items() <= dig(spec, "template.metadata.labels", {}).items()


def size_in(provider_spec: object) -> str:
    return str(next(filter(None, (dig(provider_spec, path) for path in _SIZE_FIELDS)), ""))


class Vm:
    """The cloud's side of the Machine that `work` is about."""

    def __init__(self, work: Work) -> None:
        machine_set = owner_name(work.obj, "MachineSet")
        pool = machine_set.rpartition("-")[0] if machine_set else work.name
        group = work.obj["apiVersion"].partition("/")[0]
        # An orphaned Machine has lost its owner, but its provider id still says where it is.
        identity = work.spec.get("providerID", "").removeprefix("simulated://").rpartition("/")[0]
        identity = identity or f"/{group}/{work.namespace}/{pool}"
        pool = identity.rpartition("/")[2]
        self._work = work
        self._pool = CloudResource(identity, "MachineDeployment", work.namespace, pool, pool, {})
        self.provider_id = f"simulated://{identity}/{work.name}"
        self.pool = pool

    @property
    def found(self) -> Machine | None:
        return self._work.cloud.machine(self._pool.id, self._work.name)

    def launch(self, size: str, image: str) -> Machine:
        work = self._work
        work.cloud.save(self._pool)
        return work.cloud.launch(self._pool.id, size, image, ready=False, name=work.name)

    def boot(self, machine: Machine) -> bool:
        """Whether its Node is Ready by now."""
        work, names = self._work, (self.pool, machine.size, machine.image)
        if machine.ready or work.knobs.selects("unready", *names):
            return machine.ready
        if booted := work.finished("boot", *names):
            work.cloud.set_ready(self._pool.id, machine, True)
        return booted

    def cordon(self, machine: Machine) -> None:
        self._work.cloud.set_ready(self._pool.id, machine, False)

    def remove(self, *, drained: bool) -> tuple[bool, str | None]:
        """Delete it. Gives whether it is gone, and the error if that fails."""
        work = self._work
        if (machine := self.found) is None:
            return True, None
        names = (self.pool, machine.size, machine.image)
        self.cordon(machine)
        if failure := work.knobs.delete_failure(*names):
            return False, failure
        if gone := work.finished("drain", *names):
            work.cloud.lose(self._pool.id, machine._replace(ready=False), drained=drained)
        return gone, None
