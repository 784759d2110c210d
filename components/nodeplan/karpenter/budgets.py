"""How many of a pool's drifted nodes Karpenter may replace at once, now and later."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from nodeplan.karpenter.objects import BUDGETS, measure_room
from nodeplan.model.durations import parse_go_seconds
from nodeplan.model.manifest import Manifest, Unreadable, dig, is_known

DEFAULT = "10%"

_SHORTHANDS = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@hourly": "0 * * * *",
}
# What cronsim takes and Karpenter does not: the last or nth day, and 7 for Sunday.
_FOREIGN = re.compile(r"#|(?<![a-z])l|(?<![/\d])7\S*$", re.IGNORECASE)
_MOST_WINDOWS = 800


class Limit(NamedTuple):
    nodes: float
    """Infinite for no limit. With no count, a share is a fraction, so that it ranks first."""
    text: str
    since: datetime | None = None
    """None if it applies now."""

    @property
    def percent(self) -> float | None:
        return 100 if self.nodes == math.inf else _parse_percent(self.text)


_NO_LIMIT = Limit(math.inf, "")


def find_last_hit(schedule: str, at: datetime) -> datetime:
    """When a schedule last fired. Raises ValueError if Karpenter cannot follow it."""
    from cronsim import CronSim, CronSimError  # Few plans meet a schedule.

    text = _SHORTHANDS.get(schedule, schedule).replace("?", "*").strip()
    if len(parts := text.split()) != 5 or _FOREIGN.search(text):
        raise ValueError(schedule)
    # To Karpenter `*/2` restricts a day, so that either of the two day fields may match.
    parts[2], parts[4] = parts[2].replace("*/", "1-31/"), parts[4].replace("*/", "0-6/")
    try:
        return next(CronSim(" ".join(parts), at + timedelta(seconds=1), reverse=True))
    except (CronSimError, StopIteration):
        raise ValueError(schedule) from None


def forecast_limits(pool: Manifest, count: int | None, now: datetime) -> list[Limit]:
    """The limit that applies now, then each wider one that follows as a budget's window closes."""
    budgets = pool.get(BUDGETS, list)
    if not is_known(budgets):
        raise Unreadable(BUDGETS)
    found: list[Limit] = []
    at = now
    for window in range(_MOST_WINDOWS + 1):
        # Windows that are too many to follow are taken to end.
        applying = _list_applying(pool, count, at, scheduled=window < _MOST_WINDOWS)
        limit, until = min(applying, key=lambda each: (each[0].nodes, each[1] is not None))
        if not found or limit.nodes > found[-1].nodes:
            found.append(limit._replace(since=at if found else None))
        if until is None or at - now > timedelta(days=366):
            break
        at = until
    return found


def _list_applying(
    pool: Manifest, count: int | None, at: datetime, *, scheduled: bool
) -> Iterator[tuple[Limit, datetime | None]]:
    """Each limit on drift at one moment, with when it stops applying."""
    yield _NO_LIMIT, None
    replicas, most = pool.get("spec.replicas", int), measure_room(pool, None).get("nodes")
    if replicas is not None and most is not None:
        # A static pool launches each replacement first.
        yield Limit(spare := max(int(most) - replicas, 0), f"{spare}, by limits.nodes"), None
    budgets = pool.get(BUDGETS, list)
    for budget in [{}] if budgets is None else budgets:
        reasons, until = dig(budget, "reasons", list), None
        if (schedule := dig(budget, "schedule", str)) is not None:
            length = timedelta(seconds=float(parse_go_seconds(dig(budget, "duration")) or 0))
            try:
                until = find_last_hit(schedule, at) + length
            except ValueError:
                yield Limit(0, "0, by a schedule that cannot be read"), None
                continue
            if until <= at or not scheduled:
                continue
        if reasons is None or "Drifted" in reasons:
            yield _parse_limit(dig(budget, "nodes", str) or DEFAULT, count), until


def _parse_limit(text: str, count: int | None) -> Limit:
    if not re.fullmatch(r"\d{1,9}%?", text, re.ASCII):
        raise Unreadable(BUDGETS)
    if (percent := _parse_percent(text)) is None:
        return Limit(int(text), text)
    if percent >= 100:
        return _NO_LIMIT
    return Limit(math.ceil(percent * count / 100) if count else percent / 100, text)


def _parse_percent(text: str) -> int | None:
    return int(text[:-1]) if text.endswith("%") else None
