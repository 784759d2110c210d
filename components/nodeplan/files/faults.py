"""Says why a file cannot be parsed, in terms of what its author did."""

import re
from collections.abc import Sequence

import yaml

from nodeplan.model.diagnostics import Diagnostic, error

SYNTAX = error("invalid-yaml", "File is not valid YAML or JSON")
LIMIT = error("file-limit", "File is past a limit")

MAX_DEPTH = 100

_CAUSES = (
    (r"^[ -]*\t", "This line is indented with a tab.", "Indent with spaces."),
    (
        r"^[ -]*[\u00a0\u2000-\u200b\u202f\u3000]|:[\u00a0\u202f]",
        "This line has a no-break or other special space.",
        "Replace it with an ordinary space.",
    ),
    (r"^(<{7}|={7}|>{7})", "This line marks a merge conflict.", "Resolve the conflict."),
    (r"^\s*```", "This line is a Markdown fence.", "Remove it."),
    (r"^\s*(//|/\*)", "JSON and YAML have no such comments.", "Remove it."),
    (r"\{\{", "This line holds a {{ template }}.", "Render the file first."),
    (
        r"[\[{].*\$\{|^\s*\$\{",
        "This line is not YAML until its ${VARIABLE} has a value.",
        "Give the values, with from_yaml's `variables` or --var NAME=VALUE.",
    ),
)


def explain_failure(
    failure: yaml.YAMLError, text: str, file: str, numbers: Sequence[int]
) -> Diagnostic:
    """Words the parser's complaint, without its excerpt of the file, which may hold a secret."""
    if isinstance(failure, yaml.reader.ReaderError):
        line = numbers[text.encode().count(b"\n", 0, failure.position)]
        detail = f"It holds the control character U+{failure.character:04X}."
        fix = "Remove the character, and check that this is a text file."
        return SYNTAX(detail, fix, file=file, line=line)
    assert isinstance(failure, yaml.MarkedYAMLError)
    lines = text.removesuffix("\n").split("\n")
    marks = filter(None, (failure.problem_mark, failure.context_mark))
    places = [min(mark.line, len(lines) - 1) for mark in marks]
    # Some builds of libyaml have a limit of their own, which their look-ahead meets first.
    if "nesting depth" in str(failure.problem):
        return refuse_depth(file, numbers[places[0]])
    # A leading // passes for text, so the parser stumbles only further down.
    leading = [0] if text.startswith(("//", "/*")) else []
    for place in (*leading, *places, max(places[0] - 1, 0)):
        for pattern, detail, fix in _CAUSES:
            if re.search(pattern, lines[place][:1000]):
                return SYNTAX(detail, fix, file=file, line=numbers[place])
    context = f" {failure.context} from line {numbers[places[-1]]}" if failure.context else ""
    fix = "Check the indentation, brackets and quotes; text that holds ': ' needs quotes."
    detail = f"The parser stopped{context}: {failure.problem}."
    return SYNTAX(detail, fix, file=file, line=numbers[places[0]])


def refuse_depth(file: str, line: int) -> Diagnostic:
    detail = f"Maps and lists are nested more than {MAX_DEPTH} deep."
    return LIMIT(detail, "Flatten the value.", file=file, line=line)
