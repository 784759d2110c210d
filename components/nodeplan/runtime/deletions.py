"""Stands between the engine and each deletion.

Pulumi deletes what a program did not register, once the program has ended. So the gate judges
those first, and what must stay is registered after all. An engine that has hooks then asks again
before each single deletion, and refuses all of them if nodeplan is not there to answer.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import psutil
import pulumi

from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error
from nodeplan.plan.steps import Step
from nodeplan.runtime import sdk
from nodeplan.stack.state import HOOK_NAME

UNPLANNED_DELETION = error("unplanned-deletion", "Pulumi would delete what no plan deletes")

WITHOUT_HOOKS = (
    "This engine is older than Pulumi 3.182 and has no hooks, so only the guard can stop `pulumi "
    "destroy`, `pulumi up --replace`, or a program that no longer imports nodeplan."
)


def unplanned(detail: str, at: str) -> Diagnostic:
    fix = (
        "Leave out --replace, and give each provider a constant clusterIdentifier. To delete it, "
        "remove its component and apply, or run `nodeplan destroy`."
    )
    return UNPLANNED_DELETION(detail, fix, at=at)


class DeletionHook:
    """Lets the engine delete only what the gate has cleared."""

    def __init__(self, on_refusal: Callable[[NodeplanError], str]) -> None:
        self._on_refusal = on_refusal
        self._cleared: dict[str, Callable[[], Awaitable[None]] | None] = {}
        hook = pulumi.ResourceHook(HOOK_NAME, self._before_delete) if sdk.has_hooks() else None
        self.binding = pulumi.ResourceHookBinding(before_delete=[hook]) if hook else None
        """None on an engine without hooks."""

    def clear(self, step: Step, last_check: Callable[[], Awaitable[None]] | None = None) -> None:
        """`last_check` runs once, before the first of the step's objects goes, and may raise."""
        started: list[asyncio.Future[None]] = []

        def once() -> Awaitable[None]:
            assert last_check is not None
            started.extend(() if started else [asyncio.ensure_future(last_check())])
            return started[0]

        for write in step.writes:
            if write.recorded:
                self._cleared[write.recorded.urn] = once if last_check else None

    async def _before_delete(self, deleting: pulumi.ResourceHookArgs) -> None:
        try:
            if deleting.urn not in self._cleared:
                at = f"{deleting.type.rpartition(':')[2]}/{deleting.name}"
                raise NodeplanError(unplanned("It is not deleted.", at))
            if check := self._cleared[deleting.urn]:
                await check()
        except NodeplanError as refusal:
            raise pulumi.RunError(self._on_refusal(refusal)) from None


def is_targeted() -> bool:
    """Whether the engine was told to leave some resources alone, which it tells no program."""
    return any(re.match(r"-[a-z]*t|--target|--exclude", word) for word in _engine_words())


def is_whole_update() -> bool:
    """Whether the engine is seen to run an `up` of the whole stack."""
    words = set(_engine_words())
    is_other = words & {"refresh", "destroy", "down", "dn"}
    return bool(words & {"up", "update"}) and not is_other and not is_targeted()


def _engine_words() -> list[str]:
    """Its command line. The engine of an inline program is that program's child."""
    me, words = psutil.Process(), list[str]()
    for child in me.children():
        with suppress(psutil.Error):
            words += child.cmdline() if "auto.inline" in child.cmdline() else ()
    engines = (each.cmdline() for each in me.parents() if each.name() == "pulumi")
    return words or next(engines, [])
