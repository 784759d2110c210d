"""Keeps text from manifests and controllers from acting on a terminal or a CI runner."""

import json
import re

# GitHub's runner obeys a log line that starts with `::`, or that holds `##[` anywhere.
_COMMAND_START = re.compile(r"^( *):(?=:)")
_CUT = " [...] "


def printable(text: str) -> str:
    """Makes one line, in which controls, line breaks and invisible characters show as escapes."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return _COMMAND_START.sub(r"\1\\x3a", text).replace("##[", r"##\x5b")


def split_printable(text: str) -> list[str]:
    """Splits prose, whose line breaks are meant, into printable lines."""
    return [printable(line) for line in re.split(r"\r?\n", text.rstrip("\r\n"))] if text else []


def clip(text: str, length: int) -> str:
    """Cuts the middle, since the end of a long message often holds its cause."""
    keep = (length - len(_CUT)) // 2
    return text if len(text) <= length else text[:keep] + _CUT + text[-keep:]


def dump_json(value: object) -> str:
    """Writes indented ASCII JSON with no final newline, which parses back to exactly the value."""
    return json.dumps(value, indent=2, allow_nan=False).replace("##[", r"##\u005b")
