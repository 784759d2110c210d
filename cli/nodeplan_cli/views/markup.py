"""Markdown in which text stays text: no markup, mention, reference, link or quick action.

Backslashes and entities do not stop a forge from making a mention or a link, since it looks for
those in the rendered page. It leaves code alone, so whatever is not a plain word goes into code.
"""

import re
from collections.abc import Iterable

from nodeplan.report.plain import printable

_PLAIN_WORD = re.compile(
    r"\(?(?:[+-]?\d+(?:\.\d+)?%?|[^\W_]+(?:['-][^\W_]+)*)\)?[.,;:]?|", re.UNICODE
)
_REFERENCE = re.compile(r"(?i:\bgh-\d)|\b[A-Z]+-\d|\b[0-9a-f]{7,40}\b")
_WORD_OR_QUOTED_CODE = re.compile(r"(?<!\S)`([^`]+)`([.,;:]?)(?!\S)|\S+")


def quote_code(text: str) -> str:
    """Makes a code span that is safe in a table's cell too."""
    text = printable(text)
    if "|" in text or not text.strip():
        # A code span cannot hold a pipe in a way that is right both in and out of tables.
        escaped = re.sub(r"[^\w ]|_", lambda found: f"&#{ord(found[0])};", text)
        return f"<code>{escaped}</code>"
    ticks = "`" * (_count_ticks(text) + 1)
    pad = " " if "`" in text or text != text.strip() else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def escape_prose(text: str) -> str:
    """Makes text that Markdown leaves as it is, for use after the start of a line."""

    def inert(found: re.Match[str]) -> str:
        word = found[0]
        if found[1]:
            return quote_code(found[1]) + found[2]
        if _PLAIN_WORD.fullmatch(word) and not _REFERENCE.search(word):
            return word
        bare = word.rstrip(".,;:") or word
        return quote_code(bare) + word[len(bare) :]

    return _WORD_OR_QUOTED_CODE.sub(inert, printable(re.sub(r"\r?\n", " ", text).strip()))


def fence(lines: Iterable[str], language: str) -> str:
    """Makes a code block. The lines must be printable, and none may start with a slash."""
    body = "\n".join(lines)
    ticks = "`" * max(3, _count_ticks(body) + 1)
    return f"{ticks}{language}\n{body}\n{ticks}"


def fold(summary: str, body: str) -> str:
    """Makes a block that opens on a click. `summary` is HTML."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _count_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
