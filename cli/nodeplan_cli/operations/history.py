"""A stack's applies: those in Pulumi's history, and those that left only their writes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nodeplan.model import marks
from nodeplan.model.address import Address
from nodeplan.model.diagnostics import UNCHECKED, Diagnostic, NodeplanError
from nodeplan.model.values import Struct, replace
from nodeplan.plan.consent import report_ambiguous
from nodeplan_cli.operations.journal import Entry, PoolEvent, merge_pool_events
from nodeplan_cli.operations.observing import survey
from nodeplan_cli.operations.stored import StoredStack

Update = Mapping[str, Any]


class Apply(Struct, frozen=True, kw_only=True):
    started: str
    ended: str | None
    by: str | None
    command: str
    commit: str | None
    uncommitted_changes: bool
    result: str
    pools: tuple[PoolEvent, ...] | None
    """None for plain Pulumi, which records only how many resources changed."""
    resources: Mapping[str, int]


class History(Struct, frozen=True):
    stack: str
    applies: Sequence[Apply]
    """Newest first."""
    diagnostics: Sequence[Diagnostic] = ()


def read_history(stored: StoredStack, pool: str | None) -> History:
    """Lists the applies; with `pool`, those that changed it, and those that may have."""
    if not stored.exists:
        return History(stored.stack.name, [])
    updates, notes = stored.backend.read_history(), []
    try:
        unended = find_unlisted(stored, updates)
    except NodeplanError as failure:
        cause, unended = failure.diagnostics[0], []
        detail = f"A killed apply may be missing, as the cluster was not read: {cause.detail}"
        notes.append(UNCHECKED(detail, cause.fix))
    as_updates = ({"kind": "refresh", "message": str(each)} for each in unended)
    found = list_applies([*as_updates, *updates])
    return History(stored.stack.name, _narrow_to(pool, found) if pool else found, notes)


def find_unlisted(stored: StoredStack, updates: Sequence[Update]) -> list[Entry]:
    """Finds the applies that have written to pools in a pass of which Pulumi has no record."""
    recorded = (Entry.parse(each.get("message") or "") for each in updates)
    known = {(entry.run, entry.at) for entry in recorded if entry}
    runs: dict[str, list[Entry]] = defaultdict(list)
    for live in (m for _, inputs in survey(stored).parts for m in inputs.live if inputs.owns(m)):
        if entry := Entry.parse(live.annotation(marks.LAST_APPLY) or ""):
            runs[entry.run].append(entry)
    found = []
    for entries in runs.values():
        last = max(entries, key=lambda entry: entry.at or "")
        if (last.run, last.at) not in known:
            pools = [replace(pool, result="written") for pool in merge_pool_events(entries)]
            found.append(replace(last, ending="unfinished", pools=pools))
    return found


def list_applies(updates: Sequence[Update]) -> list[Apply]:
    """Joins Pulumi's updates, which come newest first, into one apply for each run."""
    runs: dict[object, list[tuple[Update, Entry | None]]] = defaultdict(list)
    for update in reversed(updates):
        entry = Entry.parse(update.get("message") or "")
        if update["kind"] in ("update", "destroy") or (entry and entry.ending):
            runs[entry.run if entry else id(update)].append((update, entry))
    return sorted(map(_join, runs.values()), key=lambda each: each.started[:19])[::-1]


def _join(records: Sequence[tuple[Update, Entry | None]]) -> Apply:
    passes = [update for update, entry in records if not (entry and entry.ending)]
    entries = [entry for _, entry in records if entry]
    last, entry = passes[-1] if passes else {}, records[-1][1]
    result, around = (entry and entry.ending) or last["result"], last.get("environment") or {}
    counts = sum((Counter(each.get("resourceChanges") or {}) for each in passes), Counter[str]())
    usual = "done" if result == "succeeded" else None
    pools = tuple(replace(each, result=each.result or usual) for each in merge_pool_events(entries))
    plain = "pulumi destroy" if last.get("kind") == "destroy" else "pulumi up"
    return Apply(
        started=passes[0]["startTime"] if passes else entries[0].at or "",
        ended=None if result in ("killed", "unfinished") else last.get("endTime"),
        by=entry.by if entry else None,
        command=entry.command if entry else plain,
        commit=around.get("git.head"),
        uncommitted_changes=around.get("git.dirty") == "true",
        result=result,
        pools=pools if entry else None,
        resources={name: count for name, count in counts.items() if name != "same"},
    )


def _narrow_to(pool: str, found: Sequence[Apply]) -> list[Apply]:
    addresses = {Address.parse(event.address) for each in found for event in each.pools or ()}
    meant = [each for each in addresses if pool in (str(each), *each.short_forms)]
    if len(meant) > 1:
        raise NodeplanError(report_ambiguous(pool, "the command", meant))
    narrowed = (
        replace(each, pools=tuple(e for e in each.pools if e.address in map(str, meant)))
        if each.pools is not None
        else each
        for each in found
    )
    return [each for each in narrowed if each.pools != () or each.result == "killed"]
