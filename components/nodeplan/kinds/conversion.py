"""Follows the fields that were sent in one API version to their places in another.

The state and `managedFields` keep the paths of the version that was written. The server converts
them, and so removes a field that is no longer sent, wherever it has gone. Only the server knows the
conversion, so a field is recognised here by its name or its value.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nodeplan.model.manifest import Steps
from nodeplan.model.values import Struct


class Moves(Struct, frozen=True):
    """What a conversion did with the fields that were sent."""

    targets: frozenset[Steps] = frozenset()
    """Where the fields that were sent are now, if that is another place."""
    complete: bool = True
    """False if some field that was sent could not be found again."""


def follow_fields(sent: Mapping[Steps, Any], stored: Mapping[Steps, Any]) -> Moves:
    """Finds where a conversion has moved fields. Both arguments map paths to values."""
    arrived = {steps: value for steps, value in stored.items() if steps not in sent}
    targets, complete = set(), True
    for steps, value in sent.items():
        if steps in stored or value in ({}, []):
            continue
        likeness = {at: _rate_likeness(steps, value, at, found) for at, found in arrived.items()}
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best is not None and likeness[best][0]:
            targets.add(best)
        else:
            complete = False
    return Moves(frozenset(targets), complete)


def _rate_likeness(old: Steps, was: Any, new: Steps, now: Any) -> tuple[int, int]:
    """How strongly name and value agree, then how much of the path does."""
    # A name may gain a unit, as a duration does that becomes a number of seconds.
    named = isinstance(old[-1], str) and str(new[-1]).startswith(old[-1])
    # Equal numbers and switches are too common to prove anything alone.
    equal = was == now and (named or isinstance(was, str | list))
    return 2 * named + equal, len({*old} & {*new})
