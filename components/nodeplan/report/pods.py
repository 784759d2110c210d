"""What a pool's change does to the workloads on it, in a few lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nodeplan.model.plan import Finding, Workloads
from nodeplan.model.words import count_rest, format_count
from nodeplan.report.plain import printable
from nodeplan.report.reader import Reader
from nodeplan.report.sections import Block, Line, alert

SUMMARIES = frozenset({"workloads-at-risk"})
"""The warnings that only sum up what `describe_harm` says."""

_SHOWN_OF_EACH = 3


def describe_evictions(workloads: Workloads | None, *, prominent: bool) -> Iterator[Block]:
    if workloads is None:
        return
    pods = f"{'' if workloads.exact else 'up to '}{format_count(workloads.evicted, 'pod')}"
    owners = f" of {format_count(workloads.owners, 'workload')}" if workloads.owners else ""
    bare = f", {workloads.undrained} without a drain" if workloads.undrained else ""
    said = f"evicts {pods}{owners}{bare}" if workloads.evicted else "evicts no pods"
    yield (Line(said, prominent=prominent or bool(bare)),)


def describe_harm(workloads: Workloads | None, reader: Reader) -> Iterator[Block]:
    if workloads is None:
        return
    if workloads.shortfall:
        yield (alert(printable(f"not all pods fit: {workloads.shortfall}")),)
    sorts: list[tuple[tuple[Finding, ...], Callable[[Finding], str], str]] = [
        (workloads.stranded, _describe_stranded, "workload"),
        (workloads.blocked, _describe_blocked, "obstacle"),
        (workloads.bypassed, str, "budget"),
        (workloads.data_lost, str, "workload"),
    ]
    for findings, words, noun in sorts:
        shown = findings if reader.verbose else findings[:_SHOWN_OF_EACH]
        lines = [alert(printable(words(each))) for each in shown]
        if rest := len(findings) - len(shown):
            more = f"{count_rest(rest, noun)} {reader.advice.see_all}"
            lines.append(Line(more, "quiet", depth=1, prominent=True))
        if lines:
            yield tuple(lines)


def _describe_stranded(finding: Finding) -> str:
    fit = ("fits" if finding.pods == 1 else "fit") if finding.certain else "may fit"
    return f"{format_count(finding.pods, 'pod')} {fit} nowhere: {finding}"


def _describe_blocked(finding: Finding) -> str:
    return f"the drain {'would' if finding.certain else 'may'} block: {finding}"
