"""What a pool's machines run, and which of them lags behind, for `nodeplan status`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nodeplan.kinds.protocol import Unit
from nodeplan.model.manifest import Key, Manifest, dig, peek
from nodeplan.model.objects import Objects

_IMAGES = (
    *("ami", "ami.id", "image", "image.name", "imageName", "imageID", "disks[0].image"),
    *("spec.imageName", "spec.imageID", "template", "image.url", "image.id"),
    *(f"properties.storageProfile.imageReference.{name}" for name in ("urn", "id")),
)


class Software(NamedTuple):
    version: str | None = None
    """Of Kubernetes."""
    image: str | None = None


def image_in(spec: Any) -> str | None:
    """From a provider's settings, whose layout differs from cloud to cloud."""
    settings = dig(spec, "cloudProviderSpec") or spec
    return next((it for path in _IMAGES if isinstance(it := peek(settings, path), str)), None)


def straggler(unit: Unit, live: Objects) -> tuple[Manifest, str] | None:
    """The oldest Machine of a deployment that is not running, with its phase."""
    sets = _owned_by(unit.key, "MachineSet", live)
    found = [
        (machine, "Deleting" if machine.get("metadata.deletionTimestamp") else _phase(machine))
        for each in sets
        for machine in _owned_by(each.key, "Machine", live)
    ]
    stuck = (each for each in found if each[1] != "Running")
    return min(stuck, key=lambda each: each[0].get("metadata.creationTimestamp"), default=None)


def _phase(machine: Manifest) -> str:
    said = machine.get("status.currentStatus.phase") or machine.get("status.phase")
    return str(said or ("Running" if machine.get("status.nodeRef") else "Pending"))


def _owned_by(owner: Key, kind: str, live: Objects) -> list[Manifest]:
    index = live.index(owner.group, kind, _owners)
    return list(index.get((owner.kind, owner.namespace, owner.name), ()))


def _owners(manifest: Manifest) -> Iterator[tuple[str, str | None, str]]:
    for owner in manifest.get("metadata.ownerReferences", list) or ():
        yield owner["kind"], manifest.key.namespace, owner["name"]
