"""Annotations on a Namespace that make its simulation slow or failing. See docs/sandbox.md."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

PREFIX = "sandbox.nodeplan/"
RESIZE_PREFIX = "resize.sandbox.nodeplan/"

_DELAY_SECONDS = 0.1
_LAG_SECONDS = 0.02


class Knobs(Struct, frozen=True):
    annotations: Mapping[str, str]

    def read(self, knob: str) -> str:
        return self.annotations.get(PREFIX + knob, "")

    def selects(self, knob: str, *names: str) -> bool:
        """Whether one of the knob's comma-separated globs matches one of the names."""
        globs = filter(None, map(str.strip, self.read(knob).split(",")))
        return any(fnmatchcase(name, glob) for glob in globs for name in names)

    @property
    def lag(self) -> float:
        return self._read_seconds("lag", _LAG_SECONDS)

    @property
    def retrying(self) -> bool:
        return self.read("fail-retrying") == "true"

    def find_delay(self, *names: str) -> float:
        if self.read("delay-for") and not self.selects("delay-for", *names):
            return _DELAY_SECONDS
        return self._read_seconds("delay", _DELAY_SECONDS)

    def is_slow(self, *names: str) -> bool:
        return self.find_delay(*names) > _DELAY_SECONDS

    def find_failure(self, *names: str, knob: str = "fail") -> str | None:
        """Gives what the cloud says, if `knob` tells it to fail one of the names."""
        if not self.selects(knob, *names):
            return None
        return self.read("fail-message") or "The simulated cloud was told to fail this request."

    def _read_seconds(self, knob: str, default: float) -> float:
        try:
            seconds = float(self.read(knob).removesuffix("s"))
        except ValueError:
            return default
        return min(max(seconds, 0), 86_400) if math.isfinite(seconds) else default
