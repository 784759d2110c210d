"""Tells a change that repeats only once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nodeplan.report.amounts import counted
from nodeplan.report.entries import Entry, Verb
from nodeplan.report.lines import Block, Line, listed

_NAMED = 12


@dataclass(frozen=True)
class Group:
    """Entries of one kind whose fields change alike; most often just one."""

    entries: tuple[Entry, ...]
    title: str
    headline: str
    lines: tuple[Line, ...]

    @property
    def verb(self) -> Verb:
        return self.entries[0].verb

    @property
    def destructive(self) -> bool:
        return self.entries[0].destructive


def alone(entry: Entry) -> Group:
    return Group((entry,), entry.title, entry.headline, _flat(entry.blocks))


def folded(entries: Sequence[Entry]) -> Iterator[Group]:
    """A destructive change is never folded: each is read and consented to by name."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    for position, entry in enumerate(entries):
        alike[position if entry.destructive else (entry.verb, entry.kind, entry.fields)] += [entry]
    for same in alike.values():
        apart = [alone(entry) for entry in same]
        if len(same) > 1 and _height([together := _together(same)]) < _height(apart):
            yield together
        else:
            yield from apart


def _height(groups: Iterable[Group]) -> int:
    return sum(1 + len(group.lines) for group in groups)


def _flat(blocks: Iterable[Block]) -> tuple[Line, ...]:
    return tuple(line for block in blocks for line in block)


def _together(entries: Sequence[Entry]) -> Group:
    first = entries[0]
    rest = [[_at_top(block) for block in e.blocks if not block[0].name] for e in entries]
    uses = Counter(block for blocks in rest for block in set(blocks))
    shared = [block for block in rest[0] if uses[block] == len(entries)]
    is_uniform = len({entry.headline for entry in entries}) == 1
    members: dict[tuple[str, Block], list[str]] = defaultdict(list)
    for entry, blocks in zip(entries, rest, strict=True):
        own = _flat(block for block in blocks if block not in shared)
        members["" if is_uniform else entry.headline, own].append(entry.label)
    lines = [*first.fields, *_flat(shared)]
    for (headline, own), labels in members.items():
        # What has no row in the capacity table is named here or nowhere.
        has_rows = not own and all(e.pool and e.pool.impact != "none" for e in entries)
        names = listed(labels, _NAMED if has_rows else None)
        lines.append(Line(f"{names}: {headline}" if headline else names, "strong"))
        lines += (line.moved(1) for line in own)
    headline = f"{first.headline} (each)" if is_uniform and first.headline else first.verb.past
    return Group(tuple(entries), counted(len(entries), first.kind), headline, tuple(lines))


def _at_top(block: Block) -> Block:
    return tuple(line.moved(-block[0].depth) for line in block)
