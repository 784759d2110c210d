"""Decides whether a failed run of the engine is worth another."""

from __future__ import annotations

import re

from nodeplan_cli.engine.failures import ENGINE_FAILED
from nodeplan_cli.engine.updates import Outcome

PAUSES = (1, 5, 15)

# The provider passes on a server's words without its status, and a proxy may say anything. So the
# refusals that last are listed, and any other failure of a write that passed its dry run may pass.
_LASTING = re.compile(
    r"forbidden|unauthorized|provide credentials|getting credentials|denied|is invalid|"
    r"already exists|conflict|not declared in schema|x509|kubeconfig|timed out waiting|cancel",
    re.IGNORECASE,
)


def may_pass(outcome: Outcome) -> bool:
    """Whether another run may succeed: only if writes of our own objects, and no more, failed."""
    ours = {step.address for step in outcome.steps if step.is_ours}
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
