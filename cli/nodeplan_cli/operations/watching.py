"""Follows an update: says what happens, and finds out why a deletion does not end."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from nodeplan.declare.redaction import Redactor
from nodeplan.kinds.registry import assemble
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.values import replace
from nodeplan.plan.inputs import is_terminating
from nodeplan.plan.removal import explain_held_deletion
from nodeplan.stack.handoff import Note, Replanned, Waiting
from nodeplan_cli.engine.events import ResourceEvent
from nodeplan_cli.engine.updates import Listener
from nodeplan_cli.operations.planning import PreparedPlan
from nodeplan_cli.views.progress import ApplyProgress

_PATIENCE_SECONDS = 20
_VERBS = {
    "create": ("creating", "created"),
    "update": ("updating", "updated"),
    "delete": ("deleting", "deleted"),
    "create-replacement": ("creating", "created"),
    "delete-replaced": ("deleting", "deleted"),
}


class Watcher(Listener):
    """Shows a run's events as progress, and gives up on a deletion that outlasts --timeout."""

    def __init__(self, planned: PreparedPlan, reporter: ApplyProgress) -> None:
        self._planned, self._reporter = planned, reporter
        self._deleting: dict[str, float] = {}
        self._explained: set[str] = set()
        self._gave_up = False
        # For these, Pulumi's "create" and "delete" change only its state.
        self._kept = {
            f"{change.kind}/{change.label}": "adopted" if change.action == "adopt" else "forgotten"
            for change in planned.plan.changes
            if change.action in ("adopt", "forget")
        }

    def on_begin(self, event: ResourceEvent) -> None:
        if event.operation in _VERBS and event.address not in self._kept:
            self._reporter.busy(event.address, _VERBS[event.operation][0])
            if event.operation.startswith("delete"):
                self._deleting[event.address] = time.monotonic()

    def on_end(self, event: ResourceEvent) -> None:
        self._deleting.pop(event.address, None)
        if event.operation in _VERBS:
            self._reporter.done(
                event.address, self._kept.get(event.address, _VERBS[event.operation][1])
            )

    def hear(self, news: Waiting | Note | Replanned) -> None:
        if isinstance(news, Note):
            self._reporter.note(news.text)
        elif isinstance(news, Replanned):
            self._reporter.replanned(news.pool)
        elif news.ready:
            self._reporter.done(news.address, "ready")
        else:
            self._reporter.busy(news.address, news.doing, news.message)

    def on_stop(self) -> None:
        if not self._gave_up:
            self._reporter.note("Stopping once the state is saved. Press Ctrl-C again to kill.")

    def has_given_up(self) -> bool:
        waited = {address: time.monotonic() - since for address, since in self._deleting.items()}
        if slow := {a for a, s in waited.items() if s > _PATIENCE_SECONDS} - self._explained:
            self._explained |= slow
            for held in self._explain_held():
                self._reporter.busy(held.object or "", "deleting", held.detail)
        limit = self._planned.options.timeout
        self._gave_up = limit is not None and any(seconds > limit for seconds in waited.values())
        return self._gave_up

    def explain(self, problems: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Replaces the engine's complaints about deletions by what holds those."""
        found = self._explain_held() if self._deleting else []
        held = [replace(each, severity="error") for each in found]
        if not held:
            return list(problems)
        rest = (each for each in problems if each.object not in self._deleting)
        return held if self._gave_up else [*held, *rest]

    def _explain_held(self) -> list[Diagnostic]:
        found = []
        for each in self._planned.review.cluster_plans:
            going = [
                m for change in each.draft.units if change.before for m in change.before.objects
            ]
            with suppress(NodeplanError):
                live = each.target.cluster.reread(going) if each.target.cluster else ()
                found += [
                    Redactor.of(None, unit).redact_diagnostic(
                        explain_held_deletion(unit, manifest.key.kind)
                    )
                    for unit in assemble(live)[0]
                    for manifest in unit.objects
                    if is_terminating(manifest) and each.inputs.owns(manifest)
                ]
        return found
