"""Holds what the ledger says that a run did to what its plan showed, and to what it said last."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from tests.explorer.script import name_in


@dataclass(frozen=True)
class Violation:
    rule: str
    name: str
    """The pool, or "" for the stack."""
    detail: str

    def __str__(self):
        return f"{self.rule}: {self.name or 'the stack'} {self.detail}"


@dataclass(frozen=True, kw_only=True)
class Record:
    """One run, from its reviewed plan until the cloud had come to rest after it."""

    plan: dict
    code: int = 0
    said: str = ""
    own: list = field(default_factory=list)
    """The ledger's entries, but for those of others and of machines that never were in service."""
    late: list = field(default_factory=list)
    """Those of them that came after the run had ended."""
    start: Counter = field(default_factory=Counter)
    end: Counter = field(default_factory=Counter)
    """The machines in service in each pool."""
    sound: Counter = field(default_factory=Counter)
    """The same, when there last was no obstacle."""
    simulated: frozenset = frozenset()
    """The pools whose machines the ledger knows."""
    touched: frozenset = frozenset()
    """The pools that others acted on during the run."""
    consented: frozenset = frozenset()
    """The pools that had consent which was not used up, or a limit of their own."""

    @property
    def pools(self):
        return {name_in(pool["name"]): pool for pool in self.plan["pools"]}

    @property
    def is_refused(self):
        errors = (each for each in self.plan["diagnostics"] if each["severity"] == "error")
        return bool(self.plan["missing_consent"] or any(errors))

    def count(self, event):
        return Counter(name_in(each.pool) for each in self.own if each.event == event)


def judge(record):
    checks = (_check_losses, _check_lowest_points, _check_drains, _check_consent, _check_last_lines)
    return [violation for check in checks for violation in check(record)]


def allowance(pool):
    """The most machines that a pool's plan lets go. What it calls unknown may be any number."""
    impact, before, after = pool["impact"], pool["before"]["nodes"], pool["after"]["nodes"]
    if impact in ("none", "grow"):
        return 0
    if impact in ("recreate", "destroy") and before is not None:
        # `before` leaves out what is retiring, which the headline counts.
        said = map(int, re.findall(r"DESTROYS (?:the )?(\d+)", pool.get("headline", "")))
        grown = map(int, re.findall(r"up to (\d+) go if it has grown", pool.get("headline", "")))
        return max(before, pool["nodes_replaced"] or 0, sum(said), *grown)
    if None in (before, after, pool["nodes_replaced"]):
        return math.inf
    shrunk, replaced = max(before - after, 0), pool["nodes_replaced"]
    most = max(replaced, shrunk) if impact == "rotate" else replaced + shrunk
    if pool["autoscale"] and impact in ("roll", "rotate"):
        return max(most, pool["autoscale"]["max"] or math.inf)
    return most


def _replaced_first(pool):
    """What the edit of a class may replace before the pool's own change is written."""
    said = re.search(r"before that, the edit to \S+ may replace (\d+|an unknown)", pool["headline"])
    return 0 if not said else int(said[1]) if said[1].isdecimal() else math.inf


def _check_losses(record):
    for name, lost in record.count("lost").items():
        pool = record.pools.get(name)
        if record.is_refused:
            yield Violation("lost", name, f"lost {lost} machines under a plan that was refused")
        elif pool is None:
            yield Violation("lost", name, f"lost {lost} machines, and is not in the plan")
        elif lost > allowance(pool) + _replaced_first(pool):
            shown = f"{pool['impact']} ({pool['headline']})"
            yield Violation("lost", name, f"lost {lost} machines, where the plan showed {shown}")


