"""What an apply writes down about itself, as the messages of Pulumi's updates.

A message is a heading, then for each pool a line for people and a line of JSON. It is fixed before
its update starts, so an end that it could not foresee is added by an update that changes nothing.
"""

from __future__ import annotations

import getpass
import json
import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate

from nodeplan.model.values import Struct, field, replace
from nodeplan.model.words import format_list

SOFTWARE = ("version", "machine_type", "image")
"""What is noted of a pool's machines."""

_LONGEST = 100_000
"""In bytes. A message is one argument of a command, whose length the system limits."""
_HEAD = re.compile(r"(nodeplan \w+) by (.*), run (\w+)(?:, at (\S+Z))?(?:, (\w+))?")
_POOL = re.compile(r"^(\S+/.+?): ([a-z-]+): (.*)$(?:\n  (\{.*\})$)?", re.MULTILINE)
_RUN = secrets.token_hex(4)


def find_operator() -> str:
    """Names the user. In a pipeline that is who started it: the account is the runner's."""
    actor = os.environ.get("GITHUB_ACTOR") or os.environ.get("GITLAB_USER_LOGIN")
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return actor or getpass.getuser()
    return "an unnamed user"


def format_time(time: datetime | None = None) -> str:
    return (time or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class PoolEvent(Struct, frozen=True):
    address: str
    impact: str
    headline: str
    result: str | None = None
    """None where nothing more than the plan is known."""
    before: Mapping[str, str] = field(default_factory=dict)
    after: Mapping[str, str] = field(default_factory=dict)
    """Its SOFTWARE, as far as that is known."""

    def __str__(self) -> str:
        facts = {"result": self.result, "before": self.before, "after": self.after}
        return f"{self.address}: {self.impact}: {self.headline}\n  {json.dumps(facts)}"


class Entry(Struct, frozen=True, kw_only=True):
    command: str
    by: str = field(default_factory=find_operator)
    run: str = _RUN
    """Joins the passes of one apply."""
    at: str | None = field(default_factory=format_time)
    ending: str | None = None
    """The result of the whole apply, in an entry that was added afterwards."""
    pools: Sequence[PoolEvent] = ()

    def __str__(self) -> str:
        heading = f"{self.command} by {self.by}, run {self.run}, at {self.at}"
        lines = [heading + (f", {self.ending}" if self.ending else ""), *map(str, self.pools)]
        sizes = accumulate(len(line.encode()) + 1 for line in lines)
        return format_list(lines, sum(size <= _LONGEST for size in sizes), "\n")

    @classmethod
    def parse(cls, text: str) -> Entry | None:
        """Reads a message. None if it is not nodeplan's."""
        if not (head := _HEAD.match(text)):
            return None
        command, by, run, at, ending = head.groups()
        pools = [_parse_event(*each) for each in _POOL.findall(text)]
        return cls(command=command, by=by, run=run, at=at, ending=ending, pools=pools)

    def sign_pools(self) -> dict[str, str]:
        """Gives each pool's part, which goes out with its writes, and so outlives a killed run."""
        return {pool.address: str(replace(self, pools=[pool])) for pool in self.pools}


def _parse_event(address: str, impact: str, headline: str, facts: str) -> PoolEvent:
    with suppress(ValueError, KeyError, TypeError):
        given = json.loads(facts)
        before, after = dict(given["before"]), dict(given["after"])
        return PoolEvent(address, impact, headline, given["result"], before, after)
    return PoolEvent(address, impact, headline)


def merge_pool_events(entries: Iterable[Entry]) -> list[PoolEvent]:
    """Gives, for each pool, the last that these entries say."""
    return list({pool.address: pool for entry in entries for pool in entry.pools}.values())
