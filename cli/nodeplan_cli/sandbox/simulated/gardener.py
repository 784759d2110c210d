"""Gardener's machine-controller-manager, simulated. Its driver checks less than a real one."""

from __future__ import annotations

import re

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object
from nodeplan_cli.sandbox.simulated.deployments import (
    Deployment,
    Flavour,
    locate_vm,
    selects_own_template,
)
from nodeplan_cli.sandbox.simulated.objects import (
    dig,
    is_deleting,
    make_condition,
    now,
    read_finalizers,
    read_labels,
    read_name,
    refer_to,
)
from nodeplan_cli.sandbox.simulated.rollout import Budget
from nodeplan_cli.sandbox.simulated.vms import read_size
from nodeplan_cli.sandbox.simulated.work import Stuck, Work

MANAGER = "machine-controller-manager"

_FINALIZER = "machine.sapcloud.io/machine-controller-manager"
_SECRET_FINALIZER = "machine.sapcloud.io/machine-controller"
_SELECTED = "node.machine.sapcloud.io/selected-for-update"
_DRIVERS = {name.lower(): name for name in ("AWS", "GCP", "Azure", "OpenStack")}
_SECRET_FIELDS = ("secretRef", "credentialsSecretRef")
_ROLLING_METADATA = ("labels", "annotations", "name", "generateName", "namespace", "finalizers")
_LIMITS = {"RollingUpdate": "rollingUpdate", "InPlaceUpdate": "inPlaceUpdate"}
_FLAVOUR = Flavour(
    sets=resources.GARDENER_SET,
    machines=resources.GARDENER_MACHINE,
    revision_annotation="deployment.kubernetes.io/revision",
    machine_finalizer=_FINALIZER,
    is_ready=lambda machine: (
        dig(machine, "status.currentStatus.phase") == "Running" and not _is_selected(machine)
    ),
    counts_leaving=True,
)


def reconcile_deployment(work: Work) -> None:
    if fault := _find_fault(work.spec):
        raise Stuck(f"ignored, because {fault}")
    template = work.spec["template"]
    paths = (
        *(f"metadata.{name}" for name in _ROLLING_METADATA),
        *("spec.class.name", "spec.class.apiGroup", "spec.providerID"),
    )
    deployment = Deployment(work, _FLAVOUR, [dig(template, path) or None for path in paths])
    if work.deleting:
        children = deployment.machines or deployment.sets
        for child in children:
            work.delete(child)
        if not children:
            work.release(_FINALIZER)
        return

    strategy = work.spec["strategy"]
    limits = strategy.get(_LIMITS.get(strategy["type"], ""), {})
    budget = Budget.of(
        limits.get("maxSurge", 0), limits.get("maxUnavailable", 0), deployment.desired
    )
    _write(work, {})
    if work.spec.get("paused"):
        deployment.scale()
    elif strategy["type"] == "Recreate":
        deployment.ensure_current_set()
        deployment.recreate()
    elif strategy["type"] == "InPlaceUpdate":
        _update_in_place(work, deployment, budget, automatic=limits["orchestrationType"] == "Auto")
    else:
        deployment.roll(budget)
    deployment.tidy()
    _write(work, deployment.make_revision_patch())
    work.report(_make_status(work, deployment, budget))


def _write(work: Work, patch: Object) -> None:
    """Patches the deployment. The real controller writes it whole, and leaves out a count of 0."""
    before = work.obj
    work.hold(_FINALIZER, also=patch)
    if work.obj is not before and work.spec.get("replicas") == 0:
        work.edit({"spec": {"replicas": None}})


def _find_fault(spec: Object) -> str | None:
    strategy = dig(spec, "strategy.type")
    if strategy not in ("Recreate", *_LIMITS):
        return "its strategy has no known type"
    if strategy in _LIMITS:
        limits = dig(spec, f"strategy.{_LIMITS[strategy]}", {})
        for name in ("maxSurge", "maxUnavailable"):
            value = limits.get(name)
            if not (isinstance(value, int) or re.fullmatch(r"\d+%", str(value))):
                return f"{name} is neither an integer nor a percentage"
        orchestration = limits.get("orchestrationType")
        if strategy == "InPlaceUpdate" and orchestration not in ("Auto", "Manual"):
            return "orchestrationType is neither Auto nor Manual"
    if spec.get("replicas", 0) < 0:
        return "replicas is negative"
    if not selects_own_template(spec):
        return "its selector is empty or does not match its template"
    if not all(dig(spec, f"template.spec.class.{key}") for key in ("kind", "name")):
        return "its class lacks a kind or a name"
    return None


def _update_in_place(
    work: Work, deployment: Deployment, budget: Budget, *, automatic: bool
) -> None:
    target = deployment.ensure_current_set()
    staying = [machine for machine in deployment.machines if not is_deleting(machine)]
    old = [machine for machine in staying if not deployment.is_current(machine)]
    updated = len(staying) - len(old)
    if not (old and automatic) or len(staying) < deployment.desired:
        deployment.scale()
    elif updated >= deployment.desired:
        # Surge machines stand in for these, whether or not they are up yet.
        for machine in old:
            work.delete(machine)
    elif budget.surge and not updated:
        deployment.add(target, min(budget.surge, deployment.desired))
    else:
        spare = sum(map(_FLAVOUR.is_ready, staying)) - (deployment.desired - budget.unavailable)
        selected = list(filter(_is_selected, old))
        batch = selected or old[: max(0, min(spare, deployment.desired - updated))]
        done = selected and work.has_finished(tuple(map(read_name, selected)))
        template = target["spec"]["template"]
        labels = template["metadata"]["labels"] | {_SELECTED: None}
        moved = {
            "metadata": {"labels": labels, "ownerReferences": [refer_to(target)]},
            "spec": {"class": template["spec"]["class"]},
        }
        for machine in batch:
            work.edit(moved if done else {"metadata": {"labels": {_SELECTED: "true"}}}, machine)


