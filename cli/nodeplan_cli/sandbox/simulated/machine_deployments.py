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
from nodeplan_cli.sandbox.simulated.control_planes import find_plane
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    find_owner,
    is_deleting,
    make_condition,
    make_name,
    now,
    read_annotations,
    read_finalizers,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.vms import Vm, read_size
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "capi-machinedeployment"

NAME_LABEL = "cluster.x-k8s.io/deployment-name"

_FINALIZER = "cluster.x-k8s.io/machinedeployment"
_NO_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
_SKIP_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
_ROLLING = ("version", "failureDomain", "bootstrap", "infrastructureRef")


def reconcile(work: Work) -> None:
    if start_pass(work, _FINALIZER):
        _DeploymentPass(work).run()


class _DeploymentPass:
    """One pass over a deployment, its sets and its machines."""

    def __init__(self, work: Work) -> None:
        self.work = work
        identity = f"/cluster-api/{work.namespace}/{work.name}"
        self.pool = CloudResource.of_pool(identity, "MachineDeployment", work.namespace, work.name)
        self.wanted: int = work.spec.get("replicas", 1)
        self.sets = {read_name(each): each for each in work.list_owned(resources.CAPI_SET)}
        self.machines = [
            machine
            for each in self.sets.values()
            for machine in work.list_owned(resources.CAPI_MACHINE, each)
        ]
        self.obstacle = ""

    def run(self) -> None:
        work = self.work
        if work.deleting:
            # In a foreground deletion the garbage collector takes each infrastructure machine
            # before its Node is drained. It may have finished before this pass began.
            is_foreground = "foregroundDeletion" in read_finalizers(work.obj)
            for machine in self.machines:
                self.remove(machine, drained=not is_foreground)
            for each in self.sets.values():
                work.delete(each)
            self.machines = []
            self.release_the_rest(drained=False)
            work.cloud.destroy(self.pool.id)
            work.release(_FINALIZER)
            return
        work.cloud.save(self.pool)
        work.follow(self.pool.id)
        current = self.ensure_current_set()
        self.release_the_rest()
        self.scale(current)
        self.release_the_rest()
        for machine in self.machines:
            self.provision(machine)
        self.report(current)

    def ensure_current_set(self) -> Object | None:
        after = dig(self.work.spec, "rollout.after", "")
        if after > now():
            self.work.retry(1)
            after = ""
        fitting = [
            each
            for each in self.sets.values()
            if _read_rolling_fields(each) == _read_rolling_fields(self.work.obj)
            and each["metadata"]["creationTimestamp"] >= after
        ]
        if fitting or self.work.spec.get("paused"):
            return max(fitting, key=lambda each: len(self.list_machines(each)), default=None)
        spec = {name: self.work.spec[name] for name in ("clusterName", "selector", "template")}
        made = self.work.create(self.make_child(resources.CAPI_SET, self.work.obj) | {"spec": spec})
        self.sets[read_name(made)] = made
        return made

    def make_child(self, resource: Resource, owner: Object, name: str = "") -> Object:
        labels = dig(self.work.spec, "template.metadata.labels", {}) | {
            NAME_LABEL: self.work.name,
            CLUSTER_LABEL: self.work.spec["clusterName"],
        }
        name = name or make_name(read_name(owner))
        return resource.new(
            name, self.work.namespace, labels=labels, ownerReferences=[refer_to(owner)]
        )

    def list_machines(self, machine_set: Object | None) -> list[Object]:
        name = machine_set and read_name(machine_set)
        return [each for each in self.machines if find_owner(each, "MachineSet") == name]

    def list_in_service(self) -> set[str]:
        return {each.name for each in self.work.cloud.list_machines(self.pool.id) if each.ready}

    def scale(self, current: Object | None) -> None:
        ready, new = self.list_in_service(), self.list_machines(current)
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
            missing = rollout.count_to_create(len(new), len(old), self.wanted, budget)
            surplus = rollout.choose_to_remove(
                new, old, self.wanted, budget, lambda each: read_name(each) in ready
            )
        for machine in surplus:
            self.remove(machine)
            self.machines.remove(machine)
        if surplus:
            self.work.retry(0)
        if current and missing > 0 and self.has_templates(current) and self.can_join(current):
            for _ in range(missing):
                machine = self.make_child(resources.CAPI_MACHINE, current)
                spec = dig(current, "spec.template.spec")
                self.machines.append(self.work.create(machine | {"spec": spec}))

    def find_template(self, reference: Object) -> Object | None:
        named = reference["apiGroup"], reference["kind"]
        resource = next(
            (each for each in resources.SERVED if (each.group, each.kind) == named), None
        )
        return self.work.get(resource, reference["name"]) if resource else None

    def has_templates(self, machine_set: Object) -> bool:
        for path in ("infrastructureRef", "bootstrap.configRef"):
            reference = dig(machine_set, f"spec.template.spec.{path}")
            if reference and self.find_template(reference) is None:
                self.obstacle = f" is blocked because {reference['kind']} does not exist"
        return not self.obstacle

    def can_join(self, machine_set: Object) -> bool:
        work, spec = self.work, dig(machine_set, "spec.template.spec")
        cluster = work.get(resources.CLUSTER, work.spec["clusterName"])
        plane = find_plane(work, cluster)
        minors = {
            str(v).split(".")[1]
            for v in (spec.get("version"), dig(plane, "spec.version"), dig(plane, "status.version"))
            if "." in str(v)
        }
        skipped = read_annotations(work.obj).get(_SKIP_CHECKS, "")
        is_kubeadm = dig(spec, "bootstrap.configRef.kind") == "KubeadmConfigTemplate"
        if is_kubeadm and len(minors) > 1 and not ("All" in skipped or "Kubeadm" in skipped):
            self.obstacle = " is blocked because the preflight check KubeadmVersionSkew failed"
        return not self.obstacle

    def remove(self, machine: Object, *, drained: bool = True) -> None:
        # The template's annotations reach running Machines, on every MachineSet.
        notes = read_annotations(machine) | read_annotations(self.work.spec["template"])
        if running := self.work.cloud.find_machine(self.pool.id, read_name(machine)):
            self.work.cloud.lose(self.pool.id, running, drained=drained and _NO_DRAIN not in notes)
        self.work.delete(machine)

    def release_the_rest(self, *, drained: bool = True) -> None:
        """Gives up the cloud machines and the servers whose Machine has gone."""
        names = set(map(read_name, self.machines))
        for each in self.work.cloud.list_machines(self.pool.id):
            if each.name not in names:
                self.work.cloud.lose(self.pool.id, each, drained=drained)
        for metal in self.work.list_owned(resources.METAL_MACHINE):
            if read_name(metal) not in names:
                self.work.delete(metal)

    def provision(self, machine: Object) -> None:
        vm = Vm(self.work, self.pool, read_name(machine))
        reference = machine["spec"]["infrastructureRef"]
        settings = dig(self.find_template(reference), "spec.template.spec", {})
        size, image = read_size(settings), reference["name"]
        is_metal = reference["kind"] == resources.METAL_MACHINE_TEMPLATE.kind
        provider_id = self.take_server(vm.name, settings) if is_metal else vm.provider_id
        running = vm.found
        if provider_id is None or (running is None and vm.find_failure(size, image)):
            return
        running = running or vm.launch(size, image)
        machine = self.work.edit({"spec": {"providerID": provider_id}}, machine)
        if not running.ready and vm.boot(running):
            self.work.report({"phase": "Running", "nodeRef": {"name": vm.name}}, machine)

    def take_server(self, name: str, settings: Object) -> str | None:
        metal = self.work.get(resources.METAL_MACHINE, name)
        if metal is None:
            made = self.make_child(resources.METAL_MACHINE, self.work.obj, name)
            metal = self.work.create(made | {"spec": settings})
        is_bound = dig(metal, "status.ready") and not is_deleting(metal)
        return f"sidero://{dig(metal, 'spec.serverRef.name')}" if is_bound else None

    def report(self, current: Object | None) -> None:
        work, ready = self.work, self.list_in_service()
        for each in self.sets.values():
            names = set(map(read_name, self.list_machines(each)))
            if not names and each is not current:
                work.delete(each)
                continue
            written = work.edit({"spec": {"replicas": len(names)}}, each)
            work.report({"replicas": len(names), "availableReplicas": len(names & ready)}, written)
        total, updated = len(self.machines), len(self.list_machines(current))
        waiting = sorted({*map(read_name, self.machines)} - ready)
        trouble = work.knobs.read("fail-message") or "Waiting for infrastructure"
        is_short = total < self.wanted
        scaling = f"Scaling up from {total} to {self.wanted} replicas{self.obstacle}"
        unready = waiting and f"* Machine {waiting[0]}: {trouble}"
        conditions = [
            make_condition(work.obj, "ScalingUp", is_short, message=is_short and scaling),
            make_condition(work.obj, "MachinesReady", not waiting, message=unready),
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


def _read_rolling_fields(owner: Object) -> list[object]:
    return [dig(owner, f"spec.template.spec.{name}") for name in _ROLLING]


CONTROLLERS = {resources.CAPI_DEPLOYMENT: reconcile}
