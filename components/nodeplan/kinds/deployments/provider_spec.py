"""Finds a machine's type, size and image in a provider's settings, whose layout is its own."""

import re
from typing import Any

from nodeplan.kinds.machine_types import Cloud, size_of_type
from nodeplan.kinds.machines import MachineSpec
from nodeplan.model.args import NodeSize
from nodeplan.model.capacity import MachineType
from nodeplan.model.manifest import Unreadable, dig, is_known, or_unknown, peek

REGIONS = ("region", "location", "spec.region")
_CLOUDS: dict[Cloud, str] = {"aws": "aws", "azure": "azure", "gcp": "gcp|gce|google"}
_TYPES = (
    *("machineType", "instanceType", "vmSize", "properties.hardwareProfile.vmSize"),
    *("spec.flavorName", "flavor", "serverType"),
)
_IMAGES = (
    *("ami", "ami.id", "image", "image.name", "imageName", "imageID", "disks[0].image"),
    *("spec.imageName", "spec.imageID", "template", "image.url", "image.id", "image.filter.name"),
    *(f"properties.storageProfile.imageReference.{name}" for name in ("urn", "id")),
    *("image.marketplace.sku", "image.computeGallery.name"),
)
_ACCELERATORS = ("gpu", "guestAccelerators", "gpus")
_SPOT_IF_TRUE = ("isSpotInstance", "preemptible", "scheduling.preemptible")
_SPOT_IF_PRESENT = ("spotPrice", "spotMarketOptions", "spotVMOptions")
_SPOT_BY_NAME = ("provisioningModel", "marketType")
# For AWS, Azure, GCP and Hetzner: the form of every type's name, and of those with Arm processors.
_ARCHITECTURES = (
    (r"(?!mac)[a-z]+\d[a-z0-9-]*\.\w+", r"a1\.|[a-z]+\d+g"),
    (r"standard_\w+", r"standard_[a-z]+[\d-]+[a-z]*p"),
    (r"[a-z]\d[a-z]?-[a-z]+-.+", r"[a-z]\da-|a4x-"),
    (r"c[acp]?x\d\d", r"cax"),
)


def read_machine(
    spec: Any, provider: Any = None, name: Any = None, region: Any = None
) -> MachineSpec:
    """The machine that a provider's settings describe, with what the class says beside them."""
    settings = peek(spec, "cloudProviderSpec") or spec
    return MachineSpec(
        size=or_unknown(read_size, spec, provider, name),
        type=or_unknown(_read_type, settings, name, region),
        image=next((it for path in _IMAGES if isinstance(it := peek(settings, path), str)), None),
    )


def read_size(spec: Any, provider: Any = None, machine_type: Any = None) -> NodeSize | None:
    """The size of the type that the settings name, in a cloud whose types are known."""
    hints = (provider, *(dig(spec, name) for name in ("cloudProvider", "kind", "apiVersion")))
    text = " ".join(hint.lower() for hint in hints if isinstance(hint, str))
    cloud = next((c for c, words in _CLOUDS.items() if re.search(rf"\b({words})", text)), None)
    if cloud is None:
        return None
    settings = dig(spec, "cloudProviderSpec") or spec
    name = _read_first(settings, _TYPES, machine_type)
    size = size_of_type(cloud, name) if isinstance(name, str) else None
    if size and (attached := next(filter(None, (dig(settings, n) for n in _ACCELERATORS)), None)):
        groups = attached if isinstance(attached, list) else [attached]
        size["gpus"] = sum(dig(group, "count", int) or 0 for group in groups)
        if not size["gpus"]:
            del size["gpus"]
    return size


def _read_type(settings: Any, name: Any, region: Any) -> MachineType | None:
    name, region = _read_first(settings, _TYPES, name), _read_first(settings, REGIONS, region)
    spot = (
        _read_first(settings, _SPOT_IF_TRUE) is True
        or _read_first(settings, _SPOT_IF_PRESENT) is not None
        or str(_read_first(settings, _SPOT_BY_NAME)).lower() == "spot"
    )
    region = region if isinstance(region, str) else None
    return MachineType(name, region, spot) if isinstance(name, str) else None


def _read_first(settings: Any, paths: tuple[str, ...], otherwise: Any = None) -> Any:
    values = (*(dig(settings, path) for path in paths), otherwise)
    found = next((value for value in values if value is not None), None)
    if not is_known(found):
        raise Unreadable(paths[0])
    return found


def infer_architecture(machine_type: str) -> str | None:
    """`arm64` or `amd64`, from the type's name; None for a name of no known form."""
    name = machine_type.lower()
    for form, arm in _ARCHITECTURES:
        if re.fullmatch(form, name):
            return "arm64" if re.match(arm, name) else "amd64"
    return None
