"""What plain `pulumi` shows of a run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pulumi

from nodeplan.model.diagnostics import Diagnostic
from nodeplan.model.plan import Plan, PoolPlan
from nodeplan.stack.handoff import Waiting


def _safe(text: str) -> str:
    """Text from a manifest or controller must not act on a terminal or on Pulumi's colours."""
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    return shown.replace("<{%", "<{ %").replace("##[", "# #[").replace("\n::", "\n: :")


def _impact(pool: PoolPlan) -> str:
    def figures(measure: str) -> str:
        values = (getattr(each, measure) for each in (pool.before, pool.lowest, pool.after))
        return " -> ".join("unknown" if value is None else f"{value:g}" for value in values)

    return (
        f"{pool.kind} {pool.label} ({pool.impact}): {pool.headline}. "
        f"Before, lowest and after: nodes {figures('nodes')}; vCPUs {figures('vcpus')}"
    )


def show(plan: Plan, shown: set[str]) -> None:
    """Logs each pool's impact and the warnings, less what an earlier round has shown."""
    impacts = (_impact(pool) for pool in plan.pools if pool.headline)
    warnings = (str(each) for each in plan.diagnostics if each.severity == "warning")
    for log, lines in ((pulumi.log.info, impacts), (pulumi.log.warn, warnings)):
        if fresh := [line for line in lines if line not in shown]:
            shown.update(fresh)
            log(_safe("\n".join(fresh)))


def waiting(news: Waiting) -> None:
    state = "ready" if news.ready else f"waiting: {news.message}"
    pulumi.log.info(_safe(f"{news.address}: {state}"), ephemeral=True)


def failure(diagnostics: Iterable[Diagnostic]) -> str:
    return _safe("\n".join(map(str, diagnostics)))


def conclude(plan: Plan, unfinished: Sequence[str]) -> None:
    if plan.missing_consent:
        pulumi.log.warn(
            f"This loses machines, so `pulumi up` refuses it until the stack config "
            f"nodeplan:allowDestroy lists: {', '.join(plan.missing_consent)}"
        )
    if unfinished:
        pulumi.log.info(f"One more `pulumi up` finishes with {', '.join(unfinished)}.")
