"""The controllers of cluster.k8s.io/v1alpha1, simulated, resolving classes as the AWS one does."""

from __future__ import annotations

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.deployments import (
    HASH_LABEL,
    Deployment,
    Flavour,
    locate_vm,
    selects_own_template,
)
from nodeplan_cli.sandbox.simulated.objects import dig, merge
from nodeplan_cli.sandbox.simulated.rollout import Budget
from nodeplan_cli.sandbox.simulated.vms import read_size
from nodeplan_cli.sandbox.simulated.work import Stuck, Work

MANAGER = "manager"

_FINALIZER = "machine.cluster.k8s.io"
_DEFAULTS: Object = {
    "replicas": 1,
    "minReadySeconds": 0,
    "revisionHistoryLimit": 1,
    "progressDeadlineSeconds": 600,
    "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
}
_FLAVOUR = Flavour(
    sets=resources.LEGACY_SET,
    machines=resources.LEGACY_MACHINE,
    revision_annotation="machinedeployment.clusters.k8s.io/revision",
    machine_finalizer=_FINALIZER,
    is_ready=lambda machine: bool(dig(machine, "status.nodeRef")),
)


def reconcile_deployment(work: Work) -> None:
    if work.deleting:
        return  # The garbage collector removes its sets and machines.
    if dig(work.spec, "strategy.type", "RollingUpdate") != "RollingUpdate":
        raise Stuck("ignored, because its strategy is not RollingUpdate")
    if not selects_own_template(work.spec):
        raise Stuck("ignored, because its selector is empty or does not match its template")
    work.edit({"spec": merge(_DEFAULTS, work.spec)})
    template = merge(work.spec["template"], {"metadata": {"labels": {HASH_LABEL: None}}})
    deployment = Deployment(work, _FLAVOUR, template)
    if work.spec.get("paused"):
        deployment.scale()
    else:
        limits = work.spec["strategy"]["rollingUpdate"]
        deployment.roll(Budget.of(limits["maxSurge"], limits["maxUnavailable"], deployment.desired))
    deployment.tidy()
    work.edit(deployment.make_revision_patch())
    work.report(deployment.make_status())


def reconcile_machine(work: Work) -> None:
    vm = locate_vm(work)
    if work.deleting:
        # Neither the core controllers nor the AWS provider drain a Node.
        if vm.remove(drained=False)[0]:
            work.release(_FINALIZER)
        return
    work.hold(_FINALIZER)
    reference = dig(work.spec, "providerSpec.valueFrom.machineClass", {})
    if (machine := vm.found) is None:
        if (configuration := _resolve_configuration(work, reference)) is None:
            raise Stuck(f"cannot find the MachineClass {reference['name']}")
        size, image = read_size(configuration), reference.get("name", "")
        if failure := vm.find_failure(size, image):
            raise Stuck(failure)
        work.edit({"spec": {"providerSpec": {"value": configuration}}})
        machine = vm.launch(size, image)
    work.edit({"spec": {"providerID": vm.provider_id}})
    if vm.boot(machine):
        work.report({"nodeRef": {"apiVersion": "v1", "kind": "Node", "name": work.name}})


def _resolve_configuration(work: Work, reference: Object) -> Object | None:
    if value := dig(work.spec, "providerSpec.value"):
        return dict(value)
    if not (reference.get("name") and reference.get("namespace")):
        return {}
    found = work.get(resources.LEGACY_CLASS, reference["name"], reference["namespace"])
    return found and found["providerSpec"]


CONTROLLERS = {
    resources.LEGACY_DEPLOYMENT: reconcile_deployment,
    resources.LEGACY_MACHINE: reconcile_machine,
}
