"""Under Pulumi's mocks: the same checks and objects, with no cluster."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from nodeplan.declare.checks import check_offline
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.lineage import first_names
from nodeplan.plan.steps import Write
from nodeplan.runtime import children
from nodeplan.runtime.member import Member, Result


async def register(settling: Mapping[Member, asyncio.Task[None]]) -> None:
    members = list(settling)
    for member in members:
        await settling[member]
        # Later members may be waiting for this one's outputs, so they count as they stand.
        ours = [each for each in members if each.provider is member.provider]
        if member is ours[0] or member.awaits_components:
            await asyncio.gather(*(settling[each] for each in ours if not each.awaits_components))
            built, diagnostics = check_offline(each.declaration for each in ours)
            if errors := [each for each in diagnostics if each.severity == "error"]:
                raise NodeplanError(*errors)
            named = first_names(built)
            for each, unit in zip(ours, named, strict=True):
                if settling[each].done() and not each.result.done():
                    made = tuple(
                        children.register(
                            Write(manifest=manifest, recorded=None),
                            parent=each.component,
                            provider=each.provider,
                            depends_on=(),
                            primary=None,
                            delete_timeout=unit.kind.timeout_seconds,
                        )
                        for manifest in unit.objects
                    )
                    each.result.set_result(Result(made, {"name": unit.key.name, "ready": False}))