def _is_selected(machine: Object) -> bool:
    return _SELECTED in read_labels(machine)


def _make_status(work: Work, deployment: Deployment, budget: Budget) -> Object:
    status = deployment.make_status()
    counts = [status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")]
    enough = counts[-1] >= deployment.desired - (budget.unavailable if budget.surge else 0)
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    conditions = [make_condition(work.obj, "Available", enough, reason=reason)]
    if (deadline := work.spec.get("progressDeadlineSeconds")) is not None:
        if counts == [deployment.desired] * 3:
            reason = "NewMachineSetAvailable"
        elif not work.spec.get("paused") and work.has_waited((work.generation, *counts), deadline):
            reason = "ProgressDeadlineExceeded"
        else:
            reason = "MachineSetUpdated"
        late = reason == "ProgressDeadlineExceeded"
        message = f"The rollout has made no progress for {deadline} s." if late else ""
        conditions.append(
            make_condition(work.obj, "Progressing", not late, reason=reason, message=message)
        )
    failed = [
        {"name": read_name(machine), "lastOperation": machine["status"]["lastOperation"]}
        for machine in deployment.machines
        if dig(machine, "status.lastOperation.state") == "Failed"
    ]
    return status | {"conditions": conditions, "failedMachines": failed or None}


def reconcile_machine(work: Work) -> None:
    machine_class = work.get(resources.GARDENER_CLASS, dig(work.spec, "class.name"))
    if machine_class is None or _FINALIZER not in read_finalizers(machine_class):
        return
    if not _has_usable_node_template(machine_class):
        raise Stuck(f"the nodeTemplate of {read_name(machine_class)} is incomplete")
    vm = locate_vm(work)
    if work.deleting:
        is_forced = read_labels(work.obj).get("force-deletion", "").lower() == "true"
        gone, failure = vm.remove(drained=not is_forced)
        if gone:
            work.release(_FINALIZER)
        else:
            _report(work, "Terminating", "Delete", "Failed" if failure else "Processing", failure)
        return

    work.hold(_FINALIZER)
    if (machine := vm.found) is None:
        size = read_size(machine_class.get("providerSpec"))
        size = size or dig(machine_class, "nodeTemplate.instanceType", "")
        image = read_name(machine_class)
        if failure := _find_driver_error(work, machine_class) or vm.find_failure(size, image):
            message = f"Cloud provider message - {failure}"
            _report(work, "CrashLoopBackOff", "Create", "Failed", message)
            return
        machine = vm.launch(size, image)
    work.edit({"metadata": {"labels": {"node": work.name}}, "spec": {"providerID": vm.provider_id}})
    if _is_selected(work.obj):
        vm.cordon(machine)
        _report(work, "InPlaceUpdating", "InPlaceUpdate", "Processing", None)
    elif vm.boot(machine):
        _report(work, "Running", "Create", "Successful", None)
    else:
        _report(work, "Pending", "Create", "Processing", None)


def _report(work: Work, phase: str, operation: str, state: str, description: str | None) -> None:
    last = {
        "type": operation,
        "state": state,
        "description": description or f"{operation}: {state}",
    }
    if not last.items() <= dig(work.obj, "status.lastOperation", {}).items():
        time = {"lastUpdateTime": now()}
        work.report({"currentStatus": {"phase": phase} | time, "lastOperation": last | time})


def _has_usable_node_template(machine_class: Object) -> bool:
    template = machine_class.get("nodeTemplate")
    return template is None or (
        {"cpu", "gpu", "memory"} <= template.get("capacity", {}).keys()
        and all(template.get(key) for key in ("instanceType", "region", "zone"))
    )


def _find_driver_error(work: Work, machine_class: Object) -> str | None:
    provider = machine_class.get("provider", "")
    if not provider or _DRIVERS.get(provider.lower(), provider) != provider:
        return f"no driver is called {provider!r}"
    for reference in filter(None, map(machine_class.get, _SECRET_FIELDS)):
        name, namespace = reference.get("name"), reference.get("namespace", "")
        if work.get(resources.SECRET, name, namespace) is None:
            return f"no credentials or userData: there is no Secret {namespace}/{name}"
    size = read_size(machine_class.get("providerSpec"))
    if provider == "AWS" and size and not re.fullmatch(r"[a-z][a-z0-9-]*\.[a-z0-9-]+", size):
        return f"there is no instance type {size!r}"
    return None


def reconcile_class(work: Work) -> None:
    machines = work.list_all(resources.GARDENER_MACHINE, work.namespace)
    references = (dig(machine, "spec.class", {}) for machine in machines)
    used = any((r.get("kind"), r.get("name")) == ("MachineClass", work.name) for r in references)
    _hold_while(work, _FINALIZER, used)


def reconcile_secret(work: Work) -> None:
    classes = work.list_all(resources.GARDENER_CLASS, work.namespace)
    reference = {"name": work.name, "namespace": work.namespace}
    used = any(each.get(field) == reference for each in classes for field in _SECRET_FIELDS)
    _hold_while(work, _SECRET_FINALIZER, used)


def _hold_while(work: Work, finalizer: str, used: bool) -> None:
    if not used:
        work.release(finalizer)
    elif not work.deleting:
        work.hold(finalizer)


CONTROLLERS = {
    resources.GARDENER_DEPLOYMENT: reconcile_deployment,
    resources.GARDENER_MACHINE: reconcile_machine,
    resources.GARDENER_CLASS: reconcile_class,
    resources.SECRET: reconcile_secret,
}
