"""A stack's applies. They are kept as the messages of Pulumi's own updates, and nowhere else."""

from __future__ import annotations

import getpass
import os
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from nodeplan.model.address import Address
from nodeplan.model.diagnostics import NodeplanError
from nodeplan.model.plan import Plan
from nodeplan.model.words import listed
from nodeplan.plan.consent import ambiguous
from nodeplan_cli.operations.stored import Stored

_MOST_POOLS = 300
"""A message is one argument of a command, whose length the system limits."""
_HEAD = re.compile(r"(nodeplan \w+) by (.*), run (\w+)")
_POOL = re.compile(r"^(\S+/.+?): ([a-z-]+): (.*)$", re.MULTILINE)
_RUN = secrets.token_hex(4)
"""Joins the passes of one apply."""


@dataclass(frozen=True)
class PoolEvent:
    address: str
    impact: str
    headline: str


@dataclass(frozen=True, kw_only=True)
class Apply:
    started: str
    ended: str | None
    by: str | None
    command: str
    commit: str | None
    uncommitted_changes: bool
    result: str
    pools: tuple[PoolEvent, ...] | None
    """What its plan said. None for plain Pulumi, which records only how many resources changed."""
    resources: Mapping[str, int]


def operator() -> str:
    """Who runs this: in a pipeline, whoever started it, as the account is the runner's."""
    actor = os.environ.get("GITHUB_ACTOR") or os.environ.get("GITLAB_USER_LOGIN")
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return actor or getpass.getuser()
    return "an unnamed user"


def message(plan: Plan, verb: str) -> str:
    changed = {change.pool_address for change in plan.changes}
    lines = [
        f"{pool.address}: {pool.impact}: {' '.join(pool.headline.split()) or 'changes settings'}"
        for pool in sorted(plan.pools, key=lambda pool: not pool.needs_consent)
        if pool.address in changed or pool.impact != "none"
    ]
    heading = f"nodeplan {verb} by {operator()}, run {_RUN}"
    return listed([heading, *lines], 1 + _MOST_POOLS, "\n")


def applies(stored: Stored, pool: str | None) -> list[Apply]:
    """Newest first. With `pool`, those that changed it, and those that may have."""
    found = list(_applies(stored.backend.history())) if stored.exists else []
    if pool is None:
        return found
    addresses = {Address.parse(event.address) for each in found for event in each.pools or ()}
    meant = [each for each in addresses if pool in (str(each), *each.short_forms)]
    if len(meant) > 1:
        raise NodeplanError(ambiguous(pool, "the command", meant))
    narrowed = (
        replace(each, pools=tuple(e for e in each.pools if e.address in map(str, meant)))
        if each.pools is not None
        else each
        for each in found
    )
    return [each for each in narrowed if each.pools != ()]


def _applies(updates: list[dict[str, Any]]) -> Iterator[Apply]:
    def run(update: Mapping[str, Any]) -> object:
        head = _HEAD.match(update.get("message") or "")
        return head[3] if head else id(update)

    changing = (each for each in updates if each["kind"] in ("update", "destroy"))
    for _, group in groupby(changing, run):
        passes = list(group)
        last, counts = passes[0], Counter[str]()
        text, environment = last.get("message") or "", last.get("environment") or {}
        head, verb = _HEAD.match(text), "up" if last["kind"] == "update" else "destroy"
        for each in passes:
            counts.update(each.get("resourceChanges") or {})
        yield Apply(
            started=passes[-1]["startTime"],
            ended=last.get("endTime"),
            by=head[2] if head else None,
            command=head[1] if head else f"pulumi {verb}",
            commit=environment.get("git.head"),
            uncommitted_changes=environment.get("git.dirty") == "true",
            result=last["result"],
            pools=tuple(PoolEvent(*line) for line in _POOL.findall(text)) if head else None,
            resources={name: count for name, count in counts.items() if name != "same"},
        )
