"""The MachinePool's two shapes: from arguments, back to them, and as the server stores them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nodeplan.azure.apis import INFRA, MACHINE_POOL
from nodeplan.azure.machine_pool_models import Bootstrap, Deletion, MachineSettings
from nodeplan.azure.view import AKS_SCALER, INFRA_REF, SCALER, VERSION
from nodeplan.model.durations import parse_go_seconds
from nodeplan.model.manifest import UNKNOWN, Manifest, assoc, compact, peek
from nodeplan.model.objects import Served
from nodeplan.model.schema import from_wire, to_wire
from nodeplan.model.versions import add_v_prefix

MACHINE = "spec.template.spec"
_NO_BOOTSTRAP = {"dataSecretName": ""}
_V1BETA1_TIMEOUTS = {
    "node_drain_timeout_seconds": "nodeDrainTimeout",
    "node_volume_detach_timeout_seconds": "nodeVolumeDetachTimeout",
    "node_deletion_timeout_seconds": "nodeDeletionTimeout",
}
# In this order, so that a map goes once its last field has.
_SAYS_NOTHING: Mapping[str, Any] = {
    "spec.minReadySeconds": 0,
    f"{MACHINE}.minReadySeconds": 0,
    f"{MACHINE}.nodeDeletionTimeout": "10s",
    f"{MACHINE}.deletion.nodeDeletionTimeoutSeconds": 10,
    f"{MACHINE}.deletion": {},
    f"{MACHINE}.readinessGates": [],
    "spec.failureDomains": [],
    "spec.template.metadata.labels": {},
    "spec.template.metadata.annotations": {},
    "spec.template.metadata": {},
    f'metadata.annotations["{SCALER}"]': AKS_SCALER,
    "metadata.annotations": {},
}
_NAMESPACES = (f"{INFRA_REF}.namespace", f"{MACHINE}.bootstrap.configRef.namespace")


def build(infra: Manifest, args: Mapping[str, Any], served: Served) -> Manifest:
    given = args.get("machine_pool")
    given = given if isinstance(given, Mapping) else {}
    api_version = MACHINE_POOL.api_version(served, args.get("machine_pool_api_version"))
    reference = {"apiVersion": infra.api_version, "kind": INFRA.kind, "name": infra.key.name}
    size = args["size"]
    machine = {
        "clusterName": args["cluster"],
        "version": args.get("version"),
        "bootstrap": to_wire(Bootstrap, given.get("bootstrap")) or _NO_BOOTSTRAP,
        "infrastructureRef": reference,
        **to_wire(MachineSettings, given),
    }
    spec = {
        "clusterName": args["cluster"],
        "replicas": size if isinstance(size, int) else peek(size, "min"),
        "failureDomains": given.get("failure_domains"),
    }
    if api_version.endswith("/v1beta1"):
        spec["minReadySeconds"] = given.get("min_ready_seconds")
        machine |= {
            wire: _format_duration(given.get(arg)) for arg, wire in _V1BETA1_TIMEOUTS.items()
        }
    else:
        machine["minReadySeconds"] = given.get("min_ready_seconds")
        machine["deletion"] = to_wire(Deletion, given)
        for path in ("infrastructureRef", "bootstrap.configRef"):
            machine = assoc(machine, path, _refer_by_group(peek(machine, path)))
    spec["template"] = compact(
        {"metadata": given.get("template_metadata"), "spec": compact(machine)}
    )
    name = given["name"] if isinstance(given.get("name"), str) else infra.key.name
    built = Manifest.new(
        api_version, MACHINE_POOL.kind, infra.key.namespace, name, spec=compact(spec)
    )
    for section in ("labels", "annotations"):
        built = built.set(("metadata", section), given.get(section) or None)
    return normalize(built)


def _refer_by_group(reference: Any) -> Any:
    """A reference as v1beta2 spells it."""
    if not isinstance(reference, Mapping) or "apiVersion" not in reference:
        return reference
    version = reference["apiVersion"]
    group = version if version is UNKNOWN else version.rpartition("/")[0]
    return {"apiGroup": group, **assoc(reference, "apiVersion", None)}


def to_args(manifest: Manifest, infra_name: str) -> dict[str, Any]:
    machine = manifest.get(MACHINE, dict) or {}
    bootstrap = machine.get("bootstrap")
    args = {
        "name": None if manifest.key.name == infra_name else manifest.key.name,
        "labels": manifest.labels or None,
        "annotations": manifest.get("metadata.annotations") or None,
        "failure_domains": manifest.get("spec.failureDomains"),
        "min_ready_seconds": machine.get("minReadySeconds", manifest.get("spec.minReadySeconds")),
        "template_metadata": manifest.get("spec.template.metadata") or None,
        "bootstrap": None if bootstrap == _NO_BOOTSTRAP else from_wire(Bootstrap, bootstrap),
        **from_wire(MachineSettings, machine),
        **{arg: _parse_seconds(machine.get(wire)) for arg, wire in _V1BETA1_TIMEOUTS.items()},
        **from_wire(Deletion, machine.get("deletion") or {}),
    }
    return compact(args)


def normalize(manifest: Manifest) -> Manifest:
    """Values as Cluster API respells them, less those that it fills in by itself."""
    if isinstance(version := peek(manifest.body, VERSION), str):
        manifest = manifest.set(VERSION, add_v_prefix(version))
    for wire in _V1BETA1_TIMEOUTS.values():
        path = f"{MACHINE}.{wire}"
        if (seconds := _parse_seconds(peek(manifest.body, path))) is not None:
            manifest = manifest.set(path, _format_duration(seconds))
    own = dict.fromkeys(_NAMESPACES, manifest.key.namespace)
    return manifest.drop_defaults({**_SAYS_NOTHING, **own})


def _format_duration(seconds: Any) -> Any:
    """Spells a number of seconds as Go prints it."""
    if not isinstance(seconds, int):
        return seconds
    hours, minutes = divmod(seconds // 60, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{larger}{seconds % 60}s"


def _parse_seconds(duration: Any) -> int | None:
    """A duration in whole seconds, which is all that v1beta2 can say; else None."""
    length = parse_go_seconds(duration)
    return None if length is None or length % 1 else int(length)
