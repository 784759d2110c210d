"""Times and durations as Go writes them. Controllers respell a duration: 5m becomes 5m0s."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from nodeplan.model.schema import Pattern

GO_DURATION = Pattern(
    r"0|(?:(?:\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})(?:ns|us|µs|ms|s|m|h)){1,7}",
    "a duration such as 90s, 20m or 1h30m",
)
_UNITS = {"h": "3600", "m": "60", "s": "1", "": "1", "ms": "1e-3", "ns": "1e-9"}
_UNITS["us"] = _UNITS["µs"] = "1e-6"


def parse_seconds(duration: str) -> Decimal:
    """The length of a duration that has passed its pattern. A bare number is seconds."""
    parts = re.findall(r"([\d.]+)([^\d.]*)", duration)
    return sum((Decimal(n) * Decimal(_UNITS[unit]) for n, unit in parts), Decimal())


def parse_go_seconds(value: object) -> Decimal | None:
    """The length of a field's value; None if that is not a Go duration."""
    if isinstance(value, str) and re.fullmatch(GO_DURATION.regex, value, re.ASCII):
        return parse_seconds(value)
    return None


def normalize_duration(value: object) -> object:
    """One spelling for each length of time. Any other value comes back as it is."""
    if (total := parse_go_seconds(value)) is None:
        return value
    minutes, rest = divmod(total, 60)
    amounts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{n.normalize():f}{unit}" for n, unit in amounts if n) or "0s"


def parse_time(timestamp: Any) -> datetime | None:
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(timestamp)
    return None


def format_time(time: datetime) -> str:
    """Writes a time as the API server does, so that it compares as text with other times."""
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
