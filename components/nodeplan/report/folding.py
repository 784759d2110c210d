"""Turns entries into the items of the document, and tells a change that repeats only once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nodeplan.model.values import replace
from nodeplan.model.words import counted
from nodeplan.report.entries import Entry
from nodeplan.report.sections import Block, Item, Line, Members


def alone(entry: Entry) -> Item:
    return Item(
        symbol=entry.verb.symbol,
        tone=entry.tone,
        verb=entry.verb.past,
        title=entry.title,
        headline=entry.headline,
        harmful=entry.harmful,
        lines=_flat(entry.blocks),
    )


def folded(entries: Sequence[Entry]) -> Iterator[Item]:
    """Folds those of a kind whose fields change alike. A dangerous one is always read by name."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    for position, entry in enumerate(entries):
        key = position if entry.tone == "danger" else (entry.verb, entry.kind, entry.fields)
        alike[key].append(entry)
    for same in alike.values():
        apart = [alone(entry) for entry in same]
        if len(same) > 1 and _height([together := _together(same)]) < _height(apart):
            yield together
        else:
            yield from apart


def _height(items: Iterable[Item]) -> int:
    return sum(1 + len(item.body) for item in items)


def _flat(blocks: Iterable[Block]) -> tuple[Line, ...]:
    return tuple(line for block in blocks for line in block)


def _together(entries: Sequence[Entry]) -> Item:
    first = entries[0]
    rest = [[_at_top(block) for block in e.blocks if not block[0].name] for e in entries]
    uses = Counter(block for blocks in rest for block in set(blocks))
    shared = [block for block in rest[0] if uses[block] == len(entries)]
    is_uniform = len({entry.headline for entry in entries}) == 1
    labels: dict[tuple[str, Block], list[str]] = defaultdict(list)
    for entry, blocks in zip(entries, rest, strict=True):
        own = _flat(block for block in blocks if block not in shared)
        labels["" if is_uniform else entry.headline, own].append(entry.label)
    return replace(
        alone(first),
        title=counted(len(entries), first.kind),
        headline=f"each: {first.headline}" if is_uniform and first.headline else first.verb.past,
        lines=(*first.fields, *_flat(shared)),
        members=tuple(
            Members(tuple(names), headline, own) for (headline, own), names in labels.items()
        ),
    )


def _at_top(block: Block) -> Block:
    return tuple(line.moved(-block[0].depth) for line in block)
