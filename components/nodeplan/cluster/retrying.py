"""Repeats what may fail for a passing cause."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar

T = TypeVar("T")


def retry(
    first: T,
    again: Callable[[], T],
    choose_pause: Callable[[T, int], float | None],
    announce: Callable[[T, float], object] = lambda *_: None,
) -> T:
    """Gives the last answer: `first`, or one of `again`.

    `choose_pause` is given an answer and the number of tries so far, and says None to stop.
    """
    if choose_pause(first, 1) is None:
        return first
    import tenacity  # Most runs meet no fault, and need not wait for it.

    def pause(state: Any) -> float | None:
        return choose_pause(state.outcome.result(), state.attempt_number)

    def before_sleep(state: Any) -> None:
        announce(state.outcome.result(), state.upcoming_sleep)

    retrying = tenacity.Retrying(
        retry=lambda state: pause(state) is not None,
        wait=lambda state: pause(state) or 0,
        before_sleep=before_sleep,
    )
    return retrying(chain([first], iter(again, None)).__next__)
