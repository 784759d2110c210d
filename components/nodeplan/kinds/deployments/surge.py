"""How many machines a rollout adds and takes away at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nodeplan.kinds.deployments.models import LARGEST_COUNT
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Manifest, Unreadable, dig

INVALID_PACE = error("deployment-invalid-pace", "Surge or unavailability is not valid")
NO_PACE = warning("deployment-no-pace", "Surge and unavailability are both zero")

SAFE_PACE = {"maxSurge": 1, "maxUnavailable": 0}
SAFE_STRATEGY = {"type": "RollingUpdate", "rollingUpdate": SAFE_PACE}
_SHARE = re.compile(r"([0-9]{1,9})%?")


@dataclass(frozen=True)
class Pace:
    surge: int
    unavailable: int

    @classmethod
    def of(cls, block: Any, replicas: int) -> "Pace":
        """Resolves a `rollingUpdate` block as the controllers do."""
        surge = _machines(_limit(block, "maxSurge"), replicas, round_up=True)
        unavailable = _machines(_limit(block, "maxUnavailable"), replicas, round_up=False)
        return cls(surge, min(unavailable if surge or unavailable else 1, replicas))


def _limit(block: Any, name: str) -> Any:
    given = dig(block, name)
    return SAFE_PACE[name] if given is None else given


def _machines(limit: Any, replicas: int, *, round_up: bool) -> int:
    if isinstance(limit, int) and limit >= 0:
        return limit
    if not (share := _SHARE.fullmatch(str(limit))):
        raise Unreadable(limit)
    return (int(share[1]) * replicas + (99 if round_up else 0)) // 100


def is_quoted_number(limit: object) -> bool:
    return isinstance(limit, str) and bool(_SHARE.fullmatch(limit)) and not limit.endswith("%")


def pace_problems(manifest: Manifest, path: str) -> Iterator[Diagnostic]:
    """What is wrong with a block for either controller. They differ over quoted numbers."""
    block = manifest.get(path, dict) or {}
    for name in SAFE_PACE:
        limit = block.get(name)
        if (isinstance(limit, str) and not _SHARE.fullmatch(limit)) or (
            isinstance(limit, int) and not 0 <= limit <= LARGEST_COUNT
        ):
            yield INVALID_PACE(
                f"{limit!r} is neither a number of machines nor a percentage.",
                'Write a whole number such as 1, or a percentage such as "25%".',
                at=manifest,
                field=f"{path}.{name}",
            )
    if all(block.get(name) in (0, "0%") for name in SAFE_PACE):
        yield NO_PACE(
            "No rollout could proceed like that, so the controller takes one machine away anyway.",
            "Set maxSurge to 1 to keep the pool whole, or maxUnavailable to 1 to accept the gap.",
            at=manifest,
            field=path,
        )
