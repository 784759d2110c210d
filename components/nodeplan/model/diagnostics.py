"""Problems as data: what is wrong, where, and what to do about it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from nodeplan.model.address import Address
from nodeplan.model.manifest import Key, Manifest
from nodeplan.model.values import Struct

Severity = Literal["error", "warning"]


class Diagnostic(Struct, frozen=True, kw_only=True):
    """One problem. Its text never holds a secret value."""

    severity: Severity
    code: str
    """A stable name for the kind of problem. Match on this, not on the text."""
    summary: str
    detail: str = ""
    """What is wrong here."""
    fix: str = ""
    flag: str | None = None
    """An option of the `nodeplan` command that is another way out, such as `--override-policy`."""
    object: str | None = None
    """What it is about, as `Kind/namespace/name` or `Kind/name`."""
    address: str | None = None
    """The same object's address."""
    field: str | None = None
    """A field's path, or an argument's name."""
    file: str | None = None
    """Where the object is declared."""
    line: int | None = None
    caller_file: str | None = None
    caller_line: int | None = None
    """Where the stack's own program called the helper that `file` and `line` are in."""
    preexisting: bool = False
    """In a review, the old side has it too. It is then a warning, whatever its code."""

    @property
    def place(self) -> str | None:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        caller = f"{self.caller_file}:{self.caller_line}"
        return f"{place} (from {caller})" if self.caller_file else place

    @property
    def advice(self) -> str:
        """The fix and the flag. Where there is no command line, take the flag away first."""
        return f"{self.fix.removesuffix('.')}, or pass {self.flag}." if self.flag else self.fix

    def __str__(self) -> str:
        where = " ".join(filter(None, (self.place, self.object, self.field)))
        lines = (where, self.detail, self.fix and f"Fix: {self.advice}")
        return "\n  ".join((f"{self.summary} [{self.code}]", *filter(None, lines)))


CODES: dict[str, Code] = {}
"""Every code of the modules imported so far."""

# Set by the test suite, which learns from it that each code is produced, in whichever process.
_CODE_LOG = "NODEPLAN_TEST_CODE_LOG"


class Code(Struct, frozen=True):
    """A stable name for one kind of problem. Define each once, at the top of a module."""

    name: str
    severity: Severity
    summary: str

    def __post_init__(self) -> None:
        if CODES.setdefault(self.name, self) != self:
            raise ValueError(f"The diagnostic code {self.name} is defined twice.")

    def __call__(
        self,
        detail: str,
        fix: str,
        *,
        flag: str | None = None,
        at: object = None,
        field: str | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> Diagnostic:
        """An occurrence. `at` is a manifest, key or address; file and line are filled in later."""
        if folder := os.environ.get(_CODE_LOG):
            (Path(folder) / self.name).touch()
        at = at.key if isinstance(at, Manifest) else at
        at = Address(at) if isinstance(at, Key) else at
        return Diagnostic(
            severity=self.severity,
            code=self.name,
            summary=self.summary,
            detail=detail,
            fix=fix,
            flag=flag,
            object=str(at.key) if isinstance(at, Address) else None if at is None else str(at),
            address=str(at) if isinstance(at, Address) else None,
            field=field,
            file=file,
            line=line,
        )


def error(name: str, summary: str) -> Code:
    return Code(name, "error", summary)


def warning(name: str, summary: str) -> Code:
    return Code(name, "warning", summary)


UNCHECKED = warning("unchecked", "A check could not run")


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


class NodeplanError(Exception):
    """A failure that is shown as its diagnostics, never as a traceback."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))
