"""Text and JSON that cannot act on a terminal or a CI runner."""

import json

from nodeplan.report.plain import clipped, printable, printable_lines

__all__ = ["clipped", "json_text", "printable", "printable_lines"]


def json_text(value: object) -> str:
    """Indented ASCII JSON with no final newline, which parses back to exactly the value."""
    return json.dumps(value, indent=2, allow_nan=False).replace("##[", r"##\u005b")
