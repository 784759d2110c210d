"""Hands a job's objects to the engine, each through its provider."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import pulumi

from nodeplan.model import marks
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.values import Struct, replace
from nodeplan.plan.inputs import Recorded
from nodeplan.plan.writes import Write, annotated, left_as_it_is
from nodeplan.runtime import children, engine, sdk
from nodeplan.runtime.deletions import DeletionHook, unplanned
from nodeplan.runtime.fresh_reads import FreshReads
from nodeplan.runtime.jobs import Job
from nodeplan.runtime.options import TransformationCheck
from nodeplan.stack.state import provider_of

PROVIDER_GONE = error("provider-gone", "The provider of these objects left the program")


class Registrar(Struct, frozen=True, dict=True):
    providers: Mapping[str, pulumi.ProviderResource]
    hook: DeletionHook
    check: TransformationCheck
    fresh_reads: FreshReads

    def provider(self, job: Job) -> pulumi.ProviderResource | None:
        if job.component:
            return job.component.provider
        recorded, usual = job.write_set.writes[0].recorded, job.cluster_plan.target.provider
        name = provider_of(recorded) if recorded and recorded.cluster else usual
        name = name if name in self.providers or not name else usual
        if name and name not in self.providers:
            detail = f"It must be kept or released, which needs the provider {name}."
            fix = "Put the provider back, and remove it once its objects are gone."
            raise NodeplanError(PROVIDER_GONE(detail, fix, at=job.write_set.key))
        return self.providers.get(name)

    async def register(
        self,
        job: Job,
        writes: Sequence[Write],
        made: list[pulumi.Resource],
        after: Sequence[pulumi.Resource],
    ) -> None:
        """Registers writes with the engine one after the other, and adds them to `made`."""
        component, provider = job.component, self.provider(job)
        instance = await provider.id.future() if provider else None
        signature = job.inputs.settings.options.signatures.get(str(job.pool))
        if component:
            await component.resource.urn.future()
        for write in writes:
            if write.frozen and write.recorded and not write.disowned:
                write = await self._keep(job, write.recorded)
            if signature and not write.frozen:
                signed = annotated(write.manifest, {marks.LAST_APPLY: signature})
                write = replace(write, manifest=signed)
            child = children.register(
                write.through(instance),
                parent=component.resource if component else None,
                provider=provider,
                depends_on=after,
                primary=made[0] if made else None,
                delete_timeout=job.timeout,
                hooks=self.hook.binding,
                check=self.check,
            )
            await child.urn.future()
            made.append(child)
            exists = write.recorded and job.inputs.live.get(write.manifest.key)
            stays = exists and not write.replaces and isinstance(child, pulumi.CustomResource)
            if stays and pulumi.runtime.is_dry_run() and await sdk.is_being_created(child):
                detail = "The preview replaces it, because of a flag or of its provider."
                raise NodeplanError(unplanned(detail, str(write.manifest.key)))

    async def _keep(self, job: Job, recorded: Recorded) -> Write:
        """The write that leaves an unchanged object as it is."""
        write = left_as_it_is(recorded, job.inputs)
        if pulumi.runtime.is_dry_run():
            return write
        may_undo = write.live is not None and not write.is_current
        if write.frozen and not (may_undo and self._may_have_failed(recorded)):
            return write
        # It sends the live values, so those must be of this moment.
        check = await self.fresh_reads.fresh(job.review, job.cluster_plan)
        return left_as_it_is(recorded, check.now, has_failed=True)

    def _may_have_failed(self, recorded: Recorded) -> bool:
        return self._failed_urns is None or recorded.urn in self._failed_urns

    @cached_property
    def _failed_urns(self) -> set[str] | None:
        return engine.find_failed_writes()
