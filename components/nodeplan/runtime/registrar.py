"""Hands a job's objects to the engine, each through its provider."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pulumi

from nodeplan import PLUGIN_VERSION
from nodeplan.declare.checks import check_offline
from nodeplan.declare.redaction import find_secret_fields
from nodeplan.kinds.registry import require_api
from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.diagnostics import NodeplanError, error
from nodeplan.model.manifest import UNKNOWN, Steps, format_path, within
from nodeplan.model.values import Struct, replace
from nodeplan.plan.inputs import DISOWNED_SUFFIX, Recorded
from nodeplan.plan.lineage import assign_first_names
from nodeplan.plan.writes import Write, leave_as_it_is
from nodeplan.runtime import engine, sdk
from nodeplan.runtime.deletions import DeletionHook, refuse_unplanned
from nodeplan.runtime.jobs import FreshReads, Job
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.tracking import Result, TrackedComponent
from nodeplan.stack.state import name_provider, name_resource

PROVIDER_GONE = error("provider-gone", "The provider of these objects left the program")

_INCARNATION = ("metadata", "annotations", marks.INCARNATION)


class Registrar(Struct, frozen=True, dict=True):
    providers: Mapping[str, pulumi.ProviderResource]
    hook: DeletionHook
    check: TransformationCheck
    fresh_reads: FreshReads

    def find_provider(self, job: Job) -> pulumi.ProviderResource | None:
        if job.component:
            return job.component.provider
        recorded, usual = job.write_set.writes[0].recorded, job.cluster_plan.target.provider
        name = name_provider(recorded) if recorded and recorded.cluster else usual
        name = name if name in self.providers or not name else usual
        if name and name not in self.providers:
            detail = f"It must be kept or released, which needs the provider {name}."
            fix = "Put the provider back, and remove it once its objects are gone."
            raise NodeplanError(PROVIDER_GONE(detail, fix, at=job.write_set.key))
        return self.providers.get(name)

    async def register(self, job: Job, writes: Sequence[Write]) -> None:
        """Registers writes with the engine one after the other, as the job's next children."""
        component, provider = job.component, self.find_provider(job)
        instance = await provider.id.future() if provider else None
        signature = job.inputs.settings.options.signatures.get(str(job.pool))
        if component:
            await component.resource.urn.future()
        for write in writes:
            if write.frozen and write.recorded and not write.disowned:
                write = await self._keep(job, write.recorded)
            if signature and not write.frozen:
                signed = write.manifest.annotated({marks.LAST_APPLY: signature})
                write = replace(write, manifest=signed)
            child = _register(
                write.through(instance),
                parent=component.resource if component else None,
                provider=provider,
                depends_on=job.depends_on,
                primary=job.children[0] if job.children else None,
                delete_timeout=job.timeout,
                hooks=self.hook.binding,
                check=self.check,
            )
            await child.urn.future()
            job.children.append(child)
            exists = write.recorded and job.inputs.live.get(write.manifest.key)
            stays = exists and not write.replaces and isinstance(child, pulumi.CustomResource)
            if stays and pulumi.runtime.is_dry_run() and await sdk.is_being_created(child):
                detail = "The preview replaces it, because of a flag or of its provider."
                raise NodeplanError(refuse_unplanned(detail, str(write.manifest.key)))

    async def _keep(self, job: Job, recorded: Recorded) -> Write:
        """Makes the write that leaves an unchanged object as it is."""
        write = leave_as_it_is(recorded, job.inputs)
        if pulumi.runtime.is_dry_run():
            return write
        may_undo = write.live is not None and not write.is_current
        if write.frozen and not (may_undo and self._may_have_failed(recorded)):
            return write
        # It sends the live values, so those must be of this moment.
        check = await self.fresh_reads.read_for(job)
        return leave_as_it_is(recorded, check.now, has_failed=True)

    def _may_have_failed(self, recorded: Recorded) -> bool:
        return self._failed_urns is None or recorded.urn in self._failed_urns

    @cached_property
    def _failed_urns(self) -> set[str] | None:
        return engine.find_failed_writes()


