"""Repeats a run of the engine whose failure may pass."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import chain

from nodeplan.model.diagnostics import Diagnostic
from nodeplan_cli.engine.failures import ENGINE_FAILED
from nodeplan_cli.engine.updates import Outcome

_PAUSES = (1, 5, 15)

# The provider passes on a server's words without its status, and a proxy may say anything. So the
# refusals that last are listed, and any other failure of a write that passed its dry run may pass.
_LASTING = re.compile(
    r"forbidden|unauthorized|provide credentials|getting credentials|denied|is invalid|"
    r"already exists|conflict|not declared in schema|x509|kubeconfig|timed out waiting|cancel",
    re.IGNORECASE,
)


def retry(
    first: Outcome,
    again: Callable[[], Outcome],
    *,
    has_given_up: Callable[[], bool],
    announce: Callable[[Diagnostic, float], None],
) -> Outcome:
    """Gives the last outcome. `announce` hears of each failure, and of the pause after it."""
    if first.succeeded:
        return first
    import tenacity  # Most runs succeed, and need not wait for it.

    def last(state: tenacity.RetryCallState) -> Outcome:
        assert state.outcome is not None
        outcome: Outcome = state.outcome.result()
        return outcome

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(
            lambda outcome: not outcome.succeeded and not has_given_up() and may_pass(outcome)
        ),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES)),
        stop=tenacity.stop_after_attempt(len(_PAUSES) + 1),
        before_sleep=lambda state: announce(last(state).problems[0], state.upcoming_sleep),
        retry_error_callback=last,
    )
    outcomes = chain([first], iter(again, None))
    return retrying(outcomes.__next__)


def may_pass(outcome: Outcome) -> bool:
    """Whether another run may succeed: only if writes of our own objects, and no more, failed."""
    ours = {event.address for event in outcome.events if event.is_ours}
    return (
        bool(outcome.problems)
        and not outcome.interrupted
        and all(
            each.code == ENGINE_FAILED.name
            and each.object in ours
            and not _LASTING.search(each.detail)
            for each in outcome.problems
        )
    )
