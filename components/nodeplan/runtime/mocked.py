"""Under Pulumi's mocks: the same checks and objects, with no cluster."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from nodeplan.declare.checks import check_offline
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.plan.lineage import first_names
from nodeplan.plan.writes import Write
from nodeplan.runtime import children
from nodeplan.runtime.tracking import Result, TrackedComponent


async def register(settling: Mapping[TrackedComponent, asyncio.Task[None]]) -> None:
    components = list(settling)
    for component in components:
        await settling[component]
        # Later components may be waiting for this one's outputs, so they count as they stand.
        ours = [each for each in components if each.provider is component.provider]
        if component is ours[0] or component.awaits_components:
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
                            parent=each.resource,
                            provider=each.provider,
                            depends_on=(),
                            primary=None,
                            delete_timeout=unit.kind.timeout_seconds,
                        )
                        for manifest in unit.objects
                    )
                    each.result.set_result(Result(made, {"name": unit.key.name, "ready": False}))
