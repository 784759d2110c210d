"""What a pool's machines are billed as."""

from typing import Any

from nodeplan.model.capacity import MachineType
from nodeplan.model.manifest import Unreadable, dig, is_known

_TYPES = (
    *("machineType", "instanceType", "vmSize", "properties.hardwareProfile.vmSize"),
    *("spec.flavorName", "flavor", "serverType"),
)
_REGIONS = ("region", "location", "spec.region")
_SPOT_IF_TRUE = ("isSpotInstance", "preemptible", "scheduling.preemptible")
_SPOT_IF_PRESENT = ("spotPrice", "spotMarketOptions", "spotVMOptions")
_SPOT_BY_NAME = ("provisioningModel", "marketType")


def billed_as(spec: Any, name: Any = None, region: Any = None) -> MachineType | None:
    """From a provider's settings, or else from the `name` and `region` given beside them."""
    settings = dig(spec, "cloudProviderSpec") or spec

    def first(paths: tuple[str, ...], otherwise: Any = None) -> Any:
        values = (*(dig(settings, path) for path in paths), otherwise)
        found = next((value for value in values if value is not None), None)
        if not is_known(found):
            raise Unreadable(paths[0])
        return found

    name, region = first(_TYPES, name), first(_REGIONS, region)
    spot = (
        first(_SPOT_IF_TRUE) is True
        or first(_SPOT_IF_PRESENT) is not None
        or str(first(_SPOT_BY_NAME)).lower() == "spot"
    )
    region = region if isinstance(region, str) else None
    return MachineType(name, region, spot) if isinstance(name, str) else None
