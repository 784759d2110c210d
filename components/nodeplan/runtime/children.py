"""Registers one planned write with the engine."""

from __future__ import annotations

from collections.abc import Sequence

import pulumi

from nodeplan import PLUGIN_VERSION
from nodeplan.declare.redaction import secret_fields
from nodeplan.kinds.registry import registered
from nodeplan.kinds.views import is_view
from nodeplan.model import marks
from nodeplan.model.manifest import UNKNOWN, path_text
from nodeplan.plan.inputs import DISOWNED_SUFFIX
from nodeplan.plan.writes import Write
from nodeplan.runtime import sdk
from nodeplan.runtime.options import TransformationCheck
from nodeplan.runtime.values import to_inputs
from nodeplan.stack.state import logical_name

_INCARNATION = ("metadata", "annotations", marks.INCARNATION)


def register(
    write: Write,
    *,
    parent: pulumi.Resource | None,
    provider: pulumi.ProviderResource | None,
    depends_on: Sequence[pulumi.Resource],
    primary: pulumi.Resource | None,
    delete_timeout: float,
    hooks: pulumi.ResourceHookBinding | None = None,
    check: TransformationCheck | None = None,
) -> pulumi.Resource:
    manifest, key = write.manifest, write.manifest.key
    if write.replaces and pulumi.runtime.is_dry_run():
        # One unknown input skips the preview's dry run, which admission would refuse.
        manifest = manifest.set(_INCARNATION, UNKNOWN)
    secrets = secret_fields(registered(key)[0], manifest)
    inputs = to_inputs(manifest.body, secrets)
    if primary is not None:
        # A name that depends on the primary makes Pulumi delete the companion before it
        # replaces the primary, which is the order that their controllers need.
        inputs["metadata"]["name"] = sdk.output(sdk.ready_value(key.name), {primary})
    retained = write.disowned or (
        write.recorded.retained
        if write.frozen and write.recorded
        else _is_marked(write, marks.RETAIN)
    )
    name = logical_name(key, provider.pulumi_resource_name if provider else "")
    name += DISOWNED_SUFFIX if write.disowned else ""
    token, ignored = f"kubernetes:{manifest.api_version}:{key.kind}", map(path_text, write.ignored)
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
        ignore_changes=[*_everything(write), *ignored],
        replace_on_changes=[path_text(_INCARNATION)] if write.replaces else None,
        delete_before_replace=True,
        custom_timeouts=pulumi.CustomTimeouts(delete=f"{delete_timeout:.0f}s"),
        hooks=None if retained else hooks,
        additional_secret_outputs=write.secret_blocks(),
    )
    if check:
        check.expect(token, name, manifest, inputs, options)
    return pulumi.CustomResource(token, name, inputs, options)


def _everything(write: Write) -> list[str]:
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
