"""Reads a workload cluster, a page at a time, keeping only what the forecast needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from nodeplan.cluster.client import Client, Refused, Resource, restart_on_expiry
from nodeplan.cluster.kubeconfig import MISSING_CONTEXT, Connection
from nodeplan.model.diagnostics import NodeplanError, error

if TYPE_CHECKING:
    from nodeplan.workloads.inventory import Inventory

REFUSED = error("workloads-unreadable", "The workload cluster refuses a list")


class WorkloadClusters:
    """Reads each context once, whether or not that succeeds."""

    def __init__(self, kubeconfig: str | None) -> None:
        """`kubeconfig` is the default provider's. A context it lacks is sought in the usual one."""
        self._kubeconfig = kubeconfig
        self._read: dict[str, Inventory | NodeplanError] = {}

    def read(self, context: str) -> Inventory:
        if context not in self._read:
            try:
                self._read[context] = _read_inventory(self._connect(context))
            except NodeplanError as failure:
                self._read[context] = failure
        if isinstance(found := self._read[context], NodeplanError):
            raise found
        return found

    def _connect(self, context: str) -> Client:
        for kubeconfig in dict.fromkeys((self._kubeconfig, None)):
            try:
                return Client(Connection(kubeconfig=kubeconfig, context=context))
            except NodeplanError as failure:
                if failure.diagnostics[0].code != MISSING_CONTEXT.name:
                    raise
                detail = failure.diagnostics[0].detail
        fix = "Add it to the kubeconfig, or correct nodeplan:workloadContexts."
        raise NodeplanError(MISSING_CONTEXT(detail, fix))


def _read_inventory(client: Client) -> Inventory:
    # Most plans read no workloads.
    from nodeplan.workloads.inventory import SOURCES, Inventory, list_room_makers

    def read() -> Inventory:
        inventory = Inventory()
        for resource, version in list_wanted():
            for item in client.stream(resource, version, None):
                inventory.add(item)
        return inventory

    def list_wanted() -> Iterator[tuple[Resource, str]]:
        yield from ((Resource(*source, False, ("v1",)), "v1") for source in SOURCES)
        served = client.discover(api.group for api in list_room_makers())
        for api in (api for api in list_room_makers() if api.group_kind in served):
            resource = served[api.group_kind]
            yield from ((resource, version) for version in api.pick_known(resource.versions)[:1])

    try:
        return restart_on_expiry(read)
    except Refused as refusal:
        fix = "Bind the role of `nodeplan rbac workloads` in that cluster."
        raise NodeplanError(REFUSED(f"{client.description}: {refusal}", fix)) from None
