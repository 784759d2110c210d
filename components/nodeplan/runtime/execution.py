"""Carries out a plan's steps: each write when its turn has come, and then the wait."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import pulumi

from nodeplan.declare.declaration import Declaration
from nodeplan.kinds.pools import Pool
from nodeplan.kinds.protocol import READY, Readiness, Unit
from nodeplan.kinds.registry import registered
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import Key, Manifest, Unreadable
from nodeplan.model.objects import Objects
from nodeplan.plan.inputs import Options
from nodeplan.plan.readiness import readiness
from nodeplan.plan.steps import Step, frozen
from nodeplan.runtime import children, sdk
from nodeplan.runtime.member import Member, Result
from nodeplan.runtime.waiting import Waiter
from nodeplan.stack.handoff import Waiting
from nodeplan.stack.review import SitePlan
from nodeplan.stack.state import provider_of

PROVIDER_GONE = error("provider-gone", "The provider of these objects left the program")


def outputs_of(unit: Unit, live: Objects) -> dict[str, Any]:
    """A component's outputs, from the live twin of its unit."""
    outputs: dict[str, Any] = {"name": unit.key.name}
    found = tuple(filter(None, (live.get(manifest.key) for manifest in unit.objects)))
    if len(found) == len(unit.objects):
        twin = Unit(unit.kind, found)
        with suppress(Unreadable):
            outputs |= unit.kind.outputs(twin, live)
        if isinstance(unit.kind, Pool):
            outputs["nodes"] = unit.kind.count(twin, live)
        outputs["ready"] = readiness(unit, live).state == "ready"
    return outputs


