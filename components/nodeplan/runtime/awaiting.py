"""What a job waits for in its own unit, and the outputs that it ends with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pulumi

from nodeplan.kinds.pools import as_pool, machine_count
from nodeplan.kinds.protocol import READY, Readiness, Unit
from nodeplan.kinds.registry import registered
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import or_unknown
from nodeplan.model.objects import Objects
from nodeplan.model.plan import Hold
from nodeplan.model.values import Struct, field
from nodeplan.plan.readiness import readiness
from nodeplan.plan.selection import held, hold_on
from nodeplan.plan.writes import Write
from nodeplan.runtime.jobs import Job
from nodeplan.runtime.tracking import Result
from nodeplan.runtime.waiting import Waiter
from nodeplan.stack.handoff import Waiting


def outputs_of(unit: Unit, live: Objects) -> dict[str, Any]:
    """A component's outputs, from the live twin of its unit."""
    outputs: dict[str, Any] = {"name": unit.key.name}
    found = tuple(filter(None, (live.get(manifest.key) for manifest in unit.objects)))
    if len(found) == len(unit.objects):
        twin = Unit(unit.kind, found)
        outputs |= or_unknown(unit.kind.outputs, twin, live) or {}
        if as_pool(unit):
            outputs["nodes"] = machine_count(twin, live)
        outputs["ready"] = readiness(unit, live).state == "ready"
    return outputs


class Awaiting(Struct):
    report: Callable[[Waiting], None]
    stopped: Callable[[], bool]
    left: dict[Address, Diagnostic]
    """The run's, to which a pool is added that is held meanwhile."""
    _waiters: dict[str, Waiter] = field(default_factory=dict)

    def _waiter(self, job: Job) -> Waiter:
        cluster = job.cluster_plan.cluster
        return self._waiters.setdefault(cluster.uid, Waiter(cluster, self.report, self.stopped))

    async def waited_for_primary(self, job: Job, write: Write) -> bool:
        """Waits until a companion may be written, and tells whether there was any need to."""
        unit = job.write_set.unit
        if unit is None or write.frozen:
            return False

        def probe(live: Objects) -> Readiness:
            blocker = unit.with_object(write.manifest).unfinished(live).before_companions
            return Readiness("waiting", blocker) if blocker else READY

        if probe(job.inputs.live) is READY:
            return False
        await self._waiter(job).until(unit, probe, job.patience, quiet=True)
        return True

    async def result(self, job: Job, made: tuple[pulumi.Resource, ...], *, written: bool) -> Result:
        """Waits until the unit is ready, or held."""
        write_set, cluster_plan = job.write_set, job.cluster_plan
        unit, live = write_set.unit, cluster_plan.inputs.live
        if unit is None:
            # Left out by --target, --exclude or a hold, or on its way back into the state.
            kept = Unit(
                registered(write_set.key)[0], tuple(write.manifest for write in write_set.writes)
            )
            return Result(made, outputs_of(kept, live) if job.component else {})
        unchanged = all(write.frozen for write in write_set.writes)
        if pulumi.runtime.is_dry_run():
            outputs = outputs_of(unit, live)
            if any(write.replaces for write in write_set.writes):
                return Result(made, {"name": unit.key.name})
            # Names and links outlast an update; counts and lists may not.
            return Result(
                made, {k: v for k, v in outputs.items() if unchanged or isinstance(v, str)}
            )
        if not cluster_plan.inputs.settings.options.wait or not written:
            return Result(made, outputs_of(unit, live) | {"ready": False})

        def hold(objects: Objects) -> Hold | None:
            return hold_on(filter(None, (objects.get(each.key) for each in unit.objects)))

        def probe(objects: Objects) -> Readiness:
            if hold(objects):
                return READY
            seen = readiness(unit, objects, rotating=write_set.rotating)
            is_awaited = seen.state == "ready" and job.is_followed
            rest = is_awaited and unit.unfinished(objects).rollout
            return Readiness("waiting", rest) if rest else seen

        # What an untouched unit looked like moments ago will do, if it was ready then.
        waits = not (unchanged and not write_set.rotating and probe(live).state == "ready")
        if waits:
            live = await self._waiter(job).until(unit, probe, job.patience)
        if found := hold(live):
            self.left.setdefault(job.pool, held(found, job.pool, deleted=False))
        return Result(made, outputs_of(unit, live), ready=not found, took_time=waits)
