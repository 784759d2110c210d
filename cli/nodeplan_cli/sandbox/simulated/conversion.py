"""Conversion between API versions whose shapes differ, losing what the real webhooks lose."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable, Mapping

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated.objects import dig, merged, without_zeros

_KEPT_ASIDE = "cluster.x-k8s.io/conversion-data"
_TIMEOUTS = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_OLD_STATUS = ("conditions", "readyReplicas", "availableReplicas", "unavailableReplicas")
_FAILURE = ("failureReason", "failureMessage")
_NEW_STATUS = ("conditions", "readyReplicas", "availableReplicas", "upToDateReplicas")
_INITIALIZATION = {
    "infrastructureReady": "infrastructureProvisioned",
    "bootstrapReady": "bootstrapDataSecretCreated",
}


def convert(obj: Object, api_version: str) -> Object:
    resource = next(each for each in CONVERTED if each.kind == obj["kind"])
    to_stored, from_stored = CONVERTED[resource]
    converted: Object = copy.deepcopy(obj) | {"apiVersion": api_version}
    if obj["apiVersion"] == api_version:
        return converted
    # To prune what a manager has dropped, the API server sends objects that lack even metadata.
    annotations = converted.setdefault("metadata", {}).setdefault("annotations", {})
    if api_version == resource.api_version:
        annotations.pop(_KEPT_ASIDE, None)
        to_stored(converted)
    else:
        annotations[_KEPT_ASIDE] = json.dumps({k: v for k, v in obj.items() if k != "metadata"})
        from_stored(converted)
    if not annotations:
        del converted["metadata"]["annotations"]
    return converted


def _take(source: Object, *keys: str) -> Object:
    return {key: source.pop(key) for key in keys if key in source}


def _references(machine: Object) -> list[Object]:
    return list(
        filter(None, (machine.get("infrastructureRef"), dig(machine, "bootstrap.configRef")))
    )


def _pool_up(pool: Object) -> None:
    spec, machine = pool.get("spec", {}), dig(pool, "spec.template.spec", {})
    machine |= _take(spec, "minReadySeconds")
    if dig(spec, "template.metadata") == {}:
        del spec["template"]["metadata"]
    for name, duration in _take(machine, *_TIMEOUTS).items():
        parts = re.findall(r"([\d.]+)(h|ms|m|us|ns|s)", duration)
        seconds = int(sum(float(amount) * _UNITS[unit] for amount, unit in parts))
        machine.setdefault("deletion", {})[f"{name}Seconds"] = seconds
    for reference in _references(machine):
        group = reference.get("apiVersion", "").partition("/")[0]
        kept = _take(reference, "kind", "name")
        reference.clear()
        reference |= {"apiGroup": group, **kept}
    if status := pool.get("status"):
        status["deprecated"] = {"v1beta1": _take(status, *_OLD_STATUS, *_FAILURE)}
        status |= status.pop("v1beta2", {})
        status["initialization"] = {
            new: status.pop(old, False) for old, new in _INITIALIZATION.items()
        }


def _pool_down(pool: Object) -> None:
    spec, machine = pool.get("spec", {}), dig(pool, "spec.template.spec", {})
    spec |= _take(machine, "minReadySeconds")
    for name, total in machine.pop("deletion", {}).items():
        hours, minutes, seconds = total // 3600, total // 60 % 60, total % 60
        larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
        machine[name.removesuffix("Seconds")] = f"{larger}{seconds}s"
    for reference in _references(machine):
        reference["apiVersion"] = f"{reference.pop('apiGroup', '')}/v1beta1"
        reference |= without_zeros({"namespace": pool["metadata"].get("namespace")})
    if status := pool.get("status"):
        status["v1beta2"] = _take(status, *_NEW_STATUS)
        status |= status.pop("deprecated", {}).get("v1beta1", {})
        initialization = status.pop("initialization", {})
        status |= {old: initialization.get(new, False) for old, new in _INITIALIZATION.items()}


# Where a deployment's field is in v1beta1, and in v1beta2.
_MOVED = {
    "strategy.type": "rollout.strategy.type",
    "strategy.rollingUpdate.maxSurge": "rollout.strategy.rollingUpdate.maxSurge",
    "strategy.rollingUpdate.maxUnavailable": "rollout.strategy.rollingUpdate.maxUnavailable",
    "strategy.rollingUpdate.deletePolicy": "deletion.order",
    "strategy.remediation.maxInFlight": "remediation.maxInFlight",
    "rolloutAfter": "rollout.after",
    "machineNamingStrategy.template": "machineNaming.template",
}


def _move(deployment: Object, paths: Mapping[str, str]) -> None:
    spec = deployment.get("spec", {})
    taken = _take(spec, *(path.partition(".")[0] for path in paths))
    for source, target in paths.items():
        if (patch := dig(taken, source)) is not None:
            for step in reversed(target.split(".")):
                patch = {step: patch}
            spec |= merged(spec, patch)


def _deployment_up(deployment: Object) -> None:
    updated = _take(deployment.get("status") or {}, "updatedReplicas")
    _pool_up(deployment)
    _move(deployment, _MOVED)
    _take(deployment.get("spec", {}), "revisionHistoryLimit", "progressDeadlineSeconds")
    if status := deployment.get("status"):
        status["deprecated"]["v1beta1"] |= updated
        del status["initialization"]


def _deployment_down(deployment: Object) -> None:
    _pool_down(deployment)
    _move(deployment, {new: old for old, new in _MOVED.items()})
    _take(deployment.get("status") or {}, *_INITIALIZATION)


def _hardware(system: Object | None, cpu: Object | None) -> Object:
    hardware: Object = {} if system is None else {"system": system}
    if cpu is not None:
        processor = {"manufacturer": cpu.get("manufacturer"), "productName": cpu.get("version")}
        hardware["compute"] = {"processors": [without_zeros(processor)]}
    return hardware


def _system_and_cpu(hardware: Object) -> tuple[Object | None, Object | None]:
    system = merged(hardware["system"], {"uuid": None}) if "system" in hardware else None
    for first in dig(hardware, "compute.processors", [])[:1]:
        cpu = {"manufacturer": first.get("manufacturer"), "version": first.get("productName")}
        return system, without_zeros(cpu)
    return system, None


def _class_up(server_class: Object) -> None:
    qualifiers = dig(server_class, "spec.qualifiers", {})
    entries = [_hardware(system, None) for system in qualifiers.pop("systemInformation", ())]
    entries += [_hardware(None, cpu) for cpu in qualifiers.pop("cpu", ())]
    qualifiers |= without_zeros({"hardware": entries})


def _class_down(server_class: Object) -> None:
    server_class.get("spec", {}).pop("strategicPatches", None)
    qualifiers = dig(server_class, "spec.qualifiers", {})
    for entry in qualifiers.pop("hardware", ()):
        for key, part in zip(("systemInformation", "cpu"), _system_and_cpu(entry), strict=True):
            if part is not None:
                qualifiers.setdefault(key, []).append(part)


def _server_up(server: Object) -> None:
    spec = server.get("spec", {})
    spec |= without_zeros({"hardware": _hardware(spec.pop("system", None), spec.pop("cpu", None))})


def _server_down(server: Object) -> None:
    spec = server.get("spec", {})
    spec.pop("strategicPatches", None)
    system, cpu = _system_and_cpu(spec.pop("hardware", {}))
    spec |= merged({}, {"system": system, "cpu": cpu})


CONVERTED: dict[Resource, tuple[Callable[[Object], None], Callable[[Object], None]]] = {
    resources.MACHINE_POOL: (_pool_up, _pool_down),
    resources.CAPI_DEPLOYMENT: (_deployment_up, _deployment_down),
    resources.SERVER_CLASS: (_class_up, _class_down),
    resources.SERVER: (_server_up, _server_down),
}
"""For each kind, the changes towards the stored version and away from it."""
