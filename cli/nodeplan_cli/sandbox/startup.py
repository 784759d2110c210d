"""Bringing a sandbox from any state to ready."""

from __future__ import annotations

import platform
import ssl
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2

from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan_cli.sandbox import commands, resources, seed, settings
from nodeplan_cli.sandbox.client import ApiError, Client, Object
from nodeplan_cli.sandbox.commands import API_SERVER, CONTROLLER_MANAGER, ETCD, SIMULATOR
from nodeplan_cli.sandbox.processes import Daemon
from nodeplan_cli.sandbox.simulated import webhooks
from nodeplan_cli.sandbox.simulated.objects import digest
from nodeplan_cli.toolchain import Progress

START_FAILED = error("sandbox-start-failed", "The sandbox did not start")

MANAGER = "nodeplan-sandbox"

_PATIENCE_SECONDS = 120
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_FIX = "Run `nodeplan sandbox up` again. To start afresh, run `nodeplan sandbox down --wipe` first."


class Startup:
    """One attempt, made under the sandbox's lock."""

    def __init__(
        self,
        directory: Path,
        daemons: Mapping[str, Daemon],
        programs: Path,
        kept: settings.Settings | None,
    ) -> None:
        self._directory = directory
        self._daemons = daemons
        self._programs = programs
        self._settings = kept or settings.create(directory)
        self._started: list[Daemon] = []

    def bring_up(
        self, progress: Progress, controllers: bool, crds: Sequence[Object] | None
    ) -> None:
        """Starts what is not running. If it fails or is interrupted, it stops those again."""
        self._settings.controllers = controllers
        self._choose_ports()
        try:
            with closing(Client(self._directory)) as client:
                self._bring_up(client, progress, crds)
        except BaseException as failure:
            for daemon in reversed(self._started):
                daemon.stop()
            if isinstance(failure, ApiError | httpx2.HTTPError):
                detail = f"A request to its API server failed: {failure}"
                raise NodeplanError(START_FAILED(detail, _FIX)) from failure
            raise

    def _bring_up(self, client: Client, progress: Progress, given: Sequence[Object] | None) -> None:
        controllers = self._settings.controllers
        if not all(self._daemons[name].pid for name in (ETCD, API_SERVER)):
            progress("Starting etcd and the API server")
        self._ensure(ETCD)
        # An API server that finds etcd closed waits a second before it tries again.
        self._wait(ETCD, (self._directory / commands.ETCD_SOCKETS[0]).exists)
        self._ensure(API_SERVER)
        if not controllers:
            self._daemons[SIMULATOR].stop()
        crds = self._choose_crds(given)
        self._wait(API_SERVER, lambda: client.get("/readyz"))
        self._install(client, progress, crds)
        if controllers and not self._daemons[SIMULATOR].pid:
            # No sooner, or it would keep asking for each kind that is not served yet.
            progress("Starting the simulated controllers")
            self._ensure(SIMULATOR)
        self._ensure(CONTROLLER_MANAGER)
        if controllers:
            self._await_simulator(client)
        self._await_garbage_collector(client)

    def _choose_crds(self, given: Sequence[Object] | None) -> list[Object]:
        if given is not None and not self._settings.controllers:
            return list(given)
        # This loads every model, which is best done while the API server starts.
        from nodeplan_cli.sandbox.crds import make_definitions

        converter = webhooks.make_client_config(self._directory, "convert")
        own = make_definitions(converter if self._settings.controllers else None)
        return list({crd["metadata"]["name"]: crd for crd in (*own, *(given or ()))}.values())

    def _install(self, client: Client, progress: Progress, crds: Sequence[Object]) -> None:
        hooks = webhooks.make_registrations(self._directory, enabled=self._settings.controllers)
        objects = [*hooks, *crds]
        wanted = digest(objects)
        if wanted == self._settings.installed and _serves(client, crds):
            return
        progress(f"Installing {len(crds)} CRDs")
        # The garbage collector learns of kinds when it starts, and then only every 30 s.
        self._daemons[CONTROLLER_MANAGER].stop()
        _apply(client, objects)
        self._wait(API_SERVER, lambda: _serves(client, crds))
        self._settings.installed = wanted
        self._settings.save(self._directory)

    def _await_simulator(self, client: Client) -> None:
        trust = ssl.create_default_context(
            cafile=settings.locate_credential(self._directory, "server-ca.crt")
        )
        with httpx2.Client(verify=trust, trust_env=False) as http:
            self._wait(SIMULATOR, lambda: http.get(self._settings.url("webhooks")).json()["ready"])
        if not self._settings.seeded:
            _apply(client, seed.make_namespaces())
            _apply(client, seed.make_contents())
            self._wait(SIMULATOR, lambda: seed.has_settled(client))
            self._settings.seeded = True
            self._settings.save(self._directory)

    def _choose_ports(self) -> None:
        before = self._settings.ports
        ports = {
            name: before[name]
            for name, owner in commands.PORTS.items()
            if name in before and (self._daemons[owner].pid or settings.is_free(before[name]))
        }
        for name in commands.PORTS.keys() - ports.keys():
            ports[name] = settings.find_free_port(besides=ports.values())
        if ports != before:
            self._settings.ports = ports
            for daemon in reversed(list(self._daemons.values())):
                daemon.stop()  # It knows the old addresses.
        settings.write_kubeconfig(self._directory, self._settings)
        self._settings.save(self._directory)

    def _ensure(self, name: str) -> None:
        daemon = self._daemons[name]
        if daemon.pid is None:
            self._started.append(daemon)
            # This etcd runs on 64-bit Arm only when told to.
            on_arm = name == ETCD and platform.machine() in ("aarch64", "arm64")
            daemon.start(
                commands.make_command(name, self._programs, self._directory, self._settings),
                {"ETCD_UNSUPPORTED_ARCH": "arm64"} if on_arm else {},
            )

    def _await_garbage_collector(self, client: Client) -> None:
        """Waits for one collection, which proves that the collector has listed every kind."""
        probe = resources.CONFIG_MAP.new("garbage-collector-probe", "kube-system")
        path = resources.CONFIG_MAP.path_of(probe)
        self._wait(API_SERVER, lambda: client.ensure(probe, MANAGER))
        client.request("DELETE", path, {"propagationPolicy": "Foreground"})
        self._wait(CONTROLLER_MANAGER, lambda: client.get(path) is None)

    def _wait(self, name: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                if ready():
                    return
            except (ApiError, httpx2.TransportError):
                pass
            for daemon in (*self._started, self._daemons[name]):
                if daemon.pid is None:
                    raise _explain_failure(daemon, "ended")
            time.sleep(0.1)
        raise _explain_failure(self._daemons[name], f"was not ready after {_PATIENCE_SECONDS} s")


def _explain_failure(daemon: Daemon, what: str) -> NodeplanError:
    detail = f"{daemon.name} {what}. The end of {daemon.log}:\n{daemon.read_last_lines()}"
    return NodeplanError(START_FAILED(detail, _FIX))


def _apply(client: Client, objects: Iterable[Object]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda obj: client.ensure(obj, MANAGER), objects))


def _serves(client: Client, crds: Sequence[Object]) -> bool:
    discovered = {
        (group["metadata"]["name"], version["version"], resource["resource"])
        for group in client.request("GET", "/apis", accept=_DISCOVERY)["items"]
        for version in group["versions"]
        for resource in version.get("resources", ())
    }
    return all(
        (crd["spec"]["group"], version["name"], crd["spec"]["names"]["plural"]) in discovered
        for crd in crds
        for version in crd["spec"]["versions"]
        if version["served"]
    )
