"""Turns entries into the items of the document, and tells a change that repeats only once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nodeplan.model.values import replace
from nodeplan.model.words import format_count
from nodeplan.report.entries import Entry
from nodeplan.report.sections import Block, Item, Line, Members


def build_item(entry: Entry) -> Item:
    return Item(
        symbol=entry.verb.symbol,
        tone=entry.tone,
        verb=entry.verb.past,
        title=entry.title,
        headline=entry.headline,
        harmful=entry.harmful,
        lines=_flatten(entry.blocks),
    )


def fold(entries: Sequence[Entry]) -> Iterator[Item]:
    """Folds those of a kind whose fields change alike. A dangerous one is always read by name."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    for position, entry in enumerate(entries):
        key = position if entry.tone == "danger" else (entry.verb, entry.kind, _list_fields(entry))
        alike[key].append(entry)
    for same in alike.values():
        apart = [build_item(entry) for entry in same]
        if len(same) > 1 and _count_lines([together := _merge(same)]) < _count_lines(apart):
            yield together
        else:
            yield from apart


def _count_lines(items: Iterable[Item]) -> int:
    return sum(1 + len(item.body) for item in items)


def _flatten(blocks: Iterable[Block]) -> tuple[Line, ...]:
    return tuple(line for block in blocks for line in block)


def _merge(entries: Sequence[Entry]) -> Item:
    first = entries[0]
    rest = [[_outdent(block) for block in e.blocks if not block[0].name] for e in entries]
    uses = Counter(block for blocks in rest for block in set(blocks))
    shared = [block for block in rest[0] if uses[block] == len(entries)]
    is_uniform = len({entry.headline for entry in entries}) == 1
    labels: dict[tuple[str, Block], list[str]] = defaultdict(list)
    for entry, blocks in zip(entries, rest, strict=True):
        own = _flatten(block for block in blocks if block not in shared)
        labels["" if is_uniform else entry.headline, own].append(entry.label)
    return replace(
        build_item(first),
        title=format_count(len(entries), first.kind),
        headline=f"each: {first.headline}" if is_uniform and first.headline else first.verb.past,
        lines=(*_list_fields(first), *_flatten(shared)),
        members=tuple(
            Members(tuple(names), headline, own) for (headline, own), names in labels.items()
        ),
    )


def _list_fields(entry: Entry) -> tuple[Line, ...]:
    """Lists the lines that are about fields, as if no heading were above them."""
    return _flatten(_outdent(block) for block in entry.cause if block[0].name)


def _outdent(block: Block) -> Block:
    return tuple(line.indent(-block[0].depth) for line in block)
