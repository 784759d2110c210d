"""Finds the changes to objects that we know, of which the files alone do not show the effect."""

from __future__ import annotations

from collections.abc import Iterator

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.manifest import peek
from nodeplan.plan.appliers import Sync
from nodeplan.plan.containers import pools_within
from nodeplan.plan.lineage import referenced
from nodeplan.review.sides import Pair, Side
from nodeplan.review.unjudged import NOT_JUDGED


def doubts(pair: Pair, old: Side, new: Side, sync: Sync) -> Iterator[Diagnostic]:
    """Each may cost machines that the plan does not show, so none passes a limit."""
    applier = sync.applier
    for key, why in pair.out_of_sight.get(applier.name, {}).items():
        detail = f"{applier.title} {why}. It would then take this for removed."
        yield NOT_JUDGED(detail, "List the file in a kustomization, or move it back.", at=key)
    if sync.is_live:
        return
    for key in (key for key in sync.removed if key.kind == "Namespace"):
        if not any(pools_within(key, old.objects)):
            detail = "It takes along all that is in it, and other files may put pools there."
            yield NOT_JUDGED(detail, "Review it with the files of those.", at=key)
    used = {key for side in (old, new) for item in side.built for key in referenced(item.unit)}
    for unit in (item.unit for item in old.built):
        key, now = unit.key, new.objects.get(unit.key)
        was, will = (peek(each.body, "spec") if each else None for each in (unit.primary, now))
        if unit.kind.holds_machines and now and peek(was, "paused") and not peek(will, "paused"):
            detail = "The end of its pause starts any rollout that has been held back."
            yield NOT_JUDGED(detail, "Review it with --context.", at=key)
        is_edited = (written := old.objects.get(key)) and peek(written.body, "spec") != will
        if key.kind.endswith("NodeClass") and is_edited and key not in used:
            detail = "The change reaches every pool that uses it, and these files hold none."
            yield NOT_JUDGED(detail, "Review it with its pools, or with --context.", at=key)
