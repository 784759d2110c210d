"""YAML and JSON text as plain values, with the line of every field."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from nodeplan.files.faults import LIMIT, MAX_DEPTH, SYNTAX, explained, too_deep
from nodeplan.files.scalars import key_text, resolve
from nodeplan.model.diagnostics import Diagnostic, error, warning
from nodeplan.model.manifest import Steps

DUPLICATE_KEY = error("duplicate-key", "Key is written twice")
KEY_CHANGED = warning("key-not-as-written", "Key is not read as it is written")
MERGE_OVERRIDES = warning("merge-overrides-key", "A merge replaces the key above it")
DAMAGED_TEXT = warning("damaged-text", "Text has a character that could not be read")

MAX_ALIASED_VALUES = 1_000_000
CHARACTERS_PER_VALUE = 32

_TAG = "tag:yaml.org,2002:"
_TYPED = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_SEPARATOR = re.compile(r"^(?=---(?:\s|$))", re.M)
_PREAMBLE = re.compile(r"^\ufeff|^%YAML .*(?=\n---)", re.M)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Document:
    """A value without its null fields. `lines[()]` is where it starts."""

    value: Any
    lines: dict[Steps, int]
    warnings: list[Diagnostic]
    """Surprises that matter only if the document holds something of ours."""


def parse(text: str, file: str) -> tuple[list[Document], list[Diagnostic]]:
    """The documents that are not empty, and the errors. A bad document does not hide the rest."""
    parser = _Parser(file)
    text = _PREAMBLE.sub("", text)
    first_line = 1
    # kubectl splits at `---` before it parses, so an anchor does not outlive its document.
    for chunk in _SEPARATOR.split(text):
        complete = len(parser.documents)
        try:
            bare = chunk.removeprefix("---")
            parser.read(_json_events(bare) if _is_json(bare) else _yaml_events(chunk), first_line)
        except yaml.YAMLError as failure:
            # The lines above the fault may look like a whole document, but they are a fragment.
            del parser.documents[complete:]
            parser.errors.append(explained(failure, chunk, file, first_line))
        except _Refusal as refusal:
            parser.errors.append(refusal.diagnostic)
            if refusal.diagnostic.code == LIMIT.name:
                return [], parser.errors
        first_line += chunk.count("\n")
    return parser.documents, parser.errors


_Events = Iterable[tuple[Any, int]]
"""Parser events, each with its line counted from zero."""


def _yaml_events(text: str) -> _Events:
    events: Iterable[Any] = yaml.parse(text, yaml.CSafeLoader)
    return ((event, event.start_mark.line) for event in events)


def _is_json(text: str) -> bool:
    """Whether the text is one or more JSON objects, as `jq` prints them."""
    text, end = text.strip(), 0
    try:
        while text.startswith("{", end):
            end = json.JSONDecoder().raw_decode(text, end)[1]
            end = _SPACE.match(text, end).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError):
        return False
    return end == len(text)


def _json_events(text: str) -> _Events:
    """A YAML parser would refuse a second object, and the escapes that JSON uses for emoji."""
    line = 0
    for token in (found[0] for found in _JSON_TOKEN.finditer(text)):
        if token == "\n":
            line += 1
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True), line
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True), line
        elif token in "]}":
            yield yaml.CollectionEndEvent(), line
        elif token.startswith('"'):
            value = json.loads(token).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield yaml.ScalarEvent(None, None, (False, True), value), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token), line


class _Refusal(Exception):
    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


class _Node(NamedTuple):
    """A scalar, a list of nodes or a map of nodes. Aliases share one, so it is cheap to weigh."""

    value: Any
    line: int
    weight: int = 1
    depth: int = 0
    written: str | None = None
    """The text of an unquoted scalar."""


@dataclass
class _Open:
    start: Any
    line: int
    children: list[_Node] = field(default_factory=list)


class _Parser:
    def __init__(self, file: str) -> None:
        self.file = file
        self.documents: list[Document] = []
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.aliased = 0

    def read(self, events: _Events, first_line: int) -> None:
        self.warnings = []
        anchors: dict[str, _Node] = {}
        stack: list[_Open] = []
        for event, offset in events:
            line = first_line + offset
            if isinstance(event, yaml.ScalarEvent):
                node, anchor = self.scalar(event, line), event.anchor
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Open(event, line))
                self.limit_depth(len(stack), line)
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                closed = stack.pop()
                node, anchor = self.collection(closed, top=not stack), closed.start.anchor
            elif isinstance(event, yaml.AliasEvent):
                node, anchor = self.alias(str(event.anchor), anchors, line), None
                self.limit_depth(len(stack) + node.depth, line)
            else:
                continue
            if anchor:
                anchors[anchor] = node
            if stack:
                stack[-1].children.append(node)
            elif node.value is not None:
                lines: dict[Steps, int] = {}
                self.documents.append(Document(_plain(node, (), lines), lines, self.warnings))
                self.warnings = []

    def refusal(self, detail: str, fix: str, line: int) -> _Refusal:
        return _Refusal(SYNTAX(detail, fix, file=self.file, line=line))

    def limit_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise _Refusal(too_deep(self.file, line))

    def alias(self, name: str, anchors: dict[str, _Node], line: int) -> _Node:
        if name not in anchors:
            detail = f"*{name} refers to no value that is complete by this line."
            fix = f"Define &{name} earlier in the same document or, if it is text, quote it."
            raise self.refusal(detail, fix, line)
        self.aliased += anchors[name].weight
        if self.aliased > MAX_ALIASED_VALUES:
            detail = f"Its aliases expand to more than {MAX_ALIASED_VALUES:,} values."
            fix = "Use fewer aliases, or split the file."
            raise _Refusal(LIMIT(detail, fix, file=self.file, line=line))
        return anchors[name]._replace(line=line)

    def scalar(self, event: yaml.ScalarEvent, line: int) -> _Node:
        text, tag = event.value, (event.tag or "").removeprefix(_TAG)
        weight = 1 + len(text) // CHARACTERS_PER_VALUE
        if "\ufffd" in text:
            detail = "It is read as U+FFFD. The file is probably in a Windows or Latin encoding."
            fix = "Save the file as UTF-8, and check the text."
            self.warnings.append(DAMAGED_TEXT(detail, fix, file=self.file, line=line))
        if not tag and event.implicit[0]:
            return _Node(resolve(text), line, weight, written=text)
        try:
            return _Node(_tagged(tag, text), line, weight)
        except ValueError:
            raise self.refusal(f"The value is not a !!{tag}.", "Remove the tag.", line) from None

    def collection(self, closed: _Open, *, top: bool) -> _Node:
        children = closed.children
        is_list = isinstance(closed.start, yaml.SequenceStartEvent)
        return _Node(
            children if is_list else self.mapping(children, top=top),
            closed.line,
            1 + sum(child.weight for child in children),
            1 + max((child.depth for child in children), default=0),
        )

    def mapping(self, children: list[_Node], *, top: bool) -> dict[str, _Node]:
        fields: dict[str, _Node] = {}
        written: dict[str, int] = {}
        for key, item in zip(children[::2], children[1::2], strict=True):
            if key.written == "<<":
                merged = self.merged(item)
                self.warnings.extend(self.overridden(merged, written, key.line))
                fields |= merged
                continue
            name = self.key(key)
            if name in written:
                detail = f"{name} is also set on line {written[name]}."
                if top and name in ("apiVersion", "kind"):
                    fix = "If another object starts here, put a line with --- before it."
                    raise _Refusal(DUPLICATE_KEY(detail, fix, file=self.file, line=key.line))
                fix = "Keep one of them."
                self.errors.append(DUPLICATE_KEY(detail, fix, file=self.file, line=key.line))
            written[name] = key.line
            fields[name] = item if item.line == key.line else item._replace(line=key.line)
        return fields

    def key(self, key: _Node) -> str:
        if key.value is None:
            raise self.refusal("A key is empty or null.", "Name it, or quote it.", key.line)
        if isinstance(key.value, dict | list):
            fix = "If this is a {{ template }}, render the file first; if it is text, quote it."
            raise self.refusal("A map or list stands where a key belongs.", fix, key.line)
        name = key_text(key.value)
        if key.written not in (None, name):
            detail, fix = f"Unquoted, {key.written} is read as {name}.", "Put the key in quotes."
            self.warnings.append(KEY_CHANGED(detail, fix, file=self.file, line=key.line))
        return name

    def merged(self, item: _Node) -> dict[str, _Node]:
        fields: dict[str, _Node] = {}
        for source in item.value if isinstance(item.value, list) else [item]:
            if not isinstance(source.value, dict):
                fix = "Merge a map, or a list of maps."
                raise self.refusal("<< is not followed by a map.", fix, source.line)
            fields |= {name: node for name, node in source.value.items() if name not in fields}
        return fields

    def overridden(
        self, merged: dict[str, _Node], written: dict[str, int], line: int
    ) -> Iterator[Diagnostic]:
        for name in (name for name in merged if name in written):
            detail = f"As in kubectl, the merged {name} wins over the one on line {written[name]}."
            fix = "Move << above the keys that are meant to win."
            yield MERGE_OVERRIDES(detail, fix, file=self.file, line=line)


def _tagged(tag: str, text: str) -> Any:
    if tag == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if tag not in _TYPED:
        return text
    if type(value := resolve(text)) not in _TYPED[tag]:
        raise ValueError(text)
    return value


def _plain(node: _Node, at: Steps, lines: dict[Steps, int]) -> Any:
    lines[at] = node.line
    if isinstance(node.value, dict):
        items = ((name, _plain(item, (*at, name), lines)) for name, item in node.value.items())
        return {name: value for name, value in items if value is not None}
    if isinstance(node.value, list):
        return [_plain(item, (*at, index), lines) for index, item in enumerate(node.value)]
    return node.value
