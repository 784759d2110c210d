"""Sidero Metal's controllers, simulated: classes, servers, and their allocation."""

from __future__ import annotations

import threading
from collections.abc import Callable

from nodeplan_cli.sandbox import resources
from nodeplan_cli.sandbox.client import Client, Object, Resource
from nodeplan_cli.sandbox.simulated import sidero_matching
from nodeplan_cli.sandbox.simulated.objects import dig, drop_zeros, read_labels, read_name
from nodeplan_cli.sandbox.simulated.store import Key
from nodeplan_cli.sandbox.simulated.work import Work

MANAGER = "manager"

ANY = Key(resources.SERVER_CLASS, "", "any")

_SERVER_FINALIZER = "storage.finalizers.server.k8s.io"
_MACHINE_FINALIZER = "metalmachine.infrastructure.cluster.x-k8s.io"
_ALLOCATING = threading.Lock()


def restore_any(client: Client) -> None:
    client.ensure(ANY.resource.new(ANY.name) | {"spec": {}}, MANAGER)


def reconcile_class(work: Work) -> None:
    if work.name == ANY.name and work.spec.get("qualifiers"):
        work.edit({"spec": {"qualifiers": None}})
    _list_members(work, resources.SERVER, sidero_matching.matches)


def reconcile_arges_class(work: Work) -> None:
    _list_members(work, resources.ARGES_SERVER, sidero_matching.matches_arges)


def _list_members(work: Work, servers: Resource, matches: Callable[[Object, Object], bool]) -> None:
    members = sorted(
        (each for each in work.list_all(servers) if matches(work.spec, each)), key=read_name
    )
    in_use = [read_name(each) for each in members if dig(each, "status.inUse")]
    available = [name for name in map(read_name, members) if name not in in_use]
    work.report({"serversAvailable": available, "serversInUse": in_use})


def reconcile_server(work: Work) -> None:
    bound = work.get(resources.SERVER_BINDING, work.name) is not None
    if work.deleting and not bound:
        work.release(_SERVER_FINALIZER)
        return
    if not work.deleting:
        work.hold(_SERVER_FINALIZER)
    clean = dig(work.obj, "status.isClean")
    if bound:
        clean = False
    elif not work.spec.get("accepted"):
        clean = None
    elif clean is None or work.spec.get("bmc") or work.spec.get("managementApi"):
        # A server that has been used is wiped only if something can reboot it.
        clean = True
    power = "off" if clean else "on"
    work.amend({"ready": True, "inUse": bound, "isClean": clean, "power": power})


def reconcile_machine(work: Work) -> None:
    server = dig(work.spec, "serverRef.name")
    if work.deleting:
        binding = work.get(resources.SERVER_BINDING, server)
        if binding and dig(binding, "spec.metalMachineRef.name") == work.name:
            work.delete(binding)
        work.release(_MACHINE_FINALIZER)
        return
    work.hold(_MACHINE_FINALIZER)
    with _ALLOCATING:
        server = server or _find_free_server(work)
        if server is None:
            return
        if work.get(resources.SERVER_BINDING, server) is None:
            machine = {"kind": "MetalMachine", "namespace": work.namespace, "name": work.name}
            spec = {"metalMachineRef": machine, "serverClassRef": work.spec.get("serverClassRef")}
            binding = resources.SERVER_BINDING.new(server, labels=read_labels(work.obj))
            work.edit({"spec": {"serverRef": {"kind": "Server", "name": server}}})
            work.create(binding | {"spec": drop_zeros(spec)})
    work.report({"ready": True})


def _find_free_server(work: Work) -> str | None:
    server_class = work.get(resources.SERVER_CLASS, dig(work.spec, "serverClassRef.name"))
    for name in dig(server_class, "status.serversAvailable", []):
        clean = dig(work.get(resources.SERVER, name), "status.isClean")
        if clean and work.get(resources.SERVER_BINDING, name) is None:
            return str(name)
    return None


CONTROLLERS = {
    resources.SERVER_CLASS: reconcile_class,
    resources.ARGES_SERVER_CLASS: reconcile_arges_class,
    resources.SERVER: reconcile_server,
    resources.METAL_MACHINE: reconcile_machine,
}
