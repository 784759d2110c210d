"""What a pool's machines run."""

from typing import Any, NamedTuple

from nodeplan.model.manifest import dig, peek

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
