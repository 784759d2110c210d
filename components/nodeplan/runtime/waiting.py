"""Waits for all of a cluster's units side by side, on one LIST for each kind and round."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from nodeplan.cluster.client import UNREACHABLE
from nodeplan.cluster.survey import Cluster
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.protocol import Readiness, Unit
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.objects import Objects
from nodeplan.model.values import Struct, field
from nodeplan.stack.handoff import Waiting

FAILED = error("failed", "The controller reports a failure")
TIMED_OUT = error("timed-out", "Not ready in time")
INTERRUPTED = error("interrupted", "The run was interrupted")

Probe = Callable[[Objects], Readiness]


async def pause(seconds: float, stopped: Callable[[], bool]) -> None:
    """Sleeps, and raises as soon as the run is stopped."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if stopped():
            fix = "Apply again to go on."
            raise NodeplanError(INTERRUPTED("Nothing more is written or removed.", fix))
        await asyncio.sleep(min(left, 0.2))


class _Wait(Struct, eq=False):
    unit: Unit
    probe: Probe
    timeout: float
    quiet: bool
    started: float = field(default_factory=time.monotonic)
    done: asyncio.Future[Objects] = field(default_factory=asyncio.Future)
    last_seen: str | None = None


class Waiter:
    """Waits for a cluster's objects. It polls, so a restarted API server costs only one round."""

    def __init__(
        self, cluster: Cluster, report: Callable[[Waiting], None], stopped: Callable[[], bool]
    ) -> None:
        self._cluster, self._report, self._stopped = cluster, report, stopped
        self._waits: list[_Wait] = []
        self._polling: asyncio.Task[None] | None = None

    async def until(
        self, unit: Unit, probe: Probe, timeout: float, *, quiet: bool = False
    ) -> Objects:
        """The cluster as it was when the probe passed. One failure ends every wait.

        A `quiet` wait is for something short of readiness, so its end is not reported.
        """
        wait = _Wait(unit, probe, timeout, quiet)
        self._waits.append(wait)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.ensure_future(self._poll())
        return await wait.done

    async def _poll(self) -> None:
        try:
            while self._waits:
                # Only waits that began before the LIST are judged by it, so none sees old data.
                waits, began = list(self._waits), time.monotonic()
                if problems := await self._round(waits):
                    raise NodeplanError(*problems)
                self._waits = [wait for wait in self._waits if not wait.done.done()]
                now = time.monotonic()
                youngest = min((now - wait.started for wait in self._waits), default=0)
                left = min((wait.started + wait.timeout - now for wait in self._waits), default=0)
                rest = min(max(0.15, 2 * (now - began), youngest / 10), 10, left)
                await pause(rest, self._stopped)
        except Exception as failure:
            for wait in self._waits:
                if not wait.done.done():
                    wait.done.set_exception(failure)
            self._waits = []

    async def _round(self, waits: list[_Wait]) -> list[Diagnostic]:
        manifests = [manifest for wait in waits for manifest in wait.unit.objects]
        live, outage = None, ""
        try:
            live = await asyncio.to_thread(self._cluster.for_readiness, manifests)
        except NodeplanError as failure:
            if failure.diagnostics[0].code != UNREACHABLE.name:
                raise
            outage = f"no answer from {failure.diagnostics[0].detail}"
        problems = []
        for wait in waits:
            seen = wait.probe(live) if live is not None else Readiness("waiting", outage)
            message = Redactor.of(None, wait.unit).text(seen.message) if seen.message else ""
            if (not wait.quiet) if seen.state == "ready" else message != wait.last_seen:
                self._report(Waiting(str(wait.unit.key), seen.state == "ready", message))
            wait.last_seen = message
            if live is not None and seen.state == "ready":
                wait.done.set_result(live)
            elif seen.state == "failed":
                fix = "Mend the cause, or undo the change to this object alone, and apply again."
                problems.append(FAILED(message, fix, at=wait.unit.key))
            elif time.monotonic() - wait.started >= wait.timeout:
                detail = f"After {wait.timeout:g} s the last thing seen was: {message}"
                fix = "Check the controller's log, and apply again. To wait longer, set `timeout`."
                problems.append(TIMED_OUT(detail, fix, flag="--timeout", at=wait.unit.key))
        return problems