def _check_lowest_points(record):
    """No pool, and not the stack, is taken below the plan's lowest point.

    A pool that others have moved counts as it was planned. So do machines that never came up.
    """
    if record.is_refused:
        return
    pools = {
        name: pool for name, pool in record.pools.items() if pool["lowest"]["nodes"] is not None
    }
    judged = (pools.keys() & record.simulated) - record.touched
    level = {n: max(p["before"]["nodes"] or 0, p["after"]["nodes"] or 0) for n, p in pools.items()}
    for name in judged:
        never_up = max((pools[name]["before"]["nodes"] or 0) - record.sound[name], 0)
        level[name] = record.start[name] + never_up
    capacity, found = record.plan["capacity"], {}
    for entry in record.own:
        if (name := name_in(entry.pool)) not in judged:
            continue
        level[name] += entry.ready_change
        if entry.ready_change >= 0 or entry.event == "released":
            continue
        if level[name] < pools[name]["lowest"]["nodes"]:
            found[name] = level[name], pools[name]["lowest"]["nodes"]
        elif sum(level.values()) < (capacity["lowest"]["nodes"] or 0):
            found[""] = sum(level.values()), capacity["lowest"]["nodes"]
    for name, (reached, shown) in found.items():
        if name or len(found) == 1:
            yield Violation("lowest", name, f"fell to {reached}, where the plan showed {shown}")


def _check_drains(record):
    """A machine goes undrained only where the plan warns about its pool, and promises no drain."""
    plan = record.plan
    warned = {name_in(each["object"]) for each in plan["diagnostics"]}
    promised = {name_in(c["pool"]) for c in plan["changes"] if "drained first" in c["reason"]}
    undrained = (each for each in record.own if each.event == "lost" and not each.drained)
    for name, count in Counter(name_in(each.pool) for each in undrained).items():
        is_shown = record.pools.get(name, {}).get("impact", "none") != "none"
        if is_shown and not record.is_refused and (name in promised or name not in warned):
            yield Violation("undrained", name, f"lost {count} machines without a drain")


def _check_consent(record):
    """Without consent, no pool loses all its machines, or over 2 and over half of its capacity."""
    for name, lost in record.count("lost").items():
        pool = record.pools.get(name)
        if not pool or record.is_refused or name in record.consented | record.touched:
            continue
        moments = [pool[moment] for moment in ("before", "lowest", "after")]
        measure = "nodes" if any(each["vcpus"] is None for each in moments) else "vcpus"
        before, *later = (each[measure] for each in moments)
        is_halved = None not in (before, *later) and min(later) < before / 2
        # Halfway through a rotation, a pool has more than it needs.
        is_doubled = pool["impact"] == "rotate" and "retires" in pool["headline"]
        if pool["needs_consent"] or (lost > 2 and is_halved and not is_doubled):
            yield Violation("consent", name, f"lost {lost} with no consent: {pool['headline']}")


def _check_last_lines(record):
    said, lost, made = record.said, record.count("lost"), record.count("created")
    for listed in re.findall(r"Not started: (.*)", said):
        for name in {*map(name_in, listed.split(", "))} & (lost + made).keys() - record.touched:
            yield Violation("untrue", name, "is said not to have started, and its machines changed")
    if lost and re.search(r"nothing changed|Nothing was applied", said):
        yield Violation("untrue", min(lost), "lost machines, where nothing is said to have changed")
    if record.code or not re.search(r"^Done in .* Ready\.$", said, re.M):
        return
    for name in {name_in(each.pool) for each in record.late if each.event == "lost"}:
        goes_on = record.pools.get(name, {}).get("outlasts_apply") and "goes on replacing" in said
        if name not in record.touched and not goes_on:
            yield Violation("untrue", name, "was called ready, and went on losing machines")
    for name, pool in record.pools.items():
        after, is_left = pool["after"]["nodes"], pool["held"] or record.plan["partial"]
        is_judged = name in record.simulated - record.touched and after is not None
        if is_judged and not is_left and not pool["autoscale"] and record.end[name] < after:
            yield Violation("untrue", name, f"was called ready with {record.end[name]} of {after}")
    if total := re.search(
        r"That takes the stack to (\d+) .*?(?:with (\d+) replaced)?\.$", said, re.M
    ):
        replaced = (lost & made).total()
        if replaced > int(total[2] or 0):
            yield Violation("untrue", "", f"had {replaced} replaced, and was told: {total[0]}")
