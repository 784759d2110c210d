"""Waits for what a plan needs of a program whose top level has ended: the values of its Outputs."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

import pulumi

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.plan.inputs import Options
from nodeplan.runtime import config_reads, sdk
from nodeplan.runtime.other_resources import OtherResources
from nodeplan.runtime.plain_secrets import PlainSecrets
from nodeplan.runtime.tracking import TrackedComponent
from nodeplan.stack.configuration import read_default_connection, read_stack_settings
from nodeplan.stack.planning import Evaluation

_GRACE_SECONDS = 1.0


class Settling:
    """Resolves each component's arguments, dependencies and provider, which settles it."""

    def __init__(
        self,
        components: Sequence[TrackedComponent],
        others: OtherResources,
        secrets: PlainSecrets,
        options: Options,
        diagnostics: Sequence[Diagnostic],
    ) -> None:
        self.others, self._secrets = others, secrets
        self.ours: dict[pulumi.Resource, TrackedComponent] = {c.resource: c for c in components}
        config, names = sdk.read_all_config(), (pulumi.get_project(), pulumi.get_stack())
        self.settings, problems = read_stack_settings(
            *names, config, options, pulumi.get_organization()
        )
        self._diagnostics = [*diagnostics, *problems, *config_reads.report_unread(config)]
        self._providers = {
            name: asyncio.ensure_future(others.resolve_provider(name)) for name in others.providers
        }
        self.tasks = {each: asyncio.ensure_future(self._settle(each)) for each in components}
        created = (asyncio.ensure_future(e.resolve()) for e in others.namespaces + others.secrets)
        self.all_tasks = [*self.tasks.values(), *self._providers.values(), *created]

    async def wait(self, *, awaits_components: bool) -> None:
        """Waits for all that can settle now. With `awaits_components`, some await our writes."""
        await asyncio.gather(*(t for each, t in self.tasks.items() if not each.awaits_components))
        if late := [task for task in self.all_tasks if not task.done()]:
            await asyncio.wait(late, timeout=_GRACE_SECONDS if awaits_components else None)
        # If the engine has refused a provider, the run is over, whether or not it is one of ours.
        for name in (name for name, task in self._providers.items() if task.done()):
            await self.others.providers[name].urn.future()

    def find_settled(self) -> set[TrackedComponent]:
        """Finds the components that have settled by now. Raises if one has failed to."""
        return {each for each, task in self.tasks.items() if task.done() and not task.result()}

    def evaluate(self) -> Evaluation:
        """Gives the program as far as it is known by now."""
        return Evaluation(
            declarations=[component.declaration for component in self.tasks],
            connections=[
                read_default_connection(sdk.read_all_config()),
                *self.others.list_connections(),
            ],
            also_created=self.others.also_created,
            diagnostics=self._diagnostics,
        )

    async def _settle(self, component: TrackedComponent) -> None:
        await component.arguments.resolve()
        self._secrets.refuse_exposed(component.declaration)
        await component.depends_on.resolve()
        # Following other resources means waiting for their inputs, so only where order matters.
        far = bool(self.settings.max_pools_at_once or self.settings.options.excludes)
        far = far or component.template.kind.is_view
        start = component.dependencies
        found = await self.others.find_upstream(start, self.ours, through_others=far)
        component.follow(frozenset(self.ours[each] for each in found) - {component})
        if component.provider:
            await asyncio.shield(self._providers[component.template.provider])
        for dependency in start if self.others.installs else ():
            # What it depends on may be what installs its CRD.
            for each in (dependency, *sdk.list_descendants(dependency)):
                await each.urn.future()
