"""Fills in `${VARIABLES}` in a file's text before it is parsed, as clusterctl and Flux do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from nodeplan.files.faults import LIMIT
from nodeplan.files.parsing import MAX_BYTES
from nodeplan.model.diagnostics import Diagnostic, NodeplanError
from nodeplan.model.manifest import leaves
from nodeplan.model.mismatches import UNSUBSTITUTED
from nodeplan.model.values import Struct, field
from nodeplan.model.words import suggest_nearest

MAX_NESTING = 20

_TOKEN = re.compile(r"\$[${]")
_HEAD = re.compile(
    r"\$\{(?:[ \t]*+(?P<plain>\w++)[ \t]*+\}|#(?P<length>\w++)\}"
    r"|(?P<name>\w++)(?P<operator>:[-=?+]|[=:]|(?:,,?|\^\^?)(?=\})|##?|%%?|/[/#%]?))"
)
_DEFAULTS = ("=", ":=", ":-", ":?", ":+")
_ARGUMENT_TOKEN = re.compile(r"\$\{|\}")
_REPLACEMENT_TOKEN = re.compile(r"\$[${]|\\[\\/]|[/}]")
_MARK = "\ue000"
_GAP = re.compile(f"{_MARK}(\\d+){_MARK}")


class Filled(Struct):
    """A text with its values. A mark stands in each gap: a variable that could not be filled."""

    text: str
    origins: list[int] = field(default_factory=list)
    """For each line, the line of the file that it came from. A value may add lines."""
    gaps: list[Diagnostic] = field(default_factory=list)

    def find_gaps(self, value: object) -> list[Diagnostic]:
        """Finds the gaps in a value. Those in comments, or in others' objects, do not matter."""
        parts = (part for steps, leaf in leaves(value) for part in (*steps, leaf))
        numbers = {int(n) for part in parts if isinstance(part, str) for n in _GAP.findall(part)}
        return [self.gaps[number] for number in sorted(numbers) if number < len(self.gaps)]


def fill(text: str, file: str, variables: Mapping[str, str], exempt: Iterable[range]) -> Filled:
    """Fills in the variables, but on the lines of `exempt`. Raises NodeplanError if it cannot."""
    filler, kept = _Filler(text, file, variables), {line for lines in exempt for line in lines}
    parts, origins, start = [], [1], 0
    while token := _TOKEN.search(text, start):
        parts.append(text[start : token.start()])
        origins += filler.advance(token.start())
        if filler.line in kept or token[0] == "$$":
            value, start = token[0] if filler.line in kept else "$", token.end()
        else:
            value, start = filler.expand(token.start(), depth=1)
        parts.append(value)
        origins += [filler.line] * value.count("\n")
        filler.advance(start)
    origins += filler.advance(len(text))
    return Filled("".join([*parts, text[start:]]), origins, list(filler.gaps))


