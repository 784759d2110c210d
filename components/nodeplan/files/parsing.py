"""YAML and JSON text as plain values, with the line of every field."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import webencodings
import yaml

from nodeplan.files.faults import LIMIT, MAX_DEPTH, SYNTAX, explain_failure, refuse_depth
from nodeplan.files.lines import Layout, Lines
from nodeplan.files.scalars import resolve, spell_key
from nodeplan.model.diagnostics import Diagnostic, NodeplanError, error, warning
from nodeplan.model.manifest import compact
from nodeplan.model.values import Struct

DUPLICATE_KEY = error("duplicate-key", "Key is written twice")
KEY_CHANGED = warning("key-not-as-written", "Key is not read as it is written")
MERGE_OVERRIDES = warning("merge-overrides-key", "A merge replaces the key above it")
DAMAGED_TEXT = warning("damaged-text", "Text has a character that could not be read")

MAX_BYTES = 32 * 2**20
MAX_ALIASED_VALUES = 1_000_000
CHARACTERS_PER_VALUE = 32
MAX_GROWTH = 100
MAX_EXPANSION = 128 * 2**20
FREE_EXPANSION = 2**20

_TAG = "tag:yaml.org,2002:"
_TYPED = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_SEPARATOR = re.compile(r"^(?=---(?:\s|$))", re.M)
_PREAMBLE = re.compile(r"^\ufeff|^%YAML .*(?=\n---)", re.M)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_SPACE = re.compile(r"\s*")


class Document(Struct, frozen=True):
    """A value without its null fields. `lines[()]` is where it starts."""

    value: Any
    lines: Lines
    warnings: list[Diagnostic]
    """Surprises that matter only if the document holds something of ours."""


def decode(stream: BinaryIO, file: str) -> str:
    """Reads text as kubectl does: UTF-8, unless a byte order mark says UTF-16."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise NodeplanError(LIMIT(f"It is over {MAX_BYTES >> 20} MiB.", "Split it.", file=file))
    return webencodings.decode(data, webencodings.UTF8)[0]


def parse(
    text: str, file: str, origins: Sequence[int] = ()
) -> tuple[list[Document], list[Diagnostic]]:
    """Parses the documents that are not empty, and gives the errors. A bad one hides no other.

    `origins` gives each line's number in the file, where the text is not the file's own.
    """
    parser = _Parser(file, min(max(FREE_EXPANSION, MAX_GROWTH * len(text)), MAX_EXPANSION))
    text = _PREAMBLE.sub("", text)
    first = 0
    # kubectl splits at `---` before it parses, so an anchor does not outlive its document.
    for chunk in _SEPARATOR.split(text):
        complete, last = len(parser.documents), first + chunk.count("\n")
        # The parser also counts a bare CR and the like as a line break, so there are spares.
        lines: Sequence[int] = range(first + 1, first + len(chunk) + 3)
        if origins:
            lines = [*origins[first:last], *[origins[last]] * (len(chunk.splitlines()) + 2)]
        try:
            bare = chunk.removeprefix("---")
            parser.read(_scan_json(bare) if _is_json(bare) else _scan_yaml(chunk), lines)
        except yaml.YAMLError as failure:
            # The lines above the fault may look like a whole document, but they are a fragment.
            del parser.documents[complete:]
            parser.errors.append(explain_failure(failure, chunk, file, lines))
        except _Refusal as refusal:
            parser.errors.append(refusal.diagnostic)
            if refusal.diagnostic.code == LIMIT.name:
                return [], parser.errors
        first = last
    return parser.documents, parser.errors


_Events = Iterable[tuple[Any, int]]
"""Parser events, each with its line counted from zero."""


def _scan_yaml(text: str) -> _Events:
    loader: Any = yaml.CSafeLoader(text)
    return ((event, event.start_mark.line) for event in iter(loader.get_event, None))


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


