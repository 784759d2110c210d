"""Waits for all of a cluster's units side by side, and gives the outputs that each ends with."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

import pulumi

from nodeplan.cluster.client import UNREACHABLE
from nodeplan.cluster.survey import Cluster
from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.pools import as_pool, count_held
from nodeplan.kinds.protocol import READY, Readiness, Unit
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.model.manifest import or_unknown
from nodeplan.model.objects import Objects
from nodeplan.model.plan import Hold
from nodeplan.model.values import Struct, field, replace
from nodeplan.plan.health import judge_readiness
from nodeplan.plan.order import is_followed
from nodeplan.plan.secret_facts import build_fact_redactor
from nodeplan.plan.selection import read_hold, report_hold
from nodeplan.plan.writes import Write, WriteSet
from nodeplan.runtime.jobs import Job
from nodeplan.runtime.tracking import Result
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


def describe_outage(failure: NodeplanError) -> Readiness:
    """Makes a cluster that does not answer something to wait for. Raises any other failure."""
    if failure.diagnostics[0].code != UNREACHABLE.name:
        raise failure
    return Readiness("waiting", f"no answer from {failure.diagnostics[0].detail}")


class _Wait(Struct, eq=False):
    unit: Unit
    probe: Probe
    timeout: float
    quiet: bool
    started: float = field(default_factory=time.monotonic)
    done: asyncio.Future[Objects] = field(default_factory=asyncio.Future)
    last_seen: str | None = None


class _Poller:
    """Lists each kind once a round for all waits, so a restarted API server costs one round."""

    def __init__(
        self, cluster: Cluster, report: Callable[[Waiting], None], stopped: Callable[[], bool]
    ) -> None:
        self._cluster, self._report, self._stopped = cluster, report, stopped
        self._waits: list[_Wait] = []
        self._polling: asyncio.Task[None] | None = None

    async def until(
        self, unit: Unit, probe: Probe, timeout: float, *, quiet: bool = False
    ) -> Objects:
        """Gives the cluster as it was when the probe passed. One failure ends every wait.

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
                if problems := await self._judge(waits):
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

    async def _judge(self, waits: list[_Wait]) -> list[Diagnostic]:
        manifests = [manifest for wait in waits for manifest in wait.unit.objects]
        live = None
        try:
            live = await asyncio.to_thread(self._cluster.reread, manifests)
        except NodeplanError as failure:
            outage = describe_outage(failure)
        problems = []
        for wait in waits:
            seen = wait.probe(live) if live is not None else outage
            message = Redactor.of(None, wait.unit).redact(seen.message) if seen.message else ""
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


def read_outputs(unit: Unit, live: Objects) -> dict[str, Any]:
    """Reads a component's outputs from the live twin of its unit."""
    outputs: dict[str, Any] = {"name": unit.key.name}
    found = tuple(filter(None, (live.get(manifest.key) for manifest in unit.objects)))
    if len(found) == len(unit.objects):
        twin = Unit(unit.kind, found)
        outputs |= or_unknown(unit.kind.outputs, twin, live) or {}
        if as_pool(unit):
            outputs["nodes"] = count_held(twin, live)
        outputs["ready"] = judge_readiness(unit, live).state == "ready"
    return outputs


class Waiter(Struct):
    """Waits for what a job needs of its own unit."""

    report: Callable[[Waiting], None]
    stopped: Callable[[], bool]
    left: dict[Address, Diagnostic]
    """The run's, to which a pool is added that is held meanwhile."""
    _pollers: dict[str, _Poller] = field(default_factory=dict)

    def _find_poller(self, job: Job) -> _Poller:
        cluster = job.cluster_plan.cluster
        return self._pollers.setdefault(cluster.uid, _Poller(cluster, self.report, self.stopped))

    async def wait_for_primary(self, job: Job, write: Write) -> bool:
        """Waits until a companion may be written, and tells whether there was any need to."""
        unit = job.write_set.unit
        if unit is None or write.frozen:
            return False

        def probe(live: Objects) -> Readiness:
            blocker = unit.with_object(write.manifest).unfinished(live).before_companions
            return Readiness("waiting", blocker) if blocker else READY

        if probe(job.inputs.live) is READY:
            return False
        await self._find_poller(job).until(unit, probe, job.patience, quiet=True)
        return True

    async def conclude(self, job: Job, *, written: bool = True) -> Result:
        """Waits until the unit is ready, or held."""
        write_set, unit, live = job.write_set, job.write_set.unit, job.inputs.live
        made = tuple(job.children)
        if unit is None:
            # Left out by --target, --exclude or a hold, or on its way back into the state.
            return Result(made, read_outputs(job.as_written, live) if job.component else {})
        if pulumi.runtime.is_dry_run():
            return Result(made, _foresee_outputs(write_set, unit, live))
        if not job.inputs.settings.options.wait or not written:
            return Result(made, read_outputs(unit, live) | {"ready": False})

        def find_hold(objects: Objects) -> Hold | None:
            return read_hold(filter(None, (objects.get(each.key) for each in unit.objects)))

        def probe(objects: Objects) -> Readiness:
            if find_hold(objects):
                return READY
            seen, plan = judge_readiness(unit, objects, rotating=write_set.rotating), job.stack_plan
            rest = seen.state == "ready" and unit.unfinished(objects).rollout
            # Asked last, since it takes a look at every pool.
            if rest and is_followed(job.pool, plan.plan.pools, plan.drafts):
                return Readiness("waiting", rest)
            # A wait does not read the ClusterVersion, whose secret the controller may quote.
            pool = job.draft.pool(job.pool)
            secrets = build_fact_redactor(pool.secret_facts if pool else ())
            return replace(seen, message=secrets.redact(seen.message))

        # What an untouched unit looked like moments ago will do, if it was ready then.
        waits = write_set.sends or write_set.rotating or probe(live).state != "ready"
        if waits:
            live = await self._find_poller(job).until(unit, probe, job.patience)
        if found := find_hold(live):
            self.left.setdefault(job.pool, report_hold(found, job.pool, deleted=False))
        return Result(made, read_outputs(unit, live), ready=not found, took_time=waits)


def _foresee_outputs(write_set: WriteSet, unit: Unit, live: Objects) -> dict[str, Any]:
    if any(write.replaces for write in write_set.writes):
        return {"name": unit.key.name}
    # Names and links outlast an update; counts and lists may not.
    outputs = read_outputs(unit, live).items()
    return {name: each for name, each in outputs if isinstance(each, str) or not write_set.sends}