class _Filler:
    def __init__(self, text: str, file: str, variables: Mapping[str, str]) -> None:
        self.text, self.file, self.variables = text, file, variables
        self.line, self.position, self.room = 1, 0, MAX_BYTES - len(text)
        self.gaps: dict[Diagnostic, int] = {}
        self.fixes: dict[str, str] = {}

    def advance(self, position: int) -> range:
        """Moves on, and gives the lines that began on the way."""
        first = self.line + 1
        self.line += self.text.count("\n", self.position, position)
        self.position = position
        return range(first, self.line + 1)

    def expand(self, start: int, depth: int) -> tuple[str, int]:
        """Gives the value of the `${` at `start`, and where it ends."""
        if depth > MAX_NESTING:
            raise self.refuse(f"Variables are nested more than {MAX_NESTING} deep.")
        head = _HEAD.match(self.text, start)
        if head is None:
            return self.mark_gap("A ${ starts no variable.", "Write $${ for text."), start + 2
        name, operator = head["plain"] or head["length"] or head["name"], head["operator"]
        arguments, end = (
            self.read_arguments(head.end(), operator, depth) if operator else ([], head.end())
        )
        value = self.variables.get(name)
        if operator == ":?" and not value:
            # There, the text after it is taken for the value. It was written as a complaint.
            value = self.mark_missing(name)
        elif operator in _DEFAULTS:
            value = value or arguments[0]
        elif value is None:
            value = self.mark_missing(name)
        elif gap := _GAP.search("".join(arguments)):
            value = gap[0]
        elif operator:
            self.spend(_estimate_cost(operator, value, arguments))
            value = _apply(operator, value, arguments)
        elif head["length"]:
            value = str(len(value.encode()))
        self.spend(len(value))
        return value, end

    def read_arguments(self, start: int, operator: str, depth: int) -> tuple[list[str], int]:
        """Reads from an operator to the closing brace. A replacement has two parts."""
        tokens = _REPLACEMENT_TOKEN if operator.startswith("/") else _ARGUMENT_TOKEN
        found: list[list[str]] = [[]]
        while token := tokens.search(self.text, start):
            found[-1].append(self.text[start : token.start()])
            value, start = token[0][-1], token.end()
            if token[0] == "}":
                return ["".join(parts) for parts in found], start
            if token[0] == "${":
                value, start = self.expand(token.start(), depth + 1)
            if token[0] == "/" and len(found) == 1:
                found.append([])
            else:
                found[-1].append(value)
        fix = "Close it with }, or write $${ for text."
        raise NodeplanError(
            UNSUBSTITUTED("A ${ is never closed.", fix, file=self.file, line=self.line)
        )

    def mark_missing(self, name: str) -> str:
        if name not in self.fixes:
            escape = f"Give it or, if it is the machine's or a shell's, write $${{{name}}}."
            self.fixes[name] = suggest_nearest(name, self.variables, escape)
        return self.mark_gap(f"The variable {name} is not among those given.", self.fixes[name])

    def mark_gap(self, detail: str, fix: str) -> str:
        problem = UNSUBSTITUTED(detail, fix, file=self.file, line=self.line)
        return f"{_MARK}{self.gaps.setdefault(problem, len(self.gaps))}{_MARK}"

    def spend(self, characters: int) -> None:
        self.room -= characters
        if self.room < 0:
            raise self.refuse(f"Its variables expand it to over {MAX_BYTES >> 20} MiB.")

    def refuse(self, detail: str) -> NodeplanError:
        fix = "Use fewer or shorter variables, or split the file."
        return NodeplanError(LIMIT(detail, fix, file=self.file, line=self.line))


def _estimate_cost(operator: str, value: str, arguments: list[str]) -> int:
    """Counts the characters that an operator may make or look at, before it runs."""
    if operator[0] in "#%":
        return len(value) ** 2
    return len(value) + (value.count(arguments[0]) * len(arguments[-1]) if operator == "//" else 0)


def _apply(operator: str, value: str, arguments: list[str]) -> str:
    first, second = [*arguments, ""][:2]
    match operator:
        case "^" | ",":
            return _apply(operator * 2, value[:1], arguments) + value[1:]
        case "^^":
            return value.upper()
        case ",,":
            return value.lower()
        case ":":
            return _cut_substring(value, first)
        case "/" | "//":
            return value.replace(first, second, 1 if operator == "/" else -1)
        case "/#" if second and value.startswith(first):
            return second + value.removeprefix(first)
        case "/%" if second and value.endswith(first):
            return value.removesuffix(first) + second
        case "#" | "##":
            return _trim(value, first, longest=operator == "##")
        case "%" | "%%":
            return _trim(value[::-1], first[::-1], longest=operator == "%%")[::-1]
    return value


def _cut_substring(value: str, bounds: str) -> str:
    """Cuts out `offset:length`. As in Flux, bounds that are not numbers give the whole value."""
    found = re.fullmatch(r"([-+]?\d{1,18})(?::+(\d{1,18}))?", bounds)
    if found is None:
        return value
    return value[int(found[1]) :][: int(found[2]) if found[2] else None]


def _trim(value: str, pattern: str, *, longest: bool) -> str:
    """Takes off the shortest or longest start that fits the pattern."""
    lengths = range(len(value), 0, -1) if longest else range(1, len(value) + 1)
    return next((value[n:] for n in lengths if fnmatchcase(value[:n], pattern)), value)
