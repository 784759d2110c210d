"""What a pool's change does to the workloads on it, in a few lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nodeplan.model.plan import Finding, Workloads
from nodeplan.report.amounts import counted
from nodeplan.report.lines import SEE_VERBOSE, Block, Line
from nodeplan.report.plain import printable

SUMMARIES = frozenset({"workloads-at-risk"})
"""The warnings that only sum up what `harm` says."""

_SHOWN_OF_EACH = 3


def evictions(workloads: Workloads | None) -> Iterator[Block]:
    if workloads is None:
        return
    pods = f"{'' if workloads.exact else 'up to '}{counted(workloads.evicted, 'pod')}"
    owners = f" of {counted(workloads.owners, 'workload')}" if workloads.owners else ""
    bare = f", {workloads.undrained} without a drain" if workloads.undrained else ""
    yield (Line(f"evicts {pods}{owners}{bare}" if workloads.evicted else "evicts no pods"),)


def harm(workloads: Workloads | None, *, verbose: bool) -> Iterator[Block]:
    if workloads is None:
        return
    if workloads.shortfall:
        yield (Line(printable(f"! not all pods fit: {workloads.shortfall}"), "caution"),)
    sorts: list[tuple[tuple[Finding, ...], Callable[[Finding], str], str]] = [
        (workloads.stranded, _stranded, "workload"),
        (workloads.blocked, _blocked, "obstacle"),
        (workloads.bypassed, str, "budget"),
        (workloads.data_lost, str, "workload"),
    ]
    for findings, words, noun in sorts:
        shown = findings if verbose else findings[:_SHOWN_OF_EACH]
        lines = [Line(printable(f"! {words(each)}"), "caution") for each in shown]
        if rest := len(findings) - len(shown):
            lines.append(
                Line(f"and {counted(rest, f'more {noun}')} {SEE_VERBOSE}", "quiet", depth=1)
            )
        if lines:
            yield tuple(lines)


def _stranded(finding: Finding) -> str:
    fit = ("fits" if finding.pods == 1 else "fit") if finding.certain else "may fit"
    return f"{counted(finding.pods, 'pod')} {fit} nowhere: {finding}"


def _blocked(finding: Finding) -> str:
    return f"the drain {'would' if finding.certain else 'may'} block: {finding}"