def _scan_json(text: str) -> _Events:
    """Parses JSON. A YAML parser would refuse a second object, and JSON's escapes for emoji."""
    line = 0
    for token in (found[0] for found in _JSON_TOKEN.finditer(text)):
        if token == "\n":
            line += 1
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True), line
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True), line
        elif token in "]}":
            yield yaml.MappingEndEvent(), line
        elif token.startswith('"'):
            value = json.loads(token).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield yaml.ScalarEvent(None, None, (False, True), value), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token), line


class _Refusal(Exception):
    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


_Node = tuple[Any, Layout]


class _Anchor(NamedTuple):
    """A value, and what each alias of it adds to the file."""

    node: _Node
    values: int
    characters: int
    depth: int


class _Parser:
    """Counts the values and characters of the file as if each value stood on a line of its own."""

    def __init__(self, file: str, most_characters: int) -> None:
        self.file, self.most_characters = file, most_characters
        self.documents: list[Document] = []
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.characters = self.indentation = self.aliased = 0

    def read(self, events: _Events, lines: Sequence[int]) -> None:
        self.warnings = []
        anchors: dict[str, _Anchor] = {}
        stack: list[tuple[Any, int, list[_Node], tuple[int, int, int]]] = []
        children: list[_Node] = []
        values = deepest = 0
        for event, offset in events:
            line, sort = lines[offset], type(event)
            if sort is yaml.ScalarEvent:
                node = self.read_scalar(event, line)
                values += 1
                self.characters += len(event.value)
                if event.anchor:
                    anchors[event.anchor] = _Anchor(node, 1, len(event.value), 0)
            elif sort is yaml.MappingStartEvent or sort is yaml.SequenceStartEvent:
                stack.append((event, line, children, (values, self.characters, deepest)))
                children, deepest = [], len(stack)
                if deepest > MAX_DEPTH:
                    raise _Refusal(refuse_depth(self.file, line))
                continue
            elif sort is yaml.MappingEndEvent or sort is yaml.SequenceEndEvent:
                start, line, siblings, before = stack.pop()
                if type(start) is yaml.MappingStartEvent:
                    node = self.read_mapping(children, line, top=not stack)
                else:
                    node = [item[0] for item in children], (line, [item[1] for item in children])
                values += 1
                if start.anchor:
                    added = values - before[0], self.characters - before[1], deepest - len(stack)
                    anchors[start.anchor] = _Anchor(node, *added)
                # Each level indents all that is below it by two spaces.
                self.indentation += 2 * (values - before[0])
                self.limit_expansion(line)
                children, deepest = siblings, max(deepest, before[2])
            elif sort is yaml.AliasEvent:
                anchor = self.follow_alias(event.anchor, anchors, len(stack), line)
                node = anchor.node[0], (line, anchor.node[1][1])
                values, deepest = values + anchor.values, max(deepest, len(stack) + anchor.depth)
            else:
                continue
            if stack:
                children.append(node)
            elif node[0] is not None:
                self.documents.append(Document(node[0], Lines(node[1]), self.warnings))
                self.warnings = []

    def refuse(self, detail: str, fix: str, line: int) -> _Refusal:
        return _Refusal(SYNTAX(detail, fix, file=self.file, line=line))

    def limit_expansion(self, line: int) -> None:
        if self.aliased > MAX_ALIASED_VALUES:
            detail = f"Its aliases expand to more than {MAX_ALIASED_VALUES:,} values."
        elif self.characters + self.indentation > self.most_characters:
            detail = f"Written out in full, it is over {self.most_characters:,} characters."
        else:
            return
        fix = "Use fewer aliases or less nesting, or split the file."
        raise _Refusal(LIMIT(detail, fix, file=self.file, line=line))

    def follow_alias(
        self, name: str, anchors: dict[str, _Anchor], depth: int, line: int
    ) -> _Anchor:
        if name not in anchors:
            detail = "An alias (*) refers to no value that is complete by this line."
            # Its name is not shown, since it may be a password that starts with a star.
            fix = "Define its anchor (&) earlier in the same document or, if it is text, quote it."
            raise self.refuse(detail, fix, line)
        anchor = anchors[name]
        if depth + anchor.depth > MAX_DEPTH:
            raise _Refusal(refuse_depth(self.file, line))
        self.aliased += anchor.values + anchor.characters // CHARACTERS_PER_VALUE
        self.characters += anchor.characters
        self.indentation += 2 * anchor.values * anchor.depth
        self.limit_expansion(line)
        return anchor

    def read_scalar(self, event: yaml.ScalarEvent, line: int) -> _Node:
        text = event.value
        if "\ufffd" in text:
            detail = "It is read as U+FFFD. The file is probably in a Windows or Latin encoding."
            fix = "Save the file as UTF-8, and check the text."
            self.warnings.append(DAMAGED_TEXT(detail, fix, file=self.file, line=line))
        if not event.tag and event.implicit[0]:
            return resolve(text), (line, text)
        tag = (event.tag or "").removeprefix(_TAG)
        try:
            return _apply_tag(tag, text), (line, None)
        except ValueError:
            raise self.refuse(f"The value is not a !!{tag}.", "Remove the tag.", line) from None

    def read_mapping(self, children: list[_Node], start: int, *, top: bool) -> _Node:
        fields: dict[str, Any] = {}
        layouts: dict[str, Layout] = {}
        written: dict[str, int] = {}
        pairs = iter(children)
        for (key, (line, unquoted)), (value, layout) in zip(pairs, pairs, strict=True):
            if unquoted == "<<":
                merged = self.merge(value, layout)
                self.warnings.extend(self.warn_of_overrides(merged, written, line))
                for name, node in merged.items():
                    fields[name], layouts[name] = node
                continue
            name = key if type(key) is str else self.read_key(key, unquoted, line)
            if name in written:
                detail = f"{name} is also set on line {written[name]}."
                if top and name in ("apiVersion", "kind"):
                    fix = "If another object starts here, put a line with --- before it."
                    raise _Refusal(DUPLICATE_KEY(detail, fix, file=self.file, line=line))
                fix = "Keep one of them."
                self.errors.append(DUPLICATE_KEY(detail, fix, file=self.file, line=line))
            written[name], fields[name], layouts[name] = line, value, (line, layout[1])
        return compact(fields) if None in fields.values() else fields, (start, layouts)

    def read_key(self, key: Any, unquoted: str | None, line: int) -> str:
        if key is None:
            raise self.refuse("A key is empty or null.", "Name it, or quote it.", line)
        if isinstance(key, dict | list):
            fix = "If this is a {{ template }}, render the file first; if it is text, quote it."
            raise self.refuse("A map or list stands where a key belongs.", fix, line)
        name = spell_key(key)
        if unquoted not in (None, name):
            detail, fix = f"Unquoted, {unquoted} is read as {name}.", "Put the key in quotes."
            self.warnings.append(KEY_CHANGED(detail, fix, file=self.file, line=line))
        return name

    def merge(self, value: Any, layout: Layout) -> dict[str, _Node]:
        nodes: dict[str, _Node] = {}
        is_list = isinstance(value, list)
        sources = zip(value, layout[1], strict=True) if is_list else [(value, layout)]
        for source, (line, parts) in sources:
            if not isinstance(source, dict):
                fix = "Merge a map, or a list of maps."
                raise self.refuse("<< is not followed by a map.", fix, line)
            for name, part in parts.items():
                nodes.setdefault(name, (source.get(name), part))
        return nodes

    def warn_of_overrides(
        self, merged: dict[str, _Node], written: dict[str, int], line: int
    ) -> Iterator[Diagnostic]:
        for name in (name for name in merged if name in written):
            detail = f"As in kubectl, the merged {name} wins over the one on line {written[name]}."
            fix = "Move << above the keys that are meant to win."
            yield MERGE_OVERRIDES(detail, fix, file=self.file, line=line)


def _apply_tag(tag: str, text: str) -> Any:
    if tag == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if tag not in _TYPED:
        return text
    if type(value := resolve(text)) not in _TYPED[tag]:
        raise ValueError(text)
    return value
