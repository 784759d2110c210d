"""When the Kubernetes plugin may write over an object that it was asked to create.

From 4.29 on it refuses to, which protects a renamed resource from being created and then deleted.
The switch is for the whole provider, so it is on only while no other resource relies on that.
"""

from __future__ import annotations

from nodeplan_cli.operations.planning import Planned

VARIABLE = "PULUMI_K8S_UPSERT_EXISTING_OBJECTS"


def needs_upserts(planned: Planned) -> bool:
    """Whether an explicit provider adopts an object. The default one needs no switch for that."""
    adopts = any(
        write.recorded is None and part.inputs.live.get(write.manifest.key) is not None
        for part in planned.review.parts
        for step in part.draft.steps
        if step.item and step.item.declaration.provider
        for write in step.writes
    )
    return adopts and not any(
        step.operation.startswith(("create", "replace")) and step.is_kubernetes
        for step in planned.others or ()
    )