def _register(
    write: Write,
    *,
    parent: pulumi.Resource | None,
    provider: pulumi.ProviderResource | None,
    delete_timeout: float,
    depends_on: Sequence[pulumi.Resource] = (),
    primary: pulumi.Resource | None = None,
    hooks: pulumi.ResourceHookBinding | None = None,
    check: TransformationCheck | None = None,
) -> pulumi.Resource:
    manifest, key = write.manifest, write.manifest.key
    if write.replaces and pulumi.runtime.is_dry_run():
        # One unknown input skips the preview's dry run, which admission would refuse.
        manifest = manifest.set(_INCARNATION, UNKNOWN)
    secrets = find_secret_fields(require_api(key)[0], manifest)
    inputs = _to_inputs(manifest.body, secrets)
    if primary is not None:
        # A name that depends on the primary makes Pulumi delete the companion before it
        # replaces the primary, which is the order that their controllers need.
        inputs["metadata"]["name"] = sdk.make_output(sdk.make_awaitable(key.name), {primary})
    stored = write.recorded if write.frozen else None
    retained = write.disowned or (stored.retained if stored else _is_marked(write, marks.RETAIN))
    name = name_resource(key, provider.pulumi_resource_name if provider else "")
    name += DISOWNED_SUFFIX if write.disowned else ""
    token, ignored = (
        f"kubernetes:{manifest.api_version}:{key.kind}",
        map(format_path, write.ignored),
    )
    aliases = [write.recorded.urn] if write.recorded else None
    if is_view(key):
        # A component, for which the engine calls no provider. The state keeps it like an object.
        kept = pulumi.ResourceOptions(parent=parent, depends_on=list(depends_on), aliases=aliases)
        record = pulumi.ComponentResource(token, name, inputs, kept)
        record.register_outputs({"__inputs": inputs})
        return record
    options = pulumi.ResourceOptions(
        parent=parent,
        provider=provider,
        version=None if provider else PLUGIN_VERSION,
        depends_on=list(depends_on),
        # Whatever changed in the URN, this is the same object.
        aliases=aliases,
        protect=_is_marked(write, marks.PROTECT) and not write.disowned,
        retain_on_delete=retained,
        ignore_changes=[*_ignore_all_if_stale(write), *ignored],
        replace_on_changes=[format_path(_INCARNATION)] if write.replaces else None,
        delete_before_replace=True,
        custom_timeouts=pulumi.CustomTimeouts(delete=f"{delete_timeout:.0f}s"),
        hooks=None if retained else hooks,
        additional_secret_outputs=write.secret_blocks(),
    )
    if check:
        check.expect(token, name, manifest, inputs, options)
    return pulumi.CustomResource(token, name, inputs, options)


def _to_inputs(value: Any, secrets: Collection[Steps], at: Steps = ()) -> Any:
    """Turns a manifest into resource inputs, with its unknown and secret fields marked."""
    if value is UNKNOWN:
        return sdk.make_output(sdk.make_awaitable(UNKNOWN))
    if isinstance(value, dict) and value:
        return {name: _to_inputs(item, secrets, (*at, name)) for name, item in value.items()}
    if isinstance(value, list) and value:
        return [_to_inputs(item, secrets, (*at, index)) for index, item in enumerate(value)]
    return pulumi.Output.secret(value) if any(within(at, steps) for steps in secrets) else value


def _ignore_all_if_stale(write: Write) -> list[str]:
    """Has the engine ignore all changes, where the entry's own values could undo someone's edit.

    That is a last resort. After a write that failed, the engine sends the entry again, and under
    "*" with the inputs from before that write, which undoes it if it had landed. With whole blocks
    in place of "*", the plugin would send the live ones as ours.
    """
    return ["*"] if write.frozen and not write.is_current else []


def _is_marked(write: Write, annotation: str) -> bool:
    return write.manifest.annotation(annotation) == "true"


async def was_written(child: pulumi.Resource, write: Write) -> bool:
    """Whether the write landed. The engine may skip it for --target, or go on after a failure."""
    if write.frozen:
        return True
    metadata = await vars(child)["metadata"].future()
    annotations = (metadata or {}).get("annotations") or {}
    return bool(annotations.get(marks.REVISION) == write.manifest.annotation(marks.REVISION))


async def register_under_mocks(settling: Mapping[TrackedComponent, asyncio.Task[None]]) -> None:
    """Makes the same checks and objects under Pulumi's mocks, with no cluster."""
    for component, task in settling.items():
        await task
        # Later components may be waiting for this one's outputs, so they count as they stand.
        ours = [each for each in settling if each.provider is component.provider]
        if component is not ours[0] and not component.awaits_components:
            continue
        await asyncio.gather(*(settling[each] for each in ours if not each.awaits_components))
        built, diagnostics = check_offline(each.declaration for each in ours)
        if errors := [each for each in diagnostics if each.severity == "error"]:
            raise NodeplanError(*errors)
        for each, unit in zip(ours, assign_first_names(built), strict=True):
            if settling[each].done() and not each.result.done():
                writes = (Write(manifest=manifest, recorded=None) for manifest in unit.objects)
                parent, provider, timeout = each.resource, each.provider, unit.kind.timeout_seconds
                made = tuple(
                    _register(write, parent=parent, provider=provider, delete_timeout=timeout)
                    for write in writes
                )
                each.result.set_result(Result(made, {"name": unit.key.name, "ready": False}))
