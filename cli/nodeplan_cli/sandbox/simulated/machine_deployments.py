"""Cluster API's MachineDeployment and MachineSet controllers, simulated as one, with the providers.

A Machine from a MetalMachineTemplate takes a server through the simulated Sidero; any other boots
in the simulated cloud. Of the preflight checks it has only kubeadm's, and a drain takes no time.
"""

from __future__ import annotations

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated import rollout
from nodeplan_cli.sandbox.simulated.capi import CLUSTER_LABEL, start_pass
from nodeplan_cli.sandbox.simulated.cloud import CloudResource
from nodeplan_cli.sandbox.simulated.control_planes import plane_of
from nodeplan_cli.sandbox.simulated.objects import (
    annotations_of,
    condition,
    dig,
    finalizers,
    is_deleting,
    make_name,
    name_of,
    now,
    owner_name,
    reference_to,
)
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "capi-machinedeployment"

NAME_LABEL = "cluster.x-k8s.io/deployment-name"

_FINALIZER = "cluster.x-k8s.io/machinedeployment"
_NO_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
_SKIP_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
_ROLLING = ("version", "failureDomain", "bootstrap", "infrastructureRef")
_TYPES = ("instanceType", "vmSize", "type")


def reconcile(work: Work) -> None:
    if start_pass(work, _FINALIZER):
        _Pass(work).run()


