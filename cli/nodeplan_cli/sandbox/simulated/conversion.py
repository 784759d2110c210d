"""Conversion between API versions whose shapes differ, losing what the real webhooks lose."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable, Mapping

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Object, Resource
from nodeplan_cli.sandbox.simulated.objects import dig, drop_zeros, merge, nest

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


def _list_references(machine: Object) -> list[Object]:
    found = machine.get("infrastructureRef"), dig(machine, "bootstrap.configRef")
    return list(filter(None, found))


def _upgrade_pool(pool: Object) -> None:
    spec, machine = pool.get("spec", {}), dig(pool, "spec.template.spec", {})
    machine |= _take(spec, "minReadySeconds")
    if dig(spec, "template.metadata") == {}:
        del spec["template"]["metadata"]
    for name, duration in _take(machine, *_TIMEOUTS).items():
        parts = re.findall(r"([\d.]+)(h|ms|m|us|ns|s)", duration)
        seconds = int(sum(float(amount) * _UNITS[unit] for amount, unit in parts))
        machine.setdefault("deletion", {})[f"{name}Seconds"] = seconds
    for reference in _list_references(machine):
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


def _downgrade_pool(pool: Object) -> None:
    spec, machine = pool.get("spec", {}), dig(pool, "spec.template.spec", {})
    spec |= _take(machine, "minReadySeconds")
    for name, total in machine.pop("deletion", {}).items():
        hours, minutes, seconds = total // 3600, total // 60 % 60, total % 60
        larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
        machine[name.removesuffix("Seconds")] = f"{larger}{seconds}s"
    for reference in _list_references(machine):
        reference["apiVersion"] = f"{reference.pop('apiGroup', '')}/v1beta1"
        reference |= drop_zeros({"namespace": pool["metadata"].get("namespace")})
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
        if (value := dig(taken, source)) is not None:
            spec |= merge(spec, nest(target, value))


def _upgrade_deployment(deployment: Object) -> None:
    updated = _take(deployment.get("status") or {}, "updatedReplicas")
    _upgrade_pool(deployment)
    _move(deployment, _MOVED)
    _take(deployment.get("spec", {}), "revisionHistoryLimit", "progressDeadlineSeconds")
    if status := deployment.get("status"):
        status["deprecated"]["v1beta1"] |= updated
        del status["initialization"]


def _downgrade_deployment(deployment: Object) -> None:
    _downgrade_pool(deployment)
    _move(deployment, {new: old for old, new in _MOVED.items()})
    _take(deployment.get("status") or {}, *_INITIALIZATION)


def _join_hardware(system: Object | None, cpu: Object | None) -> Object:
    hardware: Object = {} if system is None else {"system": system}
    if cpu is not None:
        processor = {"manufacturer": cpu.get("manufacturer"), "productName": cpu.get("version")}
        hardware["compute"] = {"processors": [drop_zeros(processor)]}
    return hardware


def _split_hardware(hardware: Object) -> tuple[Object | None, Object | None]:
    system = merge(hardware["system"], {"uuid": None}) if "system" in hardware else None
    for first in dig(hardware, "compute.processors", [])[:1]:
        cpu = {"manufacturer": first.get("manufacturer"), "version": first.get("productName")}
        return system, drop_zeros(cpu)
    return system, None


def _upgrade_class(server_class: Object) -> None:
    qualifiers = dig(server_class, "spec.qualifiers", {})
    entries = [_join_hardware(system, None) for system in qualifiers.pop("systemInformation", ())]
    entries += [_join_hardware(None, cpu) for cpu in qualifiers.pop("cpu", ())]
    qualifiers |= drop_zeros({"hardware": entries})


def _downgrade_class(server_class: Object) -> None:
    server_class.get("spec", {}).pop("strategicPatches", None)
    qualifiers = dig(server_class, "spec.qualifiers", {})
    for entry in qualifiers.pop("hardware", ()):
        for key, part in zip(("systemInformation", "cpu"), _split_hardware(entry), strict=True):
            if part is not None:
                qualifiers.setdefault(key, []).append(part)


def _upgrade_server(server: Object) -> None:
    spec = server.get("spec", {})
    spec |= drop_zeros(
        {"hardware": _join_hardware(spec.pop("system", None), spec.pop("cpu", None))}
    )


def _downgrade_server(server: Object) -> None:
    spec = server.get("spec", {})
    spec.pop("strategicPatches", None)
    system, cpu = _split_hardware(spec.pop("hardware", {}))
    spec |= merge({}, {"system": system, "cpu": cpu})


CONVERTED: dict[Resource, tuple[Callable[[Object], None], Callable[[Object], None]]] = {
    resources.MACHINE_POOL: (_upgrade_pool, _downgrade_pool),
    resources.CAPI_DEPLOYMENT: (_upgrade_deployment, _downgrade_deployment),
    resources.SERVER_CLASS: (_upgrade_class, _downgrade_class),
    resources.SERVER: (_upgrade_server, _downgrade_server),
}
"""For each kind, the changes towards the stored version and away from it."""
