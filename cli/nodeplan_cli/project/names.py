"""Stack names, in the three forms that Pulumi takes."""

from __future__ import annotations

import re
from dataclasses import dataclass

RULE = (
    "NAME, ORGANIZATION/NAME or ORGANIZATION/PROJECT/NAME, each part made of at most 100 letters, "
    "digits, hyphens, underscores and dots"
)

_PART = "([A-Za-z0-9_][A-Za-z0-9_.-]{0,99})"
_REFERENCE = re.compile(f"(?:{_PART}/(?:{_PART}/)?)?{_PART}")


@dataclass(frozen=True)
class StackName:
    organization: str | None
    project: str | None
    name: str

    @classmethod
    def parse(cls, reference: str) -> StackName | None:
        found = _REFERENCE.fullmatch(reference)
        return cls(found[1], found[2], found[3]) if found else None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.organization, self.project, self.name)))
