"""Which of a deployment's machines a change replaces, and how fast."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from nodeplan.capi.arguments import count_of, place
from nodeplan.capi.readiness import counts_of
from nodeplan.kinds.cluster_api import objects as capi
from nodeplan.kinds.deployments.deployment import differs, settled
from nodeplan.kinds.deployments.surge import Pace
from nodeplan.kinds.protocol import Change
from nodeplan.model.manifest import UNKNOWN, Manifest, Unreadable, compact
from nodeplan.model.objects import Objects

_ROLLING = ("version", "failure_domain")


@dataclass(frozen=True, kw_only=True)
class Turnover:
    """An existing deployment's machines, measured against its declaration."""

    was: int
    will: int
    outdated: int
    """Those that this apply sets out to replace, or under OnDelete leaves behind."""
    current: int
    """Those that may stay."""
    pace: Pace | None
    """None under OnDelete."""

    @property
    def replaced(self) -> int:
        return min(self.outdated, self.was, self.will) if self.pace else 0

    @property
    def made(self) -> int:
        """How many machines must be made before the apply is done."""
        return max(self.will - self.current, 0)


def setting(change: Change, argument: str) -> Any:
    """An argument's field as the apply leaves it."""
    assert change.after is not None
    path = place(change.after.primary, argument)
    if (value := settled(change, path)) is UNKNOWN:
        raise Unreadable(path)
    return value


def count_now(deployment: Manifest) -> int:
    """Surge machines go by themselves; counting them would make a plan look like a shrink."""
    counts, wanted = counts_of(deployment), count_of(deployment)
    if counts is None:
        return wanted
    return min(counts.total, wanted) if counts.outdated else counts.total


def is_started(change: Change) -> bool:
    """Whether the change itself makes machines outdated."""
    if not (change.before and change.after):
        return False
    old, new = change.before.primary, change.after.primary
    rolling = (*capi.REFS, capi.BOOTSTRAP_SECRET, *(place(new, n) for n in _ROLLING))
    is_forced = differs(change, place(new, "rollout_after")) and setting(change, "rollout_after")
    touched = any(differs(change, path) for path in rolling)
    return bool(is_forced) or (touched and _recipe(change) != capi.Recipe.of(old))


def is_resumed(change: Change) -> bool:
    """Unpausing, or another strategy, sets an unfinished rollout going."""
    if not (change.before and change.after):
        return False
    paths = ("spec.paused", capi.strategy_path(change.after.primary))
    return any(differs(change, path) for path in paths)


def _recipe(change: Change) -> capi.Recipe:
    assert change.after is not None
    after = change.after.primary
    for argument in (*_ROLLING, "bootstrap_secret"):
        after = after.set(place(after, argument), setting(change, argument))
    return capi.Recipe.of(after)


def turnover(change: Change, live: Objects) -> Turnover:
    assert change.before is not None and change.after is not None
    old, new = change.before.primary, change.after.primary
    was, will = count_now(old), count_of(new)
    started, resumed = is_started(change), is_resumed(change)
    outdated, current = _split(change, live, started) if started or resumed else (0, was)
    if setting(change, "strategy") == "OnDelete":
        return Turnover(was=was, will=will, outdated=outdated * started, current=was, pace=None)
    if not started and setting(change, "paused"):
        outdated, current = 0, was
    limits = {"maxSurge": "max_surge", "maxUnavailable": "max_unavailable"}
    pace = Pace.of(compact({field: setting(change, n) for field, n in limits.items()}), will)
    return Turnover(was=was, will=will, outdated=outdated, current=current, pace=pace)


def _split(change: Change, live: Objects, started: bool) -> tuple[int, int]:
    """The outdated machines and the rest. After a rollback, an older MachineSet is the rest."""
    assert change.before is not None
    old = change.before.primary
    if not (machine_sets := capi.sets_of(old.key, live)):
        counts, was = counts_of(old), count_now(old)
        outdated = was if started else counts.outdated if counts else 0
        return outdated, max(was - outdated, 0)
    recipe, after = _recipe(change), utc(setting(change, "rollout_after")) or ""
    fitting = [
        capi.size_of_set(each)
        for each in machine_sets
        if capi.Recipe.of(each) == recipe
        and (each.get("metadata.creationTimestamp", str) or "") >= after
    ]
    # Of several that fit, the controller keeps the largest.
    current = max(fitting, default=0)
    return sum(map(capi.size_of_set, machine_sets)) - current, current


def utc(time: Any) -> Any:
    """A time as the API server writes it. Any other value comes back as it is."""
    with suppress(TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(time).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return time
