"""Annotations on a Namespace that make its simulation slow or failing. See docs/sandbox.md."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

PREFIX = "sandbox.nodeplan/"
RESIZE_PREFIX = "resize.sandbox.nodeplan/"

_DELAY_SECONDS = 0.1
_LAG_SECONDS = 0.02


@dataclass(frozen=True)
class Knobs:
    annotations: Mapping[str, str]

    def text(self, knob: str) -> str:
        return self.annotations.get(PREFIX + knob, "")

    def selects(self, knob: str, *names: str) -> bool:
        """Whether one of the knob's comma-separated globs matches one of the names."""
        globs = filter(None, map(str.strip, self.text(knob).split(",")))
        return any(fnmatchcase(name, glob) for glob in globs for name in names)

    @property
    def lag(self) -> float:
        return self._seconds("lag", _LAG_SECONDS)

    @property
    def retrying(self) -> bool:
        return self.text("fail-retrying") == "true"

    def delay(self, *names: str) -> float:
        if self.text("delay-for") and not self.selects("delay-for", *names):
            return _DELAY_SECONDS
        return self._seconds("delay", _DELAY_SECONDS)

    def is_slow(self, *names: str) -> bool:
        return self.delay(*names) > _DELAY_SECONDS

    def failure(self, *names: str) -> str | None:
        return self._message("fail", names)

    def delete_failure(self, *names: str) -> str | None:
        return self._message("fail-delete", names)

    def _message(self, knob: str, names: tuple[str, ...]) -> str | None:
        if not self.selects(knob, *names):
            return None
        return self.text("fail-message") or "The simulated cloud was told to fail this request."

    def _seconds(self, knob: str, default: float) -> float:
        try:
            seconds = float(self.text(knob).removesuffix("s"))
        except ValueError:
            return default
        return min(max(seconds, 0), 86_400) if math.isfinite(seconds) else default
