"""Sidero's three ways of matching servers, and its conversion between API versions."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, Literal

from nodeplan.model.manifest import Manifest, compact, dig
from nodeplan.model.objects import Objects

SIDERO = "metal.sidero.dev"
ARGES = "metal.arges.dev"
INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
CLASS = "ServerClass"
SERVER = "Server"
MACHINE_TEMPLATE = "MetalMachineTemplate"
CURRENT, LEGACY, FIRST = f"{SIDERO}/v1alpha2", f"{SIDERO}/v1alpha1", f"{ARGES}/v1alpha1"
CONVERSION_DATA = "cluster.x-k8s.io/conversion-data"

_SYSTEM_FIELDS = ("manufacturer", "productName", "version", "serialNumber", "skuNumber", "family")
ENTRY_FIELDS = {"cpu": ("manufacturer", "version"), "systemInformation": _SYSTEM_FIELDS}
"""The two lists of v1alpha1, and the fields of their entries."""

Dialect = Literal["first", "legacy", "current"]


def detect_dialect(server_class: Manifest, objects: Objects) -> Dialect:
    """How a class is matched. Where the cluster has v1alpha2, v1alpha1 is converted first."""
    if server_class.key.group == ARGES:
        return "first"
    served = objects.served.get((SIDERO, CLASS), ())
    versions = {server_class.version, *served, *(s.version for s in objects.of(SIDERO, SERVER)[:1])}
    return "current" if "v1alpha2" in versions else "legacy"


def convert_cpu(cpu: Any) -> dict[str, Any]:
    processor = {"manufacturer": cpu.get("manufacturer"), "productName": cpu.get("version")}
    return {"processors": [compact(processor)]}


def read_stored_spec(server_class: Manifest) -> dict[str, Any]:
    """The spec as Sidero v0.6 keeps it. Its conversion turns AND between two lists into OR."""
    spec = server_class.get("spec", dict) or {}
    if server_class.version == "v1alpha2":
        return spec
    # A read through v1alpha1 hides fields, and carries the whole object in an annotation.
    with suppress(ValueError):
        whole = json.loads(server_class.annotation(CONVERSION_DATA) or "null")
        if (stored := dig(whole, "spec", dict)) is not None:
            return stored
    hardware = [
        *({"system": system} for system in list_entries(spec, "systemInformation")),
        *({"compute": convert_cpu(cpu)} for cpu in list_entries(spec, "cpu")),
    ]
    labels = dig(spec, "qualifiers.labelSelectors")
    return {**spec, "qualifiers": compact({"hardware": hardware, "labelSelectors": labels})}


def list_entries(spec: Any, name: str) -> list[dict[str, Any]]:
    """One list of qualifiers, less the fields with no value, which are never sent."""
    found = dig(spec, ("qualifiers", name), list) or []
    return [compact(dig(found, (index,), dict) or {}) for index in range(len(found))]


def convert_to_v1alpha1(entry: Any) -> tuple[Any, Any] | None:
    """A hardware entry as its system and cpu, either of them None; None if it says more."""
    entry = drop_blanks(entry)
    system, compute = entry.get("system") or None, entry.get("compute") or None
    cpu = None
    if compute:
        first = dig(compute, ("processors", 0), dict) or {}
        cpu = compact(
            {"manufacturer": first.get("manufacturer"), "version": first.get("productName")}
        )
    rest = (part for name, part in entry.items() if name not in ("system", "compute"))
    if any(rest) or "uuid" in (system or ()) or (compute and convert_cpu(cpu) != compute):
        return None
    return system, cpu


def drop_blanks(value: Any) -> Any:
    """Qualifier entries without the fields that hold "" or 0, which Sidero takes for absent."""
    if isinstance(value, dict):
        return {name: drop_blanks(v) for name, v in value.items() if v not in (None, "", 0)}
    return [drop_blanks(item) for item in value] if isinstance(value, list) else value