class Execution:
    def __init__(
        self,
        members: Iterable[Member],
        providers: Mapping[str, pulumi.ProviderResource],
        options: Options,
        report: Callable[[Waiting], None],
        stopped: Callable[[], bool],
    ) -> None:
        self._members = {member.component: member for member in members}
        self._providers, self._options = providers, options
        self._report, self._stopped = report, stopped
        self._waiters: dict[str, Waiter] = {}
        self._started: dict[tuple[str, Key], asyncio.Task[Result]] = {}

    def start(
        self, site: SitePlan, planned: Mapping[Member, Declaration], settled: set[Member]
    ) -> list[asyncio.Task[Result]]:
        """Starts the steps that have not begun, and that rest only on settled members."""
        owners = {id(declaration): member for member, declaration in planned.items()}
        uid = site.situation.snapshot.uid or site.site.provider
        complete = len(settled) == len(self._members)
        by_key = {step.key: step for step in site.draft.steps}

        def member_of(step: Step) -> Member | None:
            return owners.get(id(step.item.declaration)) if step.item else None

        def is_due(step: Step) -> bool:
            needed = (by_key[key] for key in step.needs if key in by_key)
            return complete or (member_of(step) in settled and all(map(is_due, needed)))

        due = [s for s in site.draft.steps if (uid, s.key) not in self._started and is_due(s)]
        for step in due:
            self._provider(step, member_of(step), site)
        for step in due:
            work = self._carry_out(step, member_of(step), site, uid)
            self._started[uid, step.key] = asyncio.ensure_future(work)
        awaited = {member_of(step) for step in site.draft.steps if step.unit and not step.retires}
        held = {member_of(step): step for step in reversed(site.draft.steps)}
        for item in site.built:
            member = owners[id(item.declaration)]
            if member in settled and member not in awaited and not member.result.done():
                # Left out by --target or --exclude, or on its way back into the state.
                objects = (
                    [write.manifest for write in held[member].writes] if member in held else []
                )
                unit = Unit(item.unit.kind, tuple(objects)) if objects else item.unit
                member.result.set_result(Result((), outputs_of(unit, site.situation.live)))
        return [self._started[uid, step.key] for step in due]

    def _provider(
        self, step: Step, member: Member | None, site: SitePlan
    ) -> pulumi.ProviderResource | None:
        if member:
            return member.provider
        recorded = step.writes[0].recorded
        name = provider_of(recorded) if recorded and recorded.cluster else site.site.provider
        name = name if name in self._providers or not name else site.site.provider
        if name and name not in self._providers:
            detail = f"It must be kept or released, which needs the provider {name}."
            fix = "Put the provider back, and remove it once its objects are gone."
            raise NodeplanError(PROVIDER_GONE(detail, fix, at=step.key))
        return self._providers.get(name)

    async def _carry_out(
        self, step: Step, member: Member | None, site: SitePlan, uid: str
    ) -> Result:
        earlier = [
            await self._started[uid, key] for key in step.needs if (uid, key) in self._started
        ]
        foreign: list[pulumi.Resource] = []
        for dependency in member.dependencies if member else ():
            for each in (dependency, *sdk.descendants(dependency)):
                if (other := self._members.get(each)) and other is not member:  # type: ignore[call-overload]
                    earlier.append(await other.result)
            if dependency not in self._members:
                foreign.append(dependency)
        writes = step.writes
        previews = pulumi.runtime.is_dry_run()
        if step.retires and member and not (await member.result).ready and not previews:
            # Its successor was not awaited, so the old pool stays as it is.
            writes = tuple(frozen(w.recorded) if w.recorded else w for w in writes)

        kind = registered(step.key)[0]
        timeout = step.item.timeout_seconds if step.item else kind.timeout_seconds
        made: list[pulumi.CustomResource] = []
        written = writes is step.writes
        provider = self._provider(step, member, site)
        instance = await provider.id.future() if provider else None
        for write in writes:
            if made and step.unit and written and not write.frozen and not previews:
                await self._unblocked(write.manifest, step.unit, site, timeout)
            child = children.register(
                write.through(instance),
                parent=member.component if member else None,
                provider=provider,
                depends_on=[*foreign, *(child for result in earlier for child in result.children)],
                primary=made[0] if made else None,
                delete_timeout=timeout,
            )
            await child.urn.future()
            made.append(child)
            written = written and (previews or await children.was_written(child, write))
        result = await self._awaited(step, tuple(made), site, timeout, written)
        if member and step.unit and not step.retires:
            member.result.set_result(result)
        return result

    def _waiter(self, site: SitePlan) -> Waiter:
        cluster = site.site.cluster
        assert cluster is not None
        return self._waiters.setdefault(cluster.uid, Waiter(cluster, self._report, self._stopped))

    async def _unblocked(
        self, manifest: Manifest, unit: Unit, site: SitePlan, timeout: float
    ) -> None:
        def probe(live: Objects) -> Readiness:
            with suppress(Unreadable):
                if blocker := unit.kind.write_blocker(manifest, unit, live):
                    return Readiness("waiting", blocker)
            return READY

        if probe(site.situation.live) is not READY:
            await self._waiter(site).until(
                unit, probe, self._options.timeout or timeout, quiet=True
            )

    async def _awaited(
        self,
        step: Step,
        made: tuple[pulumi.CustomResource, ...],
        site: SitePlan,
        timeout: float,
        written: bool,
    ) -> Result:
        unit, live = step.unit, site.situation.live
        if unit is None:
            return Result(made, {})
        unchanged = all(write.frozen for write in step.writes)
        if pulumi.runtime.is_dry_run():
            outputs = outputs_of(unit, live)
            if any(write.replaces for write in step.writes):
                return Result(made, {"name": unit.key.name})
            # Names and links outlast an update; counts and lists may not.
            return Result(
                made, {k: v for k, v in outputs.items() if unchanged or isinstance(v, str)}
            )
        if not self._options.wait or not written:
            return Result(made, outputs_of(unit, live) | {"ready": False})

        def probe(objects: Objects) -> Readiness:
            return readiness(unit, objects, rotating=step.rotating)

        # What an untouched unit looked like moments ago will do, if it was ready then.
        if not (unchanged and not step.rotating and probe(live).state == "ready"):
            live = await self._waiter(site).until(unit, probe, self._options.timeout or timeout)
        return Result(made, outputs_of(unit, live), ready=True)
