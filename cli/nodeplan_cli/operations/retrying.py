"""Repeats a run of the engine whose failure may pass."""

from __future__ import annotations

import re
from collections.abc import Callable

from nodeplan.cluster import retrying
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

    def choose_pause(outcome: Outcome, tries: int) -> float | None:
        is_final = outcome.succeeded or tries > len(_PAUSES) or has_given_up()
        return None if is_final or not may_pass(outcome) else _PAUSES[tries - 1]

    return retrying.retry(
        first, again, choose_pause, lambda outcome, pause: announce(outcome.problems[0], pause)
    )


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