class _Pass:
    """One pass over a deployment, its sets and its machines."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.cloud_id = f"/cluster-api/{work.namespace}/{work.name}"
        self.wanted: int = work.spec.get("replicas", 1)
        self.sets = {name_of(each): each for each in work.owned(resources.CAPI_SET, work.obj)}
        self.machines = [
            machine
            for each in self.sets.values()
            for machine in work.owned(resources.CAPI_MACHINE, each)
        ]
        self.obstacle = ""

    def run(self) -> None:
        work = self.work
        if work.deleting:
            # In a foreground deletion the garbage collector takes each infrastructure machine
            # before its Node is drained. It may have finished before this pass began.
            is_foreground = "foregroundDeletion" in finalizers(work.obj)
            for machine in self.machines:
                self.remove(machine, drained=not is_foreground)
            for each in self.sets.values():
                work.delete(each)
            self.machines = []
            self.release_the_rest(drained=False)
            work.cloud.destroy(self.cloud_id)
            work.release(_FINALIZER)
            return
        pool = CloudResource(
            self.cloud_id, "MachineDeployment", work.namespace, work.name, work.name, {}
        )
        work.cloud.save(pool)
        work.follow(self.cloud_id)
        current = self.current_set()
        self.release_the_rest()
        self.scale(current)
        self.release_the_rest()
        for machine in self.machines:
            self.provision(machine)
        self.report(current)

    def current_set(self) -> Object | None:
        after = dig(self.work.spec, "rollout.after", "")
        if after > now():
            self.work.again(1)
            after = ""
        fitting = [
            each
            for each in self.sets.values()
            if _rolling_fields(each) == _rolling_fields(self.work.obj)
            and each["metadata"]["creationTimestamp"] >= after
        ]
        if fitting or self.work.spec.get("paused"):
            return max(fitting, key=lambda each: len(self.machines_of(each)), default=None)
        spec = {name: self.work.spec[name] for name in ("clusterName", "selector", "template")}
        made = self.work.create(self.make_child(resources.CAPI_SET, self.work.obj) | {"spec": spec})
        self.sets[name_of(made)] = made
        return made

    def make_child(self, resource: Resource, owner: Object, name: str = "") -> Object:
        labels = dig(self.work.spec, "template.metadata.labels", {}) | {
            NAME_LABEL: self.work.name,
            CLUSTER_LABEL: self.work.spec["clusterName"],
        }
        name = name or make_name(name_of(owner))
        return resource.new(
            name, self.work.namespace, labels=labels, ownerReferences=[reference_to(owner)]
        )

    def machines_of(self, machine_set: Object | None) -> list[Object]:
        name = machine_set and name_of(machine_set)
        return [each for each in self.machines if owner_name(each, "MachineSet") == name]

    def in_service(self) -> set[str]:
        return {each.name for each in self.work.cloud.machines(self.cloud_id) if each.ready}

    def scale(self, current: Object | None) -> None:
        ready, new = self.in_service(), self.machines_of(current)
        old = [each for each in self.machines if each not in new]
        strategy = dig(self.work.spec, "rollout.strategy", {})
        if strategy.get("type") == "OnDelete" or self.work.spec.get("paused"):
            surplus = [*old, *new][: max(len(self.machines) - self.wanted, 0)]
            missing = self.wanted - len(self.machines)
            current = current or next(iter(self.sets.values()), None)
        else:
            pace = strategy.get("rollingUpdate", {})
            budget = rollout.Budget.of(
                pace.get("maxSurge", 1), pace.get("maxUnavailable", 0), self.wanted
            )
            missing = rollout.to_create(len(new), len(old), self.wanted, budget)
            surplus = rollout.to_remove(
                new, old, self.wanted, budget, lambda each: name_of(each) in ready
            )
        for machine in surplus:
            self.remove(machine)
            self.machines.remove(machine)
        if surplus:
            self.work.again(0)
        if current and missing > 0 and self.has_templates(current) and self.can_join(current):
            for _ in range(missing):
                machine = self.make_child(resources.CAPI_MACHINE, current)
                spec = dig(current, "spec.template.spec")
                self.machines.append(self.work.create(machine | {"spec": spec}))

    def template(self, reference: Object) -> Object | None:
        named = reference["apiGroup"], reference["kind"]
        resource = next(
            (each for each in resources.SERVED if (each.group, each.kind) == named), None
        )
        return self.work.get(resource, reference["name"]) if resource else None

    def has_templates(self, machine_set: Object) -> bool:
        for path in ("infrastructureRef", "bootstrap.configRef"):
            reference = dig(machine_set, f"spec.template.spec.{path}")
            if reference and self.template(reference) is None:
                self.obstacle = f" is blocked because {reference['kind']} does not exist"
        return not self.obstacle

    def can_join(self, machine_set: Object) -> bool:
        work, spec = self.work, dig(machine_set, "spec.template.spec")
        cluster = work.get(resources.CLUSTER, work.spec["clusterName"])
        plane = plane_of(work, cluster)
        minors = {
            str(v).split(".")[1]
            for v in (spec.get("version"), dig(plane, "spec.version"), dig(plane, "status.version"))
            if "." in str(v)
        }
        skipped = annotations_of(work.obj).get(_SKIP_CHECKS, "")
        is_kubeadm = dig(spec, "bootstrap.configRef.kind") == "KubeadmConfigTemplate"
        if is_kubeadm and len(minors) > 1 and not ("All" in skipped or "Kubeadm" in skipped):
            self.obstacle = " is blocked because the preflight check KubeadmVersionSkew failed"
        return not self.obstacle

    def remove(self, machine: Object, *, drained: bool = True) -> None:
        # The template's annotations reach running Machines, on every MachineSet.
        notes = annotations_of(machine) | annotations_of(self.work.spec["template"])
        if running := self.work.cloud.machine(self.cloud_id, name_of(machine)):
            self.work.cloud.lose(self.cloud_id, running, drained=drained and _NO_DRAIN not in notes)
        self.work.delete(machine)

    def release_the_rest(self, *, drained: bool = True) -> None:
        """Gives up the cloud machines and the servers whose Machine has gone."""
        names = set(map(name_of, self.machines))
        for each in self.work.cloud.machines(self.cloud_id):
            if each.name not in names:
                self.work.cloud.lose(self.cloud_id, each, drained=drained)
        for metal in self.work.owned(resources.METAL_MACHINE, self.work.obj):
            if name_of(metal) not in names:
                self.work.delete(metal)

    def provision(self, machine: Object) -> None:
        work, name = self.work, name_of(machine)
        reference = machine["spec"]["infrastructureRef"]
        settings = dig(self.template(reference), "spec.template.spec", {})
        size = next((str(settings[each]) for each in _TYPES if each in settings), "")
        knob_names = (work.name, size, reference["name"])
        running = work.cloud.machine(self.cloud_id, name)
        provider_id: str | None = f"simulated://{self.cloud_id}/{name}"
        if reference["kind"] == resources.METAL_MACHINE_TEMPLATE.kind:
            provider_id = self.take_server(name, settings)
        if provider_id is None or (running is None and work.knobs.failure(*knob_names)):
            return
        running = running or work.cloud.launch(
            self.cloud_id, size, reference["name"], ready=False, name=name
        )
        machine = work.edit({"spec": {"providerID": provider_id}}, machine)
        is_stuck = work.knobs.selects("unready", *knob_names)
        if not (running.ready or is_stuck) and work.finished(("boot", name), *knob_names):
            work.cloud.set_ready(self.cloud_id, running, True)
            work.report({"phase": "Running", "nodeRef": {"name": name}}, machine)

    def take_server(self, name: str, settings: Object) -> str | None:
        metal = self.work.get(resources.METAL_MACHINE, name)
        if metal is None:
            made = self.make_child(resources.METAL_MACHINE, self.work.obj, name)
            metal = self.work.create(made | {"spec": settings})
        is_bound = dig(metal, "status.ready") and not is_deleting(metal)
        return f"sidero://{dig(metal, 'spec.serverRef.name')}" if is_bound else None

    def report(self, current: Object | None) -> None:
        work, ready = self.work, self.in_service()
        for each in self.sets.values():
            names = set(map(name_of, self.machines_of(each)))
            if not names and each is not current:
                work.delete(each)
                continue
            written = work.edit({"spec": {"replicas": len(names)}}, each)
            work.report({"replicas": len(names), "availableReplicas": len(names & ready)}, written)
        total, updated = len(self.machines), len(self.machines_of(current))
        waiting = sorted({*map(name_of, self.machines)} - ready)
        trouble = work.knobs.text("fail-message") or "Waiting for infrastructure"
        conditions = [
            condition(
                work.obj,
                "ScalingUp",
                total < self.wanted,
                message=total < self.wanted
                and f"Scaling up from {total} to {self.wanted} replicas{self.obstacle}",
            ),
            condition(
                work.obj,
                "MachinesReady",
                not waiting,
                message=waiting and f"* Machine {waiting[0]}: {trouble}",
            ),
        ]
        counts = {"readyReplicas": len(ready), "availableReplicas": len(ready)}
        work.report(
            {
                "observedGeneration": work.generation,
                "conditions": conditions,
                "replicas": total,
                "upToDateReplicas": updated,
                **counts,
                "deprecated": {"v1beta1": counts | {"updatedReplicas": updated}},
            }
        )


def _rolling_fields(owner: Object) -> list[object]:
    return [dig(owner, f"spec.template.spec.{name}") for name in _ROLLING]


CONTROLLERS = {resources.CAPI_DEPLOYMENT: reconcile}
