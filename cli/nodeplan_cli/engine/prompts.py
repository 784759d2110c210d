"""Shows what a credential plugin says inside the engine, where nobody would see a device code."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Mapping
from typing import Any

from nodeplan.model.manifest import peek
from nodeplan.report.plain import printable

_DELAY_SECONDS = 2
_LOG_LINE = re.compile(r"[IWE]\d{4} ")


class Prompts:
    """Standard error is shown if the engine still runs a while after it, as during a login."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._since = 0.0

    def hear(self, event: Mapping[str, Any]) -> None:
        said = peek(event, "diagnosticEvent") or {}
        if said.get("severity") == "info#err" and not _LOG_LINE.match(said["message"]):
            self._lines += said["message"].splitlines()
            self._since = time.monotonic()

    def show(self) -> None:
        if self._lines and time.monotonic() - self._since > _DELAY_SECONDS:
            print(*map(printable, self._lines), sep="\n", file=sys.stderr, flush=True)
            self._lines = []
